"""Bundles only save time, so a tree must be the same with them and without."""

import numpy as np
import pytest

from ensembles.data import Data
from ensembles.trees.binning.binned_matrix import narrow_column
from ensembles.trees.grower import EVERY_ROW, Grower
from ensembles.trees.params import TreeParams
from tests.engine.tables import KINDS, for_all, seeds, table


def one_hot_table(seed, n_rows, n_classes):
    """Every kind of column, and a category of 70 levels as one-hot columns, all shuffled."""
    data, random = (
        table(seed, n_rows, n_classes, (*KINDS * 2, "wide_levels")),
        np.random.default_rng(seed),
    )
    levels = (random.zipf(1.5, n_rows) + 3 * (data.y > 0)) % 70
    X = np.column_stack([data.X, levels[:, None] == np.arange(70)])
    order, categorical = random.permutation(X.shape[1]), np.pad(data.categorical, (0, 70))
    return Data.of(X[:, order], data.y, n_classes, categorical[order], data.weight)


def growers(data, params):
    arguments = data.matrix.bins(by_column=True), params, data.n_classes
    return Grower(*arguments, bundle=data.matrix.bundles), Grower(*arguments)


def test_one_hot_columns_share_a_byte_and_continuous_ones_keep_their_own():
    random = np.random.default_rng(0)
    levels = random.integers(20, size=2000)
    X = np.column_stack([levels[:, None] == np.arange(20), random.normal(size=(2000, 2))])
    bundles = Data.of(X, levels, 0).matrix.bundles()
    members = np.split(bundles.members, bundles.starts[1:-1, 0])
    assert [own.tolist() for own in members] == [[20], [21], list(range(20))]
    joint = narrow_column(bundles.codes, 2)
    assert len(set(zip(joint, levels, strict=True))) == len(set(joint)) == 20


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("n_candidates", [None, 60])
@for_all(2, seed=seeds)
def test_bundles_change_no_tree(n_threads, n_candidates, seed):
    data = one_hot_table(seed, 5000, 0)
    bundled, plain = growers(data, TreeParams(max_leaves=60, n_candidates=n_candidates))
    assert len(bundled._bundles.codes.columns) < 20
    with bundled.threads(n_threads):
        for sample in (EVERY_ROW, np.arange(5000.0) % 3):
            inputs = data.target, data.weight, sample, seed
            np.testing.assert_equal(bundled.grow_means(*inputs), plain.grow_means(*inputs))


@pytest.mark.parametrize("n_threads", [1, 2])
def test_bundles_change_no_updated_stump(n_threads):
    data = one_hot_table(0, 9001, 2)
    bundled, plain = growers(data, TreeParams(max_depth=1))
    weight = data.weight.copy()
    with bundled.threads(n_threads):
        for _ in range(12):
            found = bundled.grow_classes(data.y, weight, EVERY_ROW, 0, hard=True)
            expected = plain.grow_classes(data.y, weight, EVERY_ROW, 0, hard=True)
            np.testing.assert_equal(found, expected)
            weight[found.leaf_index != data.y] *= 1.5
