"""JSON documents, in each layout that pandas' `to_json` writes, and JSON Lines."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from types import NoneType
from typing import Any, BinaryIO

import polars as pl

from app.tables.formats import Batches, Source, text
from app.tables.formats.records import frame_of, frames_of
from app.tables.formats.stacking import memory_of, stack
from app.tables.json_stream import (
    PIECE_BYTES,
    InvalidJsonError,
    JsonArray,
    loads,
    read_document,
    row_batches,
)
from ensembles.columns.errors import TableError, listing
from ensembles.columns.table import Reading

_ROW_KEYS = ("rows", "data", "records")
_ROW_KEY = re.compile(rb'"(rows|data|records)"\s*:\s*\[\s*[\[{]')
_ROW_LABEL = re.compile(r"(?!(19|20)\d\d$)-?\d+(\.\d+)?|\d{4}-\d\d-\d\d.*|[(\[].*,.*[)\]]")
_BATCH_ROWS = 2_000
_SAMPLE_KEYS = 50  # Of each level, to detect a document's orientation.


def read_json(source: Source, reading: Reading) -> Batches:
    """An array of rows, an object that holds one, or an object of columns or of rows."""
    stream = _utf8_stream(source, reading.encoding or "utf-8")
    stream.seek(0)
    start = stream.read(2**20)
    key = _ROW_KEY.search(start)
    path = () if start.lstrip().startswith(b"[") else (key[1].decode() if key else "data",)
    try:
        document = read_document(stream, source.limits, path, allow_nan=True)
        if isinstance(document, dict):
            batches, names = _unwrap(document, source, reading)
        elif isinstance(document, list | JsonArray):
            batches, names = _batches(document, source), source.options.columns
        else:
            raise TableError("The file holds a single JSON value; send an array of rows.")
        frame = frame_of(batches, names, reading, source.limits)
    except InvalidJsonError as error:
        raise _invalid("The file", error) from None
    del document, batches, stream
    for part in ("file", "json", "json batch"):
        source.limits.reserve(part, 0)
    yield frame


def _utf8_stream(source: Source, encoding: str) -> BinaryIO:
    """A stream in which seeking is cheap."""
    if encoding == "utf-8" and isinstance(source.stream, io.BufferedReader):
        return source.stream
    source.limits.reserve("file", source.stream.seek(0, io.SEEK_END))
    stream = io.BytesIO()
    stream.writelines(text.utf8_pieces(source, encoding))
    return stream


def _batches(rows: list[Any] | JsonArray, source: Source) -> Iterator[list[Any]]:
    source.limits.enforce("max_rows", len(rows), "rows")
    return row_batches(rows)


def _unwrap(
    document: dict[str, Any], source: Source, reading: Reading
) -> tuple[Iterable[list[Any]], list[str] | None]:
    """Batches of rows, and the names of their cells if they are arrays."""
    names = source.options.columns
    for key in _ROW_KEYS:
        if isinstance(rows := document.get(key), list | JsonArray):
            if all(isinstance(row, list | dict) for row in next(row_batches(rows))[:1]):
                own = document.get("columns")
                own_names = list(map(str, own)) if isinstance(own, list) else None
                return _batches(rows, source), names or own_names
            document[key] = list(chain.from_iterable(row_batches(rows)))  # A column of that name.
    values = list(document.values())
    if values and all(isinstance(value, dict) for value in values):
        if (source.options.orient or _orientation(document, reading)) == "index":
            return _batches(values, source), None
        labels = list({label: None for column in values for label in column})
        source.limits.enforce_shape(len(labels), len(values))
        return (
            [[column.get(label) for column in values] for label in labels[at : at + _BATCH_ROWS]]
            for at in range(0, len(labels), _BATCH_ROWS)
        ), list(document)
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return (
            list(map(list, zip(*(column[at : at + _BATCH_ROWS] for column in values), strict=True)))
            for at in range(0, len(values[0]), _BATCH_ROWS)
        ), list(document)
    return [[document]], names


def _orientation(document: dict[str, dict[str, Any]], reading: Reading) -> str:
    """Whether the outer keys name columns or rows, by their spelling or else the cells' types."""
    outer = list(islice(document, _SAMPLE_KEYS))
    inner = list(islice(document[outer[0]], _SAMPLE_KEYS))
    grid = [[document[name].get(key) for key in inner] for name in outer]
    clues = [
        [all(map(_ROW_LABEL.fullmatch, keys)) for keys in (inner, outer)],
        [all(map(_is_uniform, lines)) for lines in (grid, zip(*grid, strict=True))],
    ]
    for fits_columns, fits_index in clues:
        if fits_index and not fits_columns:
            reading.warnings.append("The file's keys were taken for rows; `orient` changes that.")
            return "index"
        if fits_columns and not fits_index:
            return "columns"
    raise TableError(
        f"The file's keys ({listing(outer, 3)}) can name columns or rows; set `orient` to "
        "'columns' or 'index'."
    )


def _is_uniform(cells: Iterable[Any]) -> bool:
    return len({float if type(cell) is int else type(cell) for cell in cells} - {NoneType}) < 2


def read_json_lines(source: Source, reading: Reading) -> Batches:
    batches = _parsed_lines(source, reading.encoding or "utf-8")
    if source.whole:
        yield frame_of(batches, source.options.columns, reading, source.limits)
        return
    group: list[pl.DataFrame] = []  # A frame alone is too small to score efficiently.
    n_bytes = 0
    for frame in frames_of(batches, source.options.columns, reading, source.limits):
        if n_bytes > text.BLOCK_BYTES:
            yield stack(group, from_text=False).rechunk()
            group, n_bytes = [], 0
        group.append(frame)
        n_bytes += memory_of(frame)
    yield stack(group, from_text=False).rechunk()


def _parsed_lines(source: Source, encoding: str) -> Iterator[list[Any]]:
    n_lines = 0
    for block in text.line_blocks(source, encoding, quoted=False):
        source.limits.reserve("json", 30 * len(block))
        lines, rows = block.splitlines(), []
        source.limits.enforce_lines(n_lines + len(lines))
        for number, line in enumerate(lines, n_lines + 1):
            try:
                if len(line) > PIECE_BYTES:
                    rows.append(read_document(io.BytesIO(line), source.limits, None, True))
                elif line.strip():
                    rows.append(loads(line, allow_nan=True))
            except InvalidJsonError as error:
                raise _invalid(f"Line {number}", error) from None
        n_lines += len(lines)
        yield rows


def _invalid(what: str, error: InvalidJsonError) -> TableError:
    if re.search("recursion|too deeply", str(error)):
        return TableError(f"{what} has too deep a nesting; send flat rows.")
    return TableError(f"{what} is not valid JSON ({error}); correct it there.")
