"""Workbooks: xlsx, xlsb, xls and ods. `sheet_process` parses them."""

import io
import re
import shutil
import sys
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from datetime import date, datetime, time, timedelta
from itertools import chain
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from typing import Any

import orjson
import polars as pl

from app.tables.formats import SKIPPED_ROWS, Batches, Source, unsupported
from app.tables.formats.layout import Layout, find_layout, too_wide
from app.tables.formats.records import frame_of
from app.tables.options import HEAD_ROWS
from ensembles.columns.cells.text import clean
from ensembles.columns.errors import LimitError, TableError, listing, quote
from ensembles.columns.series import as_text
from ensembles.columns.table import Reading

# The parser's allowances, as (bytes, bytes for each byte of the unpacked file). The first serves a
# full sheet. The second is tried if that is too little, and serves a mostly empty one.
_ALLOWANCES = [(64 * 2**20, 5), (256 * 2**20, 40)]
_OUT_OF_MEMORY = re.compile(
    rb"memory allocation of|MemoryError|capacity overflow|(?i:limit exceeded)"
)


def read_workbook(source: Source, reading: Reading) -> Batches:
    n_bytes = _unpacked_size(source, reading.format)
    source.limits.enforce_size(n_bytes)
    for base, factor in _ALLOWANCES:
        allowance = base + factor * n_bytes
        source.limits.reserve("file", allowance)
        with closing(_parse(source, reading.format, allowance)) as messages, suppress(_TooLarge):
            frame = _read_sheet(messages, source, reading)
            break
    else:
        raise LimitError(
            "The workbook needs far more memory than its size suggests; delete stray cells far "
            "below or beside the table, name the table's `sheet`, or save it as CSV."
        )
    source.limits.reserve("file", 0)
    yield frame


class _TooLarge(Exception):
    """The parser ran out of its allowance."""


def _unpacked_size(source: Source, kind: str) -> int:
    if kind == "xls":
        return source.stream.seek(0, io.SEEK_END)
    with zipfile.ZipFile(source.stream) as archive:
        return sum(member.file_size for member in archive.infolist())


def _parse(source: Source, kind: str, allowance: int) -> Generator[Any, None, None]:
    """The messages of a parser process."""
    script = Path(__file__).with_name("sheet_process.py")
    command = [sys.executable, "-P", "-W", "ignore", str(script), str(allowance)]
    process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT)
    assert process.stdin and process.stdout
    try:
        source.stream.seek(0)
        with suppress(BrokenPipeError), process.stdin:
            request = {"format": kind, "sheet": source.options.sheet}
            process.stdin.write(orjson.dumps(request) + b"\n")
            shutil.copyfileobj(source.stream, process.stdin)
        for line in process.stdout:
            source.limits.reserve("batch", 10 * len(line))
            if not line.endswith((b"]\n", b"}\n")) or not line.startswith((b"[", b"{")):
                if _OUT_OF_MEMORY.search(line + process.stdout.read()):
                    raise _TooLarge
                break
            yield orjson.loads(line)
        if process.wait():
            raise EOFError("the workbook could not be parsed")
    finally:
        process.kill()
        process.stdout.close()
        process.wait()


def _read_sheet(messages: Iterator[Any], source: Source, reading: Reading) -> pl.DataFrame:
    found = next(messages)
    warnings = _check_description(found, source.options.sheet)
    first: list[Any] = []
    for batch in messages:
        first += batch
        if len(first) >= HEAD_ROWS:
            break
    head: list[list[str]] = [[] for _ in range(min(first[-1][0] + 1, HEAD_ROWS) if first else 0)]
    for index, row in first[:HEAD_ROWS]:
        if index < HEAD_ROWS:
            head[index] = list(map(_head_text, row))
    layout = find_layout(head, source.options)
    data = _data_rows(chain([first], messages), layout, found["percent_columns"], warnings)
    frame = frame_of(data, layout.names, reading, source.limits)
    reading.sheet, reading.header_row = found["sheet"], layout.header_row
    reading.warnings += layout.warnings
    reading.warnings += [text for text in warnings if not (source.whole and text == SKIPPED_ROWS)]
    return frame


def _check_description(found: dict[str, Any], wanted: str | None) -> list[str]:
    """Raise the parser's error, or warn that it chose among sheets."""
    if "unsupported" in found:
        raise unsupported(found["unsupported"])
    if "damaged" in found:
        if _OUT_OF_MEMORY.search(found["damaged"].encode()):
            raise _TooLarge
        raise EOFError(found["damaged"])
    names = found["candidates"]
    if found["sheet"] is None:
        raise TableError(
            f"The workbook has no {f'sheet {quote(wanted)}' if wanted else 'visible sheet'}; set "
            f"`sheet` to one of {listing(names, 10)}."
        )
    if len(names) == 1:
        return []
    return [
        f"Of the sheets {listing(names)}, the largest was read: {quote(found['sheet'])}; "
        "`sheet` chooses another."
    ]


def _data_rows(
    batches: Iterator[Any], layout: Layout, percent_columns: list[int], warnings: list[str]
) -> Iterator[list[Any]]:
    width, n_rows, last = len(layout.names), 0, 0
    percent_columns = [column for column in percent_columns if column < width]
    for batch in batches:
        rows = []
        for index, cells in batch:
            row = list(map(_cell, cells))
            if index >= layout.first_data and row.count(None) < len(row):
                n_rows, last = n_rows + 1, index
                if any(cell is not None for cell in row[width:]):
                    raise too_wide(n_rows, width)
                for column in percent_columns:
                    row[column] = _as_percentage(row[column])
                rows.append(row[:width])
        yield rows
    if last >= layout.first_data + n_rows > 0:
        warnings.append(SKIPPED_ROWS)


def _cell(value: Any) -> Any:
    if type(value) is float:  # Sheets hold every number as a float.
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if type(value) is list:
        return _DECODERS[value[0]](value[1])
    return None if type(value) is str and not clean(value) else value


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda seconds: timedelta(seconds=seconds),
    "merged": _cell,
}


def _head_text(value: Any) -> str:
    """A heading that is merged across columns counts once, so that it is not taken for names."""
    cell = None if type(value) is list and value[0] == "merged" else _cell(value)
    return "" if cell is None else as_text(cell)


def _as_percentage(cell: Any) -> Any:
    """0.9 as "90%", which is what the sheet shows and what its CSV export holds."""
    if type(cell) not in (int, float):
        return cell
    return as_text(_cell(float(f"{100 * cell:.15g}"))) + "%"
