"""What a regression model estimates, which decides the loss and the metrics that suit it."""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Floats


class Objective(NamedTuple):
    """By default the mean of the target, measured by the squared error."""

    quantile: float | None = None  # this quantile of the target, measured by the pinball loss
    power: float | None = None  # the mean, measured by the Tweedie deviance of this power


MEAN = Objective()


class TweedieDeviance:
    """The deviance of targets whose variance is proportional to mean ** power.

    A power of 1 is Poisson's and 2 is the gamma's. Those between suit amounts that are often 0.
    """

    def __init__(self, y: Floats, power: float) -> None:
        self._y, self._power = y, power
        is_positive = y > 0
        self.at_best = is_positive * self._likelihood(np.log(np.where(is_positive, y, 1)))[0]

    @staticmethod
    def accepts(y: Floats, power: float) -> bool:
        return bool(y.min() > 0 if power == 2 else y.min() >= 0)

    def evaluate(self, log_mean: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's deviance, and its terms y * mean ** (1 - power) and mean ** (2 - power)."""
        loss, observed, expected = self._likelihood(log_mean)
        return 2 * (loss - self.at_best), observed, expected

    def _likelihood(self, log_mean: Floats) -> tuple[Floats, Floats, Floats]:
        """The negative log-likelihood up to a constant, and the same two terms."""
        y, power = self._y, self._power
        if power == 1:
            mean = np.exp(log_mean)
            return mean - y * log_mean, y, mean
        observed, expected = y * np.exp((1 - power) * log_mean), np.exp((2 - power) * log_mean)
        rising = log_mean if power == 2 else expected / (2 - power)
        return rising + observed / (power - 1), observed, expected


def exposure_weights(exposure: Floats, power: float) -> Floats:
    """The row weights that make the deviance of totals that of rates, weighted by exposure.

    A total is a sum over its exposure, so its variance grows in proportion. Without these weights
    a claim in a short period would count too much, and the predicted total would be too high.
    """
    weights: Floats = exposure ** (power - 1)
    return weights / float(weights.mean())
