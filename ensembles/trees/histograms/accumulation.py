"""The inner loops that add rows to the histograms of up to eight columns in one pass.

The columns come as a tuple of eight descriptors, since a tuple stays in registers and an array
would not.
"""

from typing import NamedTuple

from ensembles.arrays import Array
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import add_pair, element, prefetch
from ensembles.trees.binning.binned_matrix import GROUP_WIDTH

PREFETCH_ROWS = 48  # an array of row numbers needs this much padding


class ColumnDescriptor(NamedTuple):
    first_code: int  # the index of its first row's code
    start: int  # of its histogram
    n_bins: int


@helper
def fill_group(
    histogram: Array,
    descriptors: tuple[ColumnDescriptor, ...],
    n_columns: int,
    words: Array,
    rows: Array,
    stats: Array,
    by_class: bool,
) -> None:
    """Fill adjacent columns of one group, whose codes are the bytes of one word for each row.

    A row's word is loaded before the last row's sums are stored. Many virtual machines make a load
    wait for the addresses of all earlier stores, and those would in turn wait for their own word.
    """
    if not len(rows):
        return
    last, shift = len(rows) - 1, 8 * descriptors[0].first_code
    row, next_row = rows[0], rows[min(1, last)]
    loaded = words[row], stats[2 * row], stats[2 * row + 1]
    for i in range(len(rows)):
        later_row = element(rows, i + PREFETCH_ROWS)
        prefetch(stats, 2 * later_row)
        prefetch(words, later_row)
        (word, first, hessian), row = loaded, next_row
        next_row = element(rows, min(i + 2, last))
        loaded = words[row], stats[2 * row], stats[2 * row + 1]
        for index in range(GROUP_WIDTH):  # a fixed count, so that the loop is unrolled
            if index < n_columns:
                column, code = descriptors[index], word >> shift >> 8 * index & 255
                add_stats(histogram, column.start, column.n_bins, code, first, hessian, by_class)


@helper
def fill_any_columns(
    histogram: Array,
    descriptors: tuple[ColumnDescriptor, ...],
    n_columns: int,
    codes: Array,
    step: int,
    rows: Array,
    stats: Array,
    by_row: bool,
    by_class: bool,
) -> None:
    """Fill any columns, whose row stride in `codes` is `step`.

    `stats` is indexed by row number if `by_row`, and otherwise by position in `rows`.
    """
    for i in range(len(rows)):
        stats_row, at = rows[i] if by_row else i, step * rows[i]
        first, hessian = stats[2 * stats_row], stats[2 * stats_row + 1]
        for index in range(GROUP_WIDTH):
            if index < n_columns:
                column = descriptors[index]
                code = element(codes, column.first_code + at)
                add_stats(histogram, column.start, column.n_bins, code, first, hessian, by_class)


@helper
def add_stats(
    histogram: Array, start: int, n_bins: int, place: int, first: int, hessian: int, by_class: bool
) -> None:
    """Add a row to bin `place` of the histogram that begins at `start`."""
    if by_class:
        histogram[unsigned(start + first * n_bins + place)] += hessian
    else:
        add_pair(histogram, start + 2 * place, first, hessian)
