"""A tree that has its splits, and what its leaves hold. The method decides what they say."""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.compiled import kernel
from ensembles.model.nodes import LEAF, Trees
from ensembles.trees.layout import Growth, Table
from ensembles.trees.partition import route


class Sapling(NamedTuple):
    """It reads the grower's memory, so finish it before the next tree grows."""

    tree: Trees
    growth: Growth
    table: Table
    n_rows: int  # that it was grown on
    gradient_unit: float
    mass_unit: float

    def number_leaves(self, n_classes: int = 0) -> Array:
        """Point each leaf at a row of values, and return the leaves that need one of their own.

        The first `n_classes` rows are shared by all leaves that hold that class alone.
        """
        nodes, growth = self.tree.nodes, self.growth
        leaves = np.empty(len(nodes) // 2 + 1, np.int64)
        count = _number_leaves(
            nodes, growth.buds, growth.rows, self.table.target, n_classes, leaves
        )
        return leaves[:count]

    def rows_of(self, leaf: int) -> Array:
        bud = self.growth.buds[leaf]
        return self.growth.rows[bud["start"] : bud["stop"]]

    def newton_steps(self, leaves: Array, l2: float, largest: float) -> Floats:
        steps, units = np.empty(len(leaves)), (self.gradient_unit, self.mass_unit)
        _find_steps(leaves, self.growth.buds, *units, l2, largest, steps)
        return steps

    def class_shares(self, leaves: Array, weight: Floats, n_classes: int) -> Floats:
        shares = np.zeros((len(leaves), n_classes))
        growth = self.growth
        if growth.rules[0]["by_class"]:
            _add_classes(leaves, growth.buds, growth.rows, self.table.target, weight, shares)
        else:
            shares[:, 1] = second = growth.buds["gradient"][leaves]
            shares[:, 0] = growth.buds["mass"][leaves] - second
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def means(self, leaves: Array, weight: Floats) -> Floats:
        means = np.empty(len(leaves))
        _find_means(leaves, self.growth.buds, self.growth.rows, self.table.target, weight, means)
        return means

    def importances(self) -> Floats:
        """The gains of each column's splits, in the units of the loss."""
        return self.growth.importances * (self.mass_unit / self.gradient_unit / self.gradient_unit)

    def leaf_values(self, left_out: Array | None) -> Array:
        """Each table row's row of values, once the leaves point at theirs."""
        index = np.empty(len(self.growth.rows), np.uint32)
        _mark_rows(self.tree.nodes, self.growth.buds, self.growth.rows, index)
        if left_out is not None:
            route(self.tree, self.table.codes, self.table.raw, left_out, index)
        return index


@kernel
def _number_leaves(
    nodes: Array, buds: Array, rows: Array, target: Floats, n_classes: int, leaves: Array
) -> int:
    count = 0
    for index in range(len(nodes)):
        if nodes[index].kind == LEAF:
            own = rows[buds[index].start : buds[index].stop]
            n_alike = 1
            while n_classes and n_alike < len(own) and target[own[n_alike]] == target[own[0]]:
                n_alike += 1
            if n_classes and n_alike == len(own):
                nodes[index].child = int(target[own[0]])
            else:
                nodes[index].child, leaves[count] = n_classes + count, index
                count += 1
    return count


@kernel
def _add_classes(
    leaves: Array, buds: Array, rows: Array, classes: Floats, weight: Floats, sums: Floats
) -> None:
    for i in range(len(leaves)):
        for row in rows[buds[leaves[i]].start : buds[leaves[i]].stop]:
            sums[i, np.uint64(int(classes[row]))] += weight[row]


@kernel
def _find_steps(
    leaves: Array,
    buds: Array,
    gradient_unit: float,
    mass_unit: float,
    l2: float,
    largest: float,
    steps: Floats,
) -> None:
    for i in range(len(leaves)):
        bud = buds[leaves[i]]
        step = bud.gradient / gradient_unit / (bud.mass / mass_unit + l2)
        steps[i] = min(max(step, -largest), largest)


@kernel
def _find_means(
    leaves: Array, buds: Array, rows: Array, target: Floats, weight: Floats, means: Floats
) -> None:
    for i in range(len(leaves)):
        own = rows[buds[leaves[i]].start : buds[leaves[i]].stop]
        # Measured from one of the values, the mean of equal values is exactly that value.
        anchor, offsets, total = target[own[0]], 0.0, 0.0
        for row in own:
            offsets += weight[row] * (target[row] - anchor)
            total += weight[row]
        means[i] = anchor + offsets / total


@kernel
def _mark_rows(nodes: Array, buds: Array, rows: Array, index: Array) -> None:
    for leaf in range(len(nodes)):
        if nodes[leaf].kind == LEAF:
            value, own = nodes[leaf].child, rows[buds[leaf].start : buds[leaf].stop]
            for i in range(len(own)):
                index[own[i]] = value
