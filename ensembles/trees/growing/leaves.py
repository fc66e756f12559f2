"""The values of a grown tree's leaves."""

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import choose, element, prevent_unrolling
from ensembles.model.nodes import LEAF
from ensembles.trees.structures import Growth


@helper
def list_leaves(growth: Growth) -> int:
    """List the leaves in `open_nodes`, number them in `child`, and count the impure ones."""
    nodes, leaves, count, n_pure = growth.tree.nodes, growth.open_nodes, 0, 0
    for index in range(growth.state[0].n_nodes):
        is_leaf = nodes[index].kind == LEAF
        nodes[index].child = choose(is_leaf, count, nodes[index].child)
        leaves[unsigned(count)] = index
        count += is_leaf
        n_pure += growth.node_stats[index].is_pure
    return count - n_pure


@helper
def set_means(leaves: Array, target: Floats, weight: Floats, growth: Growth) -> None:
    means, rows = growth.tree.values, growth.rows
    for i in range(len(leaves)):
        node = growth.node_stats[leaves[i]]
        # Measured from one of the values, the mean of equal values is exactly that value.
        means[i, 0] = anchor = target[rows[node.start]]
        if not node.is_pure:
            offsets = total = 0.0
            for row in rows[node.start : node.stop]:
                offsets += weight[row] * (target[row] - anchor)
                total += weight[row]
            means[i, 0] += offsets / total


@helper
def set_newton_steps(leaves: Array, scales: tuple[float, float], growth: Growth) -> None:
    l2, largest = growth.params[0].l2, growth.params[0].largest_step
    for i in range(len(leaves)):
        node = growth.node_stats[leaves[i]]
        step = node.gradient / scales[0] / (node.hessian / scales[1] + l2)
        growth.tree.values[i, 0] = min(max(step, -largest), largest)


@helper
def set_class_shares(
    leaves: Array, classes: Array, weight: Floats, hard: bool, growth: Growth
) -> None:
    """Set a leaf's `child` to its heaviest class if the leaf is pure or votes are `hard`.

    Any other leaf gets a row of class shares, and `child` is the number of classes plus that row.
    """
    nodes, rows, count = growth.tree.nodes, growth.rows, 0
    for leaf in leaves:
        node = growth.node_stats[leaf]
        if node.is_pure:
            is_pair = not growth.params[0].by_class  # a stump's rows are then not partitioned
            nodes[leaf].child = int(node.gradient != 0 if is_pair else classes[rows[node.start]])
            continue
        shares = growth.tree.values[count]
        if growth.params[0].by_class:
            _add_classes(rows[node.start : node.stop], classes, weight, shares)
        else:
            shares[0], shares[1] = node.hessian - node.gradient, node.gradient
        heaviest = _normalize(shares)
        nodes[leaf].child = heaviest if hard else len(shares) + count
        count += not hard


@helper
def _add_classes(rows: Array, classes: Array, weight: Floats, sums: Floats) -> None:
    for label in range(len(sums)):
        sums[label] = 0.0
    for row in rows:
        sums[unsigned(classes[row])] += weight[row]


@helper
def _normalize(sums: Floats) -> int:
    """Make the sums add up to 1, and return the heaviest class."""
    total, heaviest = 0.0, 0
    for label in range(len(sums)):
        total += sums[label]
        heaviest = label if sums[label] > sums[heaviest] else heaviest
    for label in range(len(sums)):
        sums[label] /= total
    return heaviest


@helper
def mark_rows(rows: Array, value: int, leaf_index: Array) -> None:
    next_row = element(rows, 0)
    for i in range(len(rows)):
        prevent_unrolling()
        row, next_row = next_row, element(rows, i + 1)  # or the load would wait for the store
        leaf_index[row] = value
