"""Adding up the leaves that a block of rows reaches.

Following one row down one tree waits on memory at every step. So the top levels of a tree are
tested on all rows (see `top_levels.py`), and the rest is *walked* by thousands of rows in step,
whose waits overlap (see `walking.py`). An output's values are added in the order of the trees, so a
row's answer does not depend on its batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ensembles.arrays import Array, Floats, Ints, aligned_empty
from ensembles.jit.decorators import helper, kernel
from ensembles.model.scoring.byte_columns import TILE_ROWS
from ensembles.model.scoring.packed_nodes import LEAF_BIT, Block, PackedNodes, pack_nodes
from ensembles.model.scoring.small_trees import GROUP_TREES, TERMS, add_small_trees
from ensembles.model.scoring.threshold_bins import ThresholdBinner
from ensembles.model.scoring.top_levels import TopLevels, find_top_levels
from ensembles.model.scoring.walking import PADDING, WALKER_ARRAYS, walk
from ensembles.model.split_rules import raw_values
from ensembles.model.trees import Trees

_MAX_SLOTS = 2048  # unless one tree's are more
_NO_TILES = np.empty((0, 0, TILE_ROWS), np.int8)
_NO_RAW = raw_values(None)


class Scorer:
    """The arrays that scoring derives from checked trees."""

    def __init__(self, trees: Trees, zero_as_missing: Sequence[int] = ()) -> None:
        self.binner, self._values = ThresholdBinner(trees, zero_as_missing), trees.values
        self._packed, node_ids = pack_nodes(trees, self.binner.is_wide)
        self._top_levels, self._byte_columns = find_top_levels(
            trees, self._packed, node_ids, self.binner.is_wide
        )
        # A tile costs the same however few its rows. Measured: from so many on, it beats walking.
        self._min_tiled_rows = 10 + len(self._top_levels.tests) // len(trees.votes) // 7
        # Leaves of one class share the first values, which are 1 for it and 0 for the others.
        first = trees.values[: trees.values.shape[1]]
        is_one_hot = (first.diagonal() == 1).all() and np.count_nonzero(first) == len(first)
        self._n_one_hot = len(first) if is_one_hot else 0
        if self.binner.code_type == np.uint32:  # rare, so no warm-up has compiled its kernels
            block = self.block(np.zeros((self._min_tiled_rows, len(trees.n_levels))))
            self.add(block, 0, 0, trees.votes, np.empty((1, 1)))

    @property
    def nbytes(self) -> int:
        packed = self._packed.splits, self._packed.level_sets
        own = *packed, *self._top_levels, self._byte_columns, self.binner
        return sum(array.nbytes for array in own)

    def block(self, X: Array, refuse_infinity: bool = False) -> Block:
        codes = self.binner.codes(X, refuse_infinity)
        tiles = self._byte_columns.tiles(codes) if len(X) >= self._min_tiled_rows else _NO_TILES
        raw = raw_values(X) if len(self._packed.oblique_columns) else _NO_RAW
        return Block(len(X), codes, tiles, raw)

    def add(self, block: Block, first: int, last: int, votes: Floats, sums: Floats) -> None:
        """Add those trees to `sums` [output, row], in Fortran order if a leaf has many values."""
        if not block.n_rows:
            return
        row_bits, is_by_row = (block.n_rows - 1).bit_length(), self._values.shape[1] > 1
        n_slots, order = max(1 << row_bits, _MAX_SLOTS), np.arange(first, last)
        if not is_by_row and len(sums) > 1:
            order = order.reshape(-1, len(sums)).T.ravel()
        empty = aligned_empty if block.n_rows > TILE_ROWS else np.empty  # aligning takes 2 µs
        _add_trees(
            tuple(self._packed),  # numba takes a microsecond to recognise named tuples
            tuple(self._top_levels),
            tuple(block),
            self._values,
            self._n_one_hot,
            votes,
            order,
            row_bits,
            sums.T if is_by_row else sums,
            (
                empty((WALKER_ARRAYS, n_slots + PADDING), np.uint32),
                empty((GROUP_TREES, TILE_ROWS), np.uint8),
                empty((GROUP_TREES, TERMS), np.float64),
            ),
        )


@kernel
def _add_trees(
    packed_fields: tuple[Any, ...],
    top_level_fields: tuple[Any, ...],
    block_fields: tuple[Any, ...],
    values: Floats,
    n_one_hot: int,
    votes: Floats,
    order: Ints,
    row_bits: int,
    sums: Floats,
    scratch: tuple[Array, Array, Floats],
) -> None:
    """`order` has the trees of one output, then those of the next."""
    packed, block = PackedNodes(*packed_fields), Block(*block_fields)
    top_levels = TopLevels(*top_level_fields)
    (walkers, positions, terms), is_by_row = scratch, values.shape[1] > 1
    at, per_output = 0, len(order) // len(sums)
    while at < len(order):
        count = 0
        if len(block.tiles) and not is_by_row:
            most = min(GROUP_TREES, per_output - at % per_output)
            while count < most and top_levels.trees[order[at + count]].is_whole:
                count += 1
        if count:
            trees, own_sums = order[at : at + count], sums[at // per_output]
            add_small_trees(
                packed, top_levels, trees, block.tiles, values, votes, own_sums, positions, terms
            )
            at += count
            continue
        trees = order[at : at + (walkers.shape[1] - PADDING >> row_bits)]
        walk(packed, top_levels, trees, block, row_bits, walkers, positions[0])
        for walked, tree in enumerate(trees):
            leaves = walkers[0, walked << row_bits :][: block.n_rows]
            if is_by_row:
                _add_shares(values, n_one_hot, votes[tree], leaves, sums)
            else:
                _add_values(values, votes[tree], leaves, sums[at // per_output])
            at += 1


@helper
def _add_values(values: Floats, vote: float, leaves: Array, sums: Floats) -> None:
    flat = values.reshape(len(values))
    for row in range(len(leaves)):
        sums[row] += vote * flat[np.uint32(leaves[row] - LEAF_BIT)]


@helper
def _add_shares(values: Floats, n_one_hot: int, vote: float, leaves: Array, sums: Floats) -> None:
    """`sums` is [row, class] here."""
    for row in range(len(leaves)):
        value, own = np.uint32(leaves[row] - LEAF_BIT), sums[row]
        if value < n_one_hot:
            own[value] += vote
        else:
            for output in range(len(own)):
                own[output] += vote * values[value, output]
