"""Values to bin codes, in the same way for training and for scoring."""

from typing import Any

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.jit.decorators import helper, kernel, unsigned
from ensembles.jit.intrinsics import count_bits, prefetch
from ensembles.jit.simd import VECTOR_WIDTH, Vector, as_bits, load, load_strided
from ensembles.model.nodes import MISSING_CODE, Binning

BINNED_ROWS = 256  # at a time, so that their cache lines serve several columns in turn
_PREFETCH_DISTANCE = 16


def bin_matrix(X: Floats, binning: Binning) -> Array:
    """The codes of a matrix as uint16 [column, row]."""
    codes = np.empty(X.shape[::-1], np.uint16)
    bin_columns(*flat_values(X), np.arange(len(codes)), *binning, codes)
    return codes


def flat_values(X: Floats) -> tuple[Floats, int, int]:
    """The values, and the steps to the next row and the next column.

    One flat, read-only form of every layout keeps a kernel to one compiled version.
    """
    is_by_row = X.flags.c_contiguous
    values = X.ravel() if is_by_row else X.T.ravel()
    values.setflags(write=False)
    return (values, X.shape[1], 1) if is_by_row else (values, 1, len(X))


@kernel
def bin_columns(
    values: Floats,
    step: int,
    column_step: int,
    columns: Ints,
    edges: Floats,
    n_levels: Ints,
    codes: Array,
) -> None:
    """Fill in the codes of some `columns`. `edges` and `n_levels` are those of these columns."""
    for start in range(0, codes.shape[1], BINNED_ROWS):
        for at, column in enumerate(columns):
            first, own = start * step + column * column_step, codes[column, start:][:BINNED_ROWS]
            own_edges = edges[at]
            if n_levels[at]:
                for row in range(len(own)):
                    own[row] = level_code(_value_at(values, first + row * step), n_levels[at])
            elif own_edges[VECTOR_WIDTH] == np.inf:
                # A model splits most columns of a wide table at only a few thresholds.
                first_edges = load(own_edges, 0)
                for row in range(len(own)):
                    value = _value_at(values, first + row * step)
                    own[row] = (count_bits(as_bits(first_edges < value)) + 1) * (value == value)
            else:
                pivots = _pivots(own_edges)
                for row in range(len(own)):
                    value = _value_at(values, first + row * step)
                    own[row] = (_search(own_edges, pivots, value) + 1) * (value == value)


@helper
def level_code(level: float, n_levels: int) -> int:
    is_known = 0 <= level < n_levels and level == np.floor(level)
    return int(level) + 1 if is_known else MISSING_CODE


@helper
def _value_at(values: Floats, at: int) -> Any:
    prefetch(values, at + _PREFETCH_DISTANCE)
    return values[unsigned(at)]


@helper
def edges_below(edges: Floats, value: float) -> int:
    return _search(edges, _pivots(edges), value)


@helper
def _pivots(edges: Floats) -> tuple[Vector, Vector]:
    """Every sixteenth edge. There are fifteen, so the two vectors share the middle one."""
    return load_strided(edges, 15, 16), load_strided(edges, 127, 16)


@helper
def _search(edges: Floats, pivots: tuple[Vector, Vector], value: float) -> int:
    """Two steps that each compare fifteen edges at once, where a binary search would take eight."""
    return refine(edges, _count_below(pivots[0], pivots[1], value), value)


@helper
def refine(edges: Floats, n_pivots_below: int, value: float) -> int:
    """The edges below a value, given how many of every sixteenth edge are below it."""
    start = 16 * n_pivots_below
    return start + _count_below(load(edges, start), load(edges, start + 7), value)


@helper
def _count_below(lower: Vector, upper: Vector, value: float) -> int:
    return int(count_bits(as_bits(lower < value) | as_bits(upper < value) << 7))
