"""The cells of a date column as seconds since 1970, on the clock that the model was trained in."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from ensembles.arrays import Floats
from ensembles.columns.cells import MISSING, UNREADABLE
from ensembles.columns.cells.dates import (
    DAY,
    YEAR,
    Years,
    orders_that_read,
    parse_date,
    years_outside,
)
from ensembles.columns.cells.text import is_missing_marker, level_of
from ensembles.columns.distinct import Distinct
from ensembles.columns.errors import quote
from ensembles.columns.types import DateOrder

_EPOCH = datetime(1970, 1, 1)
_SPREADSHEET_DAY_OF_1970 = 25_569
_NUMBER = re.compile(r"-?[0-9]{1,19}(\.[0-9]+)?")
_COMPACT_MOMENT = re.compile(r"((?:19|20)\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)(\d\d)?)?")
_PLAIN_TIMESTAMP = r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}[T ][0-9:]{6}[0-5][0-9]Z?$"
_SAMPLE_CELLS = 100


@dataclass(frozen=True)
class DateReader:
    """The fields are those of a date `Feature`."""

    order: DateOrder | None = None
    years: Years | None = None
    utc_offset: int | None = 0
    needs_zone: bool = False

    def read(self, cell: object) -> float:
        """A number is a spreadsheet's day, 20240131, or Unix time."""
        text = level_of(cell) or ""
        if is_missing_marker(text):
            return MISSING
        if _NUMBER.fullmatch(text):
            number = float(text)
            if ticks := self._ticks_per_second(number):
                return number / ticks + (self.utc_offset or 0)
            if 10_000 <= number < 80_000 and not (self.needs_zone or text.startswith("0")):
                return round((number - _SPREADSHEET_DAY_OF_1970) * DAY)
            text = self._compact_moment(number) or _hyphenated(text)
        moment = parse_date(text, self.order, self.years)
        if moment is None or (self.needs_zone and moment.tzinfo is None):
            return UNREADABLE
        seconds = (moment.replace(tzinfo=None) - _EPOCH).total_seconds()
        if self.utc_offset is None or (offset := moment.utcoffset()) is None:
            return seconds
        return seconds - offset.total_seconds() + self.utc_offset

    def read_column(self, cells: pl.Series) -> Floats:
        """What `read` gives for each cell, except that Unix times share one unit."""
        if isinstance(cells.dtype, pl.Datetime):
            return self._read_datetimes(cells, cells.dtype.time_zone is not None)
        if self.years and cells.dtype.is_numeric() and (ticks := self.unix_time_unit(cells)):
            seconds: Floats = cells.to_numpy() / ticks + (self.utc_offset or 0)
            return np.where(np.abs(seconds) > 10_000 * YEAR, UNREADABLE, seconds)
        if cells.dtype != pl.String or self.needs_zone:
            return Distinct(cells).read(self.read)
        return Distinct.read_rest(cells, self._read_timestamps(cells), self.read)

    def unix_time_unit(self, cells: pl.Series) -> float | None:
        """The ticks per second of most cells of a numeric column, if they are Unix times."""
        sample = cells.gather_every(len(cells) // _SAMPLE_CELLS + 1).drop_nulls().to_list()
        votes = Counter(self._ticks_per_second(number) for number in sample if abs(number) > 0)
        return votes.most_common(1)[0][0] if votes else None

    def explain(self, cell: object) -> str:
        """Why a cell is unreadable."""
        if self.needs_zone and DateReader(self.order, self.years).read(cell) != UNREADABLE:
            return (
                f"{quote(cell)} has no UTC offset, and the model was trained on several (end it "
                "with one, such as -05:00 or Z)"
            )
        if not self.order and len(orders := orders_that_read(cell, self.years)) > 1:
            readings = " or ".join(order.replace("_", "-") for order in orders)
            return f"{quote(cell)} can be {readings} (`date_order` says which)"
        if parse_date(level_of(cell) or "", self.order):
            return f"{quote(cell)} can be in two centuries (a year of four digits says which)"
        order = f" in the `date_order` {self.order}" if self.order else ""
        return f"{quote(cell)} is not a date{order}"

    def _ticks_per_second(self, number: float) -> float | None:
        """The unit of a Unix time, or None for a number that is not one."""
        size = abs(number)
        if self.years is None:  # With no years to compare with, only the digits can tell.
            return (1 if size < 1e11 else 1e3) if 1e8 <= number < 1e13 else None
        if not size < 1e19 or 0 < size < 80_000 or _is_compact_date(number):
            return None
        # 29052023 and 230529 are dates of some other form, and not moments of 1970.
        is_stray = size < 1e8 and number % DAY and years_outside(1970, self.years) > 10
        if is_stray or self._compact_moment(number):
            return None
        if size > 2e13 and not 2.5e14 < number < 2.535e14:  # Those milliseconds are in 9999.
            return 1e6 if size < 2e16 else 1e9
        as_seconds = years_outside(1970 + number // YEAR, self.years)
        as_milliseconds = years_outside(1970 + number / 1e3 // YEAR, self.years)
        if number % (1000 * DAY) == 0 and as_milliseconds <= as_seconds:
            return 1e3  # A whole day, as pandas writes one.
        is_far = as_seconds > self.years[1] - self.years[0] + 1
        if as_seconds and (size > 4.2e9 or (is_far and not as_milliseconds)):  # 4.2e9 is in 2103.
            return 1e3
        return 1

    def _compact_moment(self, number: float) -> str:
        """202401, 202401311230 or 20240131123000 as ISO text. Other numbers give empty text."""
        if not self.years or not (found := _COMPACT_MOMENT.fullmatch(f"{number:.15g}")):
            return ""
        if len(found[0]) == 12 and (self.years[0] <= 1976 or number % (1000 * DAY) == 0):
            return ""  # These are milliseconds of 1976 too.
        year, month, _, hour, minute, second = found.groups("00")
        text = f"{year}-{month}-{found[3] or '01'}T{hour}:{minute}:{second}"
        return text if parse_date(text, None) else ""

    def _read_datetimes(self, cells: pl.Series, has_zone: bool) -> Floats:
        if has_zone and self.utc_offset is None:
            cells = cells.dt.replace_time_zone(None)
        seconds: Floats = cells.to_physical().to_numpy() / 1e6
        if has_zone:
            return seconds + (self.utc_offset or 0)
        return seconds + UNREADABLE if self.needs_zone else seconds

    def _read_timestamps(self, cells: pl.Series) -> Floats:
        """Cells such as 2024-01-31 12:30:00, which tend to be too many to read one by one."""
        text = cells.str.head(19).str.replace("T", " ", literal=True)
        times = text.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False, cache=False)
        seconds = times.to_physical().to_numpy() / 1e6
        if self.utc_offset:
            seconds += self.utc_offset * cells.str.ends_with("Z").fill_null(False).to_numpy()
        is_plain = cells.str.contains(_PLAIN_TIMESTAMP).fill_null(False).to_numpy()
        return np.where(is_plain, seconds, MISSING)


def numeric_date_form(smallest: float, largest: float) -> str | None:
    """Whether numbers in this range may be a spreadsheet's days, or dates such as 20240131."""
    if 15_000 < smallest <= largest < 60_000:
        return "serial"
    return "compact" if 19_000_000 < smallest <= largest < 21_000_000 else None


def date_as_number(text: str, magnitudes: tuple[float, float] | None) -> float:
    """A date for a number column that was trained on dates in numeric form."""
    form = magnitudes and numeric_date_form(*magnitudes)
    if not form or (moment := parse_date(text, None)) is None:
        return UNREADABLE
    days = (moment.replace(tzinfo=None) - _EPOCH).total_seconds() / DAY
    return days + _SPREADSHEET_DAY_OF_1970 if form == "serial" else float(f"{moment:%Y%m%d}")


def _hyphenated(digits: str) -> str:
    """20240131 as 2024-01-31. Other numbers give empty text."""
    return f"{digits[:4]}-{digits[4:6]}-{digits[6:]}" if re.fullmatch(r"[0-9]{8}", digits) else ""


def _is_compact_date(number: float) -> bool:
    """Up to the year 3000, or in 9999. Other numbers of eight digits are more likely Unix times."""
    is_plausible = number // 10_000 <= 3000 or number // 10_000 == 9999
    return is_plausible and parse_date(_hyphenated(f"{number:.15g}"), None) is not None
