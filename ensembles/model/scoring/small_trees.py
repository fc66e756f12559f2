"""Adding up trees whose top levels are all of them, so that a row's position names its leaf."""

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.intrinsics import element
from ensembles.jit.shuffles import HAS_PERMUTE, LANES, load_lanes, look_up
from ensembles.jit.simd import store
from ensembles.model.scoring.byte_columns import TILE_ROWS
from ensembles.model.scoring.packed_nodes import LEAF_BIT, PackedNodes
from ensembles.model.scoring.top_levels import MAX_POSITIONS, TopLevels, apply_top_levels

GROUP_TREES = 8  # are added at once, so that a row's sum is loaded and stored once for all
TERMS = MAX_POSITIONS + 9  # of each. Were it a power of two, they would compete for cache lines.
_USUAL_LEAVES = 32


@helper
def add_small_trees(
    packed: PackedNodes,
    top_levels: TopLevels,
    trees: Ints,
    tiles: Array,
    values: Floats,
    votes: Floats,
    sums: Floats,
    positions: Array,
    terms: Floats,
) -> None:
    """Add a group of trees, a tile at a time while it is in the cache.

    `positions` [tree, row of a tile] and `terms` [tree, position] are scratch.
    """
    max_leaves = 0
    for at, tree in enumerate(trees):
        own, following = top_levels.trees[tree], top_levels.trees[tree + 1]
        leaves = top_levels.node_ids[own.first_position : following.first_position]
        max_leaves = max(max_leaves, len(leaves))
        for position, leaf in enumerate(leaves):
            terms[at, position] = votes[tree] * values[np.uint32(leaf - LEAF_BIT), 0]
    for tile in range(len(tiles)):
        for at, tree in enumerate(trees):
            apply_top_levels(top_levels, tree, tiles, tile, positions[at], packed.splits)
        _add_terms(positions[: len(trees)], terms, max_leaves, sums[tile * TILE_ROWS :][:TILE_ROWS])


@helper
def _add_terms(positions: Array, terms: Floats, max_leaves: int, sums: Floats) -> None:
    """A constant count of leaves or of trees unrolls the inner loop."""
    n_in_vectors = len(sums) & -LANES if HAS_PERMUTE else 0
    if max_leaves <= _USUAL_LEAVES:
        _add_in_vectors(positions, terms, _USUAL_LEAVES, sums[:n_in_vectors])
    else:
        _add_in_vectors(positions, terms, max_leaves, sums[:n_in_vectors])
    if len(positions) == GROUP_TREES:
        _add_by_row(positions, terms, GROUP_TREES, n_in_vectors, sums)
    else:
        for at in range(len(positions)):
            _add_by_row(positions[at:], terms[at:], 1, n_in_vectors, sums)


@helper
def _add_in_vectors(positions: Array, terms: Floats, n_leaves: int, sums: Floats) -> None:
    for row in range(0, len(sums), LANES):
        total = load_lanes(sums, row)
        for at in range(len(positions)):
            own = load_lanes(positions, at * TILE_ROWS + row)
            total = total + look_up(terms[at], 0, n_leaves, own)
        store(sums, row, total)


@helper
def _add_by_row(positions: Array, terms: Floats, n_trees: int, start: int, sums: Floats) -> None:
    for row in range(unsigned(start), unsigned(len(sums))):
        total = sums[row]
        for at in range(n_trees):
            total += element(terms, at * TERMS + element(positions, at * TILE_ROWS + signed(row)))
        sums[row] = total
