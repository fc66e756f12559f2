"""Finding the leaves of rows that a tree was not grown on."""

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, kernel, routine, signed, unsigned, without_dispatch
from ensembles.model.nodes import LEAF, BinnedTrees
from ensembles.trees.allocation import new_partition_buffers, new_rows, new_stack
from ensembles.trees.binning.binned_matrix import BinCodes, copy_codes
from ensembles.trees.growing.leaves import mark_rows
from ensembles.trees.growing.partition import PartitionBuffers, partition, sides_of_codes

_BLOCK_ROWS = 4096


class Router:
    """Finds the leaves of another table's rows, tree after tree, in the same buffers."""

    def __init__(self, codes: BinCodes, raw: Floats) -> None:
        n_rows = codes.wide.shape[1]
        self._table, self._stack = (codes, raw), new_stack(0)
        self._rows, self._buffers = new_rows(n_rows), new_partition_buffers(n_rows)
        self._route = _route

    def leaf_index(self, tree: BinnedTrees) -> Array:
        """The row of the tree's values that each row arrives at."""
        if len(self._stack) < len(tree.nodes):
            self._stack = new_stack(len(tree.nodes))
        leaf_index = np.empty(len(self._rows), np.uint32)
        self._route(tree, *self._table, self._rows, self._buffers, self._stack, leaf_index)
        if self._route is _route:
            self._route = without_dispatch(_route)
        return leaf_index


@kernel
def _route(
    tree: BinnedTrees,
    codes: BinCodes,
    raw: Floats,
    rows: Array,
    buffers: PartitionBuffers,
    stack: Array,
    leaf_index: Array,
) -> None:
    for row in range(len(rows)):
        rows[row] = row
    route_rows(tree, codes, raw, rows, 0, buffers, stack, leaf_index)


@routine
def route_rows(
    tree: BinnedTrees,
    codes: BinCodes,
    raw: Floats,
    rows: Array,
    max_stopped: int,
    buffers: PartitionBuffers,
    stack: Array,
    leaf_index: Array,
) -> None:
    """Partition the rows down the tree. `stack` holds (node, start, stop) of nodes to visit.

    Where at most `max_stopped` rows reach a split, they stop there and are marked with ~node.
    """
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, 0, len(rows)
    n_waiting = 1
    while n_waiting:
        n_waiting -= 1
        top = stack[unsigned(n_waiting)]
        node, start, stop = tree.nodes[top[0]], signed(top[1]), signed(top[2])
        if node.kind == LEAF or stop - start <= max_stopped:
            mark = signed(node.child) if node.kind == LEAF else ~signed(top[0])
            mark_rows(rows[start:stop], mark, leaf_index)
            continue
        middle = start + partition(
            tree, top[0], node.threshold_bin, codes, raw, rows[start:stop], buffers
        )
        for side, first, last in ((1, middle, stop), (0, start, middle)):
            top = stack[unsigned(n_waiting)]
            top[0], top[1], top[2] = node.child + side, first, last
            n_waiting += last > first


@helper
def route_stump(tree: BinnedTrees, codes: BinCodes, buffer: Array, leaf_index: Array) -> None:
    """`route_rows` for one split on a column, and for all rows, which need not be moved."""
    root, left, right = tree.nodes[0], tree.nodes[1].child, tree.nodes[2].child
    for start in range(0, len(leaf_index), _BLOCK_ROWS):
        leaves = leaf_index[start : start + _BLOCK_ROWS]
        sides = buffer[: len(leaves)]
        copy_codes(codes, root.column, start, sides)
        shift, limit = sides_of_codes(tree, unsigned(0), signed(root.threshold_bin), codes, sides)
        for i in range(len(leaves)):
            leaves[i] = right if np.uint16(sides[i] - shift) > np.uint16(limit) else left
