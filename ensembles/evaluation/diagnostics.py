"""A model's diagnostics, computed during training while its rows and fold models exist.

Each part reads a bounded sample of rows, so that it adds little to the training's time.
"""

from typing import Any

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.evaluation import importance
from ensembles.evaluation.committees import forest_strength, independent_error, margins
from ensembles.evaluation.metrics import Scored, error, root_mean_square
from ensembles.evaluation.report import evaluate
from ensembles.evaluation.validation import Estimate, out_of_bag, rows_are_independent
from ensembles.explaining.explain import is_exact
from ensembles.explaining.sampled_shapley import reference_rows
from ensembles.folds import sample_rows
from ensembles.methods.adaboost import AdaBoostClassification
from ensembles.methods.base import Method
from ensembles.methods.params import Labels
from ensembles.methods.voting import Voting
from ensembles.model.base import Model
from ensembles.model.ensemble import Ensemble
from ensembles.model.output_codes import OutputCodeModel
from ensembles.model.tree_ensemble import TreeEnsemble
from ensembles.objective import Objective

MARGIN_ROWS = 10_000
MARGIN_BINS = 40
REPORTED_ROWS = 100_000
REPORTED_TRAINING_ROWS = 2000
MAX_PERMUTED_COLUMNS = 200
PERMUTED_ROWS = 200, 1000
PERMUTED_PREDICTIONS = 100_000
PERMUTED_MEMBERS = 100


def diagnose(
    method: Method,
    model: Model,
    train_data: Data,
    estimate: Estimate,
    data: Data,
    classes: Labels,
    positive_class: int,
    n_threads: int,
) -> dict[str, Any]:
    """JSON values, with None for what does not apply. Importances are by column of the matrix.

    The model learned from `train_data`, and `estimate` holds rows of `data`.
    """
    bagged = out_of_bag(model) if rows_are_independent(train_data) else None
    objective = method.objective()
    scored = estimate.scored(data, objective)
    max_rows = REPORTED_TRAINING_ROWS if estimate.source == "training" else REPORTED_ROWS
    sample = scored.take(sample_rows(len(scored.y), max_rows))
    report = evaluate(sample, classes, positive_class=positive_class)
    return {
        "importances": model.importances.tolist() if isinstance(model, TreeEnsemble) else None,
        "permutation_importances": _permutation_importances(
            model, estimate, data, objective, n_threads
        ),
        "margins": _margins(method, model, train_data, bagged, estimate, data),
        "bounds": _bounds(model),
        "forest": _strength(model, bagged, train_data),
        "committee": _committee(method, model, bagged, train_data),
        "code": _code(model),
        "evaluation": {"source": estimate.source, **report},
        "reference": None if is_exact(model) else _with_nulls(reference_rows(train_data.X)),
    }


def _with_nulls(values: Floats) -> Any:
    return np.ma.masked_array(values, ~np.isfinite(values)).tolist()


def _last(model: Model, name: str) -> float | None:
    last: float | None = _with_nulls(model.history.get(name, np.full(1, np.nan))[-1:])[0]
    return last


def _is_discrete_adaboost(method: Method) -> bool:
    return isinstance(method, AdaBoostClassification) and method.variant == "discrete"


def n_permuted_rows(data: Data) -> int:
    """Each of them is predicted once for every column."""
    n_rows = PERMUTED_PREDICTIONS // data.n_features // max(data.n_classes, 1)
    return int(np.clip(n_rows, *PERMUTED_ROWS)) * (data.n_features <= MAX_PERMUTED_COLUMNS)


def _permutation_importances(
    model: Model, estimate: Estimate, data: Data, objective: Objective, n_threads: int
) -> Any:
    if estimate.source == "training" or not n_permuted_rows(data):
        return None
    n_rows = n_permuted_rows(data)
    if isinstance(model, Ensemble) and model.out_of_bag and not estimate.fold_models:
        is_out = model.out_of_bag.votes[:PERMUTED_MEMBERS] >= 0
        usable = np.flatnonzero(is_out.any(axis=0))
        if not len(usable):
            return None
        usable = usable[sample_rows(len(usable), n_rows)]
        rows = model.out_of_bag.sample[usable]
        predict = importance.by_members(model, is_out[:, usable])
    else:
        rows = estimate.rows[sample_rows(len(estimate.rows), n_rows)]
        predict = importance.by_fold_models(estimate.fold_models, rows, n_threads)
    y, weight = data.y[rows], data.weight[rows]
    rises = importance.permutation_importance(predict, data.X[rows], y, weight, objective)
    # An added column changes with those that it is made from, and they have the credit.
    return _with_nulls(np.pad(rises, (0, model.n_features - len(rises))))


def _margins(
    method: Method,
    model: Model,
    train_data: Data,
    bagged: Estimate | None,
    estimate: Estimate,
    data: Data,
) -> dict[str, Any] | None:
    """Of AdaBoost's vote on its training rows, of out-of-bag votes, or else of probabilities."""
    if not model.n_classes:
        return None
    if _is_discrete_adaboost(method) and isinstance(model, Ensemble):
        rows = sample_rows(train_data.n_rows, MARGIN_ROWS)
        shares = model.sums(train_data.X[rows], 0, model.n_rounds).T / model.votes.sum()
        if model.n_classes == 2:
            shares = np.hstack([1 - shares, 1 + shares]) / 2
        estimate, data = Estimate("training", rows, shares), train_data
    elif bagged:
        estimate, data = bagged, train_data
    sample = sample_rows(len(estimate.rows), MARGIN_ROWS)
    scored = estimate.scored(data).take(sample)
    margin = margins(scored).clip(-1, 1)
    weights, edges = np.histogram(margin, MARGIN_BINS, (-1, 1), weights=scored.weight)
    by_row = None
    if data.n_rows <= MARGIN_ROWS:
        by_row = np.full(data.n_rows, np.nan)
        by_row[estimate.rows] = margin.round(6)
    return {
        "source": estimate.source,
        "mean": scored.mean(margin),
        "min": float(margin.min()),
        "share_negative": scored.mean(margin < 0),
        "histogram": {
            "edges": edges.round(6).tolist(),
            "shares": (weights / weights.sum()).tolist(),
        },
        "values": None if by_row is None else _with_nulls(by_row),
    }


def _bounds(model: Model) -> dict[str, float | None] | None:
    if _last(model, "error_bound") is None:
        return None
    return {
        name: _last(model, name) for name in ("train_error", "error_bound", "exponential_bound")
    }


def _strength(model: Model, bagged: Estimate | None, train_data: Data) -> dict[str, Any] | None:
    if not (model.n_classes and bagged and isinstance(model, Ensemble) and model.out_of_bag):
        return None
    predictions, sample, votes, _ = model.out_of_bag
    has_votes = (votes >= 0).any(axis=0)
    sampled = Scored(train_data.y, predictions, train_data.weight).take(sample[has_votes])
    return forest_strength(bagged.scored(train_data), sampled, votes[:, has_votes])._asdict()


def _committee(
    method: Method, model: Model, bagged: Estimate | None, train_data: Data
) -> dict[str, Any] | None:
    """The ensemble's error and its members', where each member predicts the target."""
    if bagged:
        ensemble_error: float | None = error(bagged.scored(method.with_class_weights(train_data)))
    elif isinstance(method, Voting) or _is_discrete_adaboost(method):
        ensemble_error = _last(model, "train_error")
    else:
        return None
    errors, votes = model.history["error"], model.history["alpha"]
    known = ~np.isnan(errors)
    if model.n_classes:
        member_error = float(errors[known].mean())
        independent = independent_error(model.n_rounds, member_error)
    else:
        member_error = root_mean_square(errors[known], votes[known])
        independent = member_error / model.n_rounds**0.5
    return {
        "source": "out_of_bag" if bagged else "training",
        "n_members": model.n_rounds,
        "error": ensemble_error,
        "mean_member_error": member_error,
        "independent_error": independent,
    }


def _code(model: Model) -> dict[str, Any] | None:
    if not isinstance(model, OutputCodeModel):
        return None
    return {
        "matrix": model.code.tolist(),
        "min_distance": model.min_distance,
        "corrects": model.corrects,
    }
