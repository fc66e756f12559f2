"""The distinct values of a category or a target, and each cell's place among them."""

from dataclasses import dataclass
from itertools import repeat
from numbers import Real
from typing import Any

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.errors import EnsembleError
from ensembles.jit.decorators import helper, kernel, unsigned
from ensembles.model.nodes import MAX_LEVELS

NUMBERS = "fiub"  # kinds of numpy type

# Whole numbers under this are looked up in an array, which is far quicker than a dictionary.
_SMALL = 2**16


@dataclass(frozen=True)
class Factored:
    """A long column of text that needs no Python object for each cell."""

    distinct: Array
    places: Array  # -1 for a gap

    def __len__(self) -> int:
        return len(self.places)


class Levels:
    """One category column's levels, in the order of their codes."""

    def __init__(self, cells: Array | Factored, index: int) -> None:
        self.values = [level for level in _distinct(cells) if is_value(level)]
        if len(self.values) > MAX_LEVELS:
            raise EnsembleError(
                f"Column {index} has {len(self.values)} levels and a category may have "
                f"{MAX_LEVELS}; leave it out or merge its rare levels."
            )
        self.values.sort(key=_numbers_first)
        self._codes = {level: code for code, level in enumerate(self.values)}
        self._table: Floats | None = None
        if all(map(_is_small, self.values)):
            self._table = np.full(int(max(self.values, default=0)) + 2, np.nan)
            self._table[list(map(int, self.values))] = range(len(self.values))

    def encode(self, cells: Array | Factored) -> Floats:
        """Each cell's code, or NaN. Cells that are their own codes come back themselves."""
        if isinstance(cells, Factored):
            codes: Floats = np.append(self.encode(cells.distinct), np.nan)[cells.places]
            return codes
        if self._table is None or cells.dtype.kind not in NUMBERS:
            found = map(self._codes.get, cells.tolist(), repeat(np.nan))
            return np.fromiter(found, np.float64, len(cells))
        codes = cells.astype(np.float64)
        has_changed = _look_up(codes, self._table)
        return codes if has_changed else cells


def number_classes(y: Array) -> tuple[Array, Array]:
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


def is_value(cell: Any) -> bool:
    """Whether a cell is other than None, NaN and pandas' NA, whose comparisons have no truth."""
    same = cell == cell
    return cell is not None and (same is True or same is np.True_)


def _distinct(cells: Array | Factored) -> set[Any]:
    if isinstance(cells, Factored):
        return set(cells.distinct.tolist())
    if cells.dtype.kind not in NUMBERS:
        return set(cells.tolist())
    is_seen = np.zeros(_SMALL, np.bool_)
    are_small = _mark_small(cells.astype(np.float64), is_seen)
    found = np.flatnonzero(is_seen).astype(cells.dtype) if are_small else np.unique(cells)
    return set(found.tolist())


def _numbers_first(level: Any) -> tuple[int, Any, str]:
    return (0, level, "") if isinstance(level, Real) else (1, 0, str(level))


def _is_small(level: Any) -> bool:
    return isinstance(level, int | float) and 0 <= level < _SMALL and level % 1 == 0


@helper
def _is_index(cell: float, length: int) -> Any:
    return (cell >= 0) & (cell < length) & (cell == np.floor(cell))


@kernel
def _mark_small(cells: Floats, is_seen: Array) -> bool:
    """Mark the cells in `is_seen`, unless some are neither gaps nor its indices."""
    for cell in cells:
        if _is_index(cell, len(is_seen)):
            is_seen[unsigned(cell)] = True
        elif cell == cell:
            return False
    return True


@kernel
def _look_up(cells: Floats, table: Floats) -> bool:
    """Replace each cell by its entry, or by the last if it has none. Say whether any changed."""
    has_changed, unknown = False, len(table) - 1
    for row in range(len(cells)):
        cell = cells[row]
        cells[row] = table[unsigned(cell if _is_index(cell, unknown) else unknown)]
        has_changed |= (cells[row] != cell) & (cell == cell)
    return has_changed
