"""The records and arrays that the learner's kernels share.

Each row has two integers, its `stats`. The second is its hessian in fixed point; for Gini, entropy
and squared error, that is its weight. The low bits hold a 1, so a sum of hessians also counts its
rows. With 4 such bits, hessians of 3 and 5 are stored and summed as

    (3 << 4 | 1) + (5 << 4 | 1) == 8 << 4 | 2       a hessian of 8, in 2 rows

The first integer depends on the form of the histograms:

- In *pair form* it is the row's negative gradient, called `gradient` throughout, and a bin holds
  the two sums. Squared error, Newton steps and two-class Gini are one formula on those.
- In *class form* (more classes, or entropy) it is the row's class. A histogram holds all the bins'
  weights for the first class, then all for the second, and so on.

Integer sums are exact. So a child's histogram is exactly its parent's minus its sibling's, equal
splits tie exactly, and the tree is the same on any number of threads.
"""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.decorators import helper
from ensembles.model.nodes import BinnedTrees
from ensembles.trees.binning.binned_matrix import BinCodes
from ensembles.trees.binning.bundles import Bundles
from ensembles.trees.growing.partition import PartitionBuffers

BEST, COMBINATIONS, TOP_K, EXTRA = range(4)  # the splitters
MEAN, NEWTON_STEP, CLASS_SHARES, TOP_CLASS = range(4)  # what a leaf predicts
NO_SLOT = -1
NO_GAIN = -1.0
TIE = 1e-10  # gains within this share of each other are equal


# `TreeParams` as kernels read them, with what is derived from them and from the table.
PARAMS = np.dtype(
    [
        ("max_depth", "i8"),
        ("max_leaves", "i8"),
        ("best_first", "i8"),  # grow leaf-wise; otherwise depth first
        ("min_rows", "i8"),  # in a leaf
        ("count_bits", "i8"),  # the low bits of a hessian sum, which count its rows
        ("count_mask", "i8"),  # those bits set
        ("scaled_min_hessian", "i8"),  # `min_hessian` in the current tree's fixed point
        ("width", "i8"),  # the sums in a bin: 2 in pair form, else one for each class
        ("has_classes", "i8"),
        ("by_class", "i8"),  # histograms are in class form
        ("entropy", "i8"),
        ("splitter", "i8"),
        ("n_candidates", "i8"),  # the columns tried at a node
        ("shuffle", "i8"),  # try them in a random order
        ("random_threshold_ties", "i8"),  # see `node_split._midpoint_bin_with_random_ties`
        ("ties_by_importance", "i8"),  # see `small_nodes.search`
        ("is_monotone", "i8"),  # some column has a monotone constraint
        ("cache_from", "i8"),  # the fewest rows of a node that caches its histograms
        ("row_parallel_from", "i8"),  # the fewest rows for which threads divide rows, not columns
        ("partition_parallel_from", "i8"),  # the fewest that threads partition together
        ("max_codes", "i8"),  # in any column; see `reads_in_place`
        ("max_small_rows", "i8"),  # the most rows of a node that `small_nodes` handles
        ("l2", "f8"),
        ("scaled_l2", "f8"),  # `l2` in the current tree's fixed point
        ("min_hessian", "f8"),  # in a leaf
        ("min_share", "f8"),  # of the root's hessian, in a leaf
        ("largest_step", "f8"),
        ("level_smoothing", "f8"),
        ("cardinality_penalty", "f8"),
        ("class_factors", "f8", (2,)),  # 1 but for a stump; see `histograms.incremental`
    ]
)
# The counters of the tree being grown.
STATE = np.dtype(
    [
        ("n_nodes", "i8"),
        ("n_open", "i8"),  # nodes whose split is found but not yet made
        ("n_free", "i8"),  # slots of the histogram cache
        ("n_words", "i8"),  # used in the tree's level sets
        ("n_oblique", "i8"),  # oblique splits
        ("random", "i8"),  # the random generator's state
        ("is_incremental", "i8"),  # as in `TreeInputs`
        ("gradient_scale", "f8"),  # what a gradient of 1 has become in fixed point
        ("hessian_scale", "f8"),
        ("stat_sums", "i8", (2,)),  # of the root's rows, before any class factors
        ("reference_rows", "i8", (2,)),  # [class]: see `histograms.incremental`
        ("reference_stats", "f8", (2,)),  # their hessians, before rounding
    ]
)
# A column being searched for one node's split.
CANDIDATE = np.dtype(
    [
        ("column", "i8"),
        ("is_category", "i8"),
        ("first_bin", "i8"),  # of its histogram, among those of the batch
        ("n_bins", "i8"),
        ("has_missing", "i8"),  # it is numeric, and its first bin holds missing values
        ("n_levels", "i8"),  # of a category, that occur in the node
        ("drawn_bin", "i8"),  # the highest code left of an extra tree's threshold, or 0 for none
        ("missing_right", "i8"),  # at its best split
        ("codes_start", "i8"),  # where its rows' bin codes start in `OnDemand.codes`
        ("bins_start", "i8"),  # where its rows' histogram bins start there
        ("gain", "f8"),  # of its best split
        ("penalty_factor", "f8"),  # what the cardinality penalty multiplies that gain by
    ]
)
SPLIT = np.dtype(
    [
        ("column", "i8"),
        ("last_code", "i8"),  # numeric: the node's highest bin code that goes left
        ("next_code", "i8"),  # numeric: its lowest that goes right
        ("missing_right", "i8"),
        ("left_gradient", "i8"),
        ("left_hessian", "i8"),
        ("pending_set", "i8"),  # categorical: the row of `Growth.pending_sets` with its levels
        ("n_words", "i8"),  # categorical: the length of that set
        ("threshold_bin", "i8"),  # categorical: how the set is stored; see `model.nodes`
        ("gain", "f8"),
    ]
)
# What is known of a node while the tree grows.
NODE_STATS = np.dtype(
    [
        ("start", "u4"),  # its rows are `Growth.rows[start:stop]`
        ("stop", "u4"),
        ("depth", "u4"),
        ("partition_bin", "u4"),  # divides its rows as its threshold will, and is known sooner
        ("slot", "i2"),  # in the histogram cache, or NO_SLOT
        ("is_pure", "i2"),  # all its rows have the same target
        ("constant_columns", "i8"),  # a bit for each column known to be constant in it
        ("gradient", "i8"),
        ("hessian", "i8"),
        ("left_gradient", "i8"),  # of its best split
        ("left_hessian", "i8"),
        ("gain", "f8"),
        ("noise_gain", "f8"),  # see `cardinality_penalty`
        ("lower", "f4"),  # the bounds on its value, if `is_monotone`
        ("upper", "f4"),
    ]
)


class NodeSums(NamedTuple):
    """The sums of the node being searched. Class form has its classes' in `Scratch.classes`."""

    by_class: bool
    width: int
    gradient: int
    hessian: int
    gain_scale: float  # the parts of a pair's gain that are the same for every threshold
    l2_offset: float
    lower: float  # the node's bounds
    upper: float


@helper
def new_totals(by_class: bool, width: int, gradient: int, node: Record, params: Record) -> NodeSums:
    hessian, l2 = node.hessian, params.scaled_l2
    both_sides = hessian + 2 * l2
    gain_scale = (2 if params.by_class else 1) / both_sides  # Gini counts both of two classes
    l2_offset = float(gradient) ** 2 * l2 / (both_sides * (hessian + l2))
    return NodeSums(
        by_class, width, gradient, hessian, gain_scale, l2_offset, node.lower, node.upper
    )


class TreeInputs(NamedTuple):
    """What differs from one tree to the next."""

    leaf_kind: int
    # Those that a kind does not use are empty. NEWTON_STEP's `Growth.stats` arrive holding floats.
    classes: Array  # int64
    target: Floats  # for MEAN
    gradient: Floats  # for MEAN, not yet multiplied by the weight
    weight: Floats
    sample: Floats  # rows where it is 0 are left out; empty for none
    seed: int
    is_pair_stump: bool = False  # of two classes on all rows, whose leaves need only their sums
    is_incremental: bool = False  # it follows such a stump; see `histograms.incremental`
    has_stats: bool = False  # the last tree's, which is being grown again


class Scratch(NamedTuple):
    """One thread's buffers for scoring thresholds. Each candidate has its own part of them."""

    candidates: Array  # CANDIDATE: the current batch
    left_gradient: Array  # int64: cumulative sums, once for each side that missing values may take
    left_hessian: Array  # int64
    gains: Floats  # of a split after that bin
    keys: Array  # int64 [bin]: what a category's bins are sorted by
    ranks: Array  # int64 [bin]: each one's rank in that order
    ordered: Array  # int64: the histogram in that order
    levels: Array  # int64 [rank]: one category's codes in that order
    every_code: Array  # uint16: 0, 1, 2, ...
    classes: Array  # int64: the node's weight in each class
    left_classes: Array  # int64
    directions: Array  # int64 [column]: `TreeParams.monotone`
    least_gains: Floats  # [sibling]: what a cached column must gain to be worth keeping
    has_changed: Array  # uint32 [row of a block]: see `histograms.incremental`
    changes: Array  # int64: two for each row of a block
    changed_rows: Array  # uint32


class HistogramCache(NamedTuple):
    """Large nodes' histograms of all columns, and what threads need to fill and search them."""

    bundles: Bundles
    histograms: Array  # int64 [slot, bin * width]
    free_slots: Array  # int64: a stack
    splits: Array  # SPLIT [sibling, column]: the best of each column
    queue: Array  # int64: see `parallel.work_queue`
    bundle_parts: Array  # int64 [thread + 1]: where its bundles start in `BinCodes.group_columns`
    partials: Array  # int64 [worker, bin * width]: the histograms of each worker's rows


class OnDemand(NamedTuple):
    """The buffers for searching a node whose histograms are not cached."""

    stats: Array  # int64: two for each row of the node
    codes: Array  # uint16: for each candidate, the rows' bin codes and then their histogram bins
    histograms: Array  # int64: the candidates' histograms, all zero between uses
    bin_codes: Array  # uint16 [bin]: the code that each bin of a compacted histogram stands for
    seen: Array  # int64 [word, 2]: a bit for each code that occurs, and the count in earlier words
    values: Floats  # [row of the node]: a combination's values
    class_hessians: Array  # int64 [class]: its weight in the node, all zero between uses
    class_indices: Array  # int64 [class]: its index among the node's classes
    column_order: Array  # int64: the columns, shuffled as they are drawn
    best_splits: Array  # SPLIT: the best splits so far, best first
    small_nodes: Array  # `small_nodes.buffers.BUFFERS` [1]
    by_row: Array  # as in `Bins`


class Table(NamedTuple):
    """The training rows, binned, and what maps bins back to values."""

    codes: BinCodes
    edges: Floats  # [column, MAX_BINS]
    extremes: Floats  # as in `Bins`
    raw: Floats  # [row, column], for combinations only
    number_columns: Array  # int64
    spreads: Floats  # [column]: standard deviations, for combinations only


class Growth(NamedTuple):
    """The tree being grown, and its working arrays."""

    params: Array  # PARAMS [1]
    state: Array  # STATE [1]
    stats: Array  # int64: two for each row
    weight: Floats  # [row]: what an incremental stump's stats are updated to
    rows: Array  # uint32: the sampled rows, each node's together, and then those left out
    buffers: PartitionBuffers
    node_stats: Array  # NODE_STATS [node]
    open_nodes: Array  # uint32: a heap or a stack of nodes with a split waiting; later the leaves
    pending_sets: Array  # uint64 [set, word]: the level sets of the best splits so far
    stack: Array  # uint32: see `route_rows`
    tree: BinnedTrees
    importances: Floats  # [column]: the sum of its splits' gains
