"""Softening probabilities that unseen rows show to be too sure.

Deep boosted trees fit noise perfectly, so their training rows cannot say how far to trust them.
"""

from dataclasses import replace

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.evaluation.estimates import Estimate
from ensembles.evaluation.metrics import Scored, loss
from ensembles.folds import sample_rows
from ensembles.model.links import softmax

_FACTORS = (0.8, 0.65, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1)
_LEAST_GAIN = 0.05  # of the log loss; less may be the luck of the rows
_FITTED_CELLS = 200_000


def calibrate(estimate: Estimate, data: Data) -> tuple[float, Estimate]:
    """The best factor on the scores, and the estimate under it.

    Each half of the estimate's rows is softened by the factor that the other half chose.
    """
    scored = estimate.scored(data)
    if (factor := _best_factor(scored)) == 1:
        return factor, estimate
    is_odd = np.unique(estimate.units(data), return_inverse=True)[1] % 2 == 1
    if not is_odd.any():
        return 1.0, estimate
    predictions = np.empty_like(scored.predictions)
    for half in (is_odd, ~is_odd):
        predictions[half] = _softened(scored.predictions[half], _best_factor(scored.take(~half)))
    return factor, replace(estimate, predictions=predictions)


def _best_factor(scored: Scored) -> float:
    n_rows, n_classes = scored.predictions.shape
    scored = scored.take(sample_rows(n_rows, _FITTED_CELLS // n_classes))
    losses = {
        factor: loss(scored._replace(predictions=_softened(scored.predictions, factor)))
        for factor in _FACTORS
    }
    best = min(losses, key=losses.__getitem__)
    return best if losses[best] < (1 - _LEAST_GAIN) * loss(scored) else 1.0


def _softened(probabilities: Floats, factor: float) -> Floats:
    return softmax(factor * np.log(np.maximum(probabilities, np.finfo(float).tiny)))
