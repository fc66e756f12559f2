"""Rows to bin codes by a model's own thresholds, so that a split compares small integers.

A column with up to 254 finite thresholds has codes that fit a byte, as all that we train do. A
*wide* column has more.
"""

from collections.abc import Sequence

import numpy as np

from ensembles.arrays import Array
from ensembles.model.binning import Binner
from ensembles.model.nodes import CATEGORY, MAX_BINS
from ensembles.model.trees import ZERO, Trees


class ThresholdBinner(Binner):
    """It bins only the columns that some tree splits."""

    def __init__(self, trees: Trees, zero_as_missing: Sequence[int] = ()) -> None:
        self._zero_as_missing = list(zero_as_missing)
        starts, counts = trees.threshold_starts, np.diff(trees.threshold_starts)
        is_used = counts > 0
        if len(trees.level_sets):
            is_used[trees.nodes["column"][trees.nodes["kind"] == CATEGORY]] = True
        super().__init__(trees.thresholds, starts, trees.n_levels, np.flatnonzero(is_used))
        self.is_wide = counts >= MAX_BINS  # [column]
        past_a_byte = starts[:-1][self.is_wide] + MAX_BINS - 1
        self.is_wide[self.is_wide.copy()] = trees.thresholds[past_a_byte] < np.inf

    def codes(self, X: Array, refuse_infinity: bool = False) -> Array:
        codes = super().codes(X, refuse_infinity)
        if columns := self._zero_as_missing:
            codes[columns] *= (np.abs(X[:, columns]) > ZERO).T
        return codes
