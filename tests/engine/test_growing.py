"""Every node of a grown tree against a search of all splits.

Ties depend on rounding in the twin, so it checks the tree that was grown instead of growing one.
Large nodes cache their histograms and small ones do not, so tables come in both sizes.
"""

import numpy as np
import pytest
from hypothesis import strategies as st

from ensembles.data import Data
from ensembles.methods.adaboost import AdaBoostClassification
from ensembles.methods.gradient_boosting import GradientBoostingClassification
from ensembles.methods.random_forest import RandomForestClassification
from ensembles.methods.tree import TreeClassification, TreeRegression
from ensembles.model.nodes import LEAF
from tests.engine import twins
from tests.engine.tables import KINDS, NUMBERS, assert_close, for_all, seeds, table, train

ALL_KINDS = (*KINDS, "wide_levels")
# Sorting levels is sure to find their best subset only for two classes or a mean.
TASKS = pytest.mark.parametrize(
    ("criterion", "n_classes", "kinds"),
    [
        ("squared_error", 0, ALL_KINDS),
        ("gini", 2, ALL_KINDS),
        ("entropy", 2, ALL_KINDS),
        ("gini", 3, NUMBERS),
        ("gini", 11, NUMBERS),
        ("entropy", 9, NUMBERS),
    ],
)


def grow(data, criterion="gini", **shape):
    if data.n_classes:
        return train(TreeClassification(criterion=criterion, **shape), data)
    return train(TreeRegression(**shape), data)


def assert_best_splits(model, data, cost, max_depth=None, may_be_leaf=len):
    for _, depth, rows, right in twins.visits(model, data.X):
        assert may_be_leaf(rows)
        if depth == max_depth or len(set(data.y[rows])) == 1:
            assert right is None
        elif right is None:
            assert not twins.splits(data, cost, rows, may_be_leaf)
        else:
            best = twins.best_gain(data, cost, rows, may_be_leaf)
            assert_close(twins.gain(cost, rows, right), best)


@TASKS
@for_all(6, seed=seeds, n_rows=st.integers(1, 40), weighted=st.booleans())
def test_a_full_tree_makes_the_best_split_at_every_node(
    criterion, n_classes, kinds, seed, n_rows, weighted
):
    data = table(seed, n_rows, n_classes, kinds, weighted)
    assert_best_splits(grow(data, criterion), data, twins.impurity(data, criterion))


@TASKS
@for_all(2, seed=seeds)
def test_large_nodes_make_the_best_split_too(criterion, n_classes, kinds, seed):
    data = table(seed, 1200, n_classes, kinds)
    assert_best_splits(grow(data, criterion, max_depth=3), data, twins.impurity(data, criterion), 3)


@for_all(
    seed=seeds,
    n_classes=st.sampled_from([0, 2, 4]),
    min_rows=st.integers(1, 35),
    min_share=st.sampled_from([0.0, 0.05, 0.3]),
)
def test_the_best_split_is_taken_from_those_with_large_enough_leaves(
    seed, n_classes, min_rows, min_share
):
    data = table(seed, 60, n_classes, NUMBERS)
    model = grow(data, min_samples_leaf=min_rows, min_weight_fraction_leaf=min_share)

    def may_be_leaf(rows):
        return len(rows) >= min_rows and data.weight[rows].sum() >= min_share * data.weight.sum()

    cost = twins.impurity(data, "gini" if n_classes else "squared_error")
    assert_best_splits(model, data, cost, None, may_be_leaf)


@for_all(6, seed=seeds, n_leaves=st.integers(2, 9))
def test_a_limit_on_leaves_goes_to_the_splits_of_highest_gain(seed, n_leaves):
    data = table(seed, 100, 0)
    cost, leaves = twins.impurity(data, "squared_error"), [np.arange(100)]
    while len(leaves) < n_leaves:
        offers = [(s, i) for i, rows in enumerate(leaves) for s in twins.splits(data, cost, rows)]
        (_, _, right), place = max(offers, key=lambda offer: offer[0][0])
        rows = leaves.pop(place)
        leaves += [rows[right], rows[~right]]
    visits = twins.visits(grow(data, max_leaf_nodes=n_leaves), data.X)
    assert {tuple(rows) for *_, rows, right in visits if right is None} == set(map(tuple, leaves))


@TASKS
@for_all(3, seed=seeds)
def test_leaves_covers_and_importances_are_those_of_the_rows(criterion, n_classes, kinds, seed):
    data = table(seed, 300, n_classes, ALL_KINDS)
    model, cost = grow(data, criterion, max_depth=5), twins.impurity(data, criterion)
    targets = np.eye(n_classes)[data.y] if n_classes else data.y[:, None]
    predictions, gains = model.predict(data.X), np.zeros(data.n_features)
    for index, _, rows, right in twins.visits(model, data.X):
        weight = data.weight[rows]
        assert model.trees.cover[index] == pytest.approx(weight.sum() / data.weight.sum())
        if right is None:
            assert_close(predictions[rows[0]], np.average(targets[rows], 0, weight))
        else:
            gains[model.trees.nodes[index]["column"]] += twins.gain(cost, rows, right)
    assert_close(model.importances, gains / gains.sum())


@for_all(40, seed=seeds, n_rows=st.integers(4, 30), n_classes=st.sampled_from([2, 3]))
def test_equal_gains_go_to_the_first_column_then_the_lowest_or_evenest(seed, n_rows, n_classes):
    random = np.random.default_rng(seed)
    X = random.integers(5, size=(n_rows, 2))
    data = Data.of(np.hstack([X, -X]), random.integers(n_classes, size=n_rows), n_classes)
    model, cost = grow(data), twins.impurity(data, "gini")
    for index, _, rows, right in twins.visits(model, data.X):
        if right is not None:
            evens_out = len(set(data.y[rows])) > 2
            _, column, expected = max(
                twins.splits(data, cost, rows),
                key=lambda s: (round(s[0], 9), -s[1], evens_out * min(s[2].sum(), (~s[2]).sum())),
            )
            assert model.trees.nodes[index]["column"] == column
            assert (right == expected).all()


@pytest.mark.parametrize("is_category", [False, True])
@pytest.mark.parametrize("rows_per_class", [1, 500])
def test_classes_side_by_side_are_halved_and_not_peeled_off_one_by_one(is_category, rows_per_class):
    y = np.repeat(np.arange(8), rows_per_class)
    data = Data.of(y[:, None], y, 8, [is_category])
    assert (grow(data, max_depth=3).predict(data.X).argmax(axis=1) == y).all()


@for_all(10, seed=seeds)
def test_a_threshold_is_the_edge_nearest_the_midpoint(seed):
    data = table(seed, 80, 0, ("smooth", "smooth", "ties"))
    model = grow(data)
    for index, _, rows, right in twins.visits(model, data.X):
        if right is not None:
            column = model.trees.nodes[index]["column"]
            middle = (data.X[rows[right], column].min() + data.X[rows[~right], column].max()) / 2
            nearest = np.abs(data.matrix.bins().binning.edges[column] - middle).min()
            assert_close(abs(twins.threshold(model, index) - middle), nearest)


@pytest.mark.parametrize("is_category", [False, True])
@pytest.mark.parametrize(("weight", "heavier"), [([1, 1, 3], 1), ([2, 2, 3], 0)])
def test_missing_values_that_training_never_saw_follow_the_heavier_side(
    is_category, weight, heavier
):
    data = Data.of([[0], [0], [2]], [0, 0, 1], 0, [is_category], weight)
    unseen = np.array([[np.nan], [1], [9]] if is_category else [[np.nan]])
    assert (grow(data).predict(unseen) == heavier).all()


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_a_weight_counts_like_so_many_copies_of_the_row(n_classes):
    data = table(1, 200, n_classes, weighted=False)
    copies = np.random.default_rng(0).integers(1, 4, 200)
    repeated = data.take(np.repeat(np.arange(200), copies))
    weighed = grow(data.with_weights(copies * 1e-200), max_depth=3)
    assert_close(weighed.predict(data.X), grow(repeated, max_depth=3).predict(data.X))


@pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (1e60, 0), (1, 1e9)])
def test_the_units_of_the_target_do_not_change_the_splits(scale, offset):
    data = table(2, 300, 0)
    moved = grow(data.relabel(data.y * scale + offset, 0), max_depth=3).predict(data.X)
    expected = grow(data, max_depth=3).predict(data.X)
    np.testing.assert_allclose((moved - offset) / scale, expected, atol=1e-5)


def test_a_far_target_does_not_blunt_the_splits_of_the_other_rows():
    data = table(3, 150, 0, NUMBERS)
    data = data.relabel(np.append(1e9, data.y[1:]), 0)
    cost = twins.impurity(data, "squared_error")
    visits = twins.visits(grow(data, max_depth=5), data.X)
    others = [(rows, right) for *_, rows, right in visits if right is not None and 0 not in rows]
    assert others
    for rows, right in others:
        assert_close(twins.gain(cost, rows, right), twins.best_gain(data, cost, rows))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_rows_that_no_column_tells_apart_make_one_leaf(n_classes):
    model = grow(table(0, 500, n_classes, ("constant", "empty")))
    assert model.trees.nodes["kind"].tolist() == [LEAF]


def test_a_tree_hundreds_of_levels_deep_learns_every_row():
    data = Data.of(np.arange(255)[:, None], np.arange(255) % 2, 2)
    model = grow(data)
    assert max(depth for _, depth, *_ in twins.visits(model, data.X)) == 254
    assert (model.predict(data.X).argmax(axis=1) == data.y).all()


def test_a_thousand_classes_are_learned():
    y = np.arange(1000)
    data = Data.of(np.column_stack([y // 40, y % 40]), y, 1000)
    assert (grow(data).predict(data.X) == np.eye(1000)).all()


def test_a_noisy_category_of_many_levels_loses_to_a_weak_number():
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(200, size=1000), random.integers(2, size=1000)])
    data = Data.of(X, X[:, 1] / 2 + random.normal(size=1000), 0, [True, False])
    assert grow(data, max_depth=1).trees.nodes[0]["column"] == 1


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    "method",
    [
        TreeClassification(),
        AdaBoostClassification(n_estimators=6, max_depth=3),
        GradientBoostingClassification(n_estimators=3, subsample=0.7, max_features=0.6),
        RandomForestClassification(n_estimators=4),
    ],
)
def test_any_number_of_threads_grows_the_same_trees(method, n_classes):
    alone, *together = (
        train(method, table(4, 1600, n_classes, ALL_KINDS * 4), n_threads).parts().arrays
        for n_threads in (1, 2, 7)
    )
    for arrays in together:
        np.testing.assert_equal(arrays, alone)
