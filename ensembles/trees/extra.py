"""Extra trees' candidates (Geurts et al. 2006): one random split of each column."""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper
from ensembles.model.binning import edges_below
from ensembles.model.nodes import MAX_BINS, MISSING_CODE
from ensembles.trees.draws import below, uniform
from ensembles.trees.gains import first_cut
from ensembles.trees.layout import NO_GAIN, Desk, Table
from ensembles.trees.levels import EMPTY_KEY, PLACE_BITS


@helper
def draw_threshold(codes: Array, column: int, table: Table, state: Record) -> None:
    """Draw a threshold evenly over the rows' range, and move each code to the nearest on its side.

    That leaves the search one cut between values.
    """
    lowest, highest = _nearest(codes, MISSING_CODE)[1], _nearest(codes, MAX_BINS)[0]
    if lowest >= highest:
        return
    share, extremes = uniform(state), table.extremes[column]
    value = extremes[0, lowest] * (1 - share) + extremes[1, highest] * share
    cut = edges_below(table.edges[column], value) + 1
    cut = min(max(cut - int(value < extremes[0, cut]), lowest), highest - 1)
    left, right = _nearest(codes, cut)
    for i in range(len(codes)):
        codes[i] = (right if codes[i] > cut else left) * (codes[i] != MISSING_CODE)


@helper
def _nearest(codes: Array, cut: int) -> tuple[int, int]:
    """The highest code up to `cut`, and the lowest above it."""
    left, right = MISSING_CODE, MAX_BINS
    for code in codes:
        left = max(left, code if code <= cut else MISSING_CODE)
        right = min(right, code if code > cut else MAX_BINS)
    return left, right


@helper
def shuffle_keys(trial: Record, keys: Array, state: Record) -> None:
    for place in range(trial.n_cells):
        if keys[trial.first_cell + place] < EMPTY_KEY:
            keys[trial.first_cell + place] = (below(state, 1 << 31) << PLACE_BITS) + place


@helper
def keep_one_cut(trial: Record, desk: Desk, state: Record) -> None:
    gains, kept = desk.gains[first_cut(trial, 0) :], below(state, trial.n_levels - 1)
    for place in range(trial.n_cells):
        gains[place] = gains[place] if place == kept else NO_GAIN
    trial.highest = gains[kept]
