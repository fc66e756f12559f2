"""Checks and conversions of the arguments of `fit` other than X: y, weights, groups and time."""

from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from ensembles.arrays import Array, Floats
from ensembles.columns.frames import table_of
from ensembles.columns.inference import read_numbers_or_dates
from ensembles.columns.types import Label
from ensembles.errors import EnsembleError, TrainingError
from ensembles.estimators.parameters import plain


def checked_target(y: Any, owner: str) -> Array:
    if y is None:
        raise EnsembleError(f"{owner} requires y to be passed, but the target y is None.")
    return y if type(y) is np.ndarray and y.ndim == 1 else np.asarray(column_or_1d(y, warn=True))


def is_present(label: Any) -> bool:
    """Whether a label is other than None, NaN and pandas' NA, which compares to neither bool."""
    same = label == label
    return label is not None and (same is True or same is np.True_)


def json_labels(classes: Array) -> list[Label] | None:
    """The classes as JSON can hold them."""
    return [one if isinstance(one, Label) else str(one) for one in plain(list(classes))] or None


def checked_weights(weight: Any, n_rows: int) -> Floats | None:
    if weight is None:
        return None
    weight = np.full(n_rows, weight) if np.isscalar(weight) else weight
    weights: Floats = check_array(
        weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,) or not weights.any():
        raise TrainingError(
            f"sample_weight needs {n_rows} numbers, one for each row, not all zero."
        )
    return weights


def group_codes(groups: Any) -> Array | None:
    return None if groups is None else np.unique(column_or_1d(groups), return_inverse=True)[1]


def time_values(time: Any) -> Floats | None:
    if time is None:
        return None
    table = table_of(["time"], [time if hasattr(time, "name") else np.asarray(time).ravel()])
    column = read_numbers_or_dates(table, "time")
    if column is None or np.isnan(column.values).any():
        raise TrainingError("time needs a date or a number for every row.")
    return column.values
