"""The short way that small JSON requests take to POST /predict."""

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.bodies import Asked, parse_json
from app.api.predict import PredictRequest, json_answer, router

_SMALL_BODY_BYTES = 4 * 2**20
_JSON = b"application/json"


class Shortcut:
    """Answers as the route does, without FastAPI, whose work would outweigh a prediction's."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._route = router.routes[0]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_small_json_prediction(scope):
            return await self._app(scope, receive, send)
        scope["route"] = self._route
        asked = Asked(parse_json(PredictRequest, await _read_body(receive)))
        body = await json_answer(asked, scope["app"].state.services)
        headers = [(b"content-type", _JSON), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def _is_small_json_prediction(scope: Scope) -> bool:
    if scope.get("path") != "/predict" or scope.get("method") != "POST":
        return False
    headers = scope["header_map"]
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
