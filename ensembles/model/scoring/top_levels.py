"""The top levels of each tree, tested on all rows at once in vector instructions.

Testing a split on every row costs about a hundredth of following one row through it. So a tree's
*top* is the splits that over a hundredth of its rows reach, or all of a small tree. Each row holds
a byte, its *exit*, which says where it stands and starts as 0. A split's left side keeps the
split's exit and its right side takes a new one, so that a split is one *move*:

    exit = to if exit == at and plane & mask > limit else exit

A *plane* is a column as one byte a row (see `planes.py`). A numeric split is one move. A category's
split has a move for each plane that holds a level which goes right.
"""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Bools, Record
from ensembles.jit.decorators import helper, kernel, signed
from ensembles.jit.intrinsics import move_if_right, prefetch
from ensembles.jit.simd import load, store
from ensembles.model.nodes import CATEGORY, LEAF, OBLIQUE
from ensembles.model.scoring.packed_nodes import PACKED_NODE, PackedNodes
from ensembles.model.scoring.planes import MAX_PLANES, TILE_ROWS, Planes, number_planes, wide_key
from ensembles.model.trees import Trees, threshold_bin

MOVE = np.dtype([("plane", "u4"), ("at", "u1"), ("to", "u1"), ("mask", "u1"), ("limit", "u1")])
TREE_TOP = np.dtype(
    [(name, "u4") for name in ("root", "first_split", "first_move", "first_exit", "is_whole")]
)

_SPLITS_PER_LINE = 64 // PACKED_NODE.itemsize
_MAX_EXITS = 256
_VECTOR_ROWS = TILE_ROWS // 4
_MAX_MOVES = 512
_MAX_WHOLE_SPLITS = 96
_WIDE = -1  # in place of a column's number of planes
_MIN_COVER = 1 / 128  # for each move


class TopLevels(NamedTuple):
    trees: Array  # TREE_TOP [tree + 1]
    moves: Array  # MOVE [move]
    ends: Array  # uint32 [exit]: where it leads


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
        np.empty(np.minimum(n_splits + 1, _MAX_EXITS).sum(), np.uint32),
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
    while at < n_exits < _MAX_EXITS:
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
            move.at, move.to = at, n_exits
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
        move.plane, move.mask, move.limit = first_plane + node.kind, 255, last_left - node.kind
        if n_planes[node.column] == _WIDE:
            move.plane = wide_key(trees.threshold_starts[node.column] + last_left - 1, node.kind)
        return 1
    if node.kind == OBLIQUE or not n_planes[node.column]:
        return -1
    count = 0
    for plane in range(n_planes[node.column]):
        move, word = moves[count], sets[split.detail + plane // 8]
        move.plane, move.mask, move.limit = first_plane + plane, word >> (plane % 8 * 8), 0
        count += move.mask != 0
    return count


@helper
def sweep(tops: TopLevels, tree: int, tiles: Array, exits: Array, splits: Array) -> None:
    """Leave each row's exit in `exits`, which has room for whole tiles.

    Memory would be idle meanwhile, so it fetches the tree's packed nodes for the walk that follows.
    """
    own, following = tops.trees[tree], tops.trees[tree + 1]
    ahead = signed(own.first_split)
    for tile in range(len(tiles)):
        first, planes = tile * TILE_ROWS, tiles[tile]
        store(exits, first, 0)
        a = b = c = d = load(exits, first)
        for move in tops.moves[own.first_move : following.first_move]:
            plane, test = move.plane * TILE_ROWS, (move.at, move.to, move.mask, move.limit)
            a = move_if_right(a, load(planes, plane), test)
            b = move_if_right(b, load(planes, plane + _VECTOR_ROWS), test)
            c = move_if_right(c, load(planes, plane + 2 * _VECTOR_ROWS), test)
            d = move_if_right(d, load(planes, plane + 3 * _VECTOR_ROWS), test)
            prefetch(splits, ahead)
            ahead = min(ahead + _SPLITS_PER_LINE, following.first_split)
        for part, vector in enumerate((a, b, c, d)):
            store(exits, first + part * _VECTOR_ROWS, vector)
