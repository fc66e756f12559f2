"""The paired interval of two models' metrics."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import ttest_rel

from ensembles.evaluation.comparison import compare
from ensembles.evaluation.metrics import Scored, summarise
from ensembles.objective import MEAN, Objective


def classifier(y, log_odds):
    return Scored(y, np.column_stack([expit(-log_odds), expit(log_odds)]), np.ones(len(y)))


@pytest.mark.parametrize("objective", [MEAN, Objective(quantile=0.8), Objective(power=1.0)])
@pytest.mark.parametrize("scale", [1, 1e90])
def test_a_difference_is_that_of_the_metrics(objective, scale):
    random = np.random.default_rng(0)
    y, weight = random.poisson(3, 200) * float(scale), random.random(200)
    pair = [Scored(y, random.gamma(3, scale, (200, 1)), weight, objective) for _ in range(2)]
    first, second = map(summarise, pair)
    for metric, found in compare(*pair).items():
        assert found.difference == pytest.approx(second[metric] - first[metric])
        assert found.interval[0] < found.difference < found.interval[1]


def test_the_interval_is_students():
    y, first, second = np.random.default_rng(0).normal(size=(3, 40))
    found = compare(*(Scored(y, one[:, None], np.ones(40)) for one in (first, second)))["mae"]
    expected = ttest_rel(np.abs(second - y), np.abs(first - y)).confidence_interval()
    assert found.interval == pytest.approx(expected)


@pytest.mark.parametrize("n_rows", [12, 50, 1000])
def test_equal_models_seldom_have_a_winner_and_an_overconfident_one_seldom_wins(n_rows):
    random, equal, bold = np.random.default_rng(0), [], []
    for _ in range(300):
        truth = random.normal(3, 1, n_rows)
        y = (random.random(n_rows) < expit(truth)).astype(np.int64)
        noisy = (classifier(y, truth + random.normal(size=n_rows)) for _ in range(2))
        equal.append(compare(*noisy)["log_loss"].better is not None)
        bold.append(compare(classifier(y, truth), classifier(y, 3 * truth))["log_loss"].better)
    assert np.mean(equal) <= 0.06 and bold.count(1) <= 3
    assert n_rows < 1000 or bold.count(0) >= 290


def test_copies_of_a_row_in_one_group_are_no_further_evidence():
    y, first, second = np.random.default_rng(1).normal(size=(3, 30))
    pair = [Scored(y, one[:, None], np.ones(30)) for one in (first, second)]
    group = np.repeat(np.arange(30), 50)
    copies = [one.take(group) for one in pair]
    assert compare(*copies, group=group)["rmse"].interval == pytest.approx(
        compare(*pair)["rmse"].interval
    )
    assert compare(*copies, group=group % 3)["rmse"].interval is None
