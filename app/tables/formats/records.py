"""Rows as Python values: from a request, a JSON or JSON Lines file, or a sheet."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import partial
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import polars as pl
from pydantic_core import from_json

from app.tables.cells.text import fold
from app.tables.errors import TableError, count_of, listing
from app.tables.formats import Batches, Source
from app.tables.formats.text import line_blocks, utf8_pieces
from app.tables.names import column_names, frame_name
from app.tables.options import Limits
from app.tables.table import Reading

# Gathered on demand, so that limits and names are checked before the memory is spent.
LazyColumns = dict[str, Callable[[], list[Any]]]


def check_rows(rows: Sequence[Any], names: Sequence[str] | None) -> None:
    """Rows are all objects, or all arrays with a cell for each name."""
    kind = dict if rows and type(rows[0]) is dict else list
    for number, row in enumerate(rows, 1):
        if type(row) is not kind:
            raise TableError(
                f"Row {number} is not an {'object' if kind is dict else 'array'}; send rows that "
                "are all objects, or all arrays."
            )
        if kind is list and names is None:
            raise TableError("The rows are arrays; name their cells in `columns`.")
        if kind is list and names is not None and len(row) != len(names):
            raise TableError(
                f"Row {number} has {count_of(len(row), 'cell')} for "
                f"{count_of(len(names), 'column')} ({listing(names)}); send a cell for each, or "
                "name the cells in `columns`."
            )


def columns_of(
    rows: Sequence[Any], names: Sequence[str] | None, watched: Sequence[str] | None = None
) -> tuple[LazyColumns, list[str]]:
    """The columns by name, and a warning if only some objects have a key (that is `watched`)."""
    check_rows(rows, names)
    if not rows or type(rows[0]) is list:
        return {name: partial(_pick, rows, at) for at, name in enumerate(names or [])}, []
    spellings = _spellings(rows)
    columns: LazyColumns = {name: partial(_gather, rows, keys) for name, keys in spellings.items()}
    if min(map(len, rows)) == len(columns):
        return columns, []
    wanted = None if watched is None else set(map(fold, watched))
    patchy = [
        name
        for name, keys in spellings.items()
        if (wanted is None or fold(name) in wanted)
        and any(row.keys().isdisjoint(keys) for row in rows)
    ]
    return columns, [patchy_warning(patchy)] if patchy else []


def patchy_warning(names: list[str]) -> str:
    return f"Some rows lack {listing(names)}, which was treated as missing there."


def _spellings(rows: Sequence[dict[str, Any]]) -> dict[str, list[str]]:
    """Each column's keys. Keys that differ only in case are one, unless a row has several."""
    families = defaultdict(list)
    for key in dict.fromkeys(chain.from_iterable(rows)):
        families[fold(key)].append(key)
    family_of = {key: name for name, keys in families.items() if len(keys) > 1 for key in keys}
    apart: set[str] = set()
    for row in rows if family_of else []:
        uses = Counter(family_of[key] for key in row if key in family_of)
        apart.update(name for name, count in uses.items() if count > 1)
    groups = []
    for name, keys in families.items():
        groups += [[key] for key in keys] if name in apart else [keys]
    return dict(zip(column_names(keys[0] for keys in groups), groups, strict=True))


def _pick(rows: Sequence[Any], at: int) -> list[Any]:
    return list(map(itemgetter(at), rows))


def _gather(rows: Sequence[dict[str, Any]], keys: list[str]) -> list[Any]:
    if len(keys) == 1:
        return [row.get(keys[0]) for row in rows]
    wanted = set(keys)
    return [row[found.pop()] if (found := row.keys() & wanted) else None for row in rows]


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
        series[frame_name(name)] = _series(cells, kinds, limits)
    reading.text_columns = list(text_columns)
    return pl.DataFrame(series)


def _series(cells: list[Any], kinds: set[type], limits: Limits) -> pl.Series:
    if kinds & {list, dict}:
        limits.enforce("max_nesting", _depth(cells), "levels of nesting in a cell")
        return pl.Series([cell if cell is None else json.dumps(cell).encode() for cell in cells])
    if kinds == {int}:
        whole = pl.Series(cells, dtype=pl.Int64, strict=False)
        if whole.null_count() == cells.count(None):
            return whole
    elif kinds <= {int, float}:
        numbers = pl.Series(cells, dtype=pl.Float64, strict=False)
        if numbers.null_count() == cells.count(None):
            return numbers
    elif kinds == {bool}:
        return pl.Series(cells, dtype=pl.Boolean)
    elif kinds == {str}:
        return pl.Series(cells, dtype=pl.String)
    return pl.Series([None if cell is None else as_text(cell) for cell in cells], dtype=pl.String)


def as_text(cell: object) -> str:
    """A cell among cells of other types, spelled so that it keeps its meaning."""
    if isinstance(cell, bool):
        return json.dumps(cell)
    if isinstance(cell, float) and (text := repr(cell))[-4:-3] == ".":
        return text + "0"  # 1.234 would read both ways.
    return cell.isoformat() if isinstance(cell, date | datetime) else str(cell)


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
