"""An ensemble's running scores on the rows that it trains on, as `sums` [width, row]."""

import math
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.jit.decorators import helper, kernel, reordered, unsigned

_BLOCK_ROWS = 1024


class MemberOutputs(NamedTuple):
    """What one member says about each row: row i gets `values[picks[i]]`."""

    values: Floats  # [value, width]
    value_index: Array  # uint32 [row]
    n_one_hot: int = 0  # so many first values are 1 for their own class and 0 for the others

    def add_to(self, sums: Floats, vote: float) -> None:
        _add_answers(sums, *self, vote)

    def labels(self, data: Data, cut: float) -> Floats:
        """What each row of values predicts. Of two classes, one above `cut` is the second."""
        if not data.n_classes:
            return self.values.ravel()
        said = self.values.argmax(axis=1) if data.n_classes > 2 else self.values[:, 0] > cut
        labels: Floats = said.astype(np.float64)
        return labels

    def error(self, data: Data, weight: Floats, cut: float) -> float:
        """The member's own weighted error, or NaN with no weight."""
        labels = self.labels(data, cut)
        return _member_error(labels, self.value_index, data.target, weight, data.n_classes > 0)


@kernel
def _add_answers(
    sums: Floats, values: Floats, value_index: Array, n_one_hot: int, vote: float
) -> None:
    if len(sums) == 1:
        first, flat = sums[0], values.reshape(values.size)
        for row in range(len(value_index)):
            first[row] += vote * flat[value_index[row]]
        return
    for row in range(len(value_index)):
        if value_index[row] < n_one_hot:
            sums[value_index[row], row] += vote
        else:
            for output in range(len(sums)):
                sums[output, row] += vote * values[value_index[row], output]


@helper
def residual_of(score: float, y: float, cut: float, classes: bool) -> float:
    """How far a score is off. Of two classes, one above `cut` says the second."""
    return (np.float64(score > cut) if classes else score) - y


@kernel
def _member_error(
    said: Floats, value_index: Array, y: Floats, weight: Floats, classes: bool
) -> float:
    loss, total = _member_losses(said, value_index, y, weight, classes)
    return loss / total if classes else math.sqrt(loss / total)


@reordered
def _member_losses(
    said: Floats, value_index: Array, y: Floats, weight: Floats, classes: bool
) -> tuple[float, float]:
    loss = total = 0.0
    for row in range(len(y)):
        miss = said[value_index[row]] - y[row]
        loss += weight[row] * (min(miss * miss, 1.0) if classes else miss * miss)
        total += weight[row]
    return loss, total


class ErrorAndMargin(NamedTuple):
    error: float  # weighted, and NaN with no weight
    margin: float  # the mean by which the true class's score is ahead


def error_and_margin(sums: Floats, data: Data, weight: Floats, cut: float = 0.0) -> ErrorAndMargin:
    if len(sums) == 1:
        return ErrorAndMargin(
            *_single_standing(sums[0], data.target, weight, cut, data.n_classes > 0)
        )
    return ErrorAndMargin(*_class_standing(sums, data.target, weight, np.empty((2, _BLOCK_ROWS))))


@kernel
def _single_standing(
    scores: Floats, y: Floats, weight: Floats, cut: float, classes: bool
) -> tuple[float, float]:
    loss, margin, total = _single_totals(scores, y, weight, cut, classes)
    return loss / total if classes else math.sqrt(loss / total), margin / total


@reordered
def _single_totals(
    scores: Floats, y: Floats, weight: Floats, cut: float, classes: bool
) -> tuple[float, float, float]:
    loss = margin = total = 0.0
    for row in range(len(y)):
        miss = residual_of(scores[row], y[row], cut, classes)
        loss += weight[row] * miss * miss
        margin += weight[row] * (2 * y[row] - 1) * (scores[row] - cut)
        total += weight[row]
    return loss, margin, total


@kernel
def _class_standing(sums: Floats, y: Floats, weight: Floats, room: Floats) -> tuple[float, float]:
    wrong = margin = total = 0.0
    for start in range(0, len(y), _BLOCK_ROWS):
        classes = y[start : start + _BLOCK_ROWS]
        _find_rivals(sums, start, classes, room[0], room[1])
        for i in range(len(classes)):
            row = unsigned(start + i)
            ahead = sums[unsigned(int(classes[i])), row] - room[0, i]
            wrong += weight[row] * ((ahead < 0) | ((ahead == 0) & (room[1, i] < classes[i])))
            margin += weight[row] * ahead
            total += weight[row]
    return wrong / total, margin / total


@helper
def _find_rivals(sums: Floats, start: int, classes: Floats, best: Floats, rivals: Floats) -> None:
    """Each row's best wrong class and its score, a class at a time so that it vectorises."""
    for i in range(len(classes)):
        best[i] = -np.inf
    for label in range(len(sums)):
        scores = sums[label, start:]
        for i in range(len(classes)):
            score, highest, rival = scores[i], best[i], rivals[i]
            is_better = (score > highest) & (classes[i] != label)
            best[i], rivals[i] = (score, float(label)) if is_better else (highest, rival)
