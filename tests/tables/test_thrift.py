"""The reader of Parquet's footer and page headers."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.tables.formats.decoded_sizes import parquet_row_groups
from ensembles.columns.thrift import read_struct
from tests.tables.helpers import written

STRUCT = bytes.fromhex(
    "15 03"  # field 1: the i32 -2
    "11"  # field 2: true
    "18 02 00 00"  # field 3: a string of two zero bytes
    "19 26 02 d8 04"  # field 4: a list of the i64s 1 and 300
    "0c 28 17 0000000000000000 19 21 01 02 00"  # field 20: a double, and a list of two truths
    "00"
)
VALUES = [(1, -2), (2, 0), (3, 0), (4, 1), (4, 300), (20, 0), (20_01, 0), (20_02, 0), (20_02, 0)]


def read(data, start=0, max_values=100):
    values, end = read_struct(np.frombuffer(data, np.uint8), start, max_values)
    return list(values), end


def test_values_come_with_their_paths():
    assert read(b"ab" + STRUCT + b"cd", 2) == (VALUES, 2 + len(STRUCT))


@pytest.mark.parametrize(
    "text",
    [
        "15 02 05 02 04 00",  # a field that repeats
        "15 02 01 01 25 04 00",  # one that repeats, two after the id -1
        "15 02 05 82 80 08 04 00",  # one that repeats as the id 65,537
        "18 ff ff ff ff ff ff ff ff ff 01 00",  # a string of negative length
        "19 fc ff ff ff ff 07" + " 00" * 200,  # more values than are allowed
        "1c" * 20 + "00" * 21,  # too deep
        "1b 00 00",  # a map
    ],
)
def test_what_parquet_never_has_is_refused(text):
    with pytest.raises(ValueError, match="Thrift"):
        read(bytes.fromhex(text))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("15 82 80 80 80 10 00", [(1, 1)]),  # an i32 of 33 bits
        ("16 82 80 80 80 10 00", [(1, 2**31 + 1)]),  # which an i64 holds
        ("01 01 35 04 00", [(63, 0), (2, 2)]),  # three after the id -1
        ("0c 00 45 02 00 00", [(63, 0), (63_04, 1)]),  # a field of the id 0
    ],
)
def test_odd_ids_and_integers_are_read_as_thrift_reads_them(text, values):
    assert read(bytes.fromhex(text))[0] == values


def test_nothing_outside_the_data_is_read():
    for size in range(len(STRUCT)):
        with pytest.raises(ValueError, match="Thrift"):
            read(memoryview(STRUCT)[:size])
    for start in (-1, len(STRUCT)):
        with pytest.raises(ValueError, match="Thrift"):
            read(STRUCT, start)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_column_chunks_have_the_sizes_that_pyarrow_gives(version):
    table = pa.table({"pair": [{"a": 1, "b": 2}] * 5000, "x": range(5000), "y": ["level"] * 5000})
    options = {"row_group_size": 2000, "data_page_size": 100, "use_dictionary": ["y"]}
    content = written(table, data_page_version=version, **options)
    metadata, footer_bytes = pq.read_metadata(io.BytesIO(content)), content[-8:-4]
    paths, size = [None, None, "x", "y"], int.from_bytes(footer_bytes, "little")
    assert parquet_row_groups(pa.py_buffer(content), size, paths, lambda: None) == [
        [
            (
                paths[at],
                metadata.row_group(group).column(at).total_uncompressed_size,
                at == 3,
                False,
            )
            for at in (2, 3)
        ]
        for group in range(3)
    ]
