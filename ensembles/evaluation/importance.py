"""Permutation importance: how much worse unseen rows are predicted once a feature is shuffled.

It is the rise in the regression loss, or for classes in the Brier score, which unlike accuracy
notices a rare class and unlike log loss is not dominated by one confident mistake.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeAlias

import numpy as np

from ensembles.arrays import Array, Bools, Floats, Ints
from ensembles.evaluation.metrics import Scored, loss, squared_error
from ensembles.evaluation.validation import FoldModel
from ensembles.model.base import Model
from ensembles.model.ensemble import Ensemble
from ensembles.model.pipeline import Pipeline
from ensembles.objective import MEAN, Objective

# From versions of the same rows [version, row, column] to predictions [version, row, output].
Predictor: TypeAlias = Callable[[Floats], Floats]

VALUES_PER_BATCH = 4_000_000


def permutation_importance(
    predict: Predictor,
    X: Floats,
    y: Array,
    weight: Floats,
    objective: Objective = MEAN,
    groups: Ints | None = None,
) -> Floats:
    """One value for each column, or for each of the `groups` of columns, which count from 0."""
    columns = np.arange(X.shape[1]) if groups is None else groups
    shuffled = X[np.random.default_rng(0).permutation(len(X))]
    versions = np.arange(-1, columns.max() + 1)  # the first shuffles nothing
    n_batches = min(len(versions), -(-len(versions) * X.size // VALUES_PER_BATCH))
    losses = np.array(
        [
            _measure(Scored(y, predictions, weight, objective))
            for batch in np.array_split(versions, n_batches)
            for predictions in predict(np.where(batch[:, None, None] == columns, shuffled, X))
        ]
    )
    rises: Floats = losses[1:] - losses[0]
    return rises


def _measure(scored: Scored) -> float:
    return loss(scored) if scored.is_regression else squared_error(scored)


def by_model(model: Model | Pipeline, rounds: int | None = None, n_threads: int = 1) -> Predictor:
    """For rows that are all new to the model."""

    def predict(versions: Floats) -> Floats:
        predictions = model.predict(versions.reshape(-1, versions.shape[2]), rounds, n_threads)
        return predictions.reshape(*versions.shape[:2], -1)

    return predict


def by_fold_models(fold_models: Sequence[FoldModel], rows: Ints, n_threads: int) -> Predictor:
    """Each of `rows` goes to the model that held it out."""

    def predict(versions: Floats) -> Floats:
        predictions = np.empty((*versions.shape[:2], fold_models[0].model.n_outputs))
        for fold_model in fold_models:
            if (is_held_out := np.isin(rows, fold_model.rows)).any():
                predictions[:, is_held_out] = by_model(fold_model.model, None, n_threads)(
                    versions[:, is_held_out]
                )
        return predictions

    return predict


def by_members(model: Ensemble, is_out: Bools) -> Predictor:
    """Each row goes to those of the first members that left it out: `is_out` [member, row]."""
    shares = is_out / is_out.sum(axis=0)

    def predict(versions: Floats) -> Floats:
        predictions = np.zeros((*versions.shape[:2], model.n_outputs))
        members = islice(model.each_member(versions.reshape(-1, model.n_features)), len(shares))
        for share, predicted in zip(shares, members, strict=True):
            predictions += predicted.reshape(predictions.shape) * share[:, None]
        return predictions

    return predict
