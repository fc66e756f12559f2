"""Scorers against following each tree by its thresholds.

Small trees on many rows are swept, and large trees or few rows are walked, so both sizes vary.
"""

from functools import cache

import numpy as np
import pytest
from hypothesis import strategies as st

from ensembles.methods.adaboost import AdaBoostClassification
from ensembles.methods.adaboost_r2 import AdaBoostRegression
from ensembles.methods.bagging import BaggingClassification
from ensembles.methods.forest import ForestClassification, ForestRegression
from ensembles.methods.gradient_boosting import (
    GradientBoostingClassification,
    GradientBoostingRegression,
)
from ensembles.model.ballots import cast
from ensembles.model.outputs import RunningMedians, softmax, weighted_medians
from tests.engine import twins
from tests.engine.tables import KINDS, NUMBERS, assert_close, for_all, seeds, table, train

MIXED = (*KINDS, "wide_levels")
CASES = {
    "stumps": (AdaBoostClassification(n_estimators=12), 2, MIXED),
    "samme": (AdaBoostClassification(n_estimators=4), 4, MIXED),
    "real": (AdaBoostClassification(n_estimators=4, variant="real"), 3, NUMBERS),
    "median": (AdaBoostRegression(n_estimators=5, max_depth=4), 0, MIXED),
    "tree_per_class": (GradientBoostingClassification(n_estimators=3), 3, MIXED),
    "boosted_numbers": (GradientBoostingRegression(n_estimators=4), 0, NUMBERS),
    "largest_swept": (ForestRegression(n_estimators=2, max_leaf_nodes=128), 0, MIXED),
    "smallest_walked": (ForestRegression(n_estimators=2, max_leaf_nodes=129), 0, MIXED),
    "large_on_numbers": (ForestRegression(n_estimators=3), 0, NUMBERS),
    "large_on_levels": (ForestClassification(n_estimators=3), 9, MIXED),
    "two_classes": (ForestClassification(n_estimators=3, min_samples_leaf=3), 2, MIXED),
    "hard_votes": (BaggingClassification(n_estimators=3, voting="hard", max_depth=4), 3, MIXED),
    "combinations": (ForestClassification(n_estimators=3, splitter="combinations"), 3, MIXED),
}
cases = pytest.mark.parametrize("case", CASES)


@cache
def trained(case):
    """A model, and new rows with gaps, unknown levels and values right on the edges."""
    method, n_classes, kinds = CASES[case]
    data = table(0, 500, n_classes, kinds)
    model, random = train(method, data), np.random.default_rng(1)
    odd = np.tile([[np.nan], [-1], [1.5], [3], [999], [1e30]], (5, data.n_features))
    on_edges = np.minimum(model.coding.edges[:, :20].T, 1e30)
    return model, random.permuted(np.vstack([data.X[:150], odd, on_edges]), axis=0)


@cases
def test_predictions_are_those_of_following_each_tree(case):
    model, X = trained(case)
    for rounds in (1, model.n_rounds):
        assert_close(model.predict(X, rounds), twins.predict(model, X, rounds))


@cases
def test_the_batch_and_the_threads_change_no_bit(case):
    model, X = trained(case)
    expected = model.predict(X)
    for n_rows, n_threads in [(0, 1), (1, 1), (127, 1), (128, 1), (1999, 2), (4001, 1), (9000, 3)]:
        rows = np.arange(n_rows) % len(X)
        assert np.array_equal(model.predict(X[rows], n_threads=n_threads), expected[rows])


@cases
def test_each_stage_is_the_model_of_so_many_rounds(case):
    model, X = trained(case)
    expected = [model.predict(X, rounds + 1) for rounds in range(model.n_rounds)]
    assert np.array_equal(list(model.staged(X)), expected)


@cases
def test_the_error_tallied_in_training_is_that_of_the_stored_model(case):
    _, n_classes, kinds = CASES[case]
    model, data = trained(case)[0], table(0, 500, n_classes, kinds)
    errors = [twins.error(stage, data.y, data.weight) for stage in model.staged(data.X)]
    assert_close(model.history["train_error"], errors)


members = st.lists(st.tuples(st.integers(-3, 3), st.integers(1, 4)), min_size=1, max_size=40)


@for_all(40, members=members)
def test_a_median_is_the_least_value_with_half_the_weight(members):
    values, weights = np.array(members).T / 10
    both, running = np.array([values, -values]), RunningMedians(2)
    for count in range(1, len(values) + 1):
        expected = [twins.quantile(own[:count], weights[:count]) for own in both]
        assert weighted_medians(both[:, :count], weights[:count]).tolist() == expected
        assert running.add(both[:, count - 1].copy(), weights[count - 1]).tolist() == expected


@for_all(seed=seeds, n_classes=st.integers(2, 9), scale=st.sampled_from([1e-3, 1, 1e3, 1e300]))
def test_scores_of_any_size_become_probabilities(seed, n_classes, scale):
    scores = np.random.default_rng(seed).normal(size=(20, n_classes)) * scale
    assert_close(softmax(scores), twins.probabilities(scores))


@pytest.mark.parametrize(
    ("ballot", "shares", "terms"),
    [
        ("soft", [0.2, 0.8], [0.8]),
        ("hard", [0.5, 0.5], [0]),
        ("hard", [0.2, 0.4, 0.4], [0, 1, 0]),
        ("sign", [0.6, 0.4], [-1]),
        ("log_odds", [0.2, 0.8], [np.log(4)]),
        ("log_odds", [1 / 7, 2 / 7, 4 / 7], [-np.log(2), 0, np.log(2)]),
    ],
)
def test_a_ballot_turns_shares_into_terms(ballot, shares, terms):
    assert_close(cast(np.array([shares]), ballot), [terms])
