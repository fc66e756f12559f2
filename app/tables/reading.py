"""From a file of any supported format, or JSON rows, to a table."""

import csv
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from app.tables.formats import Batches, Source, unsupported
from app.tables.formats.archives import open_table
from app.tables.formats.delimited import read_delimited
from app.tables.formats.json_files import read_json, read_json_lines
from app.tables.formats.records import frame_of
from app.tables.formats.stacking import memory_of, stack
from app.tables.formats.text import detect_encoding
from app.tables.formats.workbook import read_workbook
from app.tables.json_stream import JsonArray, row_batches
from app.tables.options import Limits, ReadOptions
from app.tables.totals import without_totals
from ensembles.columns.cells.text import clean
from ensembles.columns.errors import TableError, count_of
from ensembles.columns.names import unnamed
from ensembles.columns.table import Reading, Table
from ensembles.imports import import_lock


def _read_columnar(source: Source, reading: Reading) -> Batches:
    with import_lock:  # pyarrow takes 34 MB, which a server of only CSV and JSON never needs
        import pyarrow as pa

        from app.tables.formats.columnar import read_arrow, read_parquet

    try:
        yield from (read_parquet if reading.format == "parquet" else read_arrow)(source, reading)
    except pa.ArrowException as error:
        raise _unreadable(error) from None


_READERS: dict[str, Callable[[Source, Reading], Batches]] = {
    "csv": read_delimited,
    "json": read_json,
    "json_lines": read_json_lines,
    **dict.fromkeys(["parquet", "arrow", "arrow_stream"], _read_columnar),
    **dict.fromkeys(["xlsx", "xlsb", "xls", "ods"], read_workbook),
}
_START_BYTES = 2**20
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|$))')
_JSON_LINES = re.compile(r"\s*(\{[^\r\n]*\}|\[[^\r\n]*\])[ \t]*[\r\n]\s*[{\[]")
_REPEATED_HEADER = "Rows that repeat the column names were skipped."
_UNSUPPORTED = re.compile(r"(?i)implemented|encrypt|cannot detect|mime")
_DAMAGE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    zipfile.BadZipFile,
    zlib.error,
    csv.Error,
    EOFError,
    OSError,  # From gzip and pyarrow, and from offsets that point outside the file.
)


def from_rows(
    rows: list[Any] | JsonArray, columns: Sequence[str] | None, options: ReadOptions, limits: Limits
) -> Table:
    """A table of JSON rows: objects, or arrays in the order of `columns`."""
    reading = Reading(format="json", decimal=options.decimal, date_order=options.date_order)
    limits.enforce("max_rows", len(rows), "rows")
    return _with_rows(Table(frame_of(row_batches(rows), columns, reading, limits), reading))


def read_file(
    path: Path,
    filename: str | None,
    options: ReadOptions,
    limits: Limits,
    text_column: str | None = None,
) -> Table:
    """The whole table. The content decides the format; `filename` only hints at JSON."""
    frames, n_rows, n_bytes = [], 0, 0
    for batch in read_batches(path, filename, options, limits, whole=True, text_column=text_column):
        frames.append(batch.frame)
        n_rows, n_bytes = n_rows + batch.n_rows, n_bytes + memory_of(batch.frame)
        limits.enforce_shape(n_rows, batch.frame.width)
        limits.reserve("table", n_bytes)
    for part in ("unpacked", "file", "batch", "json"):
        limits.reserve(part, 0)
    frame = pl.DataFrame(
        {
            cells.name: cells
            for position, cells in enumerate(stack(frames, batch.reading.format == "csv"))
            if cells.name != unnamed(position) or cells.null_count() < len(cells)
        }
    )
    return _with_rows(without_totals(Table(frame, batch.reading), options))


def read_head(path: Path, filename: str | None, options: ReadOptions, limits: Limits) -> Table:
    """The first batch that has rows."""
    for batch in read_batches(path, filename, options, limits):
        if batch.n_rows:
            break
    return _with_rows(batch)


def read_batches(
    path: Path,
    filename: str | None,
    options: ReadOptions,
    limits: Limits,
    whole: bool = False,
    text_column: str | None = None,
) -> Iterator[Table]:
    """The table in parts, at least one, so that scoring a file takes bounded memory."""
    with _clear_errors(), open_table(path, limits) as (stream, binary_format):
        source = Source(stream, options, limits, whole, text_column)
        reading = Reading(
            format=binary_format or "csv", decimal=options.decimal, date_order=options.date_order
        )
        if not binary_format:
            _identify_text(source, filename or "", reading)
        batches = _READERS[reading.format](source, reading)
        n_rows = 0
        for frame in _without_footer(batches, options.skip_footer or 0, reading):
            limits.enforce("max_rows", n_rows + frame.height, "rows")
            limits.enforce("max_columns", frame.width, "columns")
            if not whole:
                limits.reserve("table", memory_of(frame))
            frame = _without_repeated_headers(frame, reading)
            if not whole and options.totals == "drop":  # By default every row gets its answer.
                frame = without_totals(Table(frame, reading), options).frame
            yield Table(frame, reading, np.arange(n_rows, n_rows + frame.height))
            n_rows += frame.height


def _without_repeated_headers(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """Files that were joined end to end have the column names among their rows."""
    if not reading.is_spreadsheet or frame.width < 2:
        return frame
    named = [cells for position, cells in enumerate(frame) if cells.name != unnamed(position)]
    if {cells.dtype for cells in named} != {pl.String()}:
        return frame
    is_header = pl.repeat(True, frame.height, eager=True)
    for cells in named:
        is_header &= cells.str.strip_chars(' \ufeff"').eq_missing(clean(cells.name))
        if not is_header.any():
            return frame
    if _REPEATED_HEADER not in reading.warnings:
        reading.warnings.append(_REPEATED_HEADER)
    return frame.filter(~is_header)


def _with_rows(table: Table) -> Table:
    if not table.n_rows or not table.names:
        raise TableError("The table has no rows; send at least one below the column names.")
    return table


@contextmanager
def _clear_errors() -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise TableError(
            f"The file is not valid {getattr(error, 'encoding', 'text')}; name its `encoding`, or "
            "save it as UTF-8."
        ) from None
    except (NotImplementedError, *_DAMAGE) as error:
        raise _unreadable(error) from None


def _unreadable(error: BaseException) -> TableError:
    cause = str(error).partition("\n")[0][:200]
    if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(cause):
        return unsupported(cause)
    return TableError(f"The file is damaged or cut short ({cause}); export it again.")


def _identify_text(source: Source, filename: str, reading: Reading) -> None:
    start = source.stream.read(_START_BYTES)
    reading.encoding, reading.warnings = detect_encoding(start, source.options.encoding)
    text = start.decode(reading.encoding, "ignore").lstrip("\ufeff")
    if _JSON_START.match(text) or re.search(r"(?i)\.(nd)?jsonl?(\.gz|\.zip)?$", filename):
        reading.format = "json_lines" if _JSON_LINES.match(text) else "json"


def _without_footer(frames: Batches, n_rows: int, reading: Reading) -> Batches:
    if not n_rows:
        yield from frames
        return
    held = next(frames)
    for frame in frames:
        yield held.head(-n_rows)
        held = stack([held.tail(n_rows), frame], reading.format == "csv")
    if held.height < n_rows:
        raise TableError(
            f"`skip_footer` is more than the {count_of(held.height, 'row')}; lower it."
        )
    yield held.head(-n_rows)
