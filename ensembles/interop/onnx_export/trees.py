"""Trees as the TreeEnsemble operator of ai.onnx.ml 5."""

from typing import Any

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.interop.onnx_export.graph import DOUBLE, ML, Graph, Value, tensor
from ensembles.model.nodes import CATEGORY, LEAF, NUMBER, OBLIQUE
from ensembles.model.split_rules import level_sides
from ensembles.model.tree_ensemble import TreeEnsemble
from ensembles.model.trees import ZERO, Trees, threshold_indices

_AT_MOST, _IS_MEMBER = 0, 6
_NODE_BYTES = 30


def tree_sums(X: Value, model: TreeEnsemble, votes: Floats, width: int) -> Value:
    """The sums of vote x tree as [N, width]. Trees of one value take the outputs in turn.

    A leaf of the operator feeds one output. So a tree whose leaves have a value for each class is
    written once for each class that its most mixed leaf has.
    """
    trees, graph = model.trees, X.graph
    n_nodes = np.diff(trees.roots)
    owner = np.repeat(np.arange(len(votes)), n_nodes)
    is_leaf = trees.nodes["kind"] == LEAF
    rows = np.where(is_leaf, trees.nodes["child"], 0)
    graph.expect(3 * trees.values.nbytes // 5)
    ranked = np.argsort(trees.values == 0, axis=1, kind="stable")  # the outputs that count first
    n_outputs = np.count_nonzero(trees.values, axis=1)[rows] * is_leaf
    n_copies = np.maximum.reduceat(n_outputs, trees.roots[:-1]) * (n_nodes > 1)
    graph.expect(_NODE_BYTES * n_copies @ n_nodes)

    constant = np.zeros(width)  # of the trees that are one leaf
    for tree in np.flatnonzero(n_nodes == 1).tolist():
        values = votes[tree] * trees.values[rows[trees.roots[tree]]]
        constant[(tree * len(values) + np.arange(len(values))) % width] += values
    if not n_copies.any():
        return X.columns([0]).op("IsNaN").op("Cast", to=DOUBLE) * 0.0 + constant

    # Each written node, as its place in `trees` and the copy that it belongs to.
    copied = [np.flatnonzero(n_copies[owner] > copy) for copy in range(n_copies.max())]
    nodes, copy = np.concatenate(copied), np.repeat(range(len(copied)), list(map(len, copied)))
    at_leaf = is_leaf[nodes]
    numbers = np.where(at_leaf, np.cumsum(at_leaf), np.cumsum(~at_leaf)) - 1
    splits, leaves = nodes[~at_leaf], nodes[at_leaf]
    left = np.flatnonzero(~at_leaf) + trees.nodes["child"][splits] - splits
    tests, is_right_true = _tests(graph, trees, splits)
    if_true, if_false = left + is_right_true, left + ~is_right_true
    part = ranked[rows[leaves], copy[at_leaf]]
    sums = graph.join([*_as_codes(X, model), *_oblique_values(X, trees)]).op(
        "TreeEnsemble",
        domain=ML,
        n_targets=width,
        tree_roots=numbers[nodes == trees.roots[owner[nodes]]],
        nodes_truenodeids=numbers[if_true],
        nodes_trueleafs=at_leaf[if_true],
        nodes_falsenodeids=numbers[if_false],
        nodes_falseleafs=at_leaf[if_false],
        leaf_targetids=(owner[leaves] * trees.values.shape[1] + part) % width,
        leaf_weights=tensor(votes[owner[leaves]] * trees.values[rows[leaves], part], np.float64),
        **tests,
    )
    return sums + constant


def _tests(graph: Graph, trees: Trees, splits: Ints) -> tuple[dict[str, Any], Array]:
    """The operator's attributes for what the splits test, and whether passing means going right."""
    kinds, columns = trees.nodes["kind"][splits], trees.nodes["column"][splits].astype(np.int64)
    thresholds, is_right_true = np.zeros(len(splits)), np.zeros(len(splits), np.bool_)
    thresholds[kinds < CATEGORY] = trees.thresholds[
        threshold_indices(trees, splits[kinds < CATEGORY])
    ]
    oblique = trees.detail[splits[kinds == OBLIQUE]].astype(np.int64)
    thresholds[kinds == OBLIQUE] = trees.oblique_weights[oblique, -1]
    n_columns, categories = len(trees.n_levels), np.flatnonzero(trees.n_levels)
    columns[kinds == OBLIQUE] = n_columns + len(categories) + oblique
    # ONNX Runtime merges a test of membership with one below it on the same column if their leaves
    # weigh the same, even for different classes. So every other depth tests a copy of the column.
    on_copy = (kinds == CATEGORY) & _is_at_odd_depth(trees)[splits]
    columns[on_copy] = n_columns + np.searchsorted(categories, columns[on_copy])
    members = []
    for at in np.flatnonzero(kinds == CATEGORY).tolist():
        codes, is_right_true[at] = _smaller_side(trees, splits[at])
        graph.expect(_NODE_BYTES + codes.nbytes)
        members += [codes, np.array([np.nan])]
    tests = {
        "nodes_featureids": columns,
        "nodes_modes": tensor(np.where(kinds == CATEGORY, _IS_MEMBER, _AT_MOST), np.uint8),
        "nodes_splits": tensor(thresholds, np.float64),
        "nodes_missing_value_tracks_true": kinds == NUMBER,
    }
    if members:
        tests["membership_values"] = tensor(np.concatenate(members), np.float64)
    return tests, is_right_true


def _is_at_odd_depth(trees: Trees) -> Array:
    is_odd, level = np.zeros(len(trees.nodes), np.bool_), trees.roots[:-1]
    while len(parents := level[trees.nodes["kind"][level] != LEAF]):
        left = trees.nodes["child"][parents]
        level = np.concatenate([left, left + 1])
        is_odd[level] = ~is_odd[parents[0]]
    return is_odd


def _smaller_side(trees: Trees, split: int) -> tuple[Array, bool]:
    """Its codes, and whether it is the right one. An empty side gets a code that no row has."""
    _, column, listing, _ = trees.nodes.item(split)
    sides = level_sides(trees.level_sets[trees.detail[split] :], listing, trees.n_levels[column])
    is_right = bool(2 * np.count_nonzero(sides) < len(sides))
    codes = np.flatnonzero(sides == is_right)
    return (codes if len(codes) else np.array([len(sides)])) + 1, is_right


def _as_codes(X: Value, model: TreeEnsemble) -> list[Value]:
    """The matrix, and a copy of its categories. Each is 1 + its code, so never missing or 0."""
    is_category = model.trees.n_levels > 0
    if model.zero_as_missing:
        limits = np.where(np.isin(range(model.n_features), model.zero_as_missing), ZERO, -1)
        X = X.op("Abs").op("LessOrEqual", limits).where(np.nan, X)
    if not is_category.any():
        return [X]
    X = (X + 2.0 * is_category).or_if_missing(np.where(is_category, 1, np.nan))
    return [X, X.columns(np.flatnonzero(is_category))]


def _oblique_values(X: Value, trees: Trees) -> list[Value]:
    """A further column for each oblique split, added up in the scorer's order."""
    if not len(trees.oblique_columns):
        return []
    offsets = (X - trees.centers).or_if_missing(0.0)
    terms = zip(trees.oblique_columns.T, trees.oblique_weights.T, strict=False)
    first, *others = (offsets.columns(columns) * weights for columns, weights in terms)
    return [sum(others, first)]
