"""Adding rows to the histograms of up to eight columns in one pass.

The columns come as a tuple of eight lanes, since that lives in registers and an array would not.
`stats` are in the order of the table if `by_row`, and else in that of `rows`.
"""

from typing import NamedTuple

from ensembles.arrays import Array
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import add_pair, element, prefetch
from ensembles.trees.bins import LANES

FETCH_AHEAD = 96  # rows; a list of rows needs that much slack after it


class Lane(NamedTuple):
    first_code: int  # the place of its first row's code
    start: int  # of its histogram
    n_cells: int


@helper
def fill_group(
    cells: Array,
    lanes: tuple[Lane, ...],
    n_lanes: int,
    words: Array,
    rows: Array,
    stats: Array,
    by_row: bool,
    by_class: bool,
) -> None:
    """Fill neighbouring columns of one group, whose codes are the bytes of a word for each row."""
    for i in range(len(rows)):
        row, soon = rows[i], element(rows, i + FETCH_AHEAD)
        prefetch(stats, 2 * (soon if by_row else i))
        prefetch(words, soon)
        own, word = row if by_row else i, words[row] >> 8 * lanes[0].first_code
        first, mass = stats[2 * own], stats[2 * own + 1]
        for index in range(LANES):  # a fixed count, so that the loop is unrolled
            if index < n_lanes:
                lane, code = lanes[index], word >> 8 * index & 255
                add_stats(cells, lane.start, lane.n_cells, code, first, mass, by_class)


@helper
def fill_lanes(
    cells: Array,
    lanes: tuple[Lane, ...],
    n_lanes: int,
    codes: Array,
    step: int,
    rows: Array,
    stats: Array,
    by_row: bool,
    by_class: bool,
) -> None:
    """Fill any columns, whose rows lie `step` apart in `codes`."""
    for i in range(len(rows)):
        own, at = rows[i] if by_row else i, step * rows[i]
        first, mass = stats[2 * own], stats[2 * own + 1]
        for index in range(LANES):
            if index < n_lanes:
                lane = lanes[index]
                code = element(codes, lane.first_code + at)
                add_stats(cells, lane.start, lane.n_cells, code, first, mass, by_class)


@helper
def add_stats(
    cells: Array, start: int, n_cells: int, place: int, first: int, mass: int, by_class: bool
) -> None:
    """Add a row to a cell of the histogram that begins at `start`."""
    if by_class:
        cells[unsigned(start + first * n_cells + place)] += mass
    else:
        add_pair(cells, start + 2 * place, first, mass)
