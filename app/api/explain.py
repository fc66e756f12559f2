"""POST /explain: a prediction, and what each feature added to it."""

import time
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Response
from pydantic import Field

from app.api.answers import join_batches, json_response
from app.api.bodies import ParsedBody, body_schema, parsed_body
from app.api.deps import ServicesDep
from app.api.predict import EXAMPLE, Predictions, PredictRequest, rows_of
from app.api.reports import DAMAGED
from app.errors import ConflictError, TooLargeError
from app.services import Services
from app.serving.loaded_model import LoadedModel
from app.serving.predictor import Call, Prediction
from ensembles.arrays import Floats
from ensembles.explaining.explain import Explanation, Scale, explain, is_exact
from ensembles.explaining.sampled_shapley import MOST_REFERENCE_ROWS

router = APIRouter(tags=["Explain and evaluate"])

TRIAL_SHARE = 0.005  # of the time limit: a batch this long tells how long the rest would take

_SAMPLED = (
    "Exact SHAP values do not apply to this model, so the contributions are a sampled Shapley "
    "estimate; they still add up to the scores."
)


class Explanations(Predictions):
    features: list[str]
    base_values: list[float] = Field(description="[output]: a class, or the one regression value.")
    contributions: list[list[list[float]]] = Field(description="[row][output][feature]")
    scores: list[list[float]] = Field(description="[row][output]: base value plus contributions.")
    scale: Scale = Field(description="What the scores are; `softmax` of them gives probabilities.")
    exact: bool = Field(description="False for a sampled estimate.")


@router.post(
    "/explain",
    name="explain",
    response_model=Explanations,
    openapi_extra=body_schema(PredictRequest, EXAMPLE, {"model": "demo"}),
)
async def explain_route(
    parsed: Annotated[ParsedBody[PredictRequest], parsed_body(PredictRequest)],
    services: ServicesDep,
) -> Response:
    """The answer of `/predict`, with each feature's SHAP value for each row and class."""
    call = await services.predictor.start(parsed.fields.model, parsed.fields)
    return await services.analyse(_answer, parsed, call, services)


def _answer(parsed: ParsedBody[PredictRequest], call: Call, services: Services) -> Response:
    loaded, scratch = call.loaded, services.registry.files.scratch
    predictions = _predict(parsed, call, services)
    X = np.concatenate([prediction.X for prediction in predictions])
    batches = _explain_in_time(
        loaded, X, call.options.rounds, services.settings.max_analysis_seconds
    )
    first = batches[0]
    call.warnings += [] if first.exact else [_SAMPLED]
    by_row = [prediction.fields() for prediction in predictions]
    by_row += [{"contributions": one.contributions, "scores": one.scores} for one in batches]
    explained = {
        "features": [feature.name for feature in loaded.schema.features],
        "base_values": first.base_values,
        "scale": first.scale,
        "exact": first.exact,
    }
    return json_response(call.fields() | explained | join_batches(by_row, scratch), scratch)


def _predict(
    parsed: ParsedBody[PredictRequest], call: Call, services: Services
) -> list[Prediction]:
    most_values, predictions = services.settings.max_explained_values, []
    most_rows = most_values // (call.loaded.model.n_outputs * len(call.loaded.schema.features))
    rows = rows_of(parsed, call, services)
    for prediction in services.predictor.predict(call, rows, observed=False):
        if call.n_rows > most_rows:
            raise TooLargeError(
                f"An answer holds at most {most_values:,} contributions; "
                f"send up to {most_rows:,} rows at a time, or raise STUMPERY_MAX_EXPLAINED_VALUES."
            )
        predictions.append(prediction)
    return predictions


def _explain_in_time(
    loaded: LoadedModel, X: Floats, rounds: int | None, most_seconds: float
) -> list[Explanation]:
    """In batches that grow, so that a request that would take too long is refused early."""
    sources, reference = loaded.preprocessor.column_groups, _reference(loaded)
    batches: list[Explanation] = []
    n_done = 0
    while n_done < len(X) or not batches:
        started, rows = time.thread_time(), X[n_done : 4 * n_done + 4]
        raw = explain(loaded.model, rows, features=sources, reference=reference, rounds=rounds)
        raw = raw._replace(contributions=loaded.preprocessor.by_feature(raw.contributions))
        batches.append(raw.calibrated(loaded.pipeline.calibration.probability_map))
        spent = time.thread_time() - started
        # The first batch says nothing of the pace, as it may have had to compile the kernels.
        if (
            n_done
            and spent > TRIAL_SHARE * most_seconds
            and spent * (len(X) - n_done) > most_seconds * len(rows)
        ):
            raise TooLargeError(
                f"Explaining {len(X):,} rows would take over {most_seconds:g} seconds; send up to "
                f"{max(int(len(rows) * most_seconds / spent), 1):,} at a time, or raise "
                "STUMPERY_MAX_ANALYSIS_SECONDS."
            )
        n_done += len(rows)
    return batches


def _reference(loaded: LoadedModel) -> Floats | None:
    if is_exact(loaded.model):
        return None
    try:
        rows = np.array(loaded.metadata.diagnostics["reference"], np.float64)
        return rows.reshape(len(rows), loaded.model.n_features)[:MOST_REFERENCE_ROWS]
    except (KeyError, TypeError, ValueError) as error:
        raise ConflictError(DAMAGED) from error
