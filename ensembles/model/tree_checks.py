"""Reading trees from untrusted arrays. Every index that a kernel follows is checked here."""

import numpy as np

from ensembles.model.nodes import CATEGORY, LEAF, MAX_LEVELS, OBLIQUE
from ensembles.model.trees import MAX_THRESHOLDS, TREE_NODE, Trees, threshold_indices
from ensembles.parts import Parts, require, take


def read_trees(parts: Parts, n_features: int, n_trees: int, width: int) -> Trees:
    nodes = take(parts, "nodes", np.uint64, None).view(TREE_NODE)
    oblique_columns = take(parts, "oblique_columns", np.uint16, None, None)
    n_oblique, n_terms = oblique_columns.shape
    trees = Trees(
        roots=take(parts, "roots", np.int64, n_trees + 1),
        votes=take(parts, "votes", np.float64, n_trees),
        nodes=nodes,
        cover=take(parts, "cover", np.float32, len(nodes)),
        detail=take(parts, "detail", np.uint32, None),
        thresholds=take(parts, "thresholds", np.float64, None, finite=False),
        threshold_starts=take(parts, "threshold_starts", np.int64, n_features + 1),
        n_levels=take(parts, "n_levels", np.int64, n_features),
        level_sets=take(parts, "level_sets", np.uint64, None),
        oblique_columns=oblique_columns,
        oblique_weights=take(parts, "oblique_weights", np.float64, n_oblique, n_terms + 1),
        centers=take(parts, "centers", np.float64, n_features if n_oblique else None),
        values=take(parts, "values", np.float64, None, width),
    )
    _check_shape(trees)
    _check_columns(trees)
    _check_splits(trees)
    return trees


def _check_shape(trees: Trees) -> None:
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


def _check_columns(trees: Trees) -> None:
    n_levels, starts, thresholds = trees.n_levels, trees.threshold_starts, trees.thresholds
    require(((n_levels >= 0) & (n_levels <= MAX_LEVELS)).all(), "a count of levels is wrong")
    spans_all = starts[0] == 0 and starts[-1] == len(thresholds) <= MAX_THRESHOLDS
    require(spans_all and (starts[:-1] <= starts[1:]).all(), "the thresholds fit no columns")
    require(not np.diff(starts)[n_levels > 0].any(), "a category has thresholds")
    descents = np.flatnonzero(thresholds[:-1] >= thresholds[1:]) + 1
    in_order = np.isin(descents, starts).all() and not np.isnan(thresholds).any()
    require(in_order, "the thresholds are out of order")


def _check_splits(trees: Trees) -> None:
    kinds, columns, operands = (trees.nodes[name] for name in ("kind", "column", "operand"))
    require(kinds.max() <= LEAF, "a node is of no known kind")
    highest_column = max(columns.max(), trees.oblique_columns.max(initial=0))
    require(highest_column < len(trees.n_levels), "a column is unknown")
    needs_detail = ((kinds == CATEGORY) | (kinds == OBLIQUE)).any()
    require(len(trees.detail) in (len(kinds), len(kinds) * needs_detail), "details are absent")

    own = np.flatnonzero(kinds < CATEGORY)
    fits = threshold_indices(trees, own) < trees.threshold_starts[1:][columns[own]]
    require(fits.all(), "a threshold is absent")

    own = np.flatnonzero(kinds == CATEGORY)
    n_levels, listing = trees.n_levels[columns[own]], operands[own].astype(np.int64)
    n_words = np.where(listing, np.maximum(listing // 2, 1), n_levels // 64 + 1)
    fits = (n_levels > 0) & (trees.detail[own] + n_words <= len(trees.level_sets))
    require(fits.all(), "a set of levels is absent")

    fits = trees.detail[np.flatnonzero(kinds == OBLIQUE)] < len(trees.oblique_columns)
    require(fits.all(), "an oblique split is absent")
