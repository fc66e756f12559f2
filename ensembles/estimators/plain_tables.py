"""Scoring a table of numbers without `Inputs.encode`, which may take as long as the trees do."""

from typing import Any

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.errors import InfinityError
from ensembles.estimators.containers import has_infinity
from ensembles.estimators.inputs import Inputs
from ensembles.model.base import Model
from ensembles.model.tree_ensemble import TreeEnsemble

_TREE_TYPES = np.dtype(np.float64), np.dtype(np.float32)


def predict_plain(
    model: Model, inputs: Inputs, X: Any, rounds: int | None, n_threads: int
) -> Floats | None:
    """What the model gives for `inputs.encode(X)`, or None if `X` needs that or would fail it."""
    takes_codes = type(model) is TreeEnsemble or not inputs.has_categories
    if not takes_codes or (numbers := inputs.plain_numbers(X)) is None:
        return None
    if type(model) is TreeEnsemble and numbers.dtype in _TREE_TYPES:
        return _predict_trees(model, inputs, numbers, rounds, n_threads)
    if numbers.dtype != np.float64 or has_infinity(numbers, n_threads):
        return None
    return model.predict(numbers, rounds, n_threads)


def _predict_trees(
    model: TreeEnsemble, inputs: Inputs, numbers: Array, rounds: int | None, n_threads: int
) -> Floats | None:
    if len(numbers) == 1:  # which is not binned
        row = inputs.with_codes(numbers)
        return None if has_infinity(row, 1) else model.predict(row, rounds)
    try:
        return model.predict_finite(numbers, rounds, n_threads, inputs.with_codes)
    except InfinityError:
        return None
