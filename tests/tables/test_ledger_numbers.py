"""Negative numbers and zeros as accounting formats write them."""

import numpy as np
import pandas as pd
import pytest

from ensembles import DecisionTreeRegressor
from ensembles.columns.cells.numbers import parse_number
from ensembles.columns.feature import Feature
from tests.tables.helpers import prepared, read, to_csv

VALUES = [-1200.0 - 50 * at for at in range(25)] + [1500.0 + at for at in range(5)]


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        ("{:,.2f}", "({:,.2f})"),
        (" $ {:,.2f} ", " $ ({:,.2f})"),
        ("$   {:,.2f}", "$   ( {:,.2f} )"),
        ("${:,.2f}", "$({:,.2f})"),
        ("{:.2f} €", "({:.2f}) €"),
        ("{:.0f}%", "({:.0f}%)"),
        ("{:.0f} %", "({:.0f})%"),
        ("{:.0f}", "{:.0f}-"),
        ("{:,.2f} EUR", "{:,.2f}- EUR"),
        ("${:,.2f}", "${:,.2f}-"),
        ("{:.0f},-", "-{:.0f},-"),
    ],
)
def test_a_ledgers_column_is_numbers(positive, negative):
    cells = [(negative if value < 0 else positive).format(abs(value)) for value in VALUES]
    rows = [{"x": cell, "y": value + 0.5} for cell, value in zip(cells, VALUES, strict=True)]
    table = read(to_csv(rows))
    result = prepared(table, "y")
    assert result.data.X[:, 0].tolist() == VALUES
    assert result.schema.encode_table(table)[0][:, 0].tolist() == VALUES
    assert result.schema.encode_rows(rows)[0][:, 0].tolist() == VALUES
    assert prepared(table, "x").data.y.tolist() == VALUES
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": cells}), VALUES)
    np.testing.assert_allclose(model.predict(pd.DataFrame({"x": VALUES})), VALUES)


def test_a_dash_beside_a_currency_is_zero_and_doubtful_signs_are_no_numbers():
    assert parse_number("$ -   ".strip())[:2] == (0, "$")
    assert parse_number("- €")[:2] == (0, "€")
    assert parse_number("1.200,50-") == (-1200.5, "", ",")
    for text in ("-12-", "(12-)", "(-12)", "$ (-12)", "12-15", "12-A", "2024-01-", "(030) 12", "-"):
        assert parse_number(text) is None, text


def test_a_grade_does_not_match_a_negative_level():
    assert np.isinf(Feature(name="grade", type="category", levels=["-2", "2"]).read("2-"))
