"""A column as a model knows it: its type, and all that decides how its cells are read."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any

import polars as pl
from pydantic import BaseModel, Field

from ensembles.arrays import Floats
from ensembles.columns.cells.date_reader import DateReader
from ensembles.columns.cells.dates import DAY
from ensembles.columns.cells.free_text_reader import FreeTextReader
from ensembles.columns.cells.levels import CodeReader, CodeRule, LevelReader
from ensembles.columns.cells.number_reader import NumberReader
from ensembles.columns.cells.numbers import Thousands
from ensembles.columns.cells.text import MAX_CELL_LENGTH
from ensembles.columns.errors import quote
from ensembles.columns.types import ColumnType, DateOrder

_Size = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Year = Annotated[int, Field(ge=1, le=9999)]


class Feature(BaseModel, frozen=True):
    """The defaults assume nothing about the training table."""

    name: str
    type: ColumnType

    # Categories
    levels: list[str] = []
    # Whether codes such as 10E1 and 20-digit ids match by their spelling only, not as numbers.
    exact_codes: bool = False
    # The library whose integer codes the levels are, for an imported model that has no names.
    code_rule: CodeRule | None = None

    # Numbers
    thousands: Thousands = ","
    unit: str = ""
    # The smallest and largest absolute value other than 0, which tell 0.9 from 90 for 90%.
    magnitudes: tuple[_Size, _Size] | None = None
    # Whether true and false are 1 and 0.
    takes_booleans: bool = False
    # Whether, without `magnitudes`, 90% is 0.9 and a duration is seconds, as typed files hold them.
    takes_stored_scale: bool = False

    # Dates
    date_order: DateOrder | None = None
    # The first and last year, which decide the century of a two-digit year and a Unix time's unit.
    years: tuple[_Year, _Year] | None = None
    # A time with a zone is moved to this many seconds east of UTC. With None it keeps its clock.
    utc_offset: Annotated[int, Field(gt=-DAY, lt=DAY)] | None = 0
    # Whether a time without a zone is refused, because training had several offsets.
    needs_zone: bool = False

    def changed(self, **fields: Any) -> "Feature":
        """A copy with other fields. `model_copy` would keep the cached reader."""
        return Feature(**(self.model_dump() | fields))

    def with_notation(self, decimal: str | None, date_order: DateOrder | None) -> "Feature":
        """The feature for rows that are known to write numbers or dates in their own way."""
        if self.type == "number" and decimal:
            return self.changed(thousands="." if decimal == "," else ",")
        return self.changed(date_order=date_order) if self.type == "date" and date_order else self

    @cached_property
    def reader(self) -> NumberReader | DateReader | LevelReader | FreeTextReader:
        if self.type == "text":
            return FreeTextReader()
        if self.type == "category" and self.code_rule:
            return CodeReader(self.levels, self.code_rule)
        if self.type == "category":
            return LevelReader(self.levels, self.exact_codes)
        if self.type == "date":
            return DateReader(self.date_order, self.years, self.utc_offset, self.needs_zone)
        return NumberReader(
            self.thousands, self.unit, self.magnitudes, self.takes_booleans, self.takes_stored_scale
        )

    @property
    def read(self) -> Callable[[object], float]:
        """The meaning of one cell; see `ensembles.columns.cells`."""
        return self.reader.read

    def read_column(self, cells: pl.Series) -> Floats:
        return self.reader.read_column(cells)

    def explain(self, cell: object) -> str:
        """Why a cell is unreadable."""
        if isinstance(cell, list | dict | bytes):
            return "a list or an object is not a single value"
        if self.code_rule:
            return f"{quote(cell)} is not a code, and the model was imported without `levels`"
        if (
            isinstance(self.reader, LevelReader | FreeTextReader)
            or len(str(cell)) > MAX_CELL_LENGTH
        ):
            return f"{quote(cell)} is longer than the limit of {MAX_CELL_LENGTH:,} characters"
        return self.reader.explain(cell)
