"""Making the arrays of `layout`. They fit the largest tree, since untouched pages are free."""

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.lanes import SLACK
from ensembles.model.nodes import MAX_BINS, NODE, Trees
from ensembles.model.steps import raw_values
from ensembles.trees import layout
from ensembles.trees.bins import Bins
from ensembles.trees.chance import FREE_LEVELS
from ensembles.trees.layout import Desk, Direct, Growth, Kept, Table
from ensembles.trees.rules import TreeRules
from ensembles.trees.team import new_board

_NEVER = 2**62
_MOST_KEPT_BYTES = 2**29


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
    own["level_smoothing"] = asked.level_smoothing
    own["level_toll"] = asked.level_toll if bins.coding.n_levels.max() >= FREE_LEVELS else 0
    share = own["n_candidates"] / len(n_codes)
    own["shuffle"] = asked.shuffle or share < 1
    # Keeping pays once a node's rows outweigh the cells that it must clear, subtract and scan.
    worthwhile = asked.splitter == layout.BEST and share >= 0.25
    own["keep_from"] = n_codes.mean() * own["width"] / 4 / share**2 if worthwhile else _NEVER
    return rules


def new_table(bins: Bins, X: Floats | None) -> tuple[Table, Floats]:
    """The table without its target, and the columns' centers. Only combinations need `X`."""
    numbers = np.flatnonzero(bins.coding.n_levels == 0)
    centers = spreads = np.empty(0)
    if X is not None:
        centers, spreads = np.array([_center_and_spread(column) for column in X.T]).T.copy()
    raw = raw_values(X)
    return Table(
        bins.codes, bins.coding.edges, bins.extremes, np.empty(0), raw, numbers, spreads
    ), centers


def _center_and_spread(column: Floats) -> tuple[float, float]:
    known = column[~np.isnan(column)]
    size = float(np.abs(known).max(initial=0))
    if not size:
        return 0.0, 1.0
    known /= size  # so that no square overflows
    return float(known.mean()) * size, max(float(known.std()) * size, 1e-300) if np.ptp(
        known
    ) else size


def new_growth(rules: Array, n_rows: int, n_columns: int, n_terms: int, centers: Floats) -> Growth:
    n_leaves = int(rules["max_leaves"][0])
    n_mixes = 2 * n_leaves + 2 if n_terms else 0
    tree = Trees(
        roots=np.zeros(2, np.int64),
        votes=np.ones(1),
        nodes=np.empty(2 * n_leaves, NODE),
        cover=np.empty(2 * n_leaves, np.float32),
        detail=np.empty(2 * n_leaves, np.uint32),
        level_sets=np.empty(2 * n_leaves, np.uint64),
        mix_columns=np.empty((n_mixes, n_terms), np.uint16),
        mix_weights=np.empty((n_mixes, n_terms + 1)),
        centers=centers,
        values=np.empty((0, 1)),
    )
    return Growth(
        rules=rules,
        state=np.zeros(1, layout.STATE),
        stats=_aligned(2 * n_rows),
        changes=_aligned(2 * n_rows if rules["max_depth"][0] == 1 else 0),
        rows=np.empty(n_rows, np.uint32),
        spill=np.empty(n_rows, np.uint32),
        buds=np.empty(2 * n_leaves, layout.BUD),
        open_nodes=np.zeros(n_leaves + 1, np.int64),
        tree=tree,
        importances=np.zeros(n_columns),
    )


def new_kept(rules: Array, bins: Bins, n_rows: int) -> Kept:
    own, columns = rules[0], bins.codes.columns
    size = int(columns["n_codes"].sum() * own["width"])
    wanted = own["max_leaves"] if own["best_first"] else min(own["max_depth"], n_rows.bit_length())
    n_slots = min(wanted + 1, _MOST_KEPT_BYTES // (8 * size)) if n_rows >= own["keep_from"] else 0
    return Kept(
        histograms=_aligned(n_slots * size).reshape(n_slots, size),
        free_slots=np.empty(n_slots, np.int64),
        splits=np.zeros((2, len(columns)), layout.SPLIT),
        board=new_board(len(bins.codes.members)),
    )


def new_direct(bins: Bins, n_rows: int, width: int, top_k: int) -> Direct:
    n_cells = _most_codes(bins)
    return Direct(
        stats=_aligned(2 * n_rows),
        codes=np.empty(n_rows, np.uint16),
        values=np.empty(n_rows),
        cells=_aligned(n_cells * width),
        occupied=np.zeros(n_cells + 64, np.int8),
        class_places=np.full(width, -1),
        present=np.empty(width + 1, np.int64),
        draws=np.empty(len(bins.codes.columns), np.int64),
        leaders=np.zeros(top_k, layout.SPLIT),
    )


def new_desk(bins: Bins, width: int) -> Desk:
    n_cells = _most_codes(bins) + 2 * SLACK
    return Desk(
        order=np.empty(n_cells, np.uint32),
        left_gradient=_aligned(n_cells),
        left_mass=_aligned(n_cells),
        gains=_aligned(n_cells).view(np.float64),
        classes=_aligned(width + 1),
        left_classes=_aligned(width + 1),
    )


def _most_codes(bins: Bins) -> int:
    return max(int(bins.codes.columns["n_codes"].max()), MAX_BINS + 1)


def _aligned(length: int) -> Array:
    """int64 zeros that start on a cache line, and have room after them for a last vector."""
    block = np.zeros(length + 2 * SLACK, np.int64)
    start = -block.ctypes.data % 64 // 8
    return block[start : start + length]
