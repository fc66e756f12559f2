"""Growing trees from Python."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.model.nodes import NODE, BinnedTrees
from ensembles.trees import workspace
from ensembles.trees.bins import Bins
from ensembles.trees.board import DISMISSED
from ensembles.trees.layout import MEANS, SHARES, STEPS, VOTES, Order
from ensembles.trees.making import make_tree
from ensembles.trees.rules import TreeRules
from ensembles.trees.team import assist

_WORK_FOR_A_TEAM = 240_000  # cells times leaves, of which only the first are large
_CELLS_PER_ASSISTANT = 20_000
_LARGEST_TEAM = 16  # each member adds to the wait at every node
_WIDEST_OFFSET = 1e10  # times the width of the middle 90% of the targets
EVERY_ROW = np.empty(0)


class Grown(NamedTuple):
    tree: BinnedTrees
    importances: Floats  # [column]: the gains of its splits, in the units of the loss
    picks: Array  # uint32 [row]: the row of values that each row of the table gets


class Grower:
    """Grows one tree after another on the same bins, reusing its memory. One thread calls it.

    `n_classes` is 0 for trees on gradients. `X` is needed only for combination splits. A tree is
    grown without the rows where its `sample` is 0.
    """

    def __init__(self, bins: Bins, rules: TreeRules, n_classes: int, X: Floats | None = None):
        self._bins = bins
        self._n_rows = n_rows = bins.codes.wide.shape[1]
        own_rules = workspace.new_rules(rules, bins, n_rows, n_classes)
        self._width, self._offsets = max(n_classes, 2), (EVERY_ROW, EVERY_ROW)
        # Only a stump leaves its root's histograms as they were.
        self._may_amend = rules.max_depth == 1 and not own_rules["by_class"][0]
        self._amendable: Floats | None = None  # the classes of the last tree, if it was a stump
        self._table, centers = workspace.new_table(bins, X)
        self._growth = workspace.new_growth(own_rules, rules, bins, n_classes, centers)
        self._kept = workspace.new_kept(own_rules, bins, 1)
        self._direct = workspace.new_direct(bins, n_rows, self._width, rules.top_k)
        self._desk = workspace.new_desk(bins, self._width)
        self._assistants: list[threading.Thread] = []

    @contextmanager
    def team(self, n_threads: int) -> Iterator[None]:
        """Share the work of each tree among so many threads, where it is large enough."""
        n_cells = self._n_rows * len(self._bins.codes.columns)
        n_leaves = min(int(self._growth.rules["max_leaves"][0]), 32)
        size = min(n_threads, 2 + n_cells // _CELLS_PER_ASSISTANT, _LARGEST_TEAM)
        try:
            if size > 1 and n_cells * n_leaves >= _WORK_FOR_A_TEAM and len(self._kept.histograms):
                self._form_team(size)
            yield
        finally:
            self._dismiss()

    def _form_team(self, n_threads: int) -> None:
        self._dismiss()
        self._kept = workspace.new_kept(self._growth.rules, self._bins, n_threads)
        self._amendable = None
        for part in range(1, n_threads):
            desk = workspace.new_desk(self._bins, self._width)
            shared = part, self._table, self._growth, self._kept, desk
            assistant = threading.Thread(target=assist, args=shared, daemon=True)
            assistant.start()
            self._assistants.append(assistant)

    def _dismiss(self) -> None:
        self._kept.board[0, DISMISSED] = 1
        while self._assistants:
            self._assistants.pop().join()

    def grow_classes(
        self, classes: Floats, weight: Floats, sample: Floats, seed: int, *, hard: bool
    ) -> Grown:
        """Split by the impurity of the weighted classes. See `leaves.find_shares`."""
        may_amend = self._may_amend and sample is EVERY_ROW
        amends = may_amend and self._amendable is classes
        grown = self._grow(
            VOTES if hard else SHARES, classes, classes, weight, sample, seed, amends
        )
        self._amendable = classes if may_amend else None
        return grown

    def grow_means(self, y: Floats, weight: Floats, sample: Floats, seed: int) -> Grown:
        """Split by the squared error around the weighted means."""
        if self._offsets[0] is not y:
            self._offsets = y, _centered(y)
        return self._grow(MEANS, y, self._offsets[1], weight, sample, seed)

    def grow_steps(
        self, pull: Floats, hessian: Floats, target: Floats, sample: Floats, seed: int
    ) -> Grown:
        """Split by the gain of a Newton step, until the rows agree on `target`."""
        return self._grow(STEPS, target, pull, hessian, sample, seed)

    def leaf_rows(self) -> Iterator[Array]:
        """The rows in each leaf of the last tree."""
        growth = self._growth
        for bud in growth.buds[growth.open_nodes[: growth.state["n_nodes"][0] // 2 + 1]]:
            yield growth.rows[bud["start"] : bud["stop"]]

    def _grow(
        self,
        says: int,
        target: Floats,
        gradient: Floats,
        weight: Floats,
        sample: Floats,
        seed: int,
        amends: bool = False,
    ) -> Grown:
        order = Order(says, target, gradient, weight, sample, seed, amends)
        picks = np.empty(self._n_rows, np.uint32)
        while True:
            growth, tree = self._growth, self._growth.tree
            n_nodes, n_words, n_mixes, n_values = make_tree(
                order, self._table, growth, self._kept, self._direct, self._desk, picks
            )
            if n_words <= len(tree.level_sets) and n_values <= len(tree.values):
                own = _cut_out(tree, n_nodes, n_words, n_mixes, n_values)
                return Grown(own, growth.importances.copy(), picks)
            self._growth = growth._replace(tree=workspace.with_room(tree, n_words, n_values))
            self._form_team(1 + len(self._assistants))  # they would read the old tree
            order = order._replace(amends=False)


def _centered(y: Floats) -> Floats:
    """Targets as gradients, for a tree of means.

    Fixed point resolves offsets from a middle value better than the values themselves, and a
    sentinel such as 1e20 must not use it all up. The leaves' means come from `y` itself.
    """
    sample = np.sort(y[:: len(y) // 100 + 1])
    center, tail = sample[len(sample) // 2], len(sample) // 20
    reach = (sample[-1 - tail] - sample[tail]) * _WIDEST_OFFSET or np.inf
    offsets: Floats = np.clip(y - center, -reach, reach)
    return offsets


def _cut_out(
    tree: BinnedTrees, n_nodes: int, n_words: int, n_mixes: int, n_values: int
) -> BinnedTrees:
    return BinnedTrees(
        np.array([0, n_nodes]),
        tree.votes,
        tree.nodes.view(np.uint64)[:n_nodes].copy().view(NODE),
        tree.cover[:n_nodes].copy(),
        tree.detail[: n_nodes if n_words or n_mixes else 0].copy(),
        tree.level_sets[:n_words].copy(),
        tree.oblique_columns[:n_mixes].copy(),
        tree.oblique_weights[:n_mixes].copy(),
        tree.centers,
        tree.values[:n_values].copy(),
    )
