"""/aliases: promotion, history and rollback."""

from dataclasses import replace
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Body, Depends, Path, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from app.api.answers import json_response
from app.api.deps import SHORT_PAGE, IdempotencyKey, Limit, Offset, ServicesDep
from app.errors import ConflictError, InputError, NotFoundError
from app.registry.aliases import Alias, HistoryEntry, Move
from app.registry.compatibility import notation_changes
from app.registry.records import ALIAS_PATTERN, LogSettings, Name, Text, Threshold, Version
from app.services import Services
from app.serving.predictor import check_options
from app.tables import Schema

router = APIRouter(tags=["Aliases"])

_EXAMPLE = {"version": 1, "log": {"id": "customer"}}

ModelName = Annotated[Name, Path(openapi_examples={"demo": {"value": "demo"}})]
AliasName = Annotated[
    str, Path(pattern=f"^{ALIAS_PATTERN}$", openapi_examples={"demo": {"value": "production"}})
]


class Rollback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    note: Text | None = Field(None, description="Why, for the alias's history.")


class Promotion(Rollback):
    version: Version
    threshold: Threshold | None = Field(
        None,
        description="The default of calls through the alias. When absent, the one that this "
        "version last had under this alias. `null` clears it.",
    )
    shadow: Version | None = Field(
        None,
        description="A version that scores the same rows and never answers. When absent, the "
        "present one stays. `null` clears it.",
    )
    log: LogSettings | None = Field(
        None, description="Keep the scored rows. When absent, it stays as it is. `null` stops it."
    )
    force: bool = Field(False, description="Promote it even if the alias's callers would break.")


class AliasList(BaseModel):
    total: int
    aliases: list[Alias]


class HistoryPage(BaseModel):
    total: int
    history: list[HistoryEntry]


async def _move(name: ModelName, alias: AliasName, request: Request, services: ServicesDep) -> Move:
    # Where the service has no keys, nothing has checked the header, so it says nothing.
    key = request.headers.get("authorization", "").partition(" ")[2].strip()
    return Move(name, alias, key if services.settings.api_keys else None)


MoveDep = Annotated[Move, Depends(_move)]


@router.put("/aliases/{name}/{alias}")
async def point_alias(
    move: MoveDep,
    promotion: Annotated[Promotion, Body(openapi_examples={"demo": {"value": _EXAMPLE}})],
    services: ServicesDep,
    idempotency_key: IdempotencyKey = None,
) -> Alias:
    """Point `name@alias` at a version.

    A version with another target, task, classes or positive class, or that needs columns which the
    current one does not, or reads them in another notation, is a 409 unless `force`.
    """
    # Loaded first, so that a model that cannot be served is never promoted.
    loaded, _ = await services.cache.get(f"{move.name}@{promotion.version}")
    check_options(loaded, None, promotion.threshold)
    if promotion.shadow:
        await services.cache.get(f"{move.name}@{promotion.shadow}")
    if promotion.log and promotion.log.id == loaded.schema.target:
        raise InputError("`log.id` is the target; name a column that identifies each row.")
    move = replace(move, note=promotion.note, idempotency_key=idempotency_key or None)
    settings = promotion.model_dump(include={"threshold", "shadow", "log"}, exclude_unset=True)
    misreadings = [] if promotion.force else await _misreadings(move, loaded.schema, services)
    promote = services.registry.aliases.promote
    return await to_thread.run_sync(
        promote, move, loaded.id, settings, promotion.force, misreadings
    )


async def _misreadings(move: Move, new: Schema, services: Services) -> list[str]:
    try:
        current, _ = await services.cache.get(str(move))
    except (NotFoundError, ConflictError):  # a new alias, or one whose model is damaged
        return []
    return list(notation_changes(current.schema, new))


@router.get("/aliases")
def list_aliases(services: ServicesDep) -> AliasList:
    aliases = services.registry.aliases.all()
    return AliasList(total=len(aliases), aliases=aliases)


@router.get("/aliases/{name}/{alias}/history", response_model=HistoryPage)
async def get_alias_history(
    name: ModelName,
    alias: AliasName,
    services: ServicesDep,
    offset: Offset = 0,
    limit: Limit = 1000,
) -> Response:
    """Every move of the alias, newest first."""

    def answer() -> Response:
        total, history = services.registry.aliases.history(name, alias, offset, limit)
        return json_response(HistoryPage(total=total, history=history))

    return await services.list_records(answer, is_long=limit > SHORT_PAGE)


@router.post("/aliases/{name}/{alias}/rollback")
async def roll_back_alias(
    move: MoveDep,
    services: ServicesDep,
    rollback: Annotated[Rollback, Body(default_factory=Rollback)],
    idempotency_key: IdempotencyKey = None,
) -> Alias:
    """Restore the state before the last move. A rollback is a move, so a second one undoes it."""
    aliases = services.registry.aliases
    move = replace(move, note=rollback.note, idempotency_key=idempotency_key or None)
    model_id = await to_thread.run_sync(aliases.rollback_target, move)
    await services.cache.get(model_id)  # as for a promotion
    return await to_thread.run_sync(aliases.roll_back, move, model_id)


@router.delete("/aliases/{name}/{alias}", status_code=204)
def delete_alias(move: MoveDep, services: ServicesDep) -> None:
    """Its history stays, and a rollback brings it back."""
    services.registry.aliases.delete(move)
