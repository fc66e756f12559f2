"""/aliases: promotion and rollback."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Path
from pydantic import BaseModel, ConfigDict

from app.api.deps import ServicesDep
from app.api.openapi import json_body
from app.registry.records import ALIAS_PATTERN, Alias, Name, Threshold, Version
from app.serving.predictor import check_options

router = APIRouter(tags=["Aliases"])

ModelName = Annotated[Name, Path(openapi_examples={"demo": {"value": "demo"}})]
AliasName = Annotated[
    str, Path(pattern=f"^{ALIAS_PATTERN}$", openapi_examples={"demo": {"value": "production"}})
]


class Promotion(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Version
    threshold: Threshold | None = None


class AliasList(BaseModel):
    total: int
    aliases: list[Alias]


@router.put("/aliases/{name}/{alias}", openapi_extra=json_body(Promotion, {"version": 1}))
async def point_alias(
    name: ModelName, alias: AliasName, promotion: Promotion, services: ServicesDep
) -> Alias:
    """Point `name@alias` at a version. A `threshold` becomes the default of calls through it."""
    # Load the model, then swap: one that cannot be served is never promoted.
    loaded, _ = await services.cache.get(f"{name}@{promotion.version}")
    check_options(loaded, None, promotion.threshold)
    point = services.registry.aliases.point
    await to_thread.run_sync(point, name, alias, loaded.id, promotion.threshold)
    return Alias(name=name, alias=alias, model_id=loaded.id, **promotion.model_dump())


@router.get("/aliases")
def list_aliases(services: ServicesDep) -> AliasList:
    aliases = services.registry.aliases.all()
    return AliasList(total=len(aliases), aliases=aliases)


@router.delete("/aliases/{name}/{alias}", status_code=204)
def delete_alias(name: ModelName, alias: AliasName, services: ServicesDep) -> None:
    services.registry.aliases.delete(name, alias)
