"""Voting and stacking."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import ensembles as e
from ensembles.errors import ParameterError

CLASSIFIERS = [
    ("bayes", GaussianNB()),
    ("near", KNeighborsClassifier()),
    ("tree", e.DecisionTreeClassifier(max_depth=1)),
]


class Latest(RegressorMixin, BaseEstimator):
    """Predicts how far a row lies beyond the last one that it saw."""

    def fit(self, X, y):
        self.last_ = X.max()
        return self

    def predict(self, X):
        return X[:, 0] - self.last_


class Keeper(Ridge):
    def fit(self, X, y):
        self.seen_ = X
        return super().fit(X, y)


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("weights", [None, [1, 2, 2.5]])
def test_votes_agree_with_scikit_learn(voting, weights):
    X, y = load_wine(return_X_y=True)
    ours = e.VotingClassifier(CLASSIFIERS, voting=voting, weights=weights).fit(X, y)
    theirs = ensemble.VotingClassifier(CLASSIFIERS, voting=voting, weights=weights).fit(X, y)
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    errors = [1 - member.score(X, y) for member in theirs.estimators_]
    assert ours.history_["error"] == pytest.approx(errors)
    assert ours.history_["train_error"] == pytest.approx([1 - s for s in ours.staged_score(X, y)])
    assert np.array_equal(ours.predict(X, rounds=1), ours.named_estimators_["bayes"].predict(X))


def test_a_vote_on_numbers_is_the_weighted_mean():
    X, y = load_diabetes(return_X_y=True)
    members = [("ridge", Ridge()), ("near", KNeighborsRegressor())]
    ours = e.VotingRegressor(members, weights=[1, 3]).fit(X, y)
    theirs = ensemble.VotingRegressor(members, weights=[1, 3]).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


def test_members_are_tuned_and_dropped_by_name():
    X, y = load_wine(return_X_y=True)
    vote = e.VotingClassifier(CLASSIFIERS, weights=[1, 2, 3]).set_params(near="drop")
    search = GridSearchCV(vote, {"tree__max_depth": np.arange(1, 3)}, cv=2).fit(X, y)
    depth = search.best_params_["tree__max_depth"]
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.best_estimator_.method_.estimators[1][1].max_depth == depth
    assert search.best_estimator_.history_["alpha"].tolist() == [1, 3]
    assert CLASSIFIERS[1][1] != "drop"


def test_the_stacker_does_not_trust_a_member_that_only_remembers():
    random = np.random.default_rng(0)
    X = random.normal(size=(1200, 5))
    y = X[:, 0] + random.normal(size=1200)
    members = [("memory", KNeighborsRegressor(1)), ("linear", e.LinearRegressor())]
    stack = e.StackingRegressor(members).fit(X[:600], y[:600])
    assert stack.score(X[600:], y[600:]) > 0.45
    assert stack.history_["error"][1] == pytest.approx(1, abs=0.1)
    alone = e.StackingRegressor(members[:1]).fit(X[:600], y[:600])
    np.testing.assert_allclose(stack.predict(X, rounds=1), alone.predict(X))


def test_with_time_the_stacker_learns_only_from_answers_about_the_future():
    time = np.random.default_rng(0).permutation(100)
    stack = e.StackingRegressor([("latest", Latest())], Keeper())
    seen = stack.fit(time[:, None], time, time=time).model_.finals[-1].estimator.seen_
    assert len(seen) == 50
    assert seen.min() > 0


def test_a_scikit_learn_splitter_gives_the_folds():
    X, y = load_diabetes(return_X_y=True)
    members, parts = [("ridge", Ridge()), ("near", KNeighborsRegressor())], KFold(3)
    ours = e.StackingRegressor(members, Ridge(), cv=parts).fit(X, y)
    theirs = ensemble.StackingRegressor(members, Ridge(), cv=parts).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


def test_passthrough_shows_the_final_estimator_the_columns_with_their_kinds():
    X = np.c_[np.arange(300) % 3]
    y = X[:, 0] == 1
    stack = e.StackingClassifier([("blind", e.LinearClassifier(C=1e-12))], categorical_features=[0])
    assert stack.fit(X, y).score(X, y) < 0.7
    assert stack.set_params(passthrough=True).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("cls", [e.VotingClassifier, e.StackingClassifier, e.OutputCodeClassifier])
def test_class_weight_reaches_the_members(cls):
    X, y = np.zeros((200, 1)), np.repeat(["no", "yes"], [150, 50])
    assert cls().fit(X, y).predict(X[:1]) == "no"
    assert cls(class_weight={"yes": 9}).fit(X, y).predict(X[:1]) == "yes"


@pytest.mark.parametrize(
    ("estimator", "complaint"),
    [
        (e.VotingClassifier(weights=[1, 2]), "weights has 2 values"),
        (e.VotingClassifier(weights=[0, 0, 0]), "weights"),
        (e.VotingClassifier([]), "estimators"),
        (e.VotingClassifier([GaussianNB()]), "estimators"),
        (e.VotingClassifier([("a", GaussianNB()), ("a", GaussianNB())]), "different names"),
        (e.VotingClassifier([("a", e.LinearClassifier(categorical_features=[0]))]), "ensemble"),
        (e.StackingClassifier(cv=1), "cv"),
        (
            e.StackingClassifier([("codes", e.OutputCodeClassifier(n_columns=9))]),
            r"estimators\[0\]",
        ),
    ],
)
def test_contradictions_are_named(estimator, complaint):
    with pytest.raises(ParameterError, match=complaint):
        estimator.fit(*load_wine(return_X_y=True))


def test_stacking_needs_two_groups():
    with pytest.raises(ParameterError, match="folds"):
        e.StackingRegressor().fit(np.eye(4), range(4), groups=["a"] * 4)
