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
from ensembles.trees.growing.root import start_root
from ensembles.trees.growing.routing import route_rows, route_stump
from ensembles.trees.histograms.incremental import choose_reference_rows
from ensembles.trees.small_nodes.rows import MAX_WALKED_ROWS, walk_rows
from ensembles.trees.structures import (
    MEAN,
    NEWTON_STEP,
    TOP_CLASS,
    Growth,
    HistogramCache,
    OnDemand,
    Scratch,
    Table,
    TreeInputs,
)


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
    state, tree = growth.state[0], growth.tree
    start_root(inputs, table, growth, cache, scratch)
    grow(inputs, table, growth, cache, on_demand, scratch)
    n_impure, leaves = list_leaves(growth), growth.open_nodes[: state.n_nodes // 2 + 1]
    kind = inputs.leaf_kind
    n_values = len(leaves) if kind <= NEWTON_STEP else n_impure * (kind != TOP_CLASS)
    if state.n_words <= len(tree.level_sets) and n_values <= len(tree.values):
        _set_values(inputs, leaves, growth)
        _find_leaves(inputs, leaves, table, growth, on_demand, leaf_index)
        if inputs.is_pair_stump:
            choose_reference_rows(inputs.classes, inputs.weight, leaf_index, growth)
    return state.n_nodes, state.n_words, state.n_oblique, n_values


@helper
def _set_values(inputs: TreeInputs, leaves: Array, growth: Growth) -> None:
    scales = growth.state[0].gradient_scale, growth.state[0].hessian_scale
    if inputs.leaf_kind == MEAN:
        set_means(leaves, inputs.target, inputs.weight, growth)
    elif inputs.leaf_kind == NEWTON_STEP:
        set_newton_steps(leaves, scales, growth)
    else:
        is_hard = inputs.leaf_kind == TOP_CLASS
        set_class_shares(leaves, inputs.classes, inputs.weight, is_hard, growth)
    for column in range(len(growth.importances)):  # into the units of the loss
        growth.importances[column] *= scales[1] / scales[0] / scales[0]


@helper
def _find_leaves(
    inputs: TreeInputs,
    leaves: Array,
    table: Table,
    growth: Growth,
    on_demand: OnDemand,
    leaf_index: Array,
) -> None:
    if inputs.is_pair_stump and len(leaves) == 2:
        route_stump(growth.tree, table.codes, growth.buffers.sides, leaf_index)
        return
    for leaf in leaves:
        node = growth.node_stats[leaf]
        mark_rows(growth.rows[node.start : node.stop], growth.tree.nodes[leaf].child, leaf_index)
    left_out = growth.rows[growth.node_stats[0].stop :]
    max_stopped = MAX_WALKED_ROWS if growth.params[0].max_small_rows else 0
    if len(left_out):
        tree, codes, raw, stack = growth.tree, table.codes, table.raw, growth.stack
        route_rows(tree, codes, raw, left_out, max_stopped, growth.buffers, stack, leaf_index)
    if max_stopped:
        walk_rows(growth.tree, growth.state[0].n_words > 0, left_out, on_demand, leaf_index)
