"""The loop that all boosting methods share: rounds, their history, and early stopping."""

import time
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from ensembles.arrays import ALL, Floats, Rows
from ensembles.data import Data
from ensembles.folds import split
from ensembles.methods.base import Method, NEstimators, to_history
from ensembles.model.base import Model
from ensembles.model.ensemble import Ensemble
from ensembles.run import Run

LearningRate = Annotated[
    float, Field(gt=0, le=1000, description="The factor that shrinks each round's vote.")
]


class Booster(ABC):
    """The state of one training."""

    is_finished = False  # set by a round after which there is nothing more to do

    @abstractmethod
    def threads(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def add_round(self, seed: int) -> dict[str, float] | None:
        """The new round's history entries, or None if no useful member can be added."""

    @abstractmethod
    def score_validation(self, validation: Data) -> tuple[float, float]:
        """Add the newest round to the validation scores, and return their error and loss."""

    @abstractmethod
    def model(self, n_rounds: int) -> Model:
        """The model of the first rounds."""


class Boosting(Method):
    n_estimators: NEstimators = 100
    early_stopping: Annotated[
        bool, Field(description="Hold rows out, and keep the rounds that do best on them.")
    ] = False
    validation_fraction: Annotated[
        float, Field(gt=0, lt=1, description="The share of rows that early stopping holds out.")
    ] = 0.1
    n_iter_no_change: Annotated[
        int, Field(ge=1, description="Early stopping ends after this many rounds without gain.")
    ] = 20

    @abstractmethod
    def booster(self, data: Data, run: Run) -> Booster: ...

    @abstractmethod
    def replay(self, model: Ensemble, data: Data, rounds: int, rows: Rows) -> Floats:
        """`row_weights`, where `data` holds only the rows that the model learned from."""

    def resolve(self, data: Data) -> Self:
        if self.early_stopping:
            split(data, self.validation_fraction, self.random_state)
        return super().resolve(data)

    def needs_calibration(self) -> bool:
        return False

    def train(self, data: Data, run: Run) -> Model:
        if not self.early_stopping:
            return self._boost(self.with_class_weights(data), None, run)
        train_rows, validation_rows = split(data, self.validation_fraction, self.random_state)
        model = self.train_with_validation(data.take(train_rows), data.take(validation_rows), run)
        model.fitted = None  # it would cover only some of the rows
        return model

    def train_with_validation(self, data: Data, validation: Data, run: Run) -> Model:
        """Stop by the loss on `validation`, which must be taken from the same table as `data`."""
        return self._boost(self.with_class_weights(data), self.with_class_weights(validation), run)

    def train_rounds(self, data: Data, validation: Data | None, run: Run, seconds: float) -> Model:
        """Keep every round until the loss on `validation` stalls, or they have taken `seconds`."""
        weighted = validation and self.with_class_weights(validation)
        return self._boost(self.with_class_weights(data), weighted, run, seconds)

    def row_weights(self, model: Model, data: Data, rounds: int, rows: Rows = ALL) -> Floats | None:
        if not isinstance(model, Ensemble):
            return None
        if not self.early_stopping:
            return self.replay(model, self.with_class_weights(data), rounds, rows)
        train_rows = split(data, self.validation_fraction, self.random_state).train
        wanted = np.flatnonzero(np.isin(train_rows, np.arange(data.n_rows)[rows]))
        shares = np.zeros(data.n_rows)
        shares[train_rows[wanted]] = self.replay(
            model, self.with_class_weights(data.take(train_rows)), rounds, wanted
        )
        return shares[rows]

    def _boost(
        self, data: Data, validation: Data | None, run: Run, seconds: float | None = None
    ) -> Model:
        end = time.monotonic() + (np.inf if seconds is None else seconds)
        booster = self.booster(data, run)
        rounds: list[dict[str, float]] = []
        n_best, best_loss = 0, np.inf
        with booster.threads():
            for seed in self.seeds(self.n_estimators):
                if (entries := booster.add_round(seed)) is None:
                    break
                rounds.append(entries)
                if validation is not None:
                    entries["validation_error"], entries["validation_loss"] = (
                        booster.score_validation(validation)
                    )
                if validation is None or not n_best or entries["validation_loss"] < best_loss:
                    n_best, best_loss = len(rounds), entries.get("validation_loss", np.inf)
                run.finish_round(entries, len(rounds) / self.n_estimators)
                if booster.is_finished or len(rounds) - n_best >= self.n_iter_no_change:
                    break
                if time.monotonic() > end:
                    break
        n_kept = n_best if seconds is None else len(rounds)
        model = booster.model(n_kept)
        model.history = to_history(rounds[:n_kept])
        return model
