"""Partitioning a node's rows between its two children, sixteen rows at a time and in order.

It has two passes, so that threads can divide the rows: `separate_sides` copies each side to a
buffer and counts it, which tells every thread where to write in `copy_back`.
"""

from typing import NamedTuple

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, routine, signed, unsigned
from ensembles.jit.intrinsics import count_bits
from ensembles.jit.simd import VECTOR_WIDTH, as_bits, load, store, store_compressed, store_first
from ensembles.model.nodes import CATEGORY, OBLIQUE, BinnedTrees
from ensembles.model.split_rules import level_goes_right, oblique_goes_right
from ensembles.trees.binning.binned_matrix import BinCodes, gather_codes

ROW_STEP = 2 * VECTOR_WIDTH  # the rows in a vector
SPARE_ROWS = 2 * ROW_STEP  # in `row_copy`, as a whole vector is written at the end of each side


class PartitionBuffers(NamedTuple):
    """An entry for each row, and a vector's padding."""

    sides: Array  # uint16
    row_copy: Array  # uint32, with SPARE_ROWS more for each thread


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
    n_left = separate_sides(tree, signed(index), signed(threshold), codes, raw, rows, buffers)
    copy_back(buffers.row_copy, n_left, len(rows) - n_left, rows, 0, n_left)
    return n_left


@routine
def separate_sides(
    tree: BinnedTrees,
    index: int,
    threshold: int,
    codes: BinCodes,
    raw: Floats,
    rows: Array,
    buffers: PartitionBuffers,
) -> int:
    """Copy the left rows to `row_copy`, and a vector later the right ones. Count the left."""
    sides, row_copy = buffers
    shift, limit = find_sides(tree, unsigned(index), threshold, codes, raw, rows, sides)
    n_left = len(rows)
    for start in range(0, len(rows), ROW_STEP):
        right = as_bits(load(sides, start) - shift > limit) & low_bits(len(rows) - start)
        sides[unsigned(start)] = right  # the bits of these rows, in the first one's entry
        n_left -= count_bits(right)
    left_at, right_at = 0, n_left + ROW_STEP
    for start in range(0, len(rows), ROW_STEP):
        vector, right = load(rows, start), signed(sides[unsigned(start)])
        store_compressed(row_copy, left_at, vector, ~right)
        store_compressed(row_copy, right_at, vector, right)
        left_at, right_at = left_at + ROW_STEP - count_bits(right), right_at + count_bits(right)
    return n_left


@helper
def copy_back(
    row_copy: Array, n_left: int, n_right: int, rows: Array, left_at: int, right_at: int
) -> None:
    """Copy separated rows back: the left ones from `left_at` on, the right from `right_at`."""
    for source, count, target in ((0, n_left, left_at), (n_left + ROW_STEP, n_right, right_at)):
        whole = count & -ROW_STEP
        for i in range(0, whole, ROW_STEP):
            store(rows, target + i, load(row_copy, source + i))
        store_first(rows, target + whole, load(row_copy, source + whole), count - whole)


@helper
def low_bits(count: int) -> int:
    return (1 << min(count, ROW_STEP)) - 1


@routine
def find_sides(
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
    if node.kind == OBLIQUE:
        for i in range(len(rows)):
            sides[i] = oblique_goes_right(tree, index, raw, rows[i])
        return 0, 0
    gather_codes(codes, node.column, rows, sides, 0)
    return sides_of_codes(tree, index, threshold, codes, sides[: len(rows)])


@helper
def sides_of_codes(
    tree: BinnedTrees, index: int, threshold: int, codes: BinCodes, sides: Array
) -> tuple[int, int]:
    """`find_sides`, where `sides` arrives with the rows' codes in the split's column."""
    node = tree.nodes[index]
    kind = signed(node.kind)
    if kind != CATEGORY:
        return kind, threshold - kind  # as in `number_goes_right`
    first_word = tree.detail[index]
    if codes.columns[node.column].n_words == 1:
        word = tree.level_sets[first_word]
        for i in range(len(sides)):
            sides[i] = word >> unsigned(sides[i]) & unsigned(1)
        return 0, 0
    for i in range(len(sides)):
        sides[i] = level_goes_right(tree.level_sets, first_word, threshold, sides[i])
    return 0, 0
