"""Rows as Python values: from a request, a JSON or JSON Lines file, or a sheet."""

from collections.abc import Sequence
from itertools import chain
from types import NoneType
from typing import Any

import polars as pl
from pydantic_core import from_json

from app.tables.formats import Batches, Source
from app.tables.formats.text import line_blocks, utf8_pieces
from app.tables.options import Limits
from ensembles.columns.errors import TableError
from ensembles.columns.names import column_names, frame_name
from ensembles.columns.rows import columns_of
from ensembles.columns.series import series_of
from ensembles.columns.table import Reading


def frame_of(
    rows: Sequence[Any], names: Sequence[str] | None, reading: Reading, limits: Limits
) -> pl.DataFrame:
    """A frame of the rows. Notes in `reading` which columns were sent as text."""
    limits.enforce_shape(len(rows), len(names or []))
    columns, warnings = columns_of(rows, names and column_names(names))
    limits.enforce_shape(len(rows), len(columns))
    reading.warnings += [warning for warning in warnings if warning not in reading.warnings]
    series, text_columns = {}, dict.fromkeys(reading.text_columns)
    for name, gather in columns.items():
        cells = gather()
        kinds = set(map(type, cells)) - {NoneType}
        if kinds == {str}:
            text_columns[name] = None
        if kinds & {list, dict}:
            limits.enforce("max_nesting", _depth(cells), "levels of nesting in a cell")
        series[frame_name(name)] = series_of(cells, kinds)
    reading.text_columns = list(text_columns)
    return pl.DataFrame(series)


def _depth(cells: list[Any]) -> int:
    depth = 0
    while nested := [cell for cell in cells if isinstance(cell, list | dict)]:
        cells = [
            inner
            for cell in nested
            for inner in (cell.values() if isinstance(cell, dict) else cell)
        ]
        depth += 1
    return depth


def read_json(source: Source, reading: Reading) -> Batches:
    """An array of rows, an object that holds one, or an object of columns."""
    text = b"".join(utf8_pieces(source, reading.encoding or "utf-8"))
    source.limits.enforce("max_cells", text.count(b","), "cells")
    document, names = _parse(text, "The file"), source.options.columns
    if isinstance(document, dict):
        document, names = _unwrap(document, names)
    yield frame_of(document, names, reading, source.limits)


def _unwrap(
    document: dict[str, Any], names: list[str] | None
) -> tuple[list[Any], list[str] | None]:
    for key in ("rows", "data", "records"):
        rows, own_names = document.get(key), document.get("columns")
        if isinstance(rows, list) and all(isinstance(row, list | dict) for row in rows[:1]):
            return rows, names or (
                list(map(str, own_names)) if isinstance(own_names, list) else None
            )
    columns = list(document.values())
    if columns and all(isinstance(column, dict) for column in columns):  # As pandas writes it.
        index = dict.fromkeys(chain.from_iterable(columns))
        if all(len(column) == len(index) for column in columns):
            return [[column[key] for column in columns] for key in index], list(document)
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return list(map(list, zip(*columns, strict=True))), list(document)
    return [document], names


def read_json_lines(source: Source, reading: Reading) -> Batches:
    n_lines = 0
    for block in line_blocks(source, reading.encoding or "utf-8", quoted=False):
        lines = block.splitlines()
        source.limits.enforce_lines(n_lines + len(lines))
        rows = [
            _parse(line, f"Line {number}")
            for number, line in enumerate(lines, n_lines + 1)
            if line.strip()
        ]
        n_lines += len(lines)
        yield frame_of(rows, source.options.columns, reading, source.limits)


def _parse(text: bytes, what: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        if "recursion" in str(error):
            raise TableError(f"{what} has too deep a nesting; send flat rows.") from None
        raise TableError(f"{what} is not valid JSON ({error}); correct it there.") from None
