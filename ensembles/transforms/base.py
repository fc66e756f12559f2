"""What every fitted transform can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

from ensembles.arrays import Floats
from ensembles.columns.feature import Feature
from ensembles.parts import Parts


class MatrixColumn(NamedTuple):
    """A column of the matrix that a model takes."""

    name: str  # as rules show it
    sources: tuple[int, ...]  # the features that it is made from, and that get its credit
    levels: Sequence[str] | None = None  # if it is a category


class Transform(ABC):
    """Makes matrix columns from features. A row's result never depends on its batch."""

    kind: ClassVar[str]

    @property
    def replaces(self) -> int | None:
        """The feature whose place the outputs take. With None, they go at the end of the matrix."""
        return None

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
