"""New rows to a model's matrix: JSON rows without a data frame, and tables a batch at a time.

Both ways read cells with `Feature.read` into one column for each feature, and share the rest.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from app.tables.cells import MISSING, UNREADABLE, UNSEEN
from app.tables.cells.text import level_of
from app.tables.errors import MAX_CELL_ERRORS, CellError, TableError, listing, quote
from app.tables.feature import Feature
from app.tables.formats.records import check_rows, columns_of
from app.tables.names import column_names, match_names, with_nearest
from app.tables.notation import date_order, decimal_mark
from app.tables.table import Table
from ensembles.arrays import Floats

_NUMBER_TYPES = {int, float}
_MOST_UNSEEN = 1_000


class _Findings:
    """Turns the marks that reading leaves in a matrix into an error or warnings."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._notes: list[str] = []
        self._unseen: dict[str, dict[str | None, None]] = defaultdict(dict)

    def match(self, present: Sequence[str], allow_missing: bool) -> list[str | None]:
        """For each feature, the name under which it was sent."""
        wanted = [feature.name for feature in self._features]
        found = match_names(wanted, present)
        absent = [name for name in wanted if name not in found]
        if absent and not allow_missing:
            used = set(found.values())
            spare = [name for name in present if name not in used] or present
            named = ", ".join(with_nearest(name, spare) for name in absent[:5])
            more = f" and {len(absent) - 5:,} more" if len(absent) > 5 else ""
            raise TableError(
                f"The rows lack the column {named}{more}; send it, or set `allow_missing` to "
                "treat it as missing."
            )
        if absent:
            self._notes.append(f"Absent columns were treated as missing: {listing(absent)}.")
        return [found.get(name) for name in wanted]

    def note(self, warning: str) -> None:
        self._notes.append(warning)

    def settle(
        self, values: Floats, cell_at: Callable[[int, int], object], number_of: Callable[[int], int]
    ) -> None:
        """Raise for unreadable cells, and make unseen categories missing."""
        is_category = np.array([feature.type == "category" for feature in self._features])
        unseen = (values == UNSEEN) & is_category
        faults = np.argwhere(np.isinf(values) & ~unseen)[:MAX_CELL_ERRORS].tolist()
        errors = [
            CellError(number_of(row), feature.name, feature.complaint(cell_at(row, column)))
            for row, column in faults
            for feature in [self._features[column]]
        ]
        if errors:
            raise TableError(
                f"In row {errors[0].row} of column {quote(errors[0].column)}, {errors[0].message}; "
                "correct the cell, or leave it empty if it is unknown.",
                errors,
            )
        for column in np.flatnonzero(unseen.any(axis=0)).tolist():
            seen = self._unseen[self._features[column].name]
            for row in np.flatnonzero(unseen[:, column])[: _MOST_UNSEEN - len(seen)].tolist():
                seen[level_of(cell_at(row, column))] = None
        values[unseen] = MISSING

    @property
    def warnings(self) -> list[str]:
        return self._notes + [
            f"Unseen categories of {name} were treated as missing: {listing(levels)}."
            for name, levels in self._unseen.items()
        ]


def _expand(features: Sequence[Feature], values: Floats) -> Floats:
    parts = (feature.expand(values[:, index]) for index, feature in enumerate(features))
    return np.column_stack(list(chain.from_iterable(parts)))


class RowEncoder:
    """Encodes JSON rows. It keeps nothing between calls, so threads can share it."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._names = [feature.name for feature in features]
        self._getter = itemgetter(*self._names)
        readers = [(index, feature.read, feature.type) for index, feature in enumerate(features)]
        self._numbers = [(index, read) for index, read, kind in readers if kind == "number"]
        self._others = [(index, read) for index, read, kind in readers if kind != "number"]
        self._has_dates = any(feature.type == "date" for feature in features)

    def encode(
        self, rows: Sequence[Any], columns: Sequence[str] | None, allow_missing: bool
    ) -> tuple[Floats, list[str]]:
        findings = None
        cells = self._cells_as_trained(rows, columns)
        if cells is None:
            findings = _Findings(self._features)
            cells = self._cells_by_name(rows, columns, allow_missing, findings)
        width = len(self._names)
        values = self._read(cells).reshape(len(rows), width)
        if np.count_nonzero(np.isinf(values)):
            findings = findings or _Findings(self._features)
            findings.settle(values, lambda row, at: cells[row * width + at], lambda row: row + 1)
        X = _expand(self._features, values) if self._has_dates else values
        return X, findings.warnings if findings else []

    def _cells_as_trained(
        self, rows: Sequence[Any], columns: Sequence[str] | None
    ) -> list[Any] | None:
        """The cells row by row, if the rows name or order them exactly as the model does."""
        if rows and type(rows[0]) is dict:
            try:
                picked = map(self._getter, rows)
                return list(chain.from_iterable(picked) if len(self._names) > 1 else picked)
            except (KeyError, TypeError):
                return None
        if columns is None or columns == self._names:
            check_rows(rows, self._names)
            return list(chain.from_iterable(rows))
        return None

    def _cells_by_name(
        self,
        rows: Sequence[Any],
        columns: Sequence[str] | None,
        allow_missing: bool,
        findings: _Findings,
    ) -> list[Any]:
        sent, warnings = columns_of(rows, columns and column_names(columns), self._names)
        for warning in warnings:
            findings.note(warning)
        absent = [None] * len(rows)
        picked: Iterable[Sequence[Any]] = (
            absent if name is None else sent[name]()
            for name in findings.match(list(sent), allow_missing)
        )
        return list(chain.from_iterable(zip(*picked, strict=True)))

    def _read(self, cells: list[Any]) -> Floats:
        width, read_cells = len(self._names), cells.copy()
        for index, read in self._others:
            read_cells[index::width] = map(read, cells[index::width])
        if not _NUMBER_TYPES.issuperset(map(type, read_cells)):
            for index, read in self._numbers:
                column = cells[index::width]
                if not _NUMBER_TYPES.issuperset(map(type, column)):
                    read_cells[index::width] = [
                        c if type(c) in _NUMBER_TYPES else read(c) for c in column
                    ]
        values = np.empty(len(cells))
        try:
            struct.pack_into(f"{len(cells)}d", values.data, 0, *read_cells)  # Faster than np.array.
        except struct.error:  # A whole number beyond the largest float.
            values[:] = [UNREADABLE if abs(cell) >= 2**1023 else cell for cell in read_cells]
        return values


class TableEncoder:
    """Encodes the batches of one table. The first one settles names and notation for all."""

    def __init__(self, features: Sequence[Feature], first: Table, allow_missing: bool) -> None:
        self._sources = _Findings(features).match(first.names, True)
        self._features = [
            feature if name is None else _as_spelled_in(first, first.cells[name], feature)
            for feature, name in zip(features, self._sources, strict=True)
        ]
        self._findings = _Findings(self._features)
        self._findings.match(first.names, allow_missing)
        for warning in first.reading.warnings:
            self._findings.note(warning)

    def encode(self, table: Table) -> Floats:
        values = np.full((table.n_rows, len(self._features)), MISSING, order="F")
        columns = [None if name is None else table.cells.get(name) for name in self._sources]
        for index, (feature, cells) in enumerate(zip(self._features, columns, strict=True)):
            if cells is not None:
                values[:, index] = feature.read_column(cells)
        if np.isinf(values).any():
            self._findings.settle(
                values, lambda row, at: table.cells[self._sources[at] or ""][row], table.row_number
            )
        has_dates = any(feature.type == "date" for feature in self._features)
        return _expand(self._features, values) if has_dates else values

    @property
    def warnings(self) -> list[str]:
        return self._findings.warnings


def _as_spelled_in(table: Table, cells: pl.Series, feature: Feature) -> Feature:
    """What the table proves about its own notation overrides that of the training table."""
    if feature.type == "category" or cells.dtype != pl.String:
        return feature
    if feature.type == "date":
        return feature.respelled(None, date_order(table, cells))
    if table.reading.decimal or cells.str.contains("[.,]").any():
        return feature.respelled(decimal_mark(table, cells), None)
    return feature
