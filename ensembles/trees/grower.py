"""Growing trees from Python."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.model.nodes import Trees
from ensembles.trees import workspace
from ensembles.trees.bins import Bins
from ensembles.trees.growing import grow
from ensembles.trees.layout import ALL_CHANGED, TIE, Order
from ensembles.trees.leaves import Sapling
from ensembles.trees.rules import TreeRules
from ensembles.trees.stats import amend_class_stats, set_class_stats, set_gradient_stats
from ensembles.trees.team import DISMISSED, assist

_CELLS_FOR_A_TEAM = 8_000
_MOST_CHANGED = 0.7  # the share of rows from which filling afresh is quicker than amending
_WIDEST_OFFSET = 1e10  # times the width of the middle 90% of the targets


class Grower:
    """Grows one tree after another on the same bins, reusing its memory. One thread calls it.

    `n_classes` is 0 for trees on gradients. `X` is needed only for combination splits.
    """

    def __init__(self, bins: Bins, rules: TreeRules, n_classes: int, X: Floats | None = None):
        self._bins, self._asked = bins, rules
        self._n_rows = n_rows = bins.codes.wide.shape[1]
        own_rules = workspace.new_rules(rules, bins, n_rows, n_classes)
        self._by_class, self._width = bool(own_rules["by_class"][0]), max(n_classes, 2)
        self._amendable: Floats | None = None  # the classes of the last tree, if it was a stump
        self._table, centers = workspace.new_table(bins, X)
        n_columns, n_terms = len(bins.codes.columns), rules.n_combined
        self._growth = workspace.new_growth(own_rules, n_rows, n_columns, n_terms, centers)
        self._kept = workspace.new_kept(own_rules, bins, n_rows)
        self._direct = workspace.new_direct(bins, n_rows, self._width, rules.top_k)
        self._desk = workspace.new_desk(bins, self._width)
        self._all_rows = np.arange(n_rows, dtype=np.uint32)

    @contextmanager
    def team(self, n_threads: int) -> Iterator[None]:
        """Share the work of each tree among so many threads, where it is large enough."""
        codes, kept = self._bins.codes, self._kept
        n_groups = len(codes.members)
        worthwhile = len(kept.histograms) and self._n_rows * len(codes.columns) >= _CELLS_FOR_A_TEAM
        size = min(n_threads, n_groups) if worthwhile else 1
        assistants = [
            threading.Thread(target=self._assist, args=(rank * n_groups // size,), daemon=True)
            for rank in range(1, size)
        ]
        kept.board[DISMISSED] = 0
        try:
            for assistant in assistants:
                assistant.start()
            yield
        finally:
            kept.board[DISMISSED] = 1
            for assistant in filter(threading.Thread.is_alive, assistants):
                assistant.join()

    def _assist(self, first_group: int) -> None:
        desk = workspace.new_desk(self._bins, self._width)
        assist(first_group, self._bins.codes, self._growth, self._kept, desk)

    def grow_classes(
        self, classes: Floats, weight: Floats, rows: Array | None, seed: int
    ) -> Sapling:
        """Split `rows` (None is all) by the impurity of their weighted classes."""
        growth, count_bits = self._growth, self._n_rows.bit_length()
        n_changed = ALL_CHANGED
        if self._amendable is classes and rows is None:
            amended = growth.changes, growth.spill
            unit, count = amend_class_stats(growth.stats, classes, weight, count_bits, *amended)
            n_changed = count if count < self._n_rows * _MOST_CHANGED else ALL_CHANGED
        else:
            unit = set_class_stats(growth.stats, classes, weight, count_bits, self._by_class)
        sapling = self._grow(classes, rows, seed, unit, unit, n_changed)
        # Only a stump leaves its root's histograms as they were.
        if len(growth.changes) and rows is None and not self._by_class:
            self._amendable = classes
        return sapling

    def grow_means(self, y: Floats, weight: Floats, rows: Array | None, seed: int) -> Sapling:
        """Split `rows` by the squared error around their weighted means."""
        # Fixed point resolves offsets from a middle value better than the values themselves, and a
        # sentinel such as 1e20 must not use it all up. The leaves' means come from `y` itself.
        sample = np.sort(y[:: len(y) // 100 + 1])
        center, tail = sample[len(sample) // 2], len(sample) // 20
        reach = (sample[-1 - tail] - sample[tail]) * _WIDEST_OFFSET or np.inf
        offsets = np.clip(y - center, -reach, reach)
        return self.grow_gradients(weight * offsets, weight, y, rows, seed)

    def grow_gradients(
        self, gradient: Floats, hessian: Floats, target: Floats, rows: Array | None, seed: int
    ) -> Sapling:
        """Split `rows` by the gain of a Newton step, until they agree on `target`."""
        units = set_gradient_stats(self._growth.stats, gradient, hessian, self._n_rows.bit_length())
        return self._grow(target, rows, seed, *units)

    def _grow(
        self,
        target: Floats,
        rows: Array | None,
        seed: int,
        gradient_unit: float,
        mass_unit: float,
        n_changed: int = ALL_CHANGED,
    ) -> Sapling:
        table, self._amendable = self._table._replace(target=target), None
        rows = self._all_rows if rows is None else rows
        least_mass = self._asked.min_hessian * mass_unit
        if share := self._asked.min_weight_share:
            least_mass = max(least_mass, share * (1 - TIE) * self._growth.stats[1::2][rows].sum())
        l2 = min(self._asked.l2 * mass_unit, 1e100)
        order = Order(len(rows), n_changed, seed, l2, int(min(least_mass, 2**62)))
        while True:
            growth = self._growth
            growth.rows[: len(rows)] = rows
            n_nodes, n_words, n_mixes = grow(
                order, table, growth, self._kept, self._direct, self._desk
            )
            if n_words <= len(growth.tree.level_sets):
                break
            # Room for the most level sets that a tree could have would be vast, so it is added.
            roomier = growth.tree._replace(level_sets=np.empty(4 * n_words, np.uint64))
            self._growth, order = (
                growth._replace(tree=roomier),
                order._replace(n_changed=ALL_CHANGED),
            )
        tree = _cut_out(growth.tree, n_nodes, n_words, n_mixes)
        return Sapling(tree, growth, table, len(rows), gradient_unit, mass_unit)


def _cut_out(tree: Trees, n_nodes: int, n_words: int, n_mixes: int) -> Trees:
    return Trees(
        np.array([0, n_nodes]),
        tree.votes,
        tree.nodes.view(np.uint64)[:n_nodes].copy().view(tree.nodes.dtype),
        tree.cover[:n_nodes].copy(),
        tree.detail[: n_nodes if n_words or n_mixes else 0].copy(),
        tree.level_sets[:n_words].copy(),
        tree.mix_columns[:n_mixes].copy(),
        tree.mix_weights[:n_mixes].copy(),
        tree.centers,
        tree.values,
    )
