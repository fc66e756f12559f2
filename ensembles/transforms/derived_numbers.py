"""Sums, differences, products and ratios of two columns, which trees can only approximate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ensembles.arrays import Floats
from ensembles.columns.schema import Schema
from ensembles.parts import Parts, require
from ensembles.transforms.base import AddedColumns, MatrixColumn, sources_of, stored_indices
from ensembles.transforms.ngrams import Corpus

OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
PAIR = "&"  # of two categories; see `CategoryStatistics`


class Formula(NamedTuple):
    """In a parameter it is text, such as "3 / 5"."""

    left: int
    operator: str
    right: int

    @classmethod
    def parse(cls, text: str) -> Self:
        left, operator, right = text.split()
        return cls(int(left), operator, int(right))

    def __str__(self) -> str:
        return f"{self.left} {self.operator} {self.right}"


@dataclass(frozen=True)
class DerivedNumbers(AddedColumns):
    """A result that is not finite is a missing value."""

    kind = "derived_numbers"

    formulas: tuple[Formula, ...]

    def outputs(self, columns: Sequence[MatrixColumn], schema: Schema) -> list[MatrixColumn]:
        return [
            MatrixColumn(
                f"({columns[left].name} {operator} {columns[right].name})",
                sources_of([columns[left], columns[right]]),
            )
            for left, operator, right in self.formulas
        ]

    def apply(self, X: Floats, texts: Mapping[int, Corpus]) -> Floats:
        results = np.empty((len(self.formulas), len(X)))
        with np.errstate(all="ignore"):
            for (left, operator, right), result in zip(self.formulas, results, strict=True):
                OPERATIONS[operator](X[:, left], X[:, right], result)
        results[np.isinf(results)] = np.nan
        return results.T

    def parts(self) -> Parts:
        left, operators, right = map(list, zip(*self.formulas, strict=True))
        numbered = list(map(list(OPERATIONS).index, operators))
        return Parts({"left": left, "operators": numbered, "right": right}, {})

    @classmethod
    def from_parts(cls, parts: Parts, columns: Sequence[MatrixColumn], schema: Schema) -> Self:
        left, right = (stored_indices(parts, side, len(columns)) for side in ("left", "right"))
        names = [list(OPERATIONS)[at] for at in stored_indices(parts, "operators", len(OPERATIONS))]
        require(0 < len(left) == len(names) == len(right), "a derived number is wrong")
        return cls(tuple(map(Formula, left, names, right)))
