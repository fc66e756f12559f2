"""The top levels of each tree, tested on all rows at once in vector instructions.

Testing a split on every row costs about a hundredth of following one row through it. So a tree's
*top* is the splits that over a hundredth of its rows reach, or all of a small tree. Each row holds
a byte, its *exit*, which says where it stands and starts as 1. A split's left side keeps the
split's exit and its right side takes a new one, so that a split is one *move*:

    exit = to if exit == at and plane & mask > limit else exit

A *plane* is a column as one byte a row (see `planes.py`). A numeric split is one move. A category's
split has a move for each plane that holds a level which goes right.
"""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Bools, Record
from ensembles.jit.decorators import helper, kernel
from ensembles.jit.intrinsics import prefetch
from ensembles.jit.long_vectors import LONG_BYTES, load_long
from ensembles.jit.simd import Vector, store, where
from ensembles.model.nodes import CATEGORY, LEAF, OBLIQUE
from ensembles.model.scoring.packed_nodes import PACKED_NODE, PackedNodes
from ensembles.model.scoring.planes import (
    HIGH_BIT,
    MAX_PLANES,
    TILE_ROWS,
    Planes,
    number_planes,
    wide_key,
)
from ensembles.model.trees import Trees, threshold_bin

MOVE = np.dtype([("plane", "u4"), ("at", "i1"), ("to", "i1"), ("mask", "i1"), ("limit", "i1")])
TREE_TOP = np.dtype(
    [
        (name, "u4")
        for name in ("root", "first_split", "first_move", "first_exit", "is_whole", "has_sets")
    ]
)

MAX_EXITS = 255
_SPLITS_PER_LINE = 64 // PACKED_NODE.itemsize
_MAX_MOVES = 512
_ALL_BITS = -1
_MAX_WHOLE_SPLITS = 96
_WIDE = -1  # in place of a column's number of planes
_MIN_COVER = 1 / 128  # for each move


class TopLevels(NamedTuple):
    trees: Array  # TREE_TOP [tree + 1]
    moves: Array  # MOVE [move]
    ends: Array  # uint32 [exit - 1]: where it leads


def find_top_levels(
    trees: Trees, packed: PackedNodes, ends: Array, is_wide: Bools
) -> tuple[TopLevels, Planes]:
    """The top of each tree, and the planes that their moves test."""
    n_splits = np.diff(trees.roots) // 2
    n_planes = np.where(trees.n_levels < 8 * MAX_PLANES, trees.n_levels // 8 + 1, 0)
    n_planes[is_wide] = _WIDE
    max_moves = np.minimum(n_splits * max(n_planes.max(), 1), _MAX_MOVES)
    tops = TopLevels(
        np.zeros(len(trees.roots), TREE_TOP),
        np.empty(max_moves.sum() + MAX_PLANES, MOVE),
        np.empty(np.minimum(n_splits + 1, MAX_EXITS).sum(), np.uint32),
    )
    _choose_top_levels(trees, packed, ends, n_planes, tops)
    n_moves, n_exits = tops.trees[["first_move", "first_exit"]][-1]
    moves = tops.moves[:n_moves].view(np.uint64).copy().view(MOVE)
    planes = number_planes(moves, trees)
    return TopLevels(tops.trees, moves, tops.ends[:n_exits].copy()), planes


@kernel
def _choose_top_levels(
    trees: Trees, packed: PackedNodes, ends: Array, n_planes: Array, tops: TopLevels
) -> None:
    for tree in range(len(trees.votes)):
        own, following = tops.trees[tree], tops.trees[tree + 1]
        root, n_splits = trees.roots[tree], (trees.roots[tree + 1] - trees.roots[tree]) // 2
        moves, exits = tops.moves[own.first_move :], tops.ends[own.first_exit :]
        exits[0], n_moves, n_exits = root, 0, 1
        # The least cover falls by halves, so that the splits that most rows reach come first.
        min_cover = 1.0
        while min_cover > _MIN_COVER:
            min_cover = min_cover / 2 if n_splits > _MAX_WHOLE_SPLITS else 0.0
            n_moves, n_exits = _extend(
                trees, packed, ends, n_planes, min_cover, moves, n_moves, exits, n_exits
            )
        for at in range(n_exits):
            exits[at] = ends[exits[at]]
        own.root, own.is_whole = ends[root], n_exits > n_splits
        for move in moves[:n_moves]:
            own.has_sets |= move.mask != _ALL_BITS
        following.first_split = own.first_split + n_splits
        following.first_move = own.first_move + n_moves
        following.first_exit = own.first_exit + n_exits


@helper
def _extend(
    trees: Trees,
    packed: PackedNodes,
    ends: Array,
    n_planes: Array,
    min_cover: float,
    moves: Array,
    n_moves: int,
    exits: Array,
    n_exits: int,
) -> tuple[int, int]:
    """Add the splits with `min_cover` for each move. `exits` holds nodes meanwhile."""
    at = 0
    while at < n_exits < MAX_EXITS:
        node, cover, count = trees.nodes[exits[at]], trees.cover[exits[at]], -1
        if node.kind != LEAF and cover >= min_cover:
            split = packed.splits[ends[exits[at]]]
            count = _write_tests(
                trees, split, exits[at], packed.level_sets, n_planes, moves[n_moves:]
            )
        if count < 0 or cover < min_cover * count or n_moves + count > _MAX_MOVES:
            at += 1
            continue
        for move in moves[n_moves : n_moves + count]:
            move.at, move.to = 1 + at, 1 + n_exits
        exits[at], exits[n_exits] = node.child, node.child + 1
        n_moves, n_exits = n_moves + count, n_exits + 1
    return n_moves, n_exits


@helper
def _write_tests(
    trees: Trees, split: Record, index: int, sets: Array, n_planes: Array, moves: Array
) -> int:
    """Write what a split's moves test and count them, or give -1 if it cannot be swept."""
    node = trees.nodes[index]
    first_plane = node.column * MAX_PLANES
    if node.kind < CATEGORY:
        move, last_left = moves[0], threshold_bin(trees, index)
        move.plane, move.mask = first_plane + node.kind, _ALL_BITS
        move.limit = last_left - node.kind - HIGH_BIT
        if n_planes[node.column] == _WIDE:
            move.plane = wide_key(trees.threshold_starts[node.column] + last_left - 1, node.kind)
        return 1
    if node.kind == OBLIQUE or not n_planes[node.column]:
        return -1
    count = 0
    for plane in range(n_planes[node.column]):
        move, word = moves[count], sets[split.detail + plane // 8]
        move.plane, move.mask = first_plane + plane, word >> (plane % 8 * 8)
        move.limit = move.mask & HIGH_BIT  # what the mask leaves of a plane with no level in it
        count += move.mask != 0
    return count


@helper
def sweep(tops: TopLevels, tree: int, tiles: Array, tile: int, exits: Array, splits: Array) -> None:
    """Leave in `exits` those of a tile's rows.

    Memory would be idle meanwhile, so it fetches some of the tree's packed nodes for the walk.
    """
    own, following = tops.trees[tree], tops.trees[tree + 1]
    moves = tops.moves[own.first_move : following.first_move]
    ahead = splits[own.first_split + tile * len(moves) * _SPLITS_PER_LINE : following.first_split]
    if own.has_sets:
        _apply_moves(moves, True, tiles[tile], exits.view(np.int8), ahead)
    else:
        _apply_moves(moves, False, tiles[tile], exits.view(np.int8), ahead)


@helper
def _apply_moves(moves: Array, has_masks: bool, planes: Array, out: Array, ahead: Array) -> None:
    """A constant `has_masks` leaves no branch."""
    lower = upper = (
        load_long(out, 0) & 0
    ) + 1  # Both halves at once would take too many registers.
    for at, move in enumerate(moves):
        first, mask = move.plane * TILE_ROWS, move.mask if has_masks else _ALL_BITS
        lower = _moved(lower, load_long(planes, first) & mask, move)
        upper = _moved(upper, load_long(planes, first + LONG_BYTES) & mask, move)
        prefetch(ahead, min(at * _SPLITS_PER_LINE, len(ahead)))
    store(out, 0, lower)
    store(out, LONG_BYTES, upper)


@helper
def _moved(exits: Vector, plane: Vector, move: Record) -> Vector:
    """No row has the exit 0. In this order, only one comparison waits for the move before."""
    moving = where(plane > move.limit, (exits & 0) + move.at, 0)
    return where(exits != moving, exits, move.to)
