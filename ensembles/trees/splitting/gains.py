"""The gain of a split after each bin of a histogram, eight bins at a time.

Cumulative sums over the bins give each split's left side, and the node's sums minus those give its
right side. An empty bin repeats the split before it, which costs less than skipping it would.
"""

import math

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, routine, unsigned
from ensembles.jit.intrinsics import element
from ensembles.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    as_floats,
    broadcast,
    broadcast_last,
    highest_of,
    load,
    load_pairs,
    prefix_sums,
    store,
    where,
)
from ensembles.trees.splitting.monotone import constrain_gains
from ensembles.trees.structures import NO_GAIN, TIE, NodeSums, Scratch


@helper
def first_threshold(candidate: Record, missing_right: int) -> int:
    """Where a candidate's thresholds start in the scratch buffers of sums and gains."""
    return int(2 * candidate.first_bin + missing_right * candidate.n_bins)


@helper
def score_thresholds(
    histogram: Array,
    candidate: Record,
    missing_right: int,
    totals: NodeSums,
    params: Record,
    scratch: Scratch,
) -> float:
    """Write each threshold's left sums and gain to `scratch`, and return the highest gain.

    A split that the parameters forbid has NO_GAIN.
    """
    out, missing = first_threshold(candidate, missing_right), 0
    if candidate.has_missing:
        missing = bin_hessian(histogram, candidate, 0, totals)
    if totals.by_class:
        _add_up_classes(histogram, candidate, missing_right, missing, totals, params, scratch)
    else:
        _add_up_pairs(histogram, candidate, missing_right, missing, scratch)
    # Missing against all other values is one split, counted in the scan that sends them right.
    min_rows = max(params.min_rows, 1 + (missing & params.count_mask) * (1 - missing_right))
    limits, l2, highest = limits_of(min_rows, totals, params), params.scaled_l2, broadcast(NO_GAIN)
    for place in range(out, out + candidate.n_bins, VECTOR_WIDTH):
        hessian = load(scratch.left_hessian, place)
        if totals.by_class:
            gains = load(scratch.gains, place)
        else:
            gains = pair_gains(load(scratch.left_gradient, place), hessian, totals, l2)
        gains = allowed_gains(gains, hessian, limits)
        store(scratch.gains, place, gains)
        highest = where(gains > highest, gains, highest)
    best = float(highest_of(highest))
    if params.is_monotone:
        direction = scratch.directions[candidate.column]
        free = totals.hessian - missing * missing_right
        best = constrain_gains(out, out + candidate.n_bins, direction, free, totals, l2, scratch)
    return best if best >= 0 else NO_GAIN


@helper
def limits_of(min_rows: int, totals: NodeSums, params: Record) -> tuple[int, ...]:
    """The limits on a left child as plain values, which stay in registers across stores."""
    max_rows = (totals.hessian & params.count_mask) - params.min_rows
    max_hessian = totals.hessian - params.scaled_min_hessian
    return params.count_mask, min_rows, max_rows, params.scaled_min_hessian, max_hessian


@helper
def allowed_gains(gains: Vector, left: Vector, limits: tuple[int, ...]) -> Vector:
    count_mask, min_rows, max_rows, min_hessian, max_hessian = limits
    rows = left & count_mask
    # Each term is negative within its limit: x ^ -1 is -x - 1. AVX2 is slow to join comparisons.
    has_rows = ((rows ^ -1) + min_rows) & (rows - (max_rows + 1))
    has_weight = ((left ^ -1) + min_hessian) & (left - (max_hessian + 1))
    return where(has_rows & has_weight < 0, gains, NO_GAIN)


@helper
def _add_up_pairs(
    histogram: Array, candidate: Record, missing_right: int, missing: int, scratch: Scratch
) -> None:
    start, out = 2 * candidate.first_bin, first_threshold(candidate, missing_right)
    gradient = broadcast(-histogram[unsigned(start)] * missing_right)
    hessian = broadcast(-missing * missing_right)
    for place in range(0, candidate.n_bins, VECTOR_WIDTH):
        gradients, hessians = load_pairs(histogram, start + 2 * place)
        gradients, hessians = prefix_sums(gradients), prefix_sums(hessians)
        store(scratch.left_gradient, out + place, gradient + gradients)
        store(scratch.left_hessian, out + place, hessian + hessians)
        gradient, hessian = gradient + broadcast_last(gradients), hessian + broadcast_last(hessians)


@helper
def pair_gains(gradient: Vector, hessian: Vector, totals: NodeSums, l2: float) -> Vector:
    """The gain gl^2/hl + gr^2/hr - g^2/h, from the sums of gradients and hessians on each side.

    Written as one fraction, it neither cancels large terms nor divides twice.
    """
    left, right = as_floats(hessian) + l2, as_floats(broadcast(totals.hessian) - hessian) + l2
    contrast = as_floats(gradient) * right + as_floats(gradient - totals.gradient) * left
    return contrast * contrast * totals.gain_scale / (left * right) - totals.l2_offset


@helper
def may_gain(
    histogram: Array, n_codes: int, least: float, totals: NodeSums, params: Record
) -> bool:
    """False if no threshold of a numeric column with no missing values has a gain of `least`.

    It is `pair_gains` a bin at a time, which for a few bins is far quicker than scoring them.
    """
    count_mask, min_rows, max_rows, _, _ = limits_of(params.min_rows, totals, params)
    needed, l2 = (least + totals.l2_offset) * (1 - TIE), params.scaled_l2
    gradient, hessian, is_reached = 0, 0, False
    for code in range(1, n_codes - 1):
        gradient += element(histogram, 2 * code)
        hessian += element(histogram, 2 * code + 1)
        left, right, rows = hessian + l2, totals.hessian - hessian + l2, hessian & count_mask
        contrast = gradient * right + (gradient - totals.gradient) * left
        is_allowed = (rows >= min_rows) & (rows <= max_rows)
        is_reached |= is_allowed & (contrast**2 * totals.gain_scale >= needed * left * right)
    return is_reached


@helper
def _add_up_classes(
    histogram: Array,
    candidate: Record,
    missing_right: int,
    missing: int,
    totals: NodeSums,
    params: Record,
    scratch: Scratch,
) -> None:
    """Write each threshold's left weight, and its gain in Gini or entropy."""
    start, n_bins = candidate.first_bin * totals.width, candidate.n_bins
    out, hessian = first_threshold(candidate, missing_right), broadcast(-missing * missing_right)
    for place in range(0, n_bins, VECTOR_WIDTH):
        weights = class_hessians(histogram, candidate, place, totals)
        hessian = broadcast_last(hessian) + prefix_sums(weights)
        store(scratch.left_hessian, out + place, hessian)
        store(scratch.gains, out + place, 0.0)
    if params.entropy:
        bins = histogram[start : start + n_bins * totals.width]
        classes, left = scratch.classes[: totals.width], scratch.left_classes
        left_hessian, gains = scratch.left_hessian[out:], scratch.gains[out:]
        _entropies(bins, missing_right, classes, left, left_hessian, gains)
        return
    for label in range(totals.width):
        run, total = start + label * n_bins, scratch.classes[unsigned(label)]
        left_class = broadcast(-histogram[unsigned(run)] * missing_right)
        for place in range(0, n_bins if total else 0, VECTOR_WIDTH):
            left_class = broadcast_last(left_class) + prefix_sums(load(histogram, run + place))
            left = as_floats(load(scratch.left_hessian, out + place))
            contrast = as_floats(left_class) * totals.hessian - left * total
            squares = load(scratch.gains, out + place) + contrast * contrast
            store(scratch.gains, out + place, squares)
    for place in range(out, out + n_bins, VECTOR_WIDTH):
        left = load(scratch.left_hessian, place)
        sizes = as_floats(left) * as_floats(broadcast(totals.hessian) - left) * totals.hessian
        store(scratch.gains, place, load(scratch.gains, place) / sizes)


@helper
def class_hessians(histogram: Array, candidate: Record, place: int, totals: NodeSums) -> Vector:
    """The weights of eight bins in class form, summed over the classes."""
    hessians, start = broadcast(0), candidate.first_bin * totals.width + place
    for label in range(totals.width):
        hessians = hessians + load(histogram, start + label * candidate.n_bins)
    return hessians


@helper
def bin_hessian(histogram: Array, candidate: Record, place: int, totals: NodeSums) -> int:
    start = candidate.first_bin * totals.width
    if not totals.by_class:
        return int(histogram[unsigned(start + 2 * place + 1)])
    hessian = 0
    for label in range(totals.width):
        hessian += histogram[unsigned(start + label * candidate.n_bins + place)]
    return hessian


@routine
def _entropies(
    histogram: Array,
    missing_right: int,
    classes: Array,
    left: Array,
    left_hessian: Array,
    gains: Array,
) -> None:
    n_bins, hessian = len(histogram) // len(classes), 0
    for label in range(len(classes)):
        left[label], hessian = -histogram[label * n_bins] * missing_right, hessian + classes[label]
    for place in range(n_bins):
        if place and left_hessian[place] == left_hessian[place - 1]:
            gains[place] = gains[place - 1]
            continue
        for label in range(len(classes)):
            left[label] += histogram[label * n_bins + place]
        gains[place] = _entropy(left, classes, left_hessian[place], hessian)


@helper
def _entropy(left: Array, classes: Array, left_hessian: int, hessian: int) -> float:
    total = 0.0
    for label in range(len(classes)):
        right = classes[label] - left[label]
        for weight, side in ((left[label], left_hessian), (right, hessian - left_hessian)):
            if weight > 0:
                total += weight * math.log(weight / side * (hessian / classes[label]))
    return max(total, 0.0)
