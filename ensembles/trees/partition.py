"""Sending rows down a tree, a node at a time."""

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.compiled import helper, kernel
from ensembles.model.nodes import CATEGORY, COMBINATION, LEAF, Trees
from ensembles.model.steps import combination_goes_right, level_goes_right, number_goes_right
from ensembles.trees.bins import Codes, gather_codes


@helper
def partition(
    tree: Trees, index: int, codes: Codes, raw: Floats, rows: Array, sides: Array, spill: Array
) -> int:
    """Move the rows that go left to the front, keeping their order, and count them."""
    _mark_sides(tree, index, codes, raw, rows, sides)
    n_left = n_right = np.uint64(0)
    for i in range(len(rows)):
        # Writing to both sides and moving on in one needs no branch.
        rows[n_left] = spill[n_right] = rows[i]
        n_right += np.uint64(sides[i])
        n_left = np.uint64(i + 1) - n_right
    right = rows[n_left:]
    for i in range(len(right)):
        right[i] = spill[i]
    return len(rows) - len(right)


@helper
def _mark_sides(
    tree: Trees, index: int, codes: Codes, raw: Floats, rows: Array, sides: Array
) -> None:
    node = tree.nodes[index]
    cut, kind = node.cut, node.kind
    if kind == COMBINATION:
        for i in range(len(rows)):
            sides[i] = combination_goes_right(tree, index, raw, rows[i])
        return
    gather_codes(codes, node.column, rows, sides)
    if kind == CATEGORY:
        first_word = tree.detail[index]
        for i in range(len(rows)):
            sides[i] = level_goes_right(tree.level_sets, first_word, cut, sides[i])
    else:
        for i in range(len(rows)):
            sides[i] = number_goes_right(sides[i], cut, kind)


def route(tree: Trees, codes: Codes, raw: Floats, rows: Array, leaf_values: Array) -> None:
    """Note in `leaf_values` the row of `tree.values` that each of `rows` arrives at."""
    rows = rows.astype(np.uint32)
    spans = np.empty((len(tree.nodes), 2), np.int64)
    _route(tree, codes, raw, rows, np.empty(len(rows), np.uint16), rows.copy(), spans, leaf_values)


@kernel
def _route(
    tree: Trees,
    codes: Codes,
    raw: Floats,
    rows: Array,
    sides: Array,
    spill: Array,
    spans: Array,
    leaf_values: Array,
) -> None:
    spans[0, 0], spans[0, 1] = 0, len(rows)
    for index in range(len(tree.nodes)):
        node, start, stop = tree.nodes[index], spans[index, 0], spans[index, 1]
        if node.kind == LEAF:
            for row in rows[start:stop]:
                leaf_values[row] = node.child
        else:
            middle = start + partition(tree, index, codes, raw, rows[start:stop], sides, spill)
            spans[node.child, 0], spans[node.child, 1] = start, middle
            spans[node.child + 1, 0], spans[node.child + 1, 1] = middle, stop
