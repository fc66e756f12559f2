"""Reading trees from untrusted arrays. Every index that a kernel follows is checked here."""

import numpy as np

from ensembles.model.base import Parts
from ensembles.model.checks import require, take
from ensembles.model.nodes import (
    CATEGORY,
    LEAF,
    MAX_BINS,
    MAX_LEVELS,
    NODE,
    OBLIQUE,
    BinnedTrees,
    Binning,
)

NO_EDGE = np.finfo(np.float64).max  # stands for the padding, since a file holds no infinities


def read_binning(parts: Parts, n_features: int) -> Binning:
    edges = take(parts, "edges", np.float64, n_features, MAX_BINS)
    n_levels = take(parts, "n_levels", np.int64, n_features)
    in_order = (edges[:, :-1] <= edges[:, 1:]).all() and (edges[:, -1] == NO_EDGE).all()
    require(in_order, "the bin edges are out of order")
    require(((n_levels >= 0) & (n_levels <= MAX_LEVELS)).all(), "a count of levels is wrong")
    return Binning(np.where(edges == NO_EDGE, np.inf, edges), n_levels)


def read_trees(parts: Parts, binning: Binning, n_trees: int, width: int) -> BinnedTrees:
    nodes = take(parts, "nodes", np.uint64, None).view(NODE)
    oblique_columns = take(parts, "oblique_columns", np.uint16, None, None)
    n_mixes, n_terms = oblique_columns.shape
    trees = BinnedTrees(
        roots=take(parts, "roots", np.int64, n_trees + 1),
        votes=take(parts, "votes", np.float64, n_trees),
        nodes=nodes,
        cover=take(parts, "cover", np.float32, len(nodes)),
        detail=take(parts, "detail", np.uint32, None),
        level_sets=take(parts, "level_sets", np.uint64, None),
        oblique_columns=oblique_columns,
        oblique_weights=take(parts, "oblique_weights", np.float64, n_mixes, n_terms + 1),
        centers=take(parts, "centers", np.float64, len(binning.n_levels) if n_mixes else None),
        values=take(parts, "values", np.float64, None, width),
    )
    _check_shape(trees)
    _check_splits(trees, binning)
    return trees


def _check_shape(trees: BinnedTrees) -> None:
    roots, n_nodes = trees.roots, len(trees.nodes)
    spans_all = roots[0] == 0 and roots[-1] == n_nodes and (roots[:-1] < roots[1:]).all()
    require(spans_all, "the roots are out of order")
    is_leaf, children = trees.nodes["kind"] == LEAF, trees.nodes["child"]
    require(children[is_leaf].max(initial=0) < len(trees.values), "a leaf has no value")
    parents = np.flatnonzero(~is_leaf)
    lefts = children[parents].astype(np.int64)
    ends = np.repeat(roots[1:], np.diff(np.searchsorted(parents, roots)))
    require(((parents < lefts) & (lefts + 1 < ends)).all(), "a child is outside its tree")
    reached = np.zeros(n_nodes, bool)
    reached[roots[:-1]] = reached[lefts] = reached[lefts + 1] = True
    one_parent_each = reached.all() and n_nodes == len(roots) - 1 + 2 * len(parents)
    require(one_parent_each, "the nodes are not trees")
    require((trees.cover > 0).all(), "a node is empty")


def _check_splits(trees: BinnedTrees, binning: Binning) -> None:
    kinds, columns, n_features = trees.nodes["kind"], trees.nodes["column"], len(binning.n_levels)
    require(kinds.max() <= LEAF, "a node is of no known kind")
    highest_column = max(columns.max(), trees.oblique_columns.max(initial=0))
    require(highest_column < n_features, "a column is unknown")
    on_levels = (binning.n_levels > 0)[columns]
    misfits = (kinds < CATEGORY) & (on_levels | (trees.nodes["threshold_bin"] == 0))
    require(not (misfits | ((kinds == CATEGORY) & ~on_levels)).any(), "a split misfits its column")
    by_levels, by_mix = np.flatnonzero(kinds == CATEGORY), np.flatnonzero(kinds == OBLIQUE)
    has_detail = len(by_levels) or len(by_mix) or len(trees.level_sets)
    require(
        len(trees.detail) in (len(kinds), len(kinds) if has_detail else 0), "details are absent"
    )
    cuts = trees.nodes["threshold_bin"][by_levels].astype(np.int64)
    n_words = np.where(
        cuts, np.maximum(cuts // 2, 1), binning.n_levels[columns[by_levels]] // 64 + 1
    )
    require(
        (trees.detail[by_levels] + n_words <= len(trees.level_sets)).all(),
        "a set of levels is absent",
    )
    require((trees.detail[by_mix] < len(trees.oblique_columns)).all(), "a combination is absent")
