"""A weighted mean of trials, chosen by their predictions on unseen rows (Caruana et al. 2004)."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.evaluation.metrics import Scored, surprise

STEPS = 20
MOST_MEMBERS = 5
LEAST_GAIN = 0.002  # of the loss; for less, one model is simpler and quicker to serve
BLOCKS = 5


class Trials(NamedTuple):
    """All that a blend's loss needs: each trial's residuals, or its probabilities of the truth."""

    answers: Floats  # [trial, row]
    weight: Floats  # [row]
    is_regression: bool
    seconds: Floats  # [trial]: to train it on every row

    @classmethod
    def of(cls, trials: Sequence[Scored], seconds: Sequence[float]) -> Self:
        is_regression = trials[0].is_regression
        answers = np.array([t.residuals() if is_regression else t.of_true_class() for t in trials])
        if is_regression:
            answers /= np.abs(answers).max() or 1.0  # keeps their squares finite
        return cls(answers, trials[0].weight, is_regression, np.array(seconds))

    def losses(self, answers: Floats) -> Floats:
        losses: Floats = (answers**2 if self.is_regression else surprise(answers)) @ self.weight
        return losses


def blend(trials: Trials, seconds: float) -> Floats:
    """Weights that sum to 1, for trials that can all be trained within `seconds`.

    Each step adds the trial, new or not, that lowers the loss most. The first trial is always
    allowed, so that there is an answer.
    """
    counts = np.zeros(len(trials.answers))
    total = np.zeros(trials.answers.shape[1])
    steps = []
    for step in range(1, STEPS + 1):
        is_member = counts > 0
        fits = trials.seconds + trials.seconds[is_member].sum() <= seconds
        allowed = is_member | (fits & (is_member.sum() < MOST_MEMBERS))
        losses = trials.losses((total + trials.answers) / step)
        best = np.where(allowed, losses, np.inf).argmin()
        counts[best] += 1
        total += trials.answers[best]
        steps.append((losses[best], counts / step))
    (single_loss, single), (least_loss, weights) = steps[0], min(steps, key=lambda step: step[0])
    return weights if least_loss < (1 - LEAST_GAIN) * single_loss else single


def unbiased_weights(trials: Trials, seconds: float, units: Ints) -> Floats:
    """For each row, the weights [trial, row] of a blend that was chosen without it or its group.

    The best of many trials looks better than it is on the rows that chose it. Scoring each block
    of rows by what the other blocks chose measures the choosing too.
    """
    blocks = np.unique(units, return_inverse=True)[1] % BLOCKS
    weights = np.empty(trials.answers.shape)
    for block in np.unique(blocks):
        others = trials._replace(weight=trials.weight * (blocks != block))
        weights[:, blocks == block] = blend(others, seconds)[:, None]
    return weights
