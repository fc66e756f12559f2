"""Sending rows to their side of a split one at a time, with no branch to mispredict."""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, routine, signed, unsigned
from ensembles.jit.intrinsics import choose, element
from ensembles.jit.simd import lane_count, load, store
from ensembles.model.nodes import CATEGORY, LEAF, BinnedTrees
from ensembles.model.split_rules import level_goes_right, number_goes_right
from ensembles.trees.structures import Growth, SmallNodes

_WORD_BITS = 64
_NODE_MASK = 2**32 - 1
_STEPS = 4  # between two removals of the rows that have arrived


@helper
def partition_small_node(index: int, node: Record, growth: Growth, by_row: Array) -> None:
    """Move the rows that go left to the front, keeping their order."""
    tree, rows, row_copy = growth.tree, growth.rows, growth.buffers.row_copy
    left, n_rows = signed(node.start), signed(node.stop) - signed(node.start)
    right, split = left + (node.left_hessian & growth.params[0].count_mask), tree.nodes[index]
    for place in range(0, n_rows, lane_count(rows)):
        store(row_copy, place, load(rows, left + place))
    column, kind, threshold = signed(split.column), signed(split.kind), signed(node.partition_bin)
    first_word = signed(tree.detail[index])
    for start in range(0, n_rows, _WORD_BITS):
        block, sides = row_copy[start : min(start + _WORD_BITS, n_rows)], 0
        for i in range(len(block)):
            code = signed(element(by_row, signed(block[i]) * by_row.shape[1] + column))
            if kind == CATEGORY:
                sides |= signed(level_goes_right(tree.level_sets, first_word, 0, code)) << i
            else:
                sides |= signed(number_goes_right(code, threshold, kind)) << i
        for i in range(len(block)):
            goes_right, sides = sides & 1, sides >> 1
            rows[unsigned(choose(goes_right != 0, right, left))] = block[i]
            left, right = left + 1 - goes_right, right + goes_right


@routine
def walk_rows(
    tree: BinnedTrees, has_categories: bool, rows: Array, buffers: SmallNodes, leaf_index: Array
) -> None:
    """Find the rows' leaves. A block of rows steps down in turn, so that none waits for memory.

    An entry of `walking` holds a row's number and its node. `values` has a leaf's value, or -1.
    """
    walking, values = buffers.walking[0], buffers.walking[1]
    for start in range(0, len(rows), len(walking)):
        count = min(len(walking), len(rows) - start)
        for i in range(count):
            walking[i] = signed(rows[unsigned(start + i)]) << 32
        while count:
            for _ in range(_STEPS):
                _step(tree, has_categories, buffers.by_row, walking[:count], values)
            n_stepped, count = count, 0
            for i in range(n_stepped):
                entry, value = walking[i], values[i]
                leaf_index[unsigned(entry >> 32)], walking[unsigned(count)] = value, entry
                count += value < 0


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
