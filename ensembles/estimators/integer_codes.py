"""Categories and classes that come as numbers. Small whole ones are looked up in an array."""

from typing import Any

import numpy as np
import polars as pl

from ensembles.arrays import Array, Floats
from ensembles.columns.feature import Feature
from ensembles.jit.decorators import helper, kernel, unsigned

_SMALL = 2**16
_EXACT_DIGITS = 15


class NumericLevels:
    """What `Feature.read_column` gives for a column of floats, with unseen levels as NaN."""

    def __init__(self, feature: Feature) -> None:
        self._feature, levels = feature, feature.levels
        self.fit_in_floats = not any(
            one.lstrip("-")[_EXACT_DIGITS:].isdigit() and "." not in one for one in levels
        )
        self._table: Floats | None = None
        are_small = all(one.isdecimal() and one == str(int(one[:5]) % _SMALL) for one in levels)
        if are_small and not feature.code_rule:
            numbers = list(map(int, levels))
            self._table = np.full(max(numbers, default=0) + 2, np.nan)
            self._table[numbers] = range(len(numbers))

    def encode(self, values: Floats) -> Floats | None:
        """None if the values are their own codes."""
        if self._table is None:
            codes = self._feature.read_column(pl.Series(values))
            return np.where(np.isinf(codes), np.nan, codes)
        codes = values.copy()
        return codes if _look_up(codes, self._table) else None


def distinct_numbers(values: Floats) -> Floats:
    is_seen = np.zeros(_SMALL, np.bool_)
    are_small = _mark_small(values.copy(), is_seen)
    return np.flatnonzero(is_seen).astype(np.float64) if are_small else np.unique(values)


def encode_classes(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and the place of each label among them."""
    if y.dtype.kind in "iu" and len(y) and y.min() >= 0 and y.max() < _SMALL:
        is_seen = np.bincount(y.astype(np.intp, copy=False)) > 0
        places = y if is_seen.all() else (is_seen.cumsum(dtype=np.uint32) - 1)[y]
        return np.flatnonzero(is_seen).astype(y.dtype), places
    if y.dtype == object:  # which numpy would sort by a call of Python's for each comparison
        labels = y.tolist()
        classes = np.unique(np.array(list(set(labels)), object))
        place_of = {label: place for place, label in enumerate(classes)}
        return classes, np.fromiter(map(place_of.get, labels), np.uint32, len(y))
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y).astype(np.uint32)


@helper
def _is_index(value: float, length: int) -> Any:
    return (value >= 0) & (value < length) & (value == np.floor(value))


@kernel
def _mark_small(values: Floats, is_seen: Array) -> bool:
    """Mark the values in `is_seen`, unless some are neither missing nor its indices."""
    for value in values:
        if _is_index(value, len(is_seen)):
            is_seen[unsigned(value)] = True
        elif value == value:
            return False
    return True


@kernel
def _look_up(values: Floats, table: Floats) -> bool:
    """Replace each value by its entry, or by the last if it has none. Say whether any changed."""
    has_changed, unknown = False, len(table) - 1
    for row in range(len(values)):
        value = values[row]
        values[row] = table[unsigned(value if _is_index(value, unknown) else unknown)]
        has_changed |= (values[row] != value) & (value == value)
    return has_changed
