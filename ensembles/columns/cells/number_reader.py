"""The cells of a number column, in the unit that the model was trained in."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ensembles.arrays import Floats
from ensembles.columns.cells import MISSING, UNREADABLE
from ensembles.columns.cells.date_reader import date_as_number
from ensembles.columns.cells.durations import (
    CLOCK,
    MINUTE_CLOCK,
    SECONDS_IN,
    iso_durations,
    parse_duration,
)
from ensembles.columns.cells.numbers import Thousands, parse_number
from ensembles.columns.cells.scales import SCALE_FACTORS, Magnitudes, multiply, rescale
from ensembles.columns.cells.text import TRUTH_VALUES, clean, is_missing_marker
from ensembles.columns.distinct import Distinct
from ensembles.columns.errors import quote


@dataclass(frozen=True)
class NumberReader:
    """The fields are those of a number `Feature`."""

    thousands: Thousands = ","
    unit: str = ""
    magnitudes: Magnitudes | None = None
    takes_booleans: bool = False
    takes_stored_scale: bool = False

    @property
    def rescales(self) -> bool:
        """Whether a number without a unit may have to be multiplied."""
        return self.magnitudes is not None and ("", self.unit) in SCALE_FACTORS

    def read(self, cell: object) -> float:
        if cell is None:
            return MISSING
        if isinstance(cell, float):
            return self._convert(cell, "")
        text = clean(str(cell))
        if is_missing_marker(text):
            return MISSING
        number = parse_number(text, self.thousands)
        if number is None and self.takes_booleans:
            return TRUTH_VALUES.get(text.lower(), UNREADABLE)
        if number is None:
            return UNREADABLE if self.unit else date_as_number(text, self.magnitudes)
        if number.unit == CLOCK and text.count(":") == 1 and text[-3] == ":":
            if self.unit == MINUTE_CLOCK:
                return number.value / 60
            if self.unit != CLOCK and SECONDS_IN.get(self.unit, 3600) < 3600:
                return UNREADABLE  # Among minutes or seconds, 45:30 need not be in hours.
        if self.unit == CLOCK and number.unit in ("d", "m"):  # Elsewhere 30m may be metres.
            return UNREADABLE if (seconds := parse_duration(text)) is None else seconds
        return number.value if number.unit == self.unit else self._convert(*number[:2])

    def read_column(self, cells: pl.Series) -> Floats:
        """What `read` gives for each cell, except that the others can decide an unclear scale."""
        if cells.dtype.is_numeric():
            return self.rescale(cells.to_numpy().astype(np.float64, copy=False), one_scale=True)
        if cells.dtype != pl.String:
            return Distinct(cells).read(self.read)
        if self.unit == CLOCK and cells.head(100).str.starts_with("P").any():
            return Distinct.read_rest(cells, iso_durations(cells), self.read)
        values = self.rescale(self._read_plain(cells), one_scale=True)
        if not self.unit and self.magnitudes and np.isnan(values).any():
            for unit, pattern in [("%", "%"), (CLOCK, ":|^P")]:
                if len(rows := cells.str.contains(pattern).arg_true().to_numpy()):
                    in_unit = NumberReader(self.thousands, unit).read_column(cells[rows])
                    factors = SCALE_FACTORS[unit, ""]
                    values[rows] = rescale(in_unit, factors, self.magnitudes, one_scale=True)
        return Distinct.read_rest(cells, values, self.read)

    def rescale(self, values: Floats, one_scale: bool = False) -> Floats:
        """Numbers that came without a unit, in the column's."""
        factors = SCALE_FACTORS.get(("", self.unit))
        if factors and self.magnitudes:
            return rescale(values, factors, self.magnitudes, one_scale)
        return values

    def explain(self, cell: object) -> str:
        """Why a cell is unreadable."""
        number = parse_number(clean(str(cell)))
        if number is None or not np.isfinite(number.value) or number.unit == self.unit:
            return f"{quote(cell)} is not a finite number"
        if self.magnitudes and (number.unit, self.unit) in SCALE_FACTORS:
            form = f"with the unit {quote(self.unit)}" if self.unit else "as a plain number"
            return f"{quote(cell)} has no clear scale in the training range (write it {form})"
        unit = quote(self.unit) if self.unit else "none"
        return f"{quote(cell)} has the unit {quote(number.unit)}, where the column has {unit}"

    def _convert(self, value: float, unit: str) -> float:
        if unit in SECONDS_IN and self.unit in SECONDS_IN:
            return multiply(value, SECONDS_IN[unit] / SECONDS_IN[self.unit])
        factors = SCALE_FACTORS.get((unit, self.unit))
        if factors and self.magnitudes:
            return float(rescale(np.array([value]), factors, self.magnitudes)[0])
        if factors and self.takes_stored_scale:
            return multiply(value, factors[0])
        return UNREADABLE if unit else value

    def _read_plain(self, cells: pl.Series) -> Floats:
        text = cells.str.strip_chars(" ")
        if self.thousands == ".":
            text = text.str.replace(".", "?", literal=True)
        if self.thousands != ",":
            text = text.str.replace(",", ".", literal=True)
        return text.cast(pl.Float64, strict=False).to_numpy(writable=True)
