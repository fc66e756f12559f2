"""The loop that grows a tree: find the new nodes' best splits, split one open node, repeat.

With a limit on leaves it grows leaf-wise: the open node of highest gain is split next. Otherwise it
grows depth first, the smaller sibling first, whose rows are still in the CPU's cache. That also
keeps few histograms cached at a time.
"""

import numpy as np

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.intrinsics import choose
from ensembles.model.nodes import LEAF, OBLIQUE
from ensembles.trees.histograms.quantization import have_equal_steps
from ensembles.trees.parallel.node_jobs import partition_node, search_cached
from ensembles.trees.small_nodes.rows import partition_small_node
from ensembles.trees.splitting.cardinality_penalty import UNKNOWN, estimate_noise_gain
from ensembles.trees.splitting.monotone import bound_children
from ensembles.trees.splitting.node_split import find_split
from ensembles.trees.structures import (
    MEAN,
    NO_SLOT,
    TIE,
    Growth,
    HistogramCache,
    OnDemand,
    Scratch,
    Table,
    TreeInputs,
)


@helper
def grow(
    inputs: TreeInputs,
    table: Table,
    growth: Growth,
    cache: HistogramCache,
    on_demand: OnDemand,
    scratch: Scratch,
) -> None:
    """Make a tree's splits. It stops early if the array of level sets is full."""
    params, state = growth.params[0], growth.state[0]
    _start_tree(inputs, growth, cache, on_demand)
    smaller = larger = 0
    while True:
        _mark_if_pure(growth.node_stats[unsigned(smaller)], inputs, growth)
        _mark_if_pure(growth.node_stats[unsigned(larger)], inputs, growth)
        if state.n_nodes == 2 * params.max_leaves - 1:
            break
        _search_siblings(smaller, larger, table, growth, cache, on_demand, scratch)
        if state.n_open == 0 or state.n_words > len(growth.tree.level_sets):
            break
        index = _pop(growth)
        node = growth.node_stats[unsigned(index)]
        if node.stop - node.start <= params.max_small_rows:
            partition_small_node(unsigned(index), node, growth, on_demand.by_row)
        elif not inputs.is_pair_stump:
            partition_node(index, table, growth, cache, scratch)
        smaller, larger = _split(index, growth)
        if params.is_monotone:
            bound_children(index, growth, scratch.directions)
    for waiting in growth.open_nodes[: state.n_open]:
        _make_leaf(waiting, growth)


@helper
def _start_tree(
    inputs: TreeInputs, growth: Growth, cache: HistogramCache, on_demand: OnDemand
) -> None:
    params, state, root = growth.params[0], growth.state[0], growth.node_stats[0]
    state.n_nodes, state.random, state.n_free = 1, inputs.seed, len(cache.free_slots)
    state.n_free -= inputs.is_incremental  # the first slot has the unscaled histograms
    state.n_open = state.n_words = state.n_oblique = 0
    for slot in range(len(cache.free_slots)):
        cache.free_slots[slot] = len(cache.free_slots) - 1 - slot
    for column in range(len(on_demand.column_order)):
        on_demand.column_order[column], growth.importances[column] = column, 0.0
    root.depth, root.slot = 0, NO_SLOT
    root.constant_columns, root.lower, root.upper = 0, -np.inf, np.inf
    by_share = int(params.min_share * (1 - TIE) * root.hessian)
    params.scaled_min_hessian = max(params.scaled_min_hessian, by_share)
    _make_leaf(0, growth)


@helper
def _make_leaf(index: int, growth: Growth) -> None:
    index = unsigned(index)
    node = growth.tree.nodes[index]
    node.child, node.column, node.threshold_bin, node.kind = 0, 0, 0, LEAF
    growth.tree.detail[index] = 0
    growth.tree.cover[index] = growth.node_stats[index].hessian / growth.node_stats[0].hessian


@helper
def _search_siblings(
    smaller: int,
    larger: int,
    table: Table,
    growth: Growth,
    cache: HistogramCache,
    on_demand: OnDemand,
    scratch: Scratch,
) -> None:
    """Search two new nodes, or the root given twice. The larger has its parent's slot."""
    params, state = growth.params[0], growth.state[0]
    small, large = growth.node_stats[unsigned(smaller)], growth.node_stats[unsigned(larger)]
    small.noise_gain = large.noise_gain = UNKNOWN if params.cardinality_penalty else 0.0
    wanted = _may_split(large, params), _may_split(small, params)
    can_cache = large.stop - large.start >= params.cache_from and state.n_free > 0
    if can_cache and (larger == 0 or large.slot != NO_SLOT) and (wanted[0] or wanted[1]):
        state.n_free -= 1
        small.slot = cache.free_slots[state.n_free]
        if params.cardinality_penalty:
            small.noise_gain = estimate_noise_gain(small, growth.rows, growth.stats, params)
            large.noise_gain = estimate_noise_gain(large, growth.rows, growth.stats, params)
        search_cached(smaller, larger, table, growth, cache, scratch)
    else:
        _release_slot(large, cache, state)
    for turn in range(int(larger == 0), 2):
        index = smaller if turn else larger
        if wanted[turn]:
            split = find_split(index, 1 - turn, table, growth, cache, on_demand, scratch)
            if split.gain >= 0:
                _push(index, split, growth)
                continue
        _release_slot(growth.node_stats[unsigned(index)], cache, state)


@helper
def _may_split(node: Record, params: Record) -> bool:
    is_large = node.stop - node.start >= 2 * params.min_rows
    return bool(is_large & (node.depth < params.max_depth) & (node.is_pure == 0))


@helper
def _mark_if_pure(node: Record, inputs: TreeInputs, growth: Growth) -> None:
    """Set `is_pure` if all the node's rows have the same class, target or Newton step."""
    params, rows = growth.params[0], growth.rows
    if params.by_class:
        node.is_pure = _all_agree(node, rows, inputs.classes)
    elif params.has_classes:
        node.is_pure = (node.gradient == 0) | (node.gradient == node.hessian)
    elif inputs.leaf_kind == MEAN:
        node.is_pure = _all_agree(node, rows, inputs.target)
    else:
        node.is_pure = have_equal_steps(node, rows, growth.stats, params.count_bits)


@helper
def _all_agree(node: Record, rows: Array, values: Array) -> bool:
    place, first = node.start + unsigned(1), values[rows[node.start]]
    while place < node.stop and values[rows[place]] == first:
        place += unsigned(1)
    return bool(place == node.stop)


@helper
def _release_slot(node: Record, cache: HistogramCache, state: Record) -> None:
    if node.slot != NO_SLOT:
        cache.free_slots[state.n_free], node.slot = node.slot, NO_SLOT
        state.n_free += 1


@helper
def _split(index: int, growth: Growth) -> tuple[int, int]:
    """Give a node its two children, and return them, the smaller first."""
    state, tree, parent = growth.state[0], growth.tree, growth.node_stats[unsigned(index)]
    n_left = parent.left_hessian & growth.params[0].count_mask
    first = tree.nodes[unsigned(index)].child = state.n_nodes
    state.n_nodes += 2
    left, right = growth.node_stats[unsigned(first)], growth.node_stats[unsigned(first + 1)]
    left.start, right.stop = parent.start, parent.stop
    left.stop = right.start = parent.start + n_left
    left.gradient, right.gradient = parent.left_gradient, parent.gradient - parent.left_gradient
    left.hessian, right.hessian = parent.left_hessian, parent.hessian - parent.left_hessian
    larger = first + int(2 * n_left <= parent.stop - parent.start)
    for child, node in ((first, left), (first + 1, right)):
        node.depth, node.slot = parent.depth + 1, choose(child == larger, parent.slot, NO_SLOT)
        node.constant_columns = parent.constant_columns
        _make_leaf(child, growth)
    _add_importance(unsigned(index), parent.gain, growth)
    return 2 * first + 1 - larger, larger


@helper
def _add_importance(index: int, gain: float, growth: Growth) -> None:
    tree = growth.tree
    if tree.nodes[index].kind == OBLIQUE:
        for column in tree.oblique_columns[tree.detail[index]]:
            growth.importances[column] += gain / tree.oblique_columns.shape[1]
    else:
        growth.importances[tree.nodes[index].column] += gain


@helper
def _push(index: int, split: Record, growth: Growth) -> None:
    node, heap, state = growth.node_stats[unsigned(index)], growth.open_nodes, growth.state[0]
    node.gain, node.left_gradient = split.gain, split.left_gradient
    node.left_hessian = split.left_hessian
    heap[unsigned(state.n_open)] = index
    if growth.params[0].best_first:
        _sift_up(heap, state.n_open, index, growth.node_stats)
    state.n_open += 1


@helper
def _pop(growth: Growth) -> int:
    heap, nodes, state = growth.open_nodes, growth.node_stats, growth.state[0]
    state.n_open -= 1
    if not growth.params[0].best_first:
        return signed(heap[unsigned(state.n_open)])
    top, hole = heap[0], 0
    while 2 * hole + 1 < state.n_open:
        child = 2 * hole + 1
        if child + 1 < state.n_open and nodes[heap[child + 1]].gain > nodes[heap[child]].gain:
            child += 1
        heap[hole], hole = heap[child], child
    _sift_up(heap, hole, heap[state.n_open], nodes)
    return signed(top)


@helper
def _sift_up(heap: Array, hole: int, index: int, node_stats: Array) -> None:
    while hole > 0 and node_stats[heap[(hole - 1) // 2]].gain < node_stats[index].gain:
        heap[hole], hole = heap[(hole - 1) // 2], (hole - 1) // 2
    heap[hole] = index
