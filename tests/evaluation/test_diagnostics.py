"""Margins, bounds, strength, importances, dependence, and bias and variance."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_friedman1, make_hastie_10_2

from ensembles.data import Data
from ensembles.evaluation.bias_variance import bias_variance
from ensembles.evaluation.committees import independent_error
from ensembles.evaluation.dependence import partial_dependence
from ensembles.evaluation.training import train
from ensembles.methods.params import build
from ensembles.run import Run

X, SIGNS = make_hastie_10_2(600, random_state=0)
SPHERES = Data.of(X, SIGNS > 0, 2)
FRIEDMAN = Data.of(*make_friedman1(400, 5, noise=1, random_state=0), 0)


def test_25_independent_voters_with_error_035_are_wrong_6_times_in_100():
    assert independent_error(25, 0.35) == pytest.approx(0.0604, abs=5e-5)


@pytest.mark.parametrize(
    ("n_members", "each", "together"), [(2, 0.3, 0.3), (100_000, 0.5, 0.5), (9, 0, 0), (9, 1, 1)]
)
def test_independent_voters_at_the_extremes(n_members, each, together):
    assert independent_error(n_members, each) == pytest.approx(together)


def test_adaboost_has_the_margins_of_its_vote_and_its_bounds():
    trained = train("adaboost", {"n_estimators": 30}, SPHERES)
    model, found = trained.model, trained.diagnostics
    said = [2 * model.predict_member(X, index).argmax(axis=1) - 1 for index in range(30)]
    expected = SIGNS * np.average(said, axis=0, weights=model.history["alpha"])
    np.testing.assert_allclose(found["margins"]["values"], expected, atol=1e-6)
    bounds = found["bounds"]
    assert found["margins"]["share_negative"] == pytest.approx(bounds["train_error"])
    assert bounds["train_error"] < bounds["error_bound"] < bounds["exponential_bound"]


def test_strength_and_correlation_follow_breimans_appendix():
    data = Data.of(*load_iris(return_X_y=True), 3)
    trained = train("random_forest", {"voting": "hard", "max_features": 1}, data)
    model, method = trained.model, build("random_forest", data.task, trained.params)
    is_out = np.array([method.row_weights(model, data, tree) == 0 for tree in range(100)])
    votes = np.array([model.predict_member(data.X, tree).argmax(axis=1) for tree in range(100)])
    shares = np.transpose([np.mean(votes == label, axis=0, where=is_out) for label in range(3)])
    rivals = np.where(np.eye(3)[data.y], -1, shares).argmax(axis=1)
    margins = shares[range(150), data.y] - shares[range(150), rivals]
    deviations = np.std(1.0 * (votes == data.y) - (votes == rivals), axis=1, where=is_out)
    strength, correlation = margins.mean(), margins.var() / deviations.mean() ** 2
    bound = correlation * (1 - strength**2) / strength**2
    expected = {"strength": strength, "correlation": correlation, "bound": bound}
    assert trained.diagnostics["forest"] == pytest.approx(expected)
    assert 1 - trained.metrics["accuracy"] < bound


def test_fewer_candidate_columns_make_trees_less_alike():
    data = Data.of(X, X[:, 0] + X[:, 1] + X[:, 2] ** 2 > 1, 2)
    few, every = (
        train("random_forest", {"max_features": n}, data).diagnostics["forest"] for n in (1, 10)
    )
    assert few["correlation"] < every["correlation"]
    assert few["strength"] < every["strength"]


@pytest.mark.parametrize("algorithm", ["bagging", "voting"])
def test_a_committee_beats_the_mean_of_its_members(algorithm):
    found = train(algorithm, {}, FRIEDMAN, validation=0).diagnostics["committee"]
    assert found["error"] < found["mean_member_error"]


def test_a_code_reports_the_errors_that_it_corrects():
    data = Data.of(X, np.digitize(X[:, 0], [-1, 0, 1]), 4)
    code = train("output_codes", {}, data, validation=0).diagnostics["code"]
    assert (np.shape(code["matrix"]), code["min_distance"], code["corrects"]) == ((4, 7), 4, 1)


@pytest.mark.parametrize(
    ("algorithm", "validation"), [("random_forest", "auto"), ("bagging", 0.4), ("adaboost", "auto")]
)
def test_permutation_importance_is_near_0_for_binary_and_continuous_noise(algorithm, validation):
    random = np.random.default_rng(0)
    cells = random.normal(size=(2000, 3))
    cells[:, 1] = cells[:, 1] > 0
    data = Data.of(cells, cells[:, 0] + random.normal(0, 0.7, 2000) > 0, 2)
    found = train(algorithm, {"n_estimators": 50}, data, validation).diagnostics
    signal, *noise = found["permutation_importances"]
    assert signal > 0.3
    assert noise == pytest.approx([0, 0], abs=0.02)


def test_permutation_importance_is_never_measured_on_training_rows():
    assert train("bagging", {}, FRIEDMAN, 0).diagnostics["permutation_importances"] is None


def test_partial_dependence_is_the_weighted_mean_prediction_at_each_value():
    data = FRIEDMAN.with_weights(np.arange(1.0, 401))
    model = train("gradient_boosting", {}, data, validation=0).model
    grid, predictions = partial_dependence(model, data, np.array([3]), n_points=5)
    np.testing.assert_allclose(grid[:, 0], np.linspace(0, 1, 5), atol=0.06)
    for (value,), (found,) in zip(grid, predictions, strict=True):
        rows = np.where(np.arange(5) == 3, value, data.X)
        assert found == pytest.approx(np.average(model.predict(rows)[:, 0], weights=data.weight))


def test_the_grid_of_a_column_that_is_nearly_all_zeros_spans_the_other_values():
    x = np.r_[np.zeros(10_000), np.arange(1.0, 51)]
    data = Data.of(x[:, None], x, 0)
    model = train("tree", {}, data, validation=0).model
    grid = partial_dependence(model, data, np.array([0])).grid[:, 0]
    assert (len(grid), grid[0], grid[-1]) == (25, 0, 50)


def test_bagging_lowers_variance_and_depth_lowers_bias():
    def parts(algorithm, **params):
        return bias_variance(build(algorithm, "regression", params), FRIEDMAN, 10, run=Run(2))

    stump, tree, bagged = parts("tree", max_depth=1), parts("tree"), parts("bagging")
    assert bagged.variance < tree.variance / 3
    assert stump.variance < tree.variance
    assert stump.bias_squared_plus_noise > 2 * tree.bias_squared_plus_noise


def test_the_variance_of_a_mean_is_the_textbooks():
    data = Data.of(np.zeros((400, 1)), np.random.default_rng(0).normal(0, 3, 400), 0)
    found = bias_variance(build("tree", "regression", {}), data, n_refits=300)
    assert found.variance == pytest.approx(9 / 300, rel=0.25)
    assert found.bias_squared_plus_noise == pytest.approx(9, rel=0.25)
