"""Weighted metrics of predictions [row, output], where one output means regression.

They equal scikit-learn's, as tests check. Those take 70 to 100 times as long on 1,000 rows and
1.2 s to import, which matters because these run for every round of every fold.
"""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.objective import MEAN, Objective, TweedieDeviance

_MIN_MEAN = 1e-130  # an exposure of 0 predicts 0
_MAX_ERROR_RATIO = 1e100  # keeps r2 finite
MIN_PROBABILITY = float(np.finfo(np.float64).eps)


class Scored(NamedTuple):
    """Rows' targets and weights, with a model's predictions for them."""

    y: Array
    predictions: Floats
    weight: Floats
    objective: Objective = MEAN

    @property
    def is_regression(self) -> bool:
        return bool(self.predictions.shape[1] == 1)

    def take(self, rows: Array) -> "Scored":
        return Scored(self.y[rows], self.predictions[rows], self.weight[rows], self.objective)

    def mean(self, values: Array) -> float:
        return float((values * self.weight).sum() / self.weight.sum())

    def of_true_class(self) -> Floats:
        return self.predictions[np.arange(len(self.y)), self.y]

    def residuals(self) -> Floats:
        residuals: Floats = self.predictions[:, 0] - self.y
        return residuals


class ThresholdSweep(NamedTuple):
    """The weight of the rows predicted positive: 0, then at each distinct score, descending."""

    scores: Floats
    true_positives: Floats
    false_positives: Floats

    @classmethod
    def of(cls, scored: Scored, positive_class: int) -> "ThresholdSweep":
        order = np.argsort(-scored.predictions[:, positive_class])
        scores, weight = scored.predictions[order, positive_class], scored.weight[order]
        hits = weight * (scored.y[order] == positive_class)
        ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
        return cls(
            scores[ends],
            np.append(0.0, np.cumsum(hits)[ends]),
            np.append(0.0, np.cumsum(weight - hits)[ends]),
        )

    def roc_auc(self) -> float | None:
        """None where all rows are positive, or none is."""
        positives, negatives = self.true_positives[-1], self.false_positives[-1]
        if not (positives and negatives):
            return None
        area = np.trapezoid(self.true_positives / positives, self.false_positives / negatives)
        return float(area)


def summarise(scored: Scored) -> dict[str, float | None]:
    """`rmse`, `mae`, `r2` and the objective's own; or `accuracy`, `log_loss` and `roc_auc`."""
    if scored.is_regression:
        return {
            "rmse": error(scored),
            "mae": scored.mean(np.abs(scored.residuals())),
            "r2": _r2(scored),
            **_objective_metrics(scored),
        }
    metrics: dict[str, float | None] = {"accuracy": 1 - error(scored), "log_loss": loss(scored)}
    if scored.predictions.shape[1] == 2:
        metrics["roc_auc"] = ThresholdSweep.of(scored, 1).roc_auc()
    return metrics


def error(scored: Scored) -> float:
    """The share of wrong rows, or the RMSE."""
    if scored.is_regression:
        return root_mean_square(scored.residuals(), scored.weight)
    return scored.mean(scored.predictions.argmax(axis=1) != scored.y)


def loss(scored: Scored) -> float:
    """The log loss, the pinball loss of a quantile, the deviance, or the RMSE."""
    if scored.is_regression and scored.objective == MEAN:
        return error(scored)
    return scored.mean(row_losses(scored))


def row_losses(scored: Scored) -> Floats:
    """What `loss` is the mean of, unless it is the RMSE."""
    if (quantile := scored.objective.quantile) is not None:
        excess = scored.residuals()
        return np.maximum((1 - quantile) * excess, -quantile * excess)
    if power := scored.objective.power:
        if not TweedieDeviance.accepts(scored.y, power):
            return np.full(len(scored.y), np.nan)
        log_mean = np.log(np.maximum(scored.predictions[:, 0], _MIN_MEAN))
        return TweedieDeviance(scored.y, power).evaluate(log_mean)[0]
    return -np.log(np.maximum(scored.of_true_class(), MIN_PROBABILITY))


def squared_error(scored: Scored) -> float:
    """The mean squared error; for classes, summed over their probabilities (the Brier score)."""
    if scored.is_regression:
        return scored.mean(scored.residuals() ** 2)
    squares = np.einsum("ij,ij->i", scored.predictions, scored.predictions)
    return scored.mean(np.maximum(squares - 2 * scored.of_true_class() + 1, 0))


def root_mean_square(values: Floats, weight: Floats) -> float:
    # Scaled first, so that the squares of very large or small targets stay finite.
    scale = float(np.abs(values).max())
    return scale * float(np.average((values / scale) ** 2, weights=weight)) ** 0.5 if scale else 0.0


def _objective_metrics(scored: Scored) -> dict[str, float | None]:
    if scored.objective.quantile is not None:
        return {"pinball": loss(scored), "coverage": scored.mean(scored.residuals() >= 0)}
    if scored.objective.power:
        return {"deviance": deviance if np.isfinite(deviance := loss(scored)) else None}
    return {}


def _r2(scored: Scored) -> float:
    if scored.y.min() == scored.y.max():
        return float(np.allclose(scored.predictions, scored.y[0], rtol=1e-6, atol=0))
    spread = root_mean_square(scored.y - scored.mean(scored.y), scored.weight)
    return 1 - min(error(scored) / spread, _MAX_ERROR_RATIO) ** 2
