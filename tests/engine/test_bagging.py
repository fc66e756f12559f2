import numpy as np
import pytest
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from ensembles.data import Data
from ensembles.methods.bagging import BaggingClassification, BaggingRegression
from ensembles.methods.random_forest import RandomForestClassification
from ensembles.methods.shared.out_of_bag import OutOfBagScores
from ensembles.methods.shared.training_scores import MemberOutputs, error_and_margin
from tests.engine import twins
from tests.engine.tables import KINDS, assert_close, for_all, seeds, table, train


@pytest.mark.parametrize(
    ("method", "n_classes"),
    [
        (BaggingRegression(n_estimators=5), 0),
        (BaggingClassification(n_estimators=5, max_depth=3), 2),
        (BaggingClassification(n_estimators=5, voting="hard", max_depth=3), 4),
        (RandomForestClassification(n_estimators=5, splitter="combinations"), 3),
        (RandomForestClassification(n_estimators=5, splitter="extra", max_samples=0.4), 3),
    ],
)
@for_all(3, seed=seeds)
def test_out_of_bag_figures_count_only_the_members_that_never_saw_a_row(method, n_classes, seed):
    data = table(seed, 120, n_classes, (*KINDS, "wide_levels"))
    model = train(method, data)
    sums, counts = np.zeros((120, model.n_outputs)), np.zeros((120, 1))
    for index, said in enumerate(model.each_member(data.X)):
        out = model.out_of_bag.votes[index] >= 0
        assert not method.row_weights(model, data, index)[out].any()
        sums[out], counts[out] = sums[out] + said[out], counts[out] + 1
        means, has_votes = sums / np.where(counts, counts, np.nan), counts[:, 0] > 0
        for name, predictions, rows in [
            ("error", said, out),
            ("validation_error", means, has_votes),
        ]:
            expected = twins.error(predictions[rows], data.y[rows], data.weight[rows])
            assert_close(model.history[name][index], expected)
        assert (model.out_of_bag.votes[index] == np.where(out, said.argmax(axis=1), -1)).all()
    assert_close(model.out_of_bag.predictions, means)
    assert_close(model.fitted, np.mean(list(model.each_member(data.X)), axis=0))


@for_all(4, seed=seeds)
def test_a_member_is_the_best_tree_for_its_replayed_sample(seed):
    data = table(seed, 80, 0)
    method = BaggingRegression(n_estimators=3, max_depth=2, random_state=seed)
    model = train(method, data)
    for tree in range(3):
        weight = method.row_weights(model, data, tree)
        cost, said = (
            twins.impurity(data, "squared_error", weight),
            model.predict_member(data.X, tree),
        )
        for *_, rows, right in twins.visits(model, data.X, tree, np.flatnonzero(weight)):
            if right is None:
                assert_close(said[rows], np.average(data.y[rows], weights=weight[rows]))
            else:
                assert_close(twins.gain(cost, rows, right), twins.best_gain(data, cost, rows))


@pytest.mark.parametrize(("max_samples", "n_draws"), [(None, 5000), (0.5, 2500), (700, 700)])
def test_samples_are_independent_draws_with_replacement(max_samples, n_draws):
    data = table(0, 5000, 0, ("ties",), weighted=False)
    method = BaggingRegression(n_estimators=2, max_samples=max_samples)
    model = train(method, data)
    counts = np.array([method.row_weights(model, data, index) for index in (0, 1)]) * n_draws
    assert_close(counts, counts.round())
    assert np.mean(counts == 0) == pytest.approx(np.exp(-n_draws / 5000), abs=0.015)
    assert abs(np.corrcoef(counts)[0, 1]) < 0.05


@for_all(seed=seeds, n_rows=st.sampled_from([1, 9, 1024, 2500]), n_classes=st.integers(3, 6))
def test_a_tied_tally_goes_to_the_first_class(seed, n_rows, n_classes):
    data, random = table(seed, n_rows, n_classes, ("ties",)), np.random.default_rng(seed)
    values = np.vstack([np.eye(n_classes), random.integers(3, size=(4, n_classes))])
    sums, expected = np.zeros((n_classes, n_rows)), np.zeros((n_rows, n_classes))
    for vote in (1.0, 2.0, 1.0):
        value_index = random.integers(len(values), size=n_rows, dtype=np.uint32)
        MemberOutputs(values, value_index, n_classes).add_to(sums, vote)
        expected += vote * values[value_index]
    is_own = np.eye(n_classes, dtype=bool)[data.y]
    leads = expected[is_own] - np.where(is_own, -np.inf, expected).max(axis=1)
    error, margin = error_and_margin(sums, data, data.weight)
    assert_close(error, twins.error(expected, data.y, data.weight))
    assert_close(margin, np.average(leads, weights=data.weight))


def test_the_tally_rounds_a_near_tie_as_the_model_does():
    votes = OutOfBagScores(Data.of([[0], [1]], [0, 0], 2), 100)
    for share in (0.5, 0.5, 0.5 + 2.0**-52):
        answers = MemberOutputs(np.array([[share]]), np.zeros(2, np.uint32))
        found = votes.count(answers, np.ones(2, np.uint8))
    assert found["train_error"] == votes.fitted().argmax(axis=1).mean()


@pytest.mark.parametrize(
    ("method", "n_classes", "weights"),
    [
        (RandomForestClassification(), 2, (99, 1)),
        (RandomForestClassification(class_weight={0: 99, 1: 1}), 2, (1, 1)),
        (BaggingClassification(max_samples=0.3), 2, (99, 1)),
        (BaggingRegression(), 0, (99, 1)),
    ],
)
def test_weights_move_the_predictions_of_full_trees(method, n_classes, weights):
    X, y = np.random.default_rng(0).random((4000, 2)), np.arange(2000) % 2
    model = train(method, Data.of(X[:2000], y, n_classes, weight=np.take(weights, y)))
    assert model.predict(X[2000:])[:, -1].mean() == pytest.approx(0.01, abs=0.004)
    out_of_bag = model.out_of_bag.predictions[:, -1]
    assert roc_auc_score(y, out_of_bag) == pytest.approx(0.5, abs=0.04)


def test_balanced_weights_make_a_rare_class_as_likely_as_a_common_one():
    X, y = np.random.default_rng(0).random((8000, 2)), np.arange(4000) % 40 == 0
    model = train(RandomForestClassification(class_weight="balanced"), Data.of(X[:4000], y, 2))
    assert model.predict(X[4000:])[:, 1].mean() == pytest.approx(0.5, abs=0.05)


def test_rates_weighted_by_exposure_average_to_the_overall_rate():
    random = np.random.default_rng(0)
    X, exposure = random.random((6000, 2)), random.uniform(0.02, 1, 3000)
    claims = random.poisson(0.3, 3000)  # so short exposures have high rates
    model = train(BaggingRegression(), Data.of(X[:3000], claims / exposure, 0, weight=exposure))
    overall = claims.sum() / exposure.sum()
    assert np.mean(claims / exposure) > 1.8 * overall
    assert model.predict(X[3000:]).mean() == pytest.approx(overall, rel=0.15)


def test_a_few_huge_weights_do_not_starve_the_trees_of_rows():
    data = table(0, 2000, 0, weighted=False).with_weights(np.append(np.ones(1997), [1e3, 1e6, 1e9]))
    method = BaggingRegression(n_estimators=1)
    assert np.mean(method.row_weights(train(method, data), data, 0) > 0) > 0.6


def test_a_model_that_records_no_thinning_replays_its_plain_bootstrap():
    data, method = table(0, 500, 0), BaggingRegression(n_estimators=1)
    model = train(method, data)
    del model.history["thinning_threshold"]
    counts = method.row_weights(model, data, 0) / data.weight
    counts /= counts[counts > 0].min()
    assert_close(counts, counts.round())
    assert counts.round().sum() == 500
