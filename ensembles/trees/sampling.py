"""Random numbers inside kernels, by SplitMix64, whose whole state is one counter."""

from typing import Any

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.decorators import helper, kernel, signed, unsigned
from ensembles.jit.intrinsics import prevent_unrolling

_MARKED_COLUMNS = 63
_BLOCK_DRAWS = 1024
_MULTIPLIER = 0xF1357AEA2E62A9C5  # of a generator that is quicker, and good for a few draws


@helper
def _bits_at(counter: int) -> Any:
    bits = unsigned(counter) * unsigned(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return bits ^ (bits >> unsigned(31))


@helper
def uniform_at(counter: int) -> float:
    """The random number in [0, 1) for this value of the counter."""
    return float(signed(_bits_at(counter) >> unsigned(11))) * 2.0**-53


@helper
def uniform(state: Record) -> float:
    state.random += 1
    return uniform_at(state.random)


@helper
def random_below(state: Record, limit: int) -> int:
    """A random integer in [0, limit), where `limit` is at most 2^31."""
    state.random += 1
    return int(signed(_bits_at(state.random) >> unsigned(32)) * limit >> 32)


@helper
def column_bit(column: int) -> int:
    """A column's bit in a node's `constant_columns`, or 0 if it is past the first 63."""
    return 1 << column if column < _MARKED_COLUMNS else 0


@helper
def draw_column(turn: int, column_order: Array, params: Record, state: Record) -> int:
    """The next column that a node tries. None is repeated until all have been tried."""
    place = unsigned(turn if turn < len(column_order) else turn % len(column_order))
    if params.shuffle:
        other = place + unsigned(random_below(state, len(column_order) - signed(place)))
        column_order[place], column_order[other] = column_order[other], column_order[place]
    return int(column_order[place])


@helper
def shuffle_part(values: Array, start: int, stop: int, state: Record) -> None:
    """Fill `values[start:stop]` with random ones of `values[start:]`, by swapping."""
    state.random += 1
    bits = _bits_at(state.random) | unsigned(1)
    for place in range(start, stop):
        prevent_unrolling()
        other = unsigned(place + (signed(bits >> unsigned(32)) * (len(values) - place) >> 32))
        values[unsigned(place)], values[other] = values[other], values[unsigned(place)]
        bits *= unsigned(_MULTIPLIER)


def bootstrap(weight: Floats, n_draws: int, seed: int) -> tuple[Array, Floats]:
    """How often each row is drawn, with replacement, and its weight times that count.

    There are no more draws than rows, so a byte holds any count that will ever occur.
    """
    times_drawn, drawn_weight = np.zeros(len(weight), np.uint8), np.empty(len(weight))
    _draw_rows(weight, n_draws, seed, times_drawn, drawn_weight)
    return times_drawn, drawn_weight


@kernel
def _draw_rows(
    weight: Floats, n_draws: int, seed: int, times_drawn: Array, drawn_weight: Floats
) -> None:
    # Working out a block of draws before counting them lets the first step use vectors.
    for start in range(0, n_draws, _BLOCK_DRAWS):
        block = drawn_weight[: min(_BLOCK_DRAWS, n_draws - start)].view(np.int64)
        for i in range(len(block)):
            block[i] = int(uniform_at(seed - start - i) * len(weight))
        for row in block:
            times_drawn[unsigned(row)] += 1
    for row in range(len(weight)):
        drawn_weight[row] = weight[row] * times_drawn[row]


def draw_subsample(n_rows: int, share: float, seed: int) -> Floats:
    """1 for each row with probability `share`, and for at least one row. The others get 0."""
    is_drawn = np.empty(n_rows)
    _mark_subsample(share, seed, is_drawn)
    return is_drawn


@kernel
def _mark_subsample(share: float, seed: int, is_drawn: Floats) -> None:
    count = 0
    for row in range(len(is_drawn)):  # below `seed`, since a tree's own draws count up from it
        is_drawn[row] = drawn = uniform_at(seed - row) < share
        count += drawn
    if not count:
        is_drawn[int(uniform_at(seed) * len(is_drawn))] = 1.0
