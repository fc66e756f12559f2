"""The middleware of every request: its id, access, the body limit, errors, metrics and the log.

It is one layer of plain ASGI because its overhead is added to every prediction.
"""

import logging
import re
from asyncio import CancelledError
from collections.abc import Awaitable, Callable
from random import getrandbits
from time import perf_counter
from typing import TypeAlias

from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from app.api.access import Access
from app.api.metrics import count_request
from app.api.problems import problem_response
from app.api.receiving import TINY_BODY_BYTES
from app.errors import TooLargeError
from app.logs import request_id
from app.resources.request import RequestContext, current_request
from app.settings import Settings

log = logging.getLogger("stumpery")

_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")
# Logging is slow beside a prediction. These routes log a success only if the caller sent an id.
_QUIET = ("/predict", "/infer", "/health", "/live", "/ready", "/metrics")

# An ASGI application, or one that returns its response for the middleware to send.
Handler: TypeAlias = Callable[[Scope, Receive, Send], Awaitable[Response | None]]


class RequestMiddleware:
    def __init__(self, app: Handler, settings: Settings) -> None:
        self._app = app
        self._access = Access(settings)
        self._max_body_bytes = settings.max_body_bytes
        self._unchecked_bytes = min(TINY_BODY_BYTES, settings.max_body_bytes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self.handle(scope, receive, send, dict(scope["headers"]))
        else:
            await self._app(scope, receive, send)

    async def handle(
        self, scope: Scope, receive: Receive, send: Send, headers: dict[bytes, bytes]
    ) -> None:
        started, status = perf_counter(), 0
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        own_id, is_given = id_of(headers)
        request_id.set(own_id.decode())
        request = RequestContext(receive, scope["state"]["services"].scratch)
        current_request.set(request)

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", own_id),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            self._access.check(scope, path, headers)
            response = await self._app(
                scope, self._limited(request, receive, headers), send_with_id
            )
            if response:
                await response(scope, receive, send_with_id)
        except (Exception, CancelledError) as error:
            if status:
                raise  # the answer has begun, and only a broken connection can take it back
            await problem_response(error, path)(scope, receive, send_with_id)
        finally:
            request.close()
        route = getattr(scope.get("route"), "path", "other")
        report(scope["method"], path, route, status, perf_counter() - started, own_id, is_given)

    def _limited(
        self, request: RequestContext, receive: Receive, headers: dict[bytes, bytes]
    ) -> Receive:
        if b"transfer-encoding" not in headers:
            if (declared := int(headers.get(b"content-length", 0))) <= self._unchecked_bytes:
                return receive
            self._check_size(declared)
        size = 0

        async def receive_counting() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self._check_size(size)
            # FastAPI would hold such a body whole, and parse it on the event loop.
            if size > TINY_BODY_BYTES and not request.takes_large_body:
                raise TooLargeError(
                    f"This call takes no table, and at most {TINY_BODY_BYTES:,} bytes; send less."
                )
            return message

        return receive_counting

    def _check_size(self, size: int) -> None:
        if size > self._max_body_bytes:
            raise TooLargeError(
                f"The request is over the limit of {self._max_body_bytes:,} bytes; "
                "send less, or raise STUMPERY_MAX_BODY_BYTES."
            )


def id_of(headers: dict[bytes, bytes]) -> tuple[bytes, bool]:
    """A request's id, and whether its caller gave it."""
    given = b"x-request-id" in headers and _REQUEST_ID.fullmatch(headers[b"x-request-id"])
    return (given[0], True) if given else (b"%016x" % getrandbits(64), False)


def report(
    method: str, path: str, route: str, status: int, seconds: float, own_id: bytes, is_given: bool
) -> None:
    """Count and log a request that has been answered."""
    count_request(method, route, status, seconds)
    quiet = status < 400 and not is_given and route.endswith(_QUIET)
    if log.isEnabledFor(level := logging.DEBUG if quiet else logging.INFO):
        facts = {"request_id": own_id.decode(), "method": method, "path": path[:300]}
        log.log(level, "request", extra=facts | {"status": status, "seconds": round(seconds, 5)})
