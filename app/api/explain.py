"""POST /explain: a prediction, and what each feature added to it."""

import sys
import time
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from app.api.answers import join_batches, json_response
from app.api.bodies import ParsedBody, body_schema, parsed_body
from app.api.deps import ServicesDep
from app.api.predict import EXAMPLE, Predictions, PredictRequest, looks_small, rows_of
from app.api.reports import DAMAGED
from app.errors import ConflictError, TooLargeError
from app.resources.scheduler import reserve
from app.services import Services
from app.serving.inputs import JsonRows
from app.serving.loaded_model import LoadedModel
from app.serving.predictor import Call, Prediction
from app.serving.reasons import SentRow, cells_by_row, list_reasons
from ensembles.arrays import Floats
from ensembles.columns.types import Label
from ensembles.explaining.explain import Explanation, Scale, explain, is_exact
from ensembles.explaining.sampled_shapley import MAX_REFERENCE_ROWS

router = APIRouter(tags=["Explain and evaluate"])

TRIAL_SHARE = 0.005  # of the time limit: a batch this long tells how long the rest would take
_BATCH_SECONDS = 0.5  # a batch grows until it takes this long
_BATCH_VALUES = 1_000_000
_REASON_BYTES = 300  # as Python objects

_SAMPLED = (
    "Exact SHAP values do not apply to this model, so the contributions are a sampled Shapley "
    "estimate; they still add up to the scores."
)


class ExplainRequest(PredictRequest):
    top: Annotated[int, Field(ge=1, le=10**9, strict=True)] | None = Field(
        None, description="Add `reasons`: this many features for each row, or all that there are."
    )


class Reason(BaseModel):
    feature: str
    value: Label | None = Field(description="The row's cell, as it was sent.")
    contribution: float


class Explanations(Predictions):
    features: list[str]
    base_values: list[float] = Field(description="[output]: a class, or the one regression value.")
    contributions: list[list[list[float]]] = Field(description="[row][output][feature]")
    scores: list[list[float]] = Field(description="[row][output]: base value plus contributions.")
    scale: Scale = Field(description="What the scores are; `softmax` of them gives probabilities.")
    exact: bool = Field(description="False for a sampled estimate.")
    reasons: list[list[Reason]] | None = Field(
        None,
        description="Only with `top`. For each row, the features that push it hardest toward the "
        "positive class, else toward the predicted class or value.",
    )


@router.post(
    "/explain",
    name="explain",
    response_model=Explanations,
    openapi_extra=body_schema(ExplainRequest, EXAMPLE | {"top": 2}, {"model": "demo"}),
)
async def explain_route(
    parsed: Annotated[ParsedBody[ExplainRequest], parsed_body(ExplainRequest)],
    services: ServicesDep,
) -> Response:
    """The answer of `/predict`, with each feature's SHAP value for each row and class."""
    call = await services.predictor.start(parsed.fields.model, parsed.fields)
    return await services.analyse(_answer, parsed, call, services, small=looks_small(parsed, call))


def _answer(parsed: ParsedBody[ExplainRequest], call: Call, services: Services) -> Response:
    loaded, top = call.loaded, parsed.fields.top
    predictions, cells = _predict(parsed, call, services)
    X = np.concatenate([prediction.X for prediction in predictions])
    batches = _explain_in_time(
        loaded, X, call.options.rounds, services.settings.max_analysis_seconds
    )
    first = next(batches)
    call.warnings += [] if first.exact else [_SAMPLED]

    def fields_of(batch: Explanation) -> dict[str, Any]:
        n_listed = len(batch.scores) * min(top or 0, len(loaded.schema.features))
        reserve("reasons", _REASON_BYTES * n_listed)
        reasons = {"reasons": list_reasons(batch, cells, loaded.schema, top)} if top else {}
        return {"contributions": batch.contributions, "scores": batch.scores, **reasons}

    by_row = chain(map(Prediction.fields, predictions), map(fields_of, chain([first], batches)))
    explained = {
        "positive_class": loaded.schema.positive_class,
        "features": [feature.name for feature in loaded.schema.features],
        "base_values": first.base_values,
        "scale": first.scale,
        "exact": first.exact,
    }
    return json_response(call.fields() | explained | join_batches(by_row))


def _predict(
    parsed: ParsedBody[ExplainRequest], call: Call, services: Services
) -> tuple[list[Prediction], Iterator[SentRow]]:
    """The batches, and each row's cells if reasons are to quote them."""
    cells: list[tuple[Any, ...]] = []
    cell_bytes = 0
    most_values, predictions = services.settings.max_explained_values, []
    most_rows = most_values // (call.loaded.model.n_outputs * len(call.loaded.schema.features))
    rows = rows_of(parsed, call, services)
    for prediction in services.predictor.predict(call, rows, observed=False):
        if call.n_rows > most_rows:
            raise TooLargeError(
                f"An answer holds at most {most_values:,} contributions; "
                f"send up to {most_rows:,} rows at a time, or raise STUMPERY_MAX_EXPLAINED_VALUES."
            )
        model = call.loaded.model
        reserve("explained rows", call.n_rows * (16 * model.n_features + 8 * model.n_outputs))
        if parsed.fields.top:
            cells += (added := cells_by_row(prediction.cells, call.loaded.schema))
            sizes = map(sys.getsizeof, chain.from_iterable(added))
            cell_bytes += 8 * prediction.values.size + sum(sizes)
            reserve("explained cells", cell_bytes)
        predictions.append(prediction._replace(cells=JsonRows([], None)))  # not to be held
    values = chain.from_iterable(np.asarray(prediction.values) for prediction in predictions)
    return predictions, zip(cells, values, strict=False)


def _explain_in_time(
    loaded: LoadedModel, X: Floats, rounds: int | None, most_seconds: float
) -> Iterator[Explanation]:
    """In batches that grow, so that a request that would take too long is refused early."""
    sources, reference = loaded.preprocessor.column_groups, _reference(loaded)
    row_values = loaded.model.n_outputs * loaded.model.n_features
    n_done, n_next = 0, 4
    while True:
        started = time.thread_time()
        rows = X[n_done : n_done + min(n_next, _BATCH_VALUES // row_values + 1)]
        reserve("contributions", 32 * len(rows) * row_values)
        raw = explain(loaded.model, rows, features=sources, reference=reference, rounds=rounds)
        raw = raw._replace(contributions=loaded.preprocessor.by_feature(raw.contributions))
        spent = time.thread_time() - started
        # The first batch says nothing of the pace, as it may have had to compile the kernels.
        if (
            n_done
            and spent > min(TRIAL_SHARE * most_seconds, _BATCH_SECONDS / 2)
            and spent * (len(X) - n_done) > most_seconds * len(rows)
        ):
            raise TooLargeError(
                f"Explaining {len(X):,} rows would take over {most_seconds:g} seconds; send up to "
                f"{max(int(len(rows) * most_seconds / spent), 1):,} at a time, or raise "
                "STUMPERY_MAX_ANALYSIS_SECONDS."
            )
        yield raw.calibrated(loaded.pipeline.calibration.probability_map)
        n_done += len(rows)
        if n_done >= len(X):
            return
        n_next = len(rows) * (1 if spent > _BATCH_SECONDS else 4)


def _reference(loaded: LoadedModel) -> Floats | None:
    if is_exact(loaded.model):
        return None
    if loaded.origin is None and "reference" not in loaded.metadata.diagnostics:
        raise ConflictError(
            "This model's contributions are estimated against typical rows, and its file has "
            "none; import it with a `dataset`."
        )
    try:
        rows = np.array(loaded.metadata.diagnostics["reference"], np.float64)
        return rows.reshape(len(rows), loaded.model.n_features)[:MAX_REFERENCE_ROWS]
    except (KeyError, TypeError, ValueError) as error:
        raise ConflictError(DAMAGED) from error
