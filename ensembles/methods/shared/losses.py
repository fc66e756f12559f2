"""The losses of gradient boosting, on scores [output, row]."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.errors import TrainingError
from ensembles.methods.shared import loss_kernels
from ensembles.methods.shared.loss_kernels import MIN_PROBABILITY, weighted_sum
from ensembles.methods.shared.training_scores import error_and_margin
from ensembles.model.links import Link, log_odds_link, score_width
from ensembles.objective import TweedieDeviance, exposure_weights
from ensembles.threads import ThreadPool

_MAX_EXPONENT = 100.0
_SCORES_PER_PART = 100_000  # enough work to wake a thread for


class Loss(ABC):
    """A loss on some rows.

    `evaluate` fills in `negative_gradient` and `hessian`, which lie in pairs. A tree is grown on
    one of `by_output`, and overwrites it.
    """

    link: Link = "identity"
    largest_step: ClassVar[float] = np.inf

    def __init__(self, data: Data, alpha: float = 0.5) -> None:
        self.alpha = alpha  # a quantile or a power, for the losses that have one
        self.data, self.weight, self.n_classes = data, data.weight, data.n_classes
        self.width = score_width(data.n_classes)
        self.total = float(data.weight.sum())
        self._derivatives = np.empty((self.width, data.n_rows, 2))
        self.negative_gradient, self.hessian = self._derivatives[..., 0], self._derivatives[..., 1]
        self.by_output = list(self._derivatives)

    @property
    def y(self) -> Floats:
        return self.data.target

    @abstractmethod
    def initial_scores(self) -> Floats:
        """The best constant score."""

    @abstractmethod
    def evaluate(self, scores: Floats) -> float:
        """The weighted mean loss."""

    def error_and_loss(self, scores: Floats, pool: ThreadPool) -> tuple[float, float]:
        """The weighted share of wrong rows or the RMSE, and what `evaluate` gives."""
        return self._error(scores), self.evaluate(scores)

    def row_weights(self, scores: Floats) -> Floats:
        """Each row's weight in the next Newton step: its hessian."""
        self.evaluate(scores)
        weights: Floats = np.maximum(self.hessian.sum(axis=0), np.finfo(float).tiny)
        return weights

    def balancing_step(self, scores: Floats) -> float:
        """A step for all rows that makes the predicted total the observed one, if one is needed."""
        return 0.0

    def release(self) -> None:
        """Free the derivatives, so that they are not held while the model is assembled."""
        del self._derivatives, self.negative_gradient, self.hessian, self.by_output

    def for_rows(self, data: Data) -> Self:
        """The same loss on other rows."""
        return type(self)(data, self.alpha)

    def _error(self, scores: Floats) -> float:
        return error_and_margin(scores, self.data, self.data.weight).error

    def _set_derivatives(self, negative_gradient: Floats, hessian: Floats) -> None:
        self.negative_gradient[0], self.hessian[0] = negative_gradient, hessian

    def _mean(self, values: Floats) -> float:
        return weighted_sum(values, self.weight) / self.total


class SquaredError(Loss):
    def initial_scores(self) -> Floats:
        return np.array([self.y[0] + self._mean(self.y - self.y[0])])

    def evaluate(self, scores: Floats) -> float:
        total = loss_kernels.squared_error(
            scores[0], self.y, self.weight, self.by_output[0].ravel()
        )
        return total / self.total

    def error_and_loss(self, scores: Floats, pool: ThreadPool) -> tuple[float, float]:
        loss = self.evaluate(scores)
        return math.sqrt(loss), loss


class RobustLoss(Loss):
    """A loss with no useful hessian: a leaf's step comes from its rows' residuals."""

    def initial_scores(self) -> Floats:
        return np.array([weighted_quantile(self.y, self.weight, 0.5)])

    @abstractmethod
    def leaf_value(self, residuals: Floats, weight: Floats) -> float: ...


class Quantile(RobustLoss):
    def initial_scores(self) -> Floats:
        return np.array([self.leaf_value(self.y, self.weight)])

    def evaluate(self, scores: Floats) -> float:
        residuals = self.y - scores[0]
        slopes = self.alpha * (residuals > 0) - (1 - self.alpha) * (residuals < 0)
        self._set_derivatives(slopes * self.weight, self.weight)
        return self._mean(slopes * residuals)

    def leaf_value(self, residuals: Floats, weight: Floats) -> float:
        return weighted_quantile(residuals, weight, self.alpha)


class AbsoluteError(Quantile):
    def __init__(self, data: Data, alpha: float = 0.5) -> None:
        super().__init__(data, 0.5)

    def evaluate(self, scores: Floats) -> float:
        return 2 * super().evaluate(scores)


class Huber(RobustLoss):
    """Squared up to the `alpha` quantile of the residuals' sizes, and linear beyond it."""

    _delta = np.inf

    def evaluate(self, scores: Floats) -> float:
        residuals = self.y - scores[0]
        sizes = np.abs(residuals)
        # A threshold of 0 would leave no gradient on the few rows that are still wrong.
        self._delta = weighted_quantile(sizes, self.weight, self.alpha) or self._mean(sizes)
        clipped = residuals.clip(-self._delta, self._delta)
        self._set_derivatives(clipped * self.weight, self.weight)
        return self._mean(clipped * (residuals - clipped / 2))

    def leaf_value(self, residuals: Floats, weight: Floats) -> float:
        median = weighted_quantile(residuals, weight, 0.5)
        offsets = (residuals - median).clip(-self._delta, self._delta)
        return median + float(np.average(offsets, weights=weight))


class Deviance(Loss):
    """Poisson, gamma or Tweedie, by the power `alpha`. A score is the log of a rate."""

    link = "log"
    largest_step = 1.0  # Newton's step overshoots where a target is far from its mean

    def __init__(self, data: Data, alpha: float = 1.0) -> None:
        super().__init__(data, alpha)
        self._offset = np.zeros(data.n_rows)
        if data.exposure is not None:
            self._offset = np.log(data.exposure)
            self.weight = self.weight * exposure_weights(data.exposure, alpha)
        self._row_total, self.total = self.total, float(self.weight.sum())
        deviance = TweedieDeviance(self.y, alpha)
        _, observed, expected = deviance.evaluate(self._offset)
        self._rate, self._at_best = self._mean(observed) / self._mean(expected), deviance.at_best
        # Hessians start near the row weights, so the target's unit does not affect the trees.
        self._scale = 1 / (self._mean(expected) * self._rate ** (2 - alpha) or 1.0)

    def initial_scores(self) -> Floats:
        if not self._rate:
            raise TrainingError("Every target is 0, which a log link cannot fit; add other rows.")
        return np.log([self._rate])

    def evaluate(self, scores: Floats) -> float:
        return self.error_and_loss(scores, ThreadPool(1))[1]

    def error_and_loss(self, scores: Floats, pool: ThreadPool) -> tuple[float, float]:
        squared_error, deviance = loss_kernels.deviance(
            scores[0],
            self._offset,
            self.y,
            self._at_best,
            self.weight,
            self.data.weight,
            float(self.alpha),
            self._scale,
            self.by_output[0].ravel(),
        )
        return math.sqrt(squared_error / self._row_total), max(deviance, 0.0) / self.total

    def balancing_step(self, scores: Floats) -> float:
        """Poisson's own steps keep the totals equal. The others' let the predicted one sink."""
        if self.alpha == 1:
            return 0.0
        predicted = loss_kernels.total_of_means(scores, self._offset, self.data.weight)
        return math.log(weighted_sum(self.y, self.data.weight) / predicted)


class _LogOddsLoss(Loss):
    # Where the hessian vanishes, Newton's step overshoots without bound. This is LogitBoost's cap.
    largest_step = 4.0

    def __init__(self, data: Data, alpha: float = 0.5) -> None:
        super().__init__(data)
        self.link = log_odds_link(data.n_classes)

    def initial_scores(self) -> Floats:
        shares = np.bincount(self.data.y, self.weight, self.n_classes) / self.total
        logs = np.log(np.maximum(shares, MIN_PROBABILITY))
        initial_scores: Floats = logs if self.width > 1 else logs[1:] - logs[0]
        return initial_scores


class LogLoss(_LogOddsLoss):
    def evaluate(self, scores: Floats) -> float:
        return self.error_and_loss(scores, ThreadPool(1))[1]

    def error_and_loss(self, scores: Floats, pool: ThreadPool) -> tuple[float, float]:
        y, derivatives = self.data.y, self._derivatives.reshape(self.width, -1)
        if self.width == 1:
            wrong, loss = loss_kernels.logistic(scores[0], y, self.weight, derivatives[0])
            return wrong / self.total, loss / self.total
        n_parts = scores.size // _SCORES_PER_PART + 1  # not by threads, which would alter the sums
        totals = np.empty((n_parts, 2))

        def evaluate_part(part: int) -> None:
            rows = len(y) * part // n_parts, len(y) * (part + 1) // n_parts
            totals[part] = loss_kernels.softmax(scores, y, self.weight, *rows, derivatives)

        pool.for_each(evaluate_part, range(n_parts))
        wrong, loss = totals.sum(axis=0).tolist()
        return wrong / self.total, loss / self.total


class Exponential(_LogOddsLoss):
    """AdaBoost's loss. Scores stay whole log-odds, so the loss takes half of them."""

    def evaluate(self, scores: Floats) -> float:
        signs = self.y - 0.5
        losses = np.exp(np.minimum(-signs * scores[0], _MAX_EXPONENT))
        self._set_derivatives(signs * losses * self.weight, losses * self.weight / 4)
        return self._mean(losses)


def weighted_quantile(values: Floats, weight: Floats, share: float) -> float:
    """The smallest value that has this share of the weight at or below it."""
    equal = weight.min() == weight.max()  # then a partition does, and is quicker than a sort
    return float(
        np.quantile(values, share, method="inverted_cdf", weights=None if equal else weight)
    )
