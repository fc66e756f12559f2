"""An ensemble's running scores on the rows that it trains on, as `sums` [width, row]."""

import math
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.jit.decorators import helper, kernel, reordered, unsigned

_BLOCK_ROWS = 1024


class MemberOutputs(NamedTuple):
    """One member's output for each row: row i gets `values[value_index[i]]`."""

    values: Floats  # [value, width]
    value_index: Array  # uint32 [row]
    n_one_hot: int = 0  # the first values, this many, are the rows of an identity matrix

    def add_to(self, sums: Floats, vote: float) -> None:
        _add_outputs(sums, *self, vote)

    def labels(self, data: Data, threshold: float) -> Floats:
        """What each row of values predicts. Of two classes, one above `threshold` is the second."""
        if not data.n_classes:
            return self.values.ravel()
        predicted = (
            self.values.argmax(axis=1) if data.n_classes > 2 else self.values[:, 0] > threshold
        )
        labels: Floats = predicted.astype(np.float64)
        return labels

    def error(self, data: Data, weight: Floats, threshold: float) -> float:
        """The member's own weighted error, or NaN with no weight."""
        labels = self.labels(data, threshold)
        if data.n_classes:
            return _wrong_share(labels.astype(np.int64), self.value_index, data.y, weight)
        return _member_rmse(labels, self.value_index, data.target, weight)


@kernel
def _add_outputs(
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
def residual_of(score: float, y: float, threshold: float, classes: bool) -> float:
    """The prediction less the target. Of two classes, a score above `threshold` is the second."""
    return (np.float64(score > threshold) if classes else score) - y


@kernel
def _wrong_share(predicted: Array, value_index: Array, y: Array, weight: Floats) -> float:
    if len(predicted) == 2:  # each of these calls is compiled for its own constant
        return _mean_wrong(predicted, value_index, y, weight, True)
    return _mean_wrong(predicted, value_index, y, weight, False)


@reordered
def _mean_wrong(
    predicted: Array, value_index: Array, y: Array, weight: Floats, has_two_values: bool
) -> float:
    first, last, wrong, total = predicted[0], predicted[-1], 0.0, 0.0
    for row in range(len(y)):
        at = value_index[row]  # a choice vectorises, and a look-up does not
        label = (last if at else first) if has_two_values else predicted[at]
        wrong, total = wrong + weight[row] * np.float64(label != y[row]), total + weight[row]
    return wrong / total


@kernel
def _member_rmse(predicted: Floats, value_index: Array, y: Floats, weight: Floats) -> float:
    return math.sqrt(_mean_square(predicted, value_index, y, weight))


@reordered
def _mean_square(predicted: Floats, value_index: Array, y: Floats, weight: Floats) -> float:
    loss = total = 0.0
    for row in range(len(y)):
        residual = predicted[value_index[row]] - y[row]
        loss, total = loss + weight[row] * residual * residual, total + weight[row]
    return loss / total


class ErrorAndMargin(NamedTuple):
    error: float  # weighted, and NaN with no weight
    margin: float  # the mean of the true class's score less the highest other one


def error_and_margin(
    sums: Floats, data: Data, weight: Floats, threshold: float = 0.0
) -> ErrorAndMargin:
    if len(sums) == 1:
        return ErrorAndMargin(
            *_single_error_and_margin(sums[0], data.target, weight, threshold, data.n_classes > 0)
        )
    return ErrorAndMargin(
        *_multiclass_error_and_margin(sums, data.target, weight, np.empty((2, _BLOCK_ROWS)))
    )


@kernel
def _single_error_and_margin(
    scores: Floats, y: Floats, weight: Floats, threshold: float, classes: bool
) -> tuple[float, float]:
    loss, margin, total = _single_totals(scores, y, weight, threshold, classes)
    return loss / total if classes else math.sqrt(loss / total), margin / total


@reordered
def _single_totals(
    scores: Floats, y: Floats, weight: Floats, threshold: float, classes: bool
) -> tuple[float, float, float]:
    loss = margin = total = 0.0
    for row in range(len(y)):
        residual = residual_of(scores[row], y[row], threshold, classes)
        loss += weight[row] * residual * residual
        margin += weight[row] * (2 * y[row] - 1) * (scores[row] - threshold)
        total += weight[row]
    return loss, margin, total


@kernel
def _multiclass_error_and_margin(
    sums: Floats, y: Floats, weight: Floats, scratch: Floats
) -> tuple[float, float]:
    wrong = margin = total = 0.0
    for start in range(0, len(y), _BLOCK_ROWS):
        classes = y[start : start + _BLOCK_ROWS]
        _best_wrong_classes(sums, start, classes, scratch[0], scratch[1])
        for i in range(len(classes)):
            row = unsigned(start + i)
            row_margin = sums[unsigned(int(classes[i])), row] - scratch[0, i]
            wrong += weight[row] * (
                (row_margin < 0) | ((row_margin == 0) & (scratch[1, i] < classes[i]))
            )
            margin += weight[row] * row_margin
            total += weight[row]
    return wrong / total, margin / total


@helper
def _best_wrong_classes(
    sums: Floats, start: int, classes: Floats, best: Floats, best_labels: Floats
) -> None:
    """Each row's best wrong class and its score, a class at a time so that it vectorises."""
    for i in range(len(classes)):
        best[i] = -np.inf
    for label in range(len(sums)):
        scores = sums[label, start:]
        for i in range(len(classes)):
            score, highest, best_label = scores[i], best[i], best_labels[i]
            is_better = (score > highest) & (classes[i] != label)
            best[i], best_labels[i] = (score, float(label)) if is_better else (highest, best_label)
