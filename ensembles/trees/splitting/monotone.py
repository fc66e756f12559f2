"""Monotone constraints, by bounds on each node's value, as in LightGBM's basic method.

If a column must be increasing, a split on it needs left value <= right value. The midpoint of the
two then becomes an upper bound for the left subtree, and a lower bound for the right:

    x <= 3: value 2, so all leaves below are <= 4        x > 3: value 6, so all are >= 4

During the search the bounds only steer the gains. Leaves get their values later, by other
arithmetic or by a refit, so `clip_leaves` derives the bounds again from the final values. That
makes the constraint exact. Missing values have no order, so splitting them from the rest is free.
"""

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.decorators import helper, kernel, routine
from ensembles.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    as_floats,
    broadcast,
    highest_of,
    load,
    store,
    where,
)
from ensembles.model.nodes import CATEGORY, LEAF, MAX_BINS, BinnedTrees
from ensembles.trees.structures import NO_GAIN, Growth, NodeSums, Scratch


@routine
def constrain_gains(
    start: int, stop: int, direction: int, free: int, totals: NodeSums, l2: float, scratch: Scratch
) -> float:
    """Correct `scratch.gains[start:stop]` for clipped values, and return the highest.

    A split against `direction` gets NO_GAIN, unless its left hessian is `free`. So does a split
    whose sides are clipped to the same value.
    """
    total_gradient, total_hessian = broadcast(totals.gradient), broadcast(totals.hessian)
    node_loss, highest = _clip(total_gradient, total_hessian, l2, totals)[1], broadcast(NO_GAIN)
    for place in range(start, stop, VECTOR_WIDTH):
        gradient, hessian = load(scratch.left_gradient, place), load(scratch.left_hessian, place)
        left, left_loss = _clip(gradient, hessian, l2, totals)
        right, right_loss = _clip(total_gradient - gradient, total_hessian - hessian, l2, totals)
        gains = load(scratch.gains, place)
        is_useful = (gains >= 0.0) & (left != right)
        gains = where(is_useful, gains + node_loss - left_loss - right_loss, NO_GAIN)
        is_against = ((right - left) * direction < 0.0) & (hessian != free)
        gains = where(is_against, broadcast(NO_GAIN), gains)
        store(scratch.gains, place, gains)
        highest = where(gains > highest, gains, highest)
    return float(highest_of(highest))


@helper
def _clip(gradient: Vector, hessian: Vector, l2: float, totals: NodeSums) -> tuple[Vector, Vector]:
    """The best values within the node's bounds, and the gain that those bounds cost."""
    weight = as_floats(hessian) + l2
    best = as_floats(gradient) / weight
    value = where(best < totals.upper, where(best > totals.lower, best, totals.lower), totals.upper)
    return value, weight * (value - best) * (value - best)


@helper
def bound_children(index: int, growth: Growth, directions: Array) -> None:
    """Set the bounds of a node's two new children."""
    tree_node, l2 = growth.tree.nodes[index], growth.params[0].scaled_l2
    left, right = growth.node_stats[tree_node.child], growth.node_stats[tree_node.child + 1]
    values = left.gradient / (left.hessian + l2), right.gradient / (right.hessian + l2)
    _pass_bounds(growth.node_stats[index], left, right, values, _direction(tree_node, directions))


@helper
def _direction(tree_node: Record, directions: Array) -> int:
    is_ordered = tree_node.kind < CATEGORY and tree_node.threshold_bin != MAX_BINS
    return int(directions[tree_node.column]) if is_ordered else 0


@helper
def _pass_bounds(
    parent: Record, left: Record, right: Record, values: tuple[float, float], direction: int
) -> None:
    left.lower = right.lower = parent.lower
    left.upper = right.upper = parent.upper
    middle = _within(_within(values[0], parent) / 2 + _within(values[1], parent) / 2, parent)
    if direction > 0:
        left.upper = right.lower = middle
    elif direction < 0:
        left.lower = right.upper = middle


@helper
def _within(value: float, bounds: Record) -> float:
    return float(min(max(value, bounds.lower), bounds.upper))


_BOUNDED = np.dtype([("value", "f8"), ("lower", "f8"), ("upper", "f8")])


def clip_leaves(tree: BinnedTrees, directions: Array) -> None:
    """Clip the values of one tree, in place, so that it obeys the constraints exactly."""
    _clip_leaves(
        tree.nodes, tree.cover, tree.values, directions, np.empty(len(tree.nodes), _BOUNDED)
    )


@kernel
def _clip_leaves(
    nodes: Array, cover: Array, values: Floats, directions: Array, work: Array
) -> None:
    for index in range(len(nodes) - 1, -1, -1):  # an inner node's value is its leaves' mean
        child = nodes[index].child
        if nodes[index].kind == LEAF:
            work[index].value = values[child, 0]
        else:
            share = cover[child] / cover[index]
            work[index].value = work[child].value * share + work[child + 1].value * (1 - share)
    work[0].lower, work[0].upper = -np.inf, np.inf
    for index, node in enumerate(nodes):
        if node.kind == LEAF:
            values[node.child, 0] = _within(work[index].value, work[index])
        else:
            left, right = work[node.child], work[node.child + 1]
            direction = _direction(node, directions)
            _pass_bounds(work[index], left, right, (left.value, right.value), direction)
