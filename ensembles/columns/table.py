"""A table's cells as they came, before anything is decided about their meaning."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from ensembles.arrays import Ints
from ensembles.columns.cells.numbers import AMBIGUOUS, parse_number
from ensembles.columns.cells.text import clean
from ensembles.columns.types import DateOrder

_FIRST_CELLS = 8
_EVIDENCE_CELLS = 100


class Reading(BaseModel):
    """How a table was read."""

    format: str
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    date_order: DateOrder | None = None
    # Columns that the format itself marks as text, where the label "1" is not the label 1.
    text_columns: list[str] = []
    warnings: list[str] = []
    # Whether a bare NA among quoted text became missing. It is not stored.
    bare_na_is_missing: bool = Field(False, exclude=True)

    @property
    def is_spreadsheet(self) -> bool:
        """Whether it is a workbook or CSV, where people may add titles, units and totals."""
        return self.format in ("csv", "xlsx", "xlsb", "xls", "ods")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are Int64, Float64, Boolean, Datetime or String; nested ones are Binary."""

    frame: pl.DataFrame
    reading: Reading
    # Where the rows stood in the whole table, if this is a part of one.
    positions: Ints | None = None

    @property
    def n_rows(self) -> int:
        return self.frame.height

    @cached_property
    def cells(self) -> dict[str, pl.Series]:
        return dict(zip(self.names, self.frame, strict=True))

    @cached_property
    def names(self) -> list[str]:
        return list(map(clean, self.frame.columns))

    def row_number(self, index: int) -> int:
        """What an error calls the row at this index."""
        return 1 + int(index if self.positions is None else self.positions[index])

    def skip_rows_advice(self, index: int) -> str:
        """A further remedy for a bad row, if it stands where people put units or totals."""
        if self.reading.is_spreadsheet and self.row_number(index) == 1:
            return ", or drop a row of units with `skip_rows`"
        if self.reading.is_spreadsheet and index >= self.n_rows - 5:
            return ", or drop totals or notes at the end with `skip_footer`"
        return ""

    def take(self, rows: Ints) -> "Table":
        """The rows at these ascending positions of a whole table."""
        if len(rows) == self.n_rows:
            return self
        return replace(self, frame=self.frame[rows], positions=rows)

    def slices(self, n_rows: int) -> Iterator["Table"]:
        positions = np.arange(self.n_rows) if self.positions is None else self.positions
        for start in range(0, self.n_rows, n_rows):
            frame = self.frame.slice(start, n_rows)
            yield replace(self, frame=frame, positions=positions[start : start + n_rows])

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks that the table's first rows prove."""
        head = self.frame.head(_EVIDENCE_CELLS)
        marks = {mark for cells in head if cells.dtype == pl.String for mark in proven_marks(cells)}
        typed_from_text = self.reading.format == "csv" and pl.Float64 in head.dtypes
        return marks | {"."} if typed_from_text else marks

    @cached_property
    def digest(self) -> str:
        """The same for the same cells, read the same way."""
        meaning = self.reading.model_dump_json(exclude={"encoding", "warnings"})
        digest = hashlib.sha256(f"{meaning}{self.n_rows}".encode())
        for cells in self.frame:
            digest.update(repr((cells.name, cells.dtype)).encode())
            if cells.dtype != pl.Float64 and cells.has_nulls():
                digest.update(np.packbits(cells.is_null().to_numpy()).data)
                cells = cells.drop_nulls()
            if cells.dtype in (pl.String, pl.Binary):
                text = cells.cast(pl.String)
                digest.update(text.str.join("").cast(pl.Binary).item())
                cells = text.str.len_bytes()
            digest.update(cells.to_physical().to_numpy().data)
        return digest.hexdigest()[:32]

    def save(self, path: Path) -> None:
        """One line of JSON, then the cells as an Arrow stream."""
        # Text takes 16 bytes a cell or more, and shrinks several times. Numbers seldom repay it.
        is_mostly_text = 2 * self.frame.dtypes.count(pl.String()) >= self.frame.width
        frame = self.frame.clone()  # Writing locks a frame to other threads.
        with path.open("wb") as file:
            file.write(self.reading.model_dump_json().encode() + b"\n")
            file.flush()
            frame.write_ipc_stream(file, compression="lz4" if is_mostly_text else "uncompressed")

    @classmethod
    def load(cls, path: Path) -> Self:
        with path.open("rb") as file:
            reading = file.readline()
        with path.open("rb", buffering=0) as file:  # polars reads on from the descriptor's place.
            file.seek(len(reading))
            return cls(pl.read_ipc_stream(file), Reading.model_validate_json(reading))


def proven_marks(cells: pl.Series) -> set[str]:
    """The decimal marks of the numbers in a text column that read only one way."""
    if marks := _marks_of(cells.head(_FIRST_CELLS).to_list()):  # Usually these tell.
        return marks
    telling = cells.filter(cells.str.contains("[0-9][.,][0-9]"))
    if not len(telling):
        return set()
    return _marks_of(
        telling.filter(~telling.str.contains(AMBIGUOUS)).head(_EVIDENCE_CELLS).to_list()
    )


def _marks_of(cells: list[str | None]) -> set[str]:
    numbers = (parse_number(clean(text)) for text in cells if text)
    return {number.decimal for number in numbers if number and number.decimal}
