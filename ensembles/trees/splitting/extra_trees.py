"""Extra trees' candidates (Geurts et al. 2006): one random split of each column.

A numeric column's threshold is drawn first. Its histogram then needs only three bins: missing
values, the left side and the right side.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.intrinsics import add_pair, element
from ensembles.jit.simd import VECTOR_WIDTH, highest_of, lane_count, load, store, where
from ensembles.model.binning import edges_below
from ensembles.model.nodes import MAX_BINS, MISSING_CODE
from ensembles.trees.histograms.on_demand import padded_length
from ensembles.trees.sampling import random_below, uniform
from ensembles.trees.splitting.categorical import BIN_BITS, EMPTY_KEY
from ensembles.trees.splitting.gains import first_threshold
from ensembles.trees.structures import NO_GAIN, NodeSums, OnDemand, Scratch, Table

_LEFT, _RIGHT = 1, 2


@helper
def draw_threshold(
    candidate: Record, n_rows: int, table: Table, codes: Array, state: Record
) -> None:
    """Draw a threshold uniformly over the node's range of values."""
    own, column = codes[candidate.codes_start :], unsigned(candidate.column)
    store(own, n_rows, MISSING_CODE)  # pads the last vector
    lowest, highest = _lowest_above(MISSING_CODE, own, n_rows), _highest_to(MAX_BINS, own, n_rows)
    candidate.drawn_bin = MAX_BINS  # with one value, only the missing ones can go right
    if lowest < highest:
        share, extremes = uniform(state), table.extremes[column]
        value = extremes[0, lowest] * (1 - share) + extremes[1, highest] * share
        drawn = edges_below(table.edges[column], value) + 1
        candidate.drawn_bin = min(max(drawn - int(value < extremes[0, drawn]), lowest), highest - 1)


@helper
def assign_sides(candidate: Record, n_rows: int, codes: Array) -> None:
    """In place of `assign_bins`, for a drawn threshold."""
    start = candidate.codes_start
    candidate.bins_start = start + padded_length(n_rows, codes)
    candidate.has_missing, candidate.n_bins = 1, VECTOR_WIDTH
    for place in range(0, n_rows, lane_count(codes)):
        own = load(codes, start + place)
        sides = where(own > candidate.drawn_bin, (own & 0) + _RIGHT, _LEFT)
        store(codes, candidate.bins_start + place, where(own != MISSING_CODE, sides, 0))


@helper
def add_up_sides(candidate: Record, n_rows: int, totals: NodeSums, on_demand: OnDemand) -> None:
    """Fill the three bins with gradients and hessians, by sums that vectorise."""
    sides, stats = on_demand.codes[candidate.bins_start :], on_demand.stats
    left_gradient = left_hessian = right_gradient = right_hessian = 0
    for i in range(n_rows):
        side, gradient, hessian = (
            element(sides, i),
            element(stats, 2 * i),
            element(stats, 2 * i + 1),
        )
        left_gradient += gradient if side == _LEFT else 0
        left_hessian += hessian if side == _LEFT else 0
        right_gradient += gradient if side == _RIGHT else 0
        right_hessian += hessian if side == _RIGHT else 0
    histogram, start = on_demand.histograms, 2 * candidate.first_bin
    add_pair(histogram, start + 2 * _LEFT, left_gradient, left_hessian)
    add_pair(histogram, start + 2 * _RIGHT, right_gradient, right_hessian)
    missing_gradient = totals.gradient - left_gradient - right_gradient
    add_pair(histogram, start, missing_gradient, totals.hessian - left_hessian - right_hessian)


@helper
def record_side_codes(candidate: Record, n_rows: int, on_demand: OnDemand) -> None:
    """In place of `record_bin_codes`: each side stands for its code nearest the threshold."""
    own, bin_codes = on_demand.codes[candidate.codes_start :], on_demand.bin_codes
    bin_codes[0] = MISSING_CODE
    bin_codes[_LEFT] = _highest_to(candidate.drawn_bin, own, n_rows)
    bin_codes[_RIGHT] = _lowest_above(candidate.drawn_bin, own, n_rows)


@helper
def _highest_to(limit: int, codes: Array, n_rows: int) -> int:
    highest = load(codes, 0) & 0
    for place in range(0, n_rows, lane_count(codes)):
        own = load(codes, place)
        highest = where((own > highest) & (own <= limit), own, highest)
    return signed(highest_of(highest))


@helper
def _lowest_above(limit: int, codes: Array, n_rows: int) -> int:
    lowest = (load(codes, 0) & 0) + MAX_BINS
    for place in range(0, n_rows, lane_count(codes)):
        own = load(codes, place)
        lowest = where((own < lowest) & (own > limit), own, lowest)
    return MAX_BINS - signed(highest_of(lowest ^ MAX_BINS))


@helper
def shuffle_keys(candidate: Record, keys: Array, state: Record) -> None:
    for place in range(candidate.n_bins):
        if keys[candidate.first_bin + place] < EMPTY_KEY:
            keys[candidate.first_bin + place] = (random_below(state, 1 << 31) << BIN_BITS) + place


@helper
def keep_random_split(candidate: Record, scratch: Scratch, state: Record) -> None:
    gains = scratch.gains[first_threshold(candidate, 0) :]
    chosen = random_below(state, candidate.n_levels - 1)
    for place in range(candidate.n_bins):
        gains[place] = gains[place] if place == chosen else NO_GAIN
    candidate.gain = gains[chosen]
