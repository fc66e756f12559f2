"""A column as its distinct cells, so that Python reads each of them only once."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import polars as pl

from ensembles.arrays import Floats, Ints
from ensembles.columns.cells import MISSING


class Distinct:
    """`values` leaves out nulls. Text is in order of appearance, and other types are sorted."""

    def __init__(self, cells: pl.Series) -> None:
        self.cells, self._keys = cells, _keys(cells)
        values = cells.gather(self._keys.arg_unique()).drop_nulls()
        self.values = values if cells.dtype == pl.String else values.sort()

    @property
    def counts(self) -> Ints:
        """The number of rows of each value."""
        return np.bincount(self._places)[: len(self.values)]

    def counted(self) -> Iterator[tuple[object, int]]:
        """Each value with its number of rows."""
        return zip(self.values, self.counts.tolist(), strict=True)

    def read(self, read: Callable[[object], float]) -> Floats:
        """What `read` gives for each row."""
        return np.array([*map(read, self.values), MISSING]).take(self._places)

    @classmethod
    def read_rest(cls, cells: pl.Series, values: Floats, read: Callable[[object], float]) -> Floats:
        """Fill in the `values` that a faster reading of the plain cells left open."""
        if len(rest := np.flatnonzero(~np.isfinite(values))):
            values[rest] = cls(cells[rest]).read(read)
        return values

    @cached_property
    def _places(self) -> Ints:
        """Each row's place in `values`. A null's is just past their end."""
        known, end = _keys(self.values), len(self.values)
        order = known.arg_sort()
        ranks = known.gather(order).search_sorted(self._keys).to_numpy()
        places = np.append(order.to_numpy(), end).take(ranks)
        if self.cells.has_nulls():
            places[self.cells.is_null().to_numpy()] = end
        return places


def _keys(cells: pl.Series) -> pl.Series:
    """Text is told apart by a 64-bit hash, in half the time that comparing it takes."""
    return cells.hash() if cells.dtype == pl.String else cells
