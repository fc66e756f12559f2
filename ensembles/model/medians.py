"""Weighted medians of the members' answers, which is how AdaBoost.R2 combines them."""

import numpy as np

from ensembles.arrays import Floats
from ensembles.jit.decorators import kernel, reordered


def weighted_medians(values: Floats, weights: Floats) -> Floats:
    """For each row of `values` [row, member], the least value with half the weight at or below."""
    medians = np.empty(len(values))
    _bisect(values, np.sort(values, axis=1), weights, half_weight(weights), medians)
    return medians


@kernel
def _bisect(values: Floats, ordered: Floats, weights: Floats, half: float, medians: Floats) -> None:
    """A few vectorised sums cost far less than sorting the weights along with the values."""
    for row in range(len(values)):
        low, high = 0, len(weights) - 1
        while low < high:
            middle = (low + high) >> 1
            if _weight_up_to(ordered[row, middle], values[row], weights) >= half:
                high = middle
            else:
                low = middle + 1
        medians[row] = ordered[row, low]


@reordered
def _weight_up_to(limit: float, values: Floats, weights: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += weights[i] * (values[i] <= limit)
    return total


def half_weight(weights: Floats) -> float:
    # A little under, so that the order of adding does not decide an exact tie.
    return float(weights.sum()) * (0.5 - 1e-12)


class RunningMedians:
    """The weighted medians of some rows as members join, without sorting them anew each time."""

    def __init__(self, n_rows: int) -> None:
        self._sorted = np.empty((n_rows, 0, 2))  # [row, place]: a value and its weight
        self._weights: list[float] = []

    def add(self, values: Floats, weight: float) -> Floats:
        count = len(self._weights)
        if count == self._sorted.shape[1]:
            self._sorted = np.pad(self._sorted, ((0, 0), (0, count + 16), (0, 0)))
        self._weights.append(weight)
        medians = np.empty(len(values))
        _insert(self._sorted, count, values, weight, half_weight(np.array(self._weights)), medians)
        return medians


@kernel
def _insert(
    ordered: Floats, count: int, values: Floats, weight: float, half: float, medians: Floats
) -> None:
    for row in range(len(values)):
        own, place = ordered[row], count
        while place > 0 and own[place - 1, 0] > values[row]:
            own[place, 0], own[place, 1] = own[place - 1, 0], own[place - 1, 1]
            place -= 1
        own[place, 0], own[place, 1] = values[row], weight
        place, reached = 0, own[0, 1]
        while reached < half and place < count:
            place += 1
            reached += own[place, 1]
        medians[row] = own[place, 0]
