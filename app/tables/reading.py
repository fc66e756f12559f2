"""From a file of any known format, or JSON rows, to a table."""

import csv
import gzip
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, cast

import clevercsv
import numpy as np
import polars as pl
from python_calamine import CalamineError

from app.tables.formats import Batches, Source
from app.tables.formats.columnar import read_columnar
from app.tables.formats.delimited import read_delimited
from app.tables.formats.records import frame_of, read_json, read_json_lines
from app.tables.formats.text import detect_encoding, sure_lines
from app.tables.formats.workbook import read_workbook
from app.tables.options import Limits, ReadOptions
from app.tables.totals import ends_with_totals, inner_totals_warnings
from ensembles.columns.cells.text import clean
from ensembles.columns.errors import TableError, count_of
from ensembles.columns.names import unnamed
from ensembles.columns.table import Reading, Table

_READERS: dict[str, Callable[[Source, Reading], Batches]] = {
    "csv": read_delimited,
    "json": read_json,
    "json_lines": read_json_lines,
    "parquet": read_columnar,
    "arrow": read_columnar,
    "arrow_stream": read_columnar,
    "xlsx": read_workbook,
}
_START_BYTES = 2**20
_SIGNATURES = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow_stream",
    b"PK\x03\x04": "xlsx",
}
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|$))')
_JSON_LINES = re.compile(r"\s*(\{[^\r\n]*\}|\[[^\r\n]*\])[ \t]*[\r\n]\s*[{\[]")
_DAMAGE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    csv.Error,
    clevercsv.Error,
    EOFError,
    OSError,  # From gzip, and from offsets that point outside the file.
    RuntimeError,  # From zipfile, for encryption and unknown compression.
)


def from_rows(
    rows: Sequence[Any], columns: Sequence[str] | None, options: ReadOptions, limits: Limits
) -> Table:
    """A table of JSON rows: objects, or arrays in the order of `columns`."""
    reading = Reading(format="json", decimal=options.decimal, date_order=options.date_order)
    return _with_rows(Table(frame_of(rows, columns, reading, limits), reading))


def read_file(path: Path, filename: str | None, options: ReadOptions, limits: Limits) -> Table:
    """The whole table. The content decides the format; `filename` only hints at JSON."""
    frames, n_rows = [], 0
    for batch in read_batches(path, filename, options, limits, whole=True):
        frames.append(batch.frame)
        n_rows += batch.n_rows
        limits.enforce_shape(n_rows, batch.frame.width)
    with _clear_errors():
        frame, reading = _stack(frames), batch.reading
    frame = pl.DataFrame(
        {
            cells.name: cells
            for position, cells in enumerate(frame)
            if cells.name != unnamed(position) or cells.null_count() < len(cells)
        }
    )
    frame = _without_repeated_headers(frame, reading)
    if options.skip_footer is None and ends_with_totals(Table(frame, reading)):
        frame = frame.head(-1)
        reading.warnings.append(
            "The last row was dropped as a row of totals; set `skip_footer` to 0 to keep it."
        )
    reading.warnings += inner_totals_warnings(Table(frame, reading))
    return _with_rows(Table(frame, reading))


def read_batches(
    path: Path, filename: str | None, options: ReadOptions, limits: Limits, whole: bool = False
) -> Iterator[Table]:
    """The table in parts, at least one, so that scoring a file takes bounded memory."""
    with _clear_errors(), _open(path, limits) as stream:
        source = Source(stream, options, limits, whole)
        reading = _identify(source, filename or "")
        batches = _READERS[reading.format](source, reading)
        n_rows = 0
        for frame in _without_footer(batches, options.skip_footer or 0):
            limits.enforce("max_rows", n_rows + frame.height, "rows")
            limits.enforce("max_columns", frame.width, "columns")
            yield Table(frame, reading, np.arange(n_rows, n_rows + frame.height))
            n_rows += frame.height


def _without_repeated_headers(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """Files that were joined end to end have the column names among their rows."""
    if not reading.is_laid_out or frame.width < 2 or set(frame.dtypes) != {pl.String}:
        return frame
    is_header = pl.repeat(True, frame.height, eager=True)
    for cells in frame:
        is_header &= cells.str.strip_chars(" \ufeff").eq_missing(clean(cells.name))
        if not is_header.any():
            return frame
    reading.warnings.append(f"Dropped {count_of(int(is_header.sum()), 'row')} of column names.")
    return frame.filter(~is_header)


def _with_rows(table: Table) -> Table:
    if not table.n_rows:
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
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0][:200]
        raise TableError(f"The file is damaged or cut short ({cause}); export it again.") from None


@contextmanager
def _open(path: Path, limits: Limits) -> Iterator[BinaryIO]:
    limits.enforce_size(path.stat().st_size)
    with path.open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            yield file
            return
        with gzip.open(file) as unzipped:
            yield _checked(cast(BinaryIO, unzipped), limits)


def _checked(unzipped: BinaryIO, limits: Limits) -> BinaryIO:
    """Unpack once without keeping anything, so that a bomb costs no memory and little time."""
    start = unzipped.read(_START_BYTES)
    has_lines = not start.lstrip().startswith((b"[", b"{", *_SIGNATURES))
    n_bytes = n_lines = unbroken = 0
    for piece in chain([start], iter(partial(unzipped.read, _START_BYTES), b"")):
        n_bytes += len(piece)
        limits.enforce_size(n_bytes)
        if has_lines:
            n_lines += sure_lines(piece)
            limits.enforce_lines(n_lines)
            unbroken = 0 if b"\n" in piece or b"\r" in piece else unbroken + len(piece)
            limits.enforce("max_row_bytes", unbroken, "bytes in one row")
    unzipped.seek(0)
    return unzipped


def _identify(source: Source, filename: str) -> Reading:
    options, start = source.options, source.stream.read(_START_BYTES)
    reading = Reading(format="csv", decimal=options.decimal, date_order=options.date_order)
    for signature, name in _SIGNATURES.items():
        if start.startswith(signature) and b"\0" in start:
            reading.format = name
            return reading
    reading.encoding, reading.warnings = detect_encoding(source)
    text = start.decode(reading.encoding, "ignore").lstrip("\ufeff")
    is_named_json = re.search(r"(?i)\.(nd)?jsonl?(\.gz)?$", filename)
    if _JSON_START.match(text) or is_named_json:
        reading.format = "json_lines" if _JSON_LINES.match(text) else "json"
    return reading


def _without_footer(frames: Iterator[pl.DataFrame], n_rows: int) -> Iterator[pl.DataFrame]:
    if not n_rows:
        yield from frames
        return
    held = next(frames)
    for frame in frames:
        yield held.head(-n_rows)
        held = _stack([held.tail(n_rows), frame])
    if held.height < n_rows:
        raise TableError(
            f"`skip_footer` is more than the {count_of(held.height, 'row')}; lower it."
        )
    yield held.head(-n_rows)


def _stack(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """One frame. A column whose batches differ in type takes the type that holds them all."""
    return pl.concat(frames, how="diagonal_relaxed", rechunk=False)
