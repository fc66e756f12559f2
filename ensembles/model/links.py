"""From the added-up scores of an ensemble to its predictions."""

import math
from typing import Literal, TypeAlias

import numpy as np

from ensembles.arrays import Floats
from ensembles.jit.decorators import helper, kernel, reordered

Link: TypeAlias = Literal["identity", "probability", "logit", "median"]


def score_width(n_classes: int) -> int:
    """One score serves regression and two classes; more classes have one each."""
    return n_classes if n_classes > 2 else 1


def apply_link(sums: Floats, factor: float, link: Link, n_classes: int) -> Floats:
    """Predictions [row, output] from `sums` [width, row] times `factor`."""
    predictions = np.empty((sums.shape[1], max(n_classes, 1)))
    _link(sums, factor, link == "logit", predictions)
    return predictions


def softmax(scores: Floats) -> Floats:
    """Probabilities from a score for every class, both as [row, class]."""
    n_classes = scores.shape[1]
    sums = np.diff(scores) if n_classes == 2 else scores
    return apply_link(np.ascontiguousarray(sums.T), 1.0, "logit", n_classes)


@kernel
def _link(sums: Floats, factor: float, is_logit: bool, predictions: Floats) -> None:
    for row in range(len(predictions)):
        own, score = predictions[row], sums[0, row] * factor
        if len(own) == 1:
            own[0] = score
        elif len(own) == 2:
            own[1] = 1 / (1 + math.exp(-score)) if is_logit else min(max(score, 0.0), 1.0)
            own[0] = 1 - own[1]
        else:
            for output in range(len(own)):
                own[output] = sums[output, row] * factor
            if is_logit:
                _softmax(own)


@helper
def _softmax(scores: Floats) -> None:
    highest, total = scores[0], 0.0
    for i in range(len(scores)):
        highest = max(highest, scores[i])
    for i in range(len(scores)):
        scores[i] = math.exp(scores[i] - highest)
        total += scores[i]
    for i in range(len(scores)):
        scores[i] /= total


def weighted_medians(values: Floats, weights: Floats) -> Floats:
    """For each row of `values` [row, member], the least value with half the weight at or below."""
    medians = np.empty(len(values))
    _bisect(values, np.sort(values, axis=1), weights, _half(weights), medians)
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


def _half(weights: Floats) -> float:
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
        _insert(self._sorted, count, values, weight, _half(np.array(self._weights)), medians)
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
