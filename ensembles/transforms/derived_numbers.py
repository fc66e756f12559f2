"""Sums, differences, products and ratios of two columns, which trees can only approximate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.columns.schema import Schema
from ensembles.jit.decorators import kernel
from ensembles.parts import Parts, require
from ensembles.transforms.base import (
    AddedColumns,
    MatrixColumn,
    row_major,
    sources_of,
    stored_indices,
)
from ensembles.transforms.ngrams import Corpus

OPERATORS = ("+", "-", "*", "/")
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
        results = np.empty((len(X), len(self.formulas)))
        _calculate(row_major(X), self._numbered, results)
        return results

    @cached_property
    def _numbered(self) -> Ints:
        """[formula, left and operator and right]"""
        return np.array([(left, OPERATORS.index(one), right) for left, one, right in self.formulas])

    def parts(self) -> Parts:
        left, operators, right = self._numbered.T.tolist()
        return Parts({"left": left, "operators": operators, "right": right}, {})

    @classmethod
    def from_parts(cls, parts: Parts, columns: Sequence[MatrixColumn], schema: Schema) -> Self:
        left, right = (stored_indices(parts, side, len(columns)) for side in ("left", "right"))
        names = [OPERATORS[at] for at in stored_indices(parts, "operators", len(OPERATORS))]
        require(0 < len(left) == len(names) == len(right), "a derived number is wrong")
        return cls(tuple(map(Formula, left, names, right)))


@kernel
def _calculate(X: Floats, formulas: Ints, results: Floats) -> None:
    for row in range(len(X)):
        for at in range(len(formulas)):
            left, right = X[row, formulas[at, 0]], X[row, formulas[at, 2]]
            result = (left + right, left - right, left * right, left / right)[formulas[at, 1]]
            results[row, at] = result if np.isfinite(result) else np.nan
