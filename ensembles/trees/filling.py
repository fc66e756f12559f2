"""Adding rows to the histograms of up to eight columns in one pass."""

from typing import NamedTuple

from ensembles.arrays import Array
from ensembles.compiled import helper, signed, unsigned
from ensembles.intrinsics import add_pair, element, prefetch
from ensembles.trees.bins import LANES

FETCH_AHEAD = 48  # rows; a list of rows needs that much slack after it
WORDS = 0


class Lane(NamedTuple):
    first_code: int  # of the column, whose rows lie a fixed step apart
    start: int  # of its histogram
    n_cells: int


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
    """`stats` are in the order of the table if `by_row`, and else in that of `rows`.

    `lanes` is a tuple of eight, since that lives in registers and an array would not. With a
    `step` of WORDS, `codes` has a word for each row, and a lane's `first_code` is its byte there.
    """
    for i in range(len(rows)):
        row, soon = rows[i], element(rows, i + FETCH_AHEAD)
        prefetch(stats, 2 * (soon if by_row else i))
        prefetch(codes, soon if step == WORDS else lanes[0].first_code + step * soon)
        own = row if by_row else i
        first, mass = stats[2 * own], stats[2 * own + 1]
        word = signed(element(codes, row)) >> 8 * lanes[0].first_code if step == WORDS else 0
        for index in range(LANES):  # a fixed count, so that the loop is unrolled
            if index < n_lanes:
                lane, code = lanes[index], word >> 8 * index & 255
                if step != WORDS:
                    code = signed(element(codes, lane.first_code + step * row))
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
