"""Naive Bayes: within a class, each number is normal and each column is independent of the rest.

Whether a value is missing is evidence too, in the columns that have missing values in training.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from ensembles.arrays import Floats, Ints
from ensembles.data import Data
from ensembles.imports import import_lock
from ensembles.methods.base import Classification
from ensembles.methods.shared.additive import (
    AdditiveMethod,
    level_terms,
    standardised,
    varying_columns,
)
from ensembles.model.additive import MISSING, SLOPE, SQUARE, Additive


class NaiveBayes(AdditiveMethod, Classification):
    alpha: Annotated[
        float, Field(ge=1e-10, le=1e12, description="The count added to each level in each class.")
    ] = 1.0
    var_smoothing: Annotated[
        float,
        Field(ge=1e-12, le=1e12, description="The share of a column's variance added per class."),
    ] = 1e-9

    def _fill(self, model: Additive, data: Data) -> None:
        starts, missing = model.layout.starts, np.isnan(data.X)
        has_missing = np.asarray(missing.any(axis=0))
        for column in np.flatnonzero(data.categorical | has_missing):
            if data.categorical[column]:
                self._count(model.terms[starts[column] :], level_terms(data.X[:, column]), data)
            else:
                shares = np.zeros((2, data.n_classes))
                self._count(shares, (~missing[:, column]).astype(np.int64), data)
                model.intercept += shares[1]
                model.terms[starts[column] + MISSING] = shares[0] - shares[1]
        numbers = varying_columns(data.X)
        numbers = numbers[~data.categorical[numbers]]
        values = standardised(data.X, model.layout)
        # scikit-learn takes no missing values, so each column that has some is fitted alone.
        for columns in (numbers[~has_missing[numbers]], *numbers[has_missing[numbers], None]):
            if len(columns):
                self._add_normals(model, starts[columns], values[:, columns], data)

    def _count(self, terms: Floats, levels: Ints, data: Data) -> None:
        """Set the terms of the levels that occur to their log-shares within each class."""
        with import_lock:
            from sklearn.naive_bayes import CategoricalNB

        seen, codes = np.unique(levels, return_inverse=True)
        fit = CategoricalNB(alpha=self.alpha).fit(codes[:, None], data.y, data.weight)
        terms[np.ix_(seen, fit.classes_)] = fit.feature_log_prob_[0].T

    def _add_normals(self, model: Additive, starts: Ints, values: Floats, data: Data) -> None:
        with import_lock:
            from sklearn.naive_bayes import GaussianNB

        known = ~np.isnan(values[:, 0])
        weight = data.weight[known] / data.weight[known].mean()
        fit = GaussianNB(var_smoothing=0).fit(values[known], data.y[known], weight)
        # A class with no value in a column takes the distribution of the whole column.
        means = np.zeros((len(starts), data.n_classes))
        variances = np.ones_like(means)
        means[:, fit.classes_] = fit.theta_.T
        variances[:, fit.classes_] = fit.var_.T + self.var_smoothing
        constants = -(means**2 / variances + np.log(variances)) / 2
        model.intercept += constants.sum(axis=0)
        model.terms[starts + MISSING] -= constants
        model.terms[starts + SLOPE] = means / variances
        model.terms[starts + SQUARE] = -0.5 / variances
