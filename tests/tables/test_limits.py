"""Input past a limit is refused, with the setting's name, before its memory is spent."""

import gzip
import io
import json
import sys
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from pyarrow import feather

from app.tables import LimitError, Limits, Roles, TableError, prepare
from tests.tables.helpers import (
    FORMATS,
    MORE_FORMATS,
    batches,
    customers,
    read,
    table_of,
    to_ods,
    written,
    zipped,
)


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


def test_an_endless_json_row_is_refused():
    with pytest.raises(LimitError, match="MAX_ROW_BYTES"):
        read(b'[{"a": [' + b"[]," * 100_000 + b"[]]}]", Limits(max_row_bytes=200_000))


def sheet_of(cells):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for address, value in cells.items():
            sheet.write(address, value)
    return content.getvalue()


REPEATED_ROW = (
    '<table:table-row table:number-rows-repeated="1000000"><table:table-cell office:value="1" '
    'office:value-type="float" table:number-columns-repeated="50"/></table:table-row>'
)
SWELLING_SHEETS = {
    "far cell": lambda: sheet_of({"A1": "a", "BG1048576": 1}),
    "farthest cell": lambda: sheet_of({"A1": "a", "XFD1048576": 1}),
    "shared string": lambda: sheet_of({f"A{row}": "x" * 32_000 for row in range(1, 20_000)}),
    "ods repeats": lambda: to_ods([["a"], REPEATED_ROW]),
}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits the parser's memory.")
@pytest.mark.parametrize("name", SWELLING_SHEETS)
def test_a_small_workbook_that_swells_is_refused(name):
    with pytest.raises(LimitError, match="stray cells"):
        read(SWELLING_SHEETS[name]())


def test_a_mostly_empty_sheet_is_read():
    assert read(sheet_of({"A1": "a", "D1": "b", "A2": 1, "D900000": 2})).n_rows == 2


class OverBudget(Exception):
    pass


class Budget(Limits):
    def reserve(self, part, n_bytes):
        if n_bytes > 50_000_000:
            raise OverBudget(part)


def repeated(text, n_rows):
    return pa.table({"x": pa.DictionaryArray.from_arrays(np.zeros(n_rows, np.int8), [text])})


def zeros(n_rows):
    return pa.table({"x": np.zeros(n_rows, np.int64)})


def understated(content):
    """The Parquet file with a footer that gives its column's decoded size as 0."""
    zigzag = 2 * pq.read_metadata(io.BytesIO(content)).row_group(0).total_byte_size
    true = bytes([*(zigzag >> shift & 127 | 128 for shift in (0, 7, 14)), zigzag >> 21])
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    content = content[:start] + content[start:].replace(true, b"\x80\x80\x80\x00")
    assert pq.read_metadata(io.BytesIO(content)).row_group(0).total_byte_size == 0
    return content


SWELLING_FILES = {
    "parquet runs": lambda: written(zeros(8_000_000)),
    "parquet dictionary": lambda: written(repeated("x" * 10**5, 10**4), store_schema=False),
    "parquet long string": lambda: written(pa.table({"x": ["x" * 6 * 10**7]}), compression="zstd"),
    "parquet false footer": lambda: understated(SWELLING_FILES["parquet long string"]()),
    "parquet prefixes": lambda: written(
        pa.table({"x": ["x" * 10**5] * 1_000}),
        use_dictionary=False,
        column_encoding="DELTA_BYTE_ARRAY",
    ),
    "arrow dictionary": lambda: written(repeated("x" * 10**5, 10**4), feather.write_feather),
    "arrow compressed": lambda: written(zeros(8_000_000), feather.write_feather, chunksize=10**7),
    "zipped parquet": lambda: zipped({"a.parquet": b"PAR1" + bytes(6 * 10**7)}),
    "gzipped json": lambda: gzip.compress(b"[" + b"{}," * 2 * 10**7 + b"{}]", 1),
    "short lines": lambda: ",".join(f"c{n}" for n in range(999)) + "\n" + "1\n" * 100_000,
}


@pytest.mark.parametrize("name", SWELLING_FILES)
def test_memory_is_declared_before_it_is_spent(name):
    content = SWELLING_FILES[name]()
    pool, counted = pa.default_memory_pool(), POOLS[name]
    pa.set_memory_pool(counted)
    tracemalloc.start()
    try:
        with pytest.raises(OverBudget):
            read(content, Budget())
        assert tracemalloc.get_traced_memory()[1] + counted.max_memory() < 50_000_000
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(pool)


# They must outlive whatever was allocated from them.
POOLS = {name: pa.proxy_memory_pool(pa.default_memory_pool()) for name in SWELLING_FILES}


def test_a_list_column_of_parquet_is_not_decoded():
    lists = pa.ListArray.from_arrays([0, 10**7], np.zeros(10**7, np.int64))
    content = written(pa.table({"x": [1], "lists": lists}), use_dictionary=False)
    assert pq.read_metadata(io.BytesIO(content)).row_group(0).total_byte_size > 50_000_000
    assert batches(content, Budget())[0].frame["x"].to_list() == [1]


@pytest.mark.parametrize("name", FORMATS | MORE_FORMATS)
def test_every_reader_declares_its_memory(name):
    class NoMemory(Limits):
        def reserve(self, part, n_bytes):
            raise OverBudget(part)

    with pytest.raises(OverBudget):
        read((FORMATS | MORE_FORMATS)[name](customers()), NoMemory())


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
