"""Input past a limit is refused, with the setting's name, before its memory is spent."""

import gzip
import io
import json
import tracemalloc

import pytest
import xlsxwriter

from app.tables import LimitError, Limits, Roles, TableError, prepare
from tests.tables.helpers import FORMATS, customers, read, table_of


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("limit", "value"),
    [("max_rows", 59), ("max_columns", 4), ("max_cells", 299), ("max_unpacked_bytes", 1_000)],
)
def test_every_format_keeps_every_limit(name, limit, value):
    with pytest.raises(LimitError, match=f"STUMPERY_{limit.upper()}"):
        read(FORMATS[name](customers(60)), Limits(**{limit: value}))


@pytest.mark.parametrize("name", FORMATS)
def test_a_table_at_the_limits_is_read(name):
    assert read(FORMATS[name](customers(60)), Limits(max_rows=60, max_columns=5)).n_rows == 60


def test_cells_of_many_lines_are_one_row():
    content = "a,b\n" + ('1,"' + "line\n" * 50 + '"\n') * 60
    assert read(gzip.compress(content.encode()), Limits(max_rows=60)).n_rows == 60


@pytest.mark.parametrize(
    ("limit", "value"), [("max_unpacked_bytes", 5 * 10**7), ("max_rows", 10**7)]
)
def test_a_gzip_bomb_is_refused_without_being_held(limit, value):
    bomb = gzip.compress(b"a,b\n" * 250_000) * 100
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match=limit.upper()):
            read(bomb, Limits(**{limit: value}))
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_an_endless_line_is_refused():
    with pytest.raises(LimitError, match="MAX_ROW_BYTES"):
        read(gzip.compress(b"x" * 2**20) * 40)


def test_a_sheet_with_one_far_cell_is_refused():
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", 1)
    with pytest.raises(LimitError, match="MAX_CELLS"):
        read(content.getvalue())


def test_rows_that_share_no_keys_are_refused_before_they_are_squared():
    with pytest.raises(LimitError, match="MAX_COLUMNS"):
        read(json.dumps([{f"key {index}": 1} for index in range(20_000)]))


@pytest.mark.parametrize("depth", [40, 100_000])
def test_deep_nesting_is_refused(depth):
    with pytest.raises(TableError, match="nesting"):
        read('[{"a": ' + "[" * depth + "]" * depth + "}]")


def test_too_many_classes_are_refused():
    table = table_of(x=[1, 2, 1, 2], y=list("abcd"))
    with pytest.raises(TableError, match="STUMPERY_MAX_CLASSES"):
        prepare(table, Roles(target="y"), Limits(max_classes=3))
