"""Logistic and ridge regression on standardised numbers, one-hot levels and missing indicators."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ensembles.arrays import Ints
from ensembles.data import Data
from ensembles.imports import import_lock
from ensembles.methods.base import Classification
from ensembles.methods.shared.additive import (
    AdditiveMethod,
    level_terms,
    standardised,
    varying_columns,
)
from ensembles.methods.shared.blas import one_blas_thread
from ensembles.model.additive import SLOPE, Additive, TermLayout

# The matrix is sparse once indicator columns outnumber numeric ones by this many.
MAX_DENSE_INDICATORS = 32


class LinearClassification(AdditiveMethod, Classification):
    C: Annotated[float, Field(ge=1e-12, le=1e12, description="The inverse of the L2 penalty.")] = (
        1.0
    )
    max_iter: Annotated[
        int, Field(ge=1, le=100_000, description="The solver's maximum number of iterations.")
    ] = 500

    def needs_calibration(self) -> bool:
        return False

    def _fill(self, model: Additive, data: Data) -> None:
        with import_lock:
            from sklearn.linear_model import LogisticRegression

        matrix, terms = _design(data, model.layout)
        if not len(terms):
            return
        with one_blas_thread():
            fit = LogisticRegression(C=self.C, max_iter=self.max_iter)
            fit.fit(matrix, data.y, data.weight)
        model.history["n_iter"] = fit.n_iter_.astype(np.float64)
        # Of two classes, scikit-learn scores the second alone.
        scored = fit.classes_[-len(fit.coef_) :]
        model.intercept[fit.classes_] = 0.0
        model.intercept[scored] = fit.intercept_
        model.terms[np.ix_(terms, scored)] = fit.coef_.T


class LinearRegression(AdditiveMethod):
    alpha: Annotated[float, Field(ge=0, le=1e12, description="The L2 penalty.")] = 1.0

    def _fill(self, model: Additive, data: Data) -> None:
        with import_lock:
            from sklearn.linear_model import Ridge

        matrix, terms = _design(data, model.layout)
        if not len(terms):
            return
        size = np.abs(data.y).max()  # dividing by it keeps the solver's squares in range
        with one_blas_thread():
            fit = Ridge(self.alpha, tol=1e-8).fit(matrix, data.y / size, data.weight)
        model.intercept[0] = fit.intercept_ * size
        model.terms[terms, 0] = fit.coef_ * size


def _design(data: Data, layout: TermLayout) -> tuple[Any, Ints]:
    """The matrix to fit, and the model's term for each of its columns."""
    with import_lock:
        from scipy import sparse

    starts = layout.starts
    numbers = varying_columns(data.X)
    numbers = numbers[~data.categorical[numbers]]
    values = standardised(data.X, layout)[:, numbers]
    values[np.isnan(values)] = 0.0
    rows, row_terms = _indicators(data, starts)
    if not len(rows):
        return values, starts[numbers] + SLOPE
    indicator_terms = np.flatnonzero(np.bincount(row_terms))
    places = rows, np.searchsorted(indicator_terms, row_terms)
    indicators = sparse.coo_array((np.ones(len(rows)), places), (data.n_rows, len(indicator_terms)))
    if len(indicator_terms) > len(numbers) + MAX_DENSE_INDICATORS:
        matrix = sparse.hstack([values, indicators], format="csr")
    else:
        matrix = np.hstack([values, indicators.toarray()])
    return matrix, np.concatenate([starts[numbers] + SLOPE, indicator_terms])


def _indicators(data: Data, starts: Ints) -> tuple[Ints, Ints]:
    """The row and the term of each value that is missing or is a level."""
    rows, columns = np.nonzero(np.isnan(data.X) | data.categorical)
    return rows, starts[columns] + level_terms(data.X[rows, columns])
