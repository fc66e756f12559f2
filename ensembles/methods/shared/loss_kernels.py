"""The common losses, each in one pass over the rows.

They write each row's negative gradient and hessian side by side to `derivatives`, and return
weighted sums: of the wrong rows, if there are classes, and of the loss.
"""

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.jit.decorators import helper, kernel, reordered
from ensembles.jit.elementary import bounded_exp, positive_log

MIN_PROBABILITY = 1e-15
_MAX_LOG_ODDS = 100.0
_BLOCK_ROWS = 256


@kernel
def squared_error(scores: Floats, y: Floats, weight: Floats, derivatives: Floats) -> float:
    return _squared_error(scores, y, weight, derivatives)


@reordered
def _squared_error(scores: Floats, y: Floats, weight: Floats, derivatives: Floats) -> float:
    total = 0.0
    for row in range(len(y)):
        residual, own_weight = y[row] - scores[row], weight[row]
        derivatives[2 * row], derivatives[2 * row + 1] = own_weight * residual, own_weight
        total += own_weight * residual * residual
    return total


@kernel
def logistic(scores: Floats, y: Ints, weight: Floats, derivatives: Floats) -> tuple[float, float]:
    return _logistic(scores, y, weight, derivatives)


@reordered
def _logistic(scores: Floats, y: Ints, weight: Floats, derivatives: Floats) -> tuple[float, float]:
    wrong = loss = 0.0
    for row in range(len(y)):
        score, own_weight, is_second = scores[row], weight[row], y[row] != 0
        sign = 1.0 if is_second else -1.0
        odds_against = bounded_exp(min(max(-sign * score, -_MAX_LOG_ODDS), _MAX_LOG_ODDS))
        own = 1 / (1 + odds_against)
        other = own_weight * odds_against * own
        derivatives[2 * row], derivatives[2 * row + 1] = sign * other, own * other
        wrong += own_weight if (score > 0) != is_second else 0.0
        loss -= own_weight * positive_log(max(own, MIN_PROBABILITY))
    return wrong, loss


def softmax(
    scores: Floats, y: Ints, weight: Floats, start: int, stop: int, derivatives: Floats
) -> tuple[float, float]:
    """For the rows from `start` to `stop`. `scores` and `derivatives` have a row for each class."""
    odds, by_row = np.empty((len(scores), _BLOCK_ROWS)), np.empty((4, _BLOCK_ROWS))
    return _softmax(scores, y[:stop], weight, start, derivatives, odds, by_row)


@kernel
def _softmax(
    scores: Floats,
    y: Ints,
    weight: Floats,
    first: int,
    derivatives: Floats,
    odds: Floats,
    by_row: Floats,
) -> tuple[float, float]:
    """Each step runs over a block of rows for one class at a time, so that it vectorises."""
    highest, predicted, totals, own_odds = by_row[0], by_row[1], by_row[2], by_row[3]
    # Moving all classes at once goes further than each one's own step allows for (Friedman 2001).
    damping, wrong, loss = len(scores) / (len(scores) - 1), 0.0, 0.0
    for start in range(first, len(y), _BLOCK_ROWS):
        classes, weights = y[start : start + _BLOCK_ROWS], weight[start:]
        for i in range(len(classes)):
            highest[i], predicted[i], totals[i], own_odds[i] = -np.inf, 0.0, 0.0, 0.0
        for label in range(len(scores)):
            _keep_highest(scores[label, start:][: len(classes)], label, highest, predicted)
        for label in range(len(scores)):
            _add_odds(scores[label, start:], label, classes, highest, odds[label], totals, own_odds)
        sums = _sum_losses(classes, weights, predicted, own_odds, totals)
        wrong, loss = wrong + sums[0], loss + sums[1]
        for label in range(len(scores)):
            pairs, class_odds = derivatives[label, 2 * start :], odds[label]
            for i in range(len(classes)):
                probability, own_weight = class_odds[i] * totals[i], weights[i]
                residual = (1.0 if classes[i] == label else 0.0) - probability
                pairs[2 * i] = own_weight * residual
                pairs[2 * i + 1] = own_weight * probability * (1 - probability) * damping
    return wrong, loss


@helper
def _keep_highest(scores: Floats, label: int, highest: Floats, predicted: Floats) -> None:
    for i in range(len(scores)):
        # With a choice in place of this product, LLVM would use masked stores, slow on AMD.
        predicted[i] = max(predicted[i], label * np.float64(scores[i] > highest[i]))
        highest[i] = max(highest[i], scores[i])


@helper
def _add_odds(
    scores: Floats,
    label: int,
    classes: Ints,
    highest: Floats,
    odds: Floats,
    totals: Floats,
    own_odds: Floats,
) -> None:
    for i in range(len(classes)):
        odds[i] = value = bounded_exp(scores[i] - highest[i])
        totals[i] += value
        own_odds[i] += value if classes[i] == label else 0.0


@reordered
def _sum_losses(
    classes: Ints, weights: Floats, predicted: Floats, own_odds: Floats, totals: Floats
) -> tuple[float, float]:
    """It also replaces `totals` by their reciprocals."""
    wrong = loss = 0.0
    for i in range(len(classes)):
        totals[i] = share = 1 / totals[i]
        wrong += weights[i] * np.float64(np.int32(predicted[i]) != classes[i])
        loss -= weights[i] * positive_log(max(own_odds[i] * share, MIN_PROBABILITY))
    return wrong, loss


@kernel
def weighted_sum(values: Floats, weight: Floats) -> float:
    return _dot(values, weight)


@reordered
def _dot(first: Floats, second: Floats) -> float:
    """Unlike BLAS, it wakes no threads, whose number would change the last bits."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total
