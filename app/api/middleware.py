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
from app.api.answers import SmallJsonResponse
from app.api.metrics import count_request
from app.api.problems import problem_response
from app.api.protocol import CONNECTION
from app.api.receiving import TINY_BODY_BYTES
from app.errors import TooLargeError
from app.logs import request_id
from app.resources.request import RequestContext, current_request
from app.settings import Settings

log = logging.getLogger("stumpery")

_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")
# Logging is slow beside a prediction. These routes log a success only if the caller sent an id.
_QUIET = ("/predict", "/infer", "/health", "/live", "/ready", "/metrics")
_SMALL_JSON_HEADERS = (
    b"content-type: application/json\r\ncontent-length: %d\r\n"
    b"x-request-id: %s\r\nx-content-type-options: nosniff\r\n"
)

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
        given_id = b"x-request-id" in headers and _REQUEST_ID.fullmatch(headers[b"x-request-id"])
        own_id = given_id[0] if given_id else b"%016x" % getrandbits(64)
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
            if response and _answer_at_once(scope, response, own_id):
                status = 200
            elif response:
                await response(scope, receive, send_with_id)
        except (Exception, CancelledError) as error:
            if status:
                raise  # the answer has begun, and only a broken connection can take it back
            await problem_response(error, path)(scope, receive, send_with_id)
        finally:
            request.close()
        seconds = perf_counter() - started
        route = getattr(scope.get("route"), "path", "other")
        count_request(scope["method"], route, status, seconds)
        quiet = status < 400 and not given_id and route.endswith(_QUIET)
        if log.isEnabledFor(level := logging.DEBUG if quiet else logging.INFO):
            facts = {"method": scope["method"], "path": path[:300], "status": status}
            log.log(level, "request", extra=facts | {"seconds": round(seconds, 5)})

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


def _answer_at_once(scope: Scope, response: Response, own_id: bytes) -> bool:
    connection = scope["state"].get(CONNECTION)  # absent under another protocol than ours
    if connection is None or type(response) is not SmallJsonResponse:
        return False
    headers = _SMALL_JSON_HEADERS % (len(response.body), own_id)
    return bool(connection.answer_at_once(scope, headers, response.body))
