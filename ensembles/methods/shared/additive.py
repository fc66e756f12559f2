"""What the linear and naive Bayes learners share: filling the terms of an additive model."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.data import Data
from ensembles.methods.base import Method, to_history
from ensembles.methods.shared.members import constant_model, error_of, record_round
from ensembles.model.additive import MAX_Z, Additive, TermLayout
from ensembles.run import Run


class AdditiveMethod(Method):
    """A learner that scikit-learn fits, and whose result is kept as plain arrays."""

    def train(self, data: Data, run: Run) -> Additive:
        data = self.with_class_weights(data)
        # Penalties are relative to the total weight, so its scale is fixed here.
        data = replace(data, weight=data.weight / data.weight.mean())
        model = constant_model(data)
        if data.y.min() < data.y.max():
            model.layout = _layout(data)
            model.terms = np.zeros((model.layout.starts[-1], model.n_outputs))
            self._fill(model, data)
        model.fitted = model.predict(data.X)
        error = error_of(model.fitted, data)
        model.history |= to_history([record_round(run, 1.0, error=error, train_error=error)])
        return model

    @abstractmethod
    def _fill(self, model: Additive, data: Data) -> None:
        """Fit the terms and the intercept of a model that so far holds the prior."""


def standardised(X: Floats, layout: TermLayout) -> Floats:
    """The numbers as the model reads them, with NaN for missing values."""
    with np.errstate(over="ignore"):
        values: Floats = X - layout.centers
        values /= layout.scales
    return np.clip(values, -MAX_Z, MAX_Z, out=values)


def level_terms(codes: Floats) -> Ints:
    """Which of a category's terms each row takes."""
    return np.nan_to_num(codes + 1).astype(np.int64)


def varying_columns(X: Floats) -> Ints:
    """The columns with at least two different values that are not missing."""
    return np.flatnonzero(np.fmin.reduce(X) < np.fmax.reduce(X))


def _layout(data: Data) -> TermLayout:
    highest = np.nan_to_num(np.fmax.reduce(data.X))
    n_levels = np.where(data.categorical, highest + 1, 0).astype(np.int64)
    centers, scales = highest.copy(), np.ones(data.n_features)
    for column in varying_columns(data.X):
        if not data.categorical[column]:
            centers[column], scales[column] = _moments(data.X[:, column], data.weight)
    return TermLayout(centers, scales, n_levels)


def _moments(values: Floats, weight: Floats) -> tuple[float, float]:
    known = ~np.isnan(values)
    values, weight = values[known], weight[known]
    size = np.abs(values).max()  # dividing by it keeps the squares in range
    values /= size
    mean = np.average(values, weights=weight)
    deviation = np.sqrt(np.average((values - mean) ** 2, weights=weight))
    return mean * size, deviation * size or size
