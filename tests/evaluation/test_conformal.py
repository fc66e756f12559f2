"""Intervals and sets cover their share of new rows, whatever the target's shape."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import ensembles
from ensembles.data import Data
from ensembles.errors import EnsembleError, ModelFileError, ParameterError
from ensembles.evaluation.conformal import fit_conformal
from ensembles.evaluation.training import train
from ensembles.evaluation.validation import Estimate
from ensembles.model.conformal import Intervals
from ensembles.run import Run

TARGETS = {
    "skewed": lambda random, mean: mean * random.lognormal(-0.5, 1, len(mean)),
    "counts": lambda random, mean: random.poisson(mean).astype(float),
    "heavy tails": lambda random, mean: mean + mean * random.standard_t(2, len(mean)),
    "tiny": lambda random, mean: 1e-80 * random.normal(mean, mean),
    "huge": lambda random, mean: 1e80 * random.normal(mean, mean),
}


def rows_of(kind, n_rows, seed):
    """[risk, noise, exposure], the targets, and their true means as predictions."""
    random = np.random.default_rng(seed)
    X = random.uniform([0, 0, 0.2], [1, 1, 3], (n_rows, 3))
    mean = X[:, 2] * np.exp(2 * X[:, 0])
    unit = {"tiny": 1e-80, "huge": 1e80}.get(kind, 1)
    return X, TARGETS[kind](random, mean), unit * mean[:, None]


def fitted(X, y, predictions, n_classes=0, **roles):
    estimate = Estimate("holdout", np.arange(len(y)), predictions)
    return fit_conformal(estimate, Data.of(X, y, n_classes, **roles), Run())


def covered(intervals, X, y, predictions, coverage=0.9):
    low, high = intervals.predict(X, predictions, coverage).T
    assert (low <= predictions[:, 0]).all() and (predictions[:, 0] <= high).all()
    return ((low <= y) & (y <= high))[np.argsort(high - low)]


@pytest.mark.parametrize("kind", TARGETS)
def test_intervals_cover_each_fifth_and_are_nested(kind):
    intervals, (X, y, predictions) = fitted(*rows_of(kind, 4000, 0)), rows_of(kind, 20_000, 1)
    for coverage in (0.5, 0.9, 0.99):
        share = covered(intervals, X, y, predictions, coverage).mean()
        assert share == pytest.approx(coverage, abs=0.07 * (coverage * (1 - coverage)) ** 0.5)
    assert min(map(np.mean, np.split(covered(intervals, X, y, predictions), 5))) >= 0.85
    by_level = [intervals.predict(X[:99], predictions[:99], at / 1000) for at in range(1, 1000, 7)]
    assert (np.diff(by_level, axis=0) * [-1, 1] >= 0).all()
    assert (np.min(by_level) >= 0) == (kind in ("skewed", "counts"))


def test_rare_claims_keep_0_inside_and_intervals_grow_with_the_exposure():
    X, _, means = rows_of("counts", 4000, 0)
    y = np.random.default_rng(0).poisson(means[:, 0] / 30)
    trained = train("gradient_boosting", {"loss": "poisson"}, Data.of(X, y, 0, exposure_column=2))
    new = np.array([[0.9, 0.5, years] for years in (0.5, 3, 30)])
    low, high = trained.conformal.predict(new, trained.predict(new), 0.95).T
    assert not low[:2].any() and (np.diff(high) > 0).all()


def test_few_rows_cover_on_average():
    fresh = rows_of("skewed", 2000, 99)
    shares = [covered(fitted(*rows_of("skewed", 30, seed)), *fresh).mean() for seed in range(99)]
    assert 0.885 <= np.mean(shares) <= 0.93


def test_rows_count_by_their_weight():
    random = np.random.default_rng(0)
    is_heavy, nothing = np.arange(4000) % 10 == 0, np.zeros((4000, 1))
    y = random.normal(size=4000) * np.where(is_heavy, 10, 1)
    intervals = fitted(nothing, y, nothing, weight=np.where(is_heavy, 1000, 1))
    assert intervals.predict(nothing, nothing, 0.9)[0] == pytest.approx([-16.4, 16.4], rel=0.15)


def test_a_perfect_model_has_intervals_of_no_width():
    X, y = np.zeros((500, 1)), np.arange(500.0)
    assert not np.ptp(fitted(X, y, y[:, None]).predict(X, y[:, None], 0.9), axis=1).any()


def test_a_wide_table_keeps_the_column_that_tells_the_size():
    random = np.random.default_rng(0)
    X, zeros = random.normal(size=(1000, 300)), np.zeros((1000, 1))
    intervals = fitted(X, random.normal(size=1000) * np.exp(X[:, 250]), zeros)
    widths = np.ptp(intervals.predict(X, zeros, 0.9), axis=1)
    assert widths[X[:, 250] > 1].mean() > 3 * widths[X[:, 250] < -1].mean()


def test_a_set_has_every_class_where_rows_are_too_few():
    probabilities = np.tile([0.8, 0.15, 0.05], (5, 1))
    sets = fitted(np.zeros((5, 1)), np.array([0, 0, 0, 0, 1]), probabilities, 3)
    assert [sets.predict(None, probabilities, at)[0].sum() for at in (0.5, 0.8, 0.9)] == [1, 2, 3]


@pytest.mark.parametrize(
    "damage",
    [
        {"scale_columns": np.array([0, 1, 3])},
        {"scale_columns": np.array([0])},
        {"scale_terms": np.array([1.0, 0.0, 1.0])},
        {"coverages": np.empty(0)},
        {"knots": np.zeros(9)},
    ],
)
def test_damaged_intervals_are_refused(damage):
    parts = fitted(*rows_of("skewed", 300, 0)).parts()
    Intervals.from_parts(parts, 3)
    with pytest.raises(ModelFileError):
        Intervals.from_parts(parts._replace(arrays=parts.arrays | damage), 3)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_an_estimator_learns_intervals_from_further_rows(container, tmp_path):
    seen, unseen, (X, y, _) = (rows_of("skewed", 2000, seed) for seed in range(3))
    model = ensembles.GradientBoostingRegressor(n_estimators=20).fit(*seen[:2])
    before = model.predict(X)
    with pytest.raises(ParameterError, match="conformalize"):
        model.predict_interval(X)
    bounds = model.conformalize(container(unseen[0]), unseen[1]).predict_interval(container(X), 0.8)
    assert np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1])) == pytest.approx(0.8, abs=0.03)
    np.testing.assert_array_equal(model.predict(X), before)
    ensembles.save(model, tmp_path / "model")
    np.testing.assert_array_equal(
        ensembles.load(tmp_path / "model").predict_interval(X, 0.8), bounds
    )
    with pytest.raises(ParameterError, match="conformalize"):
        model.fit(X, y).predict_interval(X)


def test_an_estimator_learns_sets_of_its_own_labels():
    X, counts, _ = rows_of("counts", 6000, 0)
    y = np.array(["none", "few", "many"])[np.digitize(counts, [1, 5])]
    model = ensembles.RandomForestClassifier(n_estimators=30, max_depth=5).fit(X[:2000], y[:2000])
    sets = model.conformalize(X[2000:4000], y[2000:4000]).predict_set(X[4000:])
    assert np.mean(list(map(list.__contains__, sets, y[4000:]))) == pytest.approx(0.9, abs=0.025)
    with pytest.raises(EnsembleError, match="other"):
        model.conformalize(X[:2], ["few", "other"])


@pytest.mark.parametrize("alpha", [0.05, 0.99])
def test_a_quantile_of_a_strong_signal_covers_its_share_of_new_rows(alpha):
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 5))
    y = X @ [5, 4, 3, 2, 1] + random.normal(0, 0.3, 12_000)
    params, data = {"loss": "quantile", "alpha": alpha}, Data.of(X[:2000], y[:2000], 0)
    trained = train("gradient_boosting", params | {"n_estimators": 150}, data)
    coverage = np.mean(y[2000:] <= trained.predict(X[2000:])[:, 0])
    assert coverage == pytest.approx(alpha, abs=0.1 * (alpha * (1 - alpha)) ** 0.5)
    assert trained.metrics["coverage"] == pytest.approx(alpha, abs=0.002)
