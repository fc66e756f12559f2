"""Monotone constraints hold exactly, and cost little where the truth obeys them."""

import numpy as np
import pytest

from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.methods.params import build
from tests.engine import twins
from tests.engine.tables import assert_close, for_all, seeds, table, train

DIRECTIONS = [1, -1, 0, 0]
CATEGORICAL = [False, False, False, True]


def fit(algorithm, data, n_threads=1, **params):
    return train(build(algorithm, data.task, params), data, n_threads)


def noisy_table(seed, n_rows, n_classes):
    """A target that rises and falls in both constrained columns, which have missing values."""
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=(n_rows, 3)), random.integers(5, size=n_rows)])
    y = X[:, 0] - X[:, 1] + 2 * np.sin(3 * X[:, 0] * X[:, 2] + 4 * X[:, 1]) + X[:, 3] % 2
    y += random.standard_t(2, n_rows)
    X[random.random(X.shape) < 0.15] = np.nan
    weight = random.uniform(0.1, 3, n_rows)
    return Data.of(X, y > 0 if n_classes else y, n_classes, CATEGORICAL, weight)


def steps_along(model, X, column):
    """How the last output of each row changes as one column goes through all its values."""
    values = np.r_[-1e9, np.unique(X[~np.isnan(X[:, column]), column]), 1e9]
    grid = np.repeat(X[:30], len(values), axis=0)
    grid[:, column] = np.tile(values, 30)
    return np.diff(model.predict(grid)[:, -1].reshape(30, -1))


@pytest.mark.parametrize(
    ("algorithm", "n_classes", "params"),
    [
        ("gradient_boosting", 0, {"subsample": 0.7, "l2_regularization": 5.0}),
        ("gradient_boosting", 0, {"loss": "absolute_error"}),
        ("gradient_boosting", 0, {"loss": "huber"}),
        ("gradient_boosting", 0, {"loss": "quantile"}),
        ("gradient_boosting", 2, {"min_samples_leaf": 1}),
        ("random_forest", 0, {}),
        ("random_forest", 0, {"splitter": "top_k"}),
        ("random_forest", 2, {}),
        ("random_forest", 2, {"splitter": "extra"}),
        ("bagging", 2, {}),
        ("adaboost", 0, {}),
        ("adaboost", 2, {}),
        ("adaboost", 2, {"variant": "real", "max_depth": 3}),
    ],
)
@for_all(2, seed=seeds)
def test_predictions_never_move_against_a_constraint(algorithm, n_classes, params, seed):
    data = noisy_table(seed, 600, n_classes)
    model = fit(algorithm, data, n_estimators=8, monotonic_cst=DIRECTIONS, **params)
    for column in (0, 1):
        steps = steps_along(model, data.X, column) * DIRECTIONS[column]
        assert steps.min() >= 0 and steps.max() > 0
    if model.fitted is not None:
        assert_close(model.fitted, model.predict(data.X))


def test_the_same_table_breaks_the_order_without_a_constraint():
    data = noisy_table(0, 600, 0)
    assert steps_along(fit("gradient_boosting", data, n_estimators=8), data.X, 0).min() < 0


@pytest.mark.parametrize("direction", [1, -1])
@for_all(10, seed=seeds)
def test_a_stump_takes_the_best_split_in_the_allowed_direction(direction, seed):
    data = table(seed, 80, 0, ("smooth",))
    cost, rows = twins.impurity(data, "squared_error"), np.arange(80)

    def rise(right):
        means = [np.average(data.y[side], weights=data.weight[side]) for side in (~right, right)]
        return means[1] - means[0]

    allowed = [g for g, _, right in twins.splits(data, cost, rows) if rise(right) * direction > 0]
    predictions = fit("tree", data, max_depth=1, monotonic_cst=[direction]).predict(data.X)[:, 0]
    gain = cost(rows) - data.weight @ (data.y - predictions) ** 2
    assert_close(gain, max(allowed, default=0))


@pytest.mark.parametrize("missing_y", [-5, 1.5, 9])
def test_missing_values_may_predict_anything(missing_y):
    data = Data.of([[0], [1], [np.nan]] * 9, [1, 2, missing_y] * 9, 0)
    assert_close(fit("tree", data, monotonic_cst=[1]).predict(data.X)[:, 0], data.y)


def test_threads_grow_the_same_constrained_trees():
    data, params = noisy_table(0, 9000, 2), {"n_estimators": 3, "monotonic_cst": DIRECTIONS}
    one, three = (fit("gradient_boosting", data, n, **params).parts().arrays for n in (1, 3))
    np.testing.assert_equal(one, three)


@pytest.mark.parametrize(
    ("n_classes", "params", "message"),
    [
        (0, {"monotonic_cst": [1]}, "has 1 entries"),
        (0, {"monotonic_cst": [2, 0]}, "cannot be"),
        (0, {"monotonic_cst": [0, 1]}, "category"),
        (3, {"monotonic_cst": [1, 0]}, "two classes"),
        (2, {"monotonic_cst": [1, 0], "criterion": "entropy"}, "gini"),
        (0, {"monotonic_cst": [1, 0], "splitter": "combinations"}, "combinations"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(n_classes, params, message):
    data = Data.of(np.eye(6, 2), np.arange(6) % (n_classes or 6), n_classes, [False, True])
    with pytest.raises(ParameterError, match=f"monotonic_cst.*{message}"):
        fit("random_forest", data, **params)
