"""Cells to bin codes, in the same way for training and for scoring."""

from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, kernel, unsigned
from ensembles.jit.intrinsics import count_bits, prefetch
from ensembles.jit.simd import VECTOR_WIDTH, Vector, as_bits, load, load_strided
from ensembles.model.nodes import CATEGORY, MAX_BINS, MISSING_CODE, Binning

_TILE_ROWS = 256  # of a wide table, whose cache lines serve several columns in turn
_CELLS_AHEAD = 16


class UsedEdges(NamedTuple):
    """The columns that some trees split, and for those with few cuts, which cuts they are.

    Codes between the same two cuts go the same way broadcast, so the lowest may stand for all.
    Most columns of a wide table are cut only a few times, and one comparison then finds it.
    """

    columns: Array  # int64
    edges: Floats  # [of those columns, VECTOR_WIDTH]: the edges of its cuts, padded with infinity
    codes: (
        Array  # uint16 [the same, VECTOR_WIDTH + 1]: by the edges below a value; 0 if cuts are more
    )


def find_used_edges(nodes: Array, binning: Binning) -> UsedEdges:
    is_cut = np.zeros((len(binning.edges), MAX_BINS + 1), np.bool_)
    _mark_cuts(nodes, is_cut)
    used = _all_of(np.flatnonzero(is_cut.any(axis=1)))
    _list_few(is_cut, binning.edges, *used)
    return used


def _all_of(columns: Array) -> UsedEdges:
    count = len(columns)
    return UsedEdges(
        columns,
        np.full((count, VECTOR_WIDTH), np.inf),
        np.zeros((count, VECTOR_WIDTH + 1), np.uint16),
    )


@kernel
def _mark_cuts(nodes: Array, is_cut: Array) -> None:
    for node in nodes:
        is_cut[node.column, node.threshold_bin] |= node.kind <= CATEGORY


@kernel
def _list_few(
    is_cut: Array, all_edges: Floats, columns: Array, edges: Floats, codes: Array
) -> None:
    for at, column in enumerate(columns):
        count = 0
        for cut in range(1, MAX_BINS + 1):
            if is_cut[column, cut] and count < VECTOR_WIDTH:
                edges[at, count], codes[at, count + 1] = all_edges[column, cut - 1], cut + 1
            count += is_cut[column, cut]
        codes[at, 0] = count <= VECTOR_WIDTH


def bin_matrix(X: Floats, binning: Binning, used: UsedEdges | None = None) -> Array:
    """The codes of a matrix as uint16 [column, row], exact only as far as `used` asks."""
    n_rows, n_columns = X.shape
    codes = np.zeros((n_columns, n_rows), np.uint16)
    # One flat, read-only form of every layout keeps the kernel to one compiled version.
    is_by_row = X.flags.c_contiguous
    cells = X.ravel() if is_by_row else X.T.ravel()
    cells.setflags(write=False)
    row_step, column_step = (n_columns, 1) if is_by_row else (1, n_rows)
    _bin_matrix(
        cells, row_step, column_step, *binning, *(used or _all_of(np.arange(n_columns))), codes
    )
    return codes


@kernel
def _bin_matrix(
    cells: Floats,
    step: int,
    column_step: int,
    edges: Floats,
    n_levels: Array,
    columns: Array,
    few_edges: Floats,
    few_codes: Array,
    codes: Array,
) -> None:
    for start in range(0, codes.shape[1], _TILE_ROWS):
        for at, column in enumerate(columns):
            first, own = start * step + column * column_step, codes[column, start:][:_TILE_ROWS]
            if n_levels[column]:
                for row in range(len(own)):
                    level = _cell(cells, first + row * step)
                    known = 0 <= level < n_levels[column] and level == np.floor(level)
                    own[row] = int(level) + 1 if known else MISSING_CODE
            elif few_codes[at, 0]:
                cuts, standing_for = load(few_edges, at * VECTOR_WIDTH), few_codes[at]
                for row in range(len(own)):
                    value = _cell(cells, first + row * step)
                    below = unsigned(count_bits(as_bits(cuts < value)))
                    own[row] = standing_for[below] * (value == value)
            else:
                own_edges = edges[column]
                signposts = _signposts(own_edges)
                for row in range(len(own)):
                    value = _cell(cells, first + row * step)
                    own[row] = (_search(own_edges, signposts, value) + 1) * (value == value)


@helper
def _cell(cells: Floats, at: int) -> Any:
    prefetch(cells, at + _CELLS_AHEAD)
    return cells[unsigned(at)]


@helper
def edges_below(edges: Floats, value: float) -> int:
    return _search(edges, _signposts(edges), value)


@helper
def _signposts(edges: Floats) -> tuple[Vector, Vector]:
    """Every sixteenth edge. There are fifteen, so the two vectors share the middle one."""
    return load_strided(edges, 15, 16), load_strided(edges, 127, 16)


@helper
def _search(edges: Floats, signposts: tuple[Vector, Vector], value: float) -> int:
    """Two steps that each compare fifteen edges at once, where a binary search would take eight."""
    start = 16 * _count_below(signposts[0], signposts[1], value)
    return start + _count_below(load(edges, start), load(edges, start + 7), value)


@helper
def _count_below(lower: Vector, upper: Vector, value: float) -> int:
    return int(count_bits(as_bits(lower < value) | as_bits(upper < value) << 7))
