"""Making the arrays of `layout`. They fit the largest tree, since untouched pages are free."""

import numpy as np
from numpy.typing import DTypeLike

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.simd import VECTOR_WIDTH
from ensembles.model.nodes import MAX_BINS, NODE, BinnedTrees
from ensembles.model.split_rules import raw_values
from ensembles.trees import layout
from ensembles.trees.bins import Bins
from ensembles.trees.board import LINE
from ensembles.trees.chance import FREE_LEVELS
from ensembles.trees.filling import FETCH_AHEAD
from ensembles.trees.layout import Desk, Direct, Growth, Kept, Table
from ensembles.trees.partition import Room
from ensembles.trees.rules import TreeRules

_NEVER = 2**62
_LEAST_KEPT_SHARE = 0.4  # of the columns, as candidates
_LEAST_KEPT_ROWS = 200
_KEPT_ROWS_PER_SUM = 0.6
_MOST_KEPT_BYTES = 2**29
_MOST_SLOTS = 2**15 - 1
_SHARED_ROWS_PER_SUM = 8  # from which a histogram for each thread pays for adding them up
_LEAST_SHARED_ROWS = 2000
_FILLING_CELLS = 100  # what filling a column costs, beside searching its cells
_SPARE_BYTES = 128  # a cache line to align by, and a vector after the end
_FIRST_SHARES = 2**14  # mixed leaves
_BATCH = 8  # trials
_MOST_BATCHED_SUMS = 2**18  # in one histogram


def new_rules(asked: TreeRules, bins: Bins, n_rows: int, n_classes: int) -> Array:
    n_codes = bins.codes.columns["n_codes"]
    rules = np.zeros(1, layout.RULES)
    own = rules[0]
    depth = min(asked.max_depth or n_rows, n_rows)
    own["max_depth"], own["best_first"] = depth, asked.max_leaves is not None
    own["max_leaves"] = min(asked.max_leaves or n_rows, n_rows, 2 ** min(depth, 32))
    own["min_rows"], own["count_mask"] = min(asked.min_rows, n_rows), 2 ** n_rows.bit_length() - 1
    own["by_class"], own["width"] = n_classes > 2 or asked.entropy, max(n_classes, 2)
    own["has_classes"] = n_classes > 0
    own["entropy"], own["splitter"] = asked.entropy, asked.splitter
    own["n_candidates"] = asked.n_candidates or len(n_codes)
    own["count_bits"], own["largest_step"] = n_rows.bit_length(), asked.largest_step
    own["asked_l2"], own["min_hessian"] = asked.l2, asked.min_hessian
    own["min_share"], own["level_smoothing"] = asked.min_weight_share, asked.level_smoothing
    own["level_toll"] = asked.level_toll if bins.binning.n_levels.max() >= FREE_LEVELS else 0
    own["shuffle"] = asked.shuffle or own["n_candidates"] < len(n_codes)
    _choose_paths(own, bins)
    return rules


def _choose_paths(own: Record, bins: Bins) -> None:
    """Set the sizes of node at which one way to search gives way to another."""
    n_codes, splitter = bins.codes.columns["n_codes"], own["splitter"]
    share, n_sums = own["n_candidates"] / len(n_codes), n_codes.mean() * own["width"]
    # Keeping pays once a node's rows outweigh the cells that it must clear, subtract and scan.
    worthwhile = splitter == layout.BEST and share >= _LEAST_KEPT_SHARE
    least_rows = max(n_sums * _KEPT_ROWS_PER_SUM, _LEAST_KEPT_ROWS)
    own["keep_from"] = least_rows / share**2 if worthwhile else _NEVER
    own["share_rows_from"] = max(n_sums * _SHARED_ROWS_PER_SUM, _LEAST_SHARED_ROWS)
    # Only the table's own codes, of one byte, can be read where they lie.
    is_plain = splitter in (layout.BEST, layout.TOP_K) and not len(bins.codes.wide)
    own["most_codes"] = n_codes.max() if is_plain else _NEVER // own["width"]
    own["most_few"] = VECTOR_WIDTH if is_plain and splitter == layout.BEST else 0


def new_table(bins: Bins, X: Floats | None) -> tuple[Table, Floats]:
    """The table, and the columns' centers. Only combinations need `X`."""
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
    rules: Array, asked: TreeRules, bins: Bins, n_classes: int, centers: Floats
) -> Growth:
    n_rows, columns = bins.codes.wide.shape[1], bins.codes.columns
    n_leaves, n_terms = int(rules["max_leaves"][0]), asked.n_combined
    n_mixes = 2 * n_leaves + 1 + _BATCH if n_terms else 0
    tree = BinnedTrees(
        roots=np.zeros(2, np.int64),
        votes=np.ones(1),
        nodes=np.empty(2 * n_leaves, NODE),
        cover=np.empty(2 * n_leaves, np.float32),
        detail=np.empty(2 * n_leaves, np.uint32),
        level_sets=np.empty(2 * n_leaves, np.uint64),
        oblique_columns=np.empty((n_mixes, n_terms), np.uint16),
        oblique_weights=np.empty((n_mixes, n_terms + 1)),
        centers=centers,
        values=np.empty((min(n_leaves, _FIRST_SHARES) if n_classes else n_leaves, n_classes or 1)),
    )
    return Growth(
        rules=rules,
        state=np.zeros(1, layout.STATE),
        stats=_unset(2 * n_rows),
        changes=_unset(2 * n_rows if rules["max_depth"][0] == 1 else 0),
        rows=new_rows(n_rows),
        room=new_room(n_rows),
        buds=_unset(2 * n_leaves * layout.BUD.itemsize // 8).view(layout.BUD),
        open_nodes=np.empty(n_leaves + 1, np.uint32),
        drafts=np.empty((2 * len(columns) + asked.top_k, columns["n_words"].max()), np.uint64),
        stack=new_stack(n_leaves + 1),
        tree=tree,
        importances=np.zeros(len(columns)),
    )


def with_room(tree: BinnedTrees, n_words: int, n_values: int) -> BinnedTrees:
    """Room for the most level sets and class shares of any tree would be vast, so it is added."""
    return tree._replace(
        level_sets=np.empty(max(4 * n_words, len(tree.level_sets)), np.uint64),
        values=np.empty((max(2 * n_values, len(tree.values)), tree.values.shape[1])),
    )


def new_stack(size: int) -> Array:
    return np.empty((size, 3), np.uint32)


def new_rows(n_rows: int) -> Array:
    return _unset(n_rows + FETCH_AHEAD, np.uint32)[:n_rows]


def new_room(n_rows: int) -> Room:
    return Room(_unset(n_rows, np.uint16), new_rows(n_rows))


def new_kept(rules: Array, bins: Bins, n_threads: int) -> Kept:
    own, columns, n_rows = rules[0], bins.codes.columns, bins.codes.wide.shape[1]
    size = int(columns["n_cells"].sum() * own["width"])
    wanted = own["max_leaves"] if own["best_first"] else min(own["max_depth"], n_rows.bit_length())
    n_slots = min(wanted + 1, _MOST_SLOTS, _MOST_KEPT_BYTES // (8 * size))
    n_slots = n_slots if n_rows >= own["keep_from"] else 0
    return Kept(
        histograms=_unset(n_slots * size).reshape(n_slots, size),
        free_slots=np.empty(n_slots, np.int64),
        splits=_splits(0, 2 * len(columns)).reshape(2, -1),
        board=_zeros((1 + n_threads) * LINE).reshape(-1, LINE),
        shares=_share_columns(bins, n_threads),
        partials=_unset((n_threads - 1) * size).reshape(n_threads - 1, size),
    )


def _share_columns(bins: Bins, n_threads: int) -> Array:
    members = bins.codes.members.ravel()
    costs = np.where(members < 0, 0, bins.codes.columns["n_cells"][members] + _FILLING_CELLS)
    middles = costs.cumsum() - costs / 2
    starts: Array = middles.searchsorted(np.linspace(0, costs.sum(), n_threads + 1))
    return starts


def _splits(first_draft: int, count: int) -> Array:
    splits = np.zeros(count, layout.SPLIT)
    splits["draft"] = np.arange(first_draft, first_draft + count)
    return splits


def new_direct(bins: Bins, n_rows: int, width: int, top_k: int) -> Direct:
    (n_trials, n_cells), n_columns = _batch(bins, width), len(bins.codes.columns)
    return Direct(
        stats=_unset(2 * n_rows),
        codes=_unset(2 * n_trials * (n_rows + 4 * VECTOR_WIDTH), np.uint16),
        cells=_zeros(n_trials * n_cells * width),
        names=np.zeros(n_cells, np.uint16),
        seen=np.empty((n_cells // 64 + 1, 2), np.int64),
        values=np.empty(n_rows),
        class_masses=np.zeros(width, np.int64),
        class_places=np.empty(width, np.int64),
        draws=np.empty(n_columns, np.int64),
        leaders=_splits(2 * n_columns, top_k),
    )


def new_desk(bins: Bins, width: int) -> Desk:
    n_trials, n_cells = _batch(bins, width)
    size = n_trials * n_cells
    return Desk(
        trials=np.zeros(n_trials, layout.TRIAL),
        left_gradient=_unset(2 * size),
        left_mass=_unset(2 * size),
        gains=_unset(2 * size, np.float64),
        keys=_unset(size),
        ranks=_unset(size),
        ordered=_unset(size * width),
        levels=np.empty(n_cells, np.int64),
        every_code=np.arange(n_cells).astype(np.uint16),
        classes=_zeros(width + 1),
        left_classes=_zeros(width + 1),
    )


def _batch(bins: Bins, width: int) -> tuple[int, int]:
    """The most trials at a time, and the most cells in one."""
    n_cells = max(int(bins.codes.columns["n_cells"].max()), MAX_BINS + 1)
    return _BATCH if n_cells * width <= _MOST_BATCHED_SUMS else 1, n_cells


def _zeros(length: int) -> Array:
    return _aligned(np.zeros(8 * length + _SPARE_BYTES, np.uint8)).view(np.int64)


def _unset(length: int, dtype: DTypeLike = np.int64) -> Array:
    size = length * np.dtype(dtype).itemsize
    return _aligned(np.empty(size + _SPARE_BYTES, np.uint8)).view(dtype)


def _aligned(block: Array) -> Array:
    """The part that starts on a cache line, and has room after it for a last vector."""
    start: int = -block.__array_interface__["data"][0] % 64
    return block[start : start + len(block) - _SPARE_BYTES]
