"""Converting gradients and weights to the fixed-point integers that histograms add up."""

import math

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.decorators import helper, reordered
from ensembles.trees.structures import TIE

_SUM_BITS = 61  # leaves room in an int64 for the sign and for rounding each row up
_MAX_HESSIAN_BITS = 51  # above the count bits; see `quantize_hessian`
_MANTISSA = 2**52 - 1


@helper
def class_scale(weight: Floats, count_bits: int) -> float:
    """What a weight of 1 becomes."""
    return _hessian_scale(_absolute_sum(weight), count_bits)


@helper
def set_class_stats(
    stats: Array, classes: Array, weight: Floats, scale: float, count_bits: int, by_class: bool
) -> None:
    for row in range(len(weight)):
        hessian, label = quantize_hessian(weight[row], scale, count_bits), classes[row]
        stats[2 * row] = label if by_class or not label else hessian
        stats[2 * row + 1] = hessian


@helper
def set_mean_stats(
    stats: Array, offsets: Floats, weight: Floats, count_bits: int
) -> tuple[float, float]:
    """Write each row's stats for squared error, and return the scales of gradients and hessians."""
    gradient_scale = _scale(_weighted_absolute_sum(offsets, weight), _SUM_BITS)
    scale = class_scale(weight, count_bits)
    for row in range(len(offsets)):
        stats[2 * row] = int(offsets[row] * weight[row] * gradient_scale)
        stats[2 * row + 1] = quantize_hessian(weight[row], scale, count_bits)
    return gradient_scale, scale


@helper
def newton_scales(stats: Array, count_bits: int) -> tuple[float, float]:
    """The scales of gradients and hessians, from stats that still hold floats."""
    gradient_size, hessian_size = _absolute_pair_sums(stats.view(np.float64))
    return _scale(gradient_size, _SUM_BITS), _hessian_scale(hessian_size, count_bits)


@helper
def quantize_in_place(stats: Array, state: Record, count_bits: int) -> tuple[int, int]:
    """Replace the floats in `stats` by fixed point, and return the sums."""
    gradient_scale, scale, gradient_sum, hessian_sum = (
        state.gradient_scale,
        state.hessian_scale,
        0,
        0,
    )
    for row in range(len(stats) // 2):
        gradient = int(np.int64(stats[2 * row]).view(np.float64) * gradient_scale)
        hessian = quantize_hessian(np.int64(stats[2 * row + 1]).view(np.float64), scale, count_bits)
        stats[2 * row], stats[2 * row + 1] = gradient, hessian
        gradient_sum, hessian_sum = gradient_sum + gradient, hessian_sum + hessian
    return gradient_sum, hessian_sum


@helper
def have_equal_steps(node: Record, rows: Array, stats: Array, count_bits: int) -> bool:
    """Whether each row's gradient / hessian is the node's, but for rounding, so no split gains."""
    step, mean_hessian = node.gradient / node.hessian, node.hessian / (node.stop - node.start)
    rounding = 1 + abs(step) * (2 << count_bits)
    growth = rounding / mean_hessian + abs(step) * TIE  # the node's own step is rounded too
    for row in rows[node.start : node.stop]:
        gradient, hessian = stats[2 * row], stats[2 * row + 1]
        if abs(gradient - step * hessian) > rounding + growth * hessian:
            return False
    return True


@helper
def quantize_hessian(weight: float, scale: float, count_bits: int) -> int:
    units = max(np.ceil(weight * (scale / (1 << count_bits))), 1.0)
    # Adding 2^52 leaves a whole number in the mantissa. AVX2 has no vector conversion to int64.
    return int((np.float64(units + 2.0**52).view(np.int64) & _MANTISSA) << count_bits) + 1


@helper
def _hessian_scale(size: float, count_bits: int) -> float:
    return _scale(size, min(_SUM_BITS - count_bits, _MAX_HESSIAN_BITS)) * (1 << count_bits)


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
def _absolute_pair_sums(pairs: Floats) -> tuple[float, float]:
    first = second = 0.0
    for row in range(len(pairs) // 2):
        first, second = first + abs(pairs[2 * row]), second + abs(pairs[2 * row + 1])
    return first, second


@reordered
def _weighted_absolute_sum(values: Floats, weight: Floats) -> float:
    total = 0.0
    for row in range(len(values)):
        total += abs(values[row]) * weight[row]
    return total
