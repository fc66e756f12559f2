"""The gain of a split after each bin of a batch's histograms, four columns at a time.

With L and R the hessians of the sides and H their sum, a gradient whose sum is G in the node and g
on the left gains (g H - L G)^2 / (L R H). Gini's gain is the sum of that over the classes.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, routine, unsigned
from ensembles.jit.half_vectors import HALF_WIDTH, even_lanes, load_half, odd_lanes
from ensembles.jit.intrinsics import prevent_inlining, prevent_unrolling
from ensembles.jit.simd import Vector, as_floats, load, store, where
from ensembles.trees.small_nodes.buffers import BATCH
from ensembles.trees.small_nodes.histograms import Batch, bin_size, first_sum
from ensembles.trees.splitting.gains import allowed_gains, limits_of
from ensembles.trees.structures import NO_GAIN, NodeSums

_ROUNDED_UP = 1 + 2.0**-52  # so that a right side of almost no weight is not rounded to 0


@helper
def first_threshold(lane: int, missing_right: int, batch: Batch) -> int:
    """Where a lane's thresholds start in the buffers of sums and gains, HALF_WIDTH apart."""
    in_half = lane & HALF_WIDTH - 1
    return (missing_right * BATCH + lane - in_half) * batch.n_bins + in_half


@helper
def add_up_classes(batch: Batch, buffers: Record) -> None:
    """Write the node's weight in each of its classes."""
    for label in range(batch.width):
        total, start = 0, label * batch.class_size
        for place in range(start, start + HALF_WIDTH * batch.n_bins, HALF_WIDTH):
            prevent_unrolling()
            total += buffers.histogram[unsigned(place)]
        buffers.class_totals[label] = total


@routine
def score_batch(batch: Batch, totals: NodeSums, params: Record, buffers: Record) -> None:
    """Write each threshold's left sums and gain, and each lane's highest gains."""
    prevent_inlining()
    for lane in range(0, batch.n_columns, HALF_WIDTH):
        for missing_right in range(batch.has_missing, -1, -1):
            # Each of these calls is compiled for its own constants.
            if batch.classes:
                gains = _score_half(lane, missing_right, True, batch, totals, params, buffers)
            else:
                gains = _score_half(lane, missing_right, False, batch, totals, params, buffers)
            store(buffers.best_gains, missing_right * BATCH + lane, gains)


@helper
def _score_half(
    first_lane: int,
    missing_right: int,
    by_class: bool,
    batch: Batch,
    totals: NodeSums,
    params: Record,
    buffers: Record,
) -> Vector:
    histogram, start = buffers.histogram, first_sum(first_lane, by_class, batch)
    gradient = hessian = excluded_hessian = load_half(histogram, 0) & 0
    sent_right = load_half(buffers.missing_masks, first_lane) & -missing_right
    if batch.has_missing:
        gradients, hessians = _bin_sums(histogram, start, by_class, batch)
        gradient, hessian = gradient - (gradients & sent_right), hessian - (hessians & sent_right)
        # Missing against all other values is one split, counted in the scan that sends them right.
        excluded_hessian = hessians & (load_half(buffers.missing_masks, first_lane) ^ sent_right)
    for label in range(batch.width if by_class else 0):
        prevent_unrolling()
        missing = load_half(histogram, start + label * batch.class_size) & sent_right
        store(buffers.left_classes, HALF_WIDTH * label, (missing & 0) - missing)
    highest = as_floats(hessian & 0) + NO_GAIN
    out, total = first_threshold(first_lane, missing_right, batch), float(totals.hessian)
    has_limits = params.min_rows > 1 or params.scaled_min_hessian > 0
    for _ in range(batch.n_bins - 1 + missing_right):
        prevent_unrolling()
        gradients, hessians = _bin_sums(histogram, start, by_class, batch)
        gradient, hessian = gradient + gradients, hessian + hessians
        left = as_floats(hessian)
        if by_class:
            squares = _class_squares(start, left, total, batch, buffers)
        else:
            contrast = as_floats(gradient) * total - left * totals.gradient
            squares = contrast * contrast
            store(buffers.left_gradient, out, gradient)
        gains = squares / ((left - total * _ROUNDED_UP) * (left * -total))
        gains = where((hessian > excluded_hessian) & (hessian < totals.hessian), gains, NO_GAIN)
        if has_limits:
            gains = allowed_gains(gains, hessian, limits_of(params.min_rows, totals, params))
        store(buffers.left_hessian, out, hessian)
        store(buffers.gains, out, gains)
        highest = where(gains > highest, gains, highest)
        start, out = start + bin_size(by_class), out + HALF_WIDTH
    return highest


@helper
def _bin_sums(histogram: Array, start: int, by_class: bool, batch: Batch) -> tuple[Vector, Vector]:
    """One bin's gradients and hessians. In class form the first mean nothing."""
    if not by_class:
        pairs = load(histogram, start)
        return even_lanes(pairs), odd_lanes(pairs)
    hessians = load_half(histogram, start)
    for label in range(1, batch.width):
        prevent_unrolling()
        hessians = hessians + load_half(histogram, start + label * batch.class_size)
    return hessians, hessians


@helper
def _class_squares(start: int, left: Vector, total: float, batch: Batch, buffers: Record) -> Vector:
    """Add a bin to `left_classes`, and sum the squared contrasts of the classes."""
    squares = left * 0.0
    for label in range(batch.width):
        prevent_unrolling()
        weights = load_half(buffers.histogram, start + label * batch.class_size)
        sums = load_half(buffers.left_classes, HALF_WIDTH * label) + weights
        store(buffers.left_classes, HALF_WIDTH * label, sums)
        contrast = as_floats(sums) * total - left * buffers.class_totals[label]
        squares = squares + contrast * contrast
    return squares
