"""The fast path: JSON requests to POST /predict bypass FastAPI."""

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.answers import JSON
from app.api.bodies import ParsedBody, read_fields, validate
from app.api.middleware import RequestMiddleware
from app.api.predict import PredictRequest, answer, router
from app.api.receiving import receive_some
from app.settings import Settings
from app.tables.json_stream import MIN_SCANNED_BYTES, loads, loads_with_coded_rows

_JSON = JSON.encode()


def asks_for_json_prediction(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    """For a request to POST /predict."""
    return (
        headers.get(b"content-type", b"").startswith(_JSON)
        and headers.get(b"accept", _JSON) in (_JSON, b"*/*")
        and not scope["query_string"]
    )


class FastPath:
    """Gives the route's answers. FastAPI's overhead is larger than a one-row prediction."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._tiny = RequestMiddleware(self._answer_tiny, settings)
        self._other = RequestMiddleware(self._answer, settings)
        self._route = router.routes[0]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == "/predict" and scope.get("method") == "POST":
            headers = dict(scope["headers"])
            if asks_for_json_prediction(scope, headers):
                scope["route"] = self._route
                is_tiny = 0 < int(headers.get(b"content-length", 0)) <= MIN_SCANNED_BYTES
                middleware = self._tiny if is_tiny else self._other
                return await middleware.handle(scope, receive, send, headers)
        await self._app(scope, receive, send)

    async def _answer_tiny(self, scope: Scope, receive: Receive, send: Send) -> Response:
        body, _ = await receive_some(receive)
        parsed = ParsedBody(validate(PredictRequest, loads(body)), None, len(body))
        return await answer(parsed, JSON, scope["state"]["services"])

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> Response:
        services = scope["state"]["services"]
        # Until the kernels are compiled, scanning the rows would stall the event loop.
        parse = loads_with_coded_rows if services.can_score else loads
        parsed = await read_fields(PredictRequest, scope, receive, services, parse=parse)
        return await answer(parsed, JSON, services)
