"""Values to bin codes, in the same way for training and for scoring.

A number's code is 1 + the edges of its column below it, or 0 if it is missing. The column's range
is cut into equal *intervals*, and a table gives the lowest code in each. A value's interval is
found by arithmetic, and a binary search among the few edges within it, often one step, does the
rest. Each step is a loop of its own over some rows of a column, so that the arithmetic vectorises.
"""

from typing import Any, Self

import numpy as np

from ensembles.arrays import Array, Floats, Ints, Record
from ensembles.jit.decorators import helper, kernel, signed, unsigned
from ensembles.jit.intrinsics import choose, count_bits, prefetch
from ensembles.jit.simd import Vector, as_bits, load, load_strided
from ensembles.model.nodes import MAX_BINS, MISSING_CODE, Binning

_INTEGER_FIELDS = "column", "n_levels", "first_edge", "first_interval", "n_intervals", "first_step"
_SEARCH = np.dtype([*((name, "i8") for name in _INTEGER_FIELDS), ("low", "f8"), ("scale", "f8")])
_INTERVALS_PER_EDGE = 4  # enough to part the quantiles of a normal distribution
_MAX_INTERVALS = 2**30
_FEW_EDGES = 2  # are all compared, with no table
_ROWS = 256  # at a time, so that their cache lines serve several columns in turn
_PREFETCH_DISTANCE = 16
_NO_SINGLES, _NO_DOUBLES = np.frombuffer(b"", np.float32), np.frombuffer(b"", np.float64)


class Binner:
    """Column c has `n_levels[c]`, or else the ascending `edges[starts[c] : starts[c + 1]]`."""

    def __init__(self, edges: Floats, starts: Ints, n_levels: Ints, columns: Ints) -> None:
        """Only `columns` are binned."""
        counts = np.diff(starts)[columns]
        self.code_type = np.uint16 if counts.max(initial=0) < 2**16 - 1 else np.uint32
        searches = np.zeros(len(columns), _SEARCH)
        searches["column"], searches["n_levels"] = columns, n_levels[columns]
        padded = np.full(2 * counts.sum() + (1 + _FEW_EDGES) * len(columns), np.inf)
        self._table = np.empty(_INTERVALS_PER_EDGE * counts.sum() + len(columns), self.code_type)
        self._edges = padded[: _plan_searches(edges, starts, searches, padded, self._table)].copy()
        self._searches = searches.view(np.int64)  # numba is slow to recognise records

    @classmethod
    def of(cls, binning: Binning) -> Self:
        bounds = np.arange(len(binning.edges) + 1)
        return cls(binning.edges.flatten(), bounds * MAX_BINS, binning.n_levels, bounds[:-1])

    @property
    def nbytes(self) -> int:
        return self._searches.nbytes + self._edges.nbytes + self._table.nbytes

    def codes(self, X: Array) -> Array:
        """The codes [column, row] of a float64 or float32 matrix, 0 in columns not binned."""
        return self.fill(X, np.zeros(X.shape[::-1], self.code_type))

    def fill(self, X: Array, codes: Array) -> Array:
        # One flat, read-only form of every layout keeps the kernel to one compiled version.
        is_by_row = X.flags.c_contiguous or X.strides[0] > X.strides[1]
        values = X.ravel() if is_by_row else X.T.ravel()
        values.setflags(write=False)
        doubles = values if X.itemsize == 8 else _NO_DOUBLES
        singles = _NO_SINGLES if X.itemsize == 8 else values
        steps: tuple[int, int] = (X.shape[1], 1) if is_by_row else (1, len(X))
        scratch = np.empty((2, _ROWS))
        _bin(doubles, singles, *steps, self._searches, self._edges, self._table, scratch, codes)
        return codes


@kernel
def _plan_searches(
    given: Floats, starts: Ints, searches: Array, padded: Floats, table: Array
) -> int:
    """Fill `padded`, which is infinite, with each code's upper edge, and give the length used."""
    first_edge = first_interval = 0
    for search in searches:
        edges = given[starts[search.column] : starts[search.column + 1]]
        while len(edges) and edges[-1] == np.inf:  # no value is above it
            edges = edges[:-1]
        search.first_edge, search.first_interval = first_edge, first_interval
        for at in range(len(edges)):
            padded[first_edge + 1 + at] = edges[at]
        if len(edges) > _FEW_EDGES:
            search.first_step = 1
            search.n_intervals = min(_INTERVALS_PER_EDGE * len(edges), _MAX_INTERVALS)
            while not _fit_intervals(edges, search):
                search.first_step *= 2
            _fill_table(edges, search, table[first_interval:])
            first_interval += 1 + search.n_intervals
        first_edge += 1 + max(len(edges) + search.first_step, _FEW_EDGES)
    return first_edge


@helper
def _fit_intervals(edges: Floats, search: Record) -> bool:
    """Whether a search from `first_step` reaches all of any interval's edges.

    The longer the search, the more edges of a long tail are left to the first and last interval.
    """
    reach, n_left_out = 2 * search.first_step - 1, min(search.first_step, len(edges) // 2) - 1
    search.low = edges[n_left_out]
    search.scale = search.n_intervals / (edges[-1 - n_left_out] - search.low)
    grid = search.low, search.scale, search.n_intervals
    for at in range(len(edges) - reach):
        if _interval(edges[at], grid) == _interval(edges[at + reach], grid):
            return False
    return True


@helper
def _fill_table(edges: Floats, search: Record, table: Array) -> None:
    table[0], filled = MISSING_CODE, 1
    grid = search.low, search.scale, search.n_intervals
    for n_below in range(len(edges) + 1):
        last = _interval(edges[n_below], grid) if n_below < len(edges) else search.n_intervals
        while filled <= last:
            table[filled], filled = 1 + n_below, filled + 1


@helper
def _interval(value: float, grid: tuple[float, float, int]) -> Any:
    """0 for a missing value. For others it is from 1 on, and never falls as the value grows."""
    low, scale, n_intervals = grid
    return np.int32(_clamped((value - low) * scale, 1.0, n_intervals) if value == value else 0.0)


@helper
def _clamped(value: float, least: float, most: float) -> float:
    """NaN becomes `least`."""
    value = value if value > least else least
    return value if value < most else float(most)


@kernel
def _bin(
    doubles: Floats,
    singles: Array,
    row_step: int,
    column_step: int,
    search_words: Ints,
    edges: Floats,
    table: Array,
    scratch: Floats,
    codes: Array,
) -> None:
    """One of `doubles` and `singles` is empty."""
    for start in range(0, codes.shape[1], _ROWS):
        values = scratch[0, : min(_ROWS, codes.shape[1] - start)]
        for search in search_words.view(_SEARCH):
            first = start * row_step + search.column * column_step
            if len(doubles):
                _copy(doubles[first:], row_step, values)
            else:
                _copy(singles[first:], row_step, values)
            own_edges, out = edges[search.first_edge :], codes[search.column, start:]
            n_levels, lower, upper = search.n_levels, own_edges[1], own_edges[2]
            if n_levels:
                for row in range(len(values)):
                    out[row] = level_code(values[row], n_levels)
            elif search.first_step:
                _search(values, search, own_edges, table, scratch[1].view(np.int32), out)
            else:
                for row in range(len(values)):
                    value = values[row]
                    code = 3.0 if value > upper else 2.0 if value > lower else 1.0
                    out[row] = np.int32(code if value == value else 0.0)


@helper
def _copy(source: Array, step: int, values: Floats) -> None:
    for row in range(len(values)):
        prefetch(source, row * step + _PREFETCH_DISTANCE)
        values[row] = source[unsigned(row * step)]


@helper
def level_code(level: float, n_levels: int) -> int:
    nearest = np.int32(_clamped(level, 0.0, n_levels - 1))
    return signed((nearest + 1) * (nearest == level))


@helper
def _search(
    values: Floats, search: Record, edges: Floats, table: Array, intervals: Array, codes: Array
) -> None:
    grid, step = (search.low, search.scale, search.n_intervals), search.first_step
    lowest_codes = table[search.first_interval :]
    for row in range(len(values)):
        intervals[row] = _interval(values[row], grid)
    for row in range(len(values)):
        codes[row] = _step(lowest_codes[np.uint32(intervals[row])], step, edges, values[row])
    while step > 1:
        step >>= 1
        for row in range(len(values)):
            codes[row] = _step(codes[row], step, edges, values[row])


@helper
def _step(code: int, step: int, edges: Floats, value: float) -> Any:
    return choose(value > edges[unsigned(code + step - 1)], code + step, code)


@helper
def edges_below(edges: Floats, value: float) -> int:
    """For one value and a column of a `Binning`. Two steps each compare fifteen edges at once."""
    start = 16 * _count_below(load_strided(edges, 15, 16), load_strided(edges, 127, 16), value)
    return start + _count_below(load(edges, start), load(edges, start + 7), value)


@helper
def _count_below(lower: Vector, upper: Vector, value: float) -> int:
    """The two vectors share the middle edge."""
    return int(count_bits(as_bits(lower < value) | as_bits(upper < value) << 7))
