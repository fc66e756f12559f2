"""Finding the leaves of rows that a tree was not grown on."""

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import kernel, routine, signed, unsigned
from ensembles.model.nodes import LEAF, BinnedTrees
from ensembles.trees.bins import Codes
from ensembles.trees.leaves import mark_rows
from ensembles.trees.partition import Room, partition
from ensembles.trees.workspace import new_room, new_rows, new_stack


def route(tree: BinnedTrees, codes: Codes, raw: Floats) -> Array:
    """The row of the tree's values that each row of another table arrives at."""
    n_rows = codes.wide.shape[1]
    rows, picks = new_rows(n_rows), np.empty(n_rows, np.uint32)
    rows[:] = np.arange(n_rows)
    _route(tree, codes, raw, rows, new_room(n_rows), new_stack(len(tree.nodes)), picks)
    return picks


@kernel
def _route(
    tree: BinnedTrees,
    codes: Codes,
    raw: Floats,
    rows: Array,
    room: Room,
    stack: Array,
    picks: Array,
) -> None:
    send_down(tree, codes, raw, rows, room, stack, picks)


@routine
def send_down(
    tree: BinnedTrees,
    codes: Codes,
    raw: Floats,
    rows: Array,
    room: Room,
    stack: Array,
    picks: Array,
) -> None:
    """The `stack` holds nodes that wait, each with the start and the stop of its rows."""
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, 0, len(rows)
    n_waiting = 1
    while n_waiting:
        n_waiting -= 1
        top = stack[unsigned(n_waiting)]
        node, start, stop = tree.nodes[top[0]], signed(top[1]), signed(top[2])
        if node.kind == LEAF:
            mark_rows(rows[start:stop], node.child, picks)
            continue
        middle = start + partition(
            tree, top[0], node.threshold_bin, codes, raw, rows[start:stop], room
        )
        for side, first, last in ((1, middle, stop), (0, start, middle)):
            top = stack[unsigned(n_waiting)]
            top[0], top[1], top[2] = node.child + side, first, last
            n_waiting += last > first
