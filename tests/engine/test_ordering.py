"""Ranking values and partitioning rows, against numpy."""

import numpy as np
import pytest

from ensembles.jit.decorators import kernel
from ensembles.model.nodes import NODE, NUMBER, NUMBER_MISSING_RIGHT, BinnedTrees
from ensembles.model.split_rules import raw_values
from ensembles.trees import allocation
from ensembles.trees.growing.partition import partition
from ensembles.trees.histograms.ranking import rank_by_counting, rank_by_marking, rank_by_sorting
from tests.engine.tables import table

lengths = pytest.mark.parametrize("length", [1, 8, 9, 15, 16, 17, 32, 33, 64, 65, 600])


@kernel
def _rank(codes, keys, seen, ranks):
    rank_by_counting(codes, 0, len(keys), ranks[0], 0)
    rank_by_sorting(keys, 0xFFFF, ranks[1])
    return rank_by_marking(codes[: len(keys)], seen, ranks[2])


@lengths
@pytest.mark.parametrize("n_codes", [2, 64, 65, 65_535])
def test_the_three_rankings_count_what_is_smaller(length, n_codes):
    padded = np.random.default_rng(length).integers(n_codes, size=length + 32, dtype=np.uint16)
    codes, ranks = padded[:length], np.zeros((3, len(padded)), np.uint16)
    keys = (codes.astype(np.int64) - 9 << 16) + np.arange(length)
    n_distinct = _rank(padded, keys, np.full((n_codes // 64 + 1, 2), -1), ranks)
    counted, in_order, marked = ranks[:, :length]
    distinct, places = np.unique(codes, return_inverse=True)
    assert np.array_equal(counted, (codes < codes[:, None]).sum(axis=1))
    assert np.array_equal(in_order, codes.argsort(kind="stable").argsort())
    assert np.array_equal(marked, places) and n_distinct == len(distinct)


@kernel
def _partition(tree, codes, raw, rows, buffers):
    return partition(tree, 0, tree.nodes[0].threshold_bin, codes, raw, rows, buffers)


@lengths
@pytest.mark.parametrize("kind", [NUMBER, NUMBER_MISSING_RIGHT])
def test_a_partition_keeps_the_order_of_each_side_and_the_rows_around_it(length, kind):
    data = table(length, 700, 0, ["missing"])
    bins, values = data.matrix.bins(), data.X[:, 0]
    sets, mixes = np.empty(0, np.uint64), (np.empty((0, 0), np.uint16), np.empty((0, 1)))
    for threshold_bin in (1, 6, 255):
        nodes, detail = np.array([(1, 0, threshold_bin, kind)], NODE), np.zeros(1, np.uint32)
        unused = np.empty(0)
        tree = BinnedTrees(unused, unused, nodes, unused, detail, sets, *mixes, unused, unused)
        before = np.random.default_rng(threshold_bin).permutation(700).astype(np.uint32)
        rows, buffers = before.copy(), allocation.new_partition_buffers(length)
        n_left = _partition(tree, bins.codes, raw_values(None), rows[3 : 3 + length], buffers)
        head, own, tail = np.split(before, [3, 3 + length])
        right = (
            np.where(np.isnan(values), kind, values > bins.binning.edges[0, threshold_bin - 1])[own]
            == 1
        )
        assert n_left == (~right).sum()
        assert np.array_equal(rows, np.r_[head, own[~right], own[right], tail])
