"""Estimates are honest, and what is reported repeats the run."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import mean_pinball_loss

from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.evaluation.extending import Extender
from ensembles.evaluation.model_size import size_over_limit
from ensembles.evaluation.training import fitted_rows, prepare, train
from ensembles.evaluation.validation import cross_validate, plan_folds
from ensembles.model import file
from ensembles.run import Run

FEW = {"n_estimators": 15}
TREES = {"estimators": [{"algorithm": "random_forest", "params": FEW}, {"algorithm": "tree"}]}


def classes(n_rows=300, **roles):
    return Data.of(*make_classification(n_rows, 6, flip_y=0.2, random_state=0), 2, **roles)


def values(n_rows=300):
    return Data.of(*make_friedman1(n_rows, 6, noise=2, random_state=0), 0)


def accuracy(model, X, y):
    return np.mean(model.predict(X).argmax(axis=1) == y)


@pytest.mark.parametrize(
    ("algorithm", "params", "data", "validation", "source"),
    [
        ("random_forest", FEW, classes(), "auto", "out_of_bag"),
        ("bagging", FEW, values(), "auto", "out_of_bag"),
        ("bagging", FEW | {"bootstrap": False}, values(), "auto", "cross_validation"),
        ("random_forest", FEW, classes(group=np.arange(300) // 3), "auto", "cross_validation"),
        ("random_forest", FEW, classes(time=np.arange(300.0)), "auto", "cross_validation"),
        ("adaboost", FEW, classes(), "auto", "cross_validation"),
        ("adaboost", FEW, classes(10_001), "auto", "holdout"),
        ("gradient_boosting", {}, values(), "auto", "cross_validation"),
        ("gradient_boosting", {"random_state": None, "subsample": 0.5}, values(), 0.3, "holdout"),
        ("voting", TREES, classes(), "auto", "cross_validation"),
        ("random_forest", FEW, classes(), 0, "training"),
    ],
)
def test_each_validation_names_its_source_and_can_be_repeated(
    algorithm, params, data, validation, source
):
    trained = train(algorithm, params, data, validation)
    assert trained.metrics["source"] == source
    if validation:
        curve = trained.model.history["validation_error"]
        assert len(curve) == trained.model.n_rounds
        final = 1 - trained.metrics["accuracy"] if data.n_classes else trained.metrics["rmse"]
        assert curve[-1] == pytest.approx(
            final, rel=0.03 if algorithm == "gradient_boosting" else 1e-9
        )
    reported = json.loads(json.dumps([trained.params, trained.diagnostics], allow_nan=False))[0]
    rows = fitted_rows(data, validation, reported)
    assert len(rows) == (210 if validation == 0.3 else data.n_rows)
    expected = trained.model.predict(data.X)
    for again in (
        train(algorithm, reported, data, validation, Run(n_threads=3)),
        train(algorithm, reported, data.take(rows), 0),
    ):
        assert (again.model.predict(data.X) == expected).all()


def test_a_fraction_is_measured_on_the_rows_held_out_under_their_weights():
    data = classes(weight=np.arange(1, 301))
    trained = train("random_forest", FEW, data, 0.25)
    held = np.setdiff1d(np.arange(300), fitted_rows(data, 0.25, trained.params))
    is_right = trained.model.predict(data.X[held]).argmax(axis=1) == data.y[held]
    assert trained.metrics["accuracy"] == pytest.approx(np.average(is_right, weights=held + 1))


def test_gradient_boosting_takes_the_rounds_that_the_table_bears():
    noise = classes().relabel(np.random.default_rng(0).integers(2, size=300), 2)
    assert train("gradient_boosting", {}, noise).model.n_rounds < 20
    assert train("gradient_boosting", {"max_depth": 1}, values(2000)).model.n_rounds > 150
    assert "of 60 rounds" in train("gradient_boosting", {"n_estimators": 60}, noise).warnings[0]
    assert train("gradient_boosting", {"early_stopping": False}, noise).model.n_rounds == 100


def test_the_test_rows_of_a_fold_do_not_choose_where_it_stops():
    data = values()
    method, plan = prepare("gradient_boosting", {}, data).method, plan_folds(data, 0)[:1]
    spoiled = data.y.copy()
    spoiled[plan[0].test] *= -1
    first, second = (
        cross_validate(method, Extender(table), plan, Run())
        for table in (data, data.relabel(spoiled, 0))
    )
    assert first.method.n_estimators == second.method.n_estimators < method.n_estimators
    assert (first.estimate.predictions == second.estimate.predictions).all()


def test_rows_never_out_of_bag_are_left_out_of_the_estimate():
    data = values(30).relabel(np.full(30, 100.0), 0)
    metrics = train("random_forest", {"n_estimators": 3}, data).metrics
    assert metrics == {
        "source": "out_of_bag",
        "rmse": pytest.approx(0),
        "mae": pytest.approx(0),
        "r2": 1,
    }


@pytest.mark.parametrize("algorithm", ["random_forest", "adaboost", "gradient_boosting"])
def test_a_class_of_one_row_trains_and_has_its_column(algorithm):
    data = classes(100).relabel(np.append(classes(100).y[:-1], 2), 3)
    trained = train(algorithm, FEW, data)
    assert trained.metrics["source"] != "training"
    assert trained.model.predict(data.X).shape == (100, 3)
    np.testing.assert_allclose(trained.model.predict(data.X).sum(axis=1), 1)


@pytest.mark.parametrize("algorithm", ["random_forest", "adaboost", "gradient_boosting"])
def test_a_noise_category_of_1000_levels_does_not_inflate_the_estimate(algorithm):
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=24_000), random.integers(1000, size=24_000)])
    y = X[:, 0] + random.normal(size=24_000) > 0
    trained = train(algorithm, {"n_estimators": 40}, Data.of(X[:4000], y[:4000], 2, [False, True]))
    assert trained.metrics["accuracy"] == pytest.approx(
        accuracy(trained, X[4000:], y[4000:]), abs=0.03
    )


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [("random_forest", FEW), ("stacking", TREES), ("auto", {"time_budget": 600})],
)
@pytest.mark.usefixtures("short_portfolio")
def test_duplicated_rows_with_random_labels_are_at_chance_with_group(algorithm, params):
    random, group = np.random.default_rng(0), np.tile(np.arange(400), 4)
    data = Data.of(random.normal(size=(400, 4))[group], random.integers(2, size=400)[group], 2)
    assert train("random_forest", FEW, data).metrics["accuracy"] > 0.9
    grouped = train(algorithm, params, replace(data, group=group)).metrics
    assert grouped["accuracy"] == pytest.approx(0.5, abs=0.08)


def test_with_time_the_estimate_shows_that_a_trend_is_not_learned():
    time = np.random.default_rng(0).permutation(300) * 1.0
    data = Data.of(time[:, None], time, 0)
    assert train("random_forest", FEW, data).metrics["rmse"] < 3
    # Each of ten folds looks 15 steps ahead of the last value that it saw.
    behind = np.sqrt(np.mean(np.arange(1, 16) ** 2))
    assert train("random_forest", FEW, replace(data, time=time)).metrics["rmse"] >= behind


@pytest.mark.parametrize("algorithm", ["adaboost", "gradient_boosting", "voting", "auto"])
@pytest.mark.parametrize(
    "data", [Data.of([[0], [1]], [0, 1], 2), classes(60, group=np.zeros(60, int))], ids=["2", "60"]
)
def test_rows_that_cannot_be_parted_still_train_and_say_so(algorithm, data):
    trained = train(algorithm, {}, data)
    assert trained.metrics["source"] == "training"
    assert "training rows" in trained.warnings[-1]


def test_gradient_boosting_is_validated_with_only_two_groups():
    trained = train("gradient_boosting", {}, classes(group=np.arange(300) % 2))
    assert trained.metrics["source"] == "cross_validation"


@pytest.mark.parametrize("algorithm", ["adaboost", "gradient_boosting"])
def test_a_watcher_sees_progress_rise_and_only_the_final_rounds(algorithm):
    rounds, progress = [], []
    trained = train(algorithm, FEW, classes(), run=Run(2, rounds.append, progress.append))
    assert len(rounds) == trained.model.n_rounds
    assert progress == sorted(progress)
    assert progress[-1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("algorithm", "params", "validation", "named"),
    [
        ("adaboost", {}, 1, "validation"),
        ("auto", {"time_budget": 0}, "auto", "time_budget"),
        ("auto", {"max_depth": 3}, "auto", "max_depth"),
        ("auto", {"class_weight": {"7": 2}}, "auto", "class_weight"),
    ],
)
def test_bad_requests_are_refused_before_training(algorithm, params, validation, named):
    with pytest.raises(ParameterError, match=named):
        prepare(algorithm, params, classes(), validation, classes=[0, 1])


def test_a_quantile_is_estimated_and_followed_by_its_own_loss():
    X, y = make_friedman1(6000, 6, noise=2, random_state=0)
    asked = {"loss": "quantile", "alpha": 0.9}
    trained = train("gradient_boosting", asked, Data.of(X[:600], y[:600], 0), 0.3)
    said = trained.predict(X[600:])[:, 0]
    pinball = trained.metrics["pinball"]
    assert pinball == pytest.approx(mean_pinball_loss(y[600:], said, alpha=0.9), rel=0.2)
    assert trained.metrics["coverage"] == pytest.approx(np.mean(y[600:] <= said), abs=0.07)
    assert trained.model.history["validation_loss"][-1] == pytest.approx(pinball)
    assert trained.diagnostics["evaluation"]["metrics"]["pinball"] == pinball


def test_one_unusual_period_does_not_end_boosting_early():
    random, time = np.random.default_rng(0), np.arange(14_000.0)
    X = random.random((14_000, 2))
    y = 10 * X[:, 0] + random.normal(size=14_000) + 8 * ((time > 8600) & (time < 9600))
    asked = {"loss": "quantile", "alpha": 0.9, "max_leaf_nodes": 4}
    data = Data.of(X[:12_000], y[:12_000], 0, time=time[:12_000])
    stopped, whole = (
        mean_pinball_loss(y[12_000:], trained.predict(X[12_000:])[:, 0], alpha=0.9)
        for trained in (train("gradient_boosting", asked, data, v) for v in ("auto", 0))
    )
    assert stopped < 1.15 * whole


def test_a_forest_is_known_to_be_too_large_from_its_first_tree():
    data, forest = values(2000), {"algorithm": "random_forest", "params": {"n_estimators": 40}}
    size = len(file.dumps(train(**forest, data=data, validation=0).model))
    for request in (forest, {"algorithm": "voting", "params": {"estimators": [forest]}}):
        method = prepare(**request, data=data).method
        assert size_over_limit(method, data, size // 2) == pytest.approx(size, rel=0.05)
        assert size_over_limit(method, data, size) is None
        assert size_over_limit(method, data, size // 2, lambda n: n < size / 40) is None
    easy = data.relabel(data.X[:, 0] > 0.5, 2)
    assert size_over_limit(prepare(**forest, data=easy).method, easy, size // 2) is None
