"""Any scikit-learn estimator as a learner. It can be pickled, but no model file holds it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from ensembles.arrays import Floats, Ints
from ensembles.data import Data
from ensembles.errors import ModelFileError
from ensembles.methods.base import Method
from ensembles.methods.shared.members import constant_model
from ensembles.model.base import Model
from ensembles.model.links import softmax
from ensembles.parts import Parts
from ensembles.run import Run

_MAX_REPEATS = 4  # of a row, on average
NO_FILE = "A model file cannot hold a scikit-learn estimator; pickle the fitted estimator instead."


@dataclass(kw_only=True, eq=False)
class SklearnModel(Model):
    kind = "foreign"

    estimator: Any
    present: Callable[[Floats], Any]

    @property
    def n_rounds(self) -> int:
        return 1

    def predict(self, X: Floats, rounds: int | None = None, n_threads: int = 1) -> Floats:
        table = self.present(X)
        if not self.n_classes:
            return np.asarray(self.estimator.predict(table), np.float64).reshape(-1, 1)
        probabilities = np.zeros((len(X), self.n_classes))
        probabilities[:, self.estimator.classes_] = self._probabilities(table)
        return probabilities

    def _probabilities(self, table: Any) -> Any:
        """Probabilities of the classes that it saw, from its scores or labels if it has none."""
        estimator, classes = self.estimator, self.estimator.classes_
        if hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(table)
        if len(classes) == 2 and hasattr(estimator, "decision_function"):
            return softmax(np.outer(estimator.decision_function(table), [0.0, 1.0]))
        return estimator.predict(table)[:, None] == classes

    def predict_member(self, X: Floats, index: int) -> Floats:
        return self.predict(X)

    def parts(self) -> Parts:
        raise ModelFileError(NO_FILE)

    @classmethod
    def from_parts(cls, parts: Parts, n_features: int, n_classes: int) -> Self:
        raise ModelFileError(NO_FILE)


class SklearnMethod(Method):
    """`present` turns the matrix into the table that the estimator expects.

    `random_state` seeds the estimator wherever the caller gave it no seed of its own.
    """

    estimator: Any
    present: Callable[[Floats], Any] = np.asarray

    def train(self, data: Data, run: Run) -> Model:
        random = np.random.default_rng(self.random_state)
        estimator = self._seeded(random)
        X, y, weights = data.X, data.y, {}
        if np.ptp(data.weight) and has_fit_parameter(estimator, "sample_weight"):
            weights = {"sample_weight": data.weight / data.weight.mean()}
        elif np.ptp(data.weight):
            rows = _rows_by_weight(data.weight, random)
            X, y = X[rows], y[rows]
        if data.n_classes and y.min() == y.max():  # which most classifiers refuse
            return constant_model(data)
        estimator.fit(self.present(X), y, **weights)
        return SklearnModel(
            n_features=data.n_features,
            n_classes=data.n_classes,
            estimator=estimator,
            present=self.present,
        )

    def _seeded(self, random: np.random.Generator) -> Any:
        estimator = clone(self.estimator)
        for name, value in estimator.get_params().items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                estimator.set_params(**{name: int(random.integers(2**31))})
        return estimator


def _rows_by_weight(weight: Floats, random: np.random.Generator) -> Ints:
    """Rows in proportion to their weights: exactly for a bootstrap's counts, else drawn."""
    if weight.mean() <= _MAX_REPEATS * weight.min():
        counts = weight / weight.min()
        if np.allclose(counts, counts.round()):
            return np.repeat(np.arange(len(weight)), counts.round().astype(np.int64))
    return random.choice(len(weight), len(weight), p=weight / weight.sum())
