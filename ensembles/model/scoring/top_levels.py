"""The top levels of each tree, tested on all rows at once in vector instructions.

Testing a split on every row costs about a hundredth of following one row through it. So a tree's
top levels are the splits that over a hundredth of its rows reach, or all of a small tree. Each row
holds a byte, its *position* in the tree, which starts as 1. A split's left child keeps the split's
position and its right child takes a new one, so that a split is one test:

    position = to if position == at and byte & mask > limit else position

The byte is the row's in one of the `byte_columns`. A category's split has a test for each
byte column that holds a level which goes right.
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

NODE_TEST = np.dtype([("column", "u4"), *((name, "i1") for name in ("at", "to", "mask", "limit"))])
_HEADER_FIELDS = "root", "first_split", "first_test", "first_position", "is_whole", "has_sets"
TREE_HEADER = np.dtype([(name, "u4") for name in _HEADER_FIELDS])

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
    node_ids: Array  # uint32 [position - 1]: the node there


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
    _choose_top_levels(trees, packed, node_ids, n_bytes, top_levels)
    n_tests, n_positions = top_levels.trees[["first_test", "first_position"]][-1]
    tests = top_levels.tests[:n_tests].view(np.uint64).copy().view(NODE_TEST)
    byte_columns = number_byte_columns(tests, trees)
    reached = top_levels.node_ids[:n_positions].copy()
    return TopLevels(top_levels.trees, tests, reached), byte_columns


@kernel
def _choose_top_levels(
    trees: Trees, packed: PackedNodes, node_ids: Array, n_bytes: Array, top_levels: TopLevels
) -> None:
    for tree in range(len(trees.votes)):
        own, following = top_levels.trees[tree], top_levels.trees[tree + 1]
        root, n_splits = trees.roots[tree], (trees.roots[tree + 1] - trees.roots[tree]) // 2
        tests = top_levels.tests[own.first_test :]
        positions = top_levels.node_ids[own.first_position :]
        positions[0], n_tests, n_positions = root, 0, 1
        # The least cover falls by halves, so that the splits that most rows reach come first.
        min_cover = 1.0
        while min_cover > _MIN_COVER:
            min_cover = min_cover / 2 if n_splits > _MAX_WHOLE_SPLITS else 0.0
            n_tests, n_positions = _extend(
                trees, packed, node_ids, n_bytes, min_cover, tests, n_tests, positions, n_positions
            )
        for at in range(n_positions):
            positions[at] = node_ids[positions[at]]
        own.root, own.is_whole = node_ids[root], n_positions > n_splits
        for test in tests[:n_tests]:
            own.has_sets |= test.mask != _ALL_BITS
        following.first_split = own.first_split + n_splits
        following.first_test = own.first_test + n_tests
        following.first_position = own.first_position + n_positions


@helper
def _extend(
    trees: Trees,
    packed: PackedNodes,
    node_ids: Array,
    n_bytes: Array,
    min_cover: float,
    tests: Array,
    n_tests: int,
    positions: Array,
    n_positions: int,
) -> tuple[int, int]:
    """Add the splits with `min_cover` for each test. `positions` holds nodes meanwhile."""
    at = 0
    while at < n_positions < MAX_POSITIONS:
        node, cover, count = trees.nodes[positions[at]], trees.cover[positions[at]], -1
        if node.kind != LEAF and cover >= min_cover:
            split = packed.splits[node_ids[positions[at]]]
            count = _write_tests(
                trees, split, positions[at], packed.level_sets, n_bytes, tests[n_tests:]
            )
        if count < 0 or cover < min_cover * count or n_tests + count > _MAX_TESTS:
            at += 1
            continue
        for test in tests[n_tests : n_tests + count]:
            test.at, test.to = 1 + at, 1 + n_positions
        positions[at], positions[n_positions] = node.child, node.child + 1
        n_tests, n_positions = n_tests + count, n_positions + 1
    return n_tests, n_positions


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
    return count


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
        _apply_tests(tests, True, tiles[tile], positions.view(np.int8), ahead)
    else:
        _apply_tests(tests, False, tiles[tile], positions.view(np.int8), ahead)


@helper
def _apply_tests(tests: Array, has_masks: bool, tile: Array, out: Array, ahead: Array) -> None:
    """A constant `has_masks` leaves no branch."""
    # Both halves at once would take too many registers.
    lower = upper = (load_long(out, 0) & 0) + 1
    for at, test in enumerate(tests):
        first, mask = (test.column * TILE_ROWS, test.mask if has_masks else _ALL_BITS)
        lower = _advance(lower, load_long(tile, first) & mask, test)
        upper = _advance(upper, load_long(tile, first + LONG_BYTES) & mask, test)
        prefetch(ahead, min(at * _SPLITS_PER_LINE, len(ahead)))
    store(out, 0, lower)
    store(out, LONG_BYTES, upper)


@helper
def _advance(positions: Vector, codes: Vector, test: Record) -> Vector:
    """No row has the position 0. In this order, only the last step waits for the split before."""
    moving = where(codes > test.limit, (positions & 0) + test.at, 0)
    return where(positions != moving, positions, test.to)
