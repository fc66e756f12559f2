"""How much better the model of every row may be than the models that validation tested."""

import math

import numpy as np

from ensembles.data import Data
from ensembles.evaluation.metrics import Scored, loss
from ensembles.evaluation.validation import Estimate

_OUT_OF_BAG_GAIN = 0.1  # from nearly three times as many members


def most_refit_gain(estimate: Estimate, data: Data) -> float:
    """The share by which its errors may be lower.

    At best, a log loss or a squared error is inversely proportional to the number of rows. It
    falls far less where most of it is noise.
    """
    if estimate.source == "training":
        return 0.0
    gain = _OUT_OF_BAG_GAIN
    if estimate.source != "out_of_bag":
        tested_share = len(estimate.rows) / max(len(estimate.fold_models), 1) / data.n_rows
        gain = tested_share if data.n_classes else 1 - math.sqrt(1 - tested_share)
    return gain * _explained_share(estimate.scored(data)) ** 2


def _explained_share(scored: Scored) -> float:
    """How far the model's loss lies below a constant's."""
    if scored.is_regression:
        constant = np.array([scored.mean(scored.y)])
    else:
        totals = np.bincount(scored.y, scored.weight, scored.predictions.shape[1])
        constant = totals / totals.sum()
    constants = np.broadcast_to(constant, scored.predictions.shape)
    baseline = loss(scored._replace(predictions=constants))
    return max(1 - loss(scored) / baseline, 0.0) if baseline else 0.0
