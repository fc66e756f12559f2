"""Inputs that other libraries get wrong."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification, make_regression

import ensembles as e
from ensembles.errors import TrainingError
from ensembles.model import file

FEW = {"n_estimators": 10}
ROUGH = {"min_samples_leaf": 1}
NETWORKS = {"n_estimators": 2, "n_steps": 40, "width": 16}
VARIANTS = ["discrete", "real", "logit"]


def panel(forest, boosting, linear):
    return [("forest", forest(**FEW)), ("boosting", boosting(**FEW)), ("linear", linear())]


CLASSIFIER_PANEL = panel(e.RandomForestClassifier, e.GradientBoostingClassifier, e.LinearClassifier)
REGRESSOR_PANEL = panel(e.RandomForestRegressor, e.GradientBoostingRegressor, e.LinearRegressor)
CLASSIFIERS = [
    e.DecisionTreeClassifier(),
    *(e.AdaBoostClassifier(variant=variant, **FEW) for variant in VARIANTS),
    e.AdaBoostClassifier(sampling="resample", **FEW),
    e.AdaBoostClassifier(e.NaiveBayesClassifier(), n_estimators=3),
    e.BaggingClassifier(**FEW),
    e.BaggingClassifier(e.LinearClassifier(), n_estimators=3),
    *(
        e.RandomForestClassifier(splitter=splitter, **FEW)
        for splitter in ["inputs", "combinations", "top_k", "extra"]
    ),
    e.GradientBoostingClassifier(**FEW),
    e.OutputCodeClassifier(e.AdaBoostClassifier(**FEW)),
    e.OutputCodeClassifier(e.LinearClassifier(), code="one_vs_one"),
    e.VotingClassifier(CLASSIFIER_PANEL),
    e.StackingClassifier(CLASSIFIER_PANEL, cv=3),
    e.LinearClassifier(),
    e.NaiveBayesClassifier(),
    e.MLPClassifier(**NETWORKS, dropout=0.1),
]
REGRESSORS = [
    e.DecisionTreeRegressor(),
    e.AdaBoostRegressor(**FEW),
    e.AdaBoostRegressor(e.LinearRegressor(), n_estimators=3),
    e.BaggingRegressor(**FEW),
    e.RandomForestRegressor(**FEW),
    *(
        e.GradientBoostingRegressor(loss=loss, **FEW)
        for loss in ["squared_error", "absolute_error", "huber", "quantile"]
    ),
    e.VotingRegressor(REGRESSOR_PANEL),
    e.StackingRegressor(REGRESSOR_PANEL, cv=3),
    e.LinearRegressor(),
    e.MLPRegressor(**NETWORKS),
]
EXACT_LEARNERS = [
    e.DecisionTreeClassifier(),
    e.AdaBoostClassifier(),
    e.RandomForestClassifier(bootstrap=False, **FEW),
    e.GradientBoostingClassifier(**ROUGH),
]


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda one: type(one).__name__)


def column(*values):
    return np.array(values, float)[:, None]


def outputs(estimator, X):
    return getattr(estimator, "predict_proba", estimator.predict)(X)


def mixed_table(estimator, n_rows):
    """Numbers with missing values and a category, and three classes or a number to predict."""
    if hasattr(estimator, "predict_proba"):
        X, y = make_classification(n_rows, 6, n_informative=4, n_classes=3, random_state=0)
    else:
        X, y = make_regression(n_rows, 6, noise=5, random_state=0)
    X[:, 0] = np.digitize(X[:, 0], [-1, 0, 1])
    X[::7, :2] = np.nan
    return clone(estimator).set_params(categorical_features=[0]), X, y


@pytest.mark.parametrize("variant", VARIANTS)
def test_stumps_on_xor_fail_with_the_remedy(variant):
    with pytest.raises(TrainingError, match="deeper"):
        e.AdaBoostClassifier(variant=variant).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])


def test_a_perfect_first_learner_is_the_only_round():
    boost = e.AdaBoostClassifier().fit(column(0, 1, 2, 3), [0, 0, 1, 1])
    assert boost.estimator_errors_.tolist() == [0]
    assert 0 < boost.estimator_weights_.item() < np.inf


def test_a_perfect_later_learner_is_not_outvoted():
    X, y = column(*range(7)), [0, 1, 0, 0, 0, 1, 1]
    assert e.AdaBoostClassifier(max_depth=2).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("learning_rate", "first_weight"), [(23, 1), (1, 1e-300)])
def test_extreme_rates_and_weights_stay_finite(variant, learning_rate, first_weight):
    X, y = load_iris(return_X_y=True)
    weight = np.r_[first_weight, np.ones(149)]
    boost = e.AdaBoostClassifier(variant=variant, learning_rate=learning_rate).fit(X, y, weight)
    assert np.isfinite(boost.estimator_weights_).all()
    assert boost.feature_importances_.sum() == pytest.approx(1)
    assert boost.predict_proba(X).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("variant", VARIANTS)
def test_adaboost_probabilities_are_not_squashed(variant):
    X = np.repeat([0.0, 1.0], 1000)[:, None]
    y = np.repeat([1, 0, 1, 0], [990, 10, 10, 990])
    boost = e.AdaBoostClassifier(variant=variant).fit(X, y)
    assert boost.predict_proba(column(0, 1))[:, 1] == pytest.approx([0.99, 0.01], abs=0.005)


@each(
    [*EXACT_LEARNERS, e.LinearClassifier(), e.NaiveBayesClassifier(), e.MLPClassifier(**NETWORKS)]
)
def test_missing_values_pick_their_own_side(estimator):
    X, y = column(0, 1, np.nan, np.nan), [0, 0, 1, 1]
    assert clone(estimator).fit(X, y).predict(X).tolist() == y


@each(
    [*EXACT_LEARNERS, e.LinearClassifier(), e.NaiveBayesClassifier(), e.MLPClassifier(**NETWORKS)]
)
@pytest.mark.parametrize("pair", [(1700000000, 1700000001), (0, 1e-7), (-1e308, 1e308)])
def test_close_and_distant_values_are_separated(estimator, pair):
    X, y = column(*pair, *pair), [0, 1, 0, 1]
    assert clone(estimator).fit(X, y).predict(X).tolist() == y


@each(REGRESSORS)
def test_a_target_of_weight_zero_is_not_predicted(estimator):
    X = column(0, 1, 2, 3)
    fitted = clone(estimator).fit(X, [1, 1, 1, 99], [1, 1, 1, 0])
    assert fitted.predict(X) == pytest.approx(1)


@each(CLASSIFIERS + REGRESSORS)
def test_rows_of_weight_zero_change_nothing(estimator):
    estimator, X, y = mixed_table(estimator, 120)
    X[:20, 0], y[:20] = 9, 7  # a level and a class of their own
    weighted = clone(estimator).fit(X, y, np.arange(120) >= 20)
    assert np.array_equal(outputs(weighted, X), outputs(estimator.fit(X[20:], y[20:]), X))


def test_rows_never_out_of_bag_are_left_out_of_the_estimate():
    forest = e.RandomForestRegressor(n_estimators=3).fit(column(*range(30)), np.full(30, 100))
    assert np.isnan(forest.oob_prediction_).any()
    assert np.nanmin(forest.oob_prediction_) == pytest.approx(100)
    assert forest.history_["validation_error"][-1] == pytest.approx(0, abs=1e-9)


@each(CLASSIFIERS)
def test_a_class_with_one_row_has_its_column(estimator):
    X, y = load_iris(return_X_y=True)
    y[0] = 3
    fitted = clone(estimator).fit(X, y)
    probabilities = fitted.predict_proba(X)
    assert probabilities.shape == (150, 4)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(fitted.predict(X), probabilities.argmax(axis=1))


def test_labels_that_look_like_one_number_stay_apart():
    X, y = column(0, 1, 2), ["1", "01", "2"]
    assert e.DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y


@each([*EXACT_LEARNERS, e.LinearClassifier(), e.NaiveBayesClassifier()])
def test_a_category_of_a_thousand_levels_is_learned(estimator):
    random = np.random.default_rng(0)
    levels = random.permutation(np.arange(10_000) % 1000)
    X, y = pd.DataFrame({"shop": [f"s{level}" for level in levels]}), random.random(1000) < 0.5
    fitted = clone(estimator).fit(X[:8000], y[levels[:8000]])
    assert fitted.score(X[8000:], y[levels[8000:]]) > 0.99


def test_a_noisy_category_does_not_flatter_the_out_of_bag_score():
    random = np.random.default_rng(0)
    X, y = random.integers(1000, size=(5000, 1)), random.integers(2, size=5000)
    forest = e.RandomForestClassifier(n_estimators=30, categorical_features=[0]).fit(X, y)
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.03)


def test_the_stacker_sees_chance_level_on_duplicated_rows_in_groups():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(400), 4)
    X, y = random.normal(size=(400, 4))[groups], random.integers(2, size=400)[groups]
    stack = e.StackingClassifier([("forest", e.RandomForestClassifier(**FEW))])
    assert stack.fit(X, y).history_["error"][0] < 0.1
    assert stack.fit(X, y, groups=groups).history_["error"][0] == pytest.approx(0.5, abs=0.08)
    assert np.abs(stack.predict_proba(X) - 0.5).max() < 0.25


@each(CLASSIFIERS + REGRESSORS)
def test_threads_do_not_change_the_model(estimator):
    estimator, X, y = mixed_table(estimator, 3000)
    files = {file.dumps(estimator.set_params(n_jobs=n).fit(X, y).model_) for n in (1, 2, 7)}
    assert len(files) == 1


@each(CLASSIFIERS + REGRESSORS)
def test_a_row_has_one_answer_alone_in_a_batch_in_stages_and_from_a_file(estimator):
    estimator, X, y = mixed_table(estimator, 600)
    model = estimator.fit(X, y).model_
    batch = model.predict(X)
    assert np.array_equal(np.vstack([model.predict(row[None]) for row in X[:30]]), batch[:30])
    assert np.array_equal(model.predict(np.asfortranarray(X), n_threads=3), batch)
    assert np.array_equal(file.loads(file.dumps(model))[0].predict(X), batch)
    stages = list(model.staged(X))
    assert len(stages) == model.n_rounds
    for rounds, stage in enumerate(stages, 1):
        np.testing.assert_allclose(stage, model.predict(X, rounds), atol=1e-9)


@pytest.mark.parametrize(
    "estimator",
    [
        e.GradientBoostingRegressor(**FEW),
        e.GradientBoostingRegressor(splitter="combinations", early_stopping=True, **FEW),
        e.GradientBoostingRegressor(loss="poisson", exposure=0, **FEW),
        e.LinearRegressor(),
    ],
)
def test_float32_gives_the_model_of_the_same_numbers_as_float64(estimator):
    X = np.random.default_rng(0).lognormal(size=(400, 3)).astype(np.float32)
    X[::7, 2], y = np.nan, X[:, 1].astype(float)
    narrow, wide = (clone(estimator).fit(rows, y) for rows in (X, X.astype(float)))
    assert np.array_equal(narrow.predict(X), wide.predict(X))
    X[0, 1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        clone(estimator).fit(X, y)
