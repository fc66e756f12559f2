"""A date as the numbers that a tree can split: year, month, day, weekday and hour."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.columns.cells.dates import DAY, YEAR, floor_to
from ensembles.columns.feature import Feature
from ensembles.parts import Parts, damaged, require
from ensembles.transforms.base import MatrixColumn, Transform

_PARTS: dict[str, Callable[[Floats], Array]] = {
    # With its fraction, so that a split can fall on any moment and still read as a year.
    "year": lambda seconds: 1970 + seconds / YEAR,
    "month": lambda seconds: floor_to(seconds, "M").astype(np.int64) % 12 + 1,
    "day": lambda seconds: (floor_to(seconds, "D") - floor_to(seconds, "M")).astype(np.int64) + 1,
    "weekday": lambda seconds: (seconds // DAY + 3) % 7 + 1,
    "hour": lambda seconds: seconds % DAY / 3600,
}
MEANINGS = {
    "year": f"1970 + seconds since 1970-01-01 / {YEAR:.0f}",
    "month": "1 to 12",
    "day": "of the month, 1 to 31",
    "weekday": "1 (Monday) to 7",
    "hour": "seconds since midnight / 3600",
}
MAX_PARTS = len(_PARTS)
_CYCLE_DAYS = {"month": 330, "day": 27}


@dataclass(frozen=True)
class DateParts(Transform):
    kind = "date_parts"

    feature: int
    names: tuple[str, ...]

    @classmethod
    def fit(cls, feature: int, seconds: Floats, *, orders_rows: bool = False) -> Self:
        """Keep the parts that vary.

        Where the date `orders_rows`, a part whose cycle the rows do not complete is left out too:
        it would only mark time, and take next January for the past.
        """
        seconds = seconds[~np.isnan(seconds)]
        span = np.ptp(seconds) if len(seconds) else 0
        names = [name for name, part in _PARTS.items() if span and np.ptp(part(seconds))]
        if orders_rows:
            names = [name for name in names if span >= _CYCLE_DAYS.get(name, 0) * DAY]
        return cls(feature, tuple(names or ["year"]))

    @property
    def replaces(self) -> int:
        return self.feature

    def outputs(self, features: Sequence[Feature]) -> list[MatrixColumn]:
        date = features[self.feature].name
        return [MatrixColumn(f"{date}.{name}", (self.feature,)) for name in self.names]

    def apply(self, values: Floats) -> list[Floats]:
        return self.expand(values[:, self.feature])

    def expand(self, seconds: Floats) -> list[Floats]:
        missing = np.isnan(seconds)
        seconds = np.where(missing, 0.0, seconds)
        return [np.where(missing, np.nan, _PARTS[name](seconds)) for name in self.names]

    def parts(self) -> Parts:
        return Parts({"feature": self.feature, "names": list(self.names)}, {})

    @classmethod
    def from_parts(cls, parts: Parts, features: Sequence[Feature]) -> Self:
        feature, names = parts.header.get("feature"), parts.header.get("names")
        if type(feature) is not int or not isinstance(names, list):
            raise damaged("the parts of a date are malformed")
        is_date = 0 <= feature < len(features) and features[feature].type == "date"
        require(
            is_date and names and all(name in list(_PARTS) for name in names), "a date is wrong"
        )
        return cls(feature, tuple(names))


def dates_of(years: Floats) -> list[str]:
    """Values of the part `year` as ISO dates, with the time of day where they have one."""
    seconds = np.round((years - 1970) * YEAR).astype("datetime64[s]")
    dates: list[str] = np.datetime_as_string(seconds, unit="auto").tolist()
    return dates
