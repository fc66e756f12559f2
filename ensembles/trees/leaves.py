"""What the leaves of a grown tree say, and which leaf each row is in."""

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import choose
from ensembles.model.nodes import LEAF
from ensembles.trees.layout import Growth


@helper
def list_leaves(growth: Growth) -> int:
    """List the leaves in `open_nodes`, point each at its place there, and count the mixed ones."""
    nodes, leaves, count, n_pure = growth.tree.nodes, growth.open_nodes, 0, 0
    for index in range(growth.state[0].n_nodes):
        is_leaf = nodes[index].kind == LEAF
        nodes[index].child = choose(is_leaf, count, nodes[index].child)
        leaves[unsigned(count)] = index
        count += is_leaf
        n_pure += growth.buds[index].is_pure
    return count - n_pure


@helper
def find_means(leaves: Array, target: Floats, weight: Floats, growth: Growth) -> None:
    means, rows = growth.tree.values, growth.rows
    for i in range(len(leaves)):
        bud = growth.buds[leaves[i]]
        # Measured from one of the values, the mean of equal values is exactly that value.
        means[i, 0] = anchor = target[rows[bud.start]]
        if not bud.is_pure:
            offsets = total = 0.0
            for row in rows[bud.start : bud.stop]:
                offsets += weight[row] * (target[row] - anchor)
                total += weight[row]
            means[i, 0] += offsets / total


@helper
def find_steps(leaves: Array, units: tuple[float, float], growth: Growth) -> None:
    l2, largest = growth.rules[0].asked_l2, growth.rules[0].largest_step
    for i in range(len(leaves)):
        bud = growth.buds[leaves[i]]
        step = bud.gradient / units[0] / (bud.mass / units[1] + l2)
        growth.tree.values[i, 0] = min(max(step, -largest), largest)


@helper
def find_shares(leaves: Array, classes: Floats, weight: Floats, hard: bool, growth: Growth) -> None:
    """Point each pure leaf at its class, as every leaf if the votes are `hard`.

    The others point past the classes, at their own rows of class shares.
    """
    nodes, rows, count = growth.tree.nodes, growth.rows, 0
    for leaf in leaves:
        bud = growth.buds[leaf]
        if bud.is_pure:
            nodes[leaf].child = int(classes[rows[bud.start]])
            continue
        shares = growth.tree.values[count]
        if growth.rules[0].by_class:
            _add_classes(rows[bud.start : bud.stop], classes, weight, shares)
        else:
            shares[0], shares[1] = bud.mass - bud.gradient, bud.gradient
        heaviest = _make_shares(shares)
        nodes[leaf].child = heaviest if hard else len(shares) + count
        count += not hard


@helper
def _add_classes(rows: Array, classes: Floats, weight: Floats, sums: Floats) -> None:
    for label in range(len(sums)):
        sums[label] = 0.0
    for row in rows:
        sums[unsigned(int(classes[row]))] += weight[row]


@helper
def _make_shares(sums: Floats) -> int:
    """Returns the heaviest class."""
    total, heaviest = 0.0, 0
    for label in range(len(sums)):
        total += sums[label]
        heaviest = label if sums[label] > sums[heaviest] else heaviest
    for label in range(len(sums)):
        sums[label] /= total
    return heaviest


@helper
def mark_rows(rows: Array, value: int, picks: Array) -> None:
    for i in range(len(rows)):
        picks[rows[i]] = value
