"""The features that push a row hardest toward one answer."""

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.explaining.explain import Explanation


def rank_reasons(
    explanation: Explanation, positive_class: int | None, top: int
) -> tuple[Ints, Floats]:
    """Each row's `top` features and their contributions, both as [row, rank].

    They are ranked by their push toward the positive class, else toward the predicted class, or
    from the base value toward the predicted value. Those that push the other way come last.
    """
    scores = explanation.scores
    output = scores.argmax(axis=1) if positive_class is None else positive_class
    contributions = explanation.contributions[np.arange(len(scores)), output]
    pushes = contributions
    if scores.shape[1] == 1:
        pushes = np.where(scores < explanation.base_values, -contributions, contributions)
    features = np.argsort(-pushes, axis=1, kind="stable")[:, :top]
    return features, np.take_along_axis(contributions, features, axis=1)
