"""What a regression model estimates, which decides the metrics that suit it."""

from typing import NamedTuple


class Objective(NamedTuple):
    """By default the mean of the target, measured by the squared error."""

    quantile: float | None = None  # this quantile of the target, measured by the pinball loss


MEAN = Objective()
