"""Categories and classes that come as numbers. Small whole ones are looked up in an array."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ensembles.arrays import Array, Floats, Ints
from ensembles.columns.categories import MAX_LEVELS
from ensembles.columns.cells.levels import OTHER_CODES
from ensembles.columns.distinct import Distinct
from ensembles.columns.feature import Feature
from ensembles.columns.inference import read_category
from ensembles.jit.decorators import helper, kernel, unsigned

_SMALL = 2**16
_EXACT_DIGITS = 15
_EXACT, _TRUNCATE, _FLOOR_FLOAT32 = range(3)
_ROUNDINGS = {None: _EXACT, "lightgbm": _TRUNCATE, "xgboost": _FLOOR_FLOAT32}  # as `CodeReader`


class NumericLevels:
    """What `Feature.read_column` gives for a column of floats, with unseen levels as NaN."""

    are_own_codes = False  # whether the levels are 0, 1, 2, ...; older pickles lack it

    def __init__(self, feature: Feature) -> None:
        self._feature, levels = feature, feature.levels
        self.fit_in_floats = not any(
            one.lstrip("-")[_EXACT_DIGITS:].isdigit() and "." not in one for one in levels
        )
        self.table: Floats | None = None  # the code of each small number, and then of any other
        self.rounding = _ROUNDINGS[feature.code_rule]
        has_other = feature.code_rule and levels[-1:] == [OTHER_CODES]
        codes = levels[:-1] if has_other else levels
        if all(one.isdecimal() and one == str(int(one[:5]) % _SMALL) for one in codes):
            numbers = list(map(int, codes))
            self.table = np.full(
                max(numbers, default=0) + 2, len(codes) if has_other else np.nan, float
            )
            self.table[numbers] = range(len(numbers))
            self.are_own_codes = not feature.code_rule and numbers == list(range(len(numbers)))

    def encode(self, values: Floats) -> Floats | None:
        """None if the values are their own codes."""
        if self.table is None:
            codes = self._feature.read_column(pl.Series(values))
            return np.where(np.isinf(codes), np.nan, codes)
        codes = values.copy()
        return codes if LevelTables({0: self}).encode(codes.reshape(-1, 1)) else None


class LevelTables:
    """Several columns' `NumericLevels`, which all have a table, for one call to look up."""

    def __init__(self, by_column: Mapping[int, NumericLevels]) -> None:
        tables = [one.table for one in by_column.values() if one.table is not None]
        ends, roundings = (
            np.cumsum(list(map(len, tables))),
            [one.rounding for one in by_column.values()],
        )
        self._columns = np.column_stack([list(by_column), ends, roundings])
        self._tables = np.concatenate(tables)

    def encode(self, X: Floats) -> bool:
        """Encode a matrix of C order in place, and say whether that changed it."""
        return _look_up(X, self._columns, self._tables)


def category_of_numbers(name: str, values: Floats) -> Feature:
    """The category whose levels are a column's numbers."""
    is_seen = np.zeros(MAX_LEVELS, np.bool_)
    if not _mark_small(values.copy(), is_seen):
        return read_category(name, Distinct(pl.Series(np.unique(values))), True).feature
    levels = list(map(str, np.flatnonzero(is_seen).tolist()))  # they have no other spellings
    return Feature(name=name, type="category", levels=levels, exact_codes=True)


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
def _look_up(X: Floats, columns: Ints, tables: Floats) -> bool:
    """`columns` has rows of a column, the end of its table, and its rounding."""
    has_changed = False
    for row in range(len(X)):
        start = 0
        for at in range(len(columns)):
            column, end, rounding = unsigned(columns[at, 0]), columns[at, 1], columns[at, 2]
            value = number = X[row, column]
            if rounding:
                number = np.trunc(value) if rounding == _TRUNCATE else np.floor(np.float32(value))
            place = start + int(number) if _is_index(number, end - start - 1) else end - 1
            X[row, column] = tables[unsigned(place)] if value == value else value
            has_changed |= (X[row, column] != value) & (value == value)
            start = end
    return has_changed
