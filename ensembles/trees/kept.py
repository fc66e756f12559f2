"""Histograms of all columns, which a large node keeps so that a child's come by subtraction."""

import numpy as np

from ensembles.arrays import Array, Record
from ensembles.compiled import helper, routine
from ensembles.intrinsics import add_pair, prefetch
from ensembles.lanes import SLACK, everywhere, load, store
from ensembles.trees.bins import LANES, Codes
from ensembles.trees.cuts import list_codes, offer_cuts
from ensembles.trees.layout import NO_GAIN, Desk, Kept, Totals, new_totals

_FETCH_AHEAD = 48


@routine
def search_group(
    group: int,
    smaller: Record,
    larger: Record,
    n_siblings: int,
    codes: Codes,
    rows: Array,
    stats: Array,
    afresh: bool,
    rules: Record,
    kept: Kept,
    desk: Desk,
) -> None:
    """Find the best split of each column of a group, for two siblings or for the root alone.

    `rows` are added to the smaller one's histograms. The larger one's come holding the parent's.
    """
    columns = codes.members[group]
    while columns[-1] < 0:
        columns = columns[:-1]
    filled = kept.histograms[smaller.slot]
    for column in columns[: len(columns) * afresh]:
        cells = filled[cells_of(codes.columns[column], rules)]
        for i in range(len(cells)):
            cells[i] = 0
    _fill_group(filled, codes, group, columns, rows, stats, afresh, rules)
    for column in columns:
        layout = codes.columns[column]
        for sibling in range(n_siblings):
            bud = larger if sibling else smaller
            cells = kept.histograms[bud.slot][cells_of(layout, rules)]
            if sibling:
                _subtract(cells, filled[cells_of(layout, rules)])
            totals = kept_totals(cells, bud, rules, desk)
            n_codes = list_codes(cells, layout.n_codes, totals, desk.order)
            best = kept.splits[sibling, column : column + 1]
            best[0].gain = NO_GAIN
            if n_codes > 1:
                is_category = layout.is_category != 0
                offer_cuts(cells, n_codes, column, is_category, 0, totals, rules, desk, best)


@helper
def cells_of(layout: Record, rules: Record) -> slice:
    """Where a column lies in a histogram of all columns."""
    return slice(
        layout.first_cell * rules.width, (layout.first_cell + layout.n_codes) * rules.width
    )


@helper
def kept_totals(cells: Array, bud: Record, rules: Record, desk: Desk) -> Totals:
    if rules.by_class:
        for label in range(0, rules.width, SLACK):
            masses = everywhere(0)
            for first in range(0, len(cells), rules.width):
                masses = masses + load(cells, first + label)
            store(desk.classes, label, masses)
    return new_totals(rules.by_class != 0, rules.width, bud.gradient, bud, rules, 0)


@helper
def _subtract(cells: Array, sibling: Array) -> None:
    for i in range(len(cells)):
        cells[i] -= sibling[i]


@helper
def _fill_group(
    histogram: Array,
    codes: Codes,
    group: int,
    columns: Array,
    rows: Array,
    stats: Array,
    by_row: bool,
    rules: Record,
) -> None:
    """`stats` are in the order of the table if `by_row`, and else in that of `rows`."""
    width, n_lanes = rules.width, len(columns)
    starts = _lane_starts(codes, columns, width)
    if group >= len(codes.narrow):
        wide = codes.wide[group - len(codes.narrow)]
        for i, row in enumerate(rows):
            cell = starts[0] + wide[row] * width
            add_row(histogram, cell, stats, row if by_row else i, rules.by_class != 0)
    elif rules.by_class:
        _fill_lanes(histogram, starts, n_lanes, codes.narrow[group], rows, stats, True, width, True)
    else:
        _fill_lanes(histogram, starts, n_lanes, codes.narrow[group], rows, stats, by_row, 2, False)


@helper
def _lane_starts(codes: Codes, columns: Array, width: int) -> tuple[int, ...]:
    """Where each lane's histogram starts. A tuple lives in registers, and an array would not."""

    def start(lane: int) -> int:
        return int(codes.columns[columns[min(lane, len(columns) - 1)]].first_cell * width)

    return start(0), start(1), start(2), start(3), start(4), start(5), start(6), start(7)


@helper
def _fill_lanes(
    histogram: Array,
    starts: tuple[int, ...],
    n_lanes: int,
    codes: Array,
    rows: Array,
    stats: Array,
    by_row: bool,
    width: int,
    by_class: bool,
) -> None:
    for i in range(len(rows)):
        row, soon = rows[i], rows[np.uint64(min(i + _FETCH_AHEAD, len(rows) - 1))]
        prefetch(stats, 2 * (soon if by_row else i))
        prefetch(codes, LANES * soon)
        own = row if by_row else i
        first, mass = stats[2 * own], stats[2 * own + 1]
        for lane in range(LANES):  # a fixed count, so that the loop is unrolled
            if lane < n_lanes:
                cell = starts[lane] + codes[LANES * row + lane] * width
                add_stats(histogram, cell, first, mass, by_class)


@helper
def add_row(cells: Array, cell: int, stats: Array, row: int, by_class: bool) -> None:
    add_stats(cells, cell, stats[2 * row], stats[2 * row + 1], by_class)


@helper
def add_stats(cells: Array, cell: int, first: int, mass: int, by_class: bool) -> None:
    if by_class:
        cells[np.uint64(cell + first)] += mass
    else:
        add_pair(cells, cell, first, mass)
