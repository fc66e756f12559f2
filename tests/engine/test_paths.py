"""The ways to search a node differ only in speed, so each must grow the same tree as the others."""

import numpy as np
import pytest
from hypothesis import strategies as st

from ensembles.data import Data
from ensembles.trees import allocation
from ensembles.trees.grower import EVERY_ROW, Grower
from ensembles.trees.parallel.thread_trial import ThreadTrial
from ensembles.trees.params import TreeParams
from ensembles.trees.structures import BEST, COMBINATIONS, EXTRA, TOP_K
from tests.engine.tables import KINDS, NUMBERS, for_all, seeds, table

NEVER = 2**50
MIXED = (*KINDS, "wide_levels")
PATHS = [
    {"cache_from": 2},
    {"cache_from": NEVER, "max_small_rows": 0},
    {"cache_from": NEVER, "max_small_rows": 0, "max_codes": NEVER},
    {"cache_from": NEVER},
]


def new_grower(data, params, **thresholds):
    grower = Grower(data.matrix.bins(by_row=True), params, data.n_classes, data.X)
    own = grower._growth.params
    for name, value in thresholds.items():
        own[name] = value
    grower._cache = allocation.new_cache(own, grower._bins, grower._bundles)
    return grower


def grow(grower, data, weight=None, sample=EVERY_ROW):
    weight = data.weight if weight is None else weight
    if data.n_classes:
        return grower.grow_classes(data.y, weight, sample, 0, hard=False)
    return grower.grow_means(data.target, weight, sample, 0)


def assert_same_splits(found, expected):
    for name in ("nodes", "level_sets", "cover", "values"):
        assert np.array_equal(getattr(found.tree, name), getattr(expected.tree, name))
    assert np.array_equal(found.leaf_index, expected.leaf_index)


@pytest.mark.parametrize("n_rows", [2, 8, 9, 17, 33, 64, 65, 96, 97, 256])
@pytest.mark.parametrize(("n_classes", "kinds"), [(0, KINDS), (2, KINDS), (0, MIXED), (5, NUMBERS)])
@for_all(4, seed=seeds, min_rows=st.integers(1, 3), weighted=st.booleans())
def test_every_path_grows_the_same_tree(n_rows, n_classes, kinds, seed, min_rows, weighted):
    data, params = table(seed, n_rows, n_classes, kinds, weighted), TreeParams(min_rows=min_rows)
    expected = grow(new_grower(data, params), data)
    for path in PATHS:
        assert_same_splits(grow(new_grower(data, params, **path), data), expected)


@pytest.mark.parametrize(
    ("n_classes", "kinds"),
    [(0, KINDS * 5), (2, KINDS * 10), (3, NUMBERS * 7), (64, NUMBERS), (65, NUMBERS)],
)
def test_small_nodes_agree_on_many_columns_or_classes_and_on_left_out_rows(n_classes, kinds):
    data, sample = table(0, 3000, n_classes, kinds), np.arange(3000.0) % 2
    small = new_grower(data, TreeParams(), cache_from=NEVER)
    general = new_grower(data, TreeParams(), cache_from=NEVER, max_small_rows=0)
    assert bool(small._growth.params["max_small_rows"][0]) == (n_classes <= 64)
    found, expected = grow(small, data, sample=sample), grow(general, data, sample=sample)
    assert_same_splits(found, expected)
    np.testing.assert_allclose(found.importances, expected.importances, rtol=1e-9)


@pytest.mark.parametrize(("n_candidates", "is_small"), [(1, False), (30, True), (None, True)])
def test_a_node_does_not_read_a_thousand_columns_to_try_one(n_candidates, is_small):
    data = Data.of(np.eye(4, 1000), [0, 1, 0, 1], 2)
    grower = new_grower(data, TreeParams(n_candidates=n_candidates))
    assert bool(grower._growth.params["max_small_rows"][0]) == is_small


@pytest.mark.parametrize("n_threads", [2, 3, 7])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("is_sampled", [False, True])
def test_threads_that_share_the_rows_grow_the_same_tree(n_threads, n_classes, is_sampled):
    data, params = table(0, 2**14, n_classes, MIXED * 2), TreeParams(max_leaves=12)
    sample = np.arange(2.0**14) % 7 if is_sampled else EVERY_ROW
    grower = new_grower(data, params, row_parallel_from=100, partition_parallel_from=100)
    with grower.threads(n_threads):
        assert len(grower._cache.partials) == n_threads - 1
        found = grow(grower, data, sample=sample)
    np.testing.assert_equal(found, grow(new_grower(data, params), data, sample=sample))


def assert_same_stump(found, expected):
    """An updated stump's weights are rounded to another unit, so its last bits differ."""
    for name in ("nodes", "level_sets"):
        assert np.array_equal(getattr(found.tree, name), getattr(expected.tree, name))
    assert np.array_equal(found.leaf_index, expected.leaf_index)
    np.testing.assert_allclose(found.tree.values, expected.tree.values, atol=1e-8)
    np.testing.assert_allclose(found.tree.cover, expected.tree.cover, atol=1e-7)
    np.testing.assert_allclose(found.importances, expected.importances, rtol=1e-6)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_stump_from_updated_histograms_is_that_from_fresh_ones(n_threads):
    data, params = table(0, 16_000, 2, MIXED), TreeParams(max_depth=1)
    weight, random = data.weight.copy(), np.random.default_rng(0)
    grower = new_grower(data, params, row_parallel_from=100)
    with grower.threads(n_threads):
        assert len(grower._cache.partials) == n_threads - 1
        for share, factor in [
            (0, 1),
            (0.01, 3),
            (0.3, 1.1),
            (0, 1),
            (0.9, 2),
            (0.2, 0.9),
            (1, 1e9),
        ]:
            weight[random.random(data.n_rows) < share] *= factor
            fresh = grow(new_grower(data, params), data, weight)
            assert_same_stump(grow(grower, data, weight), fresh)


@pytest.mark.parametrize("kinds", [MIXED, ("wide_levels", "wide_levels")])
def test_boosting_changes_the_stats_of_a_stumps_smaller_side_alone(kinds):
    data, params = table(1, 6000, 2, kinds), TreeParams(max_depth=1)
    weight, random = data.weight.copy(), np.random.default_rng(0)
    grower, is_larger_side, n_cheap = new_grower(data, params, cache_from=2), [], 0
    for _ in range(40):
        before, stump = grower._growth.stats[1::2].copy(), grow(grower, data, weight)
        assert_same_stump(stump, grow(new_grower(data, params), data, weight))
        is_kept = grower._growth.stats[1::2] == before
        n_cheap += len(is_larger_side) and is_kept[is_larger_side].all()
        is_larger_side = stump.leaf_index == np.bincount(stump.leaf_index).argmax()
        weight *= random.uniform(0.7, 1.4, (4, 2))[stump.leaf_index, data.y]
    assert n_cheap >= 30  # in the others a class factor left its range, and started afresh


@pytest.mark.parametrize("n_threads", [1, 2])
def test_level_sets_and_shares_that_outgrow_their_arrays_are_given_more(n_threads, monkeypatch):
    random = np.random.default_rng(0)
    X = random.integers(2000, size=(20_000, 2))
    data = Data.of(X, random.integers(2, size=len(X)), 2, [True, True])
    params = TreeParams(max_leaves=6)
    monkeypatch.setattr(allocation, "_INITIAL_IMPURE_LEAVES", 1)
    grower = new_grower(data, params)
    first_room = grower._growth.tree
    with grower.threads(n_threads):
        cramped, roomy = grow(grower, data), grow(grower, data)
        assert len(grower._cache.partials) == n_threads - 1
    assert len(cramped.tree.level_sets) > len(first_room.level_sets)
    assert len(cramped.tree.values) > len(first_room.values)
    np.testing.assert_equal(cramped, roomy)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("splitter", [BEST, COMBINATIONS, EXTRA, TOP_K])
@pytest.mark.parametrize("kinds", [KINDS, MIXED])
def test_unset_memory_is_not_read_nor_written_past_its_padding(
    n_classes, splitter, kinds, monkeypatch
):
    data, random, fences = table(0, 1025, n_classes, kinds), np.random.default_rng(0), []
    n_combined, top_k = 2 * (splitter == COMBINATIONS), 3 if splitter == TOP_K else 1
    params = TreeParams(splitter=splitter, n_combined=n_combined, top_k=top_k)
    expected = grow(new_grower(data, params), data)

    def garbage(length, dtype=np.int64):
        size = length * np.dtype(dtype).itemsize
        block = random.integers(256, size=size + 64 + 256, dtype=np.uint8)
        fences.append((block[-256:], block[-256:].copy()))
        return block[:size].view(dtype)

    monkeypatch.setattr(allocation, "_empty", garbage)
    np.testing.assert_equal(grow(new_grower(data, params), data), expected)
    assert fences and all(np.array_equal(*fence) for fence in fences)


@pytest.mark.parametrize(
    ("shared", "alone", "n_alone"), [(1, 2, 3), (1, 1, 3), (2, 1, 244), (20, 10, 0)]
)
def test_threads_are_dropped_only_while_short_trees_are_quicker_without(shared, alone, n_alone):
    trial, now, chosen = ThreadTrial(4), 0.0, []
    for _ in range(500):
        chosen.append(trial.n_threads(now))
        now += {1: alone, 4: shared}[chosen[-1]] / 1000
    assert chosen == 2 * ([4] * 6 + [1] * n_alone + [4] * (244 - n_alone))
