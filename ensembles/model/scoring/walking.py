"""Following many rows down some trees in step, a level at a time.

A *walker* is a row in a tree: the end where it stands, and its *slot*, which has the tree's number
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
from ensembles.model.scoring.packed_nodes import (
    ALL_NUMBERS,
    ALL_SETS,
    AT_LEAF,
    Block,
    PackedNodes,
    packed_goes_right,
)
from ensembles.model.scoring.planes import TILE_ROWS
from ensembles.model.scoring.top_levels import TopLevels, sweep
from ensembles.model.split_rules import number_goes_right

WALKER_ARRAYS = 5
_LANES = GATHERED
_CHUNK = 256
PADDING = 3 * _LANES  # an odd number of cache lines, so that the arrays compete for none
_COLUMN_BITS, _KIND_SHIFT = 0xFFFF, 24  # in the last word of a packed node


@helper
def walk(
    packed: PackedNodes,
    tops: TopLevels,
    trees: Ints,
    block: Block,
    row_bits: int,
    scratch: Array,
    exits: Array,
) -> None:
    """Leave the end of each slot's leaf in the first of `scratch` [array, slot + padding]."""
    ends, slots, leaf_ends, leaf_slots = scratch[0], scratch[1], scratch[2], scratch[3]
    for at, tree in enumerate(trees):
        _start(packed, tops, tree, block, exits, ends[at * block.n_rows :][: block.n_rows])
        own = slots[at * block.n_rows :]
        for row in range(block.n_rows):
            own[row] = (at << row_bits) + row
    n_walking = n_walkers = len(trees) * block.n_rows
    while n_walking:
        n_done = n_walkers - n_walking
        n_walking = _set_aside(ends[:n_walking], slots, leaf_ends[n_done:], leaf_slots[n_done:])
        store(ends, n_walking, 0)
        store(slots, n_walking, 0)
        for at in range(0, n_walking, _CHUNK):
            own = ends[at : min(at + _CHUNK, n_walking)]
            _descend(packed, block, (1 << row_bits) - 1, own, slots[at:], scratch[4])
    _scatter(leaf_ends[:n_walkers], leaf_slots, ends)


@helper
def _start(
    packed: PackedNodes, tops: TopLevels, tree: int, block: Block, exits: Array, ends: Array
) -> None:
    """Put the rows below the tree's top levels, or at its root if they are too few to sweep."""
    top = tops.trees[tree]
    if not len(block.tiles):
        for row in range(len(ends)):
            ends[row] = top.root
    exit_ends = tops.ends[top.first_exit :]
    for tile in range(len(block.tiles)):
        sweep(tops, tree, block.tiles, tile, exits, packed.splits)
        own = ends[tile * TILE_ROWS :][:TILE_ROWS]
        for row in range(len(own)):
            own[row] = exit_ends[unsigned(exits[row] - 1)]


@helper
def _set_aside(ends: Array, slots: Array, leaf_ends: Array, leaf_slots: Array) -> int:
    """Close up the walkers that are not at a leaf, and count them."""
    n_walking, next_ends, next_slots = 0, load(ends, 0), load(slots, 0)
    for at in range(0, len(ends), _LANES):
        own_ends, own_slots = next_ends, next_slots
        next_ends, next_slots = load(ends, at + _LANES), load(slots, at + _LANES)
        walks = as_bits(own_ends < AT_LEAF) & (1 << min(len(ends) - at, _LANES)) - 1
        store_compressed(leaf_ends, at - n_walking, own_ends, ~walks)
        store_compressed(leaf_slots, at - n_walking, own_slots, ~walks)
        store_compressed(ends, n_walking, own_ends, walks)
        store_compressed(slots, n_walking, own_slots, walks)
        n_walking += count_bits(walks)
    return n_walking


@helper
def _descend(
    packed: PackedNodes, block: Block, row_mask: int, ends: Array, slots: Array, scratch: Array
) -> None:
    """Move up to `_CHUNK` walkers down a level. Any split and row may pad them to whole vectors."""
    lefts, rights, details = scratch, scratch[_CHUNK:], scratch[2 * _CHUNK :]
    tests, codes = scratch[3 * _CHUNK :], scratch[4 * _CHUNK :]
    for at in range(0, len(ends), _LANES):
        left, right, detail, test = gather_words(ends, at, packed.splits)
        store(lefts, at, left)
        store(rights, at, right)
        store(details, at, detail)
        store(tests, at, test)
        store(codes, at, (test & _COLUMN_BITS) * block.n_rows + (load(slots, at) & row_mask))
    for at in range(len(ends)):
        codes[at] = element(block.codes, codes[at])
    if packed.split_kinds == ALL_NUMBERS:
        for at in range(len(ends)):
            goes_right = number_goes_right(codes[at], details[at], tests[at] >> _KIND_SHIFT)
            ends[at] = _pick(goes_right, rights[at], lefts[at])
    elif packed.split_kinds == ALL_SETS:
        words = packed.level_sets.view(np.uint32)
        for at in range(len(ends)):
            details[at] = 2 * details[at] + (codes[at] >> 5)
        for at in range(len(ends)):
            details[at] = words[details[at]]
        for at in range(len(ends)):
            goes_right = details[at] & np.uint32(1 << (codes[at] & 31)) != 0
            ends[at] = _pick(goes_right, rights[at], lefts[at])
    else:
        for at in range(len(ends)):
            split, row = packed.splits[ends[at]], slots[at] & row_mask
            goes_right = packed_goes_right(packed, split, codes[at], block.raw, row)
            ends[at] = split.ends[unsigned(goes_right)]


@helper
def _pick(condition: Any, chosen: Any, other: Any) -> Any:
    """Both are loaded first, which a loop needs in order to vectorise."""
    return chosen if condition else other


@helper
def _scatter(ends: Array, slots: Array, by_slot: Array) -> None:
    for at in range(len(ends)):
        by_slot[slots[at]] = ends[at]
