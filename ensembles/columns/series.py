"""Python values and typed columns, converted to the few polars types that a `Table` holds."""

import json
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import polars as pl

from ensembles.columns.cells.numbers import EXACT_BELOW


def series_of(cells: list[Any], kinds: set[type]) -> pl.Series:
    """A column of Python values. `kinds` are their types, without that of None."""
    if kinds & {list, dict}:
        return pl.Series(
            [cell if cell is None else json.dumps(cell, default=str).encode() for cell in cells]
        )
    if kinds == {int}:
        whole = pl.Series(cells, dtype=pl.Int64, strict=False)
        if whole.null_count() == cells.count(None):
            return whole
    elif kinds <= {int, float} and not (int in kinds and any(map(_is_long_integer, cells))):
        numbers = pl.Series(cells, dtype=pl.Float64, strict=False)
        if numbers.null_count() == cells.count(None):
            return numbers
    elif kinds == {bool}:
        return pl.Series(cells, dtype=pl.Boolean)
    elif kinds == {str}:
        return pl.Series(cells, dtype=pl.String)
    return pl.Series([None if cell is None else as_text(cell) for cell in cells], dtype=pl.String)


def _is_long_integer(cell: object) -> bool:
    return type(cell) is int and abs(cell) >= EXACT_BELOW


def as_text(cell: object) -> str:
    """A cell among cells of other types, spelled so that it keeps its meaning."""
    if isinstance(cell, bool):
        return json.dumps(cell)
    if isinstance(cell, float | Decimal):
        text = str(cell).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." else text  # 1.234 would read both ways.
    return cell.isoformat() if isinstance(cell, date | datetime) else str(cell)


def table_series(cells: pl.Series) -> pl.Series:
    """The column in one of the few types that a `Table` holds."""
    dtype = cells.dtype
    if dtype in (pl.Int64, pl.Float64, pl.Boolean, pl.String):
        return cells
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        whole = cells.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == cells.null_count() else cells.cast(pl.String)
    if dtype.is_numeric():
        # By way of its digits, so that a float32 0.1 is the 0.1 that a CSV of the table holds.
        return cells.cast(pl.String).cast(pl.Float64)
    if dtype in (pl.Date, pl.Datetime):
        return cells.cast(pl.Datetime("us", getattr(dtype, "time_zone", None)))
    if dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if dtype == pl.Time:
        return cells.dt.to_string("%H:%M:%S%.f")
    if dtype.is_nested() or dtype == pl.Binary:
        return cells.is_null().replace_strict({False: b"[...]", True: None}, return_dtype=pl.Binary)
    return cells.cast(pl.String)
