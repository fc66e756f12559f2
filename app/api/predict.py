"""POST /predict. Small JSON requests come by way of `shortcut`."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from app.api.bodies import (
    Asked,
    TableFields,
    asked_for,
    body_schema,
    check_one_table,
    read_table,
)
from app.api.deps import ServicesDep, dump_json
from app.api.file_answers import FILE_ANSWERS, accepted_type, file_answer
from app.api.metrics import PREDICTED_ROWS
from app.errors import InputError
from app.registry.records import Label, Threshold
from app.services import Services
from app.serving.files import CSV, JSON, PARQUET, FileScoring
from app.serving.predict import Answer, answer_fields, answer_of, check_options, predict
from app.serving.served import Served
from app.tables import read_batches
from ensembles.arrays import Floats

router = APIRouter(tags=["Train and predict"])

EXAMPLE = {"model": "demo", "rows": [{"months": 4, "plan": "basic"}]}


class PredictOptions(BaseModel):
    allow_missing: bool = Field(False, description="Take absent columns as missing values.")
    rounds: Annotated[int, Field(ge=1, strict=True)] | None = Field(
        None, description="Use only the first so many rounds."
    )
    threshold: Threshold | None = Field(
        None, description="Choose the second of two classes from this probability up."
    )


class PredictRequest(TableFields, PredictOptions):
    model: str = Field(description="An id, `name`, `name@3` or `name@alias`.")
    keep: list[str] | None = Field(
        None, description="Input columns, such as an id, to copy into a CSV or Parquet answer."
    )


class Predictions(BaseModel):
    model_id: str
    predictions: list[Label]
    classes: list[Label] | None
    probabilities: list[list[float]] | None
    warnings: list[str]


@router.post(
    "/predict",
    name="predict",
    response_model=Predictions,
    responses=FILE_ANSWERS,
    openapi_extra=body_schema(PredictRequest, EXAMPLE, {"model": "demo"}),
)
async def predict_route(
    asked: Annotated[Asked[PredictRequest], asked_for(PredictRequest)],
    services: ServicesDep,
    request: Request,
) -> Response:
    """One answer a row, in order. Columns match by name, and `null` is a missing value."""
    media_type = accepted_type(request.headers.get("accept", ""))
    if media_type == JSON and (asked.fields.rows is not None or asked.fields.keep):
        return Response(await json_answer(asked, services), media_type=JSON)
    resolved = await services.cache.get(asked.fields.model)
    threshold = resolved.threshold_or(asked.fields.threshold)
    return await services.offload(
        _score_file, asked, resolved.served, threshold, media_type, services
    )


def encode(
    asked: Asked[PredictRequest], served: Served, services: Services
) -> tuple[Floats, list[str]]:
    """The request's rows as the model's matrix, and any warnings."""
    fields = asked.fields
    check_one_table(asked)
    if fields.rows is not None:
        services.settings.enforce_shape(len(fields.rows), len(served.schema.features))
        return served.schema.encode_rows(fields.rows, fields.columns, fields.allow_missing, fields)
    return served.schema.encode_table(read_table(asked, services), fields.allow_missing)


async def json_answer(asked: Asked[PredictRequest], services: Services) -> bytes:
    fields = asked.fields
    if fields.keep:
        raise InputError(
            f"`keep` needs a table as the answer; send the header 'Accept: {CSV}' or "
            f"'Accept: {PARQUET}'."
        )
    resolved = await services.cache.get(fields.model)
    served, threshold = resolved.served, resolved.threshold_or(fields.threshold)
    if fields.rows is None or not served.is_quick(len(fields.rows)):
        return await services.offload(_score, asked, served, threshold, services)
    X, warnings = encode(asked, served, services)
    check_options(served, fields.rounds, threshold)
    outputs = await services.batches.predict(served.model, X, fields.rounds)
    return _as_json(served, answer_of(served, outputs, threshold), warnings)


def _score(
    asked: Asked[PredictRequest], served: Served, threshold: float | None, services: Services
) -> bytes:
    X, warnings = encode(asked, served, services)
    return _as_json(served, predict(served, X, asked.fields.rounds, threshold), warnings)


def _as_json(served: Served, answer: Answer, warnings: list[str]) -> bytes:
    PREDICTED_ROWS.inc(len(answer.predictions))
    return dump_json({**answer_fields(served, answer), "warnings": warnings})


def _score_file(
    asked: Asked[PredictRequest],
    served: Served,
    threshold: float | None,
    media_type: str,
    services: Services,
) -> Response:
    fields = asked.fields
    check_one_table(asked)
    if asked.upload:
        batches = read_batches(asked.upload.path, asked.filename, fields, services.settings)
    else:
        if fields.rows and fields.columns is None and isinstance(fields.rows[0], list):
            fields.columns = [feature.name for feature in served.schema.features]
        batches = iter([read_table(asked, services)])
    keep = fields.keep or []
    scoring = FileScoring(served, batches, keep, fields.allow_missing, fields.rounds, threshold)
    return file_answer(scoring, media_type, services.registry.files.scratch)
