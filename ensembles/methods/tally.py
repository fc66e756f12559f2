"""An ensemble's running scores on the rows that it trains on, as `sums` [width, row]."""

import math
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.jit.decorators import helper, kernel, reordered, unsigned

_BLOCK_ROWS = 1024


class Answers(NamedTuple):
    """What one member says about each row: row i gets `values[picks[i]]`."""

    values: Floats  # [value, width]
    picks: Array  # uint32 [row]
    n_one_hot: int = 0  # so many first values are 1 for their own class and 0 for the others

    def add_to(self, sums: Floats, vote: float) -> None:
        _add_answers(sums, *self, vote)

    def verdicts(self, data: Data, cut: float) -> Floats:
        """What each row of values predicts. Of two classes, one above `cut` is the second."""
        if not data.n_classes:
            return self.values.ravel()
        said = self.values.argmax(axis=1) if data.n_classes > 2 else self.values[:, 0] > cut
        verdicts: Floats = said.astype(np.float64)
        return verdicts

    def error(self, data: Data, weight: Floats, cut: float) -> float:
        """The member's own weighted error, or NaN with no weight."""
        verdicts = self.verdicts(data, cut)
        return _member_error(verdicts, self.picks, data.target, weight, data.n_classes > 0)


@kernel
def _add_answers(sums: Floats, values: Floats, picks: Array, n_one_hot: int, vote: float) -> None:
    if len(sums) == 1:
        first, flat = sums[0], values.reshape(values.size)
        for row in range(len(picks)):
            first[row] += vote * flat[picks[row]]
        return
    for row in range(len(picks)):
        if picks[row] < n_one_hot:
            sums[picks[row], row] += vote
        else:
            for output in range(len(sums)):
                sums[output, row] += vote * values[picks[row], output]


@helper
def miss_of(score: float, y: float, cut: float, classes: bool) -> float:
    """How far a score is off. Of two classes, one above `cut` says the second."""
    return (np.float64(score > cut) if classes else score) - y


@kernel
def _member_error(said: Floats, picks: Array, y: Floats, weight: Floats, classes: bool) -> float:
    loss, total = _member_losses(said, picks, y, weight, classes)
    return loss / total if classes else math.sqrt(loss / total)


@reordered
def _member_losses(
    said: Floats, picks: Array, y: Floats, weight: Floats, classes: bool
) -> tuple[float, float]:
    loss = total = 0.0
    for row in range(len(y)):
        miss = said[picks[row]] - y[row]
        loss += weight[row] * (min(miss * miss, 1.0) if classes else miss * miss)
        total += weight[row]
    return loss, total


class Standing(NamedTuple):
    error: float  # weighted, and NaN with no weight
    lead: float  # the mean by which the true class's score is ahead


def standing(sums: Floats, data: Data, weight: Floats, cut: float = 0.0) -> Standing:
    if len(sums) == 1:
        return Standing(*_single_standing(sums[0], data.target, weight, cut, data.n_classes > 0))
    return Standing(*_class_standing(sums, data.target, weight, np.empty((2, _BLOCK_ROWS))))


@kernel
def _single_standing(
    scores: Floats, y: Floats, weight: Floats, cut: float, classes: bool
) -> tuple[float, float]:
    loss, lead, total = _single_totals(scores, y, weight, cut, classes)
    return loss / total if classes else math.sqrt(loss / total), lead / total


@reordered
def _single_totals(
    scores: Floats, y: Floats, weight: Floats, cut: float, classes: bool
) -> tuple[float, float, float]:
    loss = lead = total = 0.0
    for row in range(len(y)):
        miss = miss_of(scores[row], y[row], cut, classes)
        loss += weight[row] * miss * miss
        lead += weight[row] * (2 * y[row] - 1) * (scores[row] - cut)
        total += weight[row]
    return loss, lead, total


@kernel
def _class_standing(sums: Floats, y: Floats, weight: Floats, room: Floats) -> tuple[float, float]:
    wrong = lead = total = 0.0
    for start in range(0, len(y), _BLOCK_ROWS):
        classes = y[start : start + _BLOCK_ROWS]
        _find_rivals(sums, start, classes, room[0], room[1])
        for i in range(len(classes)):
            row = unsigned(start + i)
            ahead = sums[unsigned(int(classes[i])), row] - room[0, i]
            wrong += weight[row] * ((ahead < 0) | ((ahead == 0) & (room[1, i] < classes[i])))
            lead += weight[row] * ahead
            total += weight[row]
    return wrong / total, lead / total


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
