"""Parquet and Arrow files. Their decoded size is declared before they are decoded."""

import io
import struct
from collections.abc import Generator, Iterator
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from app.tables.formats import Batches, Source
from app.tables.formats.arrow_types import is_supported, is_text, to_series, unsupported_series
from app.tables.options import Limits
from ensembles.columns.names import column_names, frame_name
from ensembles.columns.table import Reading

_BATCH_CELLS = 2_000_000
_PROBE_BYTES = 16 * 2**20


def read_parquet(source: Source, reading: Reading) -> Batches:
    content, limits = _content(source), source.limits
    footer_bytes = min(int.from_bytes(content[-8:-4], "little"), len(content))
    limits.reserve("file", 30 * footer_bytes)
    file = pq.ParquetFile(content)
    schema, metadata = file.schema_arrow, file.metadata
    limits.enforce("max_rows", metadata.num_rows, "rows")
    limits.enforce_shape(metadata.num_rows if source.whole else 0, len(schema))
    if source.whole:
        limits.reserve("table", 8 * metadata.num_rows * len(schema))
    fields = {field.name: field for field in schema if is_supported(field.type)}
    encoded = _check_row_groups(file, fields, limits)
    # As dictionaries, repeated strings are counted before they are copied.
    strings = [name for name in fields if is_text(fields[name].type) and name in encoded]
    file = pq.ParquetFile(
        content, metadata=metadata, read_dictionary=strings, coerce_int96_timestamp_unit="us"
    )
    batches = file.iter_batches(_batch_rows(schema), columns=list(fields))
    n_rows = yield from _frames(batches, schema, reading, limits)
    if n_rows != metadata.num_rows:
        raise EOFError("its rows are not as many as it says")


def _check_row_groups(file: pq.ParquetFile, fields: dict[str, Any], limits: Limits) -> set[str]:
    """Declare the largest row group's memory. Returns the dictionary-encoded columns."""
    sizes, encoded = [0], set()
    prefixed: dict[str, int] = {}
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        limits.checkpoint()
        sizes.append(0)
        for chunk in map(group.column, range(group.num_columns)):
            name, n_bytes = chunk.path_in_schema, chunk.total_uncompressed_size
            if name in fields:
                sizes[-1] += n_bytes
                if {"PLAIN_DICTIONARY", "RLE_DICTIONARY"} & set(chunk.encodings):
                    encoded.add(name)
                if {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"} & set(chunk.encodings):
                    prefixed[name] = max(n_bytes, prefixed.get(name, 1))
    limits.enforce_size(sum(sizes))
    limits.reserve("file", 3 * max(sizes))  # The pages, their values, and polars' copy.
    # Strings that share prefixes have no stated size, so they are measured a few at a time.
    n_bytes = 0
    for name, largest in prefixed.items():
        for batch in file.iter_batches(max(_PROBE_BYTES // largest, 8), columns=[name]):
            n_bytes += batch.nbytes
            limits.enforce_size(n_bytes)
            limits.reserve("file", 3 * max(sizes) + n_bytes)
    return encoded - prefixed.keys()  # pyarrow cannot read delta encodings as a dictionary.


def read_arrow(source: Source, reading: Reading) -> Batches:
    content, limits, is_file = _content(source), source.limits, reading.format == "arrow"
    try:
        messages = _file_messages(content) if is_file else pa.ipc.MessageReader.open_stream(content)
        sizes = [(message.type, _decompressed_size(message)) for message in messages]
    except struct.error:
        raise EOFError("its metadata is incomplete") from None
    limits.enforce_size(sum(size for _, size in sizes))
    dictionaries = sum(size for kind, size in sizes if kind == "dictionary")
    limits.reserve("file", dictionaries + 2 * max((size for _, size in sizes), default=0))
    reader = pa.ipc.open_file(content) if is_file else pa.ipc.open_stream(content)
    batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
    yield from _frames(batches, reader.schema, reading, limits)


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


def _content(source: Source) -> pa.Buffer:
    if isinstance(source.stream, io.BytesIO):
        return pa.py_buffer(source.stream.getvalue())
    with pa.memory_map(source.stream.name) as file:
        return file.read_buffer()


def _batch_rows(schema: pa.Schema) -> int:
    widths = [t.byte_width // 16 for t in schema.types if pa.types.is_fixed_size_binary(t)]
    return _BATCH_CELLS // max(len(schema) + sum(widths), 1) + 1


def _frames(
    batches: Iterator[pa.RecordBatch], schema: pa.Schema, reading: Reading, limits: Limits
) -> Generator[pl.DataFrame, None, int]:
    """Yields the batches as frames, and returns the number of rows."""
    names, fields, step = column_names(schema.names), list(schema), _batch_rows(schema)
    limits.enforce("max_columns", len(names), "columns")
    reading.text_columns = [
        name for name, field in zip(names, fields, strict=True) if is_text(field.type)
    ]
    n_rows = n_bytes = 0
    for batch in batches:
        batch.validate(full=True)  # polars would follow a damaged offset.
        n_rows += batch.num_rows
        limits.enforce("max_rows", n_rows, "rows")
        for start in range(0, batch.num_rows, step):
            part = batch.slice(start, step)
            limits.enforce_shape(part.num_rows, len(names))
            limits.reserve("batch", 32 * part.num_rows * len(names))
            frame = pl.DataFrame(
                {
                    frame_name(name): to_series(part[field.name], field.metadata or {})
                    if is_supported(field.type)
                    else unsupported_series(part.num_rows)
                    for name, field in zip(names, fields, strict=True)
                }
            )
            n_bytes += int(frame.estimated_size())
            limits.enforce_size(n_bytes)
            yield frame
    if not n_rows:
        yield pl.DataFrame(schema=dict.fromkeys(map(frame_name, names), pl.String))
    return n_rows
