"""uvicorn's HTTP protocol, with limits on headers and on stalled callers, and fewer system calls.

uvicorn has no such limits, and its protocol class is private, so pyproject.toml caps its version.
"""

import asyncio
from functools import cache, lru_cache
from time import perf_counter
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from app.api.problems import problem_response
from app.errors import RecordedError
from app.settings import Settings

DIRECT_PATH = "direct_path"  # in the application's state
MAX_HEADER_BYTES = 2**16
_MIN_BYTES_A_SECOND = 500  # of a body: any less is a stall
_CHECKS_PER_LIMIT = 4
_LINGER_SECONDS = 2


@cache
def _max_stall_seconds() -> float:
    return Settings().max_stall_seconds


class HeldRequest:
    """A request that has no ASGI task yet. It must be either answered or passed on."""

    __slots__ = ("_app", "_connection", "cycle", "headers", "started")

    def __init__(
        self,
        connection: "Protocol",
        cycle: RequestResponseCycle,
        app: Any,
        headers: dict[bytes, bytes],
    ) -> None:
        self._connection, self._app, self.cycle, self.headers = connection, app, cycle, headers
        self.started = perf_counter()

    def can_be_answered(self) -> bool:
        return not (self.cycle.disconnected or self.cycle.flow.write_paused)

    def answer(self, headers: bytes, body: bytes) -> None:
        """Send a 200. `headers` are whole lines."""
        cycle, transport = self.cycle, self._connection.transport
        cycle.response_started = cycle.response_complete = True
        head = _head_of_success(*cycle.default_headers)
        last = b"" if cycle.keep_alive else b"connection: close\r\n"
        transport.write_now(b"%s%s%s\r\n%s" % (head, headers, last, body))
        if not cycle.keep_alive:
            transport.close()
        self._connection.on_response_complete()

    def pass_on(self) -> None:
        """Give it to the application, as if it had never been held."""
        HttpToolsProtocol._start_asgi_task(self._connection, self.cycle, self._app)


@lru_cache(maxsize=1)  # the date changes every second
def _head_of_success(*headers: tuple[bytes, bytes]) -> bytes:
    return STATUS_LINE[200] + b"".join(b"%s: %s\r\n" % header for header in headers)


class Protocol(HttpToolsProtocol):
    """Methods that run for every request name their base class, which is quicker than super()."""

    transport: Any  # a `_CoalescingTransport`
    _held: HeldRequest | None = None  # until its body is complete
    _is_receiving = True  # a request has begun, or the connection has had none yet
    _is_refused = False
    _header_bytes = 0  # received since the last byte of a body, so trailers count too
    _body_bytes = 0  # received since the caller was last seen to make progress
    _unsent_bytes = 0
    _n_stalled_checks = 0
    _idle_seconds = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _CoalescingTransport(transport, self.loop)))
        has_limit_or_log = self.limit_concurrency is not None or self.access_log  # of uvicorn's
        self._direct_path = None if has_limit_or_log else self.app_state.get(DIRECT_PATH)
        self._schedule_check()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._pass_on_held()
        super().connection_lost(exc)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        direct = self._direct_path
        if not (direct and (headers := direct.headers_if_wanted(cycle.scope))):
            HttpToolsProtocol._start_asgi_task(self, cycle, app)
        elif cycle.more_body:
            self._held = HeldRequest(self, cycle, app, headers)
        else:  # it has waited behind an earlier request
            direct.add(HeldRequest(self, cycle, app, headers))

    def _pass_on_held(self) -> None:
        if held := self._held:
            self._held = None
            held.pass_on()

    def data_received(self, data: bytes) -> None:
        while not self._is_refused:
            self._is_receiving = True
            room = MAX_HEADER_BYTES - self._header_bytes
            self._header_bytes += min(len(data), room)
            if len(data) > room:
                data = cast(bytes, memoryview(data))  # whose slices are not copies
            try:
                HttpToolsProtocol.data_received(self, data[:room])
            except httptools.HttpParserUpgrade as upgrade:
                data = self._restart_without_upgrade() + data[upgrade.args[0] :]
                continue
            if self._header_bytes == MAX_HEADER_BYTES:
                limit = f"{MAX_HEADER_BYTES:,} bytes"
                self._refuse(431, f"The URL and headers are over the limit of {limit}; send less.")
            if len(data) <= room or self.transport.is_closing():
                return
            data = data[room:]

    def _should_upgrade(self) -> bool:
        """uvicorn then starts no request, and calls `handle_websocket_upgrade`."""
        return any(name == b"upgrade" for name, _ in self.headers)

    def handle_websocket_upgrade(self) -> None:
        raise  # the parser's exception, for `data_received`

    def _restart_without_upgrade(self) -> bytes:
        """Take a new parser, and give the request's head for it to read again.

        Java's client and `curl --http2` offer an upgrade to HTTP/2, and go on if it is ignored.
        The parser would skip the body of such a request.
        """
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        lines = b"".join(b"%s: %s\r\n" % one for one in self.headers if one[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        return b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, lines)

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        self._body_bytes += len(body)
        HttpToolsProtocol.on_body(self, body)

    def on_message_complete(self) -> None:
        self._is_receiving = False
        self._idle_seconds = self._header_bytes = self._body_bytes = self._n_stalled_checks = 0
        HttpToolsProtocol.on_message_complete(self)
        if self._direct_path and (held := self._held):
            self._held = None
            self._direct_path.add(held)

    def on_response_complete(self) -> None:
        """uvicorn starts a keep-alive timer for each request. `_check_progress` replaces it."""
        if self.pipeline or self.flow.read_paused:
            super().on_response_complete()
        else:
            self.server_state.total_requests += 1

    def resume_writing(self) -> None:
        self._n_stalled_checks = 0
        super().resume_writing()

    def _schedule_check(self) -> None:
        seconds = _max_stall_seconds() / _CHECKS_PER_LIMIT
        self._timer = self.loop.call_later(seconds, self._check_progress)

    def _check_progress(self) -> None:
        limit, unsent = _max_stall_seconds(), self.transport.get_write_buffer_size()
        is_not_reading, self._unsent_bytes = 0 < unsent == self._unsent_bytes, unsent
        cycle = self.cycle
        is_open = cycle is not None and not cycle.response_complete
        # The server may be the one that holds a request back, or that owes an answer.
        is_due = (
            cycle.more_body and not cycle.waiting_for_100_continue
            if is_open
            else self._is_receiving
        )
        has_sent = self._body_bytes >= _MIN_BYTES_A_SECOND * limit
        if is_not_reading or (is_due and not self.flow.read_paused and not has_sent):
            self._n_stalled_checks += 1
        else:
            self._body_bytes = self._n_stalled_checks = 0
        is_idle = not (is_open or is_due)
        self._idle_seconds = self._idle_seconds + limit / _CHECKS_PER_LIMIT if is_idle else 0
        self._schedule_check()
        if self._n_stalled_checks <= _CHECKS_PER_LIMIT:
            if self._idle_seconds > self.timeout_keep_alive + limit / _CHECKS_PER_LIMIT:
                self.transport.close()
        elif is_not_reading or not (self._header_bytes or cycle):
            self.transport.abort()  # no request to answer, or nobody who reads answers
        else:
            self._refuse(408, f"The request stalled for {limit:g} seconds; send it again.")

    def _refuse(self, status: int, detail: str) -> None:
        """Answer and hang up. Closing at once, with input unread, could lose the answer."""
        self._is_refused = True
        self._pass_on_held()
        self._timer.cancel()
        self._timer = self.loop.call_later(_LINGER_SECONDS, self.transport.abort)
        cycle = self.cycle
        if cycle and not cycle.response_complete:
            cycle.disconnected = True
            cycle.message_event.set()
        if self.transport.is_closing() or (cycle and cycle.response_started and cycle.disconnected):
            return
        response = problem_response(RecordedError(detail, status), "")
        headers = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
        head = STATUS_LINE[status] + headers + b"connection: close\r\n\r\n"
        self.transport.write(head + response.body)
        self.transport.write_eof()


class _CoalescingTransport:
    """Sends together what is written in one iteration of the event loop.

    uvicorn writes an answer's head and body apart, and a send costs as much as scoring a row does.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._pieces: list[bytes] = []
        self.is_closing = transport.is_closing  # called at every request

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._pieces:
            self._loop.call_soon(self._flush)
        self._pieces.append(data)

    def write_now(self, data: bytes) -> None:
        if self._pieces:
            self._pieces.append(data)
        elif not self.is_closing():
            self._transport.write(data)

    def write_eof(self) -> None:
        self._flush()
        self._transport.write_eof()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        pieces, self._pieces = self._pieces, []
        if pieces and not self._transport.is_closing():
            self._transport.writelines(pieces)
