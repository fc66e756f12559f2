"""Random draws inside kernels, by SplitMix64: its whole state is one counter."""

import numpy as np

from ensembles.arrays import Floats, Record
from ensembles.compiled import helper, kernel


@helper
def uniform_at(counter: int) -> float:
    """The number in [0, 1) that belongs to a counter."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@helper
def uniform(state: Record) -> float:
    state.random += 1
    return uniform_at(state.random)


@helper
def below(state: Record, limit: int) -> int:
    return int(uniform(state) * limit)


def bootstrap_weights(weight: Floats, n_draws: int, seed: int) -> Floats:
    """Each row's weight times how often it comes up in so many draws with replacement."""
    drawn = np.zeros(len(weight))
    _draw_rows(drawn, weight, n_draws, seed)
    return drawn


@kernel
def _draw_rows(drawn: Floats, weight: Floats, n_draws: int, seed: int) -> None:
    for draw in range(n_draws):
        drawn[np.uint64(int(uniform_at(seed - draw) * len(drawn)))] += 1
    for row in range(len(drawn)):
        drawn[row] *= weight[row]
