"""SHAP values, against the definition tried on every subset of the features."""

from itertools import combinations
from math import comb

import numpy as np
import pytest

from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.evaluation.training import train
from ensembles.explaining.explain import explain
from ensembles.explaining.sampled_shapley import reference_rows
from ensembles.model.nodes import LEAF
from tests.engine import twins


def mixed_table(n_classes, n_rows=150):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 4))
    X[:, 3] = random.integers(5, size=n_rows)
    signal = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3] % 2 + random.normal(0, 0.3, n_rows)
    X[random.random(X.shape) < 0.1] = np.nan
    y = signal.argsort().argsort() * n_classes // n_rows if n_classes else signal
    return Data.of(X, y, n_classes, categorical=[False, False, False, True])


def fitted(algorithm, data, **params):
    return train(algorithm, params, data, validation=0).model


def shapley(worth, n_players):
    """[output, player], from the worth of every set of players."""
    everyone = range(n_players)
    sets = [frozenset(s) for size in range(n_players + 1) for s in combinations(everyone, size)]
    worths = {known: worth(known) for known in sets}
    return np.transpose(
        [
            sum(
                (worths[known | {player}] - worths[known])
                / n_players
                / comb(n_players - 1, len(known))
                for known in sets
                if player not in known
            )
            for player in everyone
        ]
    )


def expected_leaf(model, index, row, is_known):
    """Follow the row on known columns, and both ways by their training weight on the others."""
    child, column, _, kind = model.trees.nodes[index].item()
    if kind == LEAF:
        return model.trees.values[child]
    shares = model.trees.cover[child : child + 2].astype(float)
    if is_known[column]:
        shares = np.eye(2)[int(twins.goes_right(model, index, row[None])[0])]
    sides = [expected_leaf(model, child + side, row, is_known) for side in (0, 1)]
    return np.average(sides, axis=0, weights=shares)


def brute_force(model, row, players):
    trees = model.trees

    def worth(known):
        is_known = [player in known for player in players]
        leaves = [expected_leaf(model, root, row, is_known) for root in trees.roots[:-1]]
        terms = (np.array(leaves) * trees.votes[:, None]).reshape(model.n_rounds, -1)
        return terms.sum(axis=0) * model.factors[-1]

    return shapley(worth, max(players) + 1)


def assert_adds_up(found):
    total = found.base_values + found.contributions.sum(axis=2)
    np.testing.assert_allclose(total, found.scores, rtol=0, atol=1e-11 * np.abs(found.scores).max())


@pytest.mark.parametrize(
    ("algorithm", "n_classes", "params"),
    [
        ("random_forest", 0, {}),
        ("random_forest", 3, {}),
        ("bagging", 2, {"voting": "hard"}),
        ("adaboost", 2, {}),
        ("adaboost", 3, {}),
        ("adaboost", 3, {"variant": "real"}),
        ("adaboost", 2, {"variant": "logit"}),
        ("gradient_boosting", 0, {}),
        ("gradient_boosting", 3, {}),
    ],
)
def test_exact_values_match_brute_force_and_add_up(algorithm, n_classes, params):
    data = mixed_table(n_classes)
    model = fitted(algorithm, data, n_estimators=3, max_depth=5, **params)
    found = explain(model, data.X)
    assert found.exact
    assert_adds_up(found)
    assert_adds_up(explain(model, data.X, rounds=1))
    leading = model.predict(data.X)[np.arange(data.n_rows), found.scores.argmax(axis=1)]
    np.testing.assert_allclose(leading, model.predict(data.X).max(axis=1))
    for row in (0, np.isnan(data.X).sum(axis=1).argmax()):
        expected = brute_force(model, data.X[row], range(4))
        np.testing.assert_allclose(found.contributions[row, -len(expected) :], expected, atol=1e-10)


@pytest.mark.parametrize(("n_classes", "exact"), [(0, True), (3, False)])
def test_a_vote_of_tree_ensembles_is_exact_where_it_averages_their_own_scores(n_classes, exact):
    data = mixed_table(n_classes)
    members = [{"algorithm": "random_forest"}, {"algorithm": "gradient_boosting"}]
    model = fitted("voting", data, estimators=members, weights=[3, 1])
    for rounds in (1, 2):
        found = explain(model, data.X[:5], reference=data.X[-2:], rounds=rounds)
        assert found.exact == exact
        assert_adds_up(found)


def test_columns_of_one_feature_count_as_one_player():
    data, players = mixed_table(0), np.array([0, 1, 1, 2])
    model = fitted("random_forest", data, n_estimators=2, max_depth=5)
    found = explain(model, data.X[:1], features=players)
    np.testing.assert_allclose(found.contributions[0], brute_force(model, data.X[0], players))


@pytest.mark.parametrize(
    "X", [np.eye(151)[:, :150], np.arange(151.0)[:, None]], ids=["a column a level", "one column"]
)
def test_contributions_add_up_on_trees_150_levels_deep(X):
    # Each split takes off the heaviest row.
    data = Data.of(X, np.arange(151), 151, weight=1.05 ** np.arange(151))
    model = fitted("tree", data)
    depths = np.zeros(len(model.trees.nodes), int)
    for index, node in enumerate(model.trees.nodes):
        if node["kind"] != LEAF:
            depths[node["child"] :][:2] = depths[index] + 1
    assert depths.max() == 150
    assert_adds_up(explain(model, X[::10]))


def test_a_tree_that_is_one_leaf_gives_nothing_to_any_feature():
    found = explain(fitted("random_forest", Data.of(np.eye(4), [5.0] * 4, 0)), np.eye(4))
    assert found.base_values == pytest.approx([5])
    assert not found.contributions.any()


def test_a_row_has_the_same_values_alone_in_a_batch_and_on_threads():
    data = mixed_table(3, n_rows=700)
    model = fitted("gradient_boosting", data, n_estimators=5)
    batch = explain(model, data.X, n_threads=2).contributions
    assert (batch[600] == explain(model, data.X[600:601]).contributions[0]).all()


@pytest.mark.parametrize(
    ("algorithm", "n_classes", "params"),
    [
        ("random_forest", 2, {"splitter": "combinations", "n_estimators": 30}),
        ("adaboost", 0, {"n_estimators": 20}),
        ("stacking", 3, {"estimators": [{"algorithm": "naive_bayes"}, {"algorithm": "linear"}]}),
    ],
)
def test_sampled_values_add_up_and_come_close_to_brute_force(algorithm, n_classes, params):
    data = mixed_table(n_classes)
    model, reference = fitted(algorithm, data, **params), reference_rows(data.X)
    found = explain(model, data.X[:20], reference=reference)
    assert not found.exact
    assert_adds_up(found)

    def worth(known):
        rows = np.where(np.isin(range(4), list(known)), data.X[0], reference)
        return model.predict(rows).mean(axis=0)

    expected = shapley(worth, 4)
    np.testing.assert_allclose(found.contributions[0], expected, atol=0.15 * np.abs(expected).max())
    with pytest.raises(ParameterError, match="reference"):
        explain(model, data.X)
