"""Scorers against following each tree by its thresholds.

Top levels are tested in vectors unless the rows are few, and the rest is walked, so sizes vary.
"""

import multiprocessing
import pickle
import threading
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import strategies as st

from ensembles.errors import InfinityError
from ensembles.explaining.explain import explain
from ensembles.methods.adaboost import AdaBoostClassification
from ensembles.methods.adaboost_r2 import AdaBoostRegression
from ensembles.methods.bagging import BaggingClassification
from ensembles.methods.gradient_boosting import (
    GradientBoostingClassification,
    GradientBoostingRegression,
)
from ensembles.methods.random_forest import RandomForestClassification, RandomForestRegression
from ensembles.model import file
from ensembles.model.base import Model
from ensembles.model.binning import Binner
from ensembles.model.joining import join_trees
from ensembles.model.links import softmax
from ensembles.model.medians import RunningMedians, weighted_medians
from ensembles.model.nodes import CATEGORY, LEAF, MAX_BINS, NODE, BinnedTrees, Binning
from ensembles.model.scoring.threshold_bins import ThresholdBinner
from ensembles.model.tree_ensemble import TreeEnsemble
from ensembles.model.vote_transforms import transform_votes
from ensembles.threads import ThreadPool
from tests.engine import twins
from tests.engine.tables import KINDS, NUMBERS, assert_close, for_all, seeds, table, train

MIXED = (*KINDS, "wide_levels")
CASES = {
    "stumps": (AdaBoostClassification(n_estimators=12), 2, MIXED),
    "samme": (AdaBoostClassification(n_estimators=4), 4, MIXED),
    "real": (AdaBoostClassification(n_estimators=4, variant="real"), 3, NUMBERS),
    "median": (AdaBoostRegression(n_estimators=5, max_depth=4), 0, MIXED),
    "tree_per_class": (GradientBoostingClassification(n_estimators=9), 3, MIXED),
    "boosted_numbers": (GradientBoostingRegression(n_estimators=11), 0, NUMBERS),
    "largest_whole": (RandomForestRegression(n_estimators=2, max_leaf_nodes=97), 0, NUMBERS),
    "smallest_cut": (RandomForestRegression(n_estimators=2, max_leaf_nodes=98), 0, NUMBERS),
    "large_on_sets": (RandomForestRegression(n_estimators=3), 0, KINDS),
    "large_on_numbers": (RandomForestRegression(n_estimators=3), 0, NUMBERS),
    "large_on_levels": (RandomForestClassification(n_estimators=3), 9, MIXED),
    "two_classes": (RandomForestClassification(n_estimators=3, min_samples_leaf=3), 2, MIXED),
    "hard_votes": (BaggingClassification(n_estimators=3, voting="hard", max_depth=4), 3, MIXED),
    "combinations": (RandomForestClassification(n_estimators=3, splitter="combinations"), 3, MIXED),
}
BATCHES = [(0, 1), (1, 1), (5, 1), (60, 1), (257, 1), (1999, 2), (5001, 1), (9000, 3)]
cases = pytest.mark.parametrize("case", CASES)


@cache
def trained(case):
    """A model, and new rows with missing values, unknown levels and values on thresholds."""
    method, n_classes, kinds = CASES[case]
    data = table(0, 500, n_classes, kinds)
    model, random = train(method, data), np.random.default_rng(1)
    odd = np.tile([[np.nan], [-1], [1.5], [3], [999], [1e30]], (5, data.n_features))
    on_edges = np.minimum(data.matrix.bins().binning.edges[:, :20].T, 1e30)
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
    for n_rows, n_threads in BATCHES:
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


def random_forest(seed, n_levels, n_splits, width):
    """Any trees that a file may hold, on a number and a category."""
    random, trees = np.random.default_rng(seed), []
    for size in (0, n_splits, n_splits // 2):
        nodes, detail = np.zeros(2 * size + 1, NODE), np.zeros(2 * size + 1, np.uint32)
        nodes["kind"], nodes["child"] = LEAF, random.integers(width + 5, size=len(nodes))
        leaves, sets = [0], []
        for child in range(1, len(nodes), 2):
            index = leaves.pop(random.integers(len(leaves)))
            leaves += [child, child + 1]
            kind, detail[index] = random.integers(3 if n_levels else 2), len(sets)
            if kind != CATEGORY:
                nodes[index] = child, 0, random.integers(1, 256), kind
            elif operand := random.choice([0, 0, 1, 2, 3, 40, 41]):
                nodes[index] = child, 1, operand, kind
                sets += [*random.integers(n_levels + 99, size=20, dtype=np.uint64)]
            else:
                nodes[index] = child, 1, 0, kind
                sets += [*random.integers(2**64, size=n_levels // 64 + 1, dtype=np.uint64)]
        cover = random.choice(np.float32([1, 1, 1, 1, 1, 0.1, 1e-3]), len(nodes))
        mixes = np.empty((0, 0), np.uint16), np.empty((0, 1)), np.empty(0)
        values = random.random((5, width))
        trees.append(BinnedTrees(None, None, nodes, cover, detail, np.uint64(sets), *mixes, values))
    edges = np.tile([*range(MAX_BINS - 1), np.inf], (2, 1))
    model = TreeEnsemble(
        n_features=2,
        n_classes=width if width > 1 else 0,
        link="identity",
        base=np.zeros(width),
        factors=np.ones(3),
        trees=join_trees(
            trees, random.random(3), np.eye(width), Binning(edges, np.array([0, n_levels]))
        ),
        importances=np.ones(2),
    )
    return file.loads(file.dumps(model))[0]


@pytest.mark.parametrize("n_levels", [0, 1, 7, 8, 63, 64, 255, 256, 511, 512, 3000])
@pytest.mark.parametrize(
    ("n_splits", "width"), [(6, 1), (31, 1), (32, 1), (96, 1), (97, 3), (600, 1)]
)
def test_any_valid_trees_are_followed_rightly(n_levels, n_splits, width):
    model = random_forest(n_levels + n_splits, n_levels, n_splits, width)
    X = np.random.default_rng(0).integers(-1, [256, n_levels + 1], (600, 2)).astype(float)
    X[::7, 0] = X[::9, 1] = np.nan
    predictions = model.predict(X)
    assert_close(predictions, twins.predict(model, X, 3))
    walked = [model.predict(rows) for rows in np.split(X, 120)]
    assert np.array_equal(np.vstack(walked), predictions)


def test_splits_that_send_every_level_left_are_followed_rightly():
    X = np.random.default_rng(0).integers(-1, [256, 8], (100, 2)).astype(float)
    for seed in range(40):
        model = random_forest(seed, 7, 4, 1)
        no_levels = np.zeros_like(model.trees.level_sets)
        model = replace(model, trees=model.trees._replace(level_sets=no_levels))
        assert_close(model.predict(X), twins.predict(model, X, 3))


def with_thresholds(model, count):
    """The model with each numeric split moved to one of `count` thresholds of column 0."""
    random, trees = np.random.default_rng(count), model.trees
    thresholds = np.r_[-np.inf, np.sort(random.normal(size=count - 2)), np.inf]
    moved = random.integers(count, size=len(trees.nodes), dtype=np.uint32)
    moved[trees.roots[1:3]] = count - 1, 0
    nodes, is_number = trees.nodes.copy(), trees.nodes["kind"] < CATEGORY
    nodes["operand"][is_number] = moved[is_number] % 256
    trees = trees._replace(
        nodes=nodes,
        thresholds=thresholds,
        threshold_starts=np.array([0, count, count]),
        detail=np.where(is_number, moved // 256, trees.detail if len(trees.detail) else 0),
    )
    return file.loads(file.dumps(replace(model, trees=trees)))[0]


def rows_around(thresholds, n_levels):
    """Rows on thresholds, on the floats next to them, and missing."""
    random = np.random.default_rng(0)
    on = np.r_[thresholds[:3], thresholds[-3:], random.choice(thresholds, 294)]
    values = np.r_[on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf), [np.nan] * 60]
    return np.c_[random.permutation(values), random.integers(-1, n_levels + 1, len(values))]


@pytest.mark.parametrize(
    "count", [2, 3, 4, 5, 10, 17, 33, 64, 65, 128, 129, 255, 256, 257, 4080, 65_534, 65_535, 70_000]
)
def test_a_code_counts_the_thresholds_below_however_many_they_are(count):
    trees = with_thresholds(random_forest(0, 0, 6, 1), count).trees
    X = rows_around(trees.thresholds, 0)
    for layout in (X, np.asfortranarray(X), X.clip(-9, 9).astype(np.float32)):
        values = layout[:, 0].astype(float)
        expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(trees.thresholds, values))
        assert np.array_equal(ThresholdBinner(trees).codes(layout)[0], expected)


LAYOUTS = {
    "by_row": lambda X: X,
    "by_column": np.asfortranarray,
    "rows_of_a_frame": lambda X: np.asfortranarray(np.vstack([X, X + np.inf]))[: len(X)],
    "columns_of_a_matrix": lambda X: np.hstack([X, X + np.inf])[:, : X.shape[1]],
    "reversed_columns": lambda X: np.asfortranarray(X[:, ::-1])[:, ::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_shape_is_binned_and_an_infinity_in_any_of_its_cells_is_refused(layout, dtype):
    random = np.random.default_rng(0)
    for n_rows, n_columns in [(1, 9), (17, 1), (16, 3), (64, 8), (135, 2), (300, 21)]:
        X = LAYOUTS[layout](random.normal(size=(n_rows, n_columns)).astype(dtype))
        edges, is_binned = np.sort(random.normal(size=(n_columns, 5))), np.arange(n_columns) % 3 < 1
        starts, n_levels = 5 * np.arange(n_columns + 1), np.zeros(n_columns, int)
        binner = Binner(edges.ravel(), starts, n_levels, np.flatnonzero(is_binned))
        expected = (1 + (X[:, :, None] > edges).sum(axis=2)) * is_binned
        assert np.array_equal(binner.codes(X).T, expected)
        assert np.array_equal(binner.codes(X, refuse_infinity=True).T, expected)
        for cell in [(0, 0), (-1, -1), (n_rows // 2, n_columns // 2)]:
            X[cell] = random.choice([-np.inf, np.inf])
            with pytest.raises(InfinityError):
                binner.codes(X, refuse_infinity=True)
            X[cell] = 0


@for_all(60, edges=st.lists(st.floats(allow_nan=False), max_size=40), power=st.integers(0, 300))
def test_thresholds_of_any_spread_give_the_codes_of_a_plain_search(edges, power):
    edges = np.unique(np.r_[edges, 1.1 ** np.arange(power)])
    binner = Binner(edges, np.array([0, len(edges)]), np.zeros(1, int), np.zeros(1, int))
    with np.errstate(over="ignore"):
        values = np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
        values = np.tile(np.r_[values, -np.inf, 0, np.inf, np.nan], 8)  # enough to fill vectors
        for own in (values, values.astype(np.float32)):
            expected = np.where(np.isnan(own), 0, 1 + np.searchsorted(edges, own.astype(float)))
            assert np.array_equal(binner.codes(own[:, None])[0], expected)


@pytest.mark.parametrize("count", [255, 256, 5000, 70_000])
@pytest.mark.parametrize(("n_levels", "n_splits", "width"), [(0, 96, 1), (0, 900, 3), (70, 600, 1)])
def test_trees_with_many_thresholds_are_followed_rightly(count, n_levels, n_splits, width):
    model = with_thresholds(random_forest(count, n_levels, n_splits, width), count)
    numeric = np.flatnonzero(model.trees.nodes["kind"] < CATEGORY)
    X = rows_around(np.array([twins.threshold(model, at) for at in numeric]), n_levels)
    predictions = model.predict(X)
    assert_close(predictions, twins.predict(model, X, 3))
    assert np.array_equal(np.vstack([model.predict(row[None]) for row in X]), predictions)


@pytest.mark.parametrize(
    ("link", "inverse"), [("log", np.exp), ("logit", lambda score: 1 / (1 + np.exp(-score)))]
)
def test_a_regression_goes_through_its_link_and_is_explained_before_it(link, inverse):
    plain, X = trained("boosted_numbers")
    model = file.loads(file.dumps(replace(plain, link=link)))[0]
    assert_close(model.predict(X), inverse(plain.predict(X)))
    found = explain(model, X[:9])
    assert found.scale == {"log": "log", "logit": "log_odds"}[link]
    assert_close(found.base_values + found.contributions.sum(axis=2), plain.predict(X[:9]))


def test_the_scorers_arrays_count_as_memory_but_are_not_pickled():
    model, X = trained("large_on_levels")
    content, n_splits = pickle.dumps(model), len(model.trees.nodes) // 2 - 1
    assert model.nbytes > Model.nbytes.fget(model) + 16 * n_splits
    copy = pickle.loads(content)
    assert np.array_equal(copy.predict(X), model.predict(X))
    assert b"Scorer" not in pickle.dumps(copy)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_threads_do_each_item_once_and_pass_on_an_error_from_any_of_them(n_threads):
    done = []
    with ThreadPool(n_threads) as pool:
        pool.for_each(done.append, range(100))
    assert sorted(done) == list(range(100))
    caller, all_began = threading.current_thread(), threading.Barrier(n_threads)

    def fail_elsewhere(_):
        all_began.wait()
        if threading.current_thread() is not caller or n_threads == 1:
            raise MemoryError

    with pytest.raises(MemoryError), ThreadPool(n_threads) as pool:
        pool.for_each(fail_elsewhere, range(n_threads))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_gets_threads_of_its_own():
    def meet():
        both = threading.Barrier(2, timeout=30)
        with ThreadPool(2) as pool:
            pool.for_each(lambda _: both.wait(), range(2))

    meet()
    child = multiprocessing.get_context("fork").Process(target=meet)
    child.start()
    child.join()
    assert child.exitcode == 0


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
    ("vote_transform", "shares", "terms"),
    [
        ("soft", [0.2, 0.8], [0.8]),
        ("hard", [0.5, 0.5], [0]),
        ("hard", [0.2, 0.4, 0.4], [0, 1, 0]),
        ("sign", [0.6, 0.4], [-1]),
        ("log_odds", [0.2, 0.8], [np.log(4)]),
        ("log_odds", [1 / 7, 2 / 7, 4 / 7], [-np.log(2), 0, np.log(2)]),
    ],
)
def test_a_vote_transform_turns_shares_into_terms(vote_transform, shares, terms):
    assert_close(transform_votes(np.array([shares]), vote_transform), [terms])
