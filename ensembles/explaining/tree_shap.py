"""Exact, path-dependent SHAP values of a sum of trees, by numerical integration.

For a leaf of value v, let z_j be the share of training weight that passes the tests of feature j
on the way to it, and o_j be 1 if the row passes them too, else 0. The leaf gives feature i

    v (o_i - z_i) * integral from 0 to 1 of  (product over j other than i of  z_j (1-t) + o_j t)  dt

With d features on the path the integrand has degree d - 1, so Gauss-Legendre quadrature is exact
from d / 2 points. Going down a tree builds the product over all j at each point. Coming back up
sums it over the leaves, and each branch divides its own feature's factor out again. Every factor
is positive, so nothing cancels and depth costs no precision. Inner loops run over a block of rows.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.jit.decorators import helper, kernel, routine
from ensembles.model.nodes import CATEGORY, LEAF
from ensembles.model.scoring.threshold_bins import ThresholdBinner
from ensembles.model.split_rules import level_goes_right, number_goes_right
from ensembles.model.trees import Trees, detail_of, threshold_bin
from ensembles.run import Run

BLOCK_ROWS = 256
PATH_VALUES = 2**22
MIN_COVER = 1e-300  # gives a share to branches whose weight rounded to nothing

# A node, as the end of the branch that leads to it. Positions count from its tree's root.
BRANCH = np.dtype(
    [
        ("parent", "i8"),
        ("depth", "i8"),
        ("player", "i8"),  # the feature that the parent tests
        ("earlier", "i8"),  # the nearest branch above with the same feature, or the root
        ("n_players", "i8"),  # distinct features from the root to here
        ("share", "f8"),  # of the parent's weight
        ("z", "f8"),
        ("mean", "f8"),  # of the leaves below, for the output in hand
        ("matters", "i8"),  # whether any of those leaves is not 0
    ]
)


class ExplainedTrees(NamedTuple):
    """What is explained: tree t adds to the outputs from t % `trees_in_turn` on."""

    trees: Trees
    n_trees: int
    trees_in_turn: int
    players: Ints  # [column]: the feature that it belongs to


class _Path(NamedTuple):
    """A block of rows at each level of the path from the root to the node in hand."""

    passes: Floats  # [level, row]: o
    product: Floats  # [level, point, row], with the quadrature weight
    total: Floats  # [level, point, row]: value times product, over the leaves done so far


def tree_shap(
    explained: ExplainedTrees, binner: ThresholdBinner, X: Floats, n_threads: int
) -> tuple[Floats, Floats]:
    """The trees' expected sum [output], and the contributions [row, output, player]."""
    max_nodes = int(np.diff(explained.trees.roots).max())
    depth = _depth(explained.trees, explained.n_trees, np.empty(max_nodes, np.int64))
    rules = _quadrature((min(depth, int(explained.players.max()) + 1) + 1) // 2)
    n_rows = int(np.clip(PATH_VALUES // ((depth + 1) * len(rules)), 1, BLOCK_ROWS))
    blocks = np.array_split(X, max(1, -(-len(X) // n_rows)))
    shared = explained, binner, rules, depth, max_nodes
    means, contributions = zip(*Run(n_threads).map(_explain_block, shared, blocks), strict=True)
    return means[0], np.concatenate(contributions)


def _explain_block(
    shared: tuple[ExplainedTrees, ThresholdBinner, Floats, int, int], X: Floats, _: Run
) -> tuple[Floats, Floats]:
    explained, binner, rules, depth, max_nodes = shared
    n_outputs = explained.trees_in_turn * explained.trees.values.shape[1]
    means = np.zeros(n_outputs)
    contributions = np.zeros((n_outputs, explained.players.max() + 1, len(X)))
    levels = depth + 1, len(rules), len(X)
    path = _Path(np.ones((depth + 1, len(X))), np.empty(levels), np.zeros(levels))
    branches = np.zeros(max_nodes, BRANCH)
    _explain(explained, binner.codes(X), rules, branches, path, means, contributions)
    return means, contributions.transpose(2, 0, 1)


@cache
def _quadrature(max_points: int) -> Floats:
    """The rules on [0, 1] as [number of points, t or weight, point]."""
    rules = np.zeros((max_points + 1, 2, max_points))
    for n_points in range(1, max_points + 1):
        points, weights = np.polynomial.legendre.leggauss(n_points)
        rules[n_points, :, :n_points] = (points + 1) / 2, weights / 2
    return rules


@kernel
def _depth(trees: Trees, n_trees: int, depths: Ints) -> int:
    deepest = 0
    for tree in range(n_trees):
        root = trees.roots[tree]
        depths[0] = 0
        for at in range(trees.roots[tree + 1] - root):
            node = trees.nodes[root + at]
            if node.kind != LEAF:
                depths[node.child - root] = depths[node.child - root + 1] = depths[at] + 1
            deepest = max(deepest, depths[at])
    return deepest


@kernel
def _explain(
    explained: ExplainedTrees,
    codes: Array,
    rules: Floats,
    branches: Array,
    path: _Path,
    means: Floats,
    contributions: Floats,
) -> None:
    trees = explained.trees
    for tree in range(explained.n_trees):
        n_points = (_trace(explained, tree, branches) + 1) // 2
        points, weights = rules[n_points, 0, :n_points], rules[n_points, 1]
        for point in range(n_points):
            _fill(path.product[0, point], weights[point])
        for part in range(trees.values.shape[1]):
            output = tree % explained.trees_in_turn + part
            _average_leaves(trees, tree, part, branches)
            means[output] += branches[0].mean
            _walk(trees, trees.roots[tree], codes, points, branches, path, contributions[output])


@routine
def _trace(explained: ExplainedTrees, tree: int, branches: Array) -> int:
    """Describe a tree's branches, and return the most distinct features on one path."""
    trees, root = explained.trees, explained.trees.roots[tree]
    branches[0].z = 1.0
    max_players = 0
    for at in range(trees.roots[tree + 1] - root):
        node = trees.nodes[root + at]
        if node.kind == LEAF:
            continue
        player, earlier = explained.players[node.column], at
        while earlier and branches[earlier].player != player:
            earlier = branches[earlier].parent
        both = np.float64(trees.cover[node.child]) + trees.cover[node.child + 1]
        for side in range(2):
            branch = branches[node.child + side - root]
            branch.parent, branch.player, branch.earlier = at, player, earlier
            branch.depth = branches[at].depth + 1
            branch.n_players = branches[at].n_players + (earlier == 0)
            branch.share = (trees.cover[node.child + side] + MIN_COVER) / (both + 2 * MIN_COVER)
            branch.z = branches[earlier].z * branch.share
            max_players = max(max_players, branch.n_players)
    return max_players


@routine
def _average_leaves(trees: Trees, tree: int, part: int, branches: Array) -> None:
    root = trees.roots[tree]
    for at in range(trees.roots[tree + 1] - root - 1, -1, -1):
        node, branch = trees.nodes[root + at], branches[at]
        if node.kind == LEAF:
            branch.mean = trees.votes[tree] * trees.values[node.child, part]
            branch.matters = branch.mean != 0
        else:
            left, right = branches[node.child - root], branches[node.child - root + 1]
            branch.mean = left.share * left.mean + right.share * right.mean
            branch.matters = left.matters | right.matters


@routine
def _walk(
    trees: Trees,
    root: int,
    codes: Array,
    points: Floats,
    branches: Array,
    path: _Path,
    contributions: Floats,
) -> None:
    """Visit depth first the branches that matter. Of many classes, few do for any one class."""
    at = 0 if trees.nodes[root].kind == LEAF else trees.nodes[root].child - root
    while at:
        node = trees.nodes[root + at]
        if branches[at].matters:
            _test_rows(trees, root, at, codes, branches, path.passes)
            if node.kind != LEAF:
                _descend(at, points, branches, path)
                at = node.child - root
                continue
            _ascend(at, True, points, branches, path, contributions)
        while at and root + at != trees.nodes[root + branches[at].parent].child:
            at = branches[at].parent  # a right child is the last of its parent
            if at:
                _ascend(at, False, points, branches, path, contributions)
        at += at > 0


@helper
def _test_rows(
    trees: Trees, root: int, at: int, codes: Array, branches: Array, passes: Floats
) -> None:
    branch = branches[at]
    split = root + branch.parent
    node, detail = trees.nodes[split], detail_of(trees, split)
    is_right, own = root + at != node.child, codes[node.column]
    before, now = passes[branches[branch.earlier].depth], passes[branch.depth]
    if node.kind == CATEGORY:
        for row in range(len(now)):
            goes_right = level_goes_right(trees.level_sets, detail, node.operand, own[row])
            now[row] = before[row] * (goes_right == is_right)
    else:
        last_left, kind = threshold_bin(trees, split), node.kind
        for row in range(len(now)):
            now[row] = before[row] * (number_goes_right(own[row], last_left, kind) == is_right)


@helper
def _factors(z: float, z_before: float, t: float) -> tuple[float, float]:
    """What a branch multiplies the product by for rows that pass it, and that first fail at it.

    For rows that failed a test of the same feature above, it is the branch's share.
    """
    before = z_before * (1 - t) + t
    return (z * (1 - t) + t) / before, z * (1 - t) / before


@routine
def _descend(at: int, points: Floats, branches: Array, path: _Path) -> None:
    branch, earlier = branches[at], branches[branches[at].earlier]
    now, before, share = path.passes[branch.depth], path.passes[earlier.depth], branch.share
    for point in range(len(points)):
        passing, failing = _factors(branch.z, earlier.z, points[point])
        above, product = path.product[branch.depth - 1, point], path.product[branch.depth, point]
        total = path.total[branch.depth, point]
        for row in range(len(now)):
            otherwise = failing if before[row] > 0 else share
            product[row] = above[row] * (passing if now[row] > 0 else otherwise)
            total[row] = 0.0


@routine
def _ascend(
    at: int, is_leaf: bool, points: Floats, branches: Array, path: _Path, contributions: Floats
) -> None:
    """Credit a branch's feature with the leaves below it, and pass their total up.

    The credit is (o - z) over the feature's factor, less the same for the earlier branch of that
    feature, which will claim these leaves again.
    """
    branch, earlier = branches[at], branches[branches[at].earlier]
    now, before = path.passes[branch.depth], path.passes[earlier.depth]
    credit, z, z_before = contributions[branch.player], branch.z, earlier.z
    for point in range(len(points)):
        t = points[point]
        claimed = (1 - z_before) / (z_before * (1 - t) + t)
        for_passing, for_failing = (1 - z) / (z * (1 - t) + t) - claimed, -1 / (1 - t) - claimed
        source, passing, failing, failed = path.total[branch.depth, point], 1.0, 1.0, 1.0
        if is_leaf:  # its total is made on the way, from its parent's product
            source = path.product[branch.depth - 1, point]
            passing, failing = _factors(z, z_before, t)
            passing, failing = passing * branch.mean, failing * branch.mean
            failed = branch.share * branch.mean
        above = path.total[branch.depth - 1, point]
        for row in range(len(now)):
            passes, passed = now[row] > 0, before[row] > 0
            total = source[row] * (passing if passes else failing if passed else failed)
            above[row] += total
            credit[row] += total * (for_passing if passes else for_failing if passed else 0.0)


@helper
def _fill(out: Floats, value: float) -> None:
    for row in range(len(out)):
        out[row] = value
