"""Helpers for the methods whose members are other methods."""

from collections.abc import Mapping

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.methods.base import Method
from ensembles.methods.shared.training_scores import error_and_margin
from ensembles.model.additive import ABSENT_CLASS_SCORE, Additive
from ensembles.model.base import Model
from ensembles.model.ensemble import Ensemble
from ensembles.model.vote_transforms import transform_votes
from ensembles.run import Run


def resolve_member(member: Method, data: Data, name: str) -> Method:
    """The resolved member. An error says which member it is about."""
    try:
        return member.resolve(data)
    except ParameterError as error:
        raise ParameterError(f"In {name}: {error}") from None


def constant_model(data: Data) -> Additive:
    """The best model that reads no column."""
    if not data.n_classes:
        mean = data.y[0] + np.average(data.y - data.y[0], weights=data.weight)
        return Additive.constant(data.n_features, 0, np.array([mean]))
    totals = np.bincount(data.y, data.weight, data.n_classes)
    intercept = np.log(totals, out=np.full(data.n_classes, ABSENT_CLASS_SCORE), where=totals > 0)
    return Additive.constant(data.n_features, data.n_classes, intercept)


def record_round(run: Run, progress: float, **entries: float) -> Mapping[str, float]:
    run.finish_round(entries, progress)
    return entries


def fit_member(data: Data, method: Method, run: Run) -> tuple[Model, Floats]:
    """A member and its predictions for its own rows."""
    model = method.train(data, run)
    predictions = training_predictions(model, data, run)
    return drop_training_outputs(model), predictions


def training_predictions(model: Model, data: Data, run: Run) -> Floats:
    """A model's predictions for the rows that it learned from, which training may have kept."""
    return model.predict(data.X, None, run.n_threads) if model.fitted is None else model.fitted


def drop_training_outputs(model: Model) -> Model:
    """Free a new model's predictions for its training rows, which add up over many members."""
    model.fitted = None
    if isinstance(model, Ensemble):
        model.out_of_bag = None
    return model


def error_of(predictions: Floats, data: Data) -> float:
    """The weighted share of wrong rows, or the RMSE."""
    scores = np.ascontiguousarray(transform_votes(predictions, "soft").T)
    return error_and_margin(scores, data, data.weight, 0.5).error
