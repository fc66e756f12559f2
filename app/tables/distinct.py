"""A column as its distinct cells, so that Python reads each of them only once."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import polars as pl

from app.tables.cells import MISSING
from ensembles.arrays import Floats, Ints


class Distinct:
    """`values` leaves out nulls. Text is in order of appearance, and other types are sorted."""

    def __init__(self, cells: pl.Series) -> None:
        self.cells = cells
        values = cells.unique(maintain_order=True).drop_nulls()
        self.values = values if cells.dtype == pl.String else values.sort()

    def counted(self) -> Iterator[tuple[object, int]]:
        """Each value with its number of rows."""
        return zip(self.values.to_list(), np.bincount(self._places).tolist(), strict=False)

    def read(self, read: Callable[[object], float]) -> Floats:
        """What `read` gives for each row."""
        return np.array([*map(read, self.values.to_list()), MISSING]).take(self._places)

    @cached_property
    def _places(self) -> Ints:
        """Each row's place in `values`. A null's is just past their end."""
        cells, end = self.cells, len(self.values)
        if cells.dtype == pl.String:
            places = cells.cast(pl.Enum(self.values)).to_physical().cast(pl.Int64)
            return (places.fill_null(end) if cells.has_nulls() else places).to_numpy()
        found = self.values.search_sorted(cells).cast(pl.Int64).to_numpy()
        return np.where(cells.is_null().to_numpy(), end, found) if cells.has_nulls() else found
