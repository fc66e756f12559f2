"""Statistics of a vote: margins, strength, correlation, and the error of independent members."""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.evaluation.metrics import Scored


class Strength(NamedTuple):
    """Breiman's (2001) measures. The bound on the error needs a positive strength."""

    strength: float
    correlation: float | None
    bound: float | None


def margins(scored: Scored) -> Floats:
    """Each row's share of the vote for its true class, less the largest for any other."""
    runner_up: Floats = scored.predictions[np.arange(len(scored.y)), _best_wrong_classes(scored)]
    return scored.of_true_class() - runner_up


def forest_strength(out_of_bag: Scored, sample: Scored, votes: Array) -> Strength:
    """From the forest's out-of-bag vote shares, and each tree's `votes` for a sample of those rows.

    `votes` is [tree, row] and holds a class, or -1 where the tree has seen the row. The mean
    correlation is the margins' variance over the squared mean deviation of the trees' own margins.
    """
    margin = margins(out_of_bag)
    strength = out_of_bag.mean(margin)
    oob_weight = (votes >= 0) @ sample.weight
    right = ((votes == sample.y) @ sample.weight)[oob_weight > 0] / oob_weight[oob_weight > 0]
    runner_up = ((votes == _best_wrong_classes(sample)) @ sample.weight)[
        oob_weight > 0
    ] / oob_weight[oob_weight > 0]
    deviations = np.sqrt(np.maximum(right + runner_up - (right - runner_up) ** 2, 0))
    if not deviations.any():
        return Strength(strength, None, None)
    # Few trees add sampling noise to the variance, which could carry the ratio past 1.
    correlation = min(
        out_of_bag.mean((margin - strength) ** 2) / float(deviations.mean()) ** 2, 1.0
    )
    bound = correlation * (1 - strength**2) / strength**2 if strength > 0 else None
    return Strength(strength, correlation, bound)


def independent_error(n_members: int, member_error: float) -> float:
    """How often a majority of independent members is wrong. A tie is wrong half of the time."""
    if member_error <= 0 or member_error >= 1:
        return float(member_error >= 1)
    # The binomial tail by hand, as importing SciPy for it would add 0.2 s to every worker's start.
    wrong = np.arange(n_members + 1)
    log_factorials = np.cumsum(np.log(np.maximum(wrong, 1)))
    log_ways = log_factorials[-1] - log_factorials - log_factorials[::-1]
    probabilities = np.exp(
        log_ways + wrong * np.log(member_error) + wrong[::-1] * np.log1p(-member_error)
    )
    return min(float(probabilities @ np.heaviside(2 * wrong - n_members, 0.5)), 1.0)


def _best_wrong_classes(scored: Scored) -> Ints:
    """Each row's most probable wrong class."""
    if scored.predictions.shape[1] == 2:
        return 1 - scored.y
    others = scored.predictions.copy()
    others[np.arange(len(others)), scored.y] = -np.inf
    labels: Ints = others.argmax(axis=1)
    return labels
