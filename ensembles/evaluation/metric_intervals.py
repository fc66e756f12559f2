"""95% intervals for metrics, from one pass over the rows and no resampling.

Each metric is close to a mean of one value a row (the delta method), so its variance follows from
theirs. Rows of a group count as one, and under `time` the drift between periods is added.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from ensembles.arrays import Bools, Floats, Ints
from ensembles.data import Data
from ensembles.evaluation.metrics import Scored, row_losses, summarise
from ensembles.evaluation.validation import Estimate
from ensembles.objective import Objective

MetricIntervals: TypeAlias = dict[str, list[float] | None]

_Z = 1.959964
_T_SERIES = (_Z, 2.3723, 2.8225, 2.5558, 1.5895)  # Student's 97.5% point, in powers of 1 / df
_MAX_LOG_WIDTH = 10.0
_MAX_RATIO = 1e12  # at which Wilson's interval is all of 0 to 1
_N_PERIODS = 8
# Folds share training rows, so their errors correlate, and the served model is another fit than
# those tested. The factor was chosen on the tables of `benchmarks.intervals`.
_REFIT_WIDENING = 1.4


class Sampling(NamedTuple):
    """How the scored rows depend on each other, and how the served model differs from theirs."""

    group: Ints | None = None
    time: Floats | None = None
    widening: float = 1.0  # a factor on the standard errors
    refit_gain: float = 0.0  # the share by which the served model's errors may be lower


def estimate_intervals(
    estimate: Estimate,
    data: Data,
    objective: Objective,
    metrics: dict[str, float | None],
    refit_gain: float,
) -> MetricIntervals | None:
    """None for metrics of training rows, which say nothing of new ones."""
    if estimate.source == "training":
        return None
    tested = data.take(estimate.rows)
    is_refitted = estimate.source == "cross_validation" or refit_gain > 0
    widening = _REFIT_WIDENING if is_refitted and estimate.source != "out_of_bag" else 1.0
    sampling = Sampling(tested.group, tested.time, widening, refit_gain)
    return metric_intervals(estimate.scored(data, objective), metrics, sampling)


def metric_intervals(
    scored: Scored,
    metrics: dict[str, float | None] | None = None,
    sampling: Sampling | None = None,
    predicted: Ints | None = None,
) -> MetricIntervals:
    """[low, high] around each of `metrics`; None where one row or group is all that there is.

    `predicted` has the classes that `accuracy` counted, if they are not the likeliest.
    """
    metrics = summarise(scored) if metrics is None else metrics
    rows = _Rows(scored, sampling or Sampling())
    return {
        name: None if value is None or rows.n_units < 2 else rows.interval(name, value, predicted)
        for name, value in metrics.items()
    }


def moved_share_interval(interval: list[float] | None, share: float) -> list[float] | None:
    """The interval of another share of the same rows, by the count that Wilson's bounds imply."""
    if interval is None:
        return None
    low, high = np.clip(interval, 0, 1)
    shrinkage = (math.sqrt(low * high) + math.sqrt((1 - low) * (1 - high))) ** 2
    return _wilson(share, 1 / max(shrinkage, 1e-9) - 1)


class _Rows:
    def __init__(self, scored: Scored, sampling: Sampling) -> None:
        self._scored, self._sampling = scored, sampling
        self._share = scored.weight / scored.weight.sum()
        group, time = sampling.group, sampling.time
        self._unit = None if group is None else np.unique(group, return_inverse=True)[1]
        self._period = None if time is None else _periods(time)
        self.n_units = len(self._by_unit(self._share))

    def interval(self, name: str, value: float, predicted: Ints | None) -> list[float]:
        scored = self._scored
        if name == "accuracy":
            predicted = scored.predictions.argmax(axis=1) if predicted is None else predicted
            return self._with_gain(self._share_interval(value, predicted == scored.y))
        if name == "roc_auc":
            counts = [self._count(scored.y == label) for label in (0, 1)]
            return self._with_gain(self._share_interval(value, _placements(scored), min(counts)))
        if name == "coverage":
            return self._share_interval(value, scored.residuals() >= 0)
        if name == "r2":
            influence = _relative(scored.residuals(), scored, 2)
            influence -= _relative(scored.y - scored.mean(scored.y), scored, 2)
            return [1 - bound for bound in self._loss_interval(1 - value, influence)][::-1]
        if name == "rmse":
            return self._loss_interval(value, _relative(scored.residuals(), scored, 2) / 2)
        losses = scored.residuals() if name == "mae" else row_losses(scored)
        low, high = self._loss_interval(value, _relative(losses, scored, 1))
        if name == "log_loss":
            # Confident mistakes can be too rare to be among the rows. Allow for one more.
            count = self._count()
            high = max(high, value + math.log1p(count) / count)
        return [low, high]

    def _loss_interval(self, value: float, influence: Floats) -> list[float]:
        """On a log scale, as means of losses are positive and skewed."""
        factor = math.exp(min(self._half_width(influence), _MAX_LOG_WIDTH))
        return sorted([value / factor * (1 - self._sampling.refit_gain), value * factor])

    def _share_interval(
        self, value: float, by_row: Floats | Bools, count: float | None = None
    ) -> list[float]:
        """Wilson's interval, which stays within 0 and 1, for the count that the variance gives."""
        variance, degrees = self._variance(by_row, allow_for_tails=False)
        if variance and (spread := value * (1 - value)) > 1e-12:
            return _wilson(value, _student(degrees) ** 2 * variance / spread)
        return _wilson(value, _Z**2 / (count or self._count()))

    def _with_gain(self, interval: list[float]) -> list[float]:
        low, high = interval
        return [low, high + (1 - high) * self._sampling.refit_gain]

    def _half_width(self, influence: Floats) -> float:
        variance, degrees = self._variance(influence, allow_for_tails=True)
        return _student(degrees) * math.sqrt(variance)

    def _variance(self, by_row: Floats | Bools, *, allow_for_tails: bool) -> tuple[float, float]:
        """Of the weighted mean of these values, with its degrees of freedom."""
        terms = self._share * (by_row - (self._share * by_row).sum())
        squares = np.square(self._by_unit(terms))
        degrees = self.n_units - 1.0
        variance = squares.sum() * self.n_units / degrees
        if allow_for_tails and variance:
            # Satterthwaite: a variance that a few rows decide is itself uncertain.
            degrees = 2 / max(self.n_units * (squares / squares.sum()).var(), 2 / degrees)
        if self._period is not None and (n_periods := self._period.max() + 1) > 1:
            shares = np.bincount(self._period, self._share)
            between = (np.bincount(self._period, terms) ** 2 / shares).sum() / (n_periods - 1)
            # The next period differs from the mean as these do, however many rows they have.
            drift = max(between - variance, 0) * (n_periods + 1)
            if drift:
                variance, share = variance + drift, drift / (variance + drift)
                degrees = 1 / ((1 - share) ** 2 / degrees + share**2 / (n_periods - 1))
        return float(variance * self._sampling.widening**2), float(degrees)

    def _count(self, rows: Bools | bool = True) -> float:
        """Kish's effective number of units among these rows."""
        shares = self._by_unit(self._share * rows)
        return float(1 / np.square(shares / shares.sum()).sum())

    def _by_unit(self, values: Floats) -> Floats:
        return values if self._unit is None else np.bincount(self._unit, values).astype(np.float64)


def _student(degrees: float) -> float:
    return sum(term / max(degrees, 1) ** power for power, term in enumerate(_T_SERIES))


def _wilson(share: float, ratio: float) -> list[float]:
    """`ratio` is z squared over the number of rows."""
    ratio = min(ratio, _MAX_RATIO)
    middle = (share + ratio / 2) / (1 + ratio)
    half = math.sqrt(max(ratio * share * (1 - share) + ratio**2 / 4, 0)) / (1 + ratio)
    return [min(max(middle - half, 0.0), share), max(min(middle + half, 1.0), share)]


def _relative(values: Floats, scored: Scored, power: int) -> Floats:
    """Each row's |value| ** power over their mean: its influence on the mean's logarithm."""
    sizes = np.abs(values)
    sizes = (sizes / (sizes.max() or 1)) ** power
    relative: Floats = sizes / (scored.mean(sizes) or 1)
    return relative


def _placements(scored: Scored) -> Floats:
    """Each row's influence on the AUC, from the share of the other class that it beats (DeLong)."""
    _, rank = np.unique(scored.predictions[:, 1], return_inverse=True)
    influence = np.empty(len(rank))
    for label, sign in ((0, -1), (1, 1)):
        is_own = scored.y == label
        others = np.bincount(rank, scored.weight * ~is_own)
        beaten = ((others.cumsum() - others / 2) / others.sum())[rank[is_own]]
        beaten -= np.average(beaten, weights=scored.weight[is_own])
        influence[is_own] = sign * beaten / scored.mean(is_own)
    return influence


def _periods(time: Floats) -> Ints:
    """Periods of like numbers of rows, from 0, which keep equal times together."""
    time = np.nan_to_num(time, nan=np.fmin.reduce(time, initial=0))  # unknown times come first
    edges = np.quantile(time, np.arange(1, _N_PERIODS) / _N_PERIODS)
    return np.unique(np.searchsorted(edges, time), return_inverse=True)[1]
