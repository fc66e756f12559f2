"""The work on one large node, as jobs with a part for each thread.

Split search is divided by bundles of columns, and quantizing and partitioning by rows. Histograms
are built by bundles too, unless the rows far outnumber the bins. Then each thread builds partial
histograms of its own rows, which are added up.
"""

from ensembles.arrays import Array
from ensembles.jit.decorators import helper, kernel, routine, signed, unsigned
from ensembles.jit.intrinsics import prefetch
from ensembles.trees.binning.binned_matrix import GROUP_WIDTH, BinCodes
from ensembles.trees.growing.partition import (
    ROW_STEP,
    SPARE_ROWS,
    PartitionBuffers,
    copy_back,
    partition,
    separate_sides,
)
from ensembles.trees.histograms.cache import (
    add_histogram,
    column_slice,
    fill_columns,
    search_columns,
    unbundle,
)
from ensembles.trees.histograms.incremental import UNSCALED_SLOT, scale_histogram, update_stats
from ensembles.trees.histograms.quantization import quantize_in_place
from ensembles.trees.parallel.work_queue import (
    FIRST_NODE,
    KIND,
    RESULT,
    SECOND_NODE,
    SECOND_RESULT,
    claim,
    finish,
    next_job,
    post,
    wait_for_parts,
)
from ensembles.trees.structures import NO_GAIN, Growth, HistogramCache, Scratch, Table

_SEPARATE, _COPY_BACK, QUANTIZE, UPDATE, _FILL, _ADD_AND_SEARCH, _FILL_AND_SEARCH = range(7)


@helper
def run_root_job(
    kind: int, table: Table, growth: Growth, cache: HistogramCache, scratch: Scratch
) -> tuple[int, int]:
    """QUANTIZE all rows' stats and return their sums, or UPDATE them and return the changes'."""
    _run_job(kind, 0, 0, table, growth, cache, scratch)
    gradient = hessian = 0
    for part in cache.queue[1:]:
        gradient, hessian = gradient + part[RESULT], hessian + part[SECOND_RESULT]
    return gradient, hessian


@helper
def partition_node(
    index: int, table: Table, growth: Growth, cache: HistogramCache, scratch: Scratch
) -> None:
    node = growth.node_stats[unsigned(index)]
    rows, threshold = growth.rows[node.start : node.stop], node.partition_bin
    if len(cache.partials) == 0 or len(rows) < growth.params[0].partition_parallel_from:
        partition(growth.tree, index, threshold, table.codes, table.raw, rows, growth.buffers)
        return
    for kind in range(_SEPARATE, _COPY_BACK + 1):
        _run_job(kind, index, index, table, growth, cache, scratch)


@helper
def search_cached(
    smaller: int, larger: int, table: Table, growth: Growth, cache: HistogramCache, scratch: Scratch
) -> None:
    """Fill `cache.splits` for two sibling nodes, or for the root given twice."""
    node, is_filled = growth.node_stats[smaller], growth.state[0].is_incremental != 0
    is_long = node.stop - node.start >= growth.params[0].row_parallel_from
    if is_long and len(cache.partials) and not is_filled:
        _run_job(_FILL, smaller, larger, table, growth, cache, scratch)
        is_filled = True
    kind = _ADD_AND_SEARCH if is_filled else _FILL_AND_SEARCH
    _run_job(kind, smaller, larger, table, growth, cache, scratch)


@helper
def _run_job(
    kind: int,
    first: int,
    second: int,
    table: Table,
    growth: Growth,
    cache: HistogramCache,
    scratch: Scratch,
) -> None:
    job = post(cache.queue, kind, first, second)
    _claim_parts(job, 0, table, growth, cache, scratch)
    wait_for_parts(cache.queue, job)


@kernel
def run_worker(
    first_part: int, table: Table, growth: Growth, cache: HistogramCache, scratch: Scratch
) -> None:
    """Work on each job until stopped. Taking the same part first keeps its data in cache."""
    job = next_job(cache.queue, 0)
    while job:
        for place in (FIRST_NODE, SECOND_NODE):  # they arrive from the other core during the claim
            for node in (cache.queue[0, place], cache.queue[0, place] + 1):
                prefetch(growth.node_stats, node)
        _claim_parts(job, first_part, table, growth, cache, scratch)
        job = next_job(cache.queue, job)


@routine
def _claim_parts(
    job: int, first_part: int, table: Table, growth: Growth, cache: HistogramCache, scratch: Scratch
) -> None:
    queue, n_parts = cache.queue, len(cache.queue) - 1
    for turn in range(first_part, first_part + n_parts):
        part = turn - n_parts if turn >= n_parts else turn
        if claim(queue, part, job) if part else first_part == 0:
            if queue[0, KIND] <= _COPY_BACK:
                _partition_part(part, table, growth, queue)
            elif queue[0, KIND] == QUANTIZE:
                _quantize_part(part, growth, queue)
            elif queue[0, KIND] == UPDATE:
                _update_part(part, growth, cache, scratch)
            elif queue[0, KIND] == _FILL:
                _fill_part(part, growth, cache)
            else:
                _search_part(part, table.codes, growth, cache, scratch)
            finish(queue, part)


@helper
def _span(part: int, n_parts: int, n_rows: int) -> tuple[int, int]:
    size = -(-n_rows // (n_parts * ROW_STEP)) * ROW_STEP
    return min(part * size, n_rows), min((part + 1) * size, n_rows)


@helper
def _partition_part(part: int, table: Table, growth: Growth, queue: Array) -> None:
    index = queue[0, FIRST_NODE]
    node = growth.node_stats[index]
    rows, threshold = growth.rows[node.start : node.stop], signed(node.partition_bin)
    start, stop = _span(part, len(queue) - 1, len(rows))
    row_copy = growth.buffers.row_copy[start + part * SPARE_ROWS :]
    if queue[0, KIND] == _SEPARATE:
        buffers = PartitionBuffers(growth.buffers.sides[start:], row_copy)
        queue[1 + part, RESULT] = separate_sides(
            growth.tree, index, threshold, table.codes, table.raw, rows[start:stop], buffers
        )
        return
    n_left, left_before, left_from_here = queue[1 + part, RESULT], 0, 0
    for other in range(len(queue) - 1):
        left_before += queue[1 + other, RESULT] * (other < part)
        left_from_here += queue[1 + other, RESULT] * (other >= part)
    copy_back(row_copy, n_left, stop - start - n_left, rows, left_before, start + left_from_here)


@helper
def _quantize_part(part: int, growth: Growth, queue: Array) -> None:
    """Quantize one part of the rows, and list them as the root's."""
    start, stop = _span(part, len(queue) - 1, len(growth.rows))
    stats, rows = growth.stats[2 * start : 2 * stop], growth.rows[start:stop]
    sums = quantize_in_place(stats, growth.state[0], growth.params[0].count_bits)
    queue[1 + part, RESULT], queue[1 + part, SECOND_RESULT] = sums
    for i in range(len(rows)):
        rows[i] = start + i


@helper
def _update_part(part: int, growth: Growth, cache: HistogramCache, scratch: Scratch) -> None:
    """Update one part of the rows' stats, and add the changes to the last stump's histograms."""
    start, stop = _span(part, len(cache.queue) - 1, len(growth.rows))
    filled = cache.partials[part - 1] if part else cache.histograms[UNSCALED_SLOT]
    gradient, hessian, block_rows = 0, 0, len(scratch.changed_rows)
    for first in range(start, max(stop, start + 1), block_rows):  # even an empty part is cleared
        found = update_stats(first, growth.weight[first:stop][:block_rows], growth, scratch)
        gradient, hessian = gradient + found[1], hessian + found[2]
        rows, changes = scratch.changed_rows[: found[0]], scratch.changes
        _fill_all(filled, part > 0 and first == start, rows, changes, first, growth, cache)
    cache.queue[1 + part, RESULT], cache.queue[1 + part, SECOND_RESULT] = gradient, hessian


@helper
def _fill_part(part: int, growth: Growth, cache: HistogramCache) -> None:
    """Build the histograms of one part of a node's rows."""
    node = growth.node_stats[cache.queue[0, FIRST_NODE]]
    rows = growth.rows[node.start : node.stop]
    start, stop = _span(part, len(cache.queue) - 1, len(rows))
    filled = cache.partials[part - 1] if part else cache.histograms[node.slot]
    _fill_all(filled, True, rows[start:stop], growth.stats, 0, growth, cache)


@helper
def _fill_all(
    histogram: Array,
    clear_first: bool,
    rows: Array,
    stats: Array,
    first_row: int,
    growth: Growth,
    cache: HistogramCache,
) -> None:
    codes, params = cache.bundles.codes, growth.params[0]
    for group in codes.group_columns:
        bundles = group[: _count_columns(group)]
        fill_columns(histogram, clear_first, bundles, codes, rows, stats, first_row, params)


@helper
def _search_part(
    part: int, codes: BinCodes, growth: Growth, cache: HistogramCache, scratch: Scratch
) -> None:
    """Complete the histograms of one part of the bundles, and search their columns."""
    queue, params, bundles = cache.queue, growth.params[0], cache.bundles
    siblings = growth.node_stats[queue[0, FIRST_NODE]], growth.node_stats[queue[0, SECOND_NODE]]
    rows, is_incremental = (
        growth.rows[siblings[0].start : siblings[0].stop],
        growth.state[0].is_incremental,
    )
    filled = cache.histograms[UNSCALED_SLOT if is_incremental else siblings[0].slot]
    first, last = cache.bundle_parts[part], cache.bundle_parts[part + 1]
    scratch.least_gains[0] = scratch.least_gains[1] = NO_GAIN
    for group in range(first // GROUP_WIDTH, -(-last // GROUP_WIDTH)):
        offset = group * GROUP_WIDTH
        own = bundles.codes.group_columns[group][max(first - offset, 0) : last - offset]
        own = own[: _count_columns(own)]
        if queue[0, KIND] == _ADD_AND_SEARCH:
            for partial in cache.partials:
                add_histogram(filled, partial, own, bundles.codes, params)
        elif len(own):
            fill_columns(filled, True, own, bundles.codes, rows, growth.stats, 0, params)
        for bundle in own:
            columns = bundles.members[bundles.starts[bundle, 0] : bundles.starts[bundle + 1, 0]]
            if len(columns) > 1:
                unbundle(filled, bundle, bundles, codes, params)
            for column in columns[: len(columns) * is_incremental]:
                span = column_slice(codes.columns[column], params)
                scale_histogram(filled[span], cache.histograms[siblings[0].slot][span], params)
            search_columns(columns, siblings, codes, params, cache, scratch, growth.pending_sets)


@helper
def _count_columns(group_columns: Array) -> int:
    count = 0
    for column in group_columns:
        count += column >= 0
    return count
