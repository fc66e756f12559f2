"""JSON rows as arrays, for requests that would otherwise take a Python object for every cell."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ensembles.arrays import Array, Floats

# The codes of a cell that is in `numbers`. Any other code is an index into `literals`.
FLOAT, INTEGER = -1, -2


@dataclass(frozen=True, eq=False)
class CodedRows(Sequence[Any]):
    """Rows of one shape. As a sequence, it gives the lists or dicts that a JSON parser would.

    A *literal* is a string, a truth value, null or an unusual number. One that repeats within a
    column is stored once, as a rule, and so is read once.
    """

    keys: list[str] | None  # None if the rows are arrays
    numbers: Floats  # [row, column]
    codes: Array  # int16 [row, column]
    literals: list[Any]
    literal_columns: list[int]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return replace(self, numbers=self.numbers[at], codes=self.codes[at])
        return self._row(self._cells(at))

    def __iter__(self) -> Iterator[Any]:
        return map(self._row, self._cells(slice(None)))

    def positions(self) -> Any:
        """A row of this shape whose cells are their own positions, to match names on."""
        return self._row(list(range(self.codes.shape[1])))

    def column(self, at: int | None) -> list[Any]:
        """The cells at a position. With None, those of an absent column."""
        return [None] * len(self) if at is None else self._cells((slice(None), at))

    def read_literals(self, readers: dict[int, Callable[[Any], float]]) -> Floats:
        """`numbers`, with the literals of some columns as their readers give them."""
        by_literal = [
            readers[at](cell) if at in readers else 0.0
            for cell, at in zip(self.literals, self.literal_columns, strict=True)
        ]
        values, codes = self.numbers.flatten(), self.codes.ravel()
        places = np.flatnonzero(codes >= 0)
        values[places] = np.array(by_literal, np.float64)[codes[places]]
        return values.reshape(self.codes.shape)

    def read_numbers(self, at: int, read: Callable[[Any], float], values: Floats) -> None:
        """Put in `values` [row] what `read` gives for a column's numbers, once for each."""
        codes = self.codes[:, at]
        for code, kind in ((FLOAT, float), (INTEGER, int)) if codes.min() < 0 else ():
            if len(rows := np.flatnonzero(codes == code)):
                bits, places = np.unique(self.numbers[rows, at].view(np.int64), return_inverse=True)
                distinct = bits.view(np.float64).tolist()
                values[rows] = np.array([read(kind(number)) for number in distinct])[places]

    def _row(self, cells: list[Any]) -> Any:
        return cells if self.keys is None else dict(zip(self.keys, cells, strict=True))

    def _cells(self, at: Any) -> list[Any]:
        numbers, codes = self.numbers[at], self.codes[at]
        cells, is_integer, is_literal = numbers.astype(object), codes == INTEGER, codes >= 0
        cells[is_integer] = numbers[is_integer].astype(np.int64)
        cells[is_literal] = np.array(self.literals, object)[codes[is_literal]]
        listed: list[Any] = cells.tolist()
        return listed
