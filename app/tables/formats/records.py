"""Rows of Python values, from a request, a JSON file or a sheet, as a frame."""

from collections.abc import Iterable, Iterator, Sequence
from types import NoneType
from typing import Any

import polars as pl

from app.tables.formats.stacking import memory_of, stack
from app.tables.options import Limits
from ensembles.columns.names import column_names, frame_name, match_names
from ensembles.columns.rows import check_rows, columns_of, partly_absent_warning
from ensembles.columns.series import series_of
from ensembles.columns.table import Reading

_PIECE_ROWS = 1_000  # Few enough that no single call holds the GIL for long.


def frame_of(
    batches: Iterable[Sequence[Any]], names: Sequence[str] | None, reading: Reading, limits: Limits
) -> pl.DataFrame:
    """One frame of all the rows."""
    frames: list[pl.DataFrame] = []
    n_rows = n_bytes = 0
    columns: set[str] = set()
    for frame in frames_of(batches, names, reading, limits):
        frames.append(frame)
        columns.update(frame.columns)
        n_rows, n_bytes = n_rows + frame.height, n_bytes + memory_of(frame)
        limits.enforce_shape(n_rows, len(columns))
        limits.reserve("table", max(n_bytes, 16 * n_rows * len(columns)))
    limits.reserve("batch", 0)
    return stack(frames, from_text=False).rechunk()


def frames_of(
    batches: Iterable[Sequence[Any]], names: Sequence[str] | None, reading: Reading, limits: Limits
) -> Iterator[pl.DataFrame]:
    """At least one frame. Records in `reading` which columns were sent as text."""
    names = names and column_names(names)
    kinds: dict[str, set[type]] = {}  # The types of each column's cells so far.
    warning = None  # The first about absent keys.
    previous: Sequence[Any] = []
    n_rows = 0
    for rows in _pieces(batches):
        if n_rows:  # With the row before, so that all pieces hold rows of one kind.
            check_rows([*previous, *rows], names, n_rows)
        previous = rows[-1:]
        limits.enforce_shape(len(rows), len(names or []))
        columns, warnings = columns_of(rows, names)
        limits.enforce_shape(len(rows), len(columns))
        limits.reserve("batch", 32 * len(rows) * len(columns))
        earlier = {new: old for old, new in match_names(list(kinds), columns).items()}
        series = {}
        for spelling, gather in columns.items():
            cells, name = gather(), earlier.get(spelling, spelling)
            found = set(map(type, cells)) - {NoneType}
            if found & {list, dict}:
                limits.enforce("max_nesting", _depth(cells), "levels of nesting in a cell")
            series[name] = series_of(cells, found)
            kinds.setdefault(name, set()).update(found)
        if n_rows and (partly_absent := sorted(kinds.keys() - earlier.values())):
            warnings.append(partly_absent_warning(partly_absent))
        if warnings and not warning:
            reading.warnings.append(warning := warnings[0])
        reading.text_columns = [name for name, found in kinds.items() if found == {str}]
        n_rows += len(rows)
        frame = pl.DataFrame({frame_name(name): cells for name, cells in series.items()})
        yield frame if series else pl.DataFrame(height=len(rows))


def _pieces(batches: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    is_empty = True
    for rows in batches:
        for start in range(0, len(rows), _PIECE_ROWS):
            is_empty = False
            yield rows[start : start + _PIECE_ROWS]
    if is_empty:
        yield []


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
