"""Histograms of all columns, which a large node keeps so that a child's come by subtraction."""

import numpy as np

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, routine
from ensembles.jit.simd import VECTOR_WIDTH, broadcast, load, store, sum_of
from ensembles.trees.bins import Codes
from ensembles.trees.cuts import offer_cuts, score_trial
from ensembles.trees.filling import Lane, fill_group, fill_lanes
from ensembles.trees.gains import cell_mass
from ensembles.trees.layout import NO_GAIN, Desk, Kept, new_totals
from ensembles.trees.levels import order_levels, set_keys


@routine
def fill_columns(
    histogram: Array,
    afresh: bool,
    columns: Array,
    codes: Codes,
    rows: Array,
    stats: Array,
    by_row: bool,
    rules: Record,
) -> None:
    """Add rows to the histograms of neighbouring columns of one group."""
    for column in columns[: len(columns) * afresh]:
        cells = histogram[_cells_of(codes.columns[column], rules)]
        for place in range(0, len(cells), VECTOR_WIDTH):
            store(cells, place, 0)

    def lane(index: int) -> Lane:
        layout = codes.columns[columns[min(index, len(columns) - 1)]]
        return Lane(layout.lane, layout.first_cell * rules.width, layout.n_cells)

    lanes = lane(0), lane(1), lane(2), lane(3), lane(4), lane(5), lane(6), lane(7)
    first, n_lanes, by_class = codes.columns[columns[0]], len(columns), rules.by_class != 0
    if first.group >= len(codes.narrow):
        wide = codes.wide[first.group - len(codes.narrow)]
        fill_lanes(histogram, lanes, 1, wide, 1, rows, stats, by_row, by_class)
        return
    words = codes.narrow[first.group].view(np.int64)
    # Each of these calls is compiled for its own constants.
    if by_class:
        fill_group(histogram, lanes, n_lanes, words, rows, stats, True, True)
    elif by_row:
        fill_group(histogram, lanes, n_lanes, words, rows, stats, True, False)
    else:
        fill_group(histogram, lanes, n_lanes, words, rows, stats, False, False)


@helper
def add_histogram(
    histogram: Array, other: Array, columns: Array, codes: Codes, rules: Record
) -> None:
    for column in columns:
        own = _cells_of(codes.columns[column], rules)
        for place in range(own.start, own.stop, VECTOR_WIDTH):
            store(histogram, place, load(histogram, place) + load(other, place))


@helper
def search_columns(
    columns: Array,
    siblings: tuple[Record, Record],
    codes: Codes,
    rules: Record,
    kept: Kept,
    desk: Desk,
    drafts: Array,
) -> None:
    """Find each column's best split, for two siblings or for the root given twice.

    The first one's histograms are filled. The second one's come holding the parent's.
    """
    for column in columns:
        layout = codes.columns[column]
        for sibling in range(1 + (siblings[0].slot != siblings[1].slot)):
            bud, best = siblings[sibling], kept.splits[sibling, column : column + 1]
            cells = kept.histograms[bud.slot][_cells_of(layout, rules)]
            if sibling:
                _subtract(cells, kept.histograms[siblings[0].slot][_cells_of(layout, rules)])
            best[0].gain = NO_GAIN
            if bud.stop - bud.start >= 2 * rules.min_rows and not bud.is_pure:
                _search_column(cells, column, layout, bud, rules, desk, best, drafts)


@helper
def _search_column(
    cells: Array,
    column: int,
    layout: Record,
    bud: Record,
    rules: Record,
    desk: Desk,
    best: Array,
    drafts: Array,
) -> None:
    totals = new_totals(rules.by_class != 0, rules.width, bud.gradient, bud, rules)
    if rules.by_class:
        _add_up_classes(cells, layout.n_cells, desk.classes[: rules.width])
    trial = desk.trials[0]
    trial.column, trial.is_category, trial.n_levels = column, layout.is_category, 0
    trial.first_cell, trial.n_cells = 0, layout.n_cells
    trial.has_gaps = not layout.is_category and cell_mass(cells, trial, 0, totals) != 0
    if layout.is_category:
        set_keys(cells, trial, totals, rules, desk)
        order_levels(cells, trial, totals, desk)
    score_trial(cells, trial, bud.chance, totals, rules, desk)
    if trial.highest >= 0:
        offer_cuts(trial, desk.every_code, layout.n_words, totals, desk, best, drafts)


@helper
def _cells_of(layout: Record, rules: Record) -> slice:
    """A column's part of a histogram of all columns."""
    start = layout.first_cell * rules.width
    return slice(start, start + layout.n_cells * rules.width)


@helper
def _add_up_classes(cells: Array, n_cells: int, classes: Array) -> None:
    for label in range(len(classes)):
        masses = broadcast(0)
        for place in range(label * n_cells, (label + 1) * n_cells, VECTOR_WIDTH):
            masses = masses + load(cells, place)
        classes[label] = sum_of(masses)


@helper
def _subtract(cells: Array, sibling: Array) -> None:
    for place in range(0, len(cells), VECTOR_WIDTH):
        store(cells, place, load(cells, place) - load(sibling, place))
