"""Look-ups and transposing in vectors against numpy."""

import numpy as np
import pytest

from ensembles.jit import shuffles, simd
from ensembles.jit.decorators import kernel

floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@kernel
def _look_up(table, first, last, indices, out):
    simd.store(out, 0, shuffles.look_up(table, first, last, shuffles.load_lanes(indices, 0)))


@kernel
def _transpose(source, at, step, out):
    shuffles.transpose(source, at, step, out, out.shape[1])


@floats
def test_a_look_up_gives_the_entries_of_any_range_of_a_table(dtype):
    random, out = np.random.default_rng(0), np.empty(shuffles.LANES, dtype)
    table = random.random(256).astype(dtype)
    for first, last in [(0, 1), (2, 4), (0, 16), (0, 17), (16, 32), (0, 33), (64, 128), (5, 256)]:
        indices = np.r_[first, last - 1, random.integers(first, last, len(out) - 2)]
        _look_up(table, first, last, indices.astype(np.uint8), out)
        assert np.array_equal(out, table[indices])


@floats
def test_transposing_writes_a_vector_of_each_column_and_nothing_else(dtype):
    source, out = np.arange(1, 221, dtype=dtype).reshape(20, 11), np.zeros((9, 19), dtype)
    n_rows, expected = 64 // source.itemsize, out.copy()
    expected[:8, :n_rows] = source[1 : 1 + n_rows, 2:10].T
    _transpose(source, 13, 11, out)
    assert np.array_equal(out, expected)
