"""Calibrating class probabilities on rows that the predicting model has not seen.

Full trees fit noise perfectly, so their training rows cannot say how far to trust them. Methods
whose probabilities are shares of votes get a `ProbabilityMap`. AdaBoost has scores in log-odds, and
gets a factor on them: its `confidence`. That shrinks toward an even split, not toward the classes'
shares, so a model of log-odds gets the map too where that is clearly better.
"""

from dataclasses import replace

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.evaluation.metrics import Scored, loss
from ensembles.evaluation.validation import Estimate
from ensembles.folds import sample_rows
from ensembles.imports import import_lock
from ensembles.methods.shared.blas import one_blas_thread
from ensembles.model.calibration import (
    MAX_INTERCEPT,
    MIN_FLOOR,
    SLOPE_RANGE,
    SMOOTHING_RANGE,
    ProbabilityMap,
)
from ensembles.model.links import softmax

_CONFIDENCES = (0.8, 0.65, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1)
_MIN_CONFIDENCE_GAIN = 0.05  # of the log loss; a smaller gain may be chance
_MIN_MAP_GAIN = 0.02  # of the log loss, for a model of log-odds
_MIN_INTERCEPT_GAIN = 0.01  # of the log loss
_MAX_FITTED_VALUES = 200_000
_ROWS_PER_CLASS = 3, 4000
# A normal prior on (log slope, log smoothing) and on each intercept, which keeps the map of a
# small table close to the identity.
_PRIOR_MEAN, _PRIOR_PRECISION = np.log([1.0, 0.01]), np.array([2.0, 0.1])
_INTERCEPT_PRECISION = 0.25


def fit_probability_map(scored: Scored, *, may_change_labels: bool = True) -> ProbabilityMap:
    """The map with the lowest log loss on these rows.

    Intercepts can change a row's most probable class, so they are kept only for a clear gain.
    """
    n_classes, identity = scored.predictions.shape[1], floor_only_map(scored)
    sample = _stratified_sample(scored)
    best, best_loss = _minimise_log_loss(sample, identity, n_intercepts=0)
    if may_change_labels:
        shifted, shifted_loss = _minimise_log_loss(sample, identity, n_intercepts=n_classes)
        by_chance = 2 * (n_classes - 1)  # twice the penalty of Akaike's criterion
        if best_loss - shifted_loss > max(by_chance, _MIN_INTERCEPT_GAIN * best_loss):
            return shifted
    return best


def is_clearly_better(probability_map: ProbabilityMap, raw: Scored, rival: Scored) -> bool:
    """Whether mapping `raw` beats the `rival` predictions of those rows by more than chance."""
    rival_loss = loss(rival)
    gain = rival_loss - loss(raw._replace(predictions=probability_map.apply(raw.predictions)))
    shares = raw.weight / raw.weight.sum()
    n_fitted = 2 + np.count_nonzero(probability_map.intercepts[1:])
    return bool(gain > max(_MIN_MAP_GAIN * rival_loss, n_fitted / 2 * np.square(shares).sum()))


def floor_only_map(scored: Scored) -> ProbabilityMap:
    """The map that only keeps probabilities away from 0 and 1."""
    n_rows, n_classes = scored.predictions.shape
    totals = np.bincount(scored.y, scored.weight)
    # N rows cannot show that a class is anywhere more than about N times rarer than it is overall.
    floor = max(float(totals[totals > 0].min() / totals.sum()) / (n_rows + n_classes), MIN_FLOOR)
    return ProbabilityMap(1.0, SMOOTHING_RANGE[0], floor, np.zeros(n_classes))


def _stratified_sample(scored: Scored) -> Scored:
    """A bounded number of rows from each class, with weights that sum to the effective size."""
    n_classes = scored.predictions.shape[1]
    limit = int(np.clip(_MAX_FITTED_VALUES // n_classes**2, *_ROWS_PER_CLASS))
    by_class = [np.flatnonzero(scored.y == label) for label in range(n_classes)]
    sample = scored.take(np.concatenate([rows[sample_rows(len(rows), limit)] for rows in by_class]))
    counts = np.bincount(scored.y)[sample.y]
    weight = sample.weight * np.maximum(counts / limit, 1)
    weight /= weight.max()
    return sample._replace(weight=weight * (weight.sum() / np.square(weight).sum()))


def _minimise_log_loss(
    scored: Scored, start: ProbabilityMap, n_intercepts: int
) -> tuple[ProbabilityMap, float]:
    """The best map, and its penalised log loss summed over the rows."""
    with import_lock:
        from scipy.optimize import minimize

    mean = np.append(_PRIOR_MEAN, np.zeros(n_intercepts))
    precision = np.append(_PRIOR_PRECISION, np.full(n_intercepts, _INTERCEPT_PRECISION))
    true_class = np.arange(len(scored.y)), scored.y

    def to_map(point: Floats) -> ProbabilityMap:
        slope, smoothing = np.exp(point[:2]).clip(*np.transpose([SLOPE_RANGE, SMOOTHING_RANGE]))
        intercepts = point[2:] if n_intercepts else start.intercepts
        return ProbabilityMap(float(slope), float(smoothing), start.floor, intercepts)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        candidate = to_map(point)
        smoothed = scored.predictions + candidate.smoothing
        logs = candidate.slope * np.log(smoothed)
        errors = softmax(logs + candidate.intercepts)
        total = loss(scored._replace(predictions=errors)) * scored.weight.sum()
        errors[true_class] -= 1
        errors *= scored.weight[:, None]
        by_smoothing = candidate.slope * candidate.smoothing * (errors / smoothed).sum()
        gradient = np.append([(errors * logs).sum(), by_smoothing], errors.sum(axis=0))
        penalty = (precision * (point - mean) ** 2).sum() / 2
        return total + penalty, gradient[: len(point)] + precision * (point - mean)

    bounds = [np.log(SLOPE_RANGE), np.log(SMOOTHING_RANGE)]
    bounds += [np.array([-MAX_INTERCEPT, MAX_INTERCEPT])] * n_intercepts
    options = {"ftol": 1e-5, "maxiter": 50}
    with one_blas_thread():
        found = minimize(loss_and_gradient, mean, jac=True, bounds=bounds, options=options)
    return to_map(found.x), float(found.fun)


def fit_confidence(estimate: Estimate, data: Data) -> tuple[float, Estimate]:
    """The best factor on AdaBoost's scores, and the estimate under it.

    Each half of the estimate's rows is scaled by the factor that the other half chose.
    """
    scored = estimate.scored(data)
    if (confidence := _best_confidence(scored)) == 1:
        return confidence, estimate
    is_odd = np.unique(estimate.units(data), return_inverse=True)[1] % 2 == 1
    if not is_odd.any():
        return 1.0, estimate
    predictions = np.empty_like(scored.predictions)
    for half in (is_odd, ~is_odd):
        predictions[half] = _scaled(scored.predictions[half], _best_confidence(scored.take(~half)))
    return confidence, replace(estimate, predictions=predictions)


def _best_confidence(scored: Scored) -> float:
    n_rows, n_classes = scored.predictions.shape
    scored = scored.take(sample_rows(n_rows, _MAX_FITTED_VALUES // n_classes))
    losses = {
        confidence: loss(scored._replace(predictions=_scaled(scored.predictions, confidence)))
        for confidence in _CONFIDENCES
    }
    best = min(losses, key=losses.__getitem__)
    return best if losses[best] < (1 - _MIN_CONFIDENCE_GAIN) * loss(scored) else 1.0


def _scaled(probabilities: Floats, confidence: float) -> Floats:
    return softmax(confidence * np.log(np.maximum(probabilities, np.finfo(float).tiny)))
