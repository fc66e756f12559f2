"""What every method is: a dataclass of parameters that can train a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.model.base import Model
from ensembles.run import Run

Rounds = Annotated[int, Field(ge=1, description="The most rounds, one member each.")]


@dataclass(kw_only=True, repr=False, eq=False)
class Method(ABC):
    """Each field is a parameter, declared once for the estimator, the service and the docs."""

    random_state: Annotated[
        int | None, Field(ge=0, lt=2**63, description="The seed of every random draw.")
    ] = 0

    def settle(self, data: Data) -> Self:
        """A copy with the defaults that depend on the table filled in.

        Raises `ParameterError` where parameters contradict each other or the table. It is quick,
        and reads no more than the table's shape, column kinds and targets.
        """
        return self

    @abstractmethod
    def train(self, data: Data, run: Run) -> Model:
        """Learn from `data` exactly as the settled parameters say."""

    def row_weights(self, model: Model, data: Data, rounds: int) -> Floats | None:
        """Replay the rows' weights, which sum to 1, as they stood after so many rounds."""
        return None
