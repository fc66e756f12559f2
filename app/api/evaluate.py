"""POST /models/{ref}/evaluate: how a model does on labelled rows."""

from contextlib import suppress
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from app.api.analysis import diagnostics
from app.api.answers import json_response
from app.api.bodies import ParsedBody, TableFields, body_schema, parsed_body, read_table
from app.api.deps import Ref, ServicesDep
from app.api.reports import Report
from app.errors import ConflictError, InputError
from app.resources.scheduler import reserve
from app.services import Services
from app.serving.inputs import predict_in_batches
from app.serving.loaded_model import LoadedModel
from app.serving.predictor import Call, PredictOptions
from app.tables import Table, TableError
from app.tables.preparing import read_groups, read_weights
from ensembles.arrays import Bools, Floats, Ints
from ensembles.columns.errors import count_of, quote
from ensembles.columns.inference import read_numbers_or_dates
from ensembles.columns.names import find_column, match_names
from ensembles.columns.schema import UNNAMED_TARGET
from ensembles.evaluation import importance, report
from ensembles.evaluation.metric_intervals import Sampling, metric_intervals, moved_share_interval
from ensembles.evaluation.metrics import Scored
from ensembles.evaluation.seen_rows import find_seen_rows
from ensembles.evaluation.validation import Source
from ensembles.folds import sample_rows
from ensembles.model.pipeline import choose_classes

router = APIRouter(tags=["Explain and evaluate"])

PERMUTED_ROWS = 100, 5000
PERMUTED_VALUES = 200_000_000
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
        None,
        description="Of two classes: what each kind of mistake about the positive class costs.",
    )
    importance: bool = Field(False, description="Also measure permutation importance.")
    include_seen: bool = Field(
        False,
        description="Keep the model's training rows in the figures, which makes them optimistic.",
    )


class Coverage(BaseModel):
    observed: float = Field(description="The share of rows whose interval or set holds the truth.")
    mean_size: float = Field(description="An interval's width, or the labels in a set.")


class Evaluation(Report):
    model_id: str
    metric_intervals: dict[str, list[float] | None] | None = Field(
        description="[low, high] at 95% for each metric."
    )
    coverage: Coverage | None = Field(
        None, description="With `coverage` in the request: how it held on the given rows."
    )
    n_seen: int | None = Field(
        description="The rows that the model was trained on, which the figures leave out. Null if "
        "that is unknown or was not checked."
    )
    source: Literal["given_rows"] | Source = Field(
        description="If the model has seen every row, the figures are those of its validation."
    )
    threshold: float | None = Field(description="What decided `accuracy` and `confusion`, if any.")
    permutation_importances: dict[str, float] | None
    warnings: list[str]


@router.post(
    "/models/{ref}/evaluate",
    name="evaluate",
    response_model=Evaluation,
    openapi_extra=body_schema(EvaluateRequest, EXAMPLE),
)
async def evaluate_route(
    ref: Ref,
    parsed: Annotated[ParsedBody[EvaluateRequest], parsed_body(EvaluateRequest)],
    services: ServicesDep,
) -> Response:
    """Metrics, confusion, curves, calibration, and the best threshold by F1 or by `costs`."""
    call = await services.predictor.start(ref, parsed.fields)
    return await services.analyse(_evaluate, parsed, call, services)


def _evaluate(parsed: ParsedBody[EvaluateRequest], call: Call, services: Services) -> Response:
    fields, loaded = parsed.fields, call.loaded
    if fields.costs and loaded.model.n_classes != 2:
        raise InputError("costs apply only to a model of two classes; leave them out.")
    table = read_table(parsed, services)
    reserve(
        "evaluation",
        8 * table.n_rows * (2 * loaded.model.n_features + 4 * loaded.model.n_outputs + 20),
    )
    X, y, weight, positions = _labelled_rows(table, fields, call)
    seen = None if fields.include_seen else seen_rows(X, y, table, call, services)
    n_seen = None if seen is None else int(seen.sum())
    if n_seen == len(y):
        figures = _validation_figures(fields, call, n_seen)
    else:
        if seen is not None and n_seen:
            call.warnings.append(
                f"Left out {count_of(n_seen, 'row')} that the model was trained on."
            )
            X, y, weight, positions = X[~seen], y[~seen], weight[~seen], positions[~seen]
        figures = _figures(X, y, weight, sampling_of(table, positions, loaded), fields, call)
    return json_response(
        Evaluation(model_id=loaded.id, n_seen=n_seen, warnings=call.warnings, **figures)
    )


def _labelled_rows(
    table: Table, fields: EvaluateRequest, call: Call
) -> tuple[Floats, Floats, Floats, Ints]:
    """The matrix, targets and weights of the rows that count, and their places in the table."""
    loaded = call.loaded
    y, weight = loaded.schema.encode_target(table), given_weights(table, fields.weight, loaded)
    X, call.warnings = loaded.preprocessor.encode_table(table, fields.allow_missing)
    if loaded.schema.target == UNNAMED_TARGET:
        call.warnings.append(f"Took {quote(loaded.schema.target_column(table))} as the target.")
    if n_blank := int(np.isnan(y).sum()):
        call.warnings.append(f"Left out {count_of(n_blank, 'row')} with no target.")
    usable = ~np.isnan(y) & (weight > 0)
    if not usable.any():
        raise InputError("No row has a target and a weight above 0; send labelled rows.")
    return X if usable.all() else X[usable], y[usable], weight[usable], np.flatnonzero(usable)


def sampling_of(table: Table, positions: Ints, loaded: LoadedModel) -> Sampling:
    """The rows' groups and times, where the model was trained with such columns and they came."""
    if loaded.origin is None:
        return Sampling()
    recipe, group, time = loaded.origin.recipe, None, None
    found = match_names([name for name in (recipe.group, recipe.time) if name], table.names)
    if recipe.group in found:
        group = read_groups(table.cells[found[recipe.group]])[positions]
    if recipe.time in found:
        with suppress(TableError):  # the metrics themselves do not need it
            column = read_numbers_or_dates(table, found[recipe.time])
            time = None if column is None else column.values[positions]
    return Sampling(group, time)


def seen_rows(X: Floats, y: Floats, table: Table, call: Call, services: Services) -> Bools | None:
    """None if the training rows are not here to compare with."""
    loaded = call.loaded
    try:
        training = services.training_rows(loaded)
    except ConflictError:
        if loaded.origin and table.digest == loaded.origin.dataset:
            return np.ones(len(y), bool)
        call.warnings.append(
            "The model's training rows are not on this server, so any of them among these rows "
            "could not be left out, and would make the figures too good."
        )
        return None
    data = training.data
    reserve("seen rows", 160 * (len(y) + data.n_rows))
    return find_seen_rows([*X.T, y], [*data.X.T, data.y], training.fitted_indices(loaded))


def _figures(
    X: Floats, y: Floats, weight: Floats, sampling: Sampling, fields: EvaluateRequest, call: Call
) -> dict[str, Any]:
    loaded = call.loaded
    outputs = predict_in_batches(loaded, X, fields.rounds)
    truth = y.astype(np.int64) if loaded.model.n_classes else y
    scored = Scored(truth, outputs, weight, objective=loaded.objective())
    classes, positive = loaded.schema.classes, loaded.schema.positive_index or 0
    importances = _importances(loaded, X, scored, fields.rounds) if fields.importance else None
    figures = report.evaluate(scored, classes, _costs(fields), call.threshold, positive)
    predicted = choose_classes(outputs, positive, call.threshold)
    return figures | {
        "metric_intervals": metric_intervals(scored, figures["metrics"], sampling, predicted),
        "coverage": _coverage(X, scored, call),
        "source": "given_rows",
        "threshold": call.threshold,
        "permutation_importances": importances,
    }


def _coverage(X: Floats, scored: Scored, call: Call) -> Coverage | None:
    if (coverage := call.options.coverage) is None:
        return None
    covering = call.loaded.pipeline.intervals_or_sets(
        X, scored.predictions, coverage, call.threshold
    )
    if scored.is_regression:
        low, high = covering.T
        is_covered, sizes = (low <= scored.y) & (scored.y <= high), high - low
    else:
        is_covered, sizes = covering[np.arange(len(X)), scored.y], covering.sum(axis=1)
    return Coverage(observed=scored.mean(is_covered), mean_size=scored.mean(sizes))


def _validation_figures(fields: EvaluateRequest, call: Call, n_seen: int) -> dict[str, Any]:
    """What validation measured during training: the only unbiased figures for training rows."""
    stored, positive = diagnostics(call.loaded), call.loaded.schema.positive_index
    all_seen = f"The model was trained on all {count_of(n_seen, 'row')}"
    if not stored.evaluation or stored.evaluation.source == "training" or fields.rounds is not None:
        raise InputError(
            f"{all_seen}, so figures on them would be too good; send new rows, or set "
            "`include_seen` to get them anyway."
        )
    call.warnings.append(
        f"{all_seen}, so these figures are those of its validation ({stored.evaluation.source}), "
        "on rows that it had not seen; `include_seen` gives those on the training rows."
    )
    figures: dict[str, Any] = stored.evaluation.model_dump() | {"threshold": None}
    if positive is not None:
        figures = report.with_decision(figures, _costs(fields), call.threshold, positive)
    importances = stored.permutation_importances if fields.importance else None
    intervals = call.loaded.metadata.summary.metric_intervals
    if intervals and "accuracy" in figures["metrics"] and call.threshold is not None:
        moved = moved_share_interval(intervals.get("accuracy"), figures["metrics"]["accuracy"])
        intervals = intervals | {"accuracy": moved}
    return figures | {"permutation_importances": importances, "metric_intervals": intervals}


def _costs(fields: EvaluateRequest) -> report.Costs | None:
    return report.Costs(**fields.costs.model_dump()) if fields.costs else None


def given_weights(table: Table, requested: str | None, loaded: LoadedModel) -> Floats:
    own = loaded.origin.recipe.weight if loaded.origin else None
    if name := requested or (own if own in table.names else None):
        return read_weights(table, find_column(name, table.names, "weight"))
    return np.ones(table.n_rows)


def _importances(
    loaded: LoadedModel, X: Floats, scored: Scored, rounds: int | None
) -> dict[str, float] | None:
    rows = sample_rows(len(X), int(np.clip(PERMUTED_VALUES // X.shape[1] ** 2, *PERMUTED_ROWS)))
    n_columns = X.shape[1]
    n_scored = min(
        len(rows) * (n_columns + 1), max(len(rows), importance.VALUES_PER_BATCH // n_columns)
    )
    reserve("importance", 16 * n_scored * (n_columns + loaded.model.n_outputs))

    preprocessor, groups = loaded.preprocessor, np.arange(n_columns)
    groups[preprocessor.n_base_columns :] = 0  # `refresh` makes them again, but for text scores
    for feature, column in preprocessor.text_columns.items():
        groups[preprocessor.columns_of(feature)] = column

    def predict(versions: Floats) -> Floats:
        matrix = preprocessor.refresh(versions.reshape(-1, n_columns))
        outputs = predict_in_batches(loaded, matrix, rounds)
        return outputs.reshape(*versions.shape[:2], -1)

    y, weight = scored.y[rows], scored.weight[rows]
    rises = importance.permutation_importance(predict, X[rows], y, weight, scored.objective, groups)
    return loaded.by_feature(np.pad(rises, (0, n_columns - len(rises))))
