"""The routes' shared dependencies and parameter types."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request

from app.services import Services
from app.serving.loaded_model import LoadedModel


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]
Ref = Annotated[
    str,
    Path(
        description="An id, `name` (its newest ready version), `name@3` or `name@alias`.",
        openapi_examples={"demo": {"value": "demo"}},
    ),
]
Offset = Annotated[int, Query(ge=0, lt=2**31)]
Limit = Annotated[int, Query(ge=0, le=10_000)]


async def _loaded_model(ref: Ref, services: ServicesDep) -> LoadedModel:
    return (await services.cache.get(ref)).loaded


LoadedModelDep = Annotated[LoadedModel, Depends(_loaded_model)]
