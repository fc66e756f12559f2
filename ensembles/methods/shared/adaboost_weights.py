"""AdaBoost's row weights, with the numerical care that the papers leave out."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.jit.decorators import kernel, reordered, reordered_kernel, unsigned
from ensembles.methods.shared.training_scores import ErrorAndMargin, MemberOutputs, error_and_margin

MIN_WEIGHT = 1e-300  # so that no weight underflows to 0
_TINY_WEIGHT = 1e-50
_MAX_EXPONENT = 100.0
_CYCLE_REPEATS = 4
_HALVES = np.array([-0.5, 0.5])  # each of two classes' share of a log-odds score


class RowWeights(ABC):
    """Only the ratios of `values` matter."""

    values: Floats  # [row]

    @abstractmethod
    def error_of(self, outputs: MemberOutputs) -> float:
        """A member's weighted error."""

    @abstractmethod
    def update(self, outputs: MemberOutputs, vote: float) -> None:
        """Raise the weights of the rows that the member of the last `error_of` got wrong."""

    @abstractmethod
    def reset(self) -> None:
        """Go back to the initial weights."""


class ClassificationWeights(RowWeights):
    """Each update multiplies a weight by exp(-the member's vote for the row's true class).

    The weights are not normalised each round, which would take another pass over the rows.
    Before a weight overflows or underflows, all are recomputed from `scores`, the ensemble's
    running scores, to which `update` adds each member. `fit` is how they do on the training rows.
    """

    fit: ErrorAndMargin

    def __init__(self, data: Data, scores: Floats) -> None:
        self._data, self._scores = data, scores
        self._scores_at_reset: Floats | float = 0.0
        self.values = data.weight / data.weight.sum()
        self.was_reset = False
        self.log_normaliser = 0.0  # of the product of the papers' normalisers Z

    def error_of(self, outputs: MemberOutputs) -> float:
        return outputs.error(self._data, self.values, threshold=0.0)

    def update(self, outputs: MemberOutputs, vote: float) -> None:
        data = self._data
        factors = np.empty((len(outputs.values), data.n_classes))
        shift = _set_factors(outputs.values, vote, factors)
        if data.n_classes == 2:
            steps = vote * outputs.values.ravel()
            before, after, n_tiny, *fit = _update_two_classes(
                self._scores[0],
                self.values,
                steps,
                factors,
                outputs.value_index,
                data.y,
                data.weight,
            )
            self.fit = ErrorAndMargin(*fit)
        else:
            outputs.add_to(self._scores, vote)
            before, after, n_tiny = _multiply_weights(
                self.values, factors, outputs.value_index, data.y
            )
            self.fit = error_and_margin(self._scores, data, data.weight)
        # After a late perfect member, the ratio of the sums would round to 0.
        self.log_normaliser += shift + math.log(after) - math.log(before)
        if n_tiny or after * _TINY_WEIGHT > 1:
            self.values[:] = weights_from_scores(self._scores - self._scores_at_reset, self._data)

    def reset(self) -> None:
        self.values = self._data.weight / self._data.weight.sum()
        self._scores_at_reset, self.was_reset = self._scores.copy(), True


class RegressionWeights(RowWeights):
    """Each update multiplies a weight by exp(vote * the row's loss), as a sum of logarithms.

    `row_losses` takes the absolute residuals and the largest of them.
    """

    def __init__(self, data: Data, row_losses: Callable[[Floats, float], Floats]) -> None:
        self._data, self._row_losses = data, row_losses
        self.reset()

    @property
    def log_sum(self) -> float:
        """The logarithm of the weights' sum, had they never been normalised."""
        return float(self._logs.max() - math.log(self.values.max()))

    def error_of(self, outputs: MemberOutputs) -> float:
        residuals = np.abs(outputs.values[:, 0].take(outputs.value_index) - self._data.target)
        self.max_residual = float(residuals.max())
        self._losses = self._row_losses(residuals, self.max_residual)
        return float((self.values * self._losses).sum())

    def update(self, outputs: MemberOutputs, vote: float) -> None:
        self._logs += vote * self._losses
        self.values = weights_from_logs(self._logs)

    def reset(self) -> None:
        self._logs = np.log(self._data.weight)
        self.values = weights_from_logs(self._logs)


class CycleBreaker:
    """Frees SAMME from cycles, in which the same few members come round and rows stay wrong.

    With more than two classes, beating chance does not ensure that the training error falls.
    Once both errors have repeated exactly, members are fitted to
    weights with a random factor for each class. Their errors and votes still use the true weights.
    """

    def __init__(self, data: Data) -> None:
        self._data, self.is_stuck = data, False
        self._seen: Counter[tuple[float, float]] = Counter()

    def record(self, error: float, train_error: float) -> None:
        if self._data.n_classes == 2:
            return
        key = round(error, 9), train_error
        self._seen[key] += 1
        has_cycled = self.is_stuck or self._seen[key] >= _CYCLE_REPEATS
        self.is_stuck = has_cycled and train_error > 0

    def perturb(self, weights: Floats, seed: int) -> Floats:
        factors = np.random.default_rng(seed).exponential(size=self._data.n_classes)
        return np.maximum(weights * factors[self._data.y], MIN_WEIGHT)


def weights_from_scores(scores: Floats, data: Data) -> Floats:
    """The updates multiplied out: the initial weight times exp(-the true class's score)."""
    by_class = _HALVES[:, None] * scores if len(scores) == 1 else scores
    return weights_from_logs(np.log(data.weight) - by_class[data.y, np.arange(data.n_rows)])


def weights_from_logs(logs: Floats) -> Floats:
    """Weights that sum to 1."""
    weight: Floats = np.maximum(np.exp(logs - logs.max()), MIN_WEIGHT)
    weight /= weight.sum()
    return weight


@kernel
def _set_factors(values: Floats, vote: float, factors: Floats) -> float:
    """Write exp(-vote x the class's score - shift) as [value, class], and return that shift.

    It makes the smallest factor 1, unless the largest might then overflow.
    """
    least, most = np.inf, -np.inf
    for at in range(len(factors)):
        for label in range(factors.shape[1]):
            score = values[at, label] if values.shape[1] > 1 else values[at, 0] * _HALVES[label]
            factors[at, label] = exponent = -vote * score
            least, most = min(least, exponent), max(most, exponent)
    shift = max(least, most - _MAX_EXPONENT)
    for own in factors:
        for label in range(len(own)):
            own[label] = math.exp(own[label] - shift)
    return shift


@kernel
def _update_two_classes(
    scores: Floats,
    weight: Floats,
    steps: Floats,
    factors: Floats,
    value_index: Array,
    classes: Array,
    initial: Floats,
) -> tuple[float, float, int, float, float]:
    """`add_to`, `_multiply_weights` and `error_and_margin`, in one pass over the rows."""
    if len(steps) == 2:  # each of these calls is compiled for its own constant
        return _update_rows(scores, weight, steps, factors, value_index, classes, initial, True)
    return _update_rows(scores, weight, steps, factors, value_index, classes, initial, False)


@reordered
def _update_rows(
    scores: Floats,
    weight: Floats,
    steps: Floats,
    factors: Floats,
    value_index: Array,
    classes: Array,
    initial_weight: Floats,
    has_two_values: bool,
) -> tuple[float, float, int, float, float]:
    before, after, n_tiny, wrong, margin, total = 0.0, 0.0, 0, 0.0, 0.0, 0.0
    first, last = (
        (steps[0], factors[0, 0], factors[0, 1]),
        (steps[-1], factors[-1, 0], factors[-1, 1]),
    )
    for row in range(len(weight)):
        at, is_second, old, initial = (
            value_index[row],
            classes[row] != 0,
            weight[row],
            initial_weight[row],
        )
        if has_two_values:  # a choice vectorises, and a look-up does not
            step, if_first, if_second = last if at else first
        else:
            step, if_first, if_second = steps[at], factors[at, 0], factors[at, 1]
        scores[row] = score = scores[row] + step
        weight[row] = new = max(old * (if_second if is_second else if_first), MIN_WEIGHT)
        before, after, n_tiny = before + old, after + new, n_tiny + (new < _TINY_WEIGHT)
        wrong += initial * np.float64((score > 0) != is_second)
        margin, total = margin + initial * (score if is_second else -score), total + initial
    return before, after, n_tiny, wrong / total, margin / total


@reordered_kernel
def _multiply_weights(
    weight: Floats, factors: Floats, value_index: Array, classes: Array
) -> tuple[float, float, int]:
    """Returns the sums of the weights before and after, and how many are now tiny."""
    before, after, n_tiny = 0.0, 0.0, 0
    for row in range(len(weight)):
        old = weight[row]
        weight[row] = new = max(old * factors[value_index[row], unsigned(classes[row])], MIN_WEIGHT)
        before, after, n_tiny = before + old, after + new, n_tiny + (new < _TINY_WEIGHT)
    return before, after, n_tiny
