"""One row's prediction in one kernel call, straight from the `Trees`.

For one row, binning and the calls from Python would cost more than the trees do. So its values are
compared with the thresholds themselves. All trees are walked in step, so that their waits on memory
overlap. The sums are taken in the scorer's order, and so are the same to the last bit.
"""

from typing import Any

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.jit.decorators import helper, kernel, signed, unsigned
from ensembles.model.binning import level_code
from ensembles.model.links import link_rows
from ensembles.model.nodes import CATEGORY, LEAF
from ensembles.model.split_rules import level_goes_right
from ensembles.model.trees import TREE_NODE, Trees

# Measured: more leave the cache, and then the packed nodes' one fetch a step is quicker.
MAX_NODES = 80_000
_TREE_SHIFT = unsigned(32)  # a walker is one word: its tree, and the node where it stands


class RowScorer:
    """For trees with no oblique splits."""

    def __init__(self, trees: Trees, base: Floats, n_outputs: int) -> None:
        # numba takes its time over every argument, and longer over a record array than over words.
        by_column = np.column_stack([trees.threshold_starts[:-1], trees.n_levels])
        splits = trees.nodes.view(np.uint64), trees.detail, trees.thresholds, trees.level_sets
        self._arrays = *splits, by_column, trees.roots, trees.votes, trees.values, base
        self._shape, self._n_scratch = (1, n_outputs), 2 * len(trees.votes) + len(base)

    def predict(self, X: Floats, n_trees: int, factor: float, is_log_odds: bool) -> Floats:
        predictions, scratch = np.empty(self._shape), np.empty(self._n_scratch)
        row = X[0].astype(np.float64)
        _predict(row, *self._arrays, n_trees, factor, is_log_odds, scratch, predictions)
        return predictions


@kernel
def _predict(
    row: Floats,
    words: Array,
    detail: Array,
    thresholds: Floats,
    level_sets: Array,
    by_column: Ints,
    roots: Ints,
    votes: Floats,
    values: Floats,
    base: Floats,
    n_trees: int,
    factor: float,
    is_log_odds: bool,
    scratch: Floats,
    predictions: Floats,
) -> None:
    nodes, sums = words.view(TREE_NODE), scratch[: len(base)]
    walkers = scratch[len(base) :].view(np.uint64)
    leaves, n_walking = walkers[n_trees:], unsigned(0)
    for tree in range(n_trees):
        n_walking = _record_node(
            unsigned(tree), unsigned(roots[tree]), nodes, leaves, walkers, n_walking
        )
    while n_walking:
        count, n_walking = n_walking, unsigned(0)
        for i in range(count):
            tree, at = walkers[i] >> _TREE_SHIFT, np.uint32(walkers[i])
            node, more = nodes[at], signed(detail[at]) if len(detail) else 0
            value = row[node.column]
            if node.kind == CATEGORY:
                code = level_code(value, by_column[node.column, 1])
                goes_right = level_goes_right(level_sets, more, node.operand, code)
            else:
                place = by_column[node.column, 0] + signed(node.operand) + 256 * more
                goes_right = (value > thresholds[unsigned(place)]) | (value != value) & (
                    node.kind > 0
                )
            child = unsigned(node.child) + unsigned(goes_right)
            n_walking = _record_node(tree, child, nodes, leaves, walkers, n_walking)

    for output in range(len(base)):
        sums[output] = base[output]
    output = 0
    for tree in range(n_trees):
        leaf = nodes[leaves[tree]].child
        for part in range(values.shape[1]):
            sums[output] += votes[tree] * values[leaf, part]
            output = output + 1 if output + 1 < len(sums) else 0
    link_rows(sums.reshape(len(sums), 1), factor, is_log_odds, predictions)


@helper
def _record_node(
    tree: Any, at: Any, nodes: Array, leaves: Array, walkers: Array, n_walking: Any
) -> Any:
    """Note a node both as a leaf and as a walker, and count the walker unless it is a leaf."""
    leaves[tree], walkers[n_walking] = at, tree << _TREE_SHIFT | at
    return n_walking + unsigned(nodes[at].kind != LEAF)
