"""Cells to bin codes, in the same way for training and for scoring."""

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.compiled import helper, kernel
from ensembles.intrinsics import count_bits, prefetch
from ensembles.lanes import Lanes, as_bits, load, load_apart
from ensembles.model.nodes import MISSING_CODE, Coding

_TILE_ROWS = 256  # of a wide table, whose cache lines serve several columns in turn
_CELLS_AHEAD = 16


def encode(X: Floats, coding: Coding, columns: Array | None = None) -> Array:
    """The codes of a matrix as uint16 [column, row]. Those not in `columns` are all missing."""
    n_rows, n_columns = X.shape
    codes = np.zeros((n_columns, n_rows), np.uint16)
    # One flat, read-only form of every layout keeps the kernel to one compiled version.
    cells = X.ravel() if X.flags.c_contiguous else X.T.ravel()
    cells.flags.writeable = False
    row_step, column_step = (n_columns, 1) if X.flags.c_contiguous else (1, n_rows)
    wanted = np.arange(n_columns) if columns is None else columns
    _encode(cells, row_step, column_step, coding.edges, coding.n_levels, wanted, codes)
    return codes


@kernel
def _encode(
    cells: Floats,
    row_step: int,
    column_step: int,
    edges: Floats,
    n_levels: Array,
    columns: Array,
    codes: Array,
) -> None:
    for start in range(0, codes.shape[1], _TILE_ROWS):
        for column in columns:
            first, own = start * row_step + column * column_step, codes[column, start:][:_TILE_ROWS]
            if n_levels[column]:
                for row in range(len(own)):
                    level = cells[np.uint64(first + row * row_step)]
                    known = 0 <= level < n_levels[column] and level == np.floor(level)
                    own[row] = int(level) + 1 if known else MISSING_CODE
            else:
                own_edges = edges[column]
                signposts = _signposts(own_edges)
                for row in range(len(own)):
                    at = first + row * row_step
                    prefetch(cells, at + _CELLS_AHEAD)
                    value = cells[np.uint64(at)]
                    own[row] = (_search(own_edges, signposts, value) + 1) * (value == value)


@helper
def edges_below(edges: Floats, value: float) -> int:
    return _search(edges, _signposts(edges), value)


@helper
def _signposts(edges: Floats) -> tuple[Lanes, Lanes]:
    """Every sixteenth edge. There are fifteen, so the two vectors share the middle one."""
    return load_apart(edges, 15, 16), load_apart(edges, 127, 16)


@helper
def _search(edges: Floats, signposts: tuple[Lanes, Lanes], value: float) -> int:
    """Two steps that each compare fifteen edges at once, where a binary search would take eight."""
    start = 16 * _count_below(signposts[0], signposts[1], value)
    return start + _count_below(load(edges, start), load(edges, start + 7), value)


@helper
def _count_below(lower: Lanes, upper: Lanes, value: float) -> int:
    return int(count_bits(as_bits(lower < value) | as_bits(upper < value) << 7))
