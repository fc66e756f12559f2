"""The routes' shared dependencies and parameter types."""

from typing import Annotated, Any

import orjson
from fastapi import Depends, Path, Query, Request, Response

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


def dump_json(content: Any) -> bytes:
    """Takes contiguous numpy arrays too, and writes NaN as null."""
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_response(content: Any) -> Response:
    """For answers too large to pass through their pydantic schema."""
    return Response(dump_json(content), media_type="application/json")
