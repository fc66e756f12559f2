"""Extra trees' candidates (Geurts et al. 2006): one random split of each column."""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper
from ensembles.model.binning import edges_below
from ensembles.model.nodes import MAX_BINS, MISSING_CODE
from ensembles.trees.sampling import random_below, uniform
from ensembles.trees.splitting.categorical import BIN_BITS, EMPTY_KEY
from ensembles.trees.splitting.gains import first_threshold
from ensembles.trees.structures import NO_GAIN, Scratch, Table


@helper
def draw_threshold(codes: Array, column: int, table: Table, state: Record) -> None:
    """Draw a threshold uniformly over the node's range of values.

    Each code is replaced by the nearest on its side, which leaves the search only that threshold.
    """
    lowest, highest = _nearest(codes, MISSING_CODE)[1], _nearest(codes, MAX_BINS)[0]
    if lowest >= highest:
        return
    share, extremes = uniform(state), table.extremes[column]
    value = extremes[0, lowest] * (1 - share) + extremes[1, highest] * share
    threshold = edges_below(table.edges[column], value) + 1
    threshold = min(max(threshold - int(value < extremes[0, threshold]), lowest), highest - 1)
    left, right = _nearest(codes, threshold)
    for i in range(len(codes)):
        codes[i] = (right if codes[i] > threshold else left) * (codes[i] != MISSING_CODE)


@helper
def _nearest(codes: Array, threshold: int) -> tuple[int, int]:
    """The highest code up to `threshold`, and the lowest above it."""
    left, right = MISSING_CODE, MAX_BINS
    for code in codes:
        left = max(left, code if code <= threshold else MISSING_CODE)
        right = min(right, code if code > threshold else MAX_BINS)
    return left, right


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
