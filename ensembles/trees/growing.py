"""The loop that grows a tree: search the new nodes, split the most urgent one, repeat.

With a limit on leaves, the most urgent is the one of highest gain. Otherwise it is the smallest,
which goes depth first: its rows are still in cache, and few histograms are kept at a time.
"""

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.compiled import helper, kernel
from ensembles.model.nodes import COMBINATION, LEAF
from ensembles.trees.chance import FREE_LEVELS, chance_gain
from ensembles.trees.layout import NO_SLOT, Desk, Direct, Growth, Kept, Order, Table
from ensembles.trees.partition import partition
from ensembles.trees.search import find_split
from ensembles.trees.team import search_together


@kernel
def grow(
    order: Order, table: Table, growth: Growth, kept: Kept, direct: Direct, desk: Desk
) -> tuple[int, int, int]:
    """Grow a tree, and count its nodes, the words of its level sets and its combinations.

    If those words are more than there is room for, the tree is void.
    """
    rules, state = growth.rules[0], growth.state[0]
    _plant(order, growth, kept, direct)
    smaller = larger = 0
    while True:
        if state.n_nodes < 2 * rules.max_leaves - 1:
            _search_siblings(smaller, larger, table, growth, kept, direct, desk)
        is_full = state.n_nodes == 2 * rules.max_leaves - 1
        if is_full or state.n_open == 0 or state.n_words > len(growth.tree.level_sets):
            break
        smaller, larger = _split(_pop(growth), table, growth, direct)
    for waiting in growth.open_nodes[: state.n_open]:
        _make_leaf(waiting, growth)
    return state.n_nodes, state.n_words, state.n_mixes


@helper
def _plant(order: Order, growth: Growth, kept: Kept, direct: Direct) -> None:
    rules, state, n_rows = growth.rules[0], growth.state[0], order.n_rows
    rules.l2, rules.min_mass, state.n_changed = order.l2, order.min_mass, order.n_changed
    state.n_nodes, state.random, state.n_free = 1, order.seed, len(kept.free_slots)
    state.n_open = state.n_words = state.n_mixes = 0
    for slot in range(len(kept.free_slots)):
        kept.free_slots[slot] = len(kept.free_slots) - 1 - slot
    for column in range(len(direct.draws)):
        direct.draws[column], growth.importances[column] = column, 0.0
    gradient, mass = _add_up(growth.stats, growth.rows[:n_rows])
    root = growth.buds[0]
    root.start, root.stop, root.depth, root.slot = 0, n_rows, 0, NO_SLOT
    root.gradient, root.mass = gradient, mass
    _make_leaf(0, growth)


@helper
def _add_up(stats: Array, rows: Array) -> tuple[int, int]:
    gradient = mass = 0
    is_everyone = 2 * len(rows) == len(stats)
    for i in range(len(rows)):
        row = i if is_everyone else np.int64(rows[i])
        gradient += stats[2 * row]
        mass += stats[2 * row + 1]
    return gradient, mass


@helper
def _make_leaf(index: int, growth: Growth) -> None:
    node = growth.tree.nodes[index]
    node.child, node.column, node.cut, node.kind = 0, 0, 0, LEAF
    growth.tree.detail[index] = 0
    growth.tree.cover[index] = growth.buds[index].mass / growth.buds[0].mass


@helper
def _search_siblings(
    smaller: int, larger: int, table: Table, growth: Growth, kept: Kept, direct: Direct, desk: Desk
) -> None:
    """Search two new nodes, or the root given twice. The larger has its parent's slot."""
    rules, state = growth.rules[0], growth.state[0]
    small, large = growth.buds[smaller], growth.buds[larger]
    wanted = _may_split(small, table.target, growth), _may_split(large, table.target, growth)
    _find_chance(small, growth)
    _find_chance(large, growth)
    can_keep = state.n_free > 0 and (larger == 0 or large.slot != NO_SLOT)
    if (wanted[0] or wanted[1]) and can_keep and large.stop - large.start >= rules.keep_from:
        state.n_free -= 1
        small.slot = kept.free_slots[state.n_free]
        search_together(smaller, larger, table.codes, growth, kept, desk)
    else:
        _release(large, kept, state)
    for sibling in range(1 if larger == 0 else 2):
        index = larger if sibling else smaller
        if wanted[sibling]:
            split = find_split(index, sibling, table, growth, kept, direct, desk)
            if split.gain >= 0:
                _push(index, split, growth)
                continue
        _release(growth.buds[index], kept, state)


@helper
def _may_split(bud: Record, target: Floats, growth: Growth) -> bool:
    rules, rows = growth.rules[0], growth.rows[bud.start : bud.stop]
    if bud.depth < rules.max_depth and len(rows) >= 2 * rules.min_rows:
        for i in range(1, len(rows)):
            if target[rows[i]] != target[rows[0]]:
                return True
    return False


@helper
def _find_chance(bud: Record, growth: Growth) -> None:
    rules, rows = growth.rules[0], growth.rows[bud.start : bud.stop]
    is_needed = rules.level_toll > 0 and len(rows) > FREE_LEVELS and bud.depth < rules.max_depth
    bud.chance = chance_gain(rows, growth.stats, rules.by_class != 0) if is_needed else 0.0


@helper
def _release(bud: Record, kept: Kept, state: Record) -> None:
    if bud.slot != NO_SLOT:
        kept.free_slots[state.n_free], bud.slot = bud.slot, NO_SLOT
        state.n_free += 1


@helper
def _split(index: int, table: Table, growth: Growth, direct: Direct) -> tuple[int, int]:
    """Give a node its two children, and return them, the smaller first."""
    state, tree, parent = growth.state[0], growth.tree, growth.buds[index]
    rows = growth.rows[parent.start : parent.stop]
    n_left = partition(tree, index, table.codes, table.raw, rows, direct.codes, growth.spill)
    first = tree.nodes[index].child = state.n_nodes
    state.n_nodes += 2
    left, right = growth.buds[first], growth.buds[first + 1]
    left.start, right.stop = parent.start, parent.stop
    left.stop = right.start = parent.start + n_left
    left.gradient, right.gradient = parent.left_gradient, parent.gradient - parent.left_gradient
    left.mass, right.mass = parent.left_mass, parent.mass - parent.left_mass
    larger = first + int(2 * n_left <= len(rows))
    for child in range(first, first + 2):
        growth.buds[child].depth = parent.depth + 1
        growth.buds[child].slot = parent.slot if child == larger else NO_SLOT
        _make_leaf(child, growth)
    _credit(index, parent.gain, growth)
    return 2 * first + 1 - larger, larger


@helper
def _credit(index: int, gain: float, growth: Growth) -> None:
    tree = growth.tree
    if tree.nodes[index].kind == COMBINATION:
        for column in tree.mix_columns[tree.detail[index]]:
            growth.importances[column] += gain / tree.mix_columns.shape[1]
    else:
        growth.importances[tree.nodes[index].column] += gain


@helper
def _push(index: int, split: Record, growth: Growth) -> None:
    bud, heap, state = growth.buds[index], growth.open_nodes, growth.state[0]
    bud.gain, bud.left_gradient, bud.left_mass = split.gain, split.left_gradient, split.left_mass
    bud.priority = split.gain if growth.rules[0].best_first else bud.start - bud.stop
    state.n_open += 1
    _sift_up(heap, state.n_open - 1, index, growth.buds)


@helper
def _pop(growth: Growth) -> int:
    heap, buds, state = growth.open_nodes, growth.buds, growth.state[0]
    top, hole = heap[0], 0
    state.n_open -= 1
    while 2 * hole + 1 < state.n_open:
        child = 2 * hole + 1
        if child + 1 < state.n_open and buds[heap[child + 1]].priority > buds[heap[child]].priority:
            child += 1
        heap[hole], hole = heap[child], child
    _sift_up(heap, hole, heap[state.n_open], buds)
    return int(top)


@helper
def _sift_up(heap: Array, hole: int, index: int, buds: Array) -> None:
    while hole > 0 and buds[heap[(hole - 1) // 2]].priority < buds[index].priority:
        heap[hole], hole = heap[(hole - 1) // 2], (hole - 1) // 2
    heap[hole] = index
