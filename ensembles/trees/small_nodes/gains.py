"""The gain of a split after each bin of a batch's histograms, four columns at a time.

With L and R the hessians of the sides and H their sum, a gradient whose sum is G in the node and g
on the left gains (g H - L G)^2 / (L R H). Gini's gain is the sum of that over the classes.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.half_vectors import HALF_WIDTH, even_lanes, load_half, odd_lanes
from ensembles.jit.simd import Vector, as_floats, load, store, where
from ensembles.trees.small_nodes.histograms import BATCH, Batch
from ensembles.trees.splitting.gains import allowed_gains, limits_of
from ensembles.trees.structures import NO_GAIN, NodeSums, Scratch, SmallNodes

_ROUNDED_UP = 1 + 2.0**-52  # so that a right side of almost no weight is not rounded to 0


@helper
def first_threshold(lane: int, missing_right: int, batch: Batch) -> int:
    """Where a lane's thresholds start in the scratch buffers. They are HALF_WIDTH apart."""
    in_half = lane & HALF_WIDTH - 1
    return (missing_right * BATCH + lane - in_half) * batch.n_bins + in_half


@helper
def add_up_classes(batch: Batch, buffers: SmallNodes) -> None:
    """Write the node's weight in each of its classes."""
    for label in range(batch.width):
        total = 0
        for place in range(batch.n_bins):
            total += buffers.histogram[unsigned(HALF_WIDTH * (place * batch.width + label))]
        buffers.class_totals[label] = total


@helper
def score_half(
    first_lane: int,
    missing_right: int,
    batch: Batch,
    totals: NodeSums,
    params: Record,
    buffers: SmallNodes,
    scratch: Scratch,
) -> Vector:
    """Write each threshold's left sums and gain to `scratch`, and return each lane's highest."""
    histogram, start = buffers.histogram, first_lane * batch.n_bins * batch.width
    has_missing = load_half(buffers.missing_masks, first_lane)
    sent_right = has_missing & -missing_right
    gradient, hessian = _bin_sums(histogram, start, batch)
    # Missing against all other values is one split, counted in the scan that sends them right.
    too_light = hessian & (has_missing ^ sent_right)
    gradient, hessian = _negated(gradient & sent_right), _negated(hessian & sent_right)
    for place in range(0, HALF_WIDTH * batch.width if batch.classes else 0, HALF_WIDTH):
        store(
            buffers.left_classes, place, _negated(load_half(histogram, start + place) & sent_right)
        )
    highest = as_floats(hessian & 0) + NO_GAIN
    out, total = first_threshold(first_lane, missing_right, batch), float(totals.hessian)
    has_limits = params.min_rows > 1 or params.scaled_min_hessian > 0
    limits = limits_of(params.min_rows, totals, params)
    for _ in range(batch.n_bins - 1 + missing_right):
        gradients, hessians = _bin_sums(histogram, start, batch)
        gradient, hessian = gradient + gradients, hessian + hessians
        left = as_floats(hessian)
        if batch.classes:
            squares = _class_squares(start, left, total, batch, buffers)
        else:
            contrast = as_floats(gradient) * total - left * totals.gradient
            squares = contrast * contrast
            store(scratch.left_gradient, out, gradient)
        gains = squares / ((left - total * _ROUNDED_UP) * (left * -total))
        gains = where((hessian > too_light) & (hessian < totals.hessian), gains, NO_GAIN)
        if has_limits:
            gains = allowed_gains(gains, hessian, limits)
        store(scratch.left_hessian, out, hessian)
        store(scratch.gains, out, gains)
        highest = where(gains > highest, gains, highest)
        start, out = start + HALF_WIDTH * batch.width, out + HALF_WIDTH
    return highest


@helper
def _bin_sums(histogram: Array, start: int, batch: Batch) -> tuple[Vector, Vector]:
    """One bin's gradients and hessians. In class form the first mean nothing."""
    if not batch.classes:
        pairs = load(histogram, start)
        return even_lanes(pairs), odd_lanes(pairs)
    hessians = load_half(histogram, start)
    for label in range(1, batch.width):
        hessians = hessians + load_half(histogram, start + HALF_WIDTH * label)
    return hessians, hessians


@helper
def _class_squares(
    start: int, left: Vector, total: float, batch: Batch, buffers: SmallNodes
) -> Vector:
    """Add a bin to `left_classes`, and sum the squared contrasts of the classes."""
    squares = left * 0.0
    for label in range(batch.width):
        place = HALF_WIDTH * label
        sums = load_half(buffers.left_classes, place) + load_half(buffers.histogram, start + place)
        store(buffers.left_classes, place, sums)
        contrast = as_floats(sums) * total - left * buffers.class_totals[label]
        squares = squares + contrast * contrast
    return squares


@helper
def _negated(integers: Vector) -> Vector:
    return (integers & 0) - integers
