import numpy as np
import pytest
from hypothesis import strategies as st

from ensembles.data import Data
from ensembles.methods.tree import TreeRegression
from ensembles.model.binning import Binner
from ensembles.model.nodes import MAX_BINS
from ensembles.trees.binning.binned_matrix import make_bins
from tests.engine import twins
from tests.engine.tables import KINDS, assert_close, for_all, seeds, table, train

SHAPES = {
    "normal": lambda random, n: random.normal(size=n),
    "heavy_tails": lambda random, n: random.standard_cauchy(n) ** 3,
    "mostly_zero": lambda random, n: random.normal(size=n) * (random.random(n) < 0.2),
    "many_ties": lambda random, n: random.zipf(1.3, n).astype(float),
    "even_ties": lambda random, n: random.integers(256, size=n).astype(float),
    "clusters": lambda random, n: random.integers(47, size=n) + random.random(n) / 100,
    "neighbours": lambda random, n: 1 + random.integers(999, size=n) * 2.0**-52,
    "tiny": lambda random, n: random.integers(999, size=n) * 5e-324,
    "vast": lambda random, n: random.uniform(-1, 1, n) * 1.7e308,
}


def bin_column(values):
    binning = make_bins(values[:, None], np.zeros(1, bool)).binning
    return binning.edges[np.isfinite(binning.edges)], Binner.of(binning).codes(values[:, None])[0]


@for_all(100, values=st.lists(st.floats(allow_infinity=False), min_size=1, max_size=40))
def test_each_of_a_few_values_has_its_own_bin_and_missing_values_have_code_zero(values):
    known = sorted({value for value in values if not np.isnan(value)})
    expected = [0 if np.isnan(value) else 1 + known.index(value) for value in values]
    assert bin_column(np.array(values))[1].tolist() == expected


@pytest.mark.parametrize("shape", SHAPES)
@for_all(4, seed=seeds, n_rows=st.integers(250, 5000))
def test_edges_lie_midway_between_neighbouring_values(shape, seed, n_rows):
    values = SHAPES[shape](np.random.default_rng(seed), n_rows)
    edges, codes = bin_column(values)
    assert np.unique(codes).tolist() == list(range(1, len(edges) + 2))
    assert min(len(np.unique(values)), 128) <= codes.max() <= MAX_BINS
    for code, edge in enumerate(edges, 1):
        below, above = values[codes == code].max(), values[codes == code + 1].min()
        assert below <= edge < above
        assert abs(edge - (below / 2 + above / 2)) <= 1e-13 * max(-below, above) + 1e-323


def test_smooth_values_fill_the_bins_evenly():
    counts = np.bincount(bin_column(np.random.default_rng(0).random(25_500))[1])[1:]
    assert counts.min() >= 90 and counts.max() <= 110


@for_all(seed=seeds, extremes=st.sets(st.sampled_from([-900, -70, 50, 400, 1000]), min_size=1))
def test_a_rare_extreme_value_shares_no_bin(seed, extremes):
    codes = bin_column(np.append(np.random.default_rng(seed).random(5000), list(extremes)))[1]
    assert (np.bincount(codes)[codes[5000:]] == 1).all()


def test_edges_print_as_short_decimals():
    assert bin_column(np.array([0.1, 0.2, 0.7]))[0].tolist() == [0.15, 0.45]


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda X: X[::-2]])
@for_all(5, seed=seeds)
def test_any_cell_in_any_layout_gets_the_code_of_a_plain_search(layout, seed):
    data = table(seed, 60, 0, (*KINDS, "wide_levels"))
    binning = data.matrix.bins().binning
    odd = np.array([-np.inf, -1, -0.0, 0.5, 5, 255, 701, 1e300, np.inf])
    on_edges = binning.edges[:, :20].T
    X = np.vstack([data.X, on_edges, np.nextafter(on_edges, 9), np.tile(odd[:, None], 8)])
    X = layout(X)
    expected = [
        [twins.code_of(value, edges, n_levels) for value in values]
        for values, edges, n_levels in zip(X.T, *binning, strict=True)
    ]
    assert Binner.of(binning).codes(X).tolist() == expected


@pytest.mark.parametrize("n_levels", [1, 64, 254, 255, 256, 257, 1000])
def test_every_level_stays_apart_whether_it_takes_one_byte_or_two(n_levels):
    X = np.append(np.arange(n_levels), np.nan)[:, None]
    y = np.random.default_rng(0).normal(size=len(X))
    assert_close(train(TreeRegression(), Data.of(X, y, 0, [True])).predict(X)[:, 0], y)


@pytest.mark.parametrize("kinds", [KINDS * 3, ("wide_levels",), ("smooth", "wide_levels")])
def test_rows_taken_from_a_table_keep_their_own_codes(kinds):
    rows = np.random.default_rng(0).integers(200, size=150)
    part = table(0, 200, 0, kinds).take(rows).take(np.arange(149, 0, -2))
    model = train(TreeRegression(max_depth=4), part)
    means = model.predict(part.X)[:, 0]
    assert len(np.unique(means)) > 4
    for mean in np.unique(means):
        assert_close(mean, np.average(part.y[means == mean], weights=part.weight[means == mean]))
