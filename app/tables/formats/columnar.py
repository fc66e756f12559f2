"""Parquet and Arrow files. Their decoded size is declared before they are decoded."""

import io
from collections.abc import Generator, Iterator
from itertools import chain

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from app.tables.formats import Batches, Source
from app.tables.formats.arrow_types import is_supported, is_text, to_series, unsupported_series
from app.tables.formats.decoded_sizes import ColumnChunk, arrow_messages, parquet_row_groups
from app.tables.options import Limits
from ensembles.columns.names import column_names, frame_name
from ensembles.columns.table import Reading

_BATCH_CELLS = 2_000_000
_MIN_THREADED_ROWS = 5_000  # of a batch: a shorter column is decoded sooner than handed over
_PROBE_BYTES = 16 * 2**20


def read_parquet(source: Source, reading: Reading) -> Batches:
    content, limits = _content(source), source.limits
    footer_bytes = min(int.from_bytes(content[-8:-4], "little"), len(content))
    limits.reserve("file", 60 * footer_bytes)
    file = pq.ParquetFile(content)
    schema, metadata = file.schema_arrow, file.metadata
    limits.enforce("max_rows", metadata.num_rows, "rows")
    limits.enforce_shape(metadata.num_rows if source.whole else 0, len(schema))
    if source.whole:
        limits.reserve("table", 8 * metadata.num_rows * len(schema))
    fields = {field.name: field for field in schema if is_supported(field.type)}
    paths = [column.path if column.path in fields else None for column in file.schema]
    groups = parquet_row_groups(content, footer_bytes, paths, limits.checkpoint)
    _reserve_row_groups(file, groups, limits)
    # As dictionaries, repeated strings are counted before they are copied.
    chunks = list(chain.from_iterable(groups))
    strings = {one.path for one in chunks if one.has_dictionary and is_text(fields[one.path].type)}
    strings -= {one.path for one in chunks if one.has_deltas}  # pyarrow cannot do both.
    file = pq.ParquetFile(
        content, metadata=metadata, read_dictionary=strings, coerce_int96_timestamp_unit="us"
    )
    step = _batch_rows(schema)
    use_threads = min(step, metadata.num_rows) >= _MIN_THREADED_ROWS
    batches = file.iter_batches(step, columns=list(fields), use_threads=use_threads)
    n_rows = yield from _frames(batches, schema, reading, limits)
    if n_rows != metadata.num_rows:
        raise EOFError("its rows are not as many as it says")


def _reserve_row_groups(
    file: pq.ParquetFile, groups: list[list[ColumnChunk]], limits: Limits
) -> None:
    sizes = [sum(chunk.n_bytes for chunk in group) for group in groups]
    limits.enforce_size(sum(sizes))
    needed = 3 * max(sizes, default=0)  # The pages, their values, and polars' copy.
    limits.reserve("file", needed)
    # Strings that share prefixes have no stated size, so they are measured a few at a time.
    for index, group in enumerate(groups):
        n_bytes = 0
        for chunk in (chunk for chunk in group if chunk.has_deltas):
            step = max(_PROBE_BYTES // (chunk.n_bytes + 1), 8)
            for batch in file.iter_batches(step, [index], [chunk.path]):
                n_bytes += batch.nbytes
                limits.enforce_size(n_bytes)
                limits.reserve("file", needed + n_bytes)
        needed += n_bytes  # A batch may span row groups.


def read_arrow(source: Source, reading: Reading) -> Batches:
    content, limits, is_file = _content(source), source.limits, reading.format == "arrow"
    sizes = arrow_messages(content, is_file)
    limits.enforce_size(sum(size for _, size in sizes))
    dictionaries = sum(size for kind, size in sizes if kind == "dictionary")
    limits.reserve("file", dictionaries + 2 * max((size for _, size in sizes), default=0))
    reader = pa.ipc.open_file(content) if is_file else pa.ipc.open_stream(content)
    batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
    yield from _frames(batches, reader.schema, reading, limits)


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
