"""The networks' gradient, their scoring against a plain twin, and what they learn."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1

import ensembles as e
from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.methods.mlp import MLPClassification, MLPRegression, _Training
from ensembles.model.networks import split_layers
from ensembles.run import Run

SMALL = {"n_estimators": 1, "width": 16}


def mixed(n_classes):
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=(200, 2)), random.integers(60, size=200)])
    X[random.random(X.shape) < 0.1] = np.nan
    y = random.integers(n_classes, size=200) if n_classes else random.normal(5, 3, 200)
    return Data.of(X, y, n_classes, [False, False, True], random.uniform(1, 3, 200))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_gradient_is_the_slope_of_the_loss(n_classes):
    data = mixed(n_classes)
    training = _Training((MLPClassification if n_classes else MLPRegression)(width=8), data, 0)
    trainer, examples = training.trainer, training.examples(data)
    training.advance(30, Run())
    trainer.compute_gradient(examples)
    gradient, step = trainer._gradient, 1e-3
    for name in ("coefficients", "scales", "weights"):
        size, losses = np.linalg.norm(getattr(gradient, name)), []
        for sign in (1, -1):
            trainer._average.all[:] = trainer._current.all
            getattr(trainer._average, name)[:] += sign * step * getattr(gradient, name) / size
            losses.append(trainer.loss(examples) * (1 if n_classes else 0.5))
        assert (losses[0] - losses[1]) / (2 * step) == pytest.approx(size, rel=0.03)


def test_scoring_agrees_with_a_plain_twin():
    data = mixed(0)
    model = MLPRegression(n_estimators=2, n_steps=20, n_layers=3, width=5).train(data, Run())
    X, scores = np.vstack([data.X, [[-1e308, 50, 999]]]), []
    for tables, weights in zip(model.embeddings, model.weights, strict=True):
        columns = []
        for values, knots, is_category, table in zip(X.T, *model.knots, tables, strict=True):
            is_known = np.isin(values, knots) if is_category else ~np.isnan(values)
            columns += [np.where(is_known, np.interp(values, knots, t[1:]), t[0]) for t in table.T]
        values = np.transpose(columns)
        for at, layer in enumerate(split_layers(weights, model.sizes)):
            values = (values.clip(0) if at else values) @ layer[:-1] + layer[-1]
        scores.append(values * model.target_scale + model.target_center)
    np.testing.assert_allclose(model.predict(X), np.mean(scores, axis=0))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_history_comes_from_the_models_own_predictions(n_classes):
    data, kind = mixed(n_classes), MLPClassification if n_classes else MLPRegression
    model = kind(n_estimators=2, n_steps=20, width=5).train(data, Run())
    np.testing.assert_allclose(model.fitted, model.predict(data.X), atol=1e-4)


def test_a_smooth_function_is_learned_better_than_by_trees():
    X, y = make_friedman1(1500, noise=0.5, random_state=0)
    network, trees = (
        np.std(one.fit(X[:500], y[:500]).predict(X[500:]) - y[500:])
        for one in (e.MLPRegressor(n_steps=400, **SMALL), e.GradientBoostingRegressor())
    )
    assert network < 0.7 * trees


def test_early_stopping_keeps_noise_at_chance():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(400, 10)), random.integers(2, size=400)
    assert e.MLPClassifier(n_estimators=2).fit(X, y).predict_proba(X[:, ::-1]).std() < 0.1


def test_weights_count():
    X, y = np.zeros((40, 1)), np.arange(40) % 2
    fitted = e.MLPClassifier(**SMALL).fit(X, y, 1 + 3 * y)
    assert fitted.predict_proba(X[:1])[0] == pytest.approx([0.2, 0.8], abs=0.03)


def test_training_can_be_cancelled_between_steps():
    def cancel():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        MLPRegression(n_steps=100_000).train(mixed(0), Run(checkpoint=cancel))


def test_too_many_columns_are_refused():
    with pytest.raises(ParameterError, match="up to 5,000 columns"):
        MLPRegression().resolve(Data.of(np.zeros((2, 5001)), [0, 1], 0))
