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
from ensembles.methods.shared.blas import one_blas_thread
from ensembles.model.links import apply_link, log_odds_link
from ensembles.model.vote_transforms import transform_votes
from ensembles.objective import MEAN

# From weights to a loss that is summed over the rows, and its gradient.
LossAndGradient: TypeAlias = Callable[[Floats], tuple[float, Floats]]

MAX_MEMBERS = 8
MIN_WEIGHT = 0.02
MIN_GAIN = 0.001  # of the loss; for less, one model is simpler and quicker to serve
L2_PENALTY = 4.0  # spreads the weight over like members, where rows are too few to tell them apart
MAX_FITTED_VALUES = 60_000
BLOCKS = 5


class TrialPool(NamedTuple):
    """The trials' predictions for the same rows, and what they cost, such as time and bytes."""

    trials: Sequence[Scored]
    costs: Floats  # [trial, kind]
    limits: Floats  # [kind]: on the sum over a blend's members

    def only(self, trained: list[int]) -> "TrialPool":
        """A pool in which these trials are free, and the others out of reach."""
        costs = np.full((len(self.trials), 1), np.inf)
        costs[trained] = 0
        return TrialPool(self.trials, costs, np.ones(1))

    def take(self, rows: Ints) -> "TrialPool":
        return self._replace(trials=[trial.take(rows) for trial in self.trials])


def blend(pool: TrialPool) -> Floats:
    """A weight for each trial. A 1 among zeros stands for that trial as it is."""
    n_rows, n_outputs = pool.trials[0].predictions.shape
    pool = pool.take(sample_rows(n_rows, max(MAX_FITTED_VALUES // (n_outputs - 1 or 1), 500)))
    losses = np.array([loss(trial) for trial in pool.trials])
    shares = pool.costs / np.maximum(pool.limits, 1e-300)
    losses[shares.max(axis=1) > max(1, shares.max(axis=1).min())] = np.inf
    single: Floats = (np.arange(len(losses)) == losses.argmin()).astype(np.float64)
    if not losses.min():
        return single
    weights = _fit(pool.trials, np.flatnonzero(np.isfinite(losses)))
    members: list[int] = []
    for trial in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > MIN_WEIGHT)]:
        if len(members) < MAX_MEMBERS and shares[[*members, trial]].sum(axis=0).max() <= 1:
            members.append(trial)
    if not members:
        return single
    weights = _fit(pool.trials, np.array(members)).round(3)
    is_better = weights.any() and blended_loss(pool, weights) < (1 - MIN_GAIN) * losses.min()
    return weights if is_better else single


def blended_loss(pool: TrialPool, weights: Floats) -> float:
    predictions = blended([trial.predictions for trial in pool.trials], weights)
    return loss(pool.trials[0]._replace(predictions=predictions))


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
    if chosen[0].objective != MEAN:
        loss_and_gradient = _deviance_or_pinball(chosen)
    else:
        loss_and_gradient = (_squared_error if chosen[0].is_regression else _log_loss)(chosen)
    even = np.full(len(members), 1 / len(members))

    def penalised(point: Floats) -> tuple[float, Floats]:
        value, gradient = loss_and_gradient(point)
        offset = point - even
        return value + L2_PENALTY * np.sum(offset**2), gradient + 2 * L2_PENALTY * offset

    with one_blas_thread():
        best = minimize(penalised, even, jac=True, bounds=[(0, None)] * len(even), tol=1e-5).x
    best = best if best.any() else even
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


def _deviance_or_pinball(trials: Sequence[Scored]) -> LossAndGradient:
    """Above the best trial's loss, and in units of it."""
    y, _, weight, (quantile, power) = trials[0]
    values, best = np.array([trial.predictions[:, 0] for trial in trials]), min(map(loss, trials))

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        weights = weights + 1e-12
        mean = weights @ values / weights.sum()
        value = loss(trials[0]._replace(predictions=mean[:, None]))
        if quantile is None:
            slopes = 2 * (mean - y) / np.maximum(mean, 1e-100) ** (power or 0)
        else:
            slopes = (mean > y) - quantile
        gradient = (values - mean) @ (slopes * weight) / weights.sum() / weight.mean()
        return len(y) * (value / best - 1), gradient / best

    return loss_and_gradient
