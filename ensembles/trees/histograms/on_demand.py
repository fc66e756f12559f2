"""Histograms of only the columns that a node tries, at a cost that follows its rows.

Where a node has fewer rows than a column has bins, the histogram is *compacted*: each bin code is
replaced by its rank in the node. Five rows with the codes 200 17 90 17 254 fill the bins 3 0 2 0 4,
so one SIMD vector scores all their thresholds.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import choose, lowest_bit
from ensembles.jit.simd import VECTOR_WIDTH, as_bits, lane_count, load, store
from ensembles.model.nodes import MISSING_CODE
from ensembles.trees.binning.binned_matrix import BinCodes, first_code, narrow_codes
from ensembles.trees.histograms.accumulation import ColumnDescriptor, add_stats, fill_any_columns
from ensembles.trees.histograms.ranking import rank_by_counting, rank_by_marking
from ensembles.trees.structures import NodeSums, OnDemand, Scratch, new_totals

_MAX_RANKED_BY_COUNTING = 64  # rows
_MAX_SUMS_PER_ROW = 8  # with more, scanning the whole histogram costs more than compacting it


@helper
def reads_in_place(n_rows: int, width: int, params: Record) -> bool:
    """Whether a node is too large to compact any histogram, so it reads codes from the table."""
    is_large = n_rows > max(min(params.max_codes, _MAX_RANKED_BY_COUNTING), VECTOR_WIDTH)
    return bool(is_large and params.max_codes * width <= n_rows * _MAX_SUMS_PER_ROW)


@helper
def gather_stats(
    node: Record, rows: Array, stats: Array, params: Record, on_demand: OnDemand, scratch: Scratch
) -> NodeSums:
    """Copy the node's stats to `on_demand.stats`, once for all the columns that it tries."""
    row_stats = on_demand.stats
    if not params.by_class:
        for i in range(0 if reads_in_place(len(rows), 2, params) else len(rows)):
            row_stats[2 * i], row_stats[2 * i + 1] = stats[2 * rows[i]], stats[2 * rows[i] + 1]
        return new_totals(False, 2, node.gradient, node, params)
    width = _renumber_classes(rows, stats, on_demand, scratch)
    by_class = width > 2 or params.entropy != 0
    if not by_class:
        for i in range(len(rows)):
            row_stats[2 * i] *= row_stats[2 * i + 1]
    return new_totals(by_class, width, scratch.classes[1], node, params)


@helper
def _renumber_classes(rows: Array, stats: Array, on_demand: OnDemand, scratch: Scratch) -> int:
    """Number only the classes that occur in the node, and count them. Deep nodes have few."""
    row_stats, hessians, places = on_demand.stats, on_demand.class_hessians, on_demand.class_indices
    for i in range(len(rows)):
        label, hessian = stats[2 * rows[i]], stats[2 * rows[i] + 1]
        row_stats[2 * i], row_stats[2 * i + 1] = label, hessian
        hessians[unsigned(label)] += hessian
    width, by_rows = 0, len(rows) < len(hessians)
    for i in range(min(len(rows), len(hessians))):
        label = unsigned(row_stats[2 * i] if by_rows else i)
        # A branch on `is_new` would be mispredicted, so the next entry is always written.
        is_new = hessians[label] != 0
        scratch.classes[unsigned(width)], hessians[label] = hessians[label], 0
        places[label] = choose(is_new, width, places[label])
        width += is_new
    for i in range(len(rows)):
        row_stats[2 * i] = places[unsigned(row_stats[2 * i])]
    return width


@helper
def padded_length(n_rows: int, codes: Array) -> int:
    """The length of a code for each row, rounded up to whole vectors."""
    return int((n_rows + lane_count(codes) - 1) & -lane_count(codes))


@helper
def assign_bins(
    candidate: Record, n_rows: int, n_codes: int, width: int, on_demand: OnDemand
) -> None:
    """Choose each row's histogram bin, and set `has_missing` if bin 0 is for missing values."""
    codes, start = on_demand.codes, candidate.codes_start
    ranks = start + padded_length(n_rows, codes)
    candidate.bins_start, candidate.has_missing, n_bins = ranks, 0, n_rows
    if n_rows <= VECTOR_WIDTH or n_rows <= min(n_codes, _MAX_RANKED_BY_COUNTING):
        rank_by_counting(codes, start, n_rows, codes, ranks)
        for place in range(0, n_rows, lane_count(codes)):
            missing = as_bits(load(codes, start + place) <= MISSING_CODE)
            candidate.has_missing |= lowest_bit(missing) < min(n_rows - place, lane_count(codes))
    elif n_codes * width > n_rows * _MAX_SUMS_PER_ROW:
        seen = on_demand.seen[: n_codes // 64 + 1]
        n_bins = rank_by_marking(codes[start : start + n_rows], seen, codes[ranks:])
        candidate.has_missing = seen[0, 0] & 1
    else:
        candidate.bins_start, candidate.has_missing, n_bins = start, 1, n_codes
    candidate.n_bins = (n_bins + VECTOR_WIDTH - 1) & -VECTOR_WIDTH


@helper
def fill_from_buffers(
    candidates: Array, n_rows: int, totals: NodeSums, on_demand: OnDemand
) -> None:
    """Add each row to all the histograms in turn, so that no addition waits for the last store."""
    if totals.by_class:
        _fill(candidates, n_rows, totals.width, True, on_demand)
    else:
        _fill(candidates, n_rows, 2, False, on_demand)


@helper
def _fill(candidates: Array, n_rows: int, width: int, by_class: bool, on_demand: OnDemand) -> None:
    for i in range(n_rows):
        first, hessian = on_demand.stats[2 * i], on_demand.stats[2 * i + 1]
        for candidate in candidates:
            if candidate.drawn_bin and not by_class:  # `add_up_sides` has filled it
                continue
            place = on_demand.codes[unsigned(candidate.bins_start + i)]
            start, n_bins = candidate.first_bin * width, candidate.n_bins
            add_stats(on_demand.histograms, start, n_bins, place, first, hessian, by_class)


@helper
def fill_in_place(
    candidates: Array,
    codes: BinCodes,
    rows: Array,
    stats: Array,
    totals: NodeSums,
    params: Record,
    on_demand: OnDemand,
) -> None:
    narrow, step = narrow_codes(codes, len(rows))

    def info(index: int) -> ColumnDescriptor:
        candidate = candidates[unsigned(min(index, len(candidates) - 1))]
        start = candidate.first_bin * totals.width
        return ColumnDescriptor(first_code(codes, candidate.column, step), start, candidate.n_bins)

    descriptors = info(0), info(1), info(2), info(3), info(4), info(5), info(6), info(7)
    by_row, histogram, count = params.by_class == 0, on_demand.histograms, len(candidates)
    row_stats = stats if by_row else on_demand.stats
    if totals.by_class:
        fill_any_columns(histogram, descriptors, count, narrow, step, rows, row_stats, False, True)
    else:
        fill_any_columns(
            histogram, descriptors, count, narrow, step, rows, row_stats, by_row, False
        )


@helper
def clear_histograms(last: Record, width: int, on_demand: OnDemand) -> None:
    for place in range(0, (last.first_bin + last.n_bins) * width, VECTOR_WIDTH):
        store(on_demand.histograms, place, 0)


@helper
def record_bin_codes(candidate: Record, n_rows: int, on_demand: OnDemand) -> None:
    """Write the bin code that each bin of a compacted histogram stands for."""
    for i in range(n_rows):
        place = on_demand.codes[unsigned(candidate.bins_start + i)]
        on_demand.bin_codes[place] = on_demand.codes[unsigned(candidate.codes_start + i)]
