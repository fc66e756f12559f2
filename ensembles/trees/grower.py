"""The learner's Python interface."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.jit.decorators import without_dispatch
from ensembles.model.nodes import LEAF, NODE, BinnedTrees
from ensembles.trees import allocation
from ensembles.trees.binning.binned_matrix import Bins
from ensembles.trees.binning.bundles import Bundles, single_columns
from ensembles.trees.growing.build_tree import build_tree
from ensembles.trees.parallel.node_jobs import run_worker
from ensembles.trees.parallel.thread_trial import ThreadTrial
from ensembles.trees.parallel.work_queue import MAX_THREADS, STOPPED
from ensembles.trees.params import TreeParams
from ensembles.trees.splitting.monotone import clip_leaves
from ensembles.trees.structures import CLASS_SHARES, MEAN, NEWTON_STEP, TOP_CLASS, TreeInputs

_MIN_PARALLEL_WORK = 240_000  # rows x columns x leaves, counting only the first 32 leaves
_VALUES_PER_WORKER = 20_000
_MAX_OFFSET = 1e10  # times the width of the middle 90% of the targets
EVERY_ROW, _UNUSED, _NO_CLASSES = np.empty(0), np.empty(0), np.empty(0, np.int64)


class GrownTree(NamedTuple):
    tree: BinnedTrees
    importances: Floats  # [column]: the gains of its splits, in the units of the loss
    leaf_index: Array  # uint32 [row]: the row of `tree.values` that each row of the table gets


class Grower:
    """Grows one tree after another on the same bins, reusing its memory. One thread calls it.

    `n_classes` is 0 for regression trees. `X` is needed only for oblique splits. A tree is grown
    without the rows where its `sample` is 0. `bundle` is called if bundles would save time.
    """

    def __init__(
        self,
        bins: Bins,
        params: TreeParams,
        n_classes: int,
        X: Floats | None = None,
        bundle: Callable[[], Bundles] | None = None,
    ):
        self._bins, self._directions = bins, np.array(params.monotone, np.int64)
        n_classes = 0 if params.monotone else n_classes  # see `_as_class_tree`
        self._n_rows = n_rows = bins.codes.wide.shape[1]
        record = allocation.new_params(params, bins, n_rows, n_classes)
        self._width, self._offsets = max(n_classes, 2), (EVERY_ROW, EVERY_ROW)
        # Only a stump leaves its root's histograms as they were.
        self._is_pair_stump = params.max_depth == 1 and not (
            record["by_class"][0] or params.n_combined
        )
        self._stump_classes: Ints | None = None  # the classes of the last tree, if it was a stump
        self._derivatives = _UNUSED
        self._table, centers = allocation.new_table(bins, X)
        self._growth = allocation.new_growth(record, params, bins, n_classes, centers)
        is_cached = n_rows >= record["cache_from"][0] and not record["by_class"][0]
        self._bundles = bundle() if bundle and is_cached else single_columns(bins.codes)
        allocation.cache_only_if_quicker(record[0], len(self._bundles.codes.columns))
        self._cache = allocation.new_cache(record, bins, self._bundles)
        self._on_demand = allocation.new_on_demand(bins, n_rows, self._width, params.top_k)
        self._scratch = allocation.new_scratch(bins, self._width, self._directions)
        self._workers: list[threading.Thread] = []
        self._trial: ThreadTrial | None = None
        self._build_tree = build_tree

    @contextmanager
    def threads(self, n_threads: int) -> Iterator[None]:
        """Within this context up to `n_threads` grow each tree, if it is large enough to gain."""
        n_values = self._n_rows * len(self._bins.codes.columns)
        n_leaves = min(int(self._growth.params["max_leaves"][0]), 32)
        size = min(n_threads, 2 + n_values // _VALUES_PER_WORKER, MAX_THREADS)
        is_large = n_values * n_leaves >= _MIN_PARALLEL_WORK and len(self._cache.histograms)
        try:
            if size > 1 and is_large:
                self._trial = ThreadTrial(size)
                self._start_workers(size)
            yield
        finally:
            self._trial = None
            self._stop_workers()

    def _start_workers(self, n_threads: int) -> None:
        self._stop_workers()
        size = self._cache.histograms.shape[1]
        arrays = allocation.thread_arrays(self._bins, self._bundles, size, n_threads)
        self._cache = self._cache._replace(**arrays)
        for part in range(1, n_threads):
            scratch = allocation.new_scratch(self._bins, self._width, self._directions)
            shared = part, self._table, self._growth, self._cache, scratch
            worker = threading.Thread(target=run_worker, args=shared, daemon=True)
            worker.start()
            self._workers.append(worker)

    def _stop_workers(self) -> None:
        self._cache.queue[0, STOPPED] = 1
        while self._workers:
            self._workers.pop().join()

    def _replace_arrays(self, **arrays: Any) -> None:
        self._growth = self._growth._replace(**arrays)
        if self._workers:  # they would read the old ones
            self._start_workers(1 + len(self._workers))

    def grow_classes(
        self, classes: Ints, weight: Floats, sample: Floats, seed: int, *, hard: bool
    ) -> GrownTree:
        """Split by Gini or entropy. See `set_class_shares` for `hard`."""
        if len(self._directions):
            return _as_class_tree(
                self.grow_means(classes.astype(float), weight, sample, seed), hard
            )
        is_stump = self._is_pair_stump and sample is EVERY_ROW
        may_update = is_stump and len(self._cache.histograms) > 1
        if may_update and weight is not self._growth.weight:
            self._replace_arrays(weight=weight)
        is_incremental = may_update and self._stump_classes is classes
        kind = TOP_CLASS if hard else CLASS_SHARES
        grown = self._grow(
            TreeInputs(
                kind, classes, _UNUSED, _UNUSED, weight, sample, seed, is_stump, is_incremental
            )
        )
        self._stump_classes = classes if may_update else None
        return grown

    def grow_means(self, y: Floats, weight: Floats, sample: Floats, seed: int) -> GrownTree:
        """Split by the squared error around the weighted means."""
        if self._offsets[0] is not y:
            self._offsets = y, _centered(y)
        return self._grow(TreeInputs(MEAN, _NO_CLASSES, y, self._offsets[1], weight, sample, seed))

    def grow_newton(self, derivatives: Floats, sample: Floats, seed: int) -> GrownTree:
        """Split by the gain of a Newton step.

        `derivatives` [row, 2] has each row's negative gradient and hessian, and is overwritten.
        """
        if derivatives is not self._derivatives:
            self._derivatives = derivatives
            self._replace_arrays(stats=derivatives.view(np.int64).ravel())
        return self._grow(
            TreeInputs(NEWTON_STEP, _NO_CLASSES, _UNUSED, _UNUSED, _UNUSED, sample, seed)
        )

    def leaf_rows(self) -> Iterator[Array]:
        """The rows in each leaf of the last tree."""
        growth = self._growth
        for node in growth.node_stats[growth.open_nodes[: growth.state["n_nodes"][0] // 2 + 1]]:
            yield growth.rows[node["start"] : node["stop"]]

    def constrain(self, tree: BinnedTrees) -> BinnedTrees:
        """Make a tree's values obey the monotone constraints. Call it again after a refit."""
        if len(self._directions):
            clip_leaves(tree, self._directions)
        return tree

    def _grow(self, inputs: TreeInputs) -> GrownTree:
        n_threads = self._trial.n_threads(time.perf_counter()) if self._trial else 1
        if n_threads != 1 + len(self._workers):
            self._start_workers(n_threads)
        leaf_index = np.empty(self._n_rows, np.uint32)
        while True:
            growth, tree = self._growth, self._growth.tree
            n_nodes, n_words, n_oblique, n_values = self._build_tree(
                inputs, self._table, growth, self._cache, self._on_demand, self._scratch, leaf_index
            )
            if self._build_tree is build_tree:
                self._build_tree = without_dispatch(build_tree)
            if n_words <= len(tree.level_sets) and n_values <= len(tree.values):
                used = _copy_used_part(tree, n_nodes, n_words, n_oblique, n_values)
                return GrownTree(self.constrain(used), growth.importances.copy(), leaf_index)
            self._replace_arrays(tree=allocation.with_capacity(tree, n_words, n_values))
            inputs = inputs._replace(is_incremental=False, has_stats=not inputs.is_incremental)


def _as_class_tree(grown: GrownTree, hard: bool) -> GrownTree:
    """The tree of two classes that equals a regression tree on 0 and 1, whose gains are Gini's / 2.

    Monotone trees are grown so, because a pure leaf may be clipped and then needs its own values.
    """
    tree, shares = grown.tree, grown.tree.values[:, 0]
    rows = (shares > 0.5 if hard else 2 + np.arange(len(shares))).astype(np.uint32)
    is_leaf = tree.nodes["kind"] == LEAF
    tree.nodes["child"][is_leaf] = rows[tree.nodes["child"][is_leaf]]
    values = np.empty((0, 2)) if hard else np.column_stack([1 - shares, shares])
    return GrownTree(tree._replace(values=values), 2 * grown.importances, rows[grown.leaf_index])


def _centered(y: Floats) -> Floats:
    """The targets minus their median, as the gradients of a squared-error tree.

    Fixed point resolves these offsets better than the values themselves. They are clipped, so that
    a sentinel such as 1e20 does not take all its bits. The leaves' means come from `y` itself.
    """
    sample = np.sort(y[:: len(y) // 100 + 1])
    center, tail = sample[len(sample) // 2], len(sample) // 20
    reach = (sample[-1 - tail] - sample[tail]) * _MAX_OFFSET or np.inf
    offsets: Floats = np.clip(y - center, -reach, reach)
    return offsets


def _copy_used_part(
    tree: BinnedTrees, n_nodes: int, n_words: int, n_oblique: int, n_values: int
) -> BinnedTrees:
    return BinnedTrees(
        np.array([0, n_nodes]),
        tree.votes,
        # As words, nodes are copied in bulk. `view` would take longer than a small tree's copy.
        np.frombuffer(np.frombuffer(tree.nodes, np.uint64, n_nodes).copy(), NODE),
        tree.cover[:n_nodes].copy(),
        tree.detail[: n_nodes if n_words or n_oblique else 0].copy(),
        tree.level_sets[:n_words].copy(),
        tree.oblique_columns[:n_oblique].copy(),
        tree.oblique_weights[:n_oblique].copy(),
        tree.centers,
        tree.values[:n_values].copy(),
    )
