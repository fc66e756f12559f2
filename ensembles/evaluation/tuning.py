"""The default call: gradient boosting whose settings and derived features validation chooses.

A few changes are tried in turn on one or two pilot folds, and each stays if it clearly lowers the
loss there. Only the winner trains on the other folds. No step looks at the clock, so the same table
always gives the same model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.evaluation.extending import Extender
from ensembles.evaluation.feature_search import propose_features
from ensembles.evaluation.metrics import Scored, loss
from ensembles.evaluation.round_selection import (
    BoostedFold,
    as_trained,
    best_rounds,
    boost_folds,
    estimate_at,
    with_best_rounds,
)
from ensembles.evaluation.validation import (
    MAX_CROSS_VALIDATED_ROWS,
    Validated,
    cross_validate,
    plan_stopping_folds,
)
from ensembles.folds import Fold
from ensembles.methods.base import Method
from ensembles.methods.gradient_boosting import GradientBoosting
from ensembles.model.links import score_width
from ensembles.run import Run

# What a caller may set and still leave the rest to validation.
TASK_PARAMETERS = frozenset(
    {"loss", "alpha", "power", "class_weight", "monotonic_cst", "random_state"}
    | {"target_statistics", "derived_features"}
)
FOLDS = 5
PILOT_TEST_ROWS = 600
MIN_FEATURE_SEARCH_ROWS = 1000  # fewer cannot tell a useful feature from a lucky one
MAX_TUNED_VALUES = 4_000_000
MANY_CLASSES = 6
MAX_TREES = 1500  # of three or more classes
MANY_ROUNDS, FEW_ROUNDS = 300, 150
MAX_RANDOMISED_ROWS = 30_000  # beyond them, random thresholds are slow and gain little
LONG_TAIL_SHARE = 0.25  # of the variance; a normal target has 0.08, and an exponential one 0.22
LONG_TAIL_LEAF_ROWS = 3
_COMPARED_PARTS = 20

SMALL_TREES = {"max_leaf_nodes": 8, "min_samples_leaf": 2}
MEDIUM_TREES = {"max_leaf_nodes": 31, "min_samples_leaf": 10}
LARGE_TREES = {"max_leaf_nodes": 96, "min_samples_leaf": 5}
RANDOM_THRESHOLDS = {"splitter": "extra", "subsample": 1.0}
BEST_THRESHOLDS = {"splitter": "inputs", "subsample": 0.8}


class Pilot(NamedTuple):
    method: GradientBoosting
    boosted: list[BoostedFold]
    rounds: int
    scored: Scored


@dataclass
class PilotSearch:
    """The best method so far on the pilot `folds`. Each fold trains for at most `seconds`."""

    extender: Extender
    folds: list[Fold]
    run: Run
    seconds: float = np.inf
    best: Pilot | None = None

    def attempt(self, method: GradientBoosting) -> None:
        data = self.extender.data
        boosted = boost_folds(method, self.extender, self.folds, self.run, self.seconds)
        if len(boosted) < len(self.folds):
            return
        rounds = best_rounds(boosted, data)
        estimate = estimate_at(boosted, [rounds] * len(boosted), data, self.run)
        pilot = Pilot(method, boosted, rounds, as_trained(estimate, method, data))
        if self.best is None or _is_clearly_better(pilot.scored, self.best.scored):
            self.best = pilot

    def change(self, settings: Mapping[str, Any]) -> None:
        if self.best:
            self.attempt(replace(self.best.method, **settings))

    def add_features(self) -> None:
        if not self.best or self.extender.data.n_rows < MIN_FEATURE_SEARCH_ROWS:
            return
        method, boosted, rounds, _ = self.best
        for formulas in propose_features(
            method, boosted[0], rounds // 2 + 1, self.extender, self.run
        ):
            kept = self.best.method.derived_features or []
            self.change({"derived_features": kept + list(map(str, formulas))})


def applies(method: Method, params: Mapping[str, Any]) -> bool:
    is_default = isinstance(method, GradientBoosting) and method.early_stopping
    return is_default and params.keys() <= TASK_PARAMETERS


def tune(
    method: GradientBoosting, params: Mapping[str, Any], extender: Extender, run: Run
) -> Validated:
    data = extender.data
    plan = plan_stopping_folds(data, method.random_state, FOLDS)
    search = PilotSearch(extender, pilot_folds(plan, data), run)
    search.attempt(replace(method, **first_settings(method, data)))
    run.on_progress(0.3)
    if search.best and n_values(data) <= MAX_TUNED_VALUES and data.n_classes <= MANY_CLASSES:
        _try_shapes(search, search.best, data)
        run.on_progress(0.6)
        if "derived_features" not in params:
            search.add_features()
    if search.best is None:  # as when a fold has no target above 0
        return cross_validate(method, extender, plan, run)
    method, boosted = search.best.method, search.best.boosted
    boosted = boost_folds(method, extender, plan[: -len(boosted)], run) + boosted
    validated = with_best_rounds(method, boosted, len(plan), data, run)
    return _with_lower_rate(validated, data) if n_values(data) <= MAX_TUNED_VALUES else validated


def _with_lower_rate(validated: Validated, data: Data) -> Validated:
    """Smaller steps to the same point lower the loss a little, and only the final model pays."""
    method, estimate = validated
    assert isinstance(method, GradientBoosting) and estimate
    n_steps = 3 if method.n_estimators * score_width(data.n_classes) < MANY_ROUNDS else 2
    rate, n_rounds = round(method.learning_rate / n_steps, 5), method.n_estimators * n_steps
    return Validated(
        replace(method, learning_rate=rate, n_estimators=n_rounds),
        replace(estimate, steps_per_round=n_steps),
    )


def pilot_folds(plan: list[Fold], data: Data) -> list[Fold]:
    """The last of the plan. One period of time is too little to go by."""
    return plan[-1:] if len(plan[-1].test) >= PILOT_TEST_ROWS and data.time is None else plan[-2:]


def first_settings(method: GradientBoosting, data: Data) -> dict[str, Any]:
    """Random thresholds smooth a small table's noise away. A large one supports larger trees."""
    is_small = data.n_rows <= MAX_CROSS_VALIDATED_ROWS
    settings: dict[str, Any] = {
        "learning_rate": 0.15 if data.n_classes > 2 else 0.1,
        "n_estimators": max(MAX_TREES // data.n_classes, 100) if data.n_classes > 2 else 1000,
        "n_iter_no_change": max(method.n_iter_no_change, 30),
        "max_features": float(np.clip(12 / data.n_features, 0.3, 0.5))
        if data.n_features > 3
        else None,
        "l2_regularization": 2.0,
        **(SMALL_TREES | RANDOM_THRESHOLDS if is_small else MEDIUM_TREES | BEST_THRESHOLDS),
    }
    if data.n_classes > MANY_CLASSES:  # few rounds are affordable, so each must go further
        settings |= {"learning_rate": 0.25, "l2_regularization": 1.0}
        settings |= {"max_leaf_nodes": 24} if is_small else {}
    return settings | leaf_settings(method, data, settings["min_samples_leaf"])


def leaf_settings(method: GradientBoosting, data: Data, min_rows: int) -> dict[str, Any]:
    """Where few rows have a count, or lie beyond a quantile, a leaf needs enough for several."""
    objective, share = method.objective(), 1.0
    if objective.power:
        share = np.count_nonzero(data.y) / data.n_rows
    elif objective.quantile is not None:
        share = 2 * min(objective.quantile, 1 - objective.quantile)
    elif not data.n_classes and _has_long_tail(data.y):
        min_rows = min(min_rows, LONG_TAIL_LEAF_ROWS)
    return {"min_samples_leaf": max(1, min(round(min_rows / share), data.n_rows // 20))}


def _has_long_tail(y: Floats) -> bool:
    """Whether a hundredth of the rows make much of the squared error, and need small leaves."""
    scaled = y / (np.abs(y).max() or 1.0)
    squares = np.sort((scaled - scaled.mean()) ** 2)
    return bool(squares[len(y) - len(y) // 100 :].sum() > LONG_TAIL_SHARE * squares.sum())


def _try_shapes(search: PilotSearch, first: Pilot, data: Data) -> None:
    """Many rounds mean that the trees are too small for the table, and few that it is noisy."""
    is_small = first.method.splitter == "extra"
    rounds = first.rounds * (2 if data.n_classes > 2 else 1)
    size = None
    if rounds > MANY_ROUNDS:
        size = MEDIUM_TREES if is_small else LARGE_TREES
    elif rounds < FEW_ROUNDS and not is_small:
        size = SMALL_TREES
    if size:
        search.change(size | leaf_settings(first.method, data, size["min_samples_leaf"]))
    if is_small:
        search.change(BEST_THRESHOLDS)
    elif rounds <= MANY_ROUNDS and data.n_rows <= MAX_RANDOMISED_ROWS:
        search.change(RANDOM_THRESHOLDS)


def n_values(data: Data) -> int:
    """The cells of the table, counted once for each tree of a round."""
    return data.n_rows * data.n_features * (data.n_classes if data.n_classes > 2 else 1)


def _is_clearly_better(new: Scored, old: Scored) -> bool:
    """By a standard error of the paired difference."""
    parts = np.array_split(np.random.default_rng(0).permutation(len(new.y)), _COMPARED_PARTS)
    gains = [loss(old.take(rows)) - loss(new.take(rows)) for rows in parts if len(rows)]
    error = np.std(gains) / np.sqrt(len(gains))
    return bool(loss(old) - loss(new) > error)
