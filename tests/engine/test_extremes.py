"""Tables and parameters at the edge of what the numbers can hold."""

import numpy as np
import pytest

import ensembles as e
from ensembles.data import Data
from ensembles.errors import EnsembleError
from ensembles.methods.adaboost import AdaBoostClassification
from ensembles.model import file
from ensembles.model.describe import describe_round
from ensembles.model.tree_text import Names
from ensembles.run import Run
from ensembles.trees.binning.binned_matrix import make_bins


def edges_of(values):
    edges = make_bins(values[:, None], np.zeros(1, bool)).binning.edges[0]
    return edges[np.isfinite(edges)]


def test_a_common_value_has_its_own_bin_and_starves_no_others():
    random = np.random.default_rng(0)
    values = random.normal(size=20_000) * (random.random(20_000) < 0.1)
    edges = edges_of(values)
    assert min((edges < 0).sum(), (edges > 0).sum()) > 100
    codes = np.searchsorted(edges, values)
    assert not values[codes == np.searchsorted(edges, 0)].any()


def test_a_far_outlier_does_not_hide_nearer_ones():
    values = np.r_[np.random.default_rng(0).random(20_000), np.full(10, 1000), 1e9]
    assert len(set(np.searchsorted(edges_of(values), [1, 1000, 1e9]))) == 3


@pytest.mark.parametrize("sign", [1, -1])
def test_no_bin_spans_much_of_a_long_tail(sign):
    values = np.random.default_rng(0).lognormal(size=50_000)
    codes = np.searchsorted(edges_of(sign * values), sign * values)
    in_tail = (values[codes == code] for code in np.unique(codes[values > 12]))  # the top 0.65%
    assert max(own.max() / own.min() for own in in_tail) < 1.1
    assert len(np.unique(codes[values < 10])) > 180


@pytest.mark.parametrize("sentinel", [1e20, 9.97e36])
def test_a_sentinel_target_does_not_blunt_the_other_splits(sentinel):
    X = np.random.default_rng(0).random((4000, 5))
    y = np.r_[sentinel, 3 * X[1:, 3] + X[1:, 4]]
    fitted = e.DecisionTreeRegressor(max_depth=10).fit(X, y).predict(X)
    assert np.median(np.abs(fitted - y)) < 0.05


def test_a_tree_over_many_levels_stays_small_and_says_what_it_does():
    X = (np.arange(24_000) % 8000)[:, None].astype(float)
    y = np.random.default_rng(0).normal(size=8000)[X[:, 0].astype(int)]
    model = e.DecisionTreeRegressor(categorical_features=[0]).fit(X, y).model_
    stored = file.dumps(model)
    assert len(stored) < 1_000_000
    assert np.array_equal(file.loads(stored)[0].predict(X)[:, 0], y)


def test_a_short_list_of_levels_is_scored_and_described_like_a_bit_set():
    X = np.arange(3000.0)[:, None]
    y = np.isin(X[:, 0], [7, 2048]).astype(int)
    tree = e.DecisionTreeClassifier(categorical_features=[0]).fit(X, y)
    assert np.array_equal(tree.predict(X), y)
    assert tree.predict([[7], [8], [np.nan]]).tolist() == [1, 0, 0]
    described = describe_round(tree.model_, 0, Names(["shop"], [None], [0, 1]))
    assert described["split"]["levels"] == [7, 2048]


@pytest.mark.parametrize(
    ("estimator", "y", "cause"),
    [
        (e.RandomForestRegressor(), [0, 1e160, 2, 3], "rescale"),
        (e.RandomForestRegressor(), [0, 1e-170, 0, 0], "rescale"),
        (e.GradientBoostingRegressor(loss="huber", learning_rate=1000), [0, 1, 2, 3], "rate"),
        (e.AdaBoostRegressor(n_estimators=50_000), [0, 1, 2, 3], "n_estimators"),
        (e.RandomForestClassifier(class_weight={0: 0}), [0, 1, 0, 1], "class_weight"),
    ],
)
def test_what_would_give_a_wrong_model_is_refused(estimator, y, cause):
    with pytest.raises(EnsembleError, match=cause):
        estimator.fit([[0], [1], [2], [3]], y)


@pytest.mark.parametrize(("y", "n_classes"), [([0, 2], 2), ([-1, 0], 2), ([0, np.nan], 0)])
def test_targets_that_kernels_cannot_index_or_add_are_refused(y, n_classes):
    with pytest.raises(EnsembleError):
        Data.of([[0], [1]], y, n_classes)


def noisy_classes(n_rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 3))
    return Data.of(X, X[:, 0] + random.normal(size=n_rows) > 0, 2)


@pytest.mark.parametrize("rate", [2.5, 5.0])
def test_weights_that_underflow_replay_as_they_were_used(rate):
    data = noisy_classes(200)
    method = AdaBoostClassification(learning_rate=rate, n_estimators=40).resolve(data)
    model = method.train(data, Run())
    for index, error in enumerate(model.history["error"]):
        wrong = model.predict_member(data.X, index).argmax(axis=1) != data.y
        assert method.row_weights(model, data, index)[wrong].sum() == pytest.approx(error, abs=1e-9)


def test_logitboost_stops_by_the_loss_of_the_probabilities_that_it_serves():
    X = np.arange(100.0)[:, None]
    data = Data.of(X, X[:, 0] >= 50, 2)
    own, validation = data.take(np.arange(0, 100, 2)), data.take(np.arange(5, 100, 10))
    method = AdaBoostClassification(variant="logit", n_estimators=30).resolve(own)
    model = method.train_with_validation(own, validation, Run())
    served = -np.log(model.predict(validation.X)[np.arange(10), validation.y]).mean()
    assert model.history["validation_loss"][-1] == pytest.approx(served)


def test_rows_with_equal_weighted_residuals_are_still_split():
    boost = e.GradientBoostingRegressor(n_estimators=1, learning_rate=1, l2_regularization=0)
    X, y = [[0], [1], [2]], [2, 1, -4]
    assert boost.fit(X, y, [1, 2, 1]).predict(X) == pytest.approx(y)
