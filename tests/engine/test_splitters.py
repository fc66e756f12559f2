import numpy as np
import pytest

from ensembles.data import Data
from ensembles.methods.random_forest import RandomForestClassification, RandomForestRegression
from ensembles.model.nodes import LEAF, OBLIQUE
from tests.engine import twins
from tests.engine.tables import KINDS, NUMBERS, assert_close, for_all, seeds, table, train

# The roots of deep trees are searched as small nodes, and those of stumps are not.
depths = pytest.mark.parametrize("max_depth", [1, 5])


def stumps(data, count, **params):
    params = {"max_depth": 1, "bootstrap": False} | params
    return train(RandomForestRegression(n_estimators=count, **params), data)


def root_gains(model, data):
    cost, rows = twins.impurity(data, "squared_error"), np.arange(data.n_rows)
    roots = model.trees.roots[:-1]
    return np.array([twins.gain(cost, rows, twins.goes_right(model, r, data.X)) for r in roots])


@pytest.mark.parametrize("splitter", ["inputs", "extra", "top_k", "combinations"])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
@for_all(3, seed=seeds)
def test_every_splitter_grows_until_its_leaves_are_pure(splitter, n_classes, seed):
    data = table(seed, 100, n_classes, (*KINDS, "smooth", "smooth", "wide_levels"))
    forest = RandomForestClassification if n_classes else RandomForestRegression
    method = forest(n_estimators=2, splitter=splitter, bootstrap=False, random_state=seed)
    model = train(method, data)
    assert twins.error(model.predict(data.X), data.y, data.weight) == 0
    for index, _, rows, _ in twins.visits(model, data.X, 1):
        share = data.weight[rows].sum() / data.weight.sum()
        assert model.trees.cover[index] == pytest.approx(share)


@depths
@pytest.mark.parametrize("n_tried", [1, 2, 3])
def test_the_best_of_so_many_random_columns_wins(n_tried, max_depth):
    data = table(0, 200, 0, ("smooth",) * 4)
    splits = twins.splits(data, twins.impurity(data, "squared_error"), np.arange(200))
    best = np.array([max(gain for gain, own, _ in splits if own == c) for c in range(4)])
    model = stumps(data, 400, max_features=n_tried, max_depth=max_depth)
    columns = model.trees.nodes["column"][model.trees.roots[:-1]]
    assert_close(root_gains(model, data), best[columns])
    chances = {1: [1 / 4] * 4, 2: [0, 1 / 6, 2 / 6, 3 / 6], 3: [0, 0, 1 / 4, 3 / 4]}[n_tried]
    shares = np.bincount(columns, minlength=4)[best.argsort()] / 400
    np.testing.assert_allclose(shares, chances, atol=0.08)


@depths
@pytest.mark.parametrize("n_rows", [8, 40, 300, 3000])
@pytest.mark.parametrize("n_constant", [2, 70])
def test_columns_that_are_constant_in_a_node_do_not_count_as_tried(n_rows, n_constant, max_depth):
    y = np.arange(n_rows) * 2 // n_rows
    X = np.column_stack([np.ones((n_rows, n_constant)), np.arange(n_rows) % 3, y])
    model = stumps(Data.of(X, y, 0), 40, max_features=2, max_depth=max_depth)
    assert (model.trees.nodes["column"][model.trees.roots[:-1]] == n_constant + 1).all()


@pytest.mark.parametrize(("values", "thresholds"), [(3, {0.5, 1.5}), (4, {1.5}), (5, {1.5, 2.5})])
def test_a_value_halfway_between_the_sides_goes_each_way_in_half_the_trees(values, thresholds):
    data = Data.of(np.arange(values)[:, None], np.arange(values), 0)
    model = stumps(data.take(np.array([0, values - 1])), 200)  # it keeps the table's bins
    found = [twins.threshold(model, root) for root in model.trees.roots[:-1]]
    assert set(found) == thresholds
    assert np.mean(found) == pytest.approx((values - 1) / 2, abs=0.12)


@pytest.mark.parametrize("n_copies", [1, 3])
@pytest.mark.parametrize("n_columns", [3, 20])
def test_equal_gains_go_to_the_column_that_has_gained_most_in_the_tree(n_columns, n_copies):
    X = np.tile([[0], [1], [0], [1]], (n_copies, n_columns))
    X[:, 1] = np.tile(np.arange(4), n_copies)  # only this column makes the root's best split
    data = Data.of(X, np.tile([0, 1, 10, 11], n_copies), 0)
    nodes = stumps(data, 20, max_depth=None, max_features=None).trees.nodes
    assert nodes["column"][nodes["kind"] != LEAF].tolist() == [1] * 60


@pytest.mark.parametrize("top_k", [1, 3, 8])
@for_all(3, seed=seeds)
def test_top_k_draws_each_of_the_best_splits_and_no_other(top_k, seed):
    data = table(seed, 80, 0, NUMBERS)
    splits = twins.splits(data, twins.impurity(data, "squared_error"), np.arange(80))
    gains = root_gains(stumps(data, 100, splitter="top_k", top_k=top_k), data)
    assert_close(np.unique(gains), sorted(gain for gain, *_ in splits)[-top_k:])


def test_extra_draws_a_threshold_evenly_over_the_range_whatever_the_target():
    data = Data.of([[0], [1], [4], [10]], [0, 5, 5, 5], 0)
    model = stumps(data, 600, splitter="extra")
    thresholds = np.array([twins.threshold(model, root) for root in model.trees.roots[:-1]])
    shares = [np.mean(thresholds == edge) for edge in (0.5, 2.5, 7)]
    np.testing.assert_allclose(shares, [0.1, 0.3, 0.6], atol=0.06)


def test_extra_can_part_levels_in_every_way():
    data = Data.of([[0], [1], [2], [np.nan]], [0, 1, 2, 3], 0, [True])
    model = stumps(data, 150, splitter="extra")
    sides = [twins.goes_right(model, root, data.X) for root in model.trees.roots[:-1]]
    assert len({tuple(right ^ right[0]) for right in sides}) == 7


def test_combinations_mix_distinct_standardised_numbers_with_even_coefficients():
    data = table(0, 100, 0, ("smooth", "smooth", "missing", "ties"))
    data = Data.of(data.X * [1e-6, 1, 1e3, 1e9], data.y, 0)
    trees = stumps(data, 300, splitter="combinations", n_combined=3, max_features=1).trees
    assert (trees.nodes["kind"][trees.roots[:-1]] == OBLIQUE).all()
    assert all(len(set(columns)) == 3 for columns in trees.oblique_columns)
    assert_close(trees.centers, np.nanmean(data.X, axis=0))
    coefficients = trees.oblique_weights[:, :-1] * np.nanstd(data.X, axis=0)[trees.oblique_columns]
    quartiles = np.quantile(coefficients, [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(quartiles, [-1, -0.5, 0, 0.5, 1], atol=0.1)


def test_many_combinations_find_a_slanted_boundary():
    X = np.random.default_rng(0).normal(size=(300, 2))
    data = Data.of(X, X[:, 0] > X[:, 1], 0)
    model = stumps(data, 1, splitter="combinations", n_combined=2, max_features=200)
    assert np.mean(model.predict(X)[:, 0].round() == data.y) > 0.98
