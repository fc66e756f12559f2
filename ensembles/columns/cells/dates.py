"""Dates as people write them, read as seconds since 1970.

The formats are listed for `strptime`. dateutil's parser would take `12` or `May` for a date, fill
absent fields from today's date, and swap day and month silently.
"""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.columns.cells.text import clean
from ensembles.columns.types import DateOrder

Years: TypeAlias = tuple[int, int]  # The first and last year of a column in training.

DAY = 86_400
YEAR = 365.2425 * DAY
_LONGEST = 100
_ISO_START = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d:)")
_TIME = re.compile(
    r"(?:T|,? +)(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(Z|UTC|GMT)?"
    r"([+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(?:st|nd|rd|th)\b")
# What some programs and languages write, and a usual spelling of the same.
_RESPELLINGS = [
    (re.compile(pattern), usual)
    for pattern, usual in [
        (r"(?<=[\dZ])(\[[\w/+-]+\]| \([A-Za-z ]+ Time\))$", ""),  # a zone's name after its offset
        (r"^(\w{3} \w{3} +\d\d?)( [\d:]{8}(?: UTC| GMT| [+-]\d{4})?)( \d{4})$", r"\1\3\2"),  # ctime
        (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3T\4:\5:\6"),
        (r"^(\d\d)([A-Za-z]{3})(\d{4})(?::(?=\d\d:)|$)", r"\1 \2 \3 "),  # SAS: 31JAN2024:12:30:00
        (r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]", r"\1/\2/\3"),
        (r"^(\d{4}|\d\d?)\. (\d\d?)\. (\d{4}|\d\d?(?=\.))\.?", r"\1.\2.\3"),  # 31. 1. 2024
    ]
]
# Three numbers whose order a single cell may not show.
_UNORDERED = re.compile(
    r"\d{1,2}([-/.])\d{1,2}\1\d{4}|\d{1,2}/\d{1,2}/\d\d|\d\d([-.])\d\d\2\d\d|\d\d/\d{1,2}/\d"
)
_USUAL_ORDERS: dict[DateOrder, str] = {"day_first": "%d %m", "month_first": "%m %d"}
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


def parse_date(text: str, order: DateOrder | None, years: Years | None = None) -> datetime | None:
    """The date in cleaned text, with its zone if it has one. None if it has no single reading.

    A year of two digits takes the century nearest to `years`, or lies in 1969 to 2068.
    """
    if len(text) > _LONGEST:
        return None
    if _ISO_START.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if moment := _parse_usual(text, order, years):
        return moment
    for pattern, usual in _RESPELLINGS:
        if pattern.search(text):
            return _parse_usual(pattern.sub(usual, text).rstrip(), order, years)
    return None


def _parse_usual(text: str, order: DateOrder | None, years: Years | None) -> datetime | None:
    clock = _TIME.search(text)
    day = _parse_day(text[: clock.start()] if clock else text, order, years)
    if day is None or clock is None:
        return day
    hour, rest, half, utc, offset = clock.groups()
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    zone = offset or ("Z" if utc else "")
    try:
        return datetime.fromisoformat(f"{day.date()}T{hours:02}{rest}{zone}")
    except ValueError:
        return None


def orders_that_read(cell: object, years: Years | None = None) -> list[DateOrder]:
    """The orders in which a cell is a plausible date, if the order matters to it."""
    found = _UNORDERED.match(text := clean(str(cell)))
    readings = _readings(found[0], years) if found else {}
    return [order for order in readings if parse_date(text, order, years)]


def years_outside(year: float, years: Years) -> float:
    return max(years[0] - year, year - years[1], 0)


@lru_cache(maxsize=2**16)
def _parse_day(text: str, order: DateOrder | None, years: Years | None) -> datetime | None:
    if _UNORDERED.fullmatch(text):
        if order == "year_first" and not text[-4:].isdigit():
            return _strptime(text, "%y %m %d", years)
        readings = _readings(text, years)
        if order in _USUAL_ORDERS:
            return readings.get(order)
        # Nobody writes month-first dates with dots.
        days = {day for name, day in readings.items() if name != "month_first" or "." not in text}
    elif re.fullmatch(r"[\d.,]+", text) and text.count(".") < 2:  # 2024.01 is a number.
        return None
    else:
        shape = re.sub(r"\d", "9", re.sub(r"[a-z]+", "a", _words(text)))
        formats = next((found for key, found in _FORMATS.items() if re.fullmatch(key, shape)), [])
        days = {day for spelling in formats if (day := _strptime(text, spelling, years))}
    return days.pop() if len(days) == 1 else None


def _readings(text: str, years: Years | None) -> dict[DateOrder, datetime]:
    """Year-first counts only where the first number is no day, or where it fits `years` best."""
    year = "%Y" if text[-4:].isdigit() else "%y"
    readings = {
        order: day
        for order, start in _USUAL_ORDERS.items()
        if (day := _strptime(text, f"{start} {year}", years))
    }
    if year == "%y" and (day := _strptime(text, "%y %m %d", years)):
        others = [years_outside(other.year, years) for other in readings.values()] if years else []
        fits_best = years and others and years_outside(day.year, years) < min(others)
        if fits_best or day.year % 100 > 31:
            readings["year_first"] = day
    return readings


def _words(text: str) -> str:
    return " ".join(re.split(r"[-/., ]+", _FILLER.sub("", text.lower()))).replace("sept ", "sep ")


def _strptime(text: str, spelling: str, years: Years | None) -> datetime | None:
    try:
        day = datetime.strptime(_words(text), spelling)
        if years is None or "%y" not in spelling:
            return day
        centuries = range(1800 + day.year % 100, 2200, 100)
        best, second = sorted(centuries, key=lambda year: (years_outside(year, years), -year))[:2]
        return day.replace(year=best) if years_outside(second, years) else None
    except ValueError:
        return None


def floor_to(seconds: Floats, unit: str) -> Array:
    return (seconds // DAY).astype("datetime64[D]").astype(f"datetime64[{unit}]")


def calendar_years(seconds: Floats) -> Array:
    """The year of each date that is not missing."""
    return floor_to(seconds[np.isfinite(seconds)], "Y").astype(np.int64) + 1970
