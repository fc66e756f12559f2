"""Making row weights count in an ensemble of full trees.

A full tree gives every row of its sample a pure leaf, whatever the row's weight, so weights must
decide which rows are in the sample. Rejection sampling does that (Zadrozny, Langford and Abe 2003):
a row whose weight w is under a threshold t stays in a member's sample with probability w / t, and
then weighs t. Its expected weight is unchanged.

Drawing rows in proportion to their weights would instead put the heavy rows in every sample, and
leave them with no out-of-bag prediction. A rejected row does not count as out of
bag: light rows would be predicted by more members than heavy ones, which biases the ROC curve.
"""

from typing import NamedTuple, Self

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Data

_OUTLIER_SHARE = 0.005  # of the rows; so few large weights do not raise the threshold
_MEAN_WEIGHT_FACTOR = 1.5  # evenly spread weights end at this times their weighted mean
_MIN_KEPT_ROWS = 100
_MIN_KEPT_SHARES = 0.02, 0.25  # of the rows, in a large table and in a small one


class Thinning(NamedTuple):
    keep_probability: Floats  # [row]
    share_kept: float

    @classmethod
    def at(cls, threshold: float, data: Data) -> Self:
        """`threshold` is a share of the total weight."""
        probability = np.minimum(data.weight / (data.weight.sum() * threshold), 1)
        return cls(probability, float(probability.mean()))

    def apply(self, weight: Floats, seed: int) -> Floats:
        """A sample's weights with 0 for the rejected rows, unless that would leave no row."""
        is_kept = np.random.default_rng(seed).random(len(weight)) < self.keep_probability
        thinned: Floats = np.divide(weight, self.keep_probability, 0 * weight, where=is_kept)
        return thinned if thinned.any() else weight


def thinning_threshold(data: Data) -> float | None:
    """The threshold as a share of the total weight, or None where no row would be rejected.

    The largest weight would make the weights count in full, but a long tail of weights would then
    leave few rows. So it stops short of the tail, though never below any class's mean weight.
    """
    if not np.ptp(data.weight):
        return None
    ascending = np.sort(data.weight)
    clipped = np.minimum(ascending, ascending[int((1 - _OUTLIER_SHARE) * (data.n_rows - 1))])
    threshold = min(clipped[-1], _MEAN_WEIGHT_FACTOR * np.average(clipped, weights=clipped))
    if data.n_classes:
        class_means = np.bincount(data.y, data.weight) / np.bincount(data.y).clip(1)
        threshold = max(threshold, class_means.max())
    threshold = min(threshold, _highest_threshold(ascending))
    return float(threshold / data.weight.sum()) if threshold > ascending[0] * (1 + 1e-9) else None


def _highest_threshold(ascending: Floats) -> float:
    """The highest threshold that is expected to keep enough rows to learn from."""
    n_rows = len(ascending)
    n_wanted = n_rows * np.clip(_MIN_KEPT_ROWS / n_rows, *_MIN_KEPT_SHARES)
    # Were the threshold just above a row's weight, it would keep total / threshold + n_heavier.
    totals, n_heavier = ascending.cumsum(), np.arange(n_rows)[::-1]
    last = np.flatnonzero(totals / ascending + n_heavier >= n_wanted)[-1]
    return float(totals[last] / max(n_wanted - n_heavier[last], 1e-9))
