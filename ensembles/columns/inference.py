"""Deciding what a column is: numbers, dates, text or a category."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import polars as pl

from ensembles.arrays import Floats, Ints
from ensembles.columns.categories import find_levels
from ensembles.columns.cells import UNREADABLE
from ensembles.columns.cells.date_reader import numeric_date_form
from ensembles.columns.cells.dates import (
    DAY,
    calendar_years,
    orders_that_read,
    parse_date,
)
from ensembles.columns.cells.durations import CLOCK, MINUTE_CLOCK
from ensembles.columns.cells.numbers import EXACT_BELOW, ZERO_PADDED, parse_number
from ensembles.columns.cells.scales import MULTIPLES, SCALE_FACTORS, magnitudes_of
from ensembles.columns.cells.text import clean, is_missing_marker
from ensembles.columns.distinct import Distinct
from ensembles.columns.errors import MAX_CELL_ERRORS, CellError, TableError, count_of, quote
from ensembles.columns.feature import Feature
from ensembles.columns.notation import PLAUSIBLE_YEARS, date_notation, thousands_mark
from ensembles.columns.table import Table
from ensembles.columns.types import ColumnType

FEW_VALUES = 20
LARGE_INTEGER = 10**11  # Smaller integers are always numbers.
_SAMPLE_CELLS = 100
_DATE_NAME = re.compile(r"(?i)date|datum|day$|_(at|on)$")
_TIMESTAMP_NAME = re.compile(r"(?i)(^|[^a-z])(date|datetime|timestamp|time)$|_(at|on)$")
# Scientific notation has one digit before the exponent, so 10E1 is a code. So are very long digits.
_CODE = re.compile(r"[0-9]{2,}[eE][0-9]+|[0-9]{20,}")


@dataclass(frozen=True)
class Column:
    feature: Feature
    values: Floats  # Numbers, seconds, level codes or lengths of text; NaN is missing.
    warnings: list[str] = field(default_factory=list)


def read_column(table: Table, name: str, declared: ColumnType | None = None) -> Column:
    """Read a column as its declared type, or as the type that its cells suggest."""
    column = read_numbers_or_dates(table, name, declared)
    if declared == "text":
        return read_text(name, table.cells[name])
    return column or read_category(name, Distinct(table.cells[name]), declared is not None)


def read_numbers_or_dates(
    table: Table, name: str, declared: ColumnType | None = None
) -> Column | None:
    """Read a column of numbers or dates. None means that it is a category or text."""
    cells = table.cells[name]
    if cells.dtype == pl.Binary:
        raise TableError(
            f"Column {quote(name)} has an unsupported type, such as lists, objects or bytes; "
            "convert it to columns of single values, or name it in `ignore`."
        )
    kind = declared or guess_type(cells)
    if kind in ("category", "text"):
        return None
    feature, warnings = _number(table, cells) if kind == "number" else _date(table, cells)
    values = feature.read_column(cells)
    if ("", feature.unit) in SCALE_FACTORS:  # The cells with a unit show the scale of the others.
        has_unit = cells.str.contains("[%:a-zA-Z]").fill_null(False).to_numpy()
        feature = feature.changed(magnitudes=magnitudes_of(values[has_unit]))
        if feature.unit in MULTIPLES:  # Beside 1.2K and 80K, 50 fits the range and is not 50K.
            values[~has_unit & (np.abs(values) > 0)] = UNREADABLE
        elif np.isfinite(values[~has_unit]).any():
            values = feature.read_column(cells)
    if (unreadable := np.isinf(values)).any():
        rows = np.flatnonzero(unreadable)
        if not declared and _is_mixed_category(feature, cells, values, rows):
            return None
        raise _unreadable_error(table, feature, rows)
    if kind == "date":
        return Column(_with_date_range(feature, values), values, warnings)
    feature = _with_number_range(feature, values)
    if not declared and _may_be_dates(name, values):
        warnings.append(
            f"{name} was read as numbers; if they stand for dates, say so in `column_types`."
        )
    return Column(feature, values, warnings)


def read_category(name: str, distinct: Distinct, declared: bool = False) -> Column:
    levels = find_levels(distinct, declared=declared)
    warnings = levels.warnings
    has_plain = any(not name[-1].isalpha() for name in levels.names)
    if not declared and has_plain and (kind := guess_type(distinct.cells)) != "category":
        warnings.append(
            f"{name} was read as a category, as it mixes {kind}s with other text; `column_types` "
            "changes that."
        )
    feature = Feature(name=name, type="category", levels=levels.names, exact_codes=True)
    return Column(feature, distinct.read(levels.read), warnings)


def read_text(name: str, cells: pl.Series) -> Column:
    feature = Feature(name=name, type="text")
    return Column(feature, feature.read_column(cells))


def sample_of(cells: pl.Series) -> list[str]:
    """Some cleaned cells from all over a text column, without the missing ones."""
    cells = cells.drop_nulls()
    sample = map(clean, cells.gather_every(len(cells) // _SAMPLE_CELLS + 1).to_list())
    return [text for text in sample if not is_missing_marker(text)]


def guess_type(cells: pl.Series) -> ColumnType:
    if cells.dtype.is_numeric():
        return _type_of_integers(cells) if cells.dtype == pl.Int64 else "number"
    if cells.dtype != pl.String:
        return "date" if cells.dtype == pl.Datetime else "category"
    sample = Counter(sample_of(cells) or sample_of(cells.unique().sort()))

    def are_most(texts: list[str]) -> bool:
        return 2 * len(texts) > len(sample) or 2 * sum(sample[t] for t in texts) > sample.total()

    if not sample or are_most([text for text in sample if parse_number(text)]):
        return "category" if _are_codes(cells, list(sample)) else "number"
    dates = [text for text in sample if parse_date(text, None) or orders_that_read(text)]
    return "date" if are_most(dates) else "category"


def _type_of_integers(cells: pl.Series) -> ColumnType:
    """Integers too long for a float are codes if they repeat, or if floats would merge them."""
    largest = max(abs(cast(int, bound or 0)) for bound in (cells.min(), cells.max()))
    if largest >= EXACT_BELOW:
        n_distinct = cells.n_unique()
        would_merge = cells.cast(pl.Float64).n_unique() < 0.99 * n_distinct
        return "category" if would_merge or 2 * n_distinct <= len(cells) else "number"
    # pandas writes dates to JSON as milliseconds. These bounds are in 1973 and 2103.
    if LARGE_INTEGER < largest < 4.2e12 and (
        _TIMESTAMP_NAME.search(cells.name) or not (cells % (1000 * DAY)).cast(pl.Boolean).any()
    ):
        return "date"
    return "number"


def _are_codes(cells: pl.Series, sample: list[str]) -> bool:
    """Leading zeros mark codes, such as postcodes, if these are few or all as long."""
    if any(map(_CODE.fullmatch, sample)) and all(text.isalnum() for text in sample):
        return True
    if any(len(text) > 15 for text in sample) and all(map(str.isdigit, sample)):
        whole = cells.str.strip_chars().cast(pl.Int64, strict=False)
        return not whole.count() or _type_of_integers(whole) == "category"
    is_regular = len(sample) <= FEW_VALUES or len(set(map(len, sample))) == 1
    return is_regular and cells.str.contains(ZERO_PADDED).any()


def _number(table: Table, cells: pl.Series) -> tuple[Feature, list[str]]:
    if cells.dtype != pl.String:
        return Feature(name=clean(cells.name), type="number"), []
    thousands, warnings = thousands_mark(table, cells)
    units = Counter(number.unit for number in map(parse_number, sample_of(cells)) if number)
    unit = units.most_common(1)[0][0] if units else ""
    if unit == CLOCK:
        # Among times such as 1:02:10, the cell 59:30 is in minutes.
        has_hours = cells.str.contains(":.*:").any()
        is_minutes = has_hours and cells.str.contains(r"^\s*(2[4-9]|[3-5][0-9]):..\s*$").any()
        unit = MINUTE_CLOCK if is_minutes else CLOCK
    elif unit:
        warnings.append(f"{cells.name} was read as numbers, without the unit {quote(unit)}.")
    return Feature(name=clean(cells.name), type="number", thousands=thousands, unit=unit), warnings


def _date(table: Table, cells: pl.Series) -> tuple[Feature, list[str]]:
    return Feature(name=clean(cells.name), type="date", **date_notation(table, cells)), []


def _may_be_dates(name: str, values: Floats) -> bool:
    return bool(
        _DATE_NAME.search(name)
        and numeric_date_form(np.fmin.reduce(values), np.fmax.reduce(values))
    )


def _with_number_range(feature: Feature, values: Floats) -> Feature:
    magnitudes = magnitudes_of(values)
    is_binary = magnitudes == (1, 1) and not (feature.unit or (values * (values - 1) > 0).any())
    return feature.changed(magnitudes=magnitudes, takes_booleans=is_binary)


def _with_date_range(feature: Feature, seconds: Floats) -> Feature:
    """Placeholders such as the year 9999 widen no range."""
    years = calendar_years(seconds)
    years = years[(PLAUSIBLE_YEARS[0] <= years) & (years <= PLAUSIBLE_YEARS[1])]
    span = (int(years.min()), int(years.max())) if len(years) else None
    return feature.changed(years=span)


def _is_mixed_category(feature: Feature, cells: pl.Series, values: Floats, rows: Ints) -> bool:
    """Whether the unreadable cells are levels by design (2, 4, "more"), and not typos."""
    if cells.dtype != pl.String or (
        feature.type == "date" and orders_that_read(cells[int(rows[0])])
    ):
        return False
    readable = values[np.isfinite(values)]
    share = len(rows) / (len(rows) + len(readable))
    if len(np.unique(readable)) <= FEW_VALUES:
        return share >= 0.5 or (share > 0.05 and len(rows) > 5) or bool(feature.unit)
    words = cells[rows].unique()
    # Many different words among many different numbers are codes, unless they are another unit.
    units = {number and number.unit for number in map(parse_number, sample_of(words))}
    return share > 0.1 and len(words) > FEW_VALUES and (None in units or len(units) > 2)


def _unreadable_error(table: Table, feature: Feature, rows: Ints) -> TableError:
    cells = table.cells[feature.name]
    errors = [
        CellError(table.row_number(row), feature.name, feature.explain(cells[row]))
        for row in rows[:MAX_CELL_ERRORS].tolist()
    ]
    remedy = "correct the column, or name it in `column_types` or `ignore`"
    remedy += table.skip_rows_advice(int(rows[0]))
    return TableError(
        f"Column {quote(feature.name)} holds {feature.type}s, but in row {errors[0].row} "
        f"{errors[0].message} ({count_of(len(rows), 'such cell')}); {remedy}.",
        errors,
    )
