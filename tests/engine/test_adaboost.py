"""Each variant against its paper's loop, which multiplies and normalises weights round by round."""

import numpy as np
import pytest
from hypothesis import strategies as st

from ensembles.data import Data
from ensembles.methods.adaboost import AdaBoostClassification
from ensembles.methods.adaboost_r2 import AdaBoostRegression
from ensembles.methods.tree import TreeClassification
from tests.engine import twins
from tests.engine.tables import NUMBERS, assert_close, for_all, seeds, table, train

rates = st.sampled_from([1.0, 0.3, 1.4])
samplings = st.sampled_from(["reweight", "resample"])


def shares(weight):
    return weight / weight.sum()


def assert_discrete_rounds(method, data):
    """Freund and Schapire 1997, with the term of Zhu et al. 2009 for more than two classes."""
    model, rate, n_classes = train(method, data), method.learning_rate, data.n_classes
    history, weight = model.history, shares(data.weight)
    votes, bound = np.zeros((data.n_rows, n_classes)), 1.0 if n_classes == 2 else np.nan
    for index in range(model.n_rounds):
        if history["reset"][index]:
            weight, bound = shares(data.weight), np.nan
        assert_close(method.row_weights(model, data, index), weight)
        said = model.predict_member(data.X, index).argmax(axis=1)
        error = weight[said != data.y].sum()
        assert error < 1 - 1 / n_classes
        alpha = rate * (np.log((1 - error) / error) + np.log(n_classes - 1)) / 2
        weight = weight * np.exp(np.where(said != data.y, alpha, -alpha))
        weight, bound = shares(weight), bound * weight.sum()
        votes[np.arange(data.n_rows), said] += alpha
        found = [history[name][index] for name in ("error", "alpha", "error_bound")]
        assert_close(found, [error, alpha, bound])
    first, second = np.sort(votes)[:, :-3:-1].T
    is_clear = first - second > 1e-9
    assert (model.predict(data.X).argmax(axis=1) == votes.argmax(axis=1))[is_clear].all()
    return model


@pytest.mark.parametrize("n_classes", [2, 3, 6])
@for_all(6, seed=seeds, rate=rates, sampling=samplings)
def test_discrete_rounds_follow_the_paper(n_classes, seed, rate, sampling):
    method = AdaBoostClassification(
        n_estimators=10, max_depth=2, learning_rate=rate, sampling=sampling
    )
    assert_discrete_rounds(method, table(seed, 150, n_classes))


def test_a_failed_resample_resets_the_weights_and_ends_the_bound():
    method = AdaBoostClassification(n_estimators=40, sampling="resample")
    model = assert_discrete_rounds(method, table(0, 40, 2, ("ties", "ties")))
    assert model.history["reset"].any()
    assert model.n_rounds == 40


@pytest.mark.parametrize("variant", ["discrete", "real"])
@for_all(3, seed=seeds, n_classes=st.sampled_from([2, 4]))
def test_each_stump_is_the_best_under_its_rounds_weights(variant, seed, n_classes):
    data, rows = table(seed, 80, n_classes, NUMBERS), np.arange(80)
    method = AdaBoostClassification(n_estimators=6, max_depth=1, variant=variant)
    model = train(method, data)
    for index, root in enumerate(model.trees.roots[:-1]):
        cost = twins.impurity(data, "gini", method.row_weights(model, data, index))
        gain = twins.gain(cost, rows, twins.goes_right(model, root, data.X))
        assert_close(gain, twins.best_gain(data, cost, rows))


@for_all(8, seed=seeds)
def test_the_training_error_stays_under_both_classic_bounds(seed):
    history = train(AdaBoostClassification(n_estimators=40), table(seed, 100, 2)).history
    errors = history["error"]
    assert_close(history["error_bound"], np.cumprod(2 * np.sqrt(errors * (1 - errors))))
    assert_close(history["exponential_bound"], np.exp(-2 * np.cumsum((0.5 - errors) ** 2)))
    assert (history["train_error"] <= history["error_bound"]).all()


@pytest.mark.parametrize("params", [{"learning_rate": 0.5}, {"variant": "real"}])
def test_the_exponential_bound_is_given_only_where_it_holds(params):
    history = train(AdaBoostClassification(n_estimators=3, **params), table(0, 100, 2)).history
    assert np.isnan(history["exponential_bound"]).all()


@pytest.mark.parametrize("n_classes", [2, 4])
@for_all(6, seed=seeds, rate=rates)
def test_real_rounds_follow_samme_r(n_classes, seed, rate):
    data = table(seed, 150, n_classes)
    method = AdaBoostClassification(n_estimators=6, max_depth=2, variant="real", learning_rate=rate)
    model, weight, bound = train(method, data), shares(data.weight), 1.0
    codes = np.where(np.eye(n_classes)[data.y], 1, -1 / (n_classes - 1))
    scores = np.zeros_like(codes)
    for index in range(model.n_rounds):
        logs = np.empty_like(codes)
        for *_, rows, right in twins.visits(model, data.X, index):
            if right is None:
                own = shares(np.bincount(data.y[rows], weight[rows], n_classes))
                logs[rows] = np.log(np.maximum(own, 1e-4))
        weight = weight * np.exp(-rate * (n_classes - 1) / n_classes * (codes * logs).sum(axis=1))
        weight, bound, scores = shares(weight), bound * weight.sum(), scores + rate * logs
        assert_close(method.row_weights(model, data, index + 1), weight)
        assert_close(model.history["error_bound"][index], bound if n_classes == 2 else np.nan)
    assert_close(model.predict(data.X), twins.probabilities(scores * model.factors[-1]))


@for_all(6, seed=seeds, rate=rates)
def test_logit_rounds_fit_the_working_response(seed, rate):
    data = table(seed, 150, 2)
    method = AdaBoostClassification(n_estimators=6, variant="logit", learning_rate=rate)
    model, scores = train(method, data), np.zeros((150, 1))
    for index in range(model.n_rounds):
        chances = twins.probabilities(scores)[:, 1]
        weight = data.weight * chances * (1 - chances)
        response = (data.y - chances) / (chances * (1 - chances))
        assert_close(method.row_weights(model, data, index), shares(weight))
        for *_, rows, right in twins.visits(model, data.X, index):
            if right is None:
                scores[rows] += rate * np.average(response[rows], weights=weight[rows]).clip(-4, 4)
    assert_close(model.predict(data.X), twins.probabilities(scores * model.factors[-1]))


R2_LOSSES = {"linear": lambda x: x, "square": np.square, "exponential": lambda x: 1 - np.exp(-x)}


@pytest.mark.parametrize("loss", R2_LOSSES)
@for_all(5, seed=seeds, rate=rates, sampling=samplings)
def test_regression_rounds_follow_drucker(loss, seed, rate, sampling):
    data = table(seed, 120, 0)
    method = AdaBoostRegression(
        n_estimators=12, max_depth=3, loss=loss, learning_rate=rate, sampling=sampling
    )
    model, weight = train(method, data), shares(data.weight)
    for index in range(model.n_rounds):
        weight = shares(data.weight) if model.history["reset"][index] else weight
        assert_close(method.row_weights(model, data, index), weight)
        misses = np.abs(model.predict_member(data.X, index)[:, 0] - data.y)
        losses = R2_LOSSES[loss](misses / misses.max())
        error = weight @ losses
        assert error < 0.5
        beta = error / (1 - error)
        weight = shares(weight * beta ** (rate * (1 - losses)))
        assert_close(model.history["error"][index], error)
        assert_close(model.votes[index], rate * np.log(1 / beta))


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("rows", [slice(7, 40), slice(500, 600), np.array([90, 3, 41])])
def test_some_rows_weigh_what_they_do_among_all(rows, early_stopping):
    data = table(0, 120, 0)
    method = AdaBoostRegression(n_estimators=6, max_depth=3, early_stopping=early_stopping)
    model = train(method, data)
    for rounds in (0, 1, model.n_rounds):
        whole = method.row_weights(model, data, rounds)
        assert whole.sum() == pytest.approx(1, abs=1e-12)
        assert_close(method.row_weights(model, data, rounds, rows), whole[rows])


def test_a_reweighted_round_no_better_than_chance_ends_training_before_it():
    model = train(AdaBoostClassification(), Data.of(np.zeros((4, 1)), [0, 0, 0, 1], 2))
    assert model.history["error"].tolist() == [0.25]


def test_training_stops_at_the_first_round_that_meets_the_target_error():
    errors = train(AdaBoostClassification(target_error=0.1), table(0, 100, 2)).history[
        "train_error"
    ]
    assert errors[-1] <= 0.1 < errors[:-1].min()


def test_a_tree_given_as_the_estimator_boosts_like_the_built_in_one():
    data = table(0, 150, 3)
    # Class weights of 1 change nothing but keep the tree on the path of any other learner.
    tree = TreeClassification(max_depth=2, class_weight={0: 1.0})
    given = train(AdaBoostClassification(tree, n_estimators=6), data)
    built_in = train(AdaBoostClassification(max_depth=2, n_estimators=6), data)
    assert given.kind != built_in.kind
    assert_close(given.predict(data.X), built_in.predict(data.X))


@pytest.mark.parametrize("depth", [2, 3, 4])
@pytest.mark.parametrize("n_classes", [6, 7, 8, 10, 11, 14, 16])
def test_equal_classes_along_one_column_are_all_learned(n_classes, depth):
    y = np.repeat(np.arange(n_classes), 20)
    data = Data.of(y[:, None], y, n_classes)
    model = train(AdaBoostClassification(max_depth=depth), data)
    assert (model.predict(data.X).argmax(axis=1) == y).all()
