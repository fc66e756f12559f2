"""The fast path: small JSON requests to POST /predict bypass FastAPI."""

from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.answers import JSON
from app.api.bodies import ParsedBody, validate
from app.api.middleware import RequestMiddleware
from app.api.predict import PredictRequest, answer, router
from app.api.receiving import TINY_BODY_BYTES, receive_some
from app.settings import Settings
from app.tables.json_stream import loads

_JSON = JSON.encode()


class FastPath:
    """Gives the route's answers. FastAPI's overhead is larger than a one-row prediction."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._with_middleware = RequestMiddleware(self._answer, settings)
        self._route = router.routes[0]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._with_middleware if _is_small_json_prediction(scope) else self._app
        await app(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["route"] = self._route
        body, _ = await receive_some(receive)
        parsed = ParsedBody(validate(PredictRequest, loads(body)), None, len(body))
        response = await answer(parsed, JSON, scope["state"]["services"])
        await response(scope, receive, send)


def _is_small_json_prediction(scope: Scope) -> bool:
    if scope.get("path") != "/predict" or scope.get("method") != "POST" or scope["query_string"]:
        return False
    headers = dict(scope["headers"])
    return (
        headers.get(b"content-type", b"").startswith(_JSON)
        and headers.get(b"accept", _JSON) in (_JSON, b"*/*")
        and 0 < int(headers.get(b"content-length", 0)) <= TINY_BODY_BYTES
    )
