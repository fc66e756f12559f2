"""Converting gradients and weights to the fixed-point integers that histograms add up."""

import math

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, reordered, unsigned

_SUM_BITS = 61  # leaves room in an int64 for the sign and for rounding each row up
_BLOCK_ROWS = 512


@helper
def set_class_stats(
    stats: Array, classes: Floats, weight: Floats, count_bits: int, by_class: bool
) -> float:
    """Write each row's stats, and return the scale: what a weight of 1 has become."""
    scale = _scale(_absolute_sum(weight), _SUM_BITS - count_bits)
    for row in range(len(weight)):
        hessian = _quantize_hessian(weight[row] * scale, count_bits)
        stats[2 * row] = int(classes[row]) * (1 if by_class else hessian)
        stats[2 * row + 1] = hessian
    return scale * (1 << count_bits)


@helper
def update_class_stats(
    stats: Array, classes: Floats, weight: Floats, count_bits: int, changes: Array, changed: Array
) -> tuple[float, int]:
    """`set_class_stats` for two classes, which also lists the rows that changed, and by how much.

    AdaBoost raises the weights of misclassified rows and leaves the others. So a stump's histograms
    are the last stump's plus the changes of under half the rows. `classes` must not have changed.
    """
    scale = _scale(_absolute_sum(weight), _SUM_BITS - count_bits)
    count = 0
    for start in range(0, len(weight), _BLOCK_ROWS):
        weights, labels = weight[start : start + _BLOCK_ROWS], classes[start:]
        old, new = stats[2 * start :], changes[2 * count :]
        for i in range(len(weights)):
            hessian, label = _quantize_hessian(weights[i] * scale, count_bits), int(labels[i])
            change = hessian - old[2 * i + 1]
            old[2 * i], old[2 * i + 1] = hessian * label, hessian
            new[2 * i], new[2 * i + 1] = change * label, change
        # Dropping the unchanged rows in a second loop lets the first use vectors.
        for i in range(len(weights)):
            pair, place = (new[2 * i], new[2 * i + 1]), unsigned(count)
            changes[place + place], changes[place + place + unsigned(1)] = pair
            changed[place] = start + i
            count += pair[1] != 0
    return scale * (1 << count_bits), count


@helper
def set_gradient_stats(
    stats: Array, gradient: Floats, hessian: Floats, is_weighted: bool, count_bits: int
) -> tuple[float, float]:
    """Write each row's stats, and return the scales of gradients and of hessians.

    Unless `is_weighted`, each gradient is first multiplied by its row's hessian.
    """
    size = _absolute_sum(gradient) if is_weighted else _weighted_absolute_sum(gradient, hessian)
    gradient_scale = _scale(size, _SUM_BITS)
    scale = _scale(_absolute_sum(hessian), _SUM_BITS - count_bits)
    for row in range(len(gradient)):
        weighted = gradient[row] * (1.0 if is_weighted else hessian[row])
        stats[2 * row] = int(weighted * gradient_scale)
        stats[2 * row + 1] = _quantize_hessian(hessian[row] * scale, count_bits)
    return gradient_scale, scale * (1 << count_bits)


@helper
def _quantize_hessian(scaled_weight: float, count_bits: int) -> int:
    return (max(int(np.ceil(scaled_weight)), 1) << count_bits) + 1


@helper
def _scale(size: float, bits: int) -> float:
    """The power of two that makes `size` nearly fill `bits` bits."""
    return math.ldexp(1.0, min(bits - math.frexp(size)[1], 900))


@reordered
def _absolute_sum(values: Floats) -> float:
    total = 0.0
    for row in range(len(values)):
        total += abs(values[row])
    return total


@reordered
def _weighted_absolute_sum(values: Floats, weight: Floats) -> float:
    total = 0.0
    for row in range(len(values)):
        total += abs(values[row]) * weight[row]
    return total
