"""What every fitted transform can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ensembles.arrays import Floats
from ensembles.columns.feature import Feature
from ensembles.columns.schema import Schema
from ensembles.parts import Parts, damaged, require
from ensembles.transforms.ngrams import Corpus


class MatrixColumn(NamedTuple):
    """A column of the matrix that a model takes."""

    name: str  # as rules show it
    sources: tuple[int, ...]  # the features that it is made from, and that get its credit
    levels: Sequence[str] | None = None  # if it is a category


class Transform(ABC):
    """Makes matrix columns in place of a feature. A row's result never depends on its batch."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def replaces(self) -> int:
        """The feature whose place the outputs take."""

    @abstractmethod
    def outputs(self, features: Sequence[Feature]) -> list[MatrixColumn]: ...

    @abstractmethod
    def apply(self, values: Floats) -> list[Floats]:
        """An array [row] for each output, from the features' values [row, feature]."""

    @abstractmethod
    def parts(self) -> Parts: ...

    @classmethod
    @abstractmethod
    def from_parts(cls, parts: Parts, features: Sequence[Feature]) -> Self:
        """Rebuild a transform from untrusted parts, or raise `ModelFileError`."""


class AddedColumns(ABC):
    """Columns at the end of the matrix, made from earlier ones, and fitted anew in each fold."""

    kind: ClassVar[str]

    @abstractmethod
    def outputs(self, columns: Sequence[MatrixColumn], schema: Schema) -> list[MatrixColumn]:
        """`columns` are those of the matrix before any are added."""

    @abstractmethod
    def apply(self, X: Floats, texts: Mapping[int, Corpus]) -> Floats:
        """[row, output]. `texts` has the rows' documents for each text column of `X`."""

    @abstractmethod
    def parts(self) -> Parts: ...

    @classmethod
    @abstractmethod
    def from_parts(cls, parts: Parts, columns: Sequence[MatrixColumn], schema: Schema) -> Self:
        """Rebuild a transform from untrusted parts, or raise `ModelFileError`."""


def stored_indices(parts: Parts, name: str, limit: int) -> tuple[int, ...]:
    """A header's list of whole numbers under `limit`."""
    found = parts.header.get(name)
    if not isinstance(found, list) or any(type(one) is not int for one in found):
        raise damaged(f"a transform's {name} are malformed")
    require(all(0 <= one < limit for one in found), f"a transform's {name} are out of range")
    return tuple(found)


def sources_of(columns: Iterable[MatrixColumn]) -> tuple[int, ...]:
    return tuple(sorted({source for column in columns for source in column.sources}))


def row_major(X: Floats) -> Floats:
    """The one layout that the transforms' kernels are compiled for."""
    return X if X.flags.carray else np.array(X, order="C")
