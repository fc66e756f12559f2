"""/health, /ready, /access and /metrics."""

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from app.api.access import MAY_WRITE
from app.api.deps import ServicesDep
from app.api.metrics import render_metrics
from app.errors import UnavailableError

router = APIRouter(tags=["Probes"])


class Probe(BaseModel):
    status: str


class Permissions(BaseModel):
    may_write: bool


@router.get("/health")
async def health() -> Probe:
    """The process lives."""
    return Probe(status="ok")


@router.get("/ready")
def ready(services: ServicesDep) -> Probe:
    """The process can serve and train. If not, a 503 says why."""
    if fault := services.fault():
        raise UnavailableError(fault)
    return Probe(status="ready")


@router.get("/access")
async def get_access(request: Request) -> Permissions:
    """Checks the caller's key: a wrong one is a 401, and a read key may not write."""
    return Permissions(may_write=request.scope.get(MAY_WRITE, True))


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(services: ServicesDep) -> PlainTextResponse:
    """In Prometheus's text format."""
    return PlainTextResponse(render_metrics(services), media_type=CONTENT_TYPE_PLAIN_0_0_4)
