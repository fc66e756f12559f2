"""What a candidate will cost at least, and what a trial foretells of its model of every row."""

import sys
import time
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.evaluation import tuning
from ensembles.evaluation.auto.candidates import Candidate
from ensembles.evaluation.diagnostics import n_permuted_rows
from ensembles.evaluation.extending import ExtendedModel
from ensembles.evaluation.validation import Estimate
from ensembles.folds import Fold
from ensembles.methods.base import Method
from ensembles.methods.gradient_boosting import GradientBoosting
from ensembles.methods.mlp import MLP
from ensembles.model.base import Model
from ensembles.model.nodes import MAX_BINS

SOLVER_LOAD_SECONDS = 2
SECONDS_A_LEVEL = 6e-5
REFIT_MARGIN = 1.15
_TIMED_ROWS = 500


class Costs(NamedTuple):
    refit_seconds: float  # on as many threads as a fold had
    fixed_seconds: float  # the part of those that follows the last round or step
    diagnosis_seconds: float
    n_bytes: float
    row_seconds: float


def least_seconds(candidate: Candidate, data: Data) -> float:
    """Roughly, for a fold: with less, it would give nothing of use, or could not be stopped."""
    n_cells = data.n_rows * data.n_features
    if candidate.algorithm == "linear":
        loading = SOLVER_LOAD_SECONDS * ("sklearn.linear_model" not in sys.modules)
        return loading + 1e-6 * tuning.n_values(data)
    if candidate.algorithm == "mlp":
        return 0.1 + 3e-3 * data.n_features + 1e-7 * n_cells
    if candidate.algorithm == "gradient_boosting":
        # Combinations first copy and scale the raw values.
        return (2e-7 if candidate.params.get("splitter") == "combinations" else 1.5e-8) * n_cells
    return 2e-8 * n_cells * float(candidate.params.get("n_estimators", 50))


def interval_seconds(data: Data) -> float:
    """For the trees behind a regression's intervals, which are slow on many-level categories."""
    if data.n_classes:
        return 0.0
    n_levels = np.fmax.reduce(data.X[:, data.categorical], initial=0)
    return SECONDS_A_LEVEL * float(n_levels[n_levels > MAX_BINS].sum()) * min(data.n_rows / 2e4, 1)


def refit_factor(plan: list[Fold], data: Data) -> float:
    """A refit's time over a fold's, for as many rounds."""
    return REFIT_MARGIN * data.n_rows / float(np.mean([len(fold.train) for fold in plan]))


def foretell(
    method: Method,
    estimate: Estimate,
    plan: list[Fold],
    data: Data,
    fold_seconds: float,
    n_threads: int,
) -> Costs:
    """The model of every row has more rows than the folds', and its own number of rounds."""
    model = estimate.fold_models[-1].model
    X, n_scored = data.X[:_TIMED_ROWS], model.n_rounds
    if isinstance(model, ExtendedModel):
        X, model = model.matrix(X), model.inner
    n_trained = np.mean([getattr(one, "inner", one).n_rounds for one, _ in estimate.fold_models])
    n_rounds: float = vars(method).get("n_estimators") or float(n_trained)
    row_seconds = _row_seconds(model, X, n_scored) * n_rounds / n_scored
    n_diagnosed = min(n_permuted_rows(data), len(estimate.rows)) * data.n_features
    # Trees without a limit on their leaves grow with the rows.
    is_bounded = isinstance(method, GradientBoosting | MLP)
    growth = 1 if is_bounded else data.n_rows / len(plan[-1].train)
    # A network scores its own rows for its history, though in quicker matrix products.
    fixed_seconds = row_seconds * data.n_rows / 3 * isinstance(method, MLP)
    return Costs(
        fold_seconds * refit_factor(plan, data) * n_rounds / float(n_trained) + fixed_seconds,
        fixed_seconds,
        row_seconds * (n_diagnosed / n_threads + len(estimate.rows)),
        model.nbytes * n_rounds / model.n_rounds * growth,
        row_seconds,
    )


def _row_seconds(model: Model, X: Floats, rounds: int) -> float:
    X = np.resize(X, (_TIMED_ROWS, X.shape[1]))
    started = time.thread_time()
    model.predict(X, rounds)
    return (time.thread_time() - started) / len(X)
