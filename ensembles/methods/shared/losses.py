"""The losses of gradient boosting, on scores [output, row]."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.errors import TrainingError
from ensembles.jit.decorators import kernel, reordered
from ensembles.methods.shared.training_scores import error_and_margin
from ensembles.model.links import Link, log_odds_link, score_width
from ensembles.objective import TweedieDeviance, exposure_weights

_MIN_PROBABILITY = 1e-15
_FACTORS_PER_LOG = 16
_MAX_EXPONENT = 100.0
_MAX_LOG_MEAN = 300.0
_MAX_ODDS = 1e43


class Loss(ABC):
    """A loss on some rows. `evaluate` fills in `negative_gradient` and `hessian`."""

    link: Link = "identity"
    largest_step: ClassVar[float] = np.inf

    def __init__(self, data: Data, alpha: float = 0.5) -> None:
        self.alpha = alpha  # a quantile or a power, for the losses that have one
        self.y, self.weight, self.n_classes = data.target, data.weight, data.n_classes
        self.width = score_width(data.n_classes)
        self.total, self.has_weights = float(data.weight.sum()), bool(np.ptp(data.weight))
        self.negative_gradient = np.empty((self.width, data.n_rows))
        self.hessian = np.tile(data.weight, (self.width, 1))

    @abstractmethod
    def initial_scores(self) -> Floats:
        """The best constant score."""

    @abstractmethod
    def evaluate(self, scores: Floats) -> float:
        """The weighted mean loss."""

    def error(self, scores: Floats, data: Data) -> float:
        """The weighted share of wrong rows, or the RMSE."""
        return error_and_margin(scores, data, data.weight).error

    def row_weights(self, scores: Floats) -> Floats:
        """Each row's weight in the next Newton step: its hessian."""
        self.evaluate(scores)
        weights: Floats = np.maximum(self.hessian.sum(axis=0), np.finfo(float).tiny)
        return weights

    def balancing_step(self, scores: Floats) -> float:
        """A step for all rows that makes the predicted total the observed one, if one is needed."""
        return 0.0

    def for_rows(self, data: Data) -> Self:
        """The same loss on other rows."""
        return type(self)(data, self.alpha)

    def _mean(self, values: Floats) -> float:
        return _weighted_sum(values, self.weight) / self.total


class SquaredError(Loss):
    def initial_scores(self) -> Floats:
        return np.array([self.y[0] + self._mean(self.y - self.y[0])])

    def evaluate(self, scores: Floats) -> float:
        return (
            _squared_error_gradients(scores[0], self.y, self.weight, self.negative_gradient[0])
            / self.total
        )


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
        np.multiply(slopes, self.weight, out=self.negative_gradient[0])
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
        np.multiply(clipped, self.weight, out=self.negative_gradient[0])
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
        self._offset, self._row_weight = np.zeros(data.n_rows), data.weight
        if data.exposure is not None:
            self._offset = np.log(data.exposure)
            self.weight = self.weight * exposure_weights(data.exposure, alpha)
            self.total, self.has_weights = float(self.weight.sum()), True
        self._deviance = TweedieDeviance(self.y, alpha)
        _, observed, expected = self._deviance.evaluate(self._offset)
        self._rate = self._mean(observed) / self._mean(expected)
        # Hessians start near the row weights, so the target's unit does not affect the trees.
        mean_hessian = self._mean(expected) * self._rate ** (2 - alpha)
        self._scaled_weight = self.weight / (mean_hessian or 1.0)

    def initial_scores(self) -> Floats:
        if not self._rate:
            raise TrainingError("Every target is 0, which a log link cannot fit; add other rows.")
        return np.log([self._rate])

    def evaluate(self, scores: Floats) -> float:
        deviance, observed, expected = self._deviance.evaluate(self._log_mean(scores[0]))
        self.negative_gradient[0] = (observed - expected) * self._scaled_weight
        curvature = (self.alpha - 1) * observed + (2 - self.alpha) * expected
        self.hessian[0] = curvature * self._scaled_weight
        return self._mean(deviance)

    def error(self, scores: Floats, data: Data) -> float:
        return super().error(np.exp(self._log_mean(scores)), data)

    def balancing_step(self, scores: Floats) -> float:
        """Poisson's own steps keep the totals equal. The others' let the predicted one sink."""
        if self.alpha == 1:
            return 0.0
        predicted = _weighted_sum(np.exp(self._log_mean(scores)), self._row_weight)
        return float(np.log(_weighted_sum(self.y, self._row_weight) / predicted))

    def _log_mean(self, scores: Floats) -> Floats:
        return (scores + self._offset).clip(-_MAX_LOG_MEAN, _MAX_LOG_MEAN)


class LogLoss(Loss):
    # Where the hessian vanishes, Newton's step overshoots without bound. This is LogitBoost's cap.
    largest_step = 4.0

    def __init__(self, data: Data, alpha: float = 0.5) -> None:
        super().__init__(data)
        self.link = log_odds_link(data.n_classes)
        self._padded = np.ones(-(-data.n_rows // _FACTORS_PER_LOG) * _FACTORS_PER_LOG)
        self._true_probabilities = self._padded[: data.n_rows]  # of each row's own class

    def initial_scores(self) -> Floats:
        shares = np.bincount(self.y.astype(int), self.weight, self.n_classes) / self.total
        logs = np.log(np.maximum(shares, _MIN_PROBABILITY))
        initial_scores: Floats = logs if self.width > 1 else logs[1:] - logs[0]
        return initial_scores

    def evaluate(self, scores: Floats) -> float:
        # numpy's exp and log are vectorised and numba's are not, so kernels do only the rest.
        if self.width == 1:
            with np.errstate(over="ignore"):  # the kernel caps the odds
                np.exp(scores, out=self.negative_gradient)
        else:
            shifted = np.subtract(scores, scores.max(axis=0), out=self.negative_gradient)
            np.exp(shifted, out=shifted)
        fill_gradients = _logistic_gradients if self.width == 1 else _softmax_gradients
        fill_gradients(
            self.negative_gradient, self.hessian, self.y, self.weight, self._true_probabilities
        )
        return -self._mean_log()

    def _mean_log(self) -> float:
        if self.has_weights:
            return self._mean(np.log(self._true_probabilities, out=self._true_probabilities))
        # One logarithm serves a product of a few probabilities, which cannot underflow.
        products = self._padded.reshape(_FACTORS_PER_LOG, -1).prod(axis=0)
        return float(np.log(products).sum()) / len(self._true_probabilities)


class Exponential(LogLoss):
    """AdaBoost's loss. Scores stay whole log-odds, so the loss takes half of them."""

    def evaluate(self, scores: Floats) -> float:
        signs = self.y - 0.5
        losses = np.exp(np.minimum(-signs * scores[0], _MAX_EXPONENT))
        self.negative_gradient[0] = signs * losses * self.weight
        self.hessian[0] = losses * self.weight / 4
        return self._mean(losses)


def weighted_quantile(values: Floats, weight: Floats, share: float) -> float:
    """The smallest value that has this share of the weight at or below it."""
    equal = weight.min() == weight.max()  # then a partition does, and is quicker than a sort
    return float(
        np.quantile(values, share, method="inverted_cdf", weights=None if equal else weight)
    )


@kernel
def _squared_error_gradients(
    scores: Floats, y: Floats, weight: Floats, negative_gradient: Floats
) -> float:
    return _residuals_and_loss(scores, y, weight, negative_gradient)


@reordered
def _residuals_and_loss(
    scores: Floats, y: Floats, weight: Floats, negative_gradient: Floats
) -> float:
    total = 0.0
    for row in range(len(y)):
        residual = y[row] - scores[row]
        negative_gradient[row] = weight[row] * residual
        total += negative_gradient[row] * residual
    return total


@kernel
def _logistic_gradients(
    negative_gradient: Floats,
    hessian: Floats,
    y: Floats,
    weight: Floats,
    true_probabilities: Floats,
) -> None:
    """`negative_gradient` on entry holds the odds of the second class."""
    for row in range(len(y)):
        odds = min(max(negative_gradient[0, row], 1 / _MAX_ODDS), _MAX_ODDS)
        first = 1 / (1 + odds)
        second = odds * first
        negative_gradient[0, row] = weight[row] * (first if y[row] else -second)
        hessian[0, row] = weight[row] * first * second
        true_probabilities[row] = max(second if y[row] else first, _MIN_PROBABILITY)


@kernel
def _softmax_gradients(
    negative_gradient: Floats,
    hessian: Floats,
    y: Floats,
    weight: Floats,
    true_probabilities: Floats,
) -> None:
    """`negative_gradient` on entry holds each class's exponentiated score."""
    n_classes = len(negative_gradient)
    totals = hessian[-1]  # each is read before the last class's hessian overwrites it
    # Moving all classes at once goes further than each one's own step allows for (Friedman 2001).
    damping = n_classes / (n_classes - 1)
    for row in range(len(y)):
        totals[row] = 0.0
    for label in range(n_classes):
        for row in range(len(y)):
            totals[row] += negative_gradient[label, row]
    for row in range(len(y)):
        totals[row] = 1 / totals[row]
        true_probabilities[row] = max(
            negative_gradient[int(y[row]), row] * totals[row], _MIN_PROBABILITY
        )
    for label in range(n_classes):
        for row in range(len(y)):
            probability = negative_gradient[label, row] * totals[row]
            negative_gradient[label, row] = weight[row] * ((y[row] == label) - probability)
            hessian[label, row] = weight[row] * probability * (1 - probability) * damping


@kernel
def _weighted_sum(values: Floats, weight: Floats) -> float:
    return _dot(values, weight)


@reordered
def _dot(first: Floats, second: Floats) -> float:
    """Unlike BLAS, it wakes no threads, whose number would change the last bits."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total
