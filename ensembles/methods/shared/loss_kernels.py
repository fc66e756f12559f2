"""The common losses, each in one pass over the rows.

They write each row's negative gradient and hessian side by side to `derivatives`, and return
weighted sums: of the wrong rows, if there are classes, and of the loss.
"""

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.jit.decorators import helper, kernel, reordered, reordered_kernel
from ensembles.jit.elementary import bounded_exp, positive_log

MIN_PROBABILITY = 1e-15
_MAX_LOG_ODDS = 100.0
_BLOCK_ROWS = 256
_FACTORS_PER_LOG = 8


@reordered_kernel
def squared_error(scores: Floats, y: Floats, weight: Floats, derivatives: Floats) -> float:
    total = 0.0
    for row in range(len(y)):
        residual, own_weight = y[row] - scores[row], weight[row]
        derivatives[2 * row], derivatives[2 * row + 1] = own_weight * residual, own_weight
        total += own_weight * residual * residual
    return total


@reordered_kernel
def deviance(
    scores: Floats,
    offset: Floats,
    y: Floats,
    at_best: Floats,
    weight: Floats,
    error_weight: Floats,
    power: float,
    scale: float,
    derivatives: Floats,
) -> tuple[float, float]:
    """The sums of the squared error and of `TweedieDeviance`. `scale` is for the derivatives."""
    # The limits at the powers 1 and 2 swap a term of the likelihood for one in the log of the mean.
    of_observed = 0.0 if power == 1 else 1 / (power - 1)
    of_expected = 0.0 if power == 2 else 1 / (2 - power)
    is_poisson, is_gamma, squares, total = np.float64(power == 1), np.float64(power == 2), 0.0, 0.0
    for row in range(len(y)):
        log_mean, target, own_weight = scores[row] + offset[row], y[row], weight[row]
        mean, factor = bounded_exp(log_mean), bounded_exp((1 - power) * log_mean)
        observed, expected = target * factor, mean * factor
        loss = of_observed * observed + of_expected * expected - at_best[row]
        total += own_weight * (loss + (is_gamma - is_poisson * target) * log_mean)
        squares += error_weight[row] * (mean - target) ** 2
        curvature = (power - 1) * observed + (2 - power) * expected
        derivatives[2 * row] = own_weight * scale * (observed - expected)
        derivatives[2 * row + 1] = own_weight * scale * curvature
    return squares, 2 * total


@reordered_kernel
def total_of_means(scores: Floats, offset: Floats, weight: Floats) -> float:
    total = 0.0
    for row in range(len(scores)):
        total += weight[row] * bounded_exp(scores[row] + offset[row])
    return total


def logistic(scores: Floats, y: Ints, weight: Floats, derivatives: Floats) -> tuple[float, float]:
    return _logistic(scores, y, weight, derivatives, np.empty(_BLOCK_ROWS))


@kernel
def _logistic(
    scores: Floats, y: Ints, weight: Floats, derivatives: Floats, buffer: Floats
) -> tuple[float, float]:
    """Three short loops overlap more rows in the CPU than one long chain of operations would."""
    wrong = loss = 0.0
    for start in range(0, len(y), _BLOCK_ROWS):
        classes, weights, own_scores = (
            y[start : start + _BLOCK_ROWS],
            weight[start:],
            scores[start:],
        )
        for i in range(len(classes)):
            against = -own_scores[i] if classes[i] else own_scores[i]
            buffer[i] = bounded_exp(min(max(against, -_MAX_LOG_ODDS), _MAX_LOG_ODDS))
        wrong += _logistic_derivatives(
            own_scores, classes, weights, buffer, derivatives[2 * start :]
        )
        loss += _log_loss(buffer[: len(classes)], weights)
    return wrong, loss


@reordered
def _logistic_derivatives(
    scores: Floats, classes: Ints, weights: Floats, buffer: Floats, derivatives: Floats
) -> float:
    """`buffer` has the odds against each row's own class, and is left with its probability."""
    wrong = 0.0
    for i in range(len(classes)):
        odds_against, weight, is_second = buffer[i], weights[i], classes[i] != 0
        own = 1 / (1 + odds_against)
        buffer[i] = max(own, MIN_PROBABILITY)
        other = weight * odds_against * own
        derivatives[2 * i], derivatives[2 * i + 1] = other if is_second else -other, own * other
        wrong += weight if (scores[i] > 0) != is_second else 0.0
    return wrong


@reordered
def _log_loss(probabilities: Floats, weights: Floats) -> float:
    """Rows of equal weight share the logarithm of their product, which cannot underflow."""
    n_rows, n_unequal, loss = len(probabilities), 0, 0.0
    for i in range(n_rows):
        n_unequal += weights[i] != weights[0]
    if n_rows == _BLOCK_ROWS and not n_unequal:
        n_rows = _BLOCK_ROWS // _FACTORS_PER_LOG
        for i in range(_BLOCK_ROWS // _FACTORS_PER_LOG):
            product = 1.0
            for factor in range(_FACTORS_PER_LOG):
                product *= probabilities[i + factor * (_BLOCK_ROWS // _FACTORS_PER_LOG)]
            probabilities[i] = product
    for i in range(n_rows):
        loss -= weights[i] * positive_log(probabilities[i])
    return loss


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
        wrong += _normalize(classes, weights, predicted, own_odds, totals)
        loss += _log_loss(own_odds[: len(classes)], weights)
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
        score, before = scores[i], highest[i]
        # Storing a plain choice of the old value becomes a masked store, which is slow on AMD.
        predicted[i] += label - predicted[i] if score > before else 0.0
        highest[i] = max(before, score) + 0.0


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
def _normalize(
    classes: Ints, weights: Floats, predicted: Floats, own_odds: Floats, totals: Floats
) -> float:
    """Invert `totals`, make `own_odds` probabilities, and return the weight of the wrong rows."""
    wrong = 0.0
    for i in range(len(classes)):
        totals[i] = share = 1 / totals[i]
        own_odds[i] = max(own_odds[i] * share, MIN_PROBABILITY)
        wrong += weights[i] * np.float64(np.int32(predicted[i]) != classes[i])
    return wrong


@reordered_kernel
def weighted_sum(values: Floats, weight: Floats) -> float:
    """Unlike BLAS, it wakes no threads, whose number would change the last bits."""
    total = 0.0
    for i in range(len(values)):
        total += values[i] * weight[i]
    return total
