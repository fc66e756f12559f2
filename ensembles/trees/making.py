"""One tree from start to finish, in one call: on a small table, Python would take half the time."""

from ensembles.arrays import Array
from ensembles.jit.decorators import helper, kernel
from ensembles.trees.board import N_CHANGED
from ensembles.trees.growing import grow
from ensembles.trees.layout import (
    ALL_CHANGED,
    MEANS,
    STEPS,
    VOTES,
    Desk,
    Direct,
    Growth,
    Kept,
    Order,
    Table,
)
from ensembles.trees.leaves import find_means, find_shares, find_steps, list_leaves, mark_rows
from ensembles.trees.routing import send_down
from ensembles.trees.stats import amend_class_stats, set_class_stats, set_gradient_stats

_MOST_CHANGED = 0.7  # the share of rows from which filling afresh is quicker than amending


@kernel
def make_tree(
    order: Order, table: Table, growth: Growth, kept: Kept, direct: Direct, desk: Desk, picks: Array
) -> tuple[int, int, int, int]:
    """Grow a tree, and note in `picks` each row's row of values.

    Counts the nodes, the words of level sets, the combinations and the rows of values. If there was
    no room for the words or the values, the tree is void.
    """
    rules, state, tree = growth.rules[0], growth.state[0], growth.tree
    units, kept.board[0, N_CHANGED] = _set_stats(order, growth)
    rules.l2 = min(rules.asked_l2 * units[1], 1e100)
    rules.min_mass = int(min(rules.min_hessian * units[1], 2.0**62))
    grow(order, table, growth, kept, direct, desk)
    n_mixed, leaves = list_leaves(growth), growth.open_nodes[: state.n_nodes // 2 + 1]
    n_values = len(leaves) if order.says <= STEPS else n_mixed * (order.says != VOTES)
    if state.n_words <= len(tree.level_sets) and n_values <= len(tree.values):
        _finish(order, units, leaves, table, growth, picks)
    return state.n_nodes, state.n_words, state.n_mixes, n_values


@helper
def _set_stats(order: Order, growth: Growth) -> tuple[tuple[float, float], int]:
    """Returns the units of gradient and of mass, and how many rows changed."""
    rules, stats, weight = growth.rules[0], growth.stats, order.weight
    if order.says <= STEPS:
        is_weighted = order.says == STEPS
        units = set_gradient_stats(stats, order.gradient, weight, is_weighted, rules.count_bits)
        return units, ALL_CHANGED
    if not order.amends:
        unit = set_class_stats(stats, order.target, weight, rules.count_bits, rules.by_class != 0)
        return (unit, unit), ALL_CHANGED
    changed = growth.changes, growth.room.spill
    unit, count = amend_class_stats(stats, order.target, weight, rules.count_bits, *changed)
    return (unit, unit), count if count < len(weight) * _MOST_CHANGED else ALL_CHANGED


@helper
def _finish(
    order: Order,
    units: tuple[float, float],
    leaves: Array,
    table: Table,
    growth: Growth,
    picks: Array,
) -> None:
    if order.says == MEANS:
        find_means(leaves, order.target, order.weight, growth)
    elif order.says == STEPS:
        find_steps(leaves, units, growth)
    else:
        find_shares(leaves, order.target, order.weight, order.says == VOTES, growth)
    for column in range(len(growth.importances)):  # into the units of the loss
        growth.importances[column] *= units[1] / units[0] / units[0]
    for leaf in leaves:
        bud = growth.buds[leaf]
        mark_rows(growth.rows[bud.start : bud.stop], growth.tree.nodes[leaf].child, picks)
    left_out = growth.rows[growth.buds[0].stop :]
    if len(left_out):
        send_down(growth.tree, table.codes, table.raw, left_out, growth.room, growth.stack, picks)
