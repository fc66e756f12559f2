"""Weights and gradients to the integers that histograms add up. See `layout`."""

import math

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.compiled import helper, kernel, reordered
from ensembles.intrinsics import add_pair, prefetch_to_write

_SUM_BITS = 61  # leaves room in an int64 for the sign and for rounding each row up


@kernel
def set_class_stats(
    stats: Array, classes: Floats, weight: Floats, count_bits: int, by_class: bool
) -> float:
    """Returns the mass of a unit of weight."""
    scale = _scale(weight, _SUM_BITS - count_bits)
    for row in range(len(weight)):
        mass = _mass(weight[row] * scale, count_bits)
        stats[2 * row] = int(classes[row]) * (1 if by_class else mass)
        stats[2 * row + 1] = mass
    return scale * (1 << count_bits)


@kernel
def amend_class_stats(
    stats: Array, classes: Floats, weight: Floats, count_bits: int, changes: Array, changed: Array
) -> tuple[float, int]:
    """`set_class_stats` for two classes, which also lists the rows that changed, and by how much.

    AdaBoost raises the weights of wrong rows and leaves the others, so a stump's histograms are
    the last stump's plus the changes of under half the rows. `classes` must be as they were.
    """
    scale = _scale(weight, _SUM_BITS - count_bits)
    count = 0
    for row in range(len(weight)):
        mass = _mass(weight[row] * scale, count_bits)
        change = mass - stats[2 * row + 1]
        own_change = change * int(classes[row])
        add_pair(stats, 2 * row, own_change, change)
        changes[np.uint64(2 * count)], changes[np.uint64(2 * count + 1)] = own_change, change
        changed[np.uint64(count)] = row
        # Another core read these last round, and is slow to give them up.
        prefetch_to_write(changes, 2 * count + 1024)
        prefetch_to_write(changed, count + 512)
        count += change != 0
    return scale * (1 << count_bits), count


@kernel
def set_gradient_stats(
    stats: Array, gradient: Floats, hessian: Floats, count_bits: int
) -> tuple[float, float]:
    """Returns what a unit of gradient and a unit of hessian have become."""
    gradient_scale = _scale(gradient, _SUM_BITS)
    scale = _scale(hessian, _SUM_BITS - count_bits)
    for row in range(len(gradient)):
        stats[2 * row] = int(gradient[row] * gradient_scale)
        stats[2 * row + 1] = _mass(hessian[row] * scale, count_bits)
    return gradient_scale, scale * (1 << count_bits)


@helper
def _mass(scaled_weight: float, count_bits: int) -> int:
    return (max(int(np.ceil(scaled_weight)), 1) << count_bits) + 1


@helper
def _scale(values: Floats, bits: int) -> float:
    """The power of two that makes the sum of the sizes nearly fill so many bits."""
    return math.ldexp(1.0, min(bits - math.frexp(sum_of_sizes(values))[1], 900))


@reordered
def sum_of_sizes(values: Floats) -> float:
    total = 0.0
    for row in range(len(values)):
        total += abs(values[row])
    return total
