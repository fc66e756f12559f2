"""The fast path: small JSON requests to POST /predict bypass FastAPI."""

from functools import cached_property

from fastapi import FastAPI
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from app.api.answers import JSON
from app.api.bodies import ParsedBody, parse_json
from app.api.middleware import RequestMiddleware
from app.api.predict import PredictRequest, answer, router
from app.services import Services
from app.settings import Settings

_SMALL_BODY_BYTES = 4 * 2**20
_JSON = b"application/json"


class FastPath:
    """Gives the route's answers. FastAPI's overhead is larger than a one-row prediction."""

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        self._app = app
        self._with_middleware = RequestMiddleware(self._answer, settings)
        self._route = router.routes[0]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._with_middleware if _is_small_json_prediction(scope) else self._app
        await app(scope, receive, send)

    @cached_property
    def _services(self) -> Services:
        services: Services = self._app.state.services
        return services

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["route"] = self._route
        parsed = ParsedBody(parse_json(PredictRequest, await _read_body(receive)))
        response = await answer(parsed, JSON, self._services)
        await response(scope, receive, send)


def _is_small_json_prediction(scope: Scope) -> bool:
    if scope.get("path") != "/predict" or scope.get("method") != "POST":
        return False
    headers = dict(scope["headers"])
    return (
        headers.get(b"content-type", b"").startswith(_JSON)
        and headers.get(b"accept", _JSON) in (_JSON, b"*/*")
        and 0 < int(headers.get(b"content-length", 0)) <= _SMALL_BODY_BYTES
    )


async def _read_body(receive: Receive) -> bytes:
    chunks = []
    while (message := await receive())["type"] == "http.request":
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(chunks)
    raise ClientDisconnect
