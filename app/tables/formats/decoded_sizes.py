"""How large a Parquet or Arrow file is once decompressed, from its headers alone.

pyarrow has no such figure for Arrow, and its `ColumnChunkMetaData` aborts the process on some
damaged Parquet footers. So the few fields that tell the size are read here.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ensembles.arrays import Array
from ensembles.columns.thrift import read_struct

_DICTIONARY_ENCODINGS = {2, 8}
_DELTA_STRING_ENCODINGS = {6, 7}
_MAX_HEADER_VALUES = 1000  # a page's header has about twenty

# Paths in parquet.thrift, from a `FileMetaData`, a `ColumnMetaData` and a `PageHeader`.
_ROW_GROUP, _COLUMN_METADATA = 4, 4_01_03
_ENCODINGS, _N_VALUES, _N_BYTES, _DATA_START, _DICTIONARY_START = 2, 5, 6, 9, 11
_PAGE_TYPE, _PAGE_BYTES, _PAGE_STORED_BYTES, _PAGE_ENCODINGS = 1, 2, 3, (5_02, 8_04)
_PAGE_VALUES = {0: 5_01, 3: 8_01}  # by the page's type, for the two versions of data pages

_Fields = dict[int, list[int]]


class ColumnChunk(NamedTuple):
    path: str
    n_bytes: int
    has_dictionary: bool
    has_deltas: bool


def parquet_row_groups(
    content: pa.Buffer, footer_bytes: int, paths: list[str | None], checkpoint: Callable[[], None]
) -> list[list[ColumnChunk]]:
    """The column chunks of each row group. `paths` has None for a column that is not wanted."""
    data = np.frombuffer(memoryview(content).toreadonly(), np.uint8)
    try:
        return [
            [
                _column_chunk(path, fields, data, checkpoint)
                for path, fields in zip(paths, group, strict=True)
                if path is not None
            ]
            for group in _column_metadata(data[-8 - footer_bytes : -8])
        ]
    except (LookupError, ValueError):
        raise EOFError("its footer or a page's header is invalid") from None


def _column_metadata(footer: Array) -> list[list[_Fields]]:
    """That of each row group's columns."""
    groups: list[list[_Fields]] = []
    for path, number in read_struct(footer, 0, len(footer))[0]:
        if path // 100 == _COLUMN_METADATA:
            groups[-1][-1][path % 100].append(number)
        elif path == _COLUMN_METADATA:
            groups[-1].append(defaultdict(list))
        elif path == _ROW_GROUP:
            groups.append([])
    return groups


def _column_chunk(
    path: str, fields: _Fields, data: Array, checkpoint: Callable[[], None]
) -> ColumnChunk:
    """With the sizes and encodings of its pages. The reader goes by those, not by the footer."""
    position = min([fields[_DATA_START][0], *filter(None, fields[_DICTIONARY_START])])
    encodings, n_bytes, n_values = set(fields[_ENCODINGS]), 0, 0
    while n_values < fields[_N_VALUES][0]:
        checkpoint()
        values, position = read_struct(data, position, _MAX_HEADER_VALUES)
        page = dict(values)
        encodings.update(page[one] for one in _PAGE_ENCODINGS if one in page)
        if counter := _PAGE_VALUES.get(page[_PAGE_TYPE]):
            n_values += page.get(counter, 0)
        n_bytes += max(page[_PAGE_BYTES], 0)
        position += max(page[_PAGE_STORED_BYTES], 0)
    return ColumnChunk(
        path,
        max(fields[_N_BYTES][0], n_bytes),
        bool(encodings & _DICTIONARY_ENCODINGS),
        bool(encodings & _DELTA_STRING_ENCODINGS),
    )


def arrow_messages(content: pa.Buffer, is_file: bool) -> list[tuple[str, int]]:
    """The type of each message, and the bytes that decompressing it takes."""
    try:
        messages = _file_messages(content) if is_file else pa.ipc.MessageReader.open_stream(content)
        return [(message.type, _decompressed_size(message)) for message in messages]
    except (struct.error, IndexError, OverflowError):
        raise EOFError("its metadata is invalid") from None


def _file_messages(content: pa.Buffer) -> Iterator[pa.Message]:
    """The dictionaries and record batches that an Arrow file's footer lists (File.fbs)."""
    (length,) = struct.unpack("<I", content[-10:-6])
    footer = content[-10 - length : -10].to_pybytes()
    for field in (2, 3):
        for offset, *_ in _structs(footer, _follow(footer, field), "<qqq"):
            yield pa.ipc.read_message(content[offset:])


def _decompressed_size(message: pa.Message) -> int:
    """pyarrow does not tell it, but each compressed buffer starts with it (Message.fbs)."""
    metadata = message.metadata.to_pybytes()
    batch = (2, 1) if message.type == "dictionary" else (2,)
    if message.type == "schema" or not _follow(metadata, *batch, 3):  # The compression.
        return 0
    buffers = _structs(metadata, _follow(metadata, *batch, 2), "<qq")
    body = memoryview(message.body or b"")
    return sum(max(n, *struct.unpack_from("<q", body, start)) for start, n in buffers if n)


def _follow(flatbuffer: bytes, *fields: int) -> int:
    """Where these numbered fields lead from a flatbuffer's root, or 0 if one is absent."""
    position: int = struct.unpack_from("<I", flatbuffer)[0]
    for field in fields:
        vtable = position - struct.unpack_from("<i", flatbuffer, position)[0]
        slots = struct.unpack_from("<H", flatbuffer, vtable)[0] // 2 - 2
        offset = field < slots and struct.unpack_from("<H", flatbuffer, vtable + 4 + 2 * field)[0]
        if not offset:
            return 0
        position += offset + struct.unpack_from("<I", flatbuffer, position + offset)[0]
    return position


def _structs(flatbuffer: bytes, vector: int, layout: str) -> Iterator[tuple[int, ...]]:
    count = struct.unpack_from("<I", flatbuffer, vector)[0] if vector else 0
    end = vector + 4 + count * struct.calcsize(layout)
    return struct.iter_unpack(layout, flatbuffer[vector + 4 : end])
