"""Fitting prediction intervals and sets of classes to rows that a model has not seen.

This is conformal prediction. A regression's errors are first divided by a model of their size
(Lei et al. 2018), so that intervals widen on hard rows.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ensembles.arrays import Array, Bools, Floats
from ensembles.data import Data
from ensembles.errors import TrainingError
from ensembles.evaluation.validation import Estimate
from ensembles.folds import sample_rows
from ensembles.methods.gradient_boosting import GradientBoostingRegression
from ensembles.model.base import Model
from ensembles.model.conformal import MAX_SLOPE, ClassSets, Conformal, ErrorScale, Intervals
from ensembles.model.pipeline import Pipeline
from ensembles.run import Run

_COVERAGES = np.append(np.arange(1, 100) / 100, [0.9925, 0.995, 0.9975, 0.999, 0.9995, 0.9999])
_MIN_ROWS = 2
_MAX_ROWS = 20_000
_MIN_ROWS_FOR_EXPONENT = 50
_MIN_ROWS_FOR_TREES = 100  # in each half
_MAX_COLUMNS = 100
_ROWS_PER_KNOT, _MAX_KNOTS = 250, 7
_MIN_SIZE = 0.05  # of the typical error. The logarithms of smaller ones are only noise.
_ROUNDING = 1e-9  # widens the bounds, so that a target exactly on one is inside it


def conformalize(
    pipeline: Pipeline, X: Floats, y: Array, weight: Floats | None = None, run: Run | None = None
) -> Pipeline:
    """The pipeline with intervals or sets from labelled rows that its model did not learn from.

    `X` is the preprocessor's matrix, and `y` has values or class indices. Predictions stay as
    they are.
    """
    run, categorical = run or Run(), pipeline.preprocessor.categorical
    data = Data.of(X, y, pipeline.model.n_classes, categorical, weight)
    data = data.take(sample_rows(data.n_rows, _MAX_ROWS))
    predictions = pipeline.predict(data.X, None, run.n_threads)
    conformal = fit_conformal(Estimate("holdout", np.arange(data.n_rows), predictions), data, run)
    if conformal is None:
        raise TrainingError(f"Intervals and sets need at least {_MIN_ROWS} labelled rows.")
    return replace(pipeline, calibration=pipeline.calibration._replace(conformal=conformal))


def fit_conformal(
    estimate: Estimate, data: Data, run: Run, refit_gain: float = 0.0
) -> Conformal | None:
    """None where the estimate has no unseen rows to learn from.

    The served model's errors are lower than the estimate's by up to the share `refit_gain`.
    """
    if estimate.source == "training" or len(estimate.rows) < _MIN_ROWS:
        return None
    sample = sample_rows(len(estimate.rows), _MAX_ROWS)
    unseen, predictions = data.take(estimate.rows[sample]), estimate.predictions[sample]
    unseen = unseen.with_weights(unseen.weight)  # near 1 again, if these rows are all light
    if data.n_classes:
        return _fit_sets(unseen, predictions)
    intervals = _fit_intervals(unseen, predictions[:, 0], bool(data.y.min() >= 0), run)
    # Under `time`, drift is likely to take back what more rows gain.
    likely_gain = refit_gain / 2 if data.time is None else 0.0
    return replace(intervals, offsets=intervals.offsets * (1 - likely_gain))


class _Distribution(NamedTuple):
    """Sorted values, each with the chance that a new row's value is lower: i / (n + 1)."""

    values: Floats
    chances: Floats

    @classmethod
    def of(cls, values: Floats, weight: Floats) -> Self:
        order = np.argsort(values, kind="stable")
        weight = weight[order] / weight.sum()
        new_row = np.square(weight).sum()
        return cls(values[order], (weight.cumsum() + (new_row - weight) / 2) / (1 + new_row))

    def quantile(self, chance: Floats) -> Floats:
        return np.interp(chance, self.chances, self.values)

    def below(self, value: Floats) -> Floats:
        """The chance of a lower value, rounded up. It is 0 if none was seen."""
        n_lower = np.searchsorted(self.values, value)
        return np.append(0.0, np.append(self.chances[1:], 1.0))[n_lower]


def _fit_sets(unseen: Data, probabilities: Floats) -> ClassSets:
    # The likeliest class is in every set, so such rows are covered at any cutoff.
    of_true_class = probabilities[np.arange(unseen.n_rows), unseen.y]
    scores = np.where(probabilities.argmax(axis=1) == unseen.y, 1.0, of_true_class)
    values, chances = _Distribution.of(scores, unseen.weight)
    # Equal votes can differ in their last digits, and a difference in scores is not evidence.
    cutoffs = np.append(0.0, values)[np.searchsorted(chances, 1 - _COVERAGES + _ROUNDING)]
    return ClassSets(_COVERAGES, cutoffs * (1 - _ROUNDING))


def _fit_intervals(unseen: Data, predictions: Floats, is_non_negative: bool, run: Run) -> Intervals:
    scale, logs = _fit_scale(unseen, predictions, is_non_negative, run)
    errors = (unseen.y - predictions) / np.exp(logs)
    # A target of 0 is covered only by a bound of 0 or less. Counting its error twice keeps the
    # lower bound from landing just above a value that many rows have.
    low_errors = np.where(is_non_negative & (unseen.y == 0), 2 * errors, errors)

    # The extreme rows mark the widest interval that there is evidence for.
    n_effective = unseen.weight.sum() ** 2 / np.square(unseen.weight).sum()
    most = max((n_effective - 1) / (n_effective + 1) + _ROUNDING, _COVERAGES[0])
    coverages = np.unique(_COVERAGES.clip(max=most))

    def offsets_of(rows: Array) -> Floats:
        weight = unseen.weight[rows]
        plain, low = (_Distribution.of(one[rows], weight) for one in (errors, low_errors))
        return _offsets(plain, low, 1 - coverages)

    n_knots = int(np.clip(n_effective // _ROWS_PER_KNOT, 1, _MAX_KNOTS))
    order = np.lexsort((np.random.default_rng(0).random(len(logs)), logs))
    bands = np.array_split(order, n_knots)
    offsets = np.stack([offsets_of(rows) for rows in bands], axis=1)
    # A band has too few rows for the highest coverages, which all rows together decide.
    is_rare = (1 - coverages) * n_effective / n_knots < 2
    offsets[:, :, is_rare] = np.maximum(offsets, offsets_of(order)[:, None])[:, :, is_rare]
    offsets = np.maximum.accumulate(offsets, axis=2) * (1 + _ROUNDING)
    offsets[0] *= -1
    knots = np.array([np.median(logs[rows]) for rows in bands])
    return Intervals(scale, coverages, knots, offsets, is_non_negative)


def _offsets(errors: _Distribution, low_errors: _Distribution, misses: Floats) -> Floats:
    """How far an interval reaches below and above its prediction, as [side, level].

    Each side may miss half of the rows that can be missed, and more where the other cannot.
    """
    above_prediction = 1 - errors.below(np.array([np.finfo(float).tiny]))
    low_misses = np.maximum(misses / 2, misses - above_prediction)
    low = np.minimum(low_errors.quantile(low_misses), 0)
    high_misses = misses - np.minimum(low_misses, errors.below(low))
    return np.array([-low, np.maximum(errors.quantile(1 - high_misses), 0)])


def _fit_scale(
    unseen: Data, predictions: Floats, is_non_negative: bool, run: Run
) -> tuple[ErrorScale, Floats]:
    """The model of the errors' size, and each row's log scale by trees that did not see the row."""
    sizes = np.abs(unseen.y - predictions)
    scale = ErrorScale(0.0, 1.0, np.empty(0, np.int64))
    if is_non_negative and (predictions > 0).sum() >= _MIN_ROWS_FOR_EXPONENT and sizes.any():
        scale = _fit_power(sizes, predictions, unseen.weight)
    logs, is_late = scale.log_scale(unseen.X, predictions), _halves(unseen)
    if not sizes.any() or min(is_late.sum(), (~is_late).sum()) < _MIN_ROWS_FOR_TREES:
        return scale, logs
    targets = _log_sizes(sizes / np.exp(logs))
    scale = replace(scale, columns=_useful_columns(unseen.X, targets))
    inputs = scale.inputs(unseen.X, predictions)
    categorical = np.append(unseen.categorical[scale.columns], False)
    both, models = Data.of(inputs, targets, 0, categorical, unseen.weight), []
    learned = np.empty(unseen.n_rows)
    for half in (is_late, ~is_late):
        models.append(_train_trees(both.take(np.flatnonzero(half)), run))
        learned[~half] = models[-1].predict(inputs[~half])[:, 0]
    # Few trees understate a real pattern and overstate noise. The other half's rows tell which.
    slope = _slope(learned, targets, unseen.weight, MAX_SLOPE)
    return replace(scale, slope=slope, models=tuple(models)), logs + slope * learned


def _fit_power(sizes: Floats, predictions: Floats, weight: Floats) -> ErrorScale:
    """Errors of counts and amounts grow as a power of the prediction, also past those seen."""
    lowest = float(np.quantile(predictions[predictions > 0], 0.01))
    logs = np.log(np.maximum(predictions, lowest))
    return ErrorScale(_slope(logs, _log_sizes(sizes), weight, 1), lowest, np.empty(0, np.int64))


def _slope(x: Floats, y: Floats, weight: Floats, most: float) -> float:
    """Of the least-squares line, from 0 to `most`."""
    covariance = np.cov(x, y, aweights=weight, ddof=0)
    return float(np.clip(covariance[0, 1] / (covariance[0, 0] + _ROUNDING), 0, most))


def _log_sizes(sizes: Floats) -> Floats:
    return np.log(sizes + _MIN_SIZE * np.median(sizes[sizes > 0]))


def _halves(unseen: Data) -> Bools:
    """Two halves of the rows, with each group in one, or else an earlier and a later."""
    keys = unseen.time
    if keys is None:
        units = np.arange(unseen.n_rows) if unseen.group is None else unseen.group
        _, unit_of_row = np.unique(units, return_inverse=True)
        keys = np.random.default_rng(0).random(unseen.n_rows)[unit_of_row]
    return keys > np.median(keys)


def _useful_columns(X: Floats, targets: Floats) -> Array:
    """Of a wide table, the columns that correlate most with the errors' size."""
    if X.shape[1] <= _MAX_COLUMNS:
        return np.arange(X.shape[1])
    centered = targets - targets.mean()
    strengths = []
    for column in X.T:
        known = column[~np.isnan(column)]
        is_high = column > (np.median(known) if len(known) else 0)
        strengths.append(centered[is_high].sum() ** 2 / (is_high.sum() * (~is_high).sum() + 1))
    return np.sort(np.argsort(strengths, kind="stable")[-_MAX_COLUMNS:])


def _train_trees(half: Data, run: Run) -> Model:
    method = GradientBoostingRegression(
        n_estimators=int(np.clip(half.n_rows // 40, 10, 30)),
        learning_rate=0.15,
        max_leaf_nodes=int(np.clip(half.n_rows // 200, 4, 12)),
        min_samples_leaf=max(20, half.n_rows // 100),
        early_stopping=False,
    )
    model = method.resolve(half).train(half, Run(checkpoint=run.checkpoint))
    model.fitted, model.history = None, {}
    return model
