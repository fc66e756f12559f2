"""Following many rows down some trees in step, a level at a time.

A *walker* is a row in a tree: the id of its node, and its *slot*, which has the tree's number
in the high bits and the row's in the low ones.

A level takes several short loops: one fetches the walkers' splits, one their codes, one compares,
and one sets aside those that are at a leaf. No load then waits for another in its loop, so that
many are under way at once, and all but the fetching is done on vectors.
"""

from typing import Any

import numpy as np

from ensembles.arrays import Array, Ints
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.gathering import GATHERED, gather_words
from ensembles.jit.intrinsics import count_bits, element
from ensembles.jit.simd import as_bits, load, store, store_compressed
from ensembles.model.scoring.byte_columns import TILE_ROWS
from ensembles.model.scoring.packed_nodes import (
    ALL_NUMBERS,
    ALL_SETS,
    LEAF_BIT,
    Block,
    PackedNodes,
    packed_goes_right,
)
from ensembles.model.scoring.top_levels import TopLevels, apply_top_levels
from ensembles.model.split_rules import number_goes_right

WALKER_ARRAYS = 5
_LANES = GATHERED
_CHUNK = 256
PADDING = 3 * _LANES  # an odd number of cache lines, so that the arrays compete for none
_COLUMN_BITS, _KIND_SHIFT = 0xFFFF, 24  # in the last word of a packed node


@helper
def walk(
    packed: PackedNodes,
    top_levels: TopLevels,
    trees: Ints,
    block: Block,
    row_bits: int,
    scratch: Array,
    positions: Array,
) -> None:
    """Leave the id of each slot's leaf in the first of `scratch` [array, slot + padding]."""
    node_ids, slots, leaf_ids, leaf_slots = scratch[0], scratch[1], scratch[2], scratch[3]
    for at, tree in enumerate(trees):
        _start(
            packed,
            top_levels,
            tree,
            block,
            positions,
            node_ids[at * block.n_rows :][: block.n_rows],
        )
        own = slots[at * block.n_rows :]
        for row in range(block.n_rows):
            own[row] = (at << row_bits) + row
    n_walking = n_walkers = len(trees) * block.n_rows
    while n_walking:
        n_done = n_walkers - n_walking
        n_walking = _set_aside(node_ids[:n_walking], slots, leaf_ids[n_done:], leaf_slots[n_done:])
        store(node_ids, n_walking, 0)
        store(slots, n_walking, 0)
        for at in range(0, n_walking, _CHUNK):
            own = node_ids[at : min(at + _CHUNK, n_walking)]
            _descend(packed, block, (1 << row_bits) - 1, own, slots[at:], scratch[4])
    _scatter(leaf_ids[:n_walkers], leaf_slots, node_ids)


@helper
def _start(
    packed: PackedNodes,
    top_levels: TopLevels,
    tree: int,
    block: Block,
    positions: Array,
    node_ids: Array,
) -> None:
    """Put the rows below the tree's top levels, or at its root if they are too few for tiles."""
    top = top_levels.trees[tree]
    if not len(block.tiles):
        for row in range(len(node_ids)):
            node_ids[row] = top.root
    top_ids = top_levels.node_ids[top.first_position :]
    for tile in range(len(block.tiles)):
        apply_top_levels(top_levels, tree, block.tiles, tile, positions, packed.splits)
        own = node_ids[tile * TILE_ROWS :][:TILE_ROWS]
        for row in range(len(own)):
            own[row] = top_ids[positions[row]]


@helper
def _set_aside(node_ids: Array, slots: Array, leaf_ids: Array, leaf_slots: Array) -> int:
    """Close up the walkers that are not at a leaf, and count them."""
    n_walking, next_ids, next_slots = 0, load(node_ids, 0), load(slots, 0)
    for at in range(0, len(node_ids), _LANES):
        own_ids, own_slots = next_ids, next_slots
        next_ids, next_slots = load(node_ids, at + _LANES), load(slots, at + _LANES)
        walks = as_bits(own_ids < LEAF_BIT) & (1 << min(len(node_ids) - at, _LANES)) - 1
        store_compressed(leaf_ids, at - n_walking, own_ids, ~walks)
        store_compressed(leaf_slots, at - n_walking, own_slots, ~walks)
        store_compressed(node_ids, n_walking, own_ids, walks)
        store_compressed(slots, n_walking, own_slots, walks)
        n_walking += count_bits(walks)
    return n_walking


@helper
def _descend(
    packed: PackedNodes, block: Block, row_mask: int, node_ids: Array, slots: Array, scratch: Array
) -> None:
    """Move up to `_CHUNK` walkers down a level. Any split and row may pad them to whole vectors."""
    lefts, rights, details = scratch, scratch[_CHUNK:], scratch[2 * _CHUNK :]
    last_words, codes = scratch[3 * _CHUNK :], scratch[4 * _CHUNK :]
    for at in range(0, len(node_ids), _LANES):
        left, right, detail, last_word = gather_words(node_ids, at, packed.splits)
        store(lefts, at, left)
        store(rights, at, right)
        store(details, at, detail)
        store(last_words, at, last_word)
        store(codes, at, (last_word & _COLUMN_BITS) * block.n_rows + (load(slots, at) & row_mask))
    for at in range(len(node_ids)):
        codes[at] = element(block.codes, codes[at])
    if packed.split_kinds == ALL_NUMBERS:
        for at in range(len(node_ids)):
            goes_right = number_goes_right(codes[at], details[at], last_words[at] >> _KIND_SHIFT)
            node_ids[at] = _pick(goes_right, rights[at], lefts[at])
    elif packed.split_kinds == ALL_SETS:
        words = packed.level_sets.view(np.uint32)
        for at in range(len(node_ids)):
            details[at] = 2 * details[at] + (codes[at] >> 5)
        for at in range(len(node_ids)):
            details[at] = words[details[at]]
        for at in range(len(node_ids)):
            goes_right = details[at] & np.uint32(1 << (codes[at] & 31)) != 0
            node_ids[at] = _pick(goes_right, rights[at], lefts[at])
    else:
        for at in range(len(node_ids)):
            split, row = packed.splits[node_ids[at]], slots[at] & row_mask
            goes_right = packed_goes_right(packed, split, codes[at], block.raw, row)
            node_ids[at] = split.children[unsigned(goes_right)]


@helper
def _pick(condition: Any, chosen: Any, other: Any) -> Any:
    """Both are loaded first, which a loop needs in order to vectorise."""
    return chosen if condition else other


@helper
def _scatter(node_ids: Array, slots: Array, by_slot: Array) -> None:
    for at in range(len(node_ids)):
        by_slot[slots[at]] = node_ids[at]
