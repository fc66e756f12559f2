"""Parquet, Arrow and JSON as pandas and Spark write them."""

import json
import uuid
from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from app.tables import TableError, profile
from tests.tables.helpers import as_json, assert_same, batches, customers, prepared, read, written

FRAME = pd.DataFrame(as_json(customers()))


both_formats = pytest.mark.parametrize("write", [pq.write_table, feather.write_feather])


@both_formats
@pytest.mark.parametrize(
    ("array", "cell"),
    [
        (pa.array([0, None], pa.timestamp("s", "+05:30")), "1970-01-01T05:30:00+05:30"),
        (pa.array([0, None], pa.timestamp("ns", "-03:30")), "1969-12-31T20:30:00-03:30"),
        (pa.array([datetime(9999, 12, 31), None]), datetime(9999, 12, 31)),
        (pa.array([2**63 - 1, None], pa.timestamp("us")), datetime.max),
        (pa.array([2**31 - 1, None], pa.date32()), datetime(9999, 12, 31)),
        (pa.array(["é".encode(), None]), "é"),
        (pa.array([b"ab", None], pa.binary(2)), "ab"),
        (pa.array(["a", None]).dictionary_encode(), "a"),
        (pa.array([Decimal("1.5"), None], pa.decimal256(20, 1)), 1.5),
        (pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()), str(uuid.UUID(int=7))),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_a_typed_column_keeps_its_values(write, array, cell):
    assert read(written(pa.table({"x": array}), write)).frame["x"].to_list() == [cell, None]


@both_formats
@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h"])
def test_a_period_is_the_time_at_which_it_starts(write, frequency):
    periods = pd.period_range("2023-11-15", periods=3, freq=frequency)
    table = read(written(pa.Table.from_pandas(pd.DataFrame({"x": periods})), write))
    assert table.frame["x"].to_list() == list(periods.start_time)


def test_the_timestamps_of_spark_reach_the_year_9999():
    days = [datetime(2024, 1, 1), datetime(9999, 12, 31)]
    table = read(written(pa.table({"x": days}), use_deprecated_int96_timestamps=True))
    assert table.frame["x"].to_list() == days
    assert profile(table).columns[0].max.startswith("9999-12-3")


@pytest.mark.parametrize(
    ("array", "write"),
    [
        (pa.array([[1, 2]] * 60), pq.write_table),
        (pa.array([{"a": 1}] * 60), pq.write_table),
        (pa.array([b"\xff\xfe"] * 60), pq.write_table),
        (pa.array([0] * 60, pa.timestamp("us", "Mars/Olympus")), feather.write_feather),
        (pa.array([(1, 2, 3)] * 60, pa.month_day_nano_interval()), feather.write_feather),
    ],
    ids=["list", "struct", "bytes", "zone", "interval"],
)
def test_an_unsupported_column_is_an_error_only_where_it_is_used(array, write):
    clean = pa.Table.from_pandas(FRAME)
    table = read(written(clean.add_column(1, "odd", array), write))
    assert_same(prepared(table, ignore=["odd"]), prepared(read(written(clean))))
    with pytest.raises(TableError, match=r"'odd' .* unsupported .*`ignore`"):
        prepared(table)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_every_encoding_of_parquet_strings_is_read(encoding):
    table = pa.table({"x": ["ab", "abc", None]})
    content = written(table, use_dictionary=False, column_encoding=encoding)
    assert read(content).frame["x"].to_list() == ["ab", "abc", None]


def test_no_damage_to_a_parquet_footer_ends_the_process():
    content = written(pa.table({"x": ["a", "b"]}), store_schema=False)
    footer_bytes = int.from_bytes(content[-8:-4], "little")
    n_refused = 0
    for place in range(len(content) - 8 - footer_bytes, len(content) - 8):
        try:
            read(content[:place] + b"\0" + content[place + 1 :])
        except TableError:
            n_refused += 1
    assert n_refused > 20


def test_runs_are_expanded():
    table = pa.table({"x": pa.RunEndEncodedArray.from_arrays([2, 3], ["a", "b"])})
    assert read(written(table, feather.write_feather)).frame["x"].to_list() == ["a", "a", "b"]


@pytest.mark.parametrize(
    "write",
    [
        lambda frame: frame.to_parquet(),
        lambda frame: written(frame, feather.write_feather),
        lambda frame: frame.to_csv(),
        lambda frame: frame.set_axis(frame.index % 30).to_csv(),
        lambda frame: frame.rename_axis("__null_dask_index__").to_parquet(),
        lambda frame: frame.reset_index(names="__index_level_0__").to_csv(index=False),
        *(
            lambda frame, orient=orient: frame.to_json(orient=orient)
            for orient in ["columns", "index", "split", "records", "table"]
        ),
    ],
)
def test_the_index_of_a_shuffled_frame_is_no_feature(write):
    frame = FRAME.sample(frac=1, random_state=0)
    assert_same(prepared(read(write(frame))), prepared(read(frame.to_csv(index=False))))


@pytest.mark.parametrize("orient", ["columns", "index"])
def test_the_orientation_follows_from_the_types_or_is_asked_for(orient):
    frame = FRAME.set_axis([f"c{number}" for number in range(60)])
    assert read(frame.to_json(orient=orient)).names == list(FRAME)
    assert batches(FRAME[:1].to_json(orient=orient))[0].names == list(FRAME)
    numbers = frame[["age", "income"]].to_json(orient=orient)
    with pytest.raises(TableError, match="`orient`"):
        read(numbers)
    assert read(numbers, orient=orient).names == ["age", "income"]


@pytest.mark.parametrize("wrap", [list, lambda rows: {"n": 1, "records": rows}])
def test_a_document_of_many_pieces_is_read_like_a_small_one(wrap):
    rows = [{"x": 1.234, "flag": True, "code": 2**60}] * 12_000
    rows += [{"X": "n/a", "flag": 2, "code": 0.5, "late": 10**20}] * 12_000
    large, small = (read(json.dumps(wrap(part))) for part in (rows, [rows[0], rows[-1]]))
    assert large.frame[[0, -1]].equals(small.frame)
    with pytest.raises(TableError, match="Row 24001 is not an object"):
        read(json.dumps(wrap([*rows, 5])))
