"""The routes' shared dependencies and parameter types."""

from typing import Annotated

from fastapi import Depends, Header, Path, Query, Request, params
from fastapi.dependencies.utils import get_flat_params

from app.errors import InputError
from app.services import Services
from app.serving.loaded_model import LoadedModel
from ensembles.columns.errors import listing, quote


async def _services(request: Request) -> Services:
    services: Services = request.state.services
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
SHORT_PAGE = 1000  # of small records
IdempotencyKey = Annotated[
    str | None,
    Header(max_length=255, description="A retry with the same key gives the first call's result."),
]


async def _loaded_model(ref: Ref, services: ServicesDep) -> LoadedModel:
    return (await services.cache.get(ref)).loaded


LoadedModelDep = Annotated[LoadedModel, Depends(_loaded_model)]


async def refuse_unknown_parameters(request: Request) -> None:
    """A misspelled query parameter would otherwise be ignored without a sign."""
    if not request.scope["query_string"]:
        return
    declared = get_flat_params(request.scope["route"].dependant)
    known = [field.alias for field in declared if _is_in_query(field.field_info)]
    for name in request.query_params:
        if name not in known:
            remedy = f"use {listing(known, 10)}" if known else "it takes none"
            raise InputError(f"{quote(name)} is not a query parameter of this call; {remedy}.")


def _is_in_query(field: object) -> bool:
    """The fields of a model of query parameters are plain pydantic fields."""
    return isinstance(field, params.Query) or not isinstance(field, params.Param)
