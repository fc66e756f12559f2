"""POST /compare: which of two models is better on the same labelled rows, if the rows can tell."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from app.api.answers import json_response
from app.api.bodies import ParsedBody, TableFields, body_schema, parsed_body, read_table
from app.api.deps import ServicesDep
from app.api.evaluate import given_weights, sampling_of, seen_rows
from app.errors import InputError
from app.resources.scheduler import reserve
from app.services import Services
from app.serving.inputs import predict_in_batches
from app.serving.predictor import Call, PredictOptions
from app.tables import Table
from ensembles.arrays import Array, Bools, Floats, Ints
from ensembles.columns.cells.levels import LevelReader
from ensembles.columns.errors import count_of, listing, quote
from ensembles.columns.names import match_names
from ensembles.columns.schema import UNNAMED_TARGET
from ensembles.evaluation.comparison import MIN_UNITS, Difference, compare
from ensembles.evaluation.metrics import Scored, summarise
from ensembles.model.pipeline import choose_classes

router = APIRouter(tags=["Explain and evaluate"])

EXAMPLE = {
    "models": ["demo", "demo@1"],
    "rows": [
        {"months": 5, "plan": "basic", "churn": "yes"},
        {"months": 41, "plan": "plus", "churn": "no"},
    ],
}


class CompareRequest(TableFields):
    models: list[str] = Field(min_length=2, max_length=2, description="Two models, by any name.")
    weight: str | None = Field(
        None, description="A column of row weights; by default the first model's, if it is there."
    )
    allow_missing: bool = Field(False, description="Take absent columns as missing values.")


class ComparedModel(BaseModel):
    model_id: str
    name: str
    version: int
    n_seen: int | None = Field(description="The rows that it was trained on; null if unknown.")
    threshold: float | None = Field(description="What decided `accuracy`, if any.")
    metrics: dict[str, float | None] | None


class MetricDifference(BaseModel):
    difference: float | None = Field(description="The second model's metric less the first's.")
    interval: list[float] | None = Field(description="`[low, high]`, at 95%.")


class Comparison(MetricDifference):
    models: list[ComparedModel]
    n_rows: int = Field(description="The labelled rows that neither model was trained on.")
    metric: str | None = Field(description="The loss that decides. Lower is better.")
    differences: dict[str, MetricDifference]
    winner: str | None = Field(description="A model's id, or null where the rows cannot tell.")
    warnings: list[str]


class _Side(NamedTuple):
    """One model's view of the usable rows, with its classes in the first model's order."""

    scored: Scored
    chosen: Ints
    seen: Bools | None

    def take(self, rows: Ints) -> "_Side":
        return _Side(self.scored.take(rows), self.chosen[rows], self.seen)

    def metrics(self) -> dict[str, float | None] | None:
        if not len(self.chosen):
            return None
        right = {"accuracy": self.scored.mean(self.chosen == self.scored.y)}
        return summarise(self.scored) | ({} if self.scored.is_regression else right)


@router.post(
    "/compare",
    name="compare",
    response_model=Comparison,
    openapi_extra=body_schema(CompareRequest, EXAMPLE, {"models": '["demo", "demo@1"]'}),
)
async def compare_route(
    parsed: Annotated[ParsedBody[CompareRequest], parsed_body(CompareRequest)],
    services: ServicesDep,
) -> Response:
    """Both models' metrics and their paired difference, on rows that neither was trained on."""
    options = PredictOptions(allow_missing=parsed.fields.allow_missing)
    calls = [await services.predictor.start(ref, options) for ref in parsed.fields.models]
    return await services.analyse(_compare, parsed, calls, services)


def _compare(parsed: ParsedBody[CompareRequest], calls: list[Call], services: Services) -> Response:
    orders = [_class_order(calls[0], call) for call in calls]
    table = read_table(parsed, services)
    width = max(call.loaded.model.n_features for call in calls)
    reserve("comparison", 8 * table.n_rows * (3 * width + 12 * len(orders[0]) + 30))
    schemas = [call.loaded.schema for call in calls]
    named = next((one for one in schemas if one.target != UNNAMED_TARGET), schemas[0])
    y = schemas[0].model_copy(update={"target_feature": named.target_feature}).encode_target(table)
    weight = given_weights(table, parsed.fields.weight, calls[0].loaded)
    if not len(usable := np.flatnonzero(~np.isnan(y) & (weight > 0))):
        raise InputError("No row has a target and a weight above 0; send labelled rows.")
    sides = [
        _side(call, order, table, y, weight, usable, services)
        for call, order in zip(calls, orders, strict=True)
    ]
    seen = [side.seen for side in sides if side.seen is not None]
    new = np.flatnonzero(~np.any([np.zeros(len(usable), bool), *seen], axis=0))
    first, second = sides = [side.take(new) for side in sides]
    differences: dict[str, Difference] = {}
    if len(new):
        groups = (sampling_of(table, usable[new], call.loaded).group for call in calls)
        group = next((one for one in groups if one is not None), None)
        differences = compare(first.scored, second.scored, [first.chosen, second.chosen], group)
    metric, deciding = next(iter(differences.items()), (None, None))
    better = deciding.better if deciding else None
    warnings = [warning for call in calls for warning in call.warnings]
    warnings += _left_out(int(np.isnan(y).sum()), len(usable), len(new), deciding)
    answer = Comparison(
        models=[_model(call, side, services) for call, side in zip(calls, sides, strict=True)],
        n_rows=len(new),
        metric=metric,
        **(deciding._asdict() if deciding else {"difference": None, "interval": None}),
        differences={name: one._asdict() for name, one in differences.items()},
        winner=None if better is None else calls[better].loaded.id,
        warnings=list(dict.fromkeys(warnings)),
    )
    return json_response(answer)


def _class_order(first: Call, call: Call) -> Ints:
    """For each of a model's outputs, its place among the first model's."""
    wanted, own = first.loaded.schema, call.loaded.schema
    are_named = UNNAMED_TARGET not in (wanted.target, own.target)
    if are_named and not match_names([wanted.target], [own.target]):
        raise InputError(
            f"The models predict {quote(wanted.target)} and {quote(own.target)}; compare two "
            "models of one target."
        )
    if wanted.classes is None and own.classes is None:
        return np.zeros(1, np.int64)
    places = list(map(LevelReader(wanted.classes or []).read, own.classes or []))
    if not places or sorted(places) != list(range(len(wanted.classes or []))):
        kinds = [listing(one.classes, 10) if one.classes else "a number" for one in (wanted, own)]
        raise InputError(
            f"One model predicts {kinds[0]} and the other {kinds[1]}; compare two models with the "
            "same classes."
        )
    return np.array(places, np.int64)


def _side(
    call: Call, order: Ints, table: Table, y: Floats, weight: Floats, rows: Ints, services: Services
) -> _Side:
    loaded, schema = call.loaded, call.loaded.schema
    X, call.warnings = loaded.preprocessor.encode_table(table, call.options.allow_missing)
    X, own_places = X[rows], np.argsort(order)
    truth: Array = y[rows].astype(np.int64) if schema.classes else y[rows]
    own_truth = own_places[truth].astype(np.float64) if schema.classes else truth
    seen = seen_rows(X, own_truth, table, call, services)
    outputs = predict_in_batches(loaded, X, None)
    chosen = order[choose_classes(outputs, schema.positive_index, call.threshold)]
    return _Side(
        Scored(truth, outputs[:, own_places], weight[rows], loaded.objective()), chosen, seen
    )


def _model(call: Call, side: _Side, services: Services) -> dict[str, Any]:
    return {
        "model_id": call.loaded.id,
        "name": services.registry.models.get(call.loaded.id).name,
        "version": call.loaded.version,
        "n_seen": None if side.seen is None else int(side.seen.sum()),
        "threshold": call.threshold,
        "metrics": side.metrics(),
    }


def _left_out(n_blank: int, n_usable: int, n_new: int, deciding: Difference | None) -> list[str]:
    warnings = [f"Left out {count_of(n_blank, 'row')} with no target."] if n_blank else []
    if n_new < n_usable:
        n_seen = count_of(n_usable - n_new, "row")
        warnings.append(f"Left out {n_seen} that one of the models, or both, was trained on.")
    if deciding is None or deciding.interval is None:
        warnings.append(
            f"A winner needs at least {MIN_UNITS} rows, or groups, that neither model was trained "
            "on; send new rows."
        )
    return warnings
