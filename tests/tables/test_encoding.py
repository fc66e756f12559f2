"""New rows are read as the training rows were, whatever brings them."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.tables import Feature, ReadOptions, Schema, TableError
from ensembles.columns.encoding import TableEncoder
from ensembles.transforms.date_parts import DateParts
from ensembles.transforms.preprocessor import Preprocessor
from tests.tables.helpers import FORMATS, as_json, batches, customers, prepared, read, table_of

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)

SCHEMA = Schema(
    target_feature=Feature(name="churn", type="category"),
    classes=["no", "yes"],
    features=[
        Feature(name="amount", type="number"),
        Feature(name="Plan", type="category", levels=["12", "Zürich", "hId", "hid", "true"]),
        Feature(name="seen", type="date"),
    ],
)
PREPROCESSOR = Preprocessor(SCHEMA, (DateParts(2, ("year", "weekday", "hour")),))
ROW = {"amount": 1.5, "Plan": "hid", "seen": "2024-01-31"}


def encoded(**cells):
    X, warnings = PREPROCESSOR.encode_rows([ROW | cells])
    return X[0], warnings


@seeded
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "key": st.just("k"),
                "amount": st.none() | st.floats(-1e12, 1e12).map(lambda x: float(f"{x:.15g}")),
                "Plan": st.sampled_from(
                    [None, "", "?", "12", "12.0", "ZÜRICH ", "hid", "HID", 'a,"b"']
                ),
                "seen": st.none()
                | st.datetimes(datetime(1950, 1, 1), datetime(2100, 1, 1)).map(
                    lambda t: t.replace(microsecond=0)
                ),
            }
        ),
        min_size=1,
        max_size=5,
    ),
    st.permutations(["key", "amount", "Plan", "seen"]),
)
def test_one_row_gets_one_answer_through_every_format(rows, order):
    alone = np.vstack([SCHEMA.encode_rows([row])[0] for row in as_json(rows)])
    arrays = [[row[name] for name in order] for row in as_json(rows)]
    np.testing.assert_array_equal(SCHEMA.encode_rows(arrays, order)[0], alone)
    for name, write in FORMATS.items():
        content = write([{name: row[name] for name in order} for row in rows])
        for table in (read(content), *batches(content)):
            np.testing.assert_array_equal(SCHEMA.encode_table(table)[0], alone, err_msg=name)


@settings(seeded, max_examples=200)
@given(
    st.lists(st.text("0123456789.,-+e $infa?\u00a0", max_size=7), min_size=1, max_size=20),
    st.sampled_from([",", ".", ""]),
)
def test_a_column_of_numbers_reads_as_its_cells_do(cells, thousands):
    feature = Feature(name="x", type="number", thousands=thousands)
    np.testing.assert_array_equal(
        feature.read_column(pl.Series(cells)), list(map(feature.read, cells))
    )


@seeded
@given(
    st.lists(
        st.from_regex(r"20\d\d-[01]\d-[0-3]\d[T ][0-2]\d:[0-6]\d:[0-6]\dZ?", fullmatch=True),
        min_size=1,
    )
)
def test_a_column_of_timestamps_reads_as_its_cells_do(cells):
    feature = Feature(name="x", type="date")
    np.testing.assert_array_equal(
        feature.read_column(pl.Series(cells)), list(map(feature.read, cells))
    )


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_is_scored_as_it_was_trained(name):
    content = FORMATS[name](customers())
    trained = prepared(read(content))
    stored = Preprocessor.from_parts(trained.preprocessor.parts())
    X, warnings = stored.encode_table(batches(content)[0])
    np.testing.assert_array_equal(X, trained.data.X)
    np.testing.assert_array_equal(stored.schema.encode_target(read(content)), trained.data.y)
    assert warnings == []


@pytest.mark.parametrize("twelve", ["12", 12, 12.0, " 12.0 "])
def test_twelve_is_twelve(twelve):
    assert encoded(amount=twelve, Plan=twelve)[0][:2].tolist() == [12, 0]


@pytest.mark.parametrize(
    ("cell", "code"), [("hId", 2), ("hid ", 3), ("zu\u0308rich", 1), (True, 4), ("TRUE", 4)]
)
def test_a_category_matches_exactly_or_by_the_only_other_case(cell, code):
    assert encoded(Plan=cell)[0][1] == code


@pytest.mark.parametrize("cell", ["HID", "gold"])
def test_an_unseen_category_is_missing_and_named(cell):
    X, warnings = encoded(Plan=cell)
    assert np.isnan(X[1])
    assert warnings == [f"Unseen categories of Plan were treated as missing: '{cell}'."]


def test_columns_match_by_name_in_any_case_and_extras_are_ignored():
    row = {"extra": [1], "SEEN": "2024-01-31", "plan ": "hid", "amount": 1.5}
    X, warnings = PREPROCESSOR.encode_rows([row, ROW])
    np.testing.assert_array_equal(X, [encoded()[0]] * 2)
    assert warnings == []


def test_an_absent_column_is_named_with_the_nearest_one_sent():
    row = {"amuont": 1, "colour": 2, "Plan": "hid", "seen": None}
    with pytest.raises(TableError, match=r"'amount' \(nearest: 'amuont'\).*`allow_missing`"):
        SCHEMA.encode_rows([row])
    for rows, allow_missing in [([row], True), ([row, ROW], False)]:
        X, warnings = SCHEMA.encode_rows(rows, allow_missing=allow_missing)
        assert np.isnan(X[0, 0])
        assert "'amount'" in warnings[0]


@pytest.mark.parametrize(
    "cells",
    [
        *({"amount": bad} for bad in ["lots", "-inf", 10**400, True, [1], "5 kg"]),
        {"Plan": {"a": 1}},
        {"seen": "2024-02-30"},
        {"seen": "01/02/2024"},
    ],
    ids=lambda cells: str(cells)[:30],
)
def test_a_bad_cell_is_an_error_with_row_and_column(cells):
    with pytest.raises(TableError) as caught:
        SCHEMA.encode_rows([ROW, ROW | cells])
    assert [(error.row, error.column) for error in caught.value.errors] == [(2, *cells)]


@pytest.mark.parametrize(
    "rows", [[[1, 2]], [ROW, [1, 2, 3]], [[1, "a", None], ROW], ["abc"], [None]]
)
def test_rows_of_the_wrong_shape_are_refused(rows):
    with pytest.raises(TableError, match=r"Row \d"):
        SCHEMA.encode_rows(rows)


def test_doubtful_cells_are_read_as_in_training_unless_the_file_or_caller_knows_better():
    fitted = prepared(read("x;day;churn\n1.234,5;31/01/2024;yes\n2,5;05/03/2024;no\n")).preprocessor
    month = fitted.matrix_names.index("day.month")
    row = {"x": "1.234", "day": "01/02/2024"}
    assert fitted.encode_rows([row])[0][0, [0, month]].tolist() == [1234, 2]
    told = ReadOptions(decimal=".", date_order="month_first")
    values, _ = fitted.schema.encode_rows([row], options=told)
    assert fitted.transform(values)[0, [0, month]].tolist() == [1.234, 1]
    american = batches("x,day\n1.234,01/02/2024\n2.5,01/31/2024\n")[0]
    assert fitted.encode_table(american)[0][0, [0, month]].tolist() == [1.234, 1]


def test_a_later_batch_may_lack_a_key():
    first = table_of(amount=[1], Plan=["hid"], seen=[None])
    encoder = TableEncoder(SCHEMA.features, first, allow_missing=False)
    X = encoder.encode(table_of(AMOUNT=[2], seen=[None]))
    np.testing.assert_array_equal(X[0, :2], [2, np.nan])
    assert "'Plan'" in encoder.warnings[0]


def test_labels_are_matched_like_categories():
    y = SCHEMA.encode_target(table_of(churn=[" yes", "NO.", None]))
    np.testing.assert_array_equal(y, [1, 0, np.nan])
    with pytest.raises(TableError, match="'maybe' is not a known class"):
        SCHEMA.encode_target(table_of(churn=["yes", "maybe"]))


def test_rows_in_batches_are_encoded_as_if_at_once():
    def in_batches(*batches):
        encoder = SCHEMA.row_batch_encoder(None, False, ReadOptions())
        return np.vstack(list(map(encoder.encode, batches))), encoder.finish()

    short, odd = {"Plan": "gold", "seen": None}, ROW | {"Plan": "tin"}
    X, warnings = in_batches([short], [odd])
    np.testing.assert_array_equal(X, SCHEMA.encode_rows([short, odd])[0])
    assert warnings == SCHEMA.encode_rows([short, odd])[1]
    with pytest.raises(TableError, match="lack the column 'amount'"):
        in_batches([short], [short])
    with pytest.raises(TableError, match="In row 3 of"):
        in_batches([ROW, ROW], [ROW | {"amount": "lots"}])
