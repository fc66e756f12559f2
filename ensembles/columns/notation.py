"""How a column writes its numbers and dates, where a single cell cannot tell."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from ensembles.columns.cells.date_reader import DateReader
from ensembles.columns.cells.dates import Years, calendar_years, orders_that_read, parse_date
from ensembles.columns.cells.numbers import AMBIGUOUS, Thousands
from ensembles.columns.errors import CellError, TableError, quote
from ensembles.columns.feature import Feature
from ensembles.columns.table import Table, proven_marks
from ensembles.columns.types import DateOrder

PLAUSIBLE_YEARS = (1800, 2200)
# Two-digit years are put in the latest century in which they start and end by these.
_LATEST_START, _LATEST_END = 2035, 2068
_ZONE = r"(?i):[0-9]{2}(?:[.,][0-9]+)? ?(?:[AP]M)? ?((?:Z|UTC|GMT)?[+-][0-9:]{2,5}|Z|UTC|GMT)\s*$"


def decimal_mark(table: Table, cells: pl.Series) -> str | None:
    """The caller's choice, else what the column proves, else what the rest of the table does."""
    if table.reading.decimal:
        return table.reading.decimal
    marks = proven_marks(cells) or table.decimal_marks
    return next(iter(marks)) if len(marks) == 1 else None


def thousands_mark(table: Table, cells: pl.Series) -> tuple[Thousands, list[str]]:
    """The mark that groups thousands in a text column of a training table, with any warning."""
    decimal = decimal_mark(table, cells)
    if decimal == "," and not cells.str.contains(".", literal=True).any():
        return "", []
    if decimal == ",":
        is_inferred = not (table.reading.decimal or proven_marks(cells))
        warning = (
            f"In {cells.name}, '.' was taken for a thousands mark, as other columns have decimal "
            "commas; `decimal` changes that."
        )
        return ".", [warning] if is_inferred else []
    if decimal == "." or not (doubtful := cells.str.contains(AMBIGUOUS).arg_true()).len():
        return ",", []
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    if proven_marks(cells) or table.reading.separator == ";":
        raise _decimal_error(table, cells, doubtful[0])
    if "," not in (cell := cells[doubtful[0]]):
        return ",", []
    return ",", [
        f"In {cells.name}, {_decimal_doubt(cell)}; the decimal mark was taken to be '.', and "
        "`decimal` changes that."
    ]


def as_written_in(table: Table, cells: pl.Series, feature: Feature) -> Feature:
    """The feature for a table to score, whose proven notation overrides that of training."""
    if feature.type in ("category", "text") or cells.dtype != pl.String:
        return feature
    if feature.type == "date":
        if feature.date_order == "year_first":  # Nearly every such date is also a day-first one.
            return feature.with_notation(None, table.reading.date_order)
        return feature.with_notation(None, date_order(table, cells, feature.years))
    if table.reading.format not in ("csv", "json", "json_lines", "data_frame"):
        feature = feature.changed(takes_stored_scale=True)
    decimal = decimal_mark(table, cells)
    if decimal is None and table.reading.separator == "," and feature.thousands == ".":
        return feature.changed(thousands="")  # Between commas, 1.234 is a plain number.
    if decimal is None and table.reading.separator not in (None, ",") and feature.thousands != ".":
        decimal = _decimal_that_fits(table, cells, feature)
    return feature.with_notation(decimal, None)


def _decimal_that_fits(table: Table, cells: pl.Series, feature: Feature) -> str | None:
    """The only decimal mark that puts cells such as 2,500 in the training range."""
    is_doubtful = cells.str.contains(AMBIGUOUS)
    if feature.thousands == "":  # Training had decimal commas.
        is_doubtful &= cells.str.contains(".", literal=True)
    if feature.magnitudes is None or not len(rows := is_doubtful.arg_true()):
        return None
    smallest, largest = feature.magnitudes
    fitting = []
    for decimal in ".,":
        sizes = np.abs(feature.with_notation(decimal, None).read_column(cells[rows]))
        if ((smallest / 2 <= sizes) & (sizes <= 2 * largest)).all():
            fitting.append(decimal)
    if len(fitting) != 1 and table.reading.separator == ";":
        raise _decimal_error(table, cells, rows[0])
    return fitting[0] if len(fitting) == 1 else None


def _decimal_doubt(cell: str) -> str:
    return f"{quote(cell)} can have a decimal mark or a thousands mark"


def _decimal_error(table: Table, cells: pl.Series, index: int) -> TableError:
    row, doubt = table.row_number(index), _decimal_doubt(cells[index])
    return TableError(
        f"In column {quote(cells.name)}, row {row}, {doubt}; set `decimal` to '.' or ','.",
        [CellError(row, cells.name, doubt)],
    )


def date_notation(table: Table, cells: pl.Series) -> dict[str, Any]:
    """The fields of a `Feature` that read a training column of dates."""
    order, years = date_order(table, cells), PLAUSIBLE_YEARS
    if cells.dtype == pl.String:
        short = cells.filter(~cells.str.contains("^[^:]*[0-9]{4}")).str.replace(r"[T, ]+\d+:.*", "")
        short = short.str.strip_chars().unique(maintain_order=True)
        if not table.reading.date_order and order != "year_first":
            _refuse_if_year_first(short, order)
        years = _century_of(calendar_years(DateReader(order).read_column(short)) % 100) or years
    return {"date_order": order, "years": years} | _zone_notation(cells)


def date_order(table: Table, cells: pl.Series, years: Years | None = None) -> DateOrder | None:
    """The caller's choice, else the order that most dates with only one reading have."""
    if table.reading.date_order or cells.dtype != pl.String:
        return table.reading.date_order
    days = cells.str.extract(r"^\s*([0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4})").drop_nulls()
    readings = (orders_that_read(day, years) for day in days.unique(maintain_order=True))
    votes = Counter(orders[0] for orders in readings if len(orders) == 1)
    return votes.most_common(1)[0][0] if votes else None


def _refuse_if_year_first(days: pl.Series, order: DateOrder | None) -> None:
    """24/01/01 to 24/03/30 are three months of 2024, or the 24th of a month in thirty years."""
    usual, year_first = (
        calendar_years(DateReader(one).read_column(days)) for one in (order, "year_first")
    )
    if len(year_first) >= len(usual) and 2 * len(set(year_first)) <= len(set(usual)) > 0:
        raise TableError(
            f"In column {quote(days.name)}, dates such as {quote(days[0])} can start or end with "
            f"the year; set `date_order` to year_first or {order or 'day_first'}."
        )


def _century_of(two_digit_years: Any) -> Years | None:
    """The shortest run of years that holds them all, as 1940 to 2005 for 40, 99 and 05."""
    if not len(found := np.unique(two_digit_years)):
        return None
    steps = np.diff(found, prepend=found[-1] - 100)
    first, length = 2000 + int(found[steps.argmax()]), 100 - int(steps.max())
    first -= 100 * (first > _LATEST_START or first + length > _LATEST_END)
    return first, first + length


def _zone_notation(cells: pl.Series) -> dict[str, Any]:
    """Times are read at the column's most common UTC offset, or by their clocks if it has none."""
    counts: Counter[int | None] = Counter()
    if cells.dtype == pl.String:
        zones = cells.filter(cells.str.contains("[0-9]")).str.extract(_ZONE).alias("zone")
        for zone, count in zones.value_counts().sort("zone").rows():
            moment = parse_date(f"2000-01-01 00:00{zone or ''}", None)
            offset = moment.utcoffset() if moment else None
            counts[None if offset is None else int(offset.total_seconds())] += count
    elif isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        offsets = (cells.dt.base_utc_offset() + cells.dt.dst_offset()).dt.total_seconds()
        counts.update(dict(offsets.drop_nulls().alias("zone").value_counts().rows()))
    elif cells.dtype.is_numeric() and DateReader(years=PLAUSIBLE_YEARS).unix_time_unit(cells):
        counts[0] = 1
    usual = max(counts, key=lambda offset: (counts[offset], offset or 0), default=None)
    return {"utc_offset": usual, "needs_zone": len(counts) > 1 and None not in counts}
