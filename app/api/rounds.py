"""/models/{ref}/rounds: how a model learned, one member at a time."""

from collections.abc import Iterable
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from app.api.answers import JsonItems, json_response
from app.api.deps import LoadedModelDep, Offset, Ref, ServicesDep
from app.errors import ConflictError, NotFoundError
from app.services import Services
from app.serving.loaded_model import LoadedModel
from app.serving.training_rows import reweights_rows, row_weights, training_dataset
from ensembles.model.describe import describe_round

router = APIRouter(tags=["Rounds"])

LongLimit = Annotated[int, Query(ge=0, le=1_000_000)]
_SMALL_ROUND_BYTES = 100_000  # describing a larger tree takes long, and has no checkpoint


class Round(BaseModel):
    """One member. A field that does not apply is null, and a method may add its own."""

    model_config = ConfigDict(extra="allow")

    round: int
    error: float | None = Field(None, description="The member's own.")
    alpha: float | None = Field(None, description="The member's vote.")
    train_error: float | None = Field(None, description="Of the ensemble so far.")
    validation_error: float | None = Field(None, description="Of the ensemble so far.")
    error_bound: float | None = None
    split: dict[str, Any] | None = Field(None, description="The root's; null while training.")
    rule: str | None = None


class RoundPage(BaseModel):
    total: int
    rounds: list[Round]


class RoundDetail(Round):
    tree: dict[str, Any] | None
    total_rows: int | None = Field(description="How many weights there are to page through.")
    weights: list[float] | None = Field(description="Before the round, in the table's row order.")
    next_weights: list[float] | None = Field(description="After the round.")
    reason: str | None = Field(description="Why the weights are null, if they are.")


_BLANK_ROUND = dict.fromkeys(Round.model_fields)


@router.get("/models/{ref}/rounds", response_model=RoundPage)
async def list_rounds(
    ref: Ref, services: ServicesDep, offset: Offset = 0, limit: LongLimit = 1000
) -> Response:
    """Also while the model trains."""
    registry = services.registry
    record = await to_thread.run_sync(registry.models.get, ref)
    if record.status != "ready":
        total, rounds = await to_thread.run_sync(registry.jobs.rounds, record.id, offset, limit)
        # Live rounds go when training ends, which it may have done in between.
        record = await to_thread.run_sync(registry.models.get, record.id)
        if record.status != "ready":
            return await services.offload(_page, total, rounds, small=True)
    loaded, _ = await services.cache.get(record.id)
    return await services.offload(_stored_page, loaded, offset, limit, small=True)


@router.get("/models/{ref}/rounds/{n}", response_model=RoundDetail)
async def get_round(
    loaded: LoadedModelDep,
    n: Annotated[int, Path(description="From 1.", openapi_examples={"first": {"value": 1}})],
    services: ServicesDep,
    offset: Offset = 0,
    limit: LongLimit = 1000,
) -> Response:
    """A round with its tree, and a page of the row weights before and after it."""
    if not 1 <= n <= loaded.model.n_rounds:
        raise NotFoundError(f"There is no round {n}; ask for 1 to {loaded.model.n_rounds}.")
    is_small = limit == 0 and loaded.nbytes // loaded.model.n_rounds <= _SMALL_ROUND_BYTES
    return await services.analyse(
        _detail, loaded, n, slice(offset, offset + limit), services, small=is_small
    )


def _page(total: int, rounds: Iterable[dict[str, Any]]) -> Response:
    items = JsonItems()
    for one in rounds:
        items.extend([_BLANK_ROUND | one])
    return json_response({"total": total, "rounds": items})


def _stored_page(loaded: LoadedModel, offset: int, limit: int) -> Response:
    model, names = loaded.model, loaded.names
    wanted = range(model.n_rounds)[offset : offset + limit]
    return _page(model.n_rounds, (describe_round(model, index, names) for index in wanted))


def _detail(loaded: LoadedModel, n: int, page: slice, services: Services) -> Response:
    described = describe_round(loaded.model, n - 1, loaded.names, tree=True)
    blank = dict.fromkeys(RoundDetail.model_fields)
    return json_response(blank | described | _weights(loaded, n, page, services))


def _weights(loaded: LoadedModel, n: int, page: slice, services: Services) -> dict[str, Any]:
    """The training table is read only for a page that has rows."""
    try:
        n_rows = training_dataset(loaded, services.registry.datasets).n_rows
        if not reweights_rows(loaded):
            return {"reason": f"{loaded.metadata.summary.algorithm} does not reweight its rows."}
        if not range(n_rows)[page]:
            return {"total_rows": n_rows, "weights": [], "next_weights": []}
        rows = services.training_rows(loaded).fitted(loaded)
    except ConflictError as error:
        return {"reason": str(error)}
    before, after = row_weights(loaded, rows, n - 1, page), row_weights(loaded, rows, n, page)
    return {"total_rows": n_rows, "weights": before, "next_weights": after}
