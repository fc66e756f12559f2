"""Partial dependence: the mean prediction when every row is given the same value of a feature."""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.data import Data
from ensembles.folds import sample_rows
from ensembles.model.base import Model
from ensembles.model.pipeline import Pipeline

AVERAGED_ROWS = 500
GRID_POINTS = 25
TAIL = 0.01  # of the rows at each end, whose few far values would stretch the grid


class Dependence(NamedTuple):
    grid: Floats  # [point, column of the feature]
    predictions: Floats  # [point, output]


def partial_dependence(
    model: Model | Pipeline,
    data: Data,
    columns: Ints,
    n_points: int = GRID_POINTS,
    n_threads: int = 1,
) -> Dependence:
    """The dependence on the feature that fills `columns` of the matrix.

    The grid holds values that occur: a category's commonest levels, or quantiles of the first
    column. Any further columns, such as a date's month and weekday, come from the same rows.
    """
    values = data.X[:, columns[0]]
    grid = data.X[np.ix_(_grid_rows(values, bool(data.categorical[columns[0]]), n_points), columns)]
    rows = sample_rows(data.n_rows, AVERAGED_ROWS)
    X, weight = data.X[rows], data.weight[rows]
    predictions = np.empty((len(grid), max(data.n_classes, 1)))
    for point, point_values in enumerate(grid):
        X[:, columns] = point_values
        X = model.preprocessor.refresh(X) if isinstance(model, Pipeline) else X
        predictions[point] = np.average(model.predict(X, None, n_threads), axis=0, weights=weight)
    return Dependence(grid, predictions)


def _grid_rows(values: Floats, is_category: bool, n_points: int) -> Ints:
    """A row for each grid point, in ascending order of value."""
    present = np.flatnonzero(~np.isnan(values))
    _, firsts, counts = np.unique(values[present], return_index=True, return_counts=True)
    if len(firsts) <= n_points:
        return present[firsts]
    if is_category:
        chosen = np.argsort(-counts, kind="stable")[:n_points]
    else:
        # A value that most rows have, such as 0, would otherwise take every point of the grid.
        ranks = np.minimum(counts, (len(present) - counts.max()) / n_points).cumsum()
        chosen = np.searchsorted(ranks, np.linspace(TAIL, 1 - TAIL, n_points) * ranks[-1])
    return present[firsts[np.unique(chosen)]]
