"""The log loss of a whole bagged model, from out-of-bag votes that use only some of its members.

A share of 37 votes is much noisier than one of 100, and with many classes the log loss shows it.
The loss falls by some factor from the first half of the members to all of them. It falls on, more
slowly, from a row's out-of-bag members to the whole model (as in Richardson's extrapolation).
"""

import numpy as np

from ensembles.data import Data
from ensembles.evaluation.metrics import Scored, loss
from ensembles.model.base import Model
from ensembles.model.calibration import ProbabilityMap
from ensembles.model.ensemble import Ensemble

# With 1, the excess loss would be inversely proportional to the members. It is found a little less.
_DAMPING = 0.85


def whole_model_factor(model: Model, data: Data, probability_map: ProbabilityMap) -> float:
    """What the out-of-bag log loss is multiplied by, which is at most 1."""
    votes = model.out_of_bag if isinstance(model, Ensemble) else None
    if votes is None or votes.first_half is None:
        return 1.0
    if not (rows := ~np.isnan(votes.first_half[:, 0])).any():
        return 1.0
    of_half, of_all = (
        loss(Scored(data.y[rows], probability_map.apply(shares[rows]), data.weight[rows]))
        for shares in (votes.first_half, votes.predictions)
    )
    in_bag_share = np.mean(votes.votes < 0)
    return float(min(of_all / of_half, 1.0) ** (_DAMPING * in_bag_share))
