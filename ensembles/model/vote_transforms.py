"""From a member's predictions to the terms that its ensemble adds up."""

from typing import Literal, TypeAlias

import numpy as np

from ensembles.arrays import Floats

VoteTransform: TypeAlias = Literal["value", "soft", "hard", "sign", "log_odds"]

# The log-odds of a pure leaf would be infinite.
MIN_PROBABILITY = 1e-4


def transform_votes(predictions: Floats, vote_transform: VoteTransform) -> Floats:
    """[row, output] to the terms [row, width] that add up. Two classes take one term.

    `value` and `soft` pass the prediction on, `hard` gives 1 to the likeliest class, `sign` does
    too but gives -1 or 1 for two classes, and `log_odds` gives logarithms centered on 0.
    """
    terms = predictions
    if vote_transform in ("hard", "sign"):
        terms = (predictions.argmax(axis=1)[:, None] == np.arange(terms.shape[1])).astype(float)
    elif vote_transform == "log_odds":
        terms = np.log(np.maximum(predictions, MIN_PROBABILITY))
        terms -= terms.mean(axis=1, keepdims=True)
    if terms.shape[1] != 2:
        return terms
    return terms[:, 1:] - (terms[:, :1] if vote_transform in ("sign", "log_odds") else 0.0)
