"""Whether one model is better than another, from their predictions for the same rows.

A metric is a mean over rows, so the difference is the mean of the rows' own differences, and how
hard a row is cancels out. The interval is Student's, over groups where rows come in groups.
"""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.evaluation.metrics import MIN_PROBABILITY, Scored
from ensembles.imports import import_lock
from ensembles.objective import TweedieDeviance

CONFIDENCE = 0.95
MIN_UNITS = 10  # rows or groups; with fewer there is no interval
_ROUNDING = 1e-9  # of a loss: less than this is no difference


class Difference(NamedTuple):
    """The second model's metric less the first's."""

    difference: float
    interval: tuple[float, float] | None

    @property
    def better(self) -> int | None:
        """Of a loss: 0 or 1 for the model with the lower one, or None if the rows cannot tell."""
        if self.interval is None or self.interval[0] <= 0 <= self.interval[1]:
            return None
        return int(self.difference < 0)


def compare(
    first: Scored, second: Scored, chosen: list[Ints] | None = None, group: Ints | None = None
) -> dict[str, Difference]:
    """The difference in each metric. The first is the loss that decides.

    The models' classes are in the same order, and `chosen` holds each one's predicted classes.
    """
    pair = _Pair(first.weight / first.weight.max(), group)
    if not first.is_regression:
        chosen = chosen or [one.predictions.argmax(axis=1) for one in (first, second)]
        right = [(labels == first.y).astype(np.float64) for labels in chosen]
        return {"log_loss": _log_loss(pair, first, second), "accuracy": pair.difference(*right)}
    errors = [one.residuals() for one in (first, second)]
    differences = {"rmse": _rmse(pair, errors), "mae": pair.difference(*np.abs(errors))}
    if first.objective != second.objective:
        return differences
    if (quantile := first.objective.quantile) is not None:
        losses = [np.maximum((1 - quantile) * one, -quantile * one) for one in errors]
        return {"pinball": pair.difference(*losses)} | differences
    if (power := first.objective.power) and TweedieDeviance.accepts(first.y, power):
        means = [np.maximum(one.predictions[:, 0], 1e-130) for one in (first, second)]
        losses = [TweedieDeviance(first.y, power).evaluate(np.log(one))[0].copy() for one in means]
        return {"deviance": pair.difference(*losses)} | differences
    return differences


class _Pair(NamedTuple):
    weight: Floats
    group: Ints | None

    def difference(self, first: Floats, second: Floats, *, min_variance: float = 0) -> Difference:
        """Of the means of two models' values for each row."""
        with import_lock:
            from scipy.special import stdtrit

        share = self.weight / self.weight.sum()
        scale = float(np.abs([first, second]).max()) or 1.0  # so that squares stay finite
        mean = float(share @ (second - first))
        deviations, unit_share = share * (second - first - mean) / scale, share
        if self.group is not None:
            deviations, unit_share = (np.bincount(self.group, one) for one in (deviations, share))
        n_units = 1 / float(unit_share @ unit_share)  # fewer, the less equal their weights are
        if round(n_units) < MIN_UNITS:
            return Difference(mean, None)
        variance = max(deviations @ deviations * n_units / (n_units - 1), min_variance / scale**2)
        margin = float(stdtrit(n_units - 1, (1 + CONFIDENCE) / 2) * np.sqrt(variance)) * scale
        margin = max(margin, _ROUNDING * float(share @ np.abs(first))) if mean else margin
        return Difference(mean, (mean - margin, mean + margin))


def _log_loss(pair: _Pair, first: Scored, second: Scored) -> Difference:
    """An overconfident model wins a little on most rows and loses much on a few, which a small
    table may not hold. So the variance is at least what the models' own probabilities expect.
    """
    losses = [-np.log(np.maximum(one.predictions, MIN_PROBABILITY)) for one in (first, second)]
    chances, gaps = (first.predictions + second.predictions) / 2, losses[1] - losses[0]
    variances = (chances * gaps**2).sum(axis=1) - (chances * gaps).sum(axis=1) ** 2
    true_class = np.arange(len(first.y)), first.y
    expected = float(variances @ (pair.weight / pair.weight.sum()) ** 2)
    return pair.difference(losses[0][true_class], losses[1][true_class], min_variance=expected)


def _rmse(pair: _Pair, errors: list[Floats]) -> Difference:
    """The difference of two roots is that of their squares, divided by the sum of the roots."""
    scale = float(np.abs(errors).max()) or 1.0
    squares = [(one / scale) ** 2 for one in errors]
    roots = sum(float(np.sqrt(np.average(one, weights=pair.weight))) for one in squares) or 1.0
    return pair.difference(*(one / roots * scale for one in squares))
