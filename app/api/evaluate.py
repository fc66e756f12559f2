"""POST /models/{ref}/evaluate: how a model does on labelled rows."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from app.api.bodies import ParsedBody, TableFields, body_schema, parsed_body, read_table
from app.api.deps import Ref, ServicesDep
from app.api.reports import Report
from app.errors import InputError
from app.services import Services
from app.serving.loaded_model import LoadedModel
from app.serving.predictor import Call, PredictOptions
from app.tables import Table
from app.tables.preparing import read_weights
from ensembles.arrays import Floats
from ensembles.columns.errors import count_of
from ensembles.columns.names import find_column
from ensembles.evaluation import importance, report
from ensembles.evaluation.metrics import Scored
from ensembles.folds import sample_rows

router = APIRouter(tags=["Explain and evaluate"])

PERMUTED_ROWS = 100, 5000
PERMUTED_CELLS = 200_000_000
EXAMPLE = {
    "rows": [
        {"months": 4, "plan": "basic", "churn": "yes"},
        {"months": 40, "plan": "plus", "churn": "no"},
    ],
    "costs": {"false_positive": 1, "false_negative": 5},
}

Cost = Annotated[float, Field(ge=0, le=1e15, strict=True)]


class Costs(BaseModel):
    model_config = ConfigDict(extra="forbid")

    false_positive: Cost = 1
    false_negative: Cost = 1


class EvaluateRequest(TableFields, PredictOptions):
    weight: str | None = Field(
        None, description="A column of row weights; by default the model's own, if it is there."
    )
    costs: Costs | None = Field(
        None, description="Of two classes: `false_positive` and `false_negative`, for the second."
    )
    importance: bool = Field(False, description="Also measure permutation importance.")


class Evaluation(Report):
    model_id: str
    threshold: float | None = Field(description="What decided `accuracy` and `confusion`, if any.")
    permutation_importances: dict[str, float] | None
    warnings: list[str]


@router.post(
    "/models/{ref}/evaluate",
    name="evaluate",
    openapi_extra=body_schema(EvaluateRequest, EXAMPLE),
)
async def evaluate_route(
    ref: Ref,
    parsed: Annotated[ParsedBody[EvaluateRequest], parsed_body(EvaluateRequest)],
    services: ServicesDep,
) -> Evaluation:
    """Metrics, confusion, curves, calibration, and the best threshold by F1 or by `costs`."""
    call = await services.predictor.start(ref, parsed.fields)
    return await services.analyse(_evaluate, parsed, call, services)


def _evaluate(parsed: ParsedBody[EvaluateRequest], call: Call, services: Services) -> Evaluation:
    fields, loaded, threshold = parsed.fields, call.loaded, call.threshold
    if fields.costs and loaded.model.n_classes != 2:
        raise InputError("costs apply only to a model of two classes; leave them out.")
    table = read_table(parsed, services)
    y, weight = loaded.schema.encode_target(table), _weights(table, fields.weight, loaded)
    X, warnings = loaded.preprocessor.encode_table(table, fields.allow_missing)
    if n_blank := int(np.isnan(y).sum()):
        warnings.append(f"Left out {count_of(n_blank, 'row')} with no target.")
    if loaded.origin and table.digest == loaded.origin.dataset:
        warnings.append("The model was trained on this table, so these figures flatter it.")
    usable = ~np.isnan(y) & (weight > 0)
    if not usable.any():
        raise InputError("No row has a target and a weight above 0; send labelled rows.")
    X, y = X[usable], y[usable].astype(np.int64 if loaded.model.n_classes else np.float64)
    scored = Scored(y, loaded.pipeline.predict(X, fields.rounds), weight[usable])
    costs = report.Costs(**fields.costs.model_dump()) if fields.costs else None
    return Evaluation(
        model_id=loaded.id,
        threshold=threshold,
        permutation_importances=_importances(loaded, X, scored, fields.rounds)
        if fields.importance
        else None,
        warnings=warnings,
        **report.evaluate(scored, loaded.schema.classes, costs, threshold),
    )


def _weights(table: Table, parsed: str | None, loaded: LoadedModel) -> Floats:
    own = loaded.origin.recipe.weight if loaded.origin else None
    if name := parsed or (own if own in table.names else None):
        return read_weights(table, find_column(name, table.names, "weight"))
    return np.ones(table.n_rows)


def _importances(
    loaded: LoadedModel, X: Floats, scored: Scored, rounds: int | None
) -> dict[str, float] | None:
    rows = sample_rows(len(X), int(np.clip(PERMUTED_CELLS // X.shape[1] ** 2, *PERMUTED_ROWS)))
    predict = importance.by_model(loaded.model, rounds)
    rises = importance.permutation_importance(predict, X[rows], scored.y[rows], scored.weight[rows])
    return loaded.by_feature(rises)
