"""New rows to the features' values: JSON rows without a data frame, and tables in batches.

Both ways read cells with `Feature.read` into one column for each feature, and share the rest.
"""

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial, reduce
from itertools import chain, islice
from operator import iadd, itemgetter
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from ensembles.arrays import Floats
from ensembles.columns.cells import MISSING, UNREADABLE
from ensembles.columns.cells.number_reader import NumberReader
from ensembles.columns.cells.text import clean
from ensembles.columns.coded_rows import CodedRows
from ensembles.columns.encoding_report import EncodingReport
from ensembles.columns.feature import Feature
from ensembles.columns.names import column_names, match_names
from ensembles.columns.notation import as_written_in
from ensembles.columns.rows import check_rows, columns_of, partly_absent_warning
from ensembles.columns.table import Table

_SPARE_KEYS = 200
_NUMBER_TYPES = frozenset([int, float])

_ColumnOf: TypeAlias = Callable[[int], list[Any]]  # A feature's cells, by its index.


class ValuesWithTexts(np.ndarray[Any, np.dtype[np.float64]]):
    """Values [row, feature] that come with each text feature's cells, of which they are lengths."""

    texts: Mapping[int, Iterable[object]]


def with_texts(values: Floats, texts: Mapping[int, Iterable[object]]) -> Floats:
    if not texts:
        return values
    joined = values.view(ValuesWithTexts)
    joined.texts = texts
    return joined


class RowEncoder:
    """Encodes JSON rows. It keeps nothing between calls, so threads can share it."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._names = [feature.name for feature in features]
        self._getter = itemgetter(*self._names)
        readers = [(index, feature.read, feature.type) for index, feature in enumerate(features)]
        self._numbers = [(index, read) for index, read, kind in readers if kind == "number"]
        self._others = [(index, read) for index, read, kind in readers if kind != "number"]
        self._texts = [index for index, _, kind in readers if kind == "text"]
        self._rescaled = [
            (index, feature.reader)
            for index, feature in enumerate(features)
            if isinstance(feature.reader, NumberReader) and feature.reader.rescales
        ]

    def encode(
        self,
        rows: Sequence[Any],
        columns: Sequence[str] | None,
        allow_missing: bool,
        report: EncodingReport | None = None,
    ) -> tuple[Floats, list[str]]:
        named = _for_names(rows)
        cells = self._cells_as_trained(named, columns)
        if cells is None:
            report = report or EncodingReport(self._features)
            cells = self._cells_by_name(named, columns, allow_missing, report)
        if type(rows) is CodedRows:
            values, column_of = self._read_coded(rows, cells)
        else:
            values, column_of = self._read(cells)
        self._rescale(values, column_of)
        if np.count_nonzero(np.isinf(values)):
            report, listed = report or EncodingReport(self._features), cache(column_of)
            report.resolve(values, lambda row, column: listed(column)[row])
        return self._with_texts(values, column_of), report.warnings if report else []

    def encode_together(
        self, requests: Sequence[tuple[Sequence[Any], Sequence[str] | None]]
    ) -> Floats | None:
        """None if a column must be matched by name, or a cell is unreadable or unseen."""
        cells = []
        for rows, columns in requests:
            if type(rows) is CodedRows or (own := self._cells_as_trained(rows, columns)) is None:
                return None
            cells += own
        values, column_of = self._read(cells)
        self._rescale(values, column_of)
        return None if np.count_nonzero(np.isinf(values)) else self._with_texts(values, column_of)

    def has_exact_names(self, rows: Sequence[Any], columns: Sequence[str] | None) -> bool:
        return self._cells_as_trained(_for_names(rows), columns) is not None

    def _rescale(self, values: Floats, column_of: _ColumnOf) -> None:
        for index, reader in self._rescaled:
            if bare := [row for row, c in enumerate(column_of(index)) if type(c) in _NUMBER_TYPES]:
                values[bare, index] = reader.rescale(values[bare, index])

    def _with_texts(self, values: Floats, column_of: _ColumnOf) -> Floats:
        if not self._texts:
            return values
        return with_texts(values, {at: column_of(at) for at in self._texts})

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
            return reduce(iadd, rows, [])  # Faster than a chain.
        return None

    def _cells_by_name(
        self,
        rows: Sequence[Any],
        columns: Sequence[str] | None,
        allow_missing: bool,
        report: EncodingReport,
    ) -> list[Any]:
        sent, warnings = columns_of(rows, columns and column_names(columns), self._names)
        report.notes += warnings
        sources = report.match(list(sent), allow_missing)
        picked = ([None] * len(rows) if name is None else sent[name]() for name in sources)
        return list(chain.from_iterable(zip(*picked, strict=True)))

    def _read(self, cells: list[Any]) -> tuple[Floats, _ColumnOf]:
        width, numbers = len(self._names), cells.copy() if self._others else cells
        for index, read in self._others:
            numbers[index::width] = map(read, cells[index::width])
        if not _NUMBER_TYPES.issuperset(map(type, numbers)):
            numbers = numbers.copy()
            for index, read in self._numbers:
                column = cells[index::width]
                numbers[index::width] = [c if type(c) in _NUMBER_TYPES else read(c) for c in column]
        values = np.empty(len(cells))
        try:
            struct.pack_into(f"{len(cells)}d", values.data, 0, *numbers)  # Faster than np.array.
        except struct.error:  # A whole number beyond the largest float.
            values[:] = list(map(_as_float, numbers))
        return values.reshape(-1, width), lambda index: cells[index::width]

    def _read_coded(self, rows: CodedRows, places: list[int | None]) -> tuple[Floats, _ColumnOf]:
        """`places` has each feature's position in the rows, or None if it is absent."""
        values = rows.read_literals(
            {
                at: read
                for at, read in zip(places, self._cell_readers, strict=True)
                if at is not None
            }
        )
        if places != list(range(values.shape[1])):
            values = values.take([at or 0 for at in places], axis=1)
            values[:, [at is None for at in places]] = MISSING
        for index, read in self._others:
            if (at := places[index]) is not None:
                rows.read_numbers(at, read, values[:, index])
        return values, lambda index: rows.column(places[index])

    @cached_property
    def _cell_readers(self) -> list[Callable[[Any], float]]:
        """For each feature, what `_read` does with one cell."""
        return [
            partial(_read_number, one.read) if one.type == "number" else one.read
            for one in self._features
        ]


def _for_names(rows: Sequence[Any]) -> Sequence[Any]:
    """Coded rows have one shape, so their names are matched on one row of positions."""
    return [rows.positions()] if type(rows) is CodedRows else rows


def _read_number(read: Callable[[Any], float], cell: Any) -> float:
    return _as_float(cell) if type(cell) in _NUMBER_TYPES else read(cell)


def _as_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return UNREADABLE


class RowBatchEncoder:
    """Encodes the JSON rows of one request a batch at a time, as if they came at once."""

    def __init__(
        self, features: Sequence[Feature], columns: Sequence[str] | None, allow_missing: bool
    ) -> None:
        self._encoder, self._report = RowEncoder(features), EncodingReport(features)
        self._columns, self._allow_missing = columns, allow_missing
        self._unsent = [feature.name for feature in features]
        # The features that some batch had, and a few other keys to suggest for those that none had.
        self._keys: dict[str, None] = {}

    def encode(self, rows: Sequence[Any]) -> Floats:
        report = self._report
        names = self._columns or [feature.name for feature in report.features]
        check_rows(named := _for_names(rows), names, report.first_row)
        are_objects = bool(named) and type(named[0]) is dict
        if self._unsent:
            keys = dict.fromkeys(chain.from_iterable(named) if are_objects else names)
            found = match_names(self._unsent, map(clean, keys))
            self._unsent = [name for name in self._unsent if name not in found]
            self._keys |= dict.fromkeys(
                [*found, *islice(keys, max(_SPARE_KEYS - len(self._keys), 0))]
            )
        X, _ = self._encoder.encode(rows, self._columns, are_objects or self._allow_missing, report)
        report.first_row += len(rows)
        return X

    def finish(self) -> list[str]:
        """The warnings. Raises for a column that no batch had, unless that is allowed."""
        report = self._report
        lacking, report.absent = report.absent, {}
        report.match(list(map(clean, self._keys)), self._allow_missing)
        if partly_absent := [name for name in lacking if name not in report.absent]:
            report.notes.append(partly_absent_warning(partly_absent))
        return list(dict.fromkeys(report.warnings))


class TableEncoder:
    """Encodes the batches of one table. The first one decides names and notation for all."""

    def __init__(self, features: Sequence[Feature], first: Table, allow_missing: bool) -> None:
        self._report = EncodingReport(features)
        self._reading = first.reading
        self._sources = self._report.match(first.names, allow_missing)
        self._features = self._report.features = [
            feature if name is None else as_written_in(first, first.cells[name], feature)
            for feature, name in zip(features, self._sources, strict=True)
        ]

    def encode(self, table: Table) -> Floats:
        values = np.full((table.n_rows, len(self._features)), MISSING, order="F")
        columns = {}
        for index, name in enumerate(self._sources):
            if name is not None and (cells := self._column(table, name)) is not None:
                feature = self._features[index]
                # A model of release 0.1.0, which has no exact codes, learned R's NA as a level.
                is_marked = self._reading.bare_na_is_missing
                if is_marked and not feature.exact_codes and "NA" in feature.levels:
                    cells = cells.cast(pl.String).fill_null("NA")
                values[:, index] = feature.read_column(cells)
                columns[index] = cells
        if np.isinf(values).any():
            self._report.resolve(values, lambda row, column: columns[column][row], table)
        texts = {
            index: columns[index] if index in columns else [None] * table.n_rows
            for index, feature in enumerate(self._features)
            if feature.type == "text"
        }
        return with_texts(values, texts)

    def _column(self, table: Table, name: str) -> pl.Series | None:
        """A later batch of JSON Lines can spell a key in another case, or lack it."""
        if name in table.cells:
            return table.cells[name]
        if found := match_names([name], set(table.names).difference(self._sources)):
            return table.cells[found[name]]
        self._report.notes.append(partly_absent_warning([name]))
        return None

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(self._reading.warnings + self._report.warnings))
