"""The kernel that builds a whole tree. On a small table, Python between stages would dominate."""

from ensembles.arrays import Array
from ensembles.jit.decorators import helper, kernel
from ensembles.trees.growing.leaves import (
    list_leaves,
    mark_rows,
    set_class_shares,
    set_means,
    set_newton_steps,
)
from ensembles.trees.growing.loop import grow
from ensembles.trees.growing.routing import route_rows
from ensembles.trees.histograms.quantization import (
    set_class_stats,
    set_gradient_stats,
    update_class_stats,
)
from ensembles.trees.parallel.work_queue import N_CHANGED
from ensembles.trees.small_nodes.rows import walk_rows
from ensembles.trees.structures import (
    ALL_CHANGED,
    MEAN,
    NEWTON_STEP,
    TOP_CLASS,
    Growth,
    HistogramCache,
    OnDemand,
    Scratch,
    SmallNodes,
    Table,
    TreeInputs,
)

_MAX_CHANGED_SHARE = 0.7  # of the rows; with more, rebuilding histograms beats updating them


@kernel
def build_tree(
    inputs: TreeInputs,
    table: Table,
    growth: Growth,
    cache: HistogramCache,
    on_demand: OnDemand,
    scratch: Scratch,
    leaf_index: Array,
) -> tuple[int, int, int, int]:
    """Grow a tree, and write each row's index into the tree's values to `leaf_index`.

    Returns the numbers of nodes, words of level sets, oblique splits and rows of values. If the
    words or the values did not fit their arrays, the tree is invalid and must be grown again.
    """
    params, state, tree = growth.params[0], growth.state[0], growth.tree
    scales, cache.queue[0, N_CHANGED] = _set_stats(inputs, growth)
    params.scaled_l2 = min(params.l2 * scales[1], 1e100)
    params.scaled_min_hessian = int(min(params.min_hessian * scales[1], 2.0**62))
    grow(inputs, table, growth, cache, on_demand, scratch)
    n_impure, leaves = list_leaves(growth), growth.open_nodes[: state.n_nodes // 2 + 1]
    kind = inputs.leaf_kind
    n_values = len(leaves) if kind <= NEWTON_STEP else n_impure * (kind != TOP_CLASS)
    if state.n_words <= len(tree.level_sets) and n_values <= len(tree.values):
        _finish(inputs, scales, leaves, growth, leaf_index)
        _route_left_out(table, growth, on_demand.small_nodes, leaf_index)
    return state.n_nodes, state.n_words, state.n_oblique, n_values


@helper
def _set_stats(inputs: TreeInputs, growth: Growth) -> tuple[tuple[float, float], int]:
    """Returns the scales of gradients and hessians, and how many rows changed."""
    params, stats, weight = growth.params[0], growth.stats, inputs.weight
    if inputs.leaf_kind <= NEWTON_STEP:
        is_weighted = inputs.leaf_kind == NEWTON_STEP
        scales = set_gradient_stats(stats, inputs.gradient, weight, is_weighted, params.count_bits)
        return scales, ALL_CHANGED
    if not inputs.is_incremental:
        by_class = params.by_class != 0
        scale = set_class_stats(stats, inputs.target, weight, params.count_bits, by_class)
        return (scale, scale), ALL_CHANGED
    changed = growth.changes, growth.buffers.row_copy
    scale, count = update_class_stats(stats, inputs.target, weight, params.count_bits, *changed)
    return (scale, scale), count if count < len(weight) * _MAX_CHANGED_SHARE else ALL_CHANGED


@helper
def _finish(
    inputs: TreeInputs,
    scales: tuple[float, float],
    leaves: Array,
    growth: Growth,
    leaf_index: Array,
) -> None:
    if inputs.leaf_kind == MEAN:
        set_means(leaves, inputs.target, inputs.weight, growth)
    elif inputs.leaf_kind == NEWTON_STEP:
        set_newton_steps(leaves, scales, growth)
    else:
        is_hard = inputs.leaf_kind == TOP_CLASS
        set_class_shares(leaves, inputs.target, inputs.weight, is_hard, growth)
    for column in range(len(growth.importances)):  # into the units of the loss
        growth.importances[column] *= scales[1] / scales[0] / scales[0]
    for leaf in leaves:
        node = growth.node_stats[leaf]
        mark_rows(growth.rows[node.start : node.stop], growth.tree.nodes[leaf].child, leaf_index)


@helper
def _route_left_out(table: Table, growth: Growth, buffers: SmallNodes, leaf_index: Array) -> None:
    left_out = growth.rows[growth.node_stats[0].stop :]
    if growth.params[0].max_small_rows:
        walk_rows(growth.tree, growth.state[0].n_words > 0, left_out, buffers, leaf_index)
    elif len(left_out):
        route_rows(
            growth.tree, table.codes, table.raw, left_out, growth.buffers, growth.stack, leaf_index
        )
