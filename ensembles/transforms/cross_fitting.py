"""Cross-fitting: a training row gets its column values from a fit that never saw its target.

A transform is fitted `N_FITS` times at once. The last fit learns from every row and is the one that
is stored. Each of the others leaves some rows out, and gives those their values.
"""

from typing import NamedTuple, Self

import numpy as np

from ensembles.arrays import Bools, Floats, Ints

N_FITS = 16  # the float32 lanes of one SIMD vector
N_BLOCKS = FULL_FIT = N_FITS - 1


class CrossFit(NamedTuple):
    block: Ints  # [row]
    learns: Bools  # [block, fit]: whether the fit learns from the block's rows
    fit_of: Ints  # [row]: the fit that gives the row its values

    @classmethod
    def plan(cls, n_rows: int, group: Ints | None, time: Floats | None, seed: int | None) -> Self:
        """No row's values come from its own group, and with `time` only from earlier rows.

        Where most groups span the whole time, no earlier row is of use, and only groups count.
        """
        units = np.arange(n_rows) if group is None else np.unique(group, return_inverse=True)[1]
        blocks, fits = np.ogrid[:N_BLOCKS, :N_FITS]
        if time is not None:
            block = np.searchsorted(np.sort(time), time) * N_BLOCKS // n_rows
            first_block = np.full(n_rows, N_BLOCKS)
            np.minimum.at(first_block, units, block)
            if 2 * np.count_nonzero(first_block[units]) >= n_rows:
                return cls(block, blocks < fits, first_block[units])
        block = (np.random.default_rng(seed).permutation(units.max() + 1) % N_BLOCKS)[units]
        return cls(block, blocks != fits, block)


class Targets(NamedTuple):
    """What a transform learns to predict: the value, a rate, or whether a row is of a class."""

    values: Floats  # [output, row]
    weight: Floats  # [row], with a mean of 1
    classes: tuple[int, ...]  # each output's class; empty in regression

    @property
    def means(self) -> Floats:
        means: Floats = (self.values * self.weight).mean(axis=1)
        return means
