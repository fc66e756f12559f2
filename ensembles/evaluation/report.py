"""Metrics, confusion, curves and thresholds of predictions on labelled rows, as JSON values."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.evaluation.metrics import Scored, ThresholdSweep, summarise
from ensembles.methods.shared.losses import weighted_quantile
from ensembles.model.pipeline import choose_classes

CURVE_POINTS = 200
CALIBRATION_BINS = 10
MAX_FRONTIER = 1000
TABLE_THRESHOLDS = np.arange(1, 20) / 20


class Costs(NamedTuple):
    """What each kind of mistake about the positive class costs."""

    false_positive: float
    false_negative: float

    def of(self, false_positives: Any, false_negatives: Any) -> Any:
        return self.false_positive * false_positives + self.false_negative * false_negatives


def evaluate(
    scored: Scored,
    classes: Sequence[Any] | None = None,
    costs: Costs | None = None,
    threshold: float | None = None,
    positive_class: int = 1,
) -> dict[str, Any]:
    """Metrics and calibration; for classes the confusion matrix and curves; for two, thresholds.

    Curves set each class against the rest. Of two classes, only the one at the index
    `positive_class` has them, and a `threshold` on its probability decides the confusion matrix
    and all that is counted from it.
    """
    report: dict[str, Any] = {
        "n_rows": len(scored.y),
        "metrics": summarise(scored),
        "calibration": _calibration(scored, positive_class),
    }
    if scored.is_regression:
        return report
    n_classes = scored.predictions.shape[1]
    labels = list(range(n_classes) if classes is None else classes)
    confusion = _confusion(scored, threshold, positive_class)
    if threshold is not None:
        report["metrics"]["accuracy"] = float(confusion.trace() / confusion.sum())
    report |= {
        "classes": labels,
        "positive_class": labels[positive_class] if n_classes == 2 else None,
        "confusion": confusion.tolist(),
        "per_class": _per_class(confusion, labels),
        "roc": [],
        "precision_recall": [],
    }
    for index in [positive_class] if n_classes == 2 else range(n_classes):
        sweep = ThresholdSweep.of(scored, index)
        if sweep.roc_auc() is not None:
            report["roc"].append({"label": labels[index], **_roc(sweep)})
            report["precision_recall"].append({"label": labels[index], **_precision_recall(sweep)})
        if n_classes == 2:
            report |= _thresholds(sweep, costs)
    return report


def with_decision(
    report: dict[str, Any], costs: Costs | None, threshold: float | None, positive_class: int
) -> dict[str, Any]:
    """A stored report of two classes under other costs, and decided by another threshold.

    It has no predictions, so `threshold` in the result is the nearest one that it has counts for.
    """
    tables = {name: report[name] or [] for name in ("thresholds", "frontier")}
    points = [*tables["thresholds"], *tables["frontier"], report["best_threshold"]]
    if costs is not None:

        def with_cost(point: dict[str, Any]) -> dict[str, Any]:
            return point | {"cost": costs.of(point["false_positives"], point["false_negatives"])}

        best = min(map(with_cost, points), key=lambda point: point["cost"]) | {"criterion": "cost"}
        report = report | {name: list(map(with_cost, table)) for name, table in tables.items()}
        report["best_threshold"] = best
    if threshold is None:
        return report | {"threshold": None}
    point = min(points, key=lambda point: abs(point["threshold"] - threshold))
    counts = ["true_negatives", "false_positives", "false_negatives", "true_positives"]
    confusion = np.reshape([point[name] for name in counts[:: 1 if positive_class else -1]], (2, 2))
    return report | {
        "threshold": point["threshold"],
        "metrics": report["metrics"] | {"accuracy": point["accuracy"]},
        "confusion": confusion.tolist(),
        "per_class": _per_class(confusion, report["classes"]),
    }


def _ratio(part: Floats, whole: Floats | float) -> Floats:
    """Shares, with 0 for a share of nothing."""
    shares: Floats = np.divide(part, whole, out=np.zeros_like(part), where=np.greater(whole, 0))
    return shares


def _records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    lists = (np.asarray(column, dtype=object).tolist() for column in columns.values())
    return [dict(zip(columns, values, strict=True)) for values in zip(*lists, strict=True)]


def _confusion(scored: Scored, threshold: float | None, positive_class: int) -> Floats:
    """The weight of rows by [true class, predicted class]."""
    n_classes = scored.predictions.shape[1]
    pairs = scored.y * n_classes + choose_classes(scored.predictions, positive_class, threshold)
    return np.bincount(pairs, scored.weight, n_classes**2).reshape(n_classes, -1).astype(np.float64)


def _rates(tp: Floats, predicted: Floats, actual: Floats | float) -> dict[str, Floats]:
    return {
        "precision": _ratio(tp, predicted),
        "recall": _ratio(tp, actual),
        "f1": _ratio(2 * tp, predicted + actual),
    }


def _per_class(confusion: Floats, labels: list[Any]) -> list[dict[str, Any]]:
    actual = confusion.sum(axis=1)
    rates = _rates(confusion.diagonal().copy(), confusion.sum(axis=0), actual)
    return _records({"label": labels, "support": actual, **rates})


def _curve_points(sweep: ThresholdSweep) -> Ints:
    """Points evenly spaced along the ROC curve, so that a rare class keeps its detail."""
    tp, fp = sweep.true_positives, sweep.false_positives
    length = tp / tp[-1] + fp / fp[-1]
    return np.unique(np.searchsorted(length, np.linspace(0, 2, CURVE_POINTS)))


def _roc(sweep: ThresholdSweep) -> dict[str, Any]:
    tp, fp, points = sweep.true_positives, sweep.false_positives, _curve_points(sweep)
    return {
        "auc": sweep.roc_auc(),
        "false_positive_rate": (fp[points] / fp[-1]).tolist(),
        "true_positive_rate": (tp[points] / tp[-1]).tolist(),
    }


def _precision_recall(sweep: ThresholdSweep) -> dict[str, Any]:
    tp, points = sweep.true_positives, _curve_points(sweep)[1:]
    rates = _rates(tp, tp + sweep.false_positives, tp[-1])
    return {
        "average_precision": float(np.diff(rates["recall"]) @ rates["precision"][1:]),
        "recall": rates["recall"][points].tolist(),
        "precision": rates["precision"][points].tolist(),
    }


def _calibration(scored: Scored, positive_class: int) -> list[dict[str, Any]]:
    """What was predicted beside what happened, in bins of the prediction.

    The prediction is the value, the positive class's probability, or else the highest probability.
    What happened is the mean of the bin's rows, or the quantile that the model estimates.
    """
    n_outputs = scored.predictions.shape[1]
    edges = np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS
    if n_outputs == 1:
        predicted, observed = scored.predictions[:, 0], scored.y
    elif n_outputs == 2:
        predicted, observed = scored.predictions[:, positive_class], scored.y == positive_class
    else:
        predicted = scored.predictions.max(axis=1)
        observed = scored.predictions.argmax(axis=1) == scored.y
    bins = np.searchsorted(np.quantile(predicted, edges) if n_outputs == 1 else edges, predicted)
    weight = np.bincount(bins, scored.weight)
    used = weight > 0
    happened = np.bincount(bins, scored.weight * observed)[used] / weight[used]
    if (quantile := scored.objective.quantile) is not None:
        parts = [scored.take(bins == index) for index in np.flatnonzero(used)]
        happened = np.array([weighted_quantile(part.y, part.weight, quantile) for part in parts])
    return _records(
        {
            "predicted": np.bincount(bins, scored.weight * predicted)[used] / weight[used],
            "observed": happened,
            "weight": weight[used],
        }
    )


def _thresholds(sweep: ThresholdSweep, costs: Costs | None) -> dict[str, Any]:
    """A table at round thresholds, and the best of all: the cheapest, or else by F1."""
    # Midway between scores, so that a small change in a probability changes no label.
    between = (sweep.scores[:-1] + sweep.scores[1:]) / 2
    at_every_threshold = _outcomes(sweep, np.concatenate([[1.0], between, [0.0]]), costs)
    best = (
        at_every_threshold["f1"].argmax() if costs is None else at_every_threshold["cost"].argmin()
    )
    hull = _upper_hull(at_every_threshold["false_positives"], at_every_threshold["true_positives"])
    return {
        "thresholds": _records(_outcomes(sweep, TABLE_THRESHOLDS, costs)),
        "frontier": _records({name: column[hull] for name, column in at_every_threshold.items()}),
        "best_threshold": {name: float(column[best]) for name, column in at_every_threshold.items()}
        | {"criterion": "f1" if costs is None else "cost"},
    }


def _upper_hull(x: Floats, y: Floats) -> list[int]:
    """The corners of a rising curve's convex hull, by quickhull.

    Any sum of costs for false positives and misses is least at a corner of the ROC curve's hull.
    """
    corners, spans = [0, len(x) - 1], deque([(0, len(x) - 1)])
    while spans and len(corners) < MAX_FRONTIER:
        first, last = spans.popleft()
        across, up = x[first : last + 1] - x[first], y[first : last + 1] - y[first]
        heights = up * across[-1] - across * up[-1]  # above the line from first to last
        if heights.max() > 0:
            corners.append(corner := first + int(heights.argmax()))
            spans += (first, corner), (corner, last)
    return sorted(corners)


def _outcomes(sweep: ThresholdSweep, thresholds: Floats, costs: Costs | None) -> dict[str, Floats]:
    """The counts and rates where a probability of at least each threshold is positive."""
    points = np.searchsorted(-sweep.scores, -thresholds, side="right")
    tp, fp = sweep.true_positives[points], sweep.false_positives[points]
    positives, negatives = sweep.true_positives[-1], sweep.false_positives[-1]
    fn = positives - tp
    outcomes = {
        "threshold": thresholds,
        "true_positives": tp,
        "false_positives": fp,
        "false_negatives": fn,
        "true_negatives": negatives - fp,
        "accuracy": 1 - (fp + fn) / (positives + negatives),
        **_rates(tp, tp + fp, positives),
    }
    if costs is not None:
        outcomes["cost"] = costs.of(fp, fn)
    return outcomes
