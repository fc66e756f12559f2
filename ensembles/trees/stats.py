"""Weights and gradients to the integers that histograms add up. See `layout`."""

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
    """Returns the mass of a unit of weight."""
    scale = _scale(_sum_of_sizes(weight), _SUM_BITS - count_bits)
    for row in range(len(weight)):
        mass = _mass(weight[row] * scale, count_bits)
        stats[2 * row] = int(classes[row]) * (1 if by_class else mass)
        stats[2 * row + 1] = mass
    return scale * (1 << count_bits)


@helper
def amend_class_stats(
    stats: Array, classes: Floats, weight: Floats, count_bits: int, changes: Array, changed: Array
) -> tuple[float, int]:
    """`set_class_stats` for two classes, which also lists the rows that changed, and by how much.

    AdaBoost raises the weights of wrong rows and leaves the others, so a stump's histograms are
    the last stump's plus the changes of under half the rows. `classes` must be as they were.
    """
    scale = _scale(_sum_of_sizes(weight), _SUM_BITS - count_bits)
    count = 0
    for start in range(0, len(weight), _BLOCK_ROWS):
        own, own_classes = weight[start : start + _BLOCK_ROWS], classes[start:]
        old, new = stats[2 * start :], changes[2 * count :]
        for i in range(len(own)):
            mass, label = _mass(own[i] * scale, count_bits), int(own_classes[i])
            change = mass - old[2 * i + 1]
            old[2 * i], old[2 * i + 1] = mass * label, mass
            new[2 * i], new[2 * i + 1] = change * label, change
        # Dropping the unchanged rows in a second loop lets the first use vectors.
        for i in range(len(own)):
            pair, place = (new[2 * i], new[2 * i + 1]), unsigned(count)
            changes[place + place], changes[place + place + unsigned(1)] = pair
            changed[place] = start + i
            count += pair[1] != 0
    return scale * (1 << count_bits), count


@helper
def set_gradient_stats(
    stats: Array, gradient: Floats, hessian: Floats, is_weighted: bool, count_bits: int
) -> tuple[float, float]:
    """Returns what a unit of gradient and a unit of hessian have become.

    A gradient that is not weighted yet gets its row's hessian as a factor.
    """
    size = _sum_of_sizes(gradient) if is_weighted else _weighted_sizes(gradient, hessian)
    gradient_scale = _scale(size, _SUM_BITS)
    scale = _scale(_sum_of_sizes(hessian), _SUM_BITS - count_bits)
    for row in range(len(gradient)):
        own = gradient[row] * (1.0 if is_weighted else hessian[row])
        stats[2 * row] = int(own * gradient_scale)
        stats[2 * row + 1] = _mass(hessian[row] * scale, count_bits)
    return gradient_scale, scale * (1 << count_bits)


@helper
def _mass(scaled_weight: float, count_bits: int) -> int:
    return (max(int(np.ceil(scaled_weight)), 1) << count_bits) + 1


@helper
def _scale(size: float, bits: int) -> float:
    """The power of two that makes a sum of sizes nearly fill so many bits."""
    return math.ldexp(1.0, min(bits - math.frexp(size)[1], 900))


@reordered
def _sum_of_sizes(values: Floats) -> float:
    total = 0.0
    for row in range(len(values)):
        total += abs(values[row])
    return total


@reordered
def _weighted_sizes(values: Floats, weight: Floats) -> float:
    total = 0.0
    for row in range(len(values)):
        total += abs(values[row]) * weight[row]
    return total
