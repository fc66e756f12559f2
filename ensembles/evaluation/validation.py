"""Predictions for held-out rows: out of bag, by cross-validation, or from one holdout set."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.data import Data
from ensembles.errors import EnsembleError
from ensembles.evaluation.extending import Extender
from ensembles.evaluation.metrics import Scored, error, loss, root_mean_square
from ensembles.folds import Fold, folds, sample_rows, try_split
from ensembles.methods.base import Method
from ensembles.methods.shared.boosting import Boosting
from ensembles.methods.shared.members import training_predictions
from ensembles.model.base import Model
from ensembles.model.ensemble import Ensemble
from ensembles.objective import MEAN, Objective
from ensembles.run import Run

Source: TypeAlias = Literal["out_of_bag", "cross_validation", "holdout", "training"]

MIN_ROWS = 10
MAX_TEN_FOLD_VALUES = 30_000
MAX_CROSS_VALIDATED_ROWS = 10_000
HOLDOUT_SHARE = 0.2
MAX_HOLDOUT_ROWS = 50_000
MIN_EARLY_STOPPING_ROWS = 50
MAX_EARLY_STOPPING_ROUNDS = 1000
STOPPING_WINDOWS = 3
QUANTILE_PATIENCE = 50


class OutOfTimeError(Exception):
    pass


class FoldModel(NamedTuple):
    """A model, and rows that it did not learn from."""

    model: Model
    rows: Ints


@dataclass(frozen=True)
class Estimate:
    """Predictions for some `rows` of a table, and the fold models that made them, if any."""

    source: Source
    rows: Ints
    predictions: Floats
    fold_models: Sequence[FoldModel] = ()
    warnings: list[str] = field(default_factory=list)
    curves: Mapping[str, Floats] | None = None  # as `curves_by_round` gives, if they are known
    steps_per_round: int = 1  # the final model's rounds that go as far as one of a fold model's

    @classmethod
    def from_fold_models(
        cls, fold_models: Sequence[FoldModel], source: Source, data: Data, run: Run
    ) -> "Estimate":
        predicted = [
            model.predict(data.X[rows], None, run.n_threads) for model, rows in fold_models
        ]
        return cls(
            source,
            np.concatenate([rows for _, rows in fold_models]),
            np.concatenate(predicted),
            fold_models,
        )

    def scored(self, data: Data, objective: Objective = MEAN) -> Scored:
        return Scored(data.y[self.rows], self.predictions, data.weight[self.rows], objective)

    def units(self, data: Data) -> Ints:
        """Each row's group, or the row itself. A further split must keep these whole."""
        return self.rows if data.group is None else data.group[self.rows]


class Validated(NamedTuple):
    """`method` has its rounds fixed where early stopping chose them."""

    method: Method
    estimate: Estimate | None


def with_deadline(deadline: float, run: Run) -> Run:
    """A run that raises `OutOfTimeError` once `time.time()` passes `deadline`."""

    def checkpoint() -> None:
        run.checkpoint()
        if time.time() > deadline:
            raise OutOfTimeError

    checkpoint()
    return replace(run, checkpoint=checkpoint)


def on_training_rows(model: Model, data: Data, run: Run) -> Estimate:
    return Estimate("training", np.arange(data.n_rows), training_predictions(model, data, run))


def rows_are_independent(data: Data) -> bool:
    """Otherwise a member that left a row out has still seen its group, its future, or its
    target in the added columns of other rows.
    """
    return data.group is None and data.time is None and not data.n_added


def out_of_bag(model: Model) -> Estimate | None:
    """A bagged model's predictions for the rows that any member left out, if there are some."""
    if not isinstance(model, Ensemble) or model.out_of_bag is None:
        return None
    predictions = model.out_of_bag.predictions
    rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
    return Estimate("out_of_bag", rows, predictions[rows]) if len(rows) else None


def with_early_stopping(method: Boosting, params: Mapping[str, Any], data: Data) -> Boosting:
    """Turn early stopping on, with a high limit on rounds, except where `params` say otherwise."""
    plan = (
        plan_stopping_folds(data, method.random_state)
        if data.n_rows >= MIN_EARLY_STOPPING_ROWS
        else []
    )
    # With two groups or times, a fold's training rows cannot be split again.
    can_stop = bool(plan and try_split(data.take(plan[0].train), method.validation_fraction, 0))
    if not params.get("early_stopping", can_stop):
        return method
    defaults = {"n_estimators": MAX_EARLY_STOPPING_ROUNDS}
    if method.objective().quantile is not None:
        # Few rows lie beyond a quantile, so its loss can stall for long and then fall again.
        defaults["n_iter_no_change"] = QUANTILE_PATIENCE
    unset: dict[str, Any] = {name: value for name, value in defaults.items() if name not in params}
    return replace(method, early_stopping=True, **unset)


def plan_folds(data: Data, seed: int | None, max_folds: int = 10) -> list[Fold]:
    """Many folds for a small table, one for a large one, and none where rows are too few."""
    if data.n_rows < MIN_ROWS:
        return []
    if data.n_rows <= MAX_CROSS_VALIDATED_ROWS:
        is_tiny = data.n_rows * data.n_features <= MAX_TEN_FOLD_VALUES
        return folds(data, min(10 if is_tiny else 5, max_folds), seed)
    fold = try_split(data, min(HOLDOUT_SHARE, MAX_HOLDOUT_ROWS / data.n_rows), seed)
    return [fold] if fold else []


def plan_stopping_folds(data: Data, seed: int | None, max_folds: int = 10) -> list[Fold]:
    """`plan_folds`, but with several time windows on a large table too.

    In a single window, a shift in the target's level can stop boosting after a few rounds.
    """
    if data.time is None or data.n_rows <= MAX_CROSS_VALIDATED_ROWS:
        return plan_folds(data, seed, max_folds)
    return [
        Fold(train, test[sample_rows(len(test), MAX_HOLDOUT_ROWS // STOPPING_WINDOWS)])
        for train, test in folds(data, STOPPING_WINDOWS, seed)
    ]


def cross_validate(
    method: Method, extender: Extender, plan: list[Fold], run: Run, deadline: float = np.inf
) -> Validated:
    """Train on each fold and predict its test rows. There is no estimate if no fold trains.

    With early stopping, each fold stops by some of its own training rows, never by its test rows.
    Raises `OutOfTimeError` at the `deadline`.
    """
    data, models = extender.data, []
    for model in run.map(_try_fold, (method, extender, deadline), plan):
        models.append(model)
        run.on_progress(len(models) / len(plan))
    pairs = zip(models, plan, strict=True)
    fold_models = [FoldModel(model, fold.test) for model, fold in pairs if model is not None]
    if not fold_models:
        return Validated(method, None)
    estimate = Estimate.from_fold_models(
        fold_models, "cross_validation" if len(plan) > 1 else "holdout", data, run
    )
    if isinstance(method, Boosting) and method.early_stopping:
        method = _with_fixed_rounds(method, fold_models, plan, data)
    return Validated(method, with_failed_folds(estimate, len(plan)))


def with_failed_folds(estimate: Estimate, n_planned: int) -> Estimate:
    if n_failed := n_planned - len(estimate.fold_models):
        estimate.warnings.append(
            f"{n_failed} of {n_planned} folds failed to train and are left out, so the metrics "
            "may be too good."
        )
    return estimate


def _try_fold(shared: tuple[Method, Extender, float], fold: Fold, run: Run) -> Model | None:
    method, extender, deadline = shared
    run = with_deadline(deadline, run)
    try:
        extended = extender.extend(method, run, fold.train)
        return extended.for_source(method.train(extended.data.take(fold.train), run))
    except EnsembleError:
        return None


def _with_fixed_rounds(
    method: Boosting, fold_models: list[FoldModel], plan: list[Fold], data: Data
) -> Boosting:
    """The folds' median number of rounds, raised a little since more rows support more rounds."""
    n_fitted = np.mean([len(fold.train) for fold in plan]) * (1 - method.validation_fraction)
    rounds = np.median([fold_model.model.n_rounds for fold_model in fold_models]) * np.sqrt(
        data.n_rows / n_fitted
    )
    return replace(
        method, n_estimators=min(round(rounds), method.n_estimators), early_stopping=False
    )


def curves_by_round(
    fold_models: Sequence[FoldModel], data: Data, objective: Objective, n_rounds: int, run: Run
) -> dict[str, Floats]:
    """`validation_error` after each round, and `validation_loss` for an objective of its own.

    Each is over all of the test rows. A fold that ended early keeps its last value.
    """
    measures = [error] if objective == MEAN else [error, loss]
    curves, weights = [], np.array([data.weight[rows].sum() for _, rows in fold_models])
    for model, rows in fold_models:
        y, weight, curve = data.y[rows], data.weight[rows], []
        for predictions in islice(model.staged(data.X[rows]), n_rounds):
            run.checkpoint()
            scored = Scored(y, predictions, weight, objective)
            curve.append([measure(scored) for measure in measures])
        curves.append(np.pad(curve, ((0, n_rounds - len(curve)), (0, 0)), mode="edge"))
    by_fold = np.transpose(curves)  # [measure, round, fold]
    means = np.average(by_fold, axis=2, weights=weights)
    if not data.n_classes:
        means[0] = [root_mean_square(errors, weights) for errors in by_fold[0]]
    return dict(
        zip(("validation_error", "validation_loss"), np.ascontiguousarray(means), strict=False)
    )
