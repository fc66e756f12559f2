"""`Distinct` against counting and reading each cell in plain Python."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from ensembles.columns.distinct import Distinct


@pytest.mark.parametrize(
    "values",
    [
        ["b", "", None, "a", "a text too long to lie in its cell's own bytes"],
        [f"level {number}" for number in range(3000)],
        [7, None, -2, 0, 2**62],
        [0.5, None, -1.0, float("inf")],
        [True, None, False],
    ],
)
def test_each_row_gets_the_reading_of_its_own_cell(values):
    cells = [values[at] for at in np.random.default_rng(0).integers(len(values), size=5000)]
    distinct = Distinct(pl.concat([pl.Series(cells[:2000]), pl.Series(cells[2000:])]))
    assert dict(distinct.counted()) == Counter(cell for cell in cells if cell is not None)
    codes = {value: code for code, value in enumerate(values)}
    expected = [np.nan if cell is None else codes[cell] for cell in cells]
    np.testing.assert_array_equal(distinct.read(codes.get), expected)


def test_a_column_of_nulls_is_all_missing():
    distinct = Distinct(pl.Series([None, None], dtype=pl.String))
    assert not list(distinct.counted())
    assert np.isnan(distinct.read(len)).tolist() == [True, True]
