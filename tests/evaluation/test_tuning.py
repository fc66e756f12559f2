"""The default call chooses settings, rounds and derived features, and can be repeated."""

import numpy as np
import pytest

from ensembles.data import Data
from ensembles.evaluation.extending import Extender
from ensembles.evaluation.round_selection import best_rounds, boost_folds, with_best_rounds
from ensembles.evaluation.training import prepare, train
from ensembles.explaining.explain import is_exact
from ensembles.folds import folds
from ensembles.run import Run


def ratios(n_rows=1500, **roles):
    random = np.random.default_rng(0)
    sizes = np.exp(random.normal(size=(n_rows, 1)) * 2)
    X = np.hstack([sizes * random.uniform(1, 2, (n_rows, 2)), random.random((n_rows, 2))])
    return Data.of(X, X[:, 0] / X[:, 1] + random.normal(0, 0.1, n_rows), 0, **roles)


def test_a_ratio_is_found_and_the_model_repeats_on_any_threads():
    data = ratios()
    trained = train("gradient_boosting", {}, data)
    assert "0 / 1" in trained.params["derived_features"]
    assert trained.metrics["rmse"] < 0.115
    assert is_exact(trained.model)
    assert len(trained.model.history["validation_error"]) == trained.params["n_estimators"]
    for params, validation in (({}, "auto"), (trained.params, 0)):
        again = train("gradient_boosting", params, data, validation, Run(3))
        np.testing.assert_array_equal(again.predict(data.X), trained.predict(data.X))


@pytest.mark.parametrize(
    ("params", "roles"), [({"monotonic_cst": [1, 0, 0, 0]}, {}), ({}, {"monotone": {0: 1}})]
)
def test_a_monotone_column_joins_no_derived_feature(params, roles):
    trained = train("gradient_boosting", params, ratios(1000, **roles))
    assert not any("0" in one for one in trained.params["derived_features"] or ())


def test_a_pair_of_categories_is_found():
    random = np.random.default_rng(0)
    codes = random.integers(25, size=(5000, 3))
    y = random.normal(size=(25, 25))[codes[:, 0], codes[:, 2]] + random.normal(0, 0.5, 5000)
    trained = train("gradient_boosting", {}, Data.of(codes, y, 0, [True] * 3))
    assert trained.params["derived_features"] == ["0 & 2"]
    assert trained.metrics["rmse"] < 0.6


def test_a_setting_of_the_callers_turns_the_tuning_off():
    params = train("gradient_boosting", {"learning_rate": 0.3}, ratios(200)).params
    assert (params["max_leaf_nodes"], params["splitter"], params["derived_features"]) == (
        31,
        "inputs",
        None,
    )


def test_a_fold_is_judged_at_the_round_that_the_others_chose():
    data = ratios(200)
    method, plan = prepare("gradient_boosting", {}, data).method, folds(data, 2, 0)
    boosted = boost_folds(method, Extender(data), plan, Run())
    first, second = (best_rounds([one], data) for one in boosted)
    estimate = with_best_rounds(method, boosted, 2, data, Run()).estimate
    assert first != second
    assert [model.max_rounds for model, _ in estimate.fold_models] == [second, first]


def test_the_validation_curve_follows_the_final_models_smaller_steps():
    data = ratios(6000)
    trained = train("gradient_boosting", {"derived_features": None}, data.take(np.arange(3000)))
    assert trained.params["learning_rate"] <= 0.05
    staged = list(trained.model.staged(data.X[3000:]))
    for at in (10, 30, len(staged) - 1):
        rmse = np.sqrt(np.mean((staged[at][:, 0] - data.y[3000:]) ** 2))
        assert trained.model.history["validation_error"][at] == pytest.approx(rmse, rel=0.04)
