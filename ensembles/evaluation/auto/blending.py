"""Weights for a vote of trials, fitted to their predictions on unseen rows.

Values are averaged. For classes the members' log-odds are added up, and the weights need not sum
to 1: that lets a blend sharpen an underconfident forest, or soften an overconfident booster.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.evaluation.metrics import Scored, loss
from ensembles.folds import sample_rows
from ensembles.imports import import_lock
from ensembles.model.links import apply_link, log_odds_link
from ensembles.model.vote_transforms import transform_votes

# From weights to a loss that is summed over the rows, and its gradient.
LossAndGradient: TypeAlias = Callable[[Floats], tuple[float, Floats]]

MAX_MEMBERS = 5
MIN_WEIGHT = 0.02
MIN_GAIN = 0.002  # of the loss; for less, one model is simpler and quicker to serve
L2_PENALTY = 4.0  # spreads the weight over like members, where rows are too few to tell them apart
MAX_FITTED_VALUES = 60_000
BLOCKS = 5


class TrialPool(NamedTuple):
    """The trials' predictions for the same rows, and the time left to refit at least one."""

    trials: Sequence[Scored]
    refit_seconds: Floats
    seconds_left: float

    def take(self, rows: Ints) -> "TrialPool":
        return self._replace(trials=[trial.take(rows) for trial in self.trials])


def blend(pool: TrialPool) -> Floats:
    """A weight for each trial. A 1 among zeros stands for that trial as it is."""
    n_rows, n_outputs = pool.trials[0].predictions.shape
    pool = pool.take(sample_rows(n_rows, max(MAX_FITTED_VALUES // (n_outputs - 1 or 1), 500)))
    losses = np.array([loss(trial) for trial in pool.trials])
    losses[pool.refit_seconds > pool.seconds_left] = np.inf
    single: Floats = (np.arange(len(losses)) == losses.argmin()).astype(np.float64)
    if not losses.min():
        return single
    weights = _fit(pool.trials, np.flatnonzero(np.isfinite(losses)))
    heaviest = np.argsort(-weights, kind="stable")[:MAX_MEMBERS]
    in_time = pool.refit_seconds[heaviest].cumsum() <= pool.seconds_left
    members = heaviest[in_time & (weights[heaviest] > MIN_WEIGHT)]
    if not len(members):
        return single
    weights = _fit(pool.trials, members).round(3)
    together = pool.trials[0]._replace(
        predictions=blended([t.predictions for t in pool.trials], weights)
    )
    return weights if loss(together) < (1 - MIN_GAIN) * losses.min() else single


def is_single(weights: Floats) -> bool:
    return bool(np.count_nonzero(weights) == 1 and weights.max() == 1)


def blended(predictions: Sequence[Floats], weights: Floats) -> Floats:
    """What a vote under these weights predicts, from what each trial does."""
    n_outputs = predictions[0].shape[1]
    if is_single(weights):
        return predictions[int(weights.argmax())]
    if n_outputs == 1:
        return np.asarray(np.average(predictions, axis=0, weights=weights))
    terms = [
        w * transform_votes(predicted, "log_odds")
        for predicted, w in zip(predictions, weights, strict=True)
        if w
    ]
    return apply_link(
        np.ascontiguousarray(np.sum(terms, axis=0).T), 1.0, log_odds_link(n_outputs), n_outputs
    )


def unbiased_predictions(pool: TrialPool, units: Ints) -> Floats:
    """Each row's prediction by a blend that was chosen without its unit: its group, or itself.

    The best of many trials looks better than it is on the rows that chose it. Predicting each block
    of rows by what the other blocks chose measures the choosing too.
    """
    blocks = np.unique(units, return_inverse=True)[1] % BLOCKS
    predictions = pool.trials[0].predictions.copy()
    for block in np.unique(blocks) if blocks.any() else ():
        in_block = blocks == block
        weights = blend(pool.take(np.flatnonzero(~in_block)))
        predictions[in_block] = blended(
            [trial.predictions[in_block] for trial in pool.trials], weights
        )
    return predictions


def _fit(trials: Sequence[Scored], members: Ints) -> Floats:
    """The best weights of these members, and 0 for the other trials."""
    with import_lock:
        from scipy.optimize import minimize

    chosen = [trials[member] for member in members]
    loss_and_gradient = (_squared_error if chosen[0].is_regression else _log_loss)(chosen)
    even = np.full(len(members), 1 / len(members))

    def penalised(point: Floats) -> tuple[float, Floats]:
        value, gradient = loss_and_gradient(point)
        offset = point - even
        return value + L2_PENALTY * np.sum(offset**2), gradient + 2 * L2_PENALTY * offset

    best = minimize(penalised, even, jac=True, bounds=[(0, None)] * len(even), tol=1e-5).x
    weights = np.zeros(len(trials))
    weights[members] = best / best.sum() if chosen[0].is_regression else best
    return weights


def _log_loss(trials: Sequence[Scored]) -> LossAndGradient:
    y, weight = trials[0].y, trials[0].weight / trials[0].weight.mean()
    n_classes = trials[0].predictions.shape[1]
    terms = np.array([transform_votes(trial.predictions, "log_odds").T for trial in trials])

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        predicted = apply_link(
            np.tensordot(weights, terms, 1), 1.0, log_odds_link(n_classes), n_classes
        )
        value = loss(Scored(y, predicted, weight)) * len(y)
        predicted[np.arange(len(y)), y] -= 1
        return value, np.tensordot(terms, predicted.T[-terms.shape[1] :] * weight)

    return loss_and_gradient


def _squared_error(trials: Sequence[Scored]) -> LossAndGradient:
    """In units of the best trial's error. The last term only holds the weights' sum away from 0."""
    weight = trials[0].weight
    residuals = np.array([trial.residuals() for trial in trials]) / min(map(loss, trials))
    products = (residuals * (weight / weight.sum())) @ residuals.T

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        slopes, excess = products @ weights, weights.sum() - 2
        return len(weight) * (weights @ slopes + excess**2), 2 * len(weight) * (slopes + excess)

    return loss_and_gradient
