"""Parquet and Arrow, whose columns come with types."""

from collections.abc import Iterable

import polars as pl

from app.tables.formats import Batches, Source
from ensembles.columns.names import column_names, frame_name
from ensembles.columns.series import table_series
from ensembles.columns.table import Reading

_BATCH_CELLS = 2_000_000


def read_columnar(source: Source, reading: Reading) -> Batches:
    source.stream.seek(0)
    if reading.format == "parquet":
        scan = pl.scan_parquet(source.stream)
    elif reading.format == "arrow":
        scan = pl.scan_ipc(source.stream)
    else:
        scan = pl.read_ipc_stream(source.stream).lazy()
    schema, limits = scan.collect_schema(), source.limits
    n_rows = scan.select(pl.len()).collect().item()  # From the metadata: nothing is unpacked yet.
    batch_rows = _BATCH_CELLS // max(len(schema), 1) + 1
    limits.enforce("max_rows", n_rows, "rows")
    limits.enforce_shape(n_rows if source.whole else min(n_rows, batch_rows), len(schema))
    limits.enforce("max_nesting", _depth(schema.dtypes()), "levels of nesting in a cell")
    names = column_names(schema)
    reading.text_columns = [
        name
        for name, dtype in zip(names, schema.dtypes(), strict=True)
        if dtype in (pl.String, pl.Categorical, pl.Enum)
    ]
    n_bytes = 0
    for frame in scan.collect_batches(chunk_size=batch_rows) if n_rows else [scan.collect()]:
        frame.columns = list(map(frame_name, names))
        frame = pl.DataFrame(list(map(table_series, frame)))
        n_bytes += int(frame.estimated_size())
        limits.enforce_size(n_bytes)
        n_rows -= frame.height
        yield frame
    if n_rows:
        raise EOFError("its rows are not as many as it says")


def _depth(dtypes: Iterable[object]) -> int:
    depths = [0]
    for dtype in dtypes:
        if isinstance(dtype, pl.List | pl.Array):
            depths.append(1 + _depth([dtype.inner]))
        elif isinstance(dtype, pl.Struct):
            depths.append(1 + _depth(field.dtype for field in dtype.fields))
    return max(depths)
