"""Requests to the service: sending them, retrying them, and turning failures into errors.

This and `AsyncClient` are written once, as coroutines. `AsyncConnection` awaits the network.
`BlockingConnection` blocks on it instead, so its coroutines never suspend and need no event loop.
"""

import os
import random
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import IO, Any, TypeVar

import anyio
import httpx

from stumpery.errors import RefusedError, UnreachableError

Result = TypeVar("Result")

DEFAULT_URL = "http://127.0.0.1:8000"
FIRST_PAUSE_SECONDS = 0.25
MAX_PAUSE_SECONDS = 30

_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout)
_BROKEN_OFF = (httpx.NetworkError, httpx.RemoteProtocolError)
_UNAVAILABLE = (502, 503, 504)


class Connection(ABC):
    def __init__(self, url: str | None, key: str | None, timeout: float | None, retries: int):
        key = key or os.environ.get("STUMPERY_KEY")
        self.url = url or os.environ.get("STUMPERY_URL") or DEFAULT_URL
        self._retries = retries
        self._options: dict[str, Any] = {
            "headers": {b"Authorization": f"Bearer {key.strip()}".encode()} if key else {},
            "timeout": httpx.Timeout(timeout, connect=10),
            # A proxy in http_proxy would look for this machine's addresses on its own.
            "mounts": {f"all://{host}": None for host in ("localhost", "127.0.0.1", "[::1]")},
        }
        if self.url.startswith("http://"):  # loading the certificates would take 25 ms
            self._options["verify"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    async def request(
        self, method: str, path: str, output: IO[bytes] | None = None, **options: Any
    ) -> httpx.Response:
        """A successful response. Its body is read into memory, or written to `output`."""
        attempt = 0
        while True:
            try:
                with self._transport_errors():
                    response = await self._send(
                        method, self.url.rstrip("/") + path, output, options
                    )
                if not response.is_success:
                    raise RefusedError.of(response, _retry_after(response.headers))
                return response
            except (RefusedError, UnreachableError) as error:
                pause = _pause(error, attempt, is_repeatable=method != "DELETE")
                if attempt >= self._retries or pause is None:
                    raise
            await self.sleep(pause)
            attempt += 1
            if output:
                output.seek(0)
                output.truncate()

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def run_slow(self, work: Callable[[], Result]) -> Result:
        """Do work that would hold up an event loop."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _send(
        self, method: str, url: str, output: IO[bytes] | None, options: Mapping[str, Any]
    ) -> httpx.Response: ...

    @contextmanager
    def _transport_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise UnreachableError(
                f"No answer from {self.url} ({str(error) or type(error).__name__}); "
                "start the service with `stumpery serve`, or set STUMPERY_URL."
            ) from error


class AsyncConnection(Connection):
    def __init__(self, url: str | None, key: str | None, timeout: float | None, retries: int):
        super().__init__(url, key, timeout, retries)
        self._http = httpx.AsyncClient(**self._options)

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def run_slow(self, work: Callable[[], Result]) -> Result:
        return await anyio.to_thread.run_sync(work)

    async def close(self) -> None:
        await self._http.aclose()

    async def _send(
        self, method: str, url: str, output: IO[bytes] | None, options: Mapping[str, Any]
    ) -> httpx.Response:
        async with self._http.stream(method, url, **options) as response:
            if output and response.is_success:
                async for chunk in response.aiter_bytes():
                    output.write(chunk)
            else:
                await response.aread()
        return response


class BlockingConnection(Connection):
    def __init__(self, url: str | None, key: str | None, timeout: float | None, retries: int):
        super().__init__(url, key, timeout, retries)
        self._http = httpx.Client(**self._options)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def run_slow(self, work: Callable[[], Result]) -> Result:
        return work()

    async def close(self) -> None:
        self._http.close()

    async def _send(
        self, method: str, url: str, output: IO[bytes] | None, options: Mapping[str, Any]
    ) -> httpx.Response:
        with self._http.stream(method, url, **options) as response:
            if output and response.is_success:
                output.writelines(response.iter_bytes())
            else:
                response.read()
        return response


def _pause(error: Exception, attempt: int, is_repeatable: bool) -> float | None:
    """The seconds to wait before a retry, or None if a retry is useless or unsafe.

    A call is repeatable if a second one changes nothing, by its nature or by its idempotency key.
    Any other is retried only when the service is known not to have acted on it.
    """
    if isinstance(error, RefusedError):
        may_retry = error.status == 429 or (is_repeatable and error.status in _UNAVAILABLE)
        asked = error.retry_after or 0
    else:
        cause = error.__cause__
        may_retry = isinstance(cause, _NOT_SENT + _BROKEN_OFF if is_repeatable else _NOT_SENT)
        asked = 0
    if not may_retry or asked > MAX_PAUSE_SECONDS:
        return None
    # The jitter keeps callers that failed together from returning together.
    backoff = min(FIRST_PAUSE_SECONDS * 2.0 ** min(attempt, 10), MAX_PAUSE_SECONDS)
    return asked + backoff * random.uniform(0.5, 1)


def _retry_after(headers: httpx.Headers) -> float | None:
    """The header gives either seconds or a date."""
    text = headers.get("retry-after", "")
    if text.isdecimal():
        return float(text)
    with suppress(ValueError):
        return max(float(parsedate_to_datetime(text).timestamp()) - time.time(), 0)
    return None
