"""What every trained model can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from ensembles.arrays import Floats
from ensembles.errors import EnsembleError, ParameterError
from ensembles.parts import Parts


@dataclass(kw_only=True, eq=False)
class Model(ABC):
    """A trained model. It takes a float64 matrix, with categories as codes and NaN for missing.

    `n_classes` is 0 for regression. `history` has one value per round under each of its names
    (`error`, `alpha`, `train_error`, `validation_error`, `error_bound`, ...), NaN where the value
    does not apply. An error is the share of wrong rows, or the RMSE. A model fresh from training
    may carry `fitted`, its predictions for the training rows, which its file leaves out.
    """

    kind: ClassVar[str]

    n_features: int
    n_classes: int
    history: dict[str, Floats] = field(default_factory=dict)
    fitted: Floats | None = None

    @property
    def n_outputs(self) -> int:
        return max(self.n_classes, 1)

    @property
    @abstractmethod
    def n_rounds(self) -> int: ...

    @abstractmethod
    def predict(self, X: Floats, rounds: int | None = None, n_threads: int = 1) -> Floats:
        """Class probabilities, or the one regression value, as [row, output].

        `rounds` keeps the first so many rounds. A row's answer never depends on its batch.
        """

    @abstractmethod
    def predict_member(self, X: Floats, index: int) -> Floats:
        """The prediction of the member of round `index` (from 0) alone, as [row, output]."""

    def staged(self, X: Floats) -> Iterator[Floats]:
        """The predictions after each round."""
        return (self.predict(X, rounds) for rounds in range(1, self.n_rounds + 1))

    @abstractmethod
    def parts(self) -> Parts:
        """All that `from_parts` needs beside the fields of this base class."""

    @classmethod
    @abstractmethod
    def from_parts(cls, parts: Parts, n_features: int, n_classes: int) -> Self:
        """Rebuild a model from untrusted parts, or raise `ModelFileError`."""

    @property
    def nbytes(self) -> int:
        _, arrays, members = self.parts()
        own = sum(array.nbytes for array in (*arrays.values(), *self.history.values()))
        return own + sum(member.nbytes for member in members)

    def _checked(self, X: Floats) -> Floats:
        if X.ndim != 2 or X.shape[1] != self.n_features or X.dtype != np.float64:
            raise EnsembleError(f"The model takes a float64 matrix of {self.n_features} columns.")
        return X

    def _count(self, rounds: int | None) -> int:
        if rounds is not None and not 1 <= rounds <= self.n_rounds:
            raise ParameterError(f"rounds must be from 1 to {self.n_rounds}, the model's number.")
        return rounds or self.n_rounds
