"""Allocating the arrays of `structures`. They fit the largest tree: untouched pages are free."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ensembles.arrays import Array, Floats, Record, aligned_empty, aligned_zeros
from ensembles.jit.simd import VECTOR_WIDTH
from ensembles.model.nodes import MAX_BINS, NODE, BinnedTrees
from ensembles.model.split_rules import raw_values
from ensembles.trees import structures
from ensembles.trees.binning.binned_matrix import Bins
from ensembles.trees.binning.bundles import Bundles
from ensembles.trees.growing.partition import SPARE_ROWS, PartitionBuffers
from ensembles.trees.histograms.accumulation import PREFETCH_ROWS
from ensembles.trees.parallel.work_queue import CACHE_LINE, MAX_THREADS
from ensembles.trees.params import TreeParams
from ensembles.trees.small_nodes import buffers
from ensembles.trees.splitting.cardinality_penalty import FREE_LEVELS
from ensembles.trees.structures import Growth, HistogramCache, OnDemand, Scratch, Table

_NEVER = 2**62
_MIN_CANDIDATES_PER_BUNDLE = 0.3  # for a cache to pay
_MIN_CACHED_ROWS = 200
_CACHED_ROWS_PER_SUM = 0.6
_MAX_CACHE_BYTES = 2**29
_MAX_SLOTS = 2**15 - 1
_ROW_PARALLEL_ROWS_PER_SUM = 8  # from here a histogram per thread is worth adding them up
_MIN_ROW_PARALLEL_ROWS = 2000
_MIN_PARALLEL_PARTITION_ROWS = 16_000
_FILL_COST_IN_BINS = 100  # filling a column costs as much as searching so many bins
_COLUMN_COST_IN_BINS = 4  # and so does visiting it
_WORKER_DELAY_IN_BINS = 300  # and telling a worker of a job, and hearing back
_UPDATED_ROWS = 4096  # at a time, so that their changes stay in the cache
_INITIAL_IMPURE_LEAVES = 2**14
_MAX_SMALL_BYTES = 2**18  # of a small node's bin codes, which stay in the L2 cache
_MAX_BATCH = 8  # candidates
_MAX_BATCHED_SUMS = 2**18  # in one histogram


def new_params(requested: TreeParams, bins: Bins, n_rows: int, n_classes: int) -> Array:
    n_codes = bins.codes.columns["n_codes"]
    params = _zeros(1, structures.PARAMS)
    record = params[0]
    depth = min(requested.max_depth or n_rows, n_rows)
    record["max_depth"], record["best_first"] = depth, requested.max_leaves is not None
    record["max_leaves"] = min(requested.max_leaves or n_rows, n_rows, 2 ** min(depth, 32))
    record["min_rows"] = min(requested.min_rows, n_rows)
    record["count_mask"] = 2 ** n_rows.bit_length() - 1
    record["by_class"], record["width"] = n_classes > 2 or requested.entropy, max(n_classes, 2)
    record["has_classes"] = n_classes > 0
    record["entropy"], record["splitter"] = requested.entropy, requested.splitter
    record["n_candidates"] = requested.n_candidates or len(n_codes)
    record["count_bits"], record["largest_step"] = n_rows.bit_length(), requested.largest_step
    record["l2"], record["min_hessian"] = requested.l2, requested.min_hessian
    record["min_share"] = requested.min_weight_share
    record["level_smoothing"] = requested.level_smoothing
    if bins.binning.n_levels.max() >= FREE_LEVELS:
        record["cardinality_penalty"] = requested.cardinality_penalty
    record["shuffle"] = requested.shuffle or record["n_candidates"] < len(n_codes)
    # With classes, where most splits of small nodes tie, it would make the trees too alike.
    record["ties_by_importance"] = requested.shuffle and not n_classes
    record["random_threshold_ties"] = requested.shuffle
    record["is_monotone"] = bool(requested.monotone)
    _choose_paths(record, bins, requested.uses_small_nodes(len(n_codes)))
    return params


def _choose_paths(record: Record, bins: Bins, uses_small_nodes: bool) -> None:
    """Set the node sizes at which one way of searching takes over from another."""
    n_codes, splitter = bins.codes.columns["n_codes"], record["splitter"]
    share, n_sums = record["n_candidates"] / len(n_codes), n_codes.mean() * record["width"]
    # Caching pays once a node's rows outweigh the bins that it must clear, subtract and scan.
    min_rows = max(n_sums * _CACHED_ROWS_PER_SUM, 2 if record["best_first"] else _MIN_CACHED_ROWS)
    record["cache_from"] = min_rows / share**2 if splitter == structures.BEST else _NEVER
    record["partition_parallel_from"] = _MIN_PARALLEL_PARTITION_ROWS
    record["row_parallel_from"] = max(n_sums * _ROW_PARALLEL_ROWS_PER_SUM, _MIN_ROW_PARALLEL_ROWS)
    # Only one-byte codes that the splitter does not alter can be read straight from the table.
    is_plain = splitter in (structures.BEST, structures.TOP_K) and not len(bins.codes.wide)
    record["max_codes"] = n_codes.max() if is_plain else _NEVER // record["width"]
    if (
        uses_small_nodes
        and is_plain
        and len(bins.by_row)
        and record["width"] <= buffers.MAX_CLASSES
    ):
        record["max_small_rows"] = max(_MAX_SMALL_BYTES // len(n_codes), buffers.MAX_RANKED_ROWS)


def cache_only_if_quicker(record: Record, n_bundles: int) -> None:
    """A cache fills every bundle for the smaller child, in place of the candidates for both."""
    if record["n_candidates"] < _MIN_CANDIDATES_PER_BUNDLE * n_bundles:
        record["cache_from"] = _NEVER


def new_table(bins: Bins, X: Floats | None) -> tuple[Table, Floats]:
    """The table and its columns' means. Only oblique splits need `X` and the means."""
    numbers = np.flatnonzero(bins.binning.n_levels == 0)
    centers = spreads = np.empty(0)
    if X is not None:
        centers, spreads = np.array([_center_and_spread(column) for column in X.T]).T.copy()
    raw = raw_values(X)
    return Table(bins.codes, bins.binning.edges, bins.extremes, raw, numbers, spreads), centers


def _center_and_spread(column: Floats) -> tuple[float, float]:
    known = column[~np.isnan(column)]
    size = float(np.abs(known).max(initial=0))
    if not size:
        return 0.0, 1.0
    known /= size  # so that no square overflows
    spread = max(float(known.std()) * size, 1e-300) if np.ptp(known) else size
    return float(known.mean()) * size, spread


def new_growth(
    params: Array, requested: TreeParams, bins: Bins, n_classes: int, centers: Floats
) -> Growth:
    n_rows, columns = bins.codes.wide.shape[1], bins.codes.columns
    n_leaves, n_terms = int(params["max_leaves"][0]), requested.n_combined
    n_oblique = 2 * n_leaves + 1 + _MAX_BATCH if n_terms else 0
    n_values = min(n_leaves, _INITIAL_IMPURE_LEAVES) if n_classes else n_leaves
    n_sets = 2 * len(columns) + requested.top_k
    tree = BinnedTrees(
        roots=np.zeros(2, np.int64),
        votes=np.ones(1),
        nodes=np.empty(2 * n_leaves, NODE),
        cover=np.empty(2 * n_leaves, np.float32),
        detail=np.empty(2 * n_leaves, np.uint32),
        level_sets=np.empty(2 * n_leaves, np.uint64),
        oblique_columns=np.empty((n_oblique, n_terms), np.uint16),
        oblique_weights=np.empty((n_oblique, n_terms + 1)),
        centers=centers,
        values=np.empty((n_values, n_classes or 1)),
    )
    return Growth(
        params=params,
        state=_zeros(1, structures.STATE),
        stats=_empty(2 * n_rows),
        weight=np.empty(0),
        rows=new_rows(n_rows),
        buffers=new_partition_buffers(n_rows),
        node_stats=_empty(2 * n_leaves, structures.NODE_STATS),
        open_nodes=_empty(n_leaves + 1, np.uint32),
        pending_sets=np.empty((n_sets, columns["n_words"].max()), np.uint64),
        stack=new_stack(n_leaves + 1),
        tree=tree,
        importances=_zeros(len(columns), np.float64),
    )


def with_capacity(tree: BinnedTrees, n_words: int, n_values: int) -> BinnedTrees:
    """Larger arrays for level sets and class shares, whose worst case is too large to allocate."""
    return tree._replace(
        level_sets=np.empty(max(4 * n_words, len(tree.level_sets)), np.uint64),
        values=np.empty((max(2 * n_values, len(tree.values)), tree.values.shape[1])),
    )


def new_stack(size: int) -> Array:
    return np.empty((size, 3), np.uint32)


def new_rows(n_rows: int) -> Array:
    return _empty(n_rows + PREFETCH_ROWS, np.uint32)[:n_rows]


def new_partition_buffers(n_rows: int) -> PartitionBuffers:
    return PartitionBuffers(_empty(n_rows, np.uint16), new_rows(n_rows + MAX_THREADS * SPARE_ROWS))


def new_cache(params: Array, bins: Bins, bundles: Bundles) -> HistogramCache:
    record, columns, n_rows = params[0], bins.codes.columns, bins.codes.wide.shape[1]
    last = bundles.codes.columns[-1]
    size = int((last["first_bin"] + last["n_bins"]) * record["width"])
    depth = min(record["max_depth"], n_rows.bit_length())
    wanted = record["max_leaves"] if record["best_first"] else depth
    n_slots = min(wanted + 1, _MAX_SLOTS, _MAX_CACHE_BYTES // (8 * size))
    n_slots = n_slots if n_rows >= record["cache_from"] else 0
    return HistogramCache(
        bundles=bundles,
        histograms=_empty(n_slots * size).reshape(n_slots, size),
        free_slots=_empty(n_slots),
        splits=_splits(0, 2 * len(columns)).reshape(2, -1),
        **thread_arrays(bins, bundles, size, 1),
    )


def thread_arrays(bins: Bins, bundles: Bundles, size: int, n_threads: int) -> dict[str, Any]:
    """The fields of a cache that depend on its threads. `size` is that of one slot."""
    return {
        "queue": _zeros((1 + n_threads) * CACHE_LINE).reshape(-1, CACHE_LINE),
        "bundle_parts": _divide_bundles(bins, bundles, n_threads),
        "partials": _empty((n_threads - 1) * size).reshape(n_threads - 1, size),
    }


def _divide_bundles(bins: Bins, bundles: Bundles, n_threads: int) -> Array:
    """Where each thread's bundles start, so that all have about the same work."""
    by_member = bins.codes.columns["n_codes"][bundles.members] + _COLUMN_COST_IN_BINS
    by_bundle = np.add.reduceat(by_member, bundles.starts[:-1, 0]) + _FILL_COST_IN_BINS
    in_order = bundles.codes.group_columns.ravel()
    costs = np.where(in_order < 0, 0, by_bundle[in_order])
    middles = costs.cumsum() - costs / 2
    head_start = min(_WORKER_DELAY_IN_BINS, costs.sum() / 2)
    starts: Array = middles.searchsorted(np.linspace(head_start, costs.sum(), n_threads + 1))
    starts[0] = 0
    return starts


def _splits(first_set: int, count: int) -> Array:
    splits = np.zeros(count, structures.SPLIT)
    splits["pending_set"] = np.arange(first_set, first_set + count)
    return splits


def new_on_demand(bins: Bins, n_rows: int, width: int, top_k: int) -> OnDemand:
    (batch_size, n_bins), n_columns = _batch(bins, width), len(bins.codes.columns)
    return OnDemand(
        stats=_empty(2 * n_rows),
        codes=_empty(2 * batch_size * (n_rows + 4 * VECTOR_WIDTH), np.uint16),
        histograms=_zeros(batch_size * n_bins * width),
        bin_codes=np.zeros(n_bins, np.uint16),
        seen=np.empty((n_bins // 64 + 1, 2), np.int64),
        values=_empty(n_rows, np.float64),
        class_hessians=np.zeros(width, np.int64),
        class_indices=np.empty(width, np.int64),
        column_order=np.empty(n_columns, np.int64),
        best_splits=_splits(2 * n_columns, top_k),
        small_nodes=_empty(1, buffers.BUFFERS),
        by_row=bins.by_row,
    )


def new_scratch(bins: Bins, width: int, directions: Array) -> Scratch:
    batch_size, n_bins = _batch(bins, width)
    size = batch_size * n_bins
    return Scratch(
        candidates=_zeros(batch_size, structures.CANDIDATE),
        left_gradient=_empty(2 * size),
        left_hessian=_empty(2 * size),
        gains=_empty(2 * size, np.float64),
        keys=_empty(size),
        ranks=_empty(size),
        ordered=_empty(size * width),
        levels=np.empty(n_bins, np.int64),
        every_code=np.arange(n_bins).astype(np.uint16),
        classes=_zeros(width + 1),
        left_classes=_zeros(width + 1),
        directions=directions,
        least_gains=_empty(2, np.float64),
        has_changed=new_rows(_UPDATED_ROWS),
        changes=_zeros(2 * _UPDATED_ROWS),
        changed_rows=new_rows(_UPDATED_ROWS),
    )


def _batch(bins: Bins, width: int) -> tuple[int, int]:
    """The most candidates in a batch, and the most bins in one histogram."""
    n_bins = max(int(bins.codes.columns["n_bins"].max()), MAX_BINS + 1)
    return _MAX_BATCH if n_bins * width <= _MAX_BATCHED_SUMS else 1, n_bins


def _zeros(length: int, dtype: DTypeLike = np.int64) -> Array:
    return aligned_zeros((length,), dtype)


def _empty(length: int, dtype: DTypeLike = np.int64) -> Array:
    return aligned_empty((length,), dtype)
