"""Choosing boosting's number of rounds by the folds' mean validation loss, as `lightgbm.cv` does.

Each fold trains until the loss on its test rows stalls. It is then scored at the round that is best
for the other folds, so that its own rows do not bias it. A single holdout set has thousands of
rows, and the choice of one number cannot overfit those.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.errors import EnsembleError
from ensembles.evaluation.extending import ExtendedModel, Extender
from ensembles.evaluation.metrics import Scored
from ensembles.evaluation.validation import (
    Estimate,
    FoldModel,
    Source,
    Validated,
    with_failed_folds,
)
from ensembles.folds import Fold
from ensembles.methods.base import Method
from ensembles.methods.shared.boosting import Boosting
from ensembles.objective import MEAN, exposure_weights
from ensembles.run import Run


class BoostedFold(NamedTuple):
    """`model` has every round that was trained, and their validation losses in its history."""

    model: ExtendedModel
    fold: Fold


def boost_folds(
    method: Boosting, extender: Extender, plan: Sequence[Fold], run: Run, seconds: float = np.inf
) -> list[BoostedFold]:
    """The folds that could be trained. Each also stops once its rounds have taken `seconds`."""
    return [one for one in run.map(_boost_fold, (method, extender, seconds), plan) if one]


def best_rounds(boosted: Sequence[BoostedFold], data: Data) -> int:
    return int(_mean_curve(boosted, data, "validation_loss").argmin()) + 1


def estimate_at(
    boosted: Sequence[BoostedFold], rounds: Sequence[int], data: Data, run: Run
) -> Estimate:
    """The folds' predictions, each after its own number of `rounds`."""
    fold_models = [
        FoldModel(replace(model, max_rounds=n_rounds), fold.test)
        for (model, fold), n_rounds in zip(boosted, rounds, strict=True)
    ]
    source: Source = "cross_validation" if len(boosted) > 1 else "holdout"
    return Estimate.from_fold_models(fold_models, source, data, run)


def with_best_rounds(
    method: Boosting, boosted: list[BoostedFold], n_planned: int, data: Data, run: Run
) -> Validated:
    """The method for all rows, which support a few more rounds than a fold's, and its estimate."""
    others = [boosted[:at] + boosted[at + 1 :] or boosted for at in range(len(boosted))]
    estimate = estimate_at(boosted, [best_rounds(some, data) for some in others], data, run)
    if method.with_class_weights(data) is data:  # or the history would be under those weights
        curves = {"validation_error": _mean_curve(boosted, data, "validation_error")}
        if method.objective() != MEAN:
            curves["validation_loss"] = _mean_curve(boosted, data, "validation_loss")
        estimate = replace(estimate, curves=curves)
    growth = np.sqrt(data.n_rows / np.mean([len(fold.train) for _, fold in boosted]))
    n_rounds = min(round(best_rounds(boosted, data) * growth), method.n_estimators)
    return Validated(
        replace(method, n_estimators=n_rounds, early_stopping=False),
        with_failed_folds(estimate, n_planned),
    )


def as_trained(estimate: Estimate, method: Method, data: Data) -> Scored:
    """The predictions under the loss and the row weights that the method minimises."""
    objective = method.objective()
    if getattr(method, "loss", None) == "absolute_error":
        objective = objective._replace(quantile=0.5)
    scored = estimate.scored(method.with_class_weights(data), objective)
    if data.exposure is None or objective.power is None:
        return scored
    factors = exposure_weights(data.exposure[estimate.rows], objective.power)
    return scored._replace(weight=scored.weight * factors)


def _boost_fold(
    shared: tuple[Boosting, Extender, float], fold: Fold, run: Run
) -> BoostedFold | None:
    method, extender, seconds = shared
    try:
        extended = extender.extend(method, run, fold.train)
        train, test = (extended.data.take(rows) for rows in fold)
        model = method.train_rounds(train, test, run, seconds)
    except EnsembleError:
        return None
    model.fitted = None
    return BoostedFold(extended.wrap(model), fold)


def _mean_curve(boosted: Sequence[BoostedFold], data: Data, name: str) -> Floats:
    curves = [model.history[name] for model, _ in boosted]
    length = max(map(len, curves))
    padded = np.array([_continued(curve, length, name) for curve in curves])
    weights = [data.weight[fold.test].sum() for _, fold in boosted]
    power = 2 if name == "validation_error" and not data.n_classes else 1  # of an RMSE
    mean: Floats = np.average(padded**power, axis=0, weights=weights) ** (1 / power)
    return mean


def _continued(curve: Floats, length: int, name: str) -> Floats:
    """A fold that stopped goes on losing as it has since its best round. Its error just stays.

    If its loss stayed too, the one luckiest fold would choose the rounds.
    """
    slope = (curve[-1] - curve.min()) / (len(curve) - curve.argmin()) * (name == "validation_loss")
    return np.append(curve, curve[-1] + slope * np.arange(1, length - len(curve) + 1))
