"""POST /predict. Small JSON requests arrive through `fast_path`."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from app.api.bodies import (
    ParsedBody,
    TableFields,
    body_schema,
    check_one_table,
    parsed_body,
    read_table,
)
from app.api.deps import ServicesDep, dump_json
from app.api.file_answers import FILE_ANSWERS, accepted_type, file_answer
from app.api.metrics import PREDICTED_ROWS
from app.errors import InputError
from app.registry.records import Label, Threshold
from app.services import Services
from app.serving.files import CSV, JSON, PARQUET, FileScoring
from app.serving.loaded_model import LoadedModel
from app.serving.predict import Answer, answer_fields, answer_of, check_options, predict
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
    parsed: Annotated[ParsedBody[PredictRequest], parsed_body(PredictRequest)],
    services: ServicesDep,
    request: Request,
) -> Response:
    """One answer a row, in order. Columns match by name, and `null` is a missing value."""
    media_type = accepted_type(request.headers.get("accept", ""))
    if media_type == JSON and (parsed.fields.rows is not None or parsed.fields.keep):
        return Response(await json_answer(parsed, services), media_type=JSON)
    resolved = await services.cache.get(parsed.fields.model)
    threshold = resolved.threshold_or(parsed.fields.threshold)
    return await services.offload(
        _score_file, parsed, resolved.loaded, threshold, media_type, services
    )


def encode(
    parsed: ParsedBody[PredictRequest], loaded: LoadedModel, services: Services
) -> tuple[Floats, list[str]]:
    """The request's rows as the model's matrix, and any warnings."""
    fields = parsed.fields
    check_one_table(parsed)
    if fields.rows is not None:
        services.settings.enforce_shape(len(fields.rows), len(loaded.schema.features))
        return loaded.schema.encode_rows(fields.rows, fields.columns, fields.allow_missing, fields)
    return loaded.schema.encode_table(read_table(parsed, services), fields.allow_missing)


async def json_answer(parsed: ParsedBody[PredictRequest], services: Services) -> bytes:
    fields = parsed.fields
    if fields.keep:
        raise InputError(
            f"`keep` needs a table as the answer; send the header 'Accept: {CSV}' or "
            f"'Accept: {PARQUET}'."
        )
    resolved = await services.cache.get(fields.model)
    loaded, threshold = resolved.loaded, resolved.threshold_or(fields.threshold)
    if fields.rows is None or not loaded.is_quick(len(fields.rows)):
        return await services.offload(_score, parsed, loaded, threshold, services)
    X, warnings = encode(parsed, loaded, services)
    check_options(loaded, fields.rounds, threshold)
    outputs = await services.batches.predict(loaded.model, X, fields.rounds)
    return _as_json(loaded, answer_of(loaded, outputs, threshold), warnings)


def _score(
    parsed: ParsedBody[PredictRequest],
    loaded: LoadedModel,
    threshold: float | None,
    services: Services,
) -> bytes:
    X, warnings = encode(parsed, loaded, services)
    return _as_json(loaded, predict(loaded, X, parsed.fields.rounds, threshold), warnings)


def _as_json(loaded: LoadedModel, answer: Answer, warnings: list[str]) -> bytes:
    PREDICTED_ROWS.inc(len(answer.predictions))
    return dump_json({**answer_fields(loaded, answer), "warnings": warnings})


def _score_file(
    parsed: ParsedBody[PredictRequest],
    loaded: LoadedModel,
    threshold: float | None,
    media_type: str,
    services: Services,
) -> Response:
    fields = parsed.fields
    check_one_table(parsed)
    if parsed.upload:
        batches = read_batches(parsed.upload.path, parsed.filename, fields, services.settings)
    else:
        if fields.rows and fields.columns is None and isinstance(fields.rows[0], list):
            fields.columns = [feature.name for feature in loaded.schema.features]
        batches = iter([read_table(parsed, services)])
    keep = fields.keep or []
    scoring = FileScoring(loaded, batches, keep, fields.allow_missing, fields.rounds, threshold)
    return file_answer(scoring, media_type, services.registry.files.scratch)
