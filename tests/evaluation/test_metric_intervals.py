"""A metric's 95% interval holds its true value in about 95% of samples."""

import numpy as np
import pytest
from scipy.stats import binomtest

from ensembles.data import Data
from ensembles.evaluation.metric_intervals import Sampling, metric_intervals, moved_share_interval
from ensembles.evaluation.metrics import Scored, loss, summarise
from ensembles.evaluation.training import train
from ensembles.objective import Objective


def sample(kind, n_rows, seed):
    random = np.random.default_rng(seed)
    signal, weight = random.normal(size=(n_rows, 1)), random.exponential(size=n_rows)
    if kind == "classes":
        chance = 1 / (1 + np.exp(1 - 2 * signal))
        y = (random.random(n_rows) < chance[:, 0]).astype(int)
        return Scored(y, np.hstack([1 - chance, chance]), weight)
    if kind == "counts":
        return Scored(
            random.poisson(np.exp(signal[:, 0] / 2)), np.exp(signal / 2), weight, Objective(power=1)
        )
    return Scored(signal[:, 0] + random.normal(size=n_rows), signal + 1, weight, Objective(0.8))


@pytest.mark.parametrize("copies", [1, 10])
@pytest.mark.parametrize("kind", ["classes", "counts", "quantile"])
def test_intervals_hold_the_true_metrics_under_weights_and_groups(kind, copies):
    truth, group = summarise(sample(kind, 300_000, 999)), np.arange(300).repeat(copies)
    sampling = Sampling(group if copies > 1 else None)
    found = [
        metric_intervals(sample(kind, 300, seed).take(group), None, sampling) for seed in range(200)
    ]
    for name, value in truth.items():
        assert 0.9 <= np.mean([one[name][0] <= value <= one[name][1] for one in found]) < 1, name


def test_under_time_an_interval_holds_the_next_period():
    holds, time = {"time": [], "none": []}, np.arange(2000.0)
    for seed in range(100):
        random = np.random.default_rng(seed)
        errors = random.normal(size=2250) * random.lognormal(0, 0.3, 9).repeat(250)
        past = Scored(errors[:2000], np.zeros((2000, 1)), np.ones(2000))
        for name, sampling in (("time", Sampling(time=time)), ("none", None)):
            low, high = metric_intervals(past, None, sampling)["rmse"]
            holds[name].append(low <= errors[2000:].std() <= high)
    assert np.mean(holds["time"]) >= 0.88 and np.mean(holds["none"]) < 0.3


def test_a_perfect_score_is_still_uncertain():
    y = np.arange(40) % 2
    intervals = metric_intervals(Scored(y, np.eye(2)[y], np.ones(40)))
    assert intervals["accuracy"] == pytest.approx(binomtest(40, 40).proportion_ci(method="wilson"))
    assert intervals["roc_auc"][0] < 0.9 and intervals["log_loss"][1] > 0.05
    moved = moved_share_interval(intervals["accuracy"], 0.75)
    assert moved == pytest.approx(binomtest(30, 40).proportion_ci(method="wilson"))


def test_one_group_gives_no_interval():
    intervals = metric_intervals(sample("classes", 50, 0), None, Sampling(np.zeros(50, int)))
    assert intervals == {"accuracy": None, "log_loss": None, "roc_auc": None}


def test_a_forest_of_many_classes_estimates_its_own_log_loss():
    """On average, since one table's estimate is off by about a tenth either way by chance."""
    ratios = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        y = random.integers(25, size=12_000)
        X = random.normal(size=(25, 10))[y] + random.normal(0, 0.55, (12_000, 10))
        trained = train("random_forest", {"n_estimators": 40}, Data.of(X[:4000], y[:4000], 25))
        fresh = loss(Scored(y[4000:], trained.predict(X[4000:]), np.ones(8000)))
        votes = trained.probability_map.apply(trained.model.out_of_bag.predictions)
        uncorrected = loss(Scored(y[:4000], votes, np.ones(4000)))
        ratios.append([uncorrected / fresh, trained.metrics["log_loss"] / fresh])
    uncorrected, reported = np.mean(ratios, axis=0)
    assert uncorrected > 1.2
    assert reported == pytest.approx(1, abs=0.1)
    assert trained.diagnostics["evaluation"]["metrics"]["log_loss"] == trained.metrics["log_loss"]
