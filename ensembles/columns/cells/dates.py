"""Dates as people write them, read as seconds since 1970 in UTC, and the features they give."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.columns.cells import MISSING, UNREADABLE
from ensembles.columns.cells.text import clean, is_gap, level_of
from ensembles.columns.types import DateOrder

DatePart: TypeAlias = Literal["year", "month", "day", "weekday", "hour"]

_DAY = 86_400
_YEAR = 365.2425 * _DAY
_SPREADSHEET_DAY_OF_1970 = 25_569
_LONGEST = 64
_TIME = re.compile(
    r"(?:T|,? +)(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(?:Z|UTC|GMT)?"
    r"([+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(?:st|nd|rd|th)\b")
_YEAR_LAST = re.compile(r"\d{1,2}([-/.])\d{1,2}\1\d{4}|\d{1,2}/\d{1,2}/\d\d|\d\d([-.])\d\d\2\d\d")
_ORDERS: dict[DateOrder, str] = {"day_first": "%d %m", "month_first": "%m %d"}
# By shape, where 9 is a digit and "a" a word. Only the formats of a matching shape are tried.
_FORMATS = {
    r"9999 99? 99?": ["%Y %m %d"],
    r"9999 99": ["%Y %m"],
    r"99 9999": ["%m %Y"],
    r"99? a (99|9999)": ["%d %b %Y", "%d %B %Y", "%d %b %y", "%d %B %y"],
    r"a 99? 9999": ["%b %d %Y", "%B %d %Y"],
    r"a 9999": ["%b %Y", "%B %Y"],
    r"9999 a 99?": ["%Y %b %d"],
}


def parse_date(text: str, order: DateOrder | None) -> float | None:
    """Seconds for cleaned text. With no `order`, a date that reads both ways gives None."""
    if len(text) > _LONGEST:
        return None
    clock = _TIME.search(text)
    day = _parse_day(text[: clock.start()] if clock else text, order)
    if day is None:
        return None
    if clock is None:
        return day.replace(tzinfo=UTC).timestamp()
    hour, rest, half, zone = clock.groups()
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    try:
        return datetime.fromisoformat(f"{day.date()}T{hours:02}{rest}{zone or 'Z'}").timestamp()
    except ValueError:
        return None


@lru_cache(maxsize=2**16)
def _parse_day(text: str, order: DateOrder | None) -> datetime | None:
    words = " ".join(re.split(r"[-/., ]+", _FILLER.sub("", text.lower()))).replace("sept ", "sep ")
    readings = set()
    for spelling in _formats_for(text, words, order):
        try:
            readings.add(datetime.strptime(words, spelling))
        except ValueError:
            continue
    return readings.pop() if len(readings) == 1 else None


def _formats_for(text: str, words: str, order: DateOrder | None) -> list[str]:
    if _YEAR_LAST.fullmatch(text):
        year = "%Y" if text[-4:].isdigit() else "%y"
        order = order or ("day_first" if "." in text else None)  # Nobody dots month-first dates.
        return [f"{start} {year}" for name, start in _ORDERS.items() if order in (name, None)]
    if re.fullmatch(r"[\d.,]+", text) and text.count(".") < 2:  # 2024.01 is a number.
        return []
    shape = re.sub(r"\d", "9", re.sub(r"[a-z]+", "a", words))
    return next((formats for key, formats in _FORMATS.items() if re.fullmatch(key, shape)), [])


def read_date(cell: object, order: DateOrder | None = None) -> float:
    """A cell of a date column. A number is a spreadsheet's day, 20240131, or Unix time."""
    if isinstance(cell, datetime):
        return cell.replace(tzinfo=UTC).timestamp()
    text = level_of(cell) or ""
    if is_gap(text):
        return MISSING
    if re.fullmatch(r"[1-7][0-9]{4}(\.[0-9]+)?", text):
        return round((float(text) - _SPREADSHEET_DAY_OF_1970) * _DAY)
    if re.fullmatch(r"[0-9]{9,13}", text):  # Seconds, or from 12 digits on milliseconds.
        return int(text) / (1 if len(text) <= 11 else 1000)
    if re.fullmatch(r"[0-9]{8}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    seconds = parse_date(text, order)
    return UNREADABLE if seconds is None else seconds


def orders_that_read(cell: object) -> list[DateOrder]:
    """The orders in which a cell is a date, if the order matters to it."""
    text = clean(str(cell))
    if not _YEAR_LAST.match(text):
        return []
    return [order for order in _ORDERS if parse_date(text, order) is not None]


def _floor(seconds: Floats, unit: str) -> Array:
    return (seconds // _DAY).astype("datetime64[D]").astype(f"datetime64[{unit}]")


_PARTS: dict[DatePart, Callable[[Floats], Array]] = {
    # With its fraction, so that a split can fall on any moment and still read as a year.
    "year": lambda seconds: 1970 + seconds / _YEAR,
    "month": lambda seconds: _floor(seconds, "M").astype(np.int64) % 12 + 1,
    "day": lambda seconds: (_floor(seconds, "D") - _floor(seconds, "M")).astype(np.int64) + 1,
    "weekday": lambda seconds: (seconds // _DAY + 3) % 7 + 1,
    "hour": lambda seconds: seconds % _DAY / 3600,
}
DATE_PARTS = list(_PARTS)


def date_part(seconds: Floats, part: DatePart) -> Floats:
    missing = np.isnan(seconds)
    return np.where(missing, np.nan, _PARTS[part](np.where(missing, 0.0, seconds)))


def dates_of(years: Floats) -> list[str]:
    """Values of the part `year` as ISO dates, with the time of day where they have one."""
    seconds = np.round((years - 1970) * _YEAR).astype("datetime64[s]")
    dates: list[str] = np.datetime_as_string(seconds, unit="auto").tolist()
    return dates
