"""Partitioning a node's rows between its two children, sixteen rows at a time and in order.

It has two passes, so that threads can divide the rows: `mark_sides` counts each side, which tells
every thread where to write in `move_rows`.
"""

from typing import NamedTuple

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.intrinsics import count_bits
from ensembles.jit.simd import VECTOR_WIDTH, as_bits, compress, load, store, store_first
from ensembles.model.nodes import CATEGORY, OBLIQUE, BinnedTrees
from ensembles.model.split_rules import level_goes_right, oblique_goes_right
from ensembles.trees.binning.binned_matrix import BinCodes, gather_codes

ROW_STEP = 2 * VECTOR_WIDTH  # the rows in a vector


class PartitionBuffers(NamedTuple):
    """An entry for each row, and a vector's padding."""

    sides: Array  # uint16
    row_copy: Array  # uint32


@helper
def partition(
    tree: BinnedTrees,
    index: int,
    threshold: int,
    codes: BinCodes,
    raw: Floats,
    rows: Array,
    buffers: PartitionBuffers,
) -> int:
    """Move the rows that go left to the front, keeping their order, and count them."""
    n_left = len(rows) - mark_sides(tree, index, threshold, codes, raw, rows, buffers)
    move_rows(buffers, len(rows), rows, 0, n_left)
    return n_left


@helper
def mark_sides(
    tree: BinnedTrees,
    index: int,
    threshold: int,
    codes: BinCodes,
    raw: Floats,
    rows: Array,
    buffers: PartitionBuffers,
) -> int:
    """Copy the rows to the buffers with their sides, and count those that go right.

    The sides of each ROW_STEP rows end up as the bits of the first one's entry.
    """
    shift, limit = _find_sides(
        tree, unsigned(index), signed(threshold), codes, raw, rows, buffers.sides
    )
    n_right = 0
    for start in range(0, len(rows), ROW_STEP):
        right = as_bits(load(buffers.sides, start) - shift > limit) & _low_bits(len(rows) - start)
        buffers.sides[unsigned(start)] = right
        store(buffers.row_copy, start, load(rows, start))
        n_right += count_bits(right)
    return n_right


@helper
def move_rows(
    buffers: PartitionBuffers, n_rows: int, rows: Array, left_at: int, right_at: int
) -> None:
    """Copy the marked rows back: the left ones from `left_at` on, the right from `right_at`."""
    for start in range(0, n_rows, ROW_STEP):
        vector, right = load(buffers.row_copy, start), signed(buffers.sides[unsigned(start)])
        left = ~right & _low_bits(n_rows - start)
        store_first(rows, left_at, compress(vector, left), count_bits(left))
        store_first(rows, right_at, compress(vector, right), count_bits(right))
        left_at, right_at = left_at + count_bits(left), right_at + count_bits(right)


@helper
def _low_bits(count: int) -> int:
    return (1 << min(count, ROW_STEP)) - 1


@helper
def _find_sides(
    tree: BinnedTrees,
    index: int,
    threshold: int,
    codes: BinCodes,
    raw: Floats,
    rows: Array,
    sides: Array,
) -> tuple[int, int]:
    """Fill `sides`, and return (shift, limit). A row goes right if its entry - shift > limit."""
    node = tree.nodes[index]
    kind = signed(node.kind)
    if kind == OBLIQUE:
        for i in range(len(rows)):
            sides[i] = oblique_goes_right(tree, index, raw, rows[i])
        return 0, 0
    gather_codes(codes, node.column, rows, sides, 0)
    if kind != CATEGORY:
        return kind, threshold - kind  # as in `number_goes_right`
    first_word = tree.detail[index]
    if codes.columns[node.column].n_words == 1:
        word = tree.level_sets[first_word]
        for i in range(len(rows)):
            sides[i] = word >> unsigned(sides[i]) & unsigned(1)
        return 0, 0
    for i in range(len(rows)):
        sides[i] = level_goes_right(tree.level_sets, first_word, threshold, sides[i])
    return 0, 0
