"""Under the default validation, probabilities hold on fresh rows."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

from ensembles.data import Data
from ensembles.errors import ModelFileError
from ensembles.evaluation.training import train
from ensembles.model.calibration import ProbabilityMap


def noisy(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    return X, np.digitize(X[:, 0] + random.normal(size=n_rows), [-1, 0, 1])


def test_too_sure_probabilities_are_softened_and_the_estimate_holds_on_fresh_rows():
    data, (X, y) = Data.of(*noisy(600, 0), 4), noisy(4000, 1)
    asked = {"n_estimators": 50, "max_depth": 7}
    softened = train("adaboost", asked, data)
    plain = train("adaboost", asked | {"confidence": 1.0}, data)
    said, plainly_said = softened.model.predict(X), plain.model.predict(X)
    assert log_loss(y, said) < 0.8 * log_loss(y, plainly_said)
    assert softened.metrics["log_loss"] == pytest.approx(log_loss(y, said), rel=0.1)
    assert np.array_equal(said.argmax(axis=1), plainly_said.argmax(axis=1))
    assert np.array_equal(train("adaboost", softened.params, data, 0).model.predict(X), said)


def rare_events(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 5))
    return X, random.random(n_rows) < 0.08 * X[:, 0]


STUMPS_AND_TREE = [{"algorithm": "tree", "params": {"max_depth": 1}}, {"algorithm": "tree"}]


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("random_forest", {}),
        ("bagging", {"n_estimators": 10, "voting": "hard"}),
        ("tree", {}),
        ("voting", {"estimators": STUMPS_AND_TREE, "voting": "hard"}),
        ("output_codes", {"estimator": {"algorithm": "tree"}}),
        (
            "stacking",
            {"estimators": STUMPS_AND_TREE, "final_estimator": {"algorithm": "tree"}, "cv": 2},
        ),
        ("naive_bayes", {}),
        ("adaboost", {"variant": "real"}),
        ("adaboost", {"max_depth": 4, "confidence": 1.0}),
        ("gradient_boosting", {"n_estimators": 100, "early_stopping": False}),
        ("voting", {"estimators": STUMPS_AND_TREE, "voting": "log_odds"}),
    ],
)
def test_probabilities_of_rare_events_hold_on_fresh_rows(algorithm, params):
    trained = train(algorithm, params, Data.of(*rare_events(5000, 0), 2))
    X, y = rare_events(20_000, 1)
    said = trained.predict(X)
    assert 0 < said.min() <= said.max() < 1
    assert log_loss(y, said) < 1.01 * log_loss(y, np.full(len(y), y.mean()))
    assert trained.metrics["log_loss"] == pytest.approx(log_loss(y, said), rel=0.15)
    assert trained.diagnostics["evaluation"]["metrics"]["log_loss"] == trained.metrics["log_loss"]


def test_a_forest_that_is_right_more_often_than_it_says_is_sharpened_and_keeps_its_labels():
    X, y = load_digits(return_X_y=True)
    trained = train("random_forest", {}, Data.of(X[::2], y[::2], 10))
    raw, said = trained.model.predict(X[1::2]), trained.predict(X[1::2])
    accuracy = np.mean(said.argmax(axis=1) == y[1::2])
    assert raw.max(axis=1).mean() < accuracy - 0.15
    assert said.max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)
    assert np.array_equal(said.argmax(axis=1), raw.argmax(axis=1))


@pytest.mark.parametrize("n_rows", [4, 400])
@pytest.mark.parametrize("algorithm", ["random_forest", "tree", "naive_bayes"])
def test_separable_classes_never_get_0_or_1(algorithm, n_rows):
    y = np.arange(n_rows) % 2
    said = train(algorithm, {}, Data.of(y[:, None], y, 2)).predict(np.array([[0.0], [1.0]]))
    assert 0 < said.min() <= said.max() < 1
    assert said.argmax(axis=1).tolist() == [0, 1]


def test_calibration_does_not_undo_class_weights():
    data, (X, _) = Data.of(*rare_events(3000, 0), 2), rare_events(1000, 1)
    forest = {
        "algorithm": "random_forest",
        "params": {"n_estimators": 20, "class_weight": "balanced"},
    }
    for request in (forest, {"algorithm": "voting", "params": {"estimators": [forest]}}):
        assert train(**request, data=data).predict(X)[:, 1].mean() > 0.25


def test_the_confidence_of_adaboost_does_not_undo_class_weights():
    X = np.random.default_rng(0).random((1200, 2))
    data = Data.of(X[:1000], np.arange(1000) % 2, 2)
    trained = train("adaboost", {"n_estimators": 10, "class_weight": {"0": 99, "1": 1}}, data)
    by_rows = train("adaboost", {"n_estimators": 10}, data.with_weights(np.where(data.y, 1.0, 99)))
    np.testing.assert_allclose(trained.predict(X[1000:]), by_rows.predict(X[1000:]))
    assert trained.predict(X[1000:])[:, 1].mean() < 0.05


@pytest.mark.parametrize("n_classes", [2, 5])
def test_rescaled_contributions_add_up_to_the_calibrated_probabilities(n_classes):
    random = np.random.default_rng(0)
    calibration = ProbabilityMap(2.5, 0.01, 1e-4, random.normal(size=n_classes))
    base = random.dirichlet(np.ones(n_classes))
    raw = np.vstack([random.dirichlet(np.ones(n_classes), 20), np.eye(n_classes), base])
    noise = random.normal(size=raw.shape)
    noise -= noise.mean(axis=1, keepdims=True)
    contributions = np.stack([raw - base - noise, noise, 0 * noise], axis=2)
    base_values, rescaled, scores = calibration.rescale(base, contributions, raw)
    np.testing.assert_allclose(base_values + rescaled.sum(axis=2), scores, atol=1e-12)
    assert np.array_equal(scores, calibration.apply(raw))
    assert not rescaled[..., 2].any()
    assert n_classes > 2 or (np.sign(rescaled) == np.sign(contributions)).all()


@pytest.mark.parametrize("coefficients", [[0, 0.1, 0.1], [1, 0, 0.1], [1, 0.1, 0.5], [1, 0.1]])
def test_a_stored_map_that_could_give_no_probabilities_is_refused(coefficients):
    arrays = ProbabilityMap(1.0, 0.1, 0.1, np.zeros(2)).arrays()
    assert ProbabilityMap.from_arrays(arrays, 2).smoothing == 0.1
    with pytest.raises(ModelFileError):
        ProbabilityMap.from_arrays(arrays | {"map_coefficients": np.array(coefficients, float)}, 2)
