"""The page at /, which is static files that call the public API."""

from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from app.api.deps import ServicesDep
from app.errors import NotFoundError

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parent / "static"
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {
    path.relative_to(_FOLDER).as_posix(): path
    for path in _FOLDER.rglob("*")
    if path.suffix in _MEDIA_TYPES
}
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; "
    "frame-ancestors 'none'",
}


@router.get("/")
def page(services: ServicesDep) -> Response:
    html = (_FOLDER / "index.html").read_text(encoding="utf-8")
    if services.settings.api_keys or services.settings.read_keys:
        html = html.replace('data-needs-key="false"', 'data-needs-key="true"')
    return HTMLResponse(html, headers=_HEADERS)


@router.get("/static/{name:path}")
def static_file(name: str) -> Response:
    if (path := _FILES.get(name)) is None:
        raise NotFoundError("The page has no such file; open / instead.")
    return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix], headers=_HEADERS)
