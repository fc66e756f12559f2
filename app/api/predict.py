"""POST /predict. JSON requests arrive through `fast_path`."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from app.api.answers import JSON, SmallJsonResponse, join_batches, json_response
from app.api.bodies import (
    ParsedBody,
    TableFields,
    body_schema,
    check_one_table,
    parsed_body,
    read_table,
)
from app.api.deps import ServicesDep
from app.api.file_answers import CSV, FILE_ANSWERS, PARQUET, accepted_type, file_answer
from app.api.receiving import SMALL_BODY_BYTES, TINY_BODY_BYTES
from app.errors import InputError
from app.services import Services
from app.serving.inputs import JsonRows, Rows, TableRows
from app.serving.predictor import Call, Prediction, PredictOptions
from app.serving.table_answers import answer_frames
from app.tables import read_batches
from app.tables.json_stream import row_batches
from ensembles.columns.types import Label

router = APIRouter(tags=["Train and predict"])

EXAMPLE = {"model": "demo", "rows": [{"months": 4, "plan": "basic"}]}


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
    intervals: list[list[float]] | None = Field(
        None, description="Only with `coverage`, for a regression: [low, high] for each row."
    )
    sets: list[list[Label]] | None = Field(
        None, description="Only with `coverage`, for classes: each row's labels, likeliest first."
    )
    threshold: float | None = Field(None, description="Only if a threshold decided the answer.")
    positive_class: Label | None = Field(None, description="The class that `threshold` is for.")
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
    return await answer(parsed, accepted_type(request.headers.get("accept", "")), services)


async def answer(
    parsed: ParsedBody[PredictRequest], media_type: str, services: Services
) -> Response:
    fields = parsed.fields
    check_one_table(parsed)
    if fields.keep and media_type == JSON:
        raise InputError(
            f"`keep` needs a table as the answer; send the header 'Accept: {CSV}' or "
            f"'Accept: {PARQUET}'."
        )
    call = await services.predictor.start(fields.model, fields)
    if media_type == JSON and (
        rows := quick_rows(fields.rows, fields, parsed.size, call, services)
    ):
        prediction = await services.predictor.predict_small(call, rows)
        return SmallJsonResponse(call.fields() | prediction.fields())
    return await services.offload(
        _answer_in_batches, parsed, call, media_type, services, small=looks_small(parsed, call)
    )


def quick_rows(
    rows: list[Any] | None, fields: PredictRequest, body_bytes: int, call: Call, services: Services
) -> JsonRows | None:
    """The rows, if they may be encoded and scored on the event loop."""
    if rows is None or body_bytes > TINY_BODY_BYTES or not call.loaded.is_quick(len(rows)):
        return None
    checked = _json_rows(rows, fields, call, services)
    return checked if checked.are_quick_to_encode(call.loaded.schema, body_bytes) else None


def looks_small(parsed: ParsedBody[PredictRequest], call: Call) -> bool:
    """A small upload may unpack to a large table, and is then moved out of the small lane."""
    fields = parsed.fields
    is_short = parsed.size <= SMALL_BODY_BYTES and fields.dataset is None
    return is_short and call.loaded.is_small(len(fields.rows or ()))


def rows_of(parsed: ParsedBody[PredictRequest], call: Call, services: Services) -> Rows:
    """The request's rows, from whichever source it gave. Call it off the event loop."""
    check_one_table(parsed)
    if parsed.fields.rows is None:
        return _table_rows(parsed, call, services)
    return _json_rows(parsed.fields.rows, parsed.fields, call, services)


def _json_rows(rows: list[Any], fields: PredictRequest, call: Call, services: Services) -> JsonRows:
    services.settings.enforce_shape(len(rows), len(call.loaded.schema.features))
    return JsonRows(rows, fields.columns, fields)


def _table_rows(parsed: ParsedBody[PredictRequest], call: Call, services: Services) -> TableRows:
    fields, upload = parsed.fields, parsed.upload
    if upload:
        return TableRows(read_batches(upload.path, upload.filename, fields, services.settings))
    if (
        fields.rows
        and fields.columns is None
        and isinstance(next(row_batches(fields.rows))[0], list)
    ):
        fields.columns = [feature.name for feature in call.loaded.schema.features]
    return TableRows(iter([read_table(parsed, services)]))


def predict_within_limit(call: Call, rows: Rows, services: Services) -> Iterator[Prediction]:
    """With many classes, a small request could otherwise fill the disk with its answer."""

    def check(n_rows: int) -> None:
        n_cells = n_rows * call.loaded.model.n_outputs
        services.settings.enforce("max_cells", n_cells, "cells in its answer")

    check(len(rows.rows) if isinstance(rows, JsonRows) else 0)
    for prediction in services.predictor.predict(call, rows):
        check(call.n_rows)
        yield prediction


def _answer_in_batches(
    parsed: ParsedBody[PredictRequest], call: Call, media_type: str, services: Services
) -> Response:
    rows = (rows_of if media_type == JSON else _table_rows)(parsed, call, services)
    predictions = predict_within_limit(call, rows, services)
    if media_type == JSON:
        by_row = join_batches(prediction.fields() for prediction in predictions)
        return json_response(call.fields() | by_row)
    return file_answer(call, answer_frames(predictions, parsed.fields.keep or []), media_type)
