"""A column as a model knows it, and how its cells become numbers."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from ensembles.arrays import Floats
from ensembles.columns.cells import MISSING
from ensembles.columns.cells.dates import DatePart, date_part, orders_that_read, read_date
from ensembles.columns.cells.levels import LevelReader
from ensembles.columns.cells.numbers import Thousands, parse_number, read_number
from ensembles.columns.cells.text import clean
from ensembles.columns.distinct import Distinct
from ensembles.columns.errors import quote
from ensembles.columns.types import ColumnType, DateOrder


class Feature(BaseModel, frozen=True):
    name: str
    type: ColumnType
    levels: list[str] = []
    thousands: Thousands = ","
    unit: str = ""
    date_order: DateOrder | None = None
    parts: list[DatePart] = []

    @property
    def matrix_names(self) -> list[str]:
        if self.type == "date":
            return [f"{self.name}.{part}" for part in self.parts]
        return [self.name]

    def changed(self, **fields: Any) -> "Feature":
        """A copy with other fields. `model_copy` would keep the cached reader."""
        return Feature(**(self.model_dump() | fields))

    def respelled(self, decimal: str | None, date_order: DateOrder | None) -> "Feature":
        """The feature for rows that are known to spell numbers or dates in their own way."""
        if self.type == "number" and decimal:
            return self.changed(thousands="." if decimal == "," else ",")
        return self.changed(date_order=date_order) if self.type == "date" and date_order else self

    @cached_property
    def read(self) -> Callable[[object], float]:
        """The meaning of one cell; see `ensembles.columns.cells`."""
        if self.type == "number":
            return partial(read_number, thousands=self.thousands, unit=self.unit)
        if self.type == "date":
            return partial(read_date, order=self.date_order)
        return LevelReader(self.levels).read

    def read_column(self, cells: pl.Series) -> Floats:
        """What `read` gives for each cell. polars takes the plain ones; the rest go to `read`."""
        if self.type == "number" and cells.dtype.is_numeric():
            return cells.to_numpy().astype(np.float64, copy=False)
        if self.type == "date" and cells.dtype == pl.Datetime:
            return np.asarray(cells.to_physical().to_numpy() / 1e6)
        if self.type == "category" or cells.dtype != pl.String:
            return Distinct(cells).read(self.read)
        plain = self._plain_numbers(cells) if self.type == "number" else _plain_dates(cells)
        rest = np.flatnonzero(~np.isfinite(plain))
        if len(rest):
            plain[rest] = Distinct(cells[rest]).read(self.read)
        return plain

    def _plain_numbers(self, cells: pl.Series) -> Floats:
        text = cells.str.strip_chars(" ")
        if self.thousands == ".":
            text = text.str.replace(".", "?", literal=True)
        if self.thousands != ",":
            text = text.str.replace(",", ".", literal=True)
        return text.cast(pl.Float64, strict=False).to_numpy(writable=True)

    def expand(self, values: Floats) -> list[Floats]:
        """The matrix columns for values that were read."""
        return [date_part(values, part) for part in self.parts] if self.type == "date" else [values]

    def complaint(self, cell: object) -> str:
        """Why a cell is unreadable."""
        if isinstance(cell, list | dict | bytes):
            return "a list or an object is not a single value"
        if self.type == "date" and len(orders_that_read(cell)) == 2:
            return f"{quote(cell)} can be day-first or month-first (`date_order` says which)"
        if self.type == "date":
            order = f" in the `date_order` {self.date_order}" if self.date_order else ""
            return f"{quote(cell)} is not a date{order}"
        if (number := parse_number(clean(str(cell)))) and number.unit not in ("", self.unit):
            unit = quote(self.unit) if self.unit else "none"
            return f"{quote(cell)} has the unit {quote(number.unit)}, where the column has {unit}"
        return f"{quote(cell)} is not a finite number"


def _plain_dates(cells: pl.Series) -> Floats:
    """Timestamps such as 2024-01-31 12:30:00, which tend to be too many to read one by one."""
    is_plain = cells.str.contains(r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}[T ][0-9:]{6}[0-5][0-9]Z?$")
    text = cells.str.head(19).str.replace("T", " ", literal=True)
    moments = text.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False, cache=False)
    seconds = moments.to_physical().to_numpy() / 1e6
    return np.where(is_plain.fill_null(False).to_numpy(), seconds, MISSING)
