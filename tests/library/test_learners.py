"""Linear and naive Bayes learners against scikit-learn, and its estimators as members."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, load_wine
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import ensembles as e
from ensembles.errors import ModelFileError, ParameterError
from ensembles.model import file


@pytest.mark.parametrize("n_levels", [3, 60])  # a dense and a sparse matrix
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_linear_learners_equal_scikit_learn_on_prepared_columns(n_classes, n_levels):
    random = np.random.default_rng(0)
    X = np.c_[random.normal(50, 9, (600, 2)), np.arange(600) % n_levels]
    y = X[:, 0] + 5 * (X[:, 2] % 2) + random.normal(0, 5, 600)
    X[::5, 1] = np.nan
    weight = random.uniform(0.1, 2, 600)
    weight /= weight.mean()
    numbers = StandardScaler().fit_transform(X[:, :2], sample_weight=weight)
    prepared = np.c_[np.nan_to_num(numbers), np.isnan(X[:, 1]), X[:, 2:] == np.arange(n_levels)]
    if n_classes:
        y = np.digitize(y, [50, 58][: n_classes - 1])
        ours = e.LinearClassifier(categorical_features=[2]).fit(X, y, weight).predict_proba(X)
        theirs = LogisticRegression().fit(prepared, y, weight).predict_proba(prepared)
    else:
        ours = e.LinearRegressor(categorical_features=[2]).fit(X, y, weight).predict(X)
        theirs = Ridge().fit(prepared, y, weight).predict(prepared)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_naive_bayes_equals_scikit_learn_on_numbers_and_on_categories():
    X, y = load_iris(return_X_y=True)
    weight = np.tile([0.5, 1.5], 75)
    ours = e.NaiveBayesClassifier().fit(X, y, weight)
    theirs = GaussianNB().fit(X, y, weight)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    without = GaussianNB().fit(X[:, 1:], y, weight).predict_proba(X[:, 1:])
    np.testing.assert_allclose(ours.predict_proba(X * [np.nan, 1, 1, 1]), without, atol=1e-6)

    codes = (X - X.min(axis=0)).astype(int)
    ours = e.NaiveBayesClassifier(categorical_features=range(4)).fit(codes, y, weight)
    theirs = CategoricalNB().fit(codes, y, weight)
    np.testing.assert_allclose(ours.predict_proba(codes), theirs.predict_proba(codes), atol=1e-9)


@pytest.mark.parametrize("learner", [e.LinearClassifier(), e.NaiveBayesClassifier()])
def test_empty_constant_and_far_columns_give_probabilities(learner):
    X = np.c_[np.full(9, np.nan), np.full(9, 0.1), np.full(9, np.nan)]
    learner.set_params(categorical_features=[2]).fit(X, [0, 0, 1] * 3)
    assert learner.predict_proba([[1e300, -1e300, 4]])[0] == pytest.approx([2 / 3, 1 / 3], abs=1e-3)


@pytest.mark.parametrize(
    "learner",
    [
        GaussianNB(),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),  # takes no weights
        make_pipeline(StandardScaler(), SVC()),  # gives no probabilities
    ],
)
@pytest.mark.parametrize(
    "around",
    [
        lambda learner: e.AdaBoostClassifier(learner, n_estimators=4),
        lambda learner: e.BaggingClassifier(learner, n_estimators=4),
        lambda learner: e.OutputCodeClassifier(learner),
        lambda learner: e.VotingClassifier([("one", learner)]),
        lambda learner: e.StackingClassifier([("one", learner)], learner, cv=2),
    ],
)
def test_any_scikit_learn_classifier_can_be_the_learner(around, learner):
    X, y = load_wine(return_X_y=True)
    y = np.array(["red", "pink", "white"])[y]
    fitted = around(learner).fit(X[::2], y[::2])
    assert fitted.score(X[1::2], y[1::2]) > 0.85
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), fitted.predict(X))
    assert not hasattr(learner, "classes_")


@pytest.mark.parametrize("around", [e.AdaBoostRegressor, e.BaggingRegressor])
def test_any_scikit_learn_regressor_can_be_the_learner(around):
    X = np.arange(40.0)[:, None]
    fitted = around(LinearRegression(), n_estimators=5).fit(X, 2 * X[:, 0] + np.tile([0, 0.1], 20))
    assert fitted.predict([[100]]) == pytest.approx(200, abs=0.5)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_pipeline_gets_the_data_frame_with_its_names_and_levels(frame):
    X = frame({"size": [1.0, 2, np.nan, 4] * 5, "plan": ["a", "b", "c", "b"] * 5})
    y = [0, 1, 0, 1] * 5
    columns = make_column_transformer((SimpleImputer(), ["size"]), (OneHotEncoder(), ["plan"]))
    pipeline = make_pipeline(columns, LogisticRegression())
    vote = e.VotingClassifier([("pipeline", pipeline)]).fit(X, y)
    np.testing.assert_allclose(vote.predict_proba(X), pipeline.fit(X, y).predict_proba(X))


def test_unseeded_learners_repeat_and_differ_from_member_to_member():
    X, y = load_wine(return_X_y=True)
    learner = DecisionTreeClassifier(max_depth=2, splitter="random")
    bag = e.BaggingClassifier(learner, n_estimators=4, bootstrap=False)
    assert np.array_equal(bag.fit(X, y).predict_proba(X), bag.fit(X, y).predict_proba(X))
    assert len({member.predict_proba(X).tobytes() for member in bag.estimators_}) == 4


def test_a_foreign_member_is_never_written_to_a_model_file():
    vote = e.VotingClassifier([("bayes", GaussianNB())]).fit(*load_iris(return_X_y=True))
    with pytest.raises(ModelFileError, match="pickle the fitted estimator"):
        file.dumps(vote.model_)


@pytest.mark.parametrize("learner", [Ridge(), e.LinearRegressor(), GaussianNB, "tree"])
def test_a_learner_of_the_wrong_kind_is_refused(learner):
    with pytest.raises(ParameterError, match="give a scikit-learn classifier"):
        e.BaggingClassifier(learner).fit(*load_iris(return_X_y=True))
