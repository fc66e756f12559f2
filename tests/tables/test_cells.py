"""One value has one meaning in every format, in training, in prediction and in the library."""

import io
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from app.tables import Feature, Schema, TableError
from ensembles import DecisionTreeRegressor
from ensembles.columns.cells.text import clean, fold_case
from ensembles.columns.encoding import TableEncoder
from tests.tables.helpers import batches, prepared, read, table_of, to_csv

N = 40
NEW_YORK = timezone(timedelta(hours=-5))


def trained(cells, **roles):
    """The schema for one column `x`."""
    y = [index + 0.5 for index in range(len(cells))]
    return prepared(table_of(x=list(cells), y=y), "y", **roles).schema


def value(schema, cell):
    """What a JSON row gives for the cell, which must be what a table gives."""
    found = schema.encode_rows([{"x": cell}])[0][0, 0]
    np.testing.assert_array_equal(schema.encode_table(table_of(x=[cell]))[0][0, 0], found)
    return found


def moment(schema, cell):
    return str(datetime(1970, 1, 1) + timedelta(seconds=value(schema, cell)))


def days(first, last, spelling="%Y-%m-%d"):
    return pd.date_range(first, last, periods=N).strftime(spelling).tolist()


@dataclass
class Kind:
    """How to draw a value, and its forms where they differ from the value itself."""

    draw: object
    text: object = str
    json: object = None
    typed: object = None
    sheet_format: str | None = None
    in_sheet: object = None


def _day(rng):
    return date(1940, 1, 1) + timedelta(int(rng.integers(60 * 365)))


def _moment(rng):
    return datetime(2024, 1, 1) + timedelta(minutes=int(rng.integers(500_000)))


KINDS = {
    "number": Kind(lambda rng: round(rng.normal(0, 1000), 2)),
    "integer": Kind(lambda rng: int(rng.integers(-500, 500))),
    "trailing minus": Kind(
        lambda rng: int(rng.integers(-5000, 500)), lambda x: f"{x:+}"[1:] + "-" * (x < 0)
    ),
    "percent": Kind(
        lambda rng: int(rng.integers(5, 96)) / 100, lambda x: f"{x:.0%}", sheet_format="0%"
    ),
    "boolean": Kind(lambda rng: bool(rng.integers(2)), json.dumps),
    "level": Kind(lambda rng: str(rng.choice(["Zürich", "a, b", "007", "10E1", "100"]))),
    "long code": Kind(lambda rng: 1234567890123456000 + int(rng.integers(4)), in_sheet=str),
    "20-digit id": Kind(lambda rng: 10**19 + int(rng.integers(4)), in_sheet=str),
    "date": Kind(_day, json=str, sheet_format="yyyy-mm-dd"),
    "short date": Kind(_day, lambda x: f"{x:%m/%d/%y}", str, sheet_format="m/d/yy"),
    "pandas date": Kind(
        _day, json=lambda x: (x - date(1970, 1, 1)).days * 86_400_000, sheet_format="yyyy-mm-dd"
    ),
    "timestamp": Kind(_moment, json=datetime.isoformat, sheet_format="yyyy-mm-dd hh:mm"),
    "zoned": Kind(
        lambda rng: _moment(rng).replace(tzinfo=NEW_YORK),
        json=datetime.isoformat,
        typed=lambda cells: pl.Series(cells).dt.convert_time_zone("Etc/GMT+5"),
        in_sheet=str,
    ),
    "time of day": Kind(
        lambda rng: time(*rng.integers([24, 60]).tolist()),
        lambda x: f"{x:%I:%M %p}",
        str,
        sheet_format="hh:mm",
    ),
    "duration": Kind(
        lambda rng: timedelta(minutes=int(rng.integers(10, 3000))),
        lambda x: str(pd.Timedelta(x)),
        lambda x: x // timedelta(milliseconds=1),
        sheet_format="[h]:mm:ss",
    ),
}


def tables_of(kind, cells):
    """The same column, with a target, from a file of each format."""
    y = [index + 0.5 for index in range(len(cells))]

    def rows(form):
        forms = [cell if cell is None or form is None else form(cell) for cell in cells]
        return [{"x": x, "y": target} for x, target in zip(forms, y, strict=True)]

    files = {
        "csv": to_csv(rows(kind.text)),
        "json": json.dumps(rows(kind.json)),
        "jsonl": "\n".join(map(json.dumps, rows(kind.json))),
    }
    frame = pl.DataFrame({"x": (kind.typed or pl.Series)(cells), "y": y})
    for name in ("parquet", "ipc"):
        getattr(frame, f"write_{name}")(content := io.BytesIO())
        files[name] = content.getvalue()
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet, shown = workbook.add_worksheet(), {"num_format": kind.sheet_format or "General"}
        sheet.write_row(0, 0, ["x", "y"])
        for number, row in enumerate(rows(kind.in_sheet), 1):
            sheet.write(number, 0, row["x"], workbook.add_format(shown))
            sheet.write(number, 1, row["y"])
    tables = {name: read(file) for name, file in (files | {"xlsx": content.getvalue()}).items()}
    library = {
        "dicts": rows(kind.json),
        "polars": frame.select("x"),
        "pandas": pd.DataFrame(
            {"x": pd.Series(cells, dtype=object if int in map(type, cells) else None)}
        ),
        "pandas text": pd.DataFrame(rows(kind.text))[["x"]],
    }
    library["dicts"] = [{"x": row["x"]} for row in library["dicts"]]
    return tables, library, y


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_cell_means_the_same_by_every_route(name, seed):
    kind, rng = KINDS[name], np.random.default_rng(seed)
    cells = [None if index % 9 == 4 else kind.draw(rng) for index in range(N)]
    tables, library, y = tables_of(kind, cells)
    # The rank of each row's value: equal cells must stay equal, and others apart and in order.
    known = sorted(set(cells) - {None})
    ranks = [len(known) if cell is None else known.index(cell) for cell in cells]
    for source, table in tables.items():
        result = prepared(table, "y")
        X = result.data.X
        assert np.unique(X[:, 0], return_inverse=True)[1].tolist() == ranks, source
        stored = Schema.model_validate_json(result.schema.model_dump_json())
        assert stored.model_dump() == result.schema.model_dump()
        encode = result.preprocessor
        for other, sent in tables.items():
            np.testing.assert_array_equal(encode.encode_table(sent)[0], X, f"{source}, {other}")
        alone = [encode.encode_rows([row])[0][0] for row in library["dicts"]]
        np.testing.assert_array_equal(alone, X, source)
    means = pd.Series(y).groupby(ranks).transform("mean")
    for source, X in library.items():
        tree = DecisionTreeRegressor(min_samples_leaf=1).fit(X, y)
        for other, sent in library.items():
            np.testing.assert_allclose(tree.predict(sent), means, err_msg=f"{source}, {other}")


@pytest.mark.parametrize(
    ("cell", "points"), [("90%", 90), (0.9, 90), (90, 90), ("0.07", 7), (0.97, 97), (3, 3), (0, 0)]
)
def test_a_bare_number_for_percents_takes_the_scale_that_fits(cell, points):
    assert value(trained([f"{x}%" for x in range(5, 96, 5)]), cell) == points


def test_a_percent_for_plain_numbers_takes_the_scale_that_fits():
    assert value(trained([0.05, 0.5, 0.95]), "90%") == 0.9
    assert value(trained([5.5, 50, 95]), "90%") == 90


def test_an_outlier_takes_the_scale_of_the_rest_of_its_column():
    sent = table_of(x=["0.5%", *["40%"] * 20])
    assert trained([0.05, 0.5, 0.95]).encode_table(sent)[0][:2, 0].tolist() == [0.005, 0.4]


def test_a_number_that_fits_two_scales_needs_its_unit_or_a_file_that_shows_the_scale():
    schema = trained(["0.1%", "50%", "95%"])
    with pytest.raises(TableError, match=r"no clear scale.*'%'"):
        value(schema, 0.5)
    with pytest.raises(TableError, match="no clear scale"):
        schema.encode_rows([[0.5], [70]], ["x"])
    assert schema.encode_table(table_of(x=[0.5, 70]))[0].ravel().tolist() == [0.5, 70]


def test_other_rows_never_change_what_a_number_means():
    schema, cells = trained(["5%", "50%", "95%"]), [0.9, *[50] * 20]
    assert value(schema, 0.9) == schema.encode_rows([[x] for x in cells], ["x"])[0][0, 0] == 90
    with pytest.raises(TableError, match=r"row 1 .*no clear scale"):
        schema.encode_table(table_of(x=cells))


@pytest.mark.parametrize(
    ("cells", "cell", "other", "meaning"),
    [(["5%", "95%"], 1, 50, 1), (["5%", "95%"], 1.2, 0.5, 120), ([0.05, 0.9], "0.5%", "9%", 0.005)],
)
def test_a_percent_beyond_the_training_range_is_not_guessed(cells, cell, other, meaning):
    with pytest.raises(TableError, match="no clear scale"):
        value(trained(cells), cell)
    assert trained(cells).encode_table(table_of(x=[cell, other]))[0][0, 0] == meaning


@pytest.mark.parametrize("numbers", [[45292, 45323, 45380], [20240101, 20240201, 20240329]])
@pytest.mark.parametrize("cell", ["2024-02-01", "1 Feb 2024"])
def test_a_date_for_a_column_that_had_dates_as_numbers(numbers, cell):
    assert value(trained(numbers), cell) == numbers[1]
    with pytest.raises(TableError, match="not a finite number"):
        value(trained([5, 45323]), cell)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%m/%d/%y", "%d-%b-%y"])
def test_a_two_digit_year_takes_the_century_of_training(spelling):
    schema = trained(days("1940", "1999", spelling))
    assert schema.features[0].years == (1940, 1999)
    assert moment(schema, "3/15/55") == "1955-03-15 00:00:00"
    with pytest.raises(TableError, match="two centuries"):
        value(trained(days("1905", "2020")), "15 Mar 10")


def test_dates_that_may_start_with_the_year_need_their_order():
    content = to_csv([{"x": x, "y": 0.5} for x in days("2024-01-01", "2024-03-30", "%y/%m/%d")])
    with pytest.raises(TableError, match="`date_order` to year_first"):
        prepared(read(content), "y")
    schema = prepared(read(content, date_order="year_first"), "y").schema
    assert moment(schema, "24/03/21") == "2024-03-21 00:00:00"
    with pytest.raises(TableError, match="year-first"):
        value(trained(days("2024-01", "2024-12")), "24/03/15")
    assert trained(days("1985", "1999", "%y/%m/%d")).features[0].years == (1985, 1999)
    assert trained(days("2021", "2024", "%d/%m/%y")).features[0].years == (2021, 2024)


@pytest.mark.parametrize(
    ("number", "day"),
    {
        44582400000: "1971-06-01",
        -467078400000: "1955-03-15",
        -86400000: "1969-12-31",
        86400000: "1970-01-02",
        0: "1970-01-01",
        -467078400: "1955-03-15",
        1706659200: "2024-01-31",
        1706659200 * 10**9: "2024-01-31",
        253402214400000: "9999-12-31",
        19550315: "1955-03-15",
        30000101: "3000-01-01",
        "00010101": "0001-01-01",
    }.items(),
)
def test_a_unix_time_takes_the_unit_that_fits(number, day):
    assert moment(trained(days("1940", "1999")), number) == f"{day} 00:00:00"


@pytest.mark.parametrize(
    ("zones", "sent", "hour"),
    [
        ([""], "14:00-05:00", 14),
        (["-05:00"], "14:00", 14),
        (["-05:00"], "19:00Z", 14),
        (["Z"], "14:00-05:00", 19),
        (["-05:00", "-05:00", "+01:00"], "19:00Z", 14),
        (["-05:00", "+01:00"], "14:00", None),
    ],
)
def test_a_time_is_read_on_the_clock_of_training(zones, sent, hour):
    schema = trained(
        [f"{x}T09:30{zones[at % len(zones)]}" for at, x in enumerate(days("2024", "2025"))]
    )
    if hour is None:
        with pytest.raises(TableError, match="no UTC offset"):
            value(schema, f"2024-06-01T{sent}")
    else:
        assert moment(schema, f"2024-06-01T{sent}") == f"2024-06-01 {hour}:00:00"


@pytest.mark.parametrize(
    "cell", ["1:30", "01:30:00", "1:30 AM", "PT90M", "1h 30m", "90 min", "90m", 5400, 5_400_000]
)
def test_spellings_of_a_duration(cell):
    assert value(trained(["0:10:00", "2:00:00", "1 day, 0:00:00"]), cell) == 5400


def test_minutes_among_hours_are_minutes():
    assert value(trained(["59:30", "1:02:10", "48:00"]), "59:30") == 3570
    with pytest.raises(TableError, match="where the column has 'min'"):
        value(trained(["5 min", "90 min"]), "45:30")


@pytest.mark.parametrize("codes", [["10E1", "1E2", "100"], ["250", "250.0", "251"]])
def test_codes_that_are_equal_as_numbers_stay_apart(codes):
    content = to_csv([{"x": code, "y": at + 0.5} for at, code in enumerate(codes * 5)])
    schema = prepared(read(content), "y", column_types={"x": "category"}).schema
    assert [schema.features[0].levels[int(value(schema, code))] for code in codes] == codes
    assert np.isnan(value(schema, "25E1"))


def test_booleans_are_read_by_a_column_of_zeros_and_ones():
    assert [value(trained([0, 1, 1]), cell) for cell in (True, "FALSE")] == [1, 0]
    with pytest.raises(TableError, match="not a finite number"):
        value(trained([-1, 1, 1]), False)


def test_a_doubtful_mark_between_semicolons_is_right_or_refused():
    with pytest.raises(TableError, match="`decimal`"):
        prepared(read("x;y\n10.502;a\n11.340;b\n"), "y")
    sent = batches("x;z\n2,500;a\n")[0]
    assert trained([0.5, 9.5]).encode_table(sent)[0][0, 0] == 2.5
    assert trained([500, 9500]).encode_table(sent)[0][0, 0] == 2500
    with pytest.raises(TableError, match="`decimal`"):
        trained([0.5, 9500]).encode_table(sent)
    tabs = batches("x\tz\n2,500\ta\n")[0]
    assert trained([0.5, 9.5]).encode_table(tabs)[0][0, 0] == 2.5
    assert trained([0.5, 9500]).encode_table(tabs)[0][0, 0] == 2500


def test_a_bare_na_of_r_stays_a_level_for_a_model_of_the_first_release():
    sent, schema = batches('"x","z"\nNA,1\n"LOW",2\n')[0], trained(["LOW", "NA"] * 5)
    assert np.isnan(schema.encode_table(sent)[0][0, 0])
    released = Feature(name="x", type="category", levels=["LOW", "NA"])
    assert TableEncoder([released], sent, False).encode(sent).ravel().tolist() == [1, 0]


@pytest.mark.parametrize("container", [np.array, list])
def test_long_codes_stay_apart_in_arrays_and_lists(container):
    X = container([[1234567890123456000 + index] for index in range(3)] * 10)
    for declared in (None, [0]):
        tree = DecisionTreeRegressor(categorical_features=declared).fit(X, [1, 2, 3] * 10)
        assert tree.predict(X[:3]).tolist() == [1, 2, 3]


@pytest.mark.parametrize("last", [date(9999, 12, 31), datetime(9999, 12, 31)])
def test_the_year_9999_is_read(last):
    pl.DataFrame({"x": [last.replace(year=2020), last], "y": [0.5, 1.5]}).write_parquet(
        content := io.BytesIO()
    )
    result = prepared(read(content.getvalue()), "y")
    assert result.data.X[1, 0] == pytest.approx(10_000, abs=0.01)
    assert result.schema.features[0].years == (2020, 2020)


@pytest.mark.parametrize(
    ("fields", "cell", "expected"),
    [
        ({"type": "date"}, "3/15/55", datetime(2055, 3, 15, tzinfo=UTC).timestamp()),
        ({"type": "date"}, 44582400000, 44582400000),
        ({"type": "date"}, "1970-01-01T14:00-05:00", 19 * 3600),
        ({"type": "number", "unit": "%"}, 0.9, 0.9),
        ({"type": "category", "levels": ["10", "100"]}, "10E1", 1),
    ],
)
def test_a_stored_feature_without_the_newer_fields_keeps_its_reading(fields, cell, expected):
    assert Feature(name="x", **fields).read(cell) == expected


def test_a_stored_feature_keeps_reading_a_typed_duration_as_seconds():
    pl.DataFrame({"x": [timedelta(minutes=2)]}).write_parquet(content := io.BytesIO())
    plain = Feature(name="x", type="number")
    schema = Schema(target_feature=plain, classes=None, features=[plain])
    assert schema.encode_table(read(content.getvalue()))[0][0, 0] == 120


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73", "\u0301\uff9e"])
def test_a_long_run_of_combining_marks_is_not_sorted_and_a_long_cell_is_refused(marks):
    text = "a" + marks * 40_000
    assert clean(text) == fold_case(text) == text
    for cells in (["a", "b"], [1.5, 2.5], days("2020", "2021")):
        with pytest.raises(TableError, match="limit of 10,000 characters"):
            value(trained(cells), text)
    with pytest.raises(TableError, match="limit of 10,000 characters"):
        trained([text, "b"], column_types={"x": "category"})
