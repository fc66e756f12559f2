"""Adding up the leaves that a block of rows reaches.

Following one row down one tree waits on memory at every step. So a small tree is *swept*: each
node is tested on all rows, in vector instructions. A large one is *walked* by thousands of rows in
step, whose waits overlap; a few rows walk many trees in step instead. Either way the values are
added in the order of the trees, so a row's answer does not depend on its batch.
"""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.compiled import helper, kernel
from ensembles.intrinsics import choose
from ensembles.model.nodes import CATEGORY, COMBINATION, LEAF, Trees
from ensembles.model.steps import (
    combination_goes_right,
    goes_right,
    level_goes_right,
    number_goes_right,
)

_ROW_BITS = 12  # a walker's place is its tree, shifted by these bits, and its row
_ROW_MASK = (1 << _ROW_BITS) - 1
_MOST_SWEPT_NODES = 256
_LEAST_SWEPT_ROWS = 128
_MOST_WALKERS = 2048  # unless one tree's rows are more
_STEPS_PER_CHECK = 3


class Block(NamedTuple):
    n_rows: int  # at most 2 ** _ROW_BITS
    codes: Array  # uint16 [column, row]
    raw: Floats  # [row, column], for combinations only


class Shortcuts(NamedTuple):
    """What a model's arrays allow the scorer to skip."""

    n_one_hot: int  # so many first values are 1 for their own class and 0 for the others
    level_words: Array  # uint64 [node]: its set of levels or 0, if every set is one word


def find_shortcuts(trees: Trees, n_levels: Array) -> Shortcuts:
    first = trees.values[: trees.values.shape[1]]
    is_one_hot = (first.diagonal() == 1).all() and np.count_nonzero(first) == len(first)
    words = np.empty(0, np.uint64)
    if len(trees.level_sets) and not len(trees.mix_columns):
        by_levels = np.flatnonzero(trees.nodes["kind"] == CATEGORY)
        splits = trees.nodes[by_levels]
        if (n_levels[splits["column"]] < 64).all() and not splits["cut"].any():
            words = np.zeros(len(trees.nodes), np.uint64)
            words[by_levels] = trees.level_sets[trees.detail[by_levels]]
    return Shortcuts(len(first) if is_one_hot else 0, words)


def add_trees(
    trees: Trees,
    shortcuts: Shortcuts,
    votes: Floats,
    block: Block,
    first: int,
    last: int,
    sums: Floats,
) -> None:
    """Add trees `first` to `last` to `sums` [output, row]."""
    if block.n_rows:
        scratch = np.empty((3, max(block.n_rows, _MOST_WALKERS)), np.uint32)
        n_one_hot, level_words = shortcuts
        _add_trees(
            trees, n_one_hot, level_words, votes, block.codes, block.raw, first, last, sums, scratch
        )


@kernel
def _add_trees(
    trees: Trees,
    n_one_hot: int,
    level_words: Array,
    votes: Floats,
    codes: Array,
    raw: Floats,
    first: int,
    last: int,
    sums: Floats,
    scratch: Array,
) -> None:
    n_rows, width, tree = codes.shape[1], trees.values.shape[1], first
    while tree < last:
        root, end = trees.roots[tree], trees.roots[tree + 1]
        if n_rows >= _LEAST_SWEPT_ROWS and end - root <= _MOST_SWEPT_NODES and not len(raw):
            at = scratch[0].view(np.uint8)[:n_rows]
            _sweep(trees, root, end, codes, at)
            output = (tree - first) * width % len(sums)
            _add_leaves(
                trees.nodes[root:end], trees.values, n_one_hot, votes[tree], at, sums[output:]
            )
            tree += 1
            continue
        count = min(last - tree, scratch.shape[1] // n_rows)
        _walk(trees, level_words, tree, count, codes, raw, scratch)
        for walked in range(count):
            leaves = scratch[2, walked * n_rows : (walked + 1) * n_rows]
            output = (tree - first) * width % len(sums)
            _add_leaves(trees.nodes, trees.values, n_one_hot, votes[tree], leaves, sums[output:])
            tree += 1


@helper
def _add_leaves(
    nodes: Array, values: Floats, n_one_hot: int, vote: float, leaves: Array, sums: Floats
) -> None:
    if values.shape[1] == 1:
        flat, own = values.reshape(len(values)), sums[0]
        for row in range(len(leaves)):
            own[row] += vote * flat[nodes[leaves[row]].child]
        return
    for row in range(len(leaves)):
        value = nodes[leaves[row]].child
        if value < n_one_hot:
            sums[value, row] += vote
        else:
            for output in range(len(sums)):
                sums[output, row] += vote * values[value, output]


@helper
def _sweep(trees: Trees, root: int, end: int, codes: Array, at: Array) -> None:
    """Leave in `at` each row's leaf, counted from the root. Parents come before their children."""
    for row in range(len(at)):
        at[row] = 0
    for index in range(root, end):
        node = trees.nodes[index]
        cut, kind, column = node.cut, node.kind, codes[node.column]
        here, left = np.uint8(index - root), np.uint8(node.child - root)
        if kind == CATEGORY:
            _sweep_levels(trees.level_sets[trees.detail[index] :], cut, column, here, left, at)
        elif kind != LEAF:
            for row in range(len(at)):
                child = np.uint8(left + number_goes_right(column[row], cut, kind))
                at[row] = child if at[row] == here else at[row]


@helper
def _sweep_levels(
    level_set: Array, cut: int, codes: Array, here: np.uint8, left: np.uint8, at: Array
) -> None:
    highest, first_word = codes[0], level_set[0]
    for row in range(len(at)):
        highest = max(highest, codes[row])
    if highest < 64 and not cut:  # a set in one word needs no look-up, which would not vectorise
        for row in range(len(at)):
            child = np.uint8(left + np.uint8((first_word >> np.uint64(codes[row])) & np.uint64(1)))
            at[row] = child if at[row] == here else at[row]
    elif cut:
        for row in range(len(at)):
            if at[row] == here:
                at[row] = left + level_goes_right(level_set, 0, cut, codes[row])
    else:
        for row in range(len(at)):
            child = left + level_goes_right(level_set, 0, 0, codes[row])
            at[row] = choose(at[row] == here, child, at[row])


@helper
def _walk(
    trees: Trees,
    level_words: Array,
    first: int,
    count: int,
    codes: Array,
    raw: Floats,
    scratch: Array,
) -> None:
    """Leave in `scratch[2]` the leaf of each of `count` trees for each row."""
    at, places, leaves, n_rows = scratch[0], scratch[1], scratch[2], codes.shape[1]
    for tree in range(count):
        for row in range(n_rows):
            at[tree * n_rows + row] = trees.roots[first + tree]
            places[tree * n_rows + row] = (tree << _ROW_BITS) + row
    n_walking = count * n_rows
    while n_walking:
        for _ in range(_STEPS_PER_CHECK):
            _step(trees, level_words, codes, raw, at[:n_walking], places)
        still = np.uint64(0)
        for i in range(n_walking):
            index, place = at[i], places[i]
            leaves[np.uint64((place >> _ROW_BITS) * n_rows + (place & _ROW_MASK))] = index
            at[still], places[still] = index, place
            still += np.uint64(trees.nodes[index].kind != LEAF)
        n_walking = int(np.int64(still))


@helper
def _step(
    trees: Trees, level_words: Array, codes: Array, raw: Floats, at: Array, places: Array
) -> None:
    """Move every walker down one level. Those at a leaf stay."""
    if len(trees.detail) == 0:
        for i in range(len(at)):
            node = trees.nodes[at[i]]
            code = codes[node.column, places[i] & _ROW_MASK]
            at[i] = _moved(at[i], node, number_goes_right(code, node.cut, node.kind))
    elif len(level_words):
        for i in range(len(at)):
            node, word = trees.nodes[at[i]], level_words[at[i]]
            code = codes[node.column, places[i] & _ROW_MASK]
            by_number = number_goes_right(code, node.cut, node.kind) & (word == 0)
            by_level = (word >> np.uint64(code & 63)) & np.uint64(1)
            at[i] = _moved(at[i], node, np.int64(by_level) | by_number)
    else:
        for i in range(len(at)):
            node, row = trees.nodes[at[i]], places[i] & _ROW_MASK
            if node.kind == COMBINATION:
                right = combination_goes_right(trees, at[i], raw, row)
            else:
                right = goes_right(trees, at[i], codes[node.column, row])
            at[i] = _moved(at[i], node, right)


@helper
def _moved(index: int, node: Record, right: int) -> int:
    return int(choose(node.kind == LEAF, index, node.child + right))
