"""Adding up the leaves that a block of rows reaches.

Following one row down one tree waits on memory at every step. So the top levels of a tree are
*swept* over all rows (see `top_levels.py`), and the rest is *walked* by thousands of rows in step,
whose waits overlap; a few rows walk many trees in step instead. Either way the values are added in
the order of the trees, so a row's answer does not depend on its batch.

A *walker* is one word: the packed node where it stands, its row, and its slot among the leaves.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, kernel, routine, unsigned
from ensembles.model.scoring.packed_nodes import (
    ALL_NUMBERS,
    ALL_SETS,
    AT_LEAF,
    MIXED_KINDS,
    PackedNodes,
    pack_nodes,
    packed_goes_right,
)
from ensembles.model.scoring.planes import TILE_ROWS
from ensembles.model.scoring.threshold_bins import ThresholdBinner
from ensembles.model.scoring.top_levels import TopLevels, find_top_levels, sweep
from ensembles.model.split_rules import raw_values
from ensembles.model.trees import Trees

_ROW_SHIFT, _SLOT_SHIFT = unsigned(32), unsigned(48)
_NEXT_ROW = unsigned(1 << 32 | 1 << 48)  # and the next slot
_PLACE = unsigned(0xFFFF_FFFF << 32)  # a walker's row and slot

_MAX_WALKERS = 2048  # unless one tree's rows are more
_NO_TILES = np.empty((0, 0, TILE_ROWS), np.uint8)
_NO_RAW = raw_values(None)


class Block(NamedTuple):
    n_rows: int  # under 2 ** 16
    codes: Array  # [column, row]
    tiles: Array  # none if the rows are too few to sweep
    raw: Floats  # [row, column], for oblique splits only


class Scorer:
    """The arrays that scoring derives from checked trees."""

    def __init__(self, trees: Trees, zero_as_missing: Sequence[int] = ()) -> None:
        self.binner, self._values = ThresholdBinner(trees, zero_as_missing), trees.values
        self._packed, ends = pack_nodes(trees, self.binner.is_wide)
        self._tops, self._planes = find_top_levels(trees, self._packed, ends, self.binner.is_wide)
        # A tile costs the same however few its rows. Measured: from so many on, it beats walking.
        self._min_swept_rows = 6 + len(self._tops.moves) // len(trees.votes) // 10
        # Leaves of one class share the first values, which are 1 for it and 0 for the others.
        first = trees.values[: trees.values.shape[1]]
        is_one_hot = (first.diagonal() == 1).all() and np.count_nonzero(first) == len(first)
        self._n_one_hot = len(first) if is_one_hot else 0
        if self.binner.code_type == np.uint32:  # rare, so no warm-up has compiled its kernels
            block = self.block(np.zeros((self._min_swept_rows, len(trees.n_levels))))
            self.add(block, 0, 0, trees.votes, np.empty((1, 1)))

    @property
    def nbytes(self) -> int:
        own = self._packed.splits, self._packed.level_sets, *self._tops, self._planes, self.binner
        return sum(array.nbytes for array in own)

    def block(self, X: Floats) -> Block:
        codes = self.binner.codes(X)
        tiles = self._planes.tiles(codes) if len(X) >= self._min_swept_rows else _NO_TILES
        raw = raw_values(X) if len(self._packed.oblique_columns) else _NO_RAW
        return Block(len(X), codes, tiles, raw)

    def add(self, block: Block, first: int, last: int, votes: Floats, sums: Floats) -> None:
        """Add those trees to `sums` [output, row], in Fortran order if a leaf has many values."""
        n_rows, codes, tiles, raw = block
        if n_rows:
            _add_trees(
                tuple(self._packed),  # numba takes a microsecond to recognise named tuples
                tuple(self._tops),
                self._values,
                self._n_one_hot,
                codes,
                tiles,
                raw,
                first,
                last,
                votes,
                sums if self._values.shape[1] == 1 else sums.T,
                np.empty((3, max(n_rows, _MAX_WALKERS)), np.uint64),
            )


@kernel
def _add_trees(
    packed_fields: tuple[Any, ...],
    top_fields: tuple[Any, ...],
    values: Floats,
    n_one_hot: int,
    codes: Array,
    tiles: Array,
    raw: Floats,
    first: int,
    last: int,
    votes: Floats,
    sums: Floats,
    scratch: Array,
) -> None:
    packed, tops = PackedNodes(*packed_fields), TopLevels(*top_fields)
    n_rows, tree, output = codes.shape[1], first, 0
    leaves = scratch[0].view(np.uint32)
    while tree < last:
        if len(tiles) and tops.trees[tree].is_whole and values.shape[1] == 1:
            _add_small_tree(packed, tops, tree, tiles, values, votes[tree], sums[output], scratch)
            tree, output = tree + 1, _next_output(output, sums)
            continue
        count = min(last - tree, scratch.shape[1] // n_rows)
        _walk(packed, tops, tree, count, codes, tiles, raw, scratch)
        for walked in range(count):
            own = leaves[walked * n_rows : (walked + 1) * n_rows]
            if values.shape[1] == 1:
                _add_values(values, votes[tree], own, sums[output])
            else:
                _add_shares(values, n_one_hot, votes[tree], own, sums)
            tree, output = tree + 1, _next_output(output, sums)


@helper
def _next_output(output: int, sums: Floats) -> int:
    return output + 1 if output + 1 < len(sums) else 0


@helper
def _add_small_tree(
    packed: PackedNodes,
    tops: TopLevels,
    tree: int,
    tiles: Array,
    values: Floats,
    vote: float,
    sums: Floats,
    scratch: Array,
) -> None:
    """Add a tree whose top levels are all of it."""
    exits, terms = scratch[0].view(np.uint8), scratch[1].view(np.float64)
    sweep(tops, tree, tiles, exits, packed.splits)
    ends = tops.ends[tops.trees[tree].first_exit : tops.trees[tree + 1].first_exit]
    for at in range(len(ends)):
        terms[at] = vote * values[np.uint32(ends[at] - AT_LEAF), 0]
    for row in range(len(sums)):
        sums[row] += terms[exits[row]]


@helper
def _walk(
    packed: PackedNodes,
    tops: TopLevels,
    first: int,
    count: int,
    codes: Array,
    tiles: Array,
    raw: Floats,
    scratch: Array,
) -> None:
    """Leave in `scratch[0]` the end of each of `count` trees for each row."""
    leaves, walkers, exits = scratch[0].view(np.uint32), scratch[1], scratch[2].view(np.uint8)
    n_rows, n_walking = codes.shape[1], unsigned(0)
    for tree in range(first, first + count):
        place = unsigned((tree - first) * n_rows) << _SLOT_SHIFT
        if len(tiles):
            sweep(tops, tree, tiles, exits, packed.splits)
            ends = tops.ends[tops.trees[tree].first_exit :]
            for row in range(n_rows):
                n_walking = _record_node(place, ends[exits[row]], leaves, walkers, n_walking)
                place += _NEXT_ROW
        else:
            for _ in range(n_rows):
                n_walking = _record_node(place, tops.trees[tree].root, leaves, walkers, n_walking)
                place += _NEXT_ROW
    _finish(packed, codes, raw, leaves, walkers[:n_walking])


@routine
def _finish(packed: PackedNodes, codes: Array, raw: Floats, leaves: Array, walkers: Array) -> None:
    """Each value of `split_kinds` gets its own loop, short enough to work in registers."""
    if packed.split_kinds == ALL_NUMBERS:
        _descend(packed, ALL_NUMBERS, codes, raw, leaves, walkers)
    elif packed.split_kinds == ALL_SETS:
        _descend(packed, ALL_SETS, codes, raw, leaves, walkers)
    else:
        _descend(packed, MIXED_KINDS, codes, raw, leaves, walkers)


@helper
def _descend(
    packed: PackedNodes, split_kinds: int, codes: Array, raw: Floats, leaves: Array, walkers: Array
) -> None:
    """Move every walker down a level, again and again. Those that reach a leaf drop out."""
    n_walking = unsigned(len(walkers))
    while n_walking:
        count, n_walking = n_walking, unsigned(0)
        for i in range(count):
            walker = walkers[i]
            split, row = packed.splits[np.uint32(walker)], np.uint16(walker >> _ROW_SHIFT)
            end = split.ends[
                unsigned(packed_goes_right(packed, split_kinds, split, codes, raw, row))
            ]
            n_walking = _record_node(walker & _PLACE, end, leaves, walkers, n_walking)


@helper
def _record_node(place: Any, end: Any, leaves: Array, walkers: Array, n_walking: Any) -> Any:
    """Note an end both as a leaf and as a walker, and count the walker unless it is a leaf."""
    leaves[place >> _SLOT_SHIFT] = end
    walkers[n_walking] = place | end
    return n_walking + unsigned(end < AT_LEAF)


@helper
def _add_values(values: Floats, vote: float, leaves: Array, sums: Floats) -> None:
    flat = values.reshape(len(values))
    for row in range(len(leaves)):
        sums[row] += vote * flat[np.uint32(leaves[row] - AT_LEAF)]


@helper
def _add_shares(values: Floats, n_one_hot: int, vote: float, leaves: Array, sums: Floats) -> None:
    """`sums` is [row, class] here."""
    for row in range(len(leaves)):
        value, own = np.uint32(leaves[row] - AT_LEAF), sums[row]
        if value < n_one_hot:
            own[value] += vote
        else:
            for output in range(len(own)):
                own[output] += vote * values[value, output]
