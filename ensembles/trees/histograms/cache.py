"""The histogram cache, for the subtraction trick.

A large node keeps histograms of all columns in a slot. When it is split, only the smaller child's
are built from rows. The larger child takes over the slot, and subtracts its sibling's from it.
"""

import numpy as np

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, routine, unsigned
from ensembles.jit.intrinsics import add_pair, element
from ensembles.jit.simd import VECTOR_WIDTH, broadcast, load, load_pairs, store, sum_of
from ensembles.trees.binning.binned_matrix import BinCodes
from ensembles.trees.binning.bundles import Bundles
from ensembles.trees.histograms.accumulation import ColumnDescriptor, fill_any_columns, fill_group
from ensembles.trees.splitting.categorical import order_levels, set_keys
from ensembles.trees.splitting.gains import bin_hessian, may_gain
from ensembles.trees.splitting.thresholds import keep_best_splits, score_candidate
from ensembles.trees.structures import NO_GAIN, HistogramCache, NodeSums, Scratch, new_totals

_FEW_CODES = 16
_CLEARLY_LESS = 1 - 1e-4  # further than any chain of ties reaches


@routine
def fill_columns(
    histogram: Array,
    clear_first: bool,
    columns: Array,
    codes: BinCodes,
    rows: Array,
    stats: Array,
    first_row: int,
    params: Record,
) -> None:
    """Add rows, counted from `first_row`, to the histograms of adjacent columns of one group."""
    for column in columns[: len(columns) * clear_first]:
        _clear(histogram[column_slice(codes.columns[column], params)])

    def info(index: int) -> ColumnDescriptor:
        column = codes.columns[columns[min(index, len(columns) - 1)]]
        return ColumnDescriptor(column.position, column.first_bin * params.width, column.n_bins)

    descriptors = info(0), info(1), info(2), info(3), info(4), info(5), info(6), info(7)
    first, n_columns, by_class = codes.columns[columns[0]], len(columns), params.by_class != 0
    if first.group >= len(codes.narrow):
        wide = codes.wide[first.group - len(codes.narrow), first_row:]
        fill_any_columns(histogram, descriptors, 1, wide, 1, rows, stats, True, by_class)
        return
    words = codes.narrow[first.group].view(np.int64)[first_row:]
    # Each of these calls is compiled for its own constant.
    if by_class:
        fill_group(histogram, descriptors, n_columns, words, rows, stats, True)
    else:
        fill_group(histogram, descriptors, n_columns, words, rows, stats, False)


@helper
def unbundle(
    histogram: Array, bundle: int, bundles: Bundles, codes: BinCodes, params: Record
) -> None:
    """Write the histograms of a bundle's columns from its joint one, in pair form.

    All rows start in each column's default bin, and those of other codes are then moved.
    """
    joint, first, last = (
        bundles.codes.columns[bundle],
        bundles.starts[bundle],
        bundles.starts[bundle + 1],
    )
    gradient = hessian = broadcast(0)
    for place in range(joint.first_bin, joint.first_bin + joint.n_bins, VECTOR_WIDTH):
        gradients, hessians = load_pairs(histogram, 2 * place)
        gradient, hessian = gradient + gradients, hessian + hessians
    totals = sum_of(gradient), sum_of(hessian)
    for column in bundles.members[first[0] : last[0]]:
        _clear(histogram[column_slice(codes.columns[column], params)])
        add_pair(histogram, 2 * bundles.default_bins[column], totals[0], totals[1])
    for move in bundles.moves[first[1] : last[1]]:
        source, target, default = 2 * move[0], 2 * move[1], 2 * move[2]
        moved = element(histogram, source), element(histogram, source + 1)
        add_pair(histogram, target, moved[0], moved[1])
        add_pair(histogram, default, -moved[0], -moved[1])


@helper
def add_histogram(
    histogram: Array, other: Array, columns: Array, codes: BinCodes, params: Record
) -> None:
    for column in columns:
        span = column_slice(codes.columns[column], params)
        for place in range(span.start, span.stop, VECTOR_WIDTH):
            store(histogram, place, load(histogram, place) + load(other, place))


@helper
def search_columns(
    columns: Array,
    siblings: tuple[Record, Record],
    codes: BinCodes,
    params: Record,
    cache: HistogramCache,
    scratch: Scratch,
    pending_sets: Array,
) -> None:
    """Find each column's best split, for two siblings or for the root given twice.

    The first sibling's histograms are complete. The second's slot still holds the parent's.
    A column that gains clearly less than one before it is given NO_GAIN.
    """
    for sibling in range(1 + (siblings[0].slot != siblings[1].slot)):
        node, splits = siblings[sibling], cache.splits[sibling]
        totals = new_totals(params.by_class != 0, params.width, node.gradient, node, params)
        may_split = node.stop - node.start >= 2 * params.min_rows and not node.is_pure
        for column in columns:
            info, best = codes.columns[unsigned(column)], splits[column : column + 1]
            span = column_slice(info, params)
            histogram, least = cache.histograms[node.slot][span], scratch.least_gains[sibling]
            if sibling:
                _subtract(histogram, cache.histograms[siblings[0].slot][span])
            if best[0].gain != NO_GAIN:  # a needless store would take the line from another core
                best[0].gain = NO_GAIN
            if not may_split or _is_ruled_out(histogram, info, least, totals, params):
                continue
            candidate = _score_column(histogram, column, info, node, totals, params, scratch)
            if candidate.gain >= 0 and candidate.gain * candidate.penalty_factor >= least:
                keep_best_splits(
                    candidate, scratch.every_code, info.n_words, totals, scratch, best, pending_sets
                )
                if not params.shuffle:  # otherwise a node may not try this column
                    scratch.least_gains[sibling] = max(least, best[0].gain * _CLEARLY_LESS)


@helper
def _is_ruled_out(
    histogram: Array, info: Record, least: float, totals: NodeSums, params: Record
) -> bool:
    if info.n_codes > _FEW_CODES or info.is_category or params.by_class or params.is_monotone:
        return False
    has_missing = histogram[1] != 0
    return not (has_missing or may_gain(histogram, info.n_codes, least, totals, params))


@helper
def _score_column(
    histogram: Array,
    column: int,
    info: Record,
    node: Record,
    totals: NodeSums,
    params: Record,
    scratch: Scratch,
) -> Record:
    if params.by_class:
        _add_up_classes(histogram, info.n_bins, scratch.classes[: params.width])
    candidate = scratch.candidates[0]
    candidate.column, candidate.is_category, candidate.n_levels = column, info.is_category, 0
    candidate.first_bin, candidate.n_bins = 0, info.n_bins
    candidate.has_missing = (
        not info.is_category and bin_hessian(histogram, candidate, 0, totals) != 0
    )
    if info.is_category:
        set_keys(histogram, candidate, totals, params, scratch)
        order_levels(histogram, candidate, totals, scratch)
    score_candidate(histogram, candidate, node.noise_gain, totals, params, scratch)
    return candidate


@helper
def column_slice(column_info: Record, params: Record) -> slice:
    """A column's part of a histogram of all columns."""
    start = column_info.first_bin * params.width
    return slice(start, start + column_info.n_bins * params.width)


@helper
def _add_up_classes(histogram: Array, n_bins: int, classes: Array) -> None:
    for label in range(len(classes)):
        hessians = broadcast(0)
        for place in range(label * n_bins, (label + 1) * n_bins, VECTOR_WIDTH):
            hessians = hessians + load(histogram, place)
        classes[label] = sum_of(hessians)


@helper
def _clear(histogram: Array) -> None:
    for place in range(0, len(histogram), VECTOR_WIDTH):
        store(histogram, place, 0)


@helper
def _subtract(histogram: Array, sibling: Array) -> None:
    for place in range(0, len(histogram), VECTOR_WIDTH):
        store(histogram, place, load(histogram, place) - load(sibling, place))
