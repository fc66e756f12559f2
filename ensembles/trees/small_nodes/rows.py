"""Partitioning a small node's rows, and walking left-out rows down the small nodes."""

import numpy as np

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, routine, signed, unsigned
from ensembles.jit.intrinsics import (
    choose,
    count_bits,
    element,
    prevent_inlining,
    prevent_unrolling,
)
from ensembles.jit.simd import load, store, store_compressed
from ensembles.model.nodes import CATEGORY, LEAF, BinnedTrees
from ensembles.model.split_rules import level_goes_right, number_goes_right
from ensembles.trees.growing.partition import ROW_STEP, copy_back
from ensembles.trees.structures import Growth, OnDemand

MAX_WALKED_ROWS = 48  # of one node; more are quicker to partition
_NODE_MASK = 2**32 - 1
_STEPS = 4  # between two removals of the rows that have arrived


@helper
def partition_small_node(index: int, node: Record, growth: Growth, by_row: Array) -> None:
    """Move the rows that go left to the front, keeping their order."""
    rows, row_copy = growth.rows[node.start : node.stop], growth.buffers.row_copy
    n_left = node.left_hessian & growth.params[0].count_mask
    left, right = 0, n_left + ROW_STEP
    for start in range(0, len(rows), ROW_STEP):
        block = rows[start : start + ROW_STEP]
        sides, vector = (
            _sides(growth.tree, index, node.partition_bin, by_row, block),
            load(block, 0),
        )
        if len(rows) <= ROW_STEP:
            store(row_copy, 0, vector)
            _move_rows(row_copy, sides, n_left, rows)
            return
        store_compressed(row_copy, left, vector, ~sides)
        store_compressed(row_copy, right, vector, sides)
        left, right = left + ROW_STEP - count_bits(sides), right + count_bits(sides)
    copy_back(row_copy, n_left, len(rows) - n_left, rows, 0, n_left)


@helper
def _sides(tree: BinnedTrees, index: int, threshold: int, by_row: Array, rows: Array) -> int:
    """A bit for each row that goes right."""
    column, kind, sides = signed(tree.nodes[index].column), signed(tree.nodes[index].kind), 0
    if kind == CATEGORY:
        first_word = signed(tree.detail[index])
        for i in range(len(rows) - 1, -1, -1):
            prevent_unrolling()
            code = signed(element(by_row, signed(element(rows, i)) * by_row.shape[1] + column))
            sides = 2 * sides + level_goes_right(tree.level_sets, first_word, 0, code)
        return sides
    for i in range(len(rows) - 1, -1, -1):
        prevent_unrolling()
        code = signed(element(by_row, signed(element(rows, i)) * by_row.shape[1] + column))
        sides = 2 * sides + number_goes_right(code, signed(threshold), kind)
    return sides


@helper
def _move_rows(source: Array, sides: int, n_left: int, rows: Array) -> None:
    left, right = 0, n_left
    for i in range(len(rows)):
        prevent_unrolling()
        goes_right, sides = sides & 1, sides >> 1
        rows[unsigned(choose(goes_right != 0, right, left))] = source[i]
        left, right = left + 1 - goes_right, right + goes_right


@routine
def walk_rows(
    tree: BinnedTrees, has_categories: bool, rows: Array, on_demand: OnDemand, leaf_index: Array
) -> None:
    """Finish what `route_rows` began. Rows step down in turn, so that none waits for memory.

    An entry of `walking` holds a row's number and its node. `values` is negative until a leaf.
    """
    prevent_inlining()
    walking, values = on_demand.small_nodes[0].walking, on_demand.small_nodes[0].walked_to
    for start in range(0, len(rows), len(walking)):
        count = min(len(walking), len(rows) - start)
        for i in range(count):
            row = rows[unsigned(start + i)]
            values[i] = np.int32(leaf_index[row])
            walking[i] = signed(row) << 32 | ~values[i] & _NODE_MASK
        while count:
            n_stepped, count = count, 0
            for i in range(n_stepped):
                entry, value = walking[i], values[i]
                leaf_index[unsigned(entry >> 32)], walking[unsigned(count)] = value, entry
                count += value < 0
            for _ in range(_STEPS):
                _step(tree, has_categories, on_demand.by_row, walking[:count], values)


@helper
def _step(
    tree: BinnedTrees, has_categories: bool, by_row: Array, walking: Array, values: Array
) -> None:
    for i in range(len(walking)):
        row, index = walking[i] >> 32, unsigned(walking[i] & _NODE_MASK)
        node = tree.nodes[index]
        kind, child = signed(node.kind), signed(node.child)
        code = signed(element(by_row, row * by_row.shape[1] + node.column))
        side = signed(number_goes_right(code, signed(node.threshold_bin), kind))
        if has_categories:
            level = choose(kind == CATEGORY, code, 0)  # other nodes read the first word in vain
            by_level = level_goes_right(tree.level_sets, tree.detail[index], 0, level)
            side = choose(kind == CATEGORY, signed(by_level), side)
        walking[i] = choose(kind == LEAF, walking[i], row << 32 | child + side)
        values[i] = choose(kind == LEAF, child, -1)
