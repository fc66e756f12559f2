"""The work on one large node, as jobs with a part for each thread.

Split search is divided by columns, and partitioning by rows. Histograms are built by columns too,
unless the rows far outnumber the bins. Then each thread builds partial histograms of its own rows,
which are added up.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, kernel, routine, unsigned
from ensembles.trees.binning.binned_matrix import GROUP_WIDTH, BinCodes
from ensembles.trees.growing.partition import (
    ROW_STEP,
    PartitionBuffers,
    mark_sides,
    move_rows,
    partition,
)
from ensembles.trees.histograms.cache import add_histogram, fill_columns, search_columns
from ensembles.trees.parallel.work_queue import (
    FIRST_NODE,
    KIND,
    N_CHANGED,
    RESULT,
    SECOND_NODE,
    claim,
    finish,
    next_job,
    post,
    wait_for_parts,
)
from ensembles.trees.structures import ALL_CHANGED, Growth, HistogramCache, Scratch, Table

_MARK, _MOVE, _FILL, _ADD_AND_SEARCH, _FILL_AND_SEARCH = range(5)
_MIN_PARALLEL_PARTITION_ROWS = 6000


@helper
def partition_node(
    index: int, table: Table, growth: Growth, cache: HistogramCache, scratch: Scratch
) -> None:
    node = growth.node_stats[unsigned(index)]
    rows, threshold = growth.rows[node.start : node.stop], node.partition_bin
    if len(cache.partials) == 0 or len(rows) < _MIN_PARALLEL_PARTITION_ROWS:
        partition(growth.tree, index, threshold, table.codes, table.raw, rows, growth.buffers)
        return
    for kind in range(_MARK, _MOVE + 1):
        _run_job(kind, index, index, table, growth, cache, scratch)


@helper
def search_cached(
    smaller: int, larger: int, table: Table, growth: Growth, cache: HistogramCache, scratch: Scratch
) -> None:
    """Fill `cache.splits` for two sibling nodes, or for the root given twice."""
    n_rows = len(_rows_to_add(growth.node_stats[smaller], growth, cache.queue)[0])
    by_rows = len(cache.partials) > 0 and n_rows >= growth.params[0].row_parallel_from
    if by_rows:
        _run_job(_FILL, smaller, larger, table, growth, cache, scratch)
    kind = _ADD_AND_SEARCH if by_rows else _FILL_AND_SEARCH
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
        _claim_parts(job, first_part, table, growth, cache, scratch)
        job = next_job(cache.queue, job)


@routine
def _claim_parts(
    job: int, first_part: int, table: Table, growth: Growth, cache: HistogramCache, scratch: Scratch
) -> None:
    queue, n_parts = cache.queue, len(cache.queue) - 1
    for turn in range(first_part, first_part + n_parts):
        part = turn - n_parts if turn >= n_parts else turn
        if claim(queue, part, job):
            if queue[0, KIND] <= _MOVE:
                _partition_part(part, table, growth, queue)
            elif queue[0, KIND] == _FILL:
                _fill_part(part, table.codes, growth, cache)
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
    rows, threshold = growth.rows[node.start : node.stop], node.partition_bin
    start, stop = _span(part, len(queue) - 1, len(rows))
    buffers = PartitionBuffers(growth.buffers.sides[start:], growth.buffers.row_copy[start:])
    if queue[0, KIND] == _MARK:
        queue[1 + part, RESULT] = mark_sides(
            growth.tree, index, threshold, table.codes, table.raw, rows[start:stop], buffers
        )
        return
    right_before = right_from_here = 0
    for other in range(len(queue) - 1):
        right_before += queue[1 + other, RESULT] * (other < part)
        right_from_here += queue[1 + other, RESULT] * (other >= part)
    move_rows(buffers, stop - start, rows, start - right_before, len(rows) - right_from_here)


@helper
def _rows_to_add(node: Record, growth: Growth, queue: Array) -> tuple[Array, Array, bool]:
    """The rows to add to a node's histograms, their stats, and whether those go by row number."""
    if queue[0, N_CHANGED] == ALL_CHANGED:
        return growth.rows[node.start : node.stop], growth.stats, True
    return growth.buffers.row_copy[: queue[0, N_CHANGED]], growth.changes, False


@helper
def _fill_part(part: int, codes: BinCodes, growth: Growth, cache: HistogramCache) -> None:
    """Add one part of the rows to the histograms of all columns."""
    queue, node = cache.queue, growth.node_stats[cache.queue[0, FIRST_NODE]]
    rows, stats, by_row = _rows_to_add(node, growth, queue)
    start, stop = _span(part, len(queue) - 1, len(rows))
    rows, stats = rows[start:stop], stats[0 if by_row else 2 * start :]
    filled = cache.partials[part - 1] if part else cache.histograms[node.slot]
    clear_first = by_row or part > 0
    for group_columns in codes.group_columns:
        columns = group_columns[: _count_columns(group_columns)]
        fill_columns(filled, clear_first, columns, codes, rows, stats, by_row, growth.params[0])


@helper
def _search_part(
    part: int, codes: BinCodes, growth: Growth, cache: HistogramCache, scratch: Scratch
) -> None:
    """Complete the histograms of one part of the columns, and search them."""
    queue, params = cache.queue, growth.params[0]
    siblings = growth.node_stats[queue[0, FIRST_NODE]], growth.node_stats[queue[0, SECOND_NODE]]
    rows, stats, by_row = _rows_to_add(siblings[0], growth, queue)
    filled, first = cache.histograms[siblings[0].slot], cache.column_parts[part]
    last = cache.column_parts[part + 1]
    for group in range(first // GROUP_WIDTH, -(-last // GROUP_WIDTH)):
        offset = group * GROUP_WIDTH
        group_columns = codes.group_columns[group][max(first - offset, 0) : last - offset]
        columns = group_columns[: _count_columns(group_columns)]
        if queue[0, KIND] == _ADD_AND_SEARCH:
            for partial in cache.partials:
                add_histogram(filled, partial, columns, codes, params)
        elif len(columns):
            fill_columns(filled, by_row, columns, codes, rows, stats, by_row, params)
        search_columns(columns, siblings, codes, params, cache, scratch, growth.pending_sets)


@helper
def _count_columns(group_columns: Array) -> int:
    count = 0
    for column in group_columns:
        count += column >= 0
    return count
