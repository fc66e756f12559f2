"""The top levels of each tree, tested on all rows at once in vector instructions.

Testing a split on every row costs about a hundredth of following one row through it. So a tree's
top levels are the splits that over a hundredth of its rows reach, or all of a small tree.

The nodes where the top levels end are numbered from left to right. Each row holds a byte, its
*position*: the lowest number under the node that it has reached. Parents are tested first, so no
row's position lies within a split's left side but those of the split's own rows, which are at its
start. Counted from that start, modulo 256, theirs are 0 and all others are past the left side.
So a test need not ask which rows have reached its split:

    position = max(position, n_left if byte & mask > limit else 0) + shift

`shift` moves the count's start to that of the next split, and at last back to 0. The byte is the
row's in one of the `byte_columns`. A category's split has a test for each byte column that holds a
level which goes right.
"""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Bools, Record
from ensembles.jit.decorators import helper, kernel
from ensembles.jit.intrinsics import prefetch
from ensembles.jit.long_vectors import LONG_BYTES, load_long
from ensembles.jit.simd import Vector, store, where
from ensembles.model.nodes import CATEGORY, LEAF, OBLIQUE
from ensembles.model.scoring.byte_columns import (
    HIGH_BIT,
    MAX_BYTE_COLUMNS,
    TILE_ROWS,
    ByteColumns,
    number_byte_columns,
    wide_key,
)
from ensembles.model.scoring.packed_nodes import PACKED_NODE, PackedNodes
from ensembles.model.trees import Trees, threshold_bin

NODE_TEST = np.dtype(
    [("column", "u4"), ("n_left", "u1"), ("shift", "u1"), ("mask", "i1"), ("limit", "i1")]
)
_HEADER_FIELDS = "root", "first_split", "first_test", "first_position", "is_whole", "has_sets"
TREE_HEADER = np.dtype([(name, "u4") for name in _HEADER_FIELDS])
# While the top levels grow, a split's left child takes over its branch, and its right child starts
# one. `n_tests` counts the tree's tests up to those of that split.
_BRANCH = np.dtype([(name, "i8") for name in ("node", "parent", "n_tests", "size", "position")])

MAX_POSITIONS = 255
_SPLITS_PER_LINE = 64 // PACKED_NODE.itemsize
_MAX_TESTS = 512
_ALL_BITS = -1
_MAX_WHOLE_SPLITS = 96
_WIDE = -1  # in place of a column's number of byte columns
_MIN_COVER = 1 / 128  # for each test


class TopLevels(NamedTuple):
    trees: Array  # TREE_HEADER [tree + 1]
    tests: Array  # NODE_TEST [test]
    node_ids: Array  # uint32 [position]: the node there


def find_top_levels(
    trees: Trees, packed: PackedNodes, node_ids: Array, is_wide: Bools
) -> tuple[TopLevels, ByteColumns]:
    """The top levels of each tree, and the byte columns that they test."""
    n_splits = np.diff(trees.roots) // 2
    n_bytes = np.where(trees.n_levels < 8 * MAX_BYTE_COLUMNS, trees.n_levels // 8 + 1, 0)
    n_bytes[is_wide] = _WIDE
    max_tests = np.minimum(n_splits * max(n_bytes.max(), 1), _MAX_TESTS)
    top_levels = TopLevels(
        np.zeros(len(trees.roots), TREE_HEADER),
        np.empty(max_tests.sum() + MAX_BYTE_COLUMNS, NODE_TEST),
        np.empty(np.minimum(n_splits + 1, MAX_POSITIONS).sum(), np.uint32),
    )
    _choose_top_levels(
        trees, packed, node_ids, n_bytes, top_levels, np.empty(MAX_POSITIONS, _BRANCH)
    )
    n_tests, n_positions = top_levels.trees[["first_test", "first_position"]][-1]
    tests = top_levels.tests[:n_tests].view(np.uint64).copy().view(NODE_TEST)
    byte_columns = number_byte_columns(tests, trees)
    reached = top_levels.node_ids[:n_positions].copy()
    return TopLevels(top_levels.trees, tests, reached), byte_columns


@kernel
def _choose_top_levels(
    trees: Trees,
    packed: PackedNodes,
    node_ids: Array,
    n_bytes: Array,
    top_levels: TopLevels,
    branches: Array,
) -> None:
    for tree in range(len(trees.votes)):
        own, following = top_levels.trees[tree], top_levels.trees[tree + 1]
        root, n_splits = trees.roots[tree], (trees.roots[tree + 1] - trees.roots[tree]) // 2
        tests = top_levels.tests[own.first_test :]
        branches[0].node, branches[0].n_tests, count = root, 0, 1
        # The least cover falls by halves, so that the splits that most rows reach come first.
        min_cover = 1.0
        while min_cover > _MIN_COVER:
            min_cover = min_cover / 2 if n_splits > _MAX_WHOLE_SPLITS else 0.0
            count = _extend(trees, packed, node_ids, n_bytes, min_cover, tests, branches, count)
        tests = tests[: branches[count - 1].n_tests]
        _assign_positions(branches[:count], tests)
        for branch in branches[:count]:
            top_levels.node_ids[own.first_position + branch.position] = node_ids[branch.node]
        own.root, own.is_whole = node_ids[root], count > n_splits
        for test in tests:
            own.has_sets |= test.mask != _ALL_BITS
        following.first_split = own.first_split + n_splits
        following.first_test = own.first_test + len(tests)
        following.first_position = own.first_position + count


@helper
def _extend(
    trees: Trees,
    packed: PackedNodes,
    node_ids: Array,
    n_bytes: Array,
    min_cover: float,
    tests: Array,
    branches: Array,
    n_branches: int,
) -> int:
    """Add the splits with `min_cover` for each test, and give the new number of branches."""
    at = 0
    while at < n_branches < MAX_POSITIONS:
        index, n_tests = branches[at].node, branches[n_branches - 1].n_tests
        node, cover, count = trees.nodes[index], trees.cover[index], -1
        if node.kind != LEAF and cover >= min_cover:
            split = packed.splits[node_ids[index]]
            count = _write_tests(trees, split, index, packed.level_sets, n_bytes, tests[n_tests:])
        if count < 0 or cover < min_cover * count or n_tests + count > _MAX_TESTS:
            at += 1
            continue
        left, right = branches[at], branches[n_branches]
        left.node, right.node = node.child, node.child + 1
        right.parent, right.n_tests = at, n_tests + count
        n_branches += 1
    return n_branches


@helper
def _assign_positions(branches: Array, tests: Array) -> None:
    """Number the branches from left to right, and set each test's `n_left` and `shift`."""
    for branch in branches:
        branch.size, branch.position = 1, 0
    for branch in branches[:0:-1]:  # at first a position is counted from the parent's
        parent = branches[branch.parent]
        branch.position = parent.size
        parent.size += branch.size
    for at in range(1, len(branches)):
        start = branches[branches[at].parent].position
        for test in tests[branches[at - 1].n_tests : branches[at].n_tests]:
            test.n_left, test.shift = branches[at].position, start
        branches[at].position += start
    for at in range(1, len(tests)):
        tests[at - 1].shift -= tests[at].shift


@helper
def _write_tests(
    trees: Trees, split: Record, index: int, sets: Array, n_bytes: Array, tests: Array
) -> int:
    """Write a split's tests and count them, or give -1 if it cannot be tested in vectors."""
    node = trees.nodes[index]
    first_key = node.column * MAX_BYTE_COLUMNS
    if node.kind < CATEGORY:
        test, last_left = tests[0], threshold_bin(trees, index)
        test.column, test.mask = first_key + node.kind, _ALL_BITS
        test.limit = last_left - node.kind - HIGH_BIT
        if n_bytes[node.column] == _WIDE:
            test.column = wide_key(trees.threshold_starts[node.column] + last_left - 1, node.kind)
        return 1
    if node.kind == OBLIQUE or not n_bytes[node.column]:
        return -1
    count = 0
    for part in range(n_bytes[node.column]):
        test, word = tests[count], sets[split.detail + part // 8]
        test.column, test.mask = first_key + part, word >> (part % 8 * 8)
        test.limit = test.mask & HIGH_BIT  # what the mask leaves of a byte with no level in it
        count += test.mask != 0
    return max(count, 1)  # even if no row can pass it, since the shifts start from the root's test


@helper
def apply_top_levels(
    top_levels: TopLevels, tree: int, tiles: Array, tile: int, positions: Array, splits: Array
) -> None:
    """Leave in `positions` those of a tile's rows.

    Memory would be idle meanwhile, so it fetches some of the tree's packed nodes for the walk.
    """
    own, following = top_levels.trees[tree], top_levels.trees[tree + 1]
    tests = top_levels.tests[own.first_test : following.first_test]
    ahead = splits[own.first_split + tile * len(tests) * _SPLITS_PER_LINE : following.first_split]
    if own.has_sets:
        _apply_tests(tests, True, tiles[tile], positions, ahead)
    else:
        _apply_tests(tests, False, tiles[tile], positions, ahead)


@helper
def _apply_tests(tests: Array, has_masks: bool, tile: Array, out: Array, ahead: Array) -> None:
    """A constant `has_masks` leaves no branch."""
    lower = upper = load_long(out, 0) & 0  # both halves at once would take too many registers
    for at, test in enumerate(tests):
        first, mask = test.column * TILE_ROWS, test.mask if has_masks else _ALL_BITS
        lower = _advance(lower, load_long(tile, first) & mask, test)
        upper = _advance(upper, load_long(tile, first + LONG_BYTES) & mask, test)
        prefetch(ahead, min(at * _SPLITS_PER_LINE, len(ahead)))
    store(out, 0, lower)
    store(out, LONG_BYTES, upper)


@helper
def _advance(positions: Vector, codes: Vector, test: Record) -> Vector:
    least = where(codes > test.limit, (positions & 0) + test.n_left, 0)
    return where(positions > least, positions, least) + test.shift
