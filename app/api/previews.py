"""How a table would be read, and what a training would make of it. Nothing is stored."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.bodies import (
    ParsedBody,
    TableFields,
    body_schema,
    check_one_table,
    parsed_body,
    read_table,
)
from app.api.datasets import EXAMPLE as TABLE_EXAMPLE
from app.api.deps import ServicesDep
from app.api.train_request import TrainRequest, read_training, with_defaults
from app.registry.records import Feature, Recipe, column_summary
from app.services import Services
from app.tables import Profile, prepare, profile
from app.tables.reading import read_head
from app.training.planning import with_implied_task
from ensembles.columns.types import Label, Task

router = APIRouter(tags=["Datasets"])

_TRAIN_EXAMPLE = TABLE_EXAMPLE | {"target": "churn"}


class TrainingPreview(BaseModel):
    task: Task
    target: str
    classes: list[Label] | None
    positive_class: Label | None
    features: list[Feature]
    n_rows: int
    warnings: list[str]
    recipe: Recipe = Field(description="The fields of the request, with those of `from`.")


@router.post("/datasets/preview", openapi_extra=body_schema(TableFields, TABLE_EXAMPLE))
async def preview_dataset(
    parsed: Annotated[ParsedBody[TableFields], parsed_body(TableFields)], services: ServicesDep
) -> Profile:
    """How a table is read. Of a large file, only the first batch of rows is described."""
    return await services.offload(_profile, parsed, services)


@router.post("/train/preview", openapi_extra=body_schema(TrainRequest, _TRAIN_EXAMPLE))
async def preview_training(
    parsed: Annotated[ParsedBody[TrainRequest], parsed_body(TrainRequest)], services: ServicesDep
) -> TrainingPreview:
    """The task, classes and features that `/train` would use. `params` are not checked."""
    return await services.offload(_preview, await with_defaults(parsed, services), services)


def _profile(parsed: ParsedBody[TableFields], services: Services) -> Profile:
    if parsed.upload is None:
        return profile(read_table(parsed, services))
    check_one_table(parsed)
    return profile(read_head(parsed.upload.path, parsed.filename, parsed.fields, services.settings))


def _preview(parsed: ParsedBody[TrainRequest], services: Services) -> TrainingPreview:
    recipe, table = read_training(parsed, services)
    prepared = prepare(table, with_implied_task(recipe), services.settings)
    return TrainingPreview(
        n_rows=prepared.n_rows,
        warnings=prepared.warnings,
        recipe=recipe,
        **column_summary(prepared.schema),
    )
