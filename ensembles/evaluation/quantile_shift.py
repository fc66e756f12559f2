"""Moving a quantile model by a constant, so that its share of unseen rows lies below it.

Boosting fits the quantile of its training rows' errors, which are smaller than those of new rows.
Left alone, a 99% quantile of a strong signal may lie above only 89% of them.
"""

from dataclasses import replace

import numpy as np

from ensembles.data import Data
from ensembles.evaluation.validation import Estimate
from ensembles.methods.shared.losses import weighted_quantile
from ensembles.model.base import Model
from ensembles.model.ensemble import Ensemble
from ensembles.model.vote import Vote

_STANDARD_ERRORS = 2  # a smaller gap between the coverage and the quantile may be chance


def shift_quantile(model: Model, estimate: Estimate, data: Data, quantile: float) -> Estimate:
    """Shift the model in place if its coverage is clearly off, and give the estimate after that."""
    scored = estimate.scored(data)
    shares = scored.weight / scored.weight.sum()
    standard_error = np.sqrt(quantile * (1 - quantile) * np.square(shares).sum())
    is_off = (
        abs(scored.mean(scored.residuals() >= 0) - quantile) > _STANDARD_ERRORS * standard_error
    )
    boosted = _boosted_parts(model)
    if estimate.source == "training" or not (is_off and boosted):
        return estimate
    # With `time`, each window has its say, so that one unusual period does not set the shift.
    sizes = [len(rows) for _, rows in estimate.fold_models] if data.time is not None else []
    windows = map(scored.take, np.split(np.arange(len(scored.y)), np.cumsum(sizes, dtype=int)[:-1]))
    shift = np.median(
        [weighted_quantile(-one.residuals(), one.weight, quantile) for one in windows]
    )
    for part in boosted:
        part.base, part.fitted = part.base + shift, None
    model.fitted = None
    return replace(estimate, predictions=estimate.predictions + shift)


def _boosted_parts(model: Model) -> list[Ensemble]:
    """The boosted models whose mean this is, or none if it has other members."""
    members = model.members if isinstance(model, Vote) else (model,)
    boosted = [one for one in members if isinstance(one, Ensemble) and one.aggregation == "sum"]
    return boosted if len(boosted) == len(members) else []
