"""/models: listing, reading, tagging, cancelling and deleting."""

from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Body, Path, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from app.api.answers import JsonItems, json_response
from app.api.deps import Limit, LoadedModelDep, Offset, Ref, ServicesDep
from app.registry.records import MAX_TAGS, ModelRecord, Name, Status, TagKey, Text
from app.serving.row_schema import row_schema

router = APIRouter(tags=["Models"])


class ModelPage(BaseModel):
    total: int
    models: list[ModelRecord]


class ModelChanges(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tags: dict[TagKey, Text | None] = Field(
        max_length=2 * MAX_TAGS, description="Tags to set. `null` removes one; others stay."
    )


_READ_AT_ONCE = 100  # a record lists its features, so it can be large
_CHANGES = {"tags": {"team": "retention"}}


@router.get("/models", response_model=ModelPage)
async def list_models(
    services: ServicesDep,
    offset: Offset = 0,
    limit: Limit = 100,
    name: Name | None = None,
    status: Status | None = None,
    tag: Annotated[
        list[Text] | None,
        Query(max_length=MAX_TAGS, description="`key` or `key=value`. A model must have them all."),
    ] = None,
) -> Response:
    """Newest first."""
    models = services.registry.models
    total, ids = await to_thread.run_sync(models.page_ids, offset, limit, name, status, tag or ())

    def answer() -> Response:
        items = JsonItems()
        for start in range(0, len(ids), _READ_AT_ONCE):
            items.extend(models.records(ids[start : start + _READ_AT_ONCE]))
        return json_response({"total": total, "models": items})

    return await services.list_records(answer, is_long=len(ids) > _READ_AT_ONCE)


@router.get("/models/{ref}")
def get_model(ref: Ref, services: ServicesDep) -> ModelRecord:
    return services.registry.models.get(ref)


@router.get("/models/{ref}/schema")
def get_row_schema(loaded: LoadedModelDep) -> dict[str, Any]:
    """The JSON Schema of one row to predict."""
    return row_schema(loaded.schema)


@router.patch("/models/{ref}")
def tag_model(
    ref: Ref,
    changes: Annotated[ModelChanges, Body(openapi_examples={"demo": {"value": _CHANGES}})],
    services: ServicesDep,
) -> ModelRecord:
    """Set or remove tags. Nothing else about a model can change."""
    return services.registry.models.tag(ref, changes.tags)


@router.delete("/models/{ref}", status_code=204)
def delete_model(
    ref: Annotated[
        str,
        Path(
            description="An id or `name@version`.", openapi_examples={"demo": {"value": "demo@1"}}
        ),
    ],
    services: ServicesDep,
) -> None:
    """Refused while an alias points at the model. Its dataset stays until that is deleted too."""
    services.registry.models.delete(ref)


@router.post("/models/{ref}/cancel")
def cancel_training(ref: Ref, services: ServicesDep) -> ModelRecord:
    """Stop a queued or running training."""
    return services.registry.models.get(services.registry.jobs.cancel(ref))
