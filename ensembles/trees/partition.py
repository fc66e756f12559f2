"""Sending rows down a tree, a node at a time."""

from typing import NamedTuple

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.intrinsics import count_bits
from ensembles.jit.simd import VECTOR_WIDTH, as_bits, compress, load, store, store_first
from ensembles.model.nodes import CATEGORY, OBLIQUE, BinnedTrees
from ensembles.model.split_rules import level_goes_right, oblique_goes_right
from ensembles.trees.bins import Codes, gather_codes

ROW_STEP = 2 * VECTOR_WIDTH  # the rows in a vector


class Room(NamedTuple):
    """What partitioning needs for each row, with a vector's slack after it."""

    sides: Array  # uint16
    spill: Array  # uint32


@helper
def partition(
    tree: BinnedTrees, index: int, cut: int, codes: Codes, raw: Floats, rows: Array, room: Room
) -> int:
    """Move the rows that go left to the front, keeping their order, and count them."""
    n_left = len(rows) - mark_sides(tree, index, cut, codes, raw, rows, room)
    move_rows(room, len(rows), rows, 0, n_left)
    return n_left


@helper
def mark_sides(
    tree: BinnedTrees, index: int, cut: int, codes: Codes, raw: Floats, rows: Array, room: Room
) -> int:
    """Copy the rows to the room with their sides, and count those that go right.

    The sides of each ROW_STEP rows end up as the bits of the first one's entry.
    """
    shift, limit = _find_sides(tree, unsigned(index), signed(cut), codes, raw, rows, room.sides)
    n_right = 0
    for start in range(0, len(rows), ROW_STEP):
        right = as_bits(load(room.sides, start) - shift > limit) & _low_bits(len(rows) - start)
        room.sides[unsigned(start)] = right
        store(room.spill, start, load(rows, start))
        n_right += count_bits(right)
    return n_right


@helper
def move_rows(room: Room, n_rows: int, rows: Array, left_at: int, right_at: int) -> None:
    """Copy the marked rows back, each side from its own place on."""
    for start in range(0, n_rows, ROW_STEP):
        own, right = load(room.spill, start), signed(room.sides[unsigned(start)])
        left = ~right & _low_bits(n_rows - start)
        store_first(rows, left_at, compress(own, left), count_bits(left))
        store_first(rows, right_at, compress(own, right), count_bits(right))
        left_at, right_at = left_at + count_bits(left), right_at + count_bits(right)


@helper
def _low_bits(count: int) -> int:
    return (1 << min(count, ROW_STEP)) - 1


@helper
def _find_sides(
    tree: BinnedTrees, index: int, cut: int, codes: Codes, raw: Floats, rows: Array, sides: Array
) -> tuple[int, int]:
    """Fill `sides`. A row goes right if its entry less the first result is above the second."""
    node = tree.nodes[index]
    kind = signed(node.kind)
    if kind == OBLIQUE:
        for i in range(len(rows)):
            sides[i] = oblique_goes_right(tree, index, raw, rows[i])
        return 0, 0
    gather_codes(codes, node.column, rows, sides, 0)
    if kind != CATEGORY:
        return kind, cut - kind  # as in `number_goes_right`
    first_word = tree.detail[index]
    if codes.columns[node.column].n_words == 1:
        word = tree.level_sets[first_word]
        for i in range(len(rows)):
            sides[i] = word >> unsigned(sides[i]) & unsigned(1)
        return 0, 0
    for i in range(len(rows)):
        sides[i] = level_goes_right(tree.level_sets, first_word, cut, sides[i])
    return 0, 0
