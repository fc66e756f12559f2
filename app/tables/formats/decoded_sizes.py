"""How large a Parquet or Arrow file is once decompressed, from its headers alone.

pyarrow has no such figure for Arrow, and its `ColumnChunkMetaData` aborts the process on some
damaged Parquet footers. So the few fields that tell the size are read here.
"""

import io
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

_DICTIONARY_ENCODINGS = {2, 8}
_DELTA_STRING_ENCODINGS = {6, 7}
_DATA_PAGE, _DATA_PAGE_2 = 0, 3
_MAX_HEADER_READS = 1000  # a page's header takes about fifty


class ColumnChunk(NamedTuple):
    path: str
    n_bytes: int
    has_dictionary: bool
    has_deltas: bool
    start: int
    n_values: int


def parquet_row_groups(footer: bytes) -> list[list[ColumnChunk]]:
    """The column chunks of each row group. The numbers are field ids of parquet.thrift."""
    try:
        return [
            [_column_chunk(column[3]) for column in group[1]]
            for group in _thrift(io.BytesIO(footer), _STRUCT)[4]
        ]
    except (LookupError, TypeError, ValueError, RecursionError):
        raise EOFError("its footer is invalid") from None


def _column_chunk(metadata: dict[int, Any]) -> ColumnChunk:
    encodings = set(metadata[2])
    return ColumnChunk(
        path=b".".join(metadata[3]).decode(),
        n_bytes=max(metadata[6], 0),
        has_dictionary=bool(encodings & _DICTIONARY_ENCODINGS),
        has_deltas=bool(encodings & _DELTA_STRING_ENCODINGS),
        start=min(metadata[9], metadata.get(11) or metadata[9]),  # of data, or of the dictionary
        n_values=metadata[5],
    )


def measured(chunk: ColumnChunk, content: pa.Buffer, checkpoint: Callable[[], None]) -> ColumnChunk:
    """With the sizes and encodings of its pages. The reader goes by those, not by the footer."""
    stream, encodings = _PageHeaders(content), set()
    position, n_bytes, n_values = chunk.start, 0, 0
    try:
        while n_values < chunk.n_values:
            checkpoint()
            page, position = stream.header_at(position)
            version_1, version_2 = page.get(5, {}), page.get(8, {})
            encodings |= {version_1.get(2), version_2.get(4)}
            n_values += {_DATA_PAGE: version_1, _DATA_PAGE_2: version_2}.get(page[1], {}).get(1, 0)
            n_bytes += max(page[2], 0)
            position += max(page[3], 0)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        raise EOFError("a page's header is invalid") from None
    return chunk._replace(
        n_bytes=max(chunk.n_bytes, n_bytes),
        has_dictionary=chunk.has_dictionary or bool(encodings & _DICTIONARY_ENCODINGS),
        has_deltas=chunk.has_deltas or bool(encodings & _DELTA_STRING_ENCODINGS),
    )


class _PageHeaders:
    """Reads the file where it lies, and gives up on a header that does not end."""

    def __init__(self, content: pa.Buffer) -> None:
        self._content = memoryview(content).cast("B")
        self._position = self._n_reads = 0

    def header_at(self, position: int) -> tuple[dict[int, Any], int]:
        """The header, and where it ends."""
        self._position, self._n_reads = position, 0
        return _thrift(self, _STRUCT), self._position

    def read(self, size: int) -> memoryview:
        self._n_reads += 1
        if self._n_reads > _MAX_HEADER_READS:
            raise ValueError
        self._position += size
        return self._content[self._position - size : self._position]


_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)


def _thrift(stream: io.BytesIO | _PageHeaders, kind: int) -> Any:
    """A value in Thrift's compact protocol. A struct is a dict by field id."""
    if _I16 <= kind <= _I64:
        zigzag = _varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == _BINARY:
        return stream.read(_varint(stream) % 2**31)
    if kind in (_LIST, _SET):
        count, kind = divmod(stream.read(1)[0], 16)
        return [_thrift(stream, kind) for _ in range(_varint(stream) if count == 15 else count)]
    if kind != _STRUCT:
        return stream.read({_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind])[-1]
    fields, field = {}, 0
    while header := stream.read(1)[0]:
        step, kind = divmod(header, 16)
        field = field + step if step else _thrift(stream, _I16)
        fields[field] = kind == _TRUE if kind in (_TRUE, _FALSE) else _thrift(stream, kind)
    return fields


def _varint(stream: io.BytesIO | _PageHeaders) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        value |= (byte & 127) << shift
        if byte < 128:
            break
    return value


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
