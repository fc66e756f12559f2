"""A description of how a table was read, for a user to check before training."""

from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from app.resources.scheduler import checkpoint
from app.tables.preparing import screen_column
from ensembles.columns.errors import TableError
from ensembles.columns.inference import Column
from ensembles.columns.table import Reading, Table
from ensembles.columns.types import ColumnType

_LEVELS_SHOWN = 50
_ROWS_SHOWN = 10


class LevelCount(BaseModel):
    level: str
    count: int


class ColumnProfile(BaseModel):
    name: str
    type: ColumnType | Literal["unreadable"]
    missing: int = Field(description="Cells without a value.")
    distinct: int | None = Field(None, description="Different values.")
    min: float | str | None = None
    max: float | str | None = None
    levels: list[LevelCount] | None = Field(None, description="The most common ones.")
    left_out: str | None = Field(None, description="Why training leaves it out by default.")
    error: str | None = Field(None, description="Why training would refuse it as it is.")


class Profile(BaseModel):
    n_rows: int
    n_columns: int
    read_as: Reading
    columns: list[ColumnProfile]
    preview: list[dict[str, Any]] = Field(description="The first rows, as they were found.")
    warnings: list[str]


def profile(table: Table) -> Profile:
    warnings = list(table.reading.warnings)
    columns = [_profile_column(table, name, warnings) for name in table.names]
    head = {name: _shown(cells.head(_ROWS_SHOWN)) for name, cells in table.cells.items()}
    return Profile(
        n_rows=table.n_rows,
        n_columns=len(columns),
        read_as=table.reading,
        columns=columns,
        preview=pl.DataFrame(head).to_dicts(),
        warnings=warnings,
    )


def _shown(cells: pl.Series) -> pl.Series:
    """The cells as JSON can hold them."""
    if cells.dtype == pl.Float64:
        return cells.replace([np.inf, -np.inf, np.nan], None)
    return cells.cast(pl.String) if cells.dtype in (pl.Binary, pl.Datetime) else cells


def _profile_column(table: Table, name: str, warnings: list[str]) -> ColumnProfile:
    checkpoint()
    cells = table.cells[name]
    try:
        column, reason = screen_column(table, name)
    except TableError as error:
        warnings.append(error.detail)
        return ColumnProfile(
            name=name, type="unreadable", missing=cells.null_count(), error=error.detail
        )
    if column is None or column.feature.type == "text":
        distinct = cells.drop_nulls().n_unique()
        found = ColumnProfile(name=name, type="text", missing=cells.null_count(), distinct=distinct)
    else:
        found = _describe(column)
        warnings += column.warnings
    if reason:
        found.left_out = reason
        warnings.append(f"{name} will be left out: {reason}.")
    return found


def _describe(column: Column) -> ColumnProfile:
    feature = column.feature
    values, counts = np.unique(column.values[~np.isnan(column.values)], return_counts=True)
    missing = len(column.values) - int(counts.sum())
    found = ColumnProfile(
        name=feature.name, type=feature.type, missing=missing, distinct=len(values)
    )
    if feature.type == "category":
        found.levels = [
            LevelCount(level=feature.levels[int(values[at])], count=int(counts[at]))
            for at in np.argsort(-counts, kind="stable")[:_LEVELS_SHOWN]
        ]
    elif len(values):
        show = _iso_date if feature.type == "date" else float
        found.min, found.max = show(values[0]), show(values[-1])
    return found


def _iso_date(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s")).removesuffix("T00:00:00")
