"""Values to bin codes, in the same way for training and for scoring.

A number's code is 1 + the edges of its column below it, or 0 if it is missing. The column's range
is cut into equal *intervals*, and a table gives the lowest code in each. A value's interval is
found by arithmetic, and a binary search among the few edges within it, often one step, does the
rest. Each step is a loop of its own over some rows of a column, so that the arithmetic vectorises.

Where vectors can look up a small table (AVX-512), a whole binary search of few edges is quicker.
Those are also laid out as a heap: node n of the search has the children 2n and 2n + 1.
"""

from typing import Any, Self

import numpy as np

from ensembles.arrays import Array, Floats, Ints, Record, aligned_empty
from ensembles.errors import InfinityError
from ensembles.jit.decorators import helper, kernel, signed, unsigned
from ensembles.jit.intrinsics import count_bits, lowest_bit
from ensembles.jit.shuffles import (
    HAS_PERMUTE,
    LANES,
    MAX_PERMUTED,
    TRANSPOSED_COLUMNS,
    load_lanes,
    look_up,
    repeat_index,
    store_narrowed,
)
from ensembles.jit.simd import Vector, as_bits, lane_count, load, load_strided, where
from ensembles.model.flat_matrix import copy_columns, flatten
from ensembles.model.nodes import MAX_BINS, MISSING_CODE, Binning

_SEARCH = np.dtype(
    [
        *((name, "i8") for name in ("column", "n_levels", "first_edge", "first_node", "depth")),
        *((name, "i8") for name in ("first_interval", "n_intervals", "first_step")),
        *((name, "f8") for name in ("low", "scale")),
    ]
)
_INTERVALS_PER_EDGE = 4  # enough to part the quantiles of a normal distribution
_MAX_INTERVALS = 2**30
_FEW_EDGES = 2  # are all compared, with no table
_MAX_HEAP_REGISTERS = 8  # Measured: a larger heap is slower than the table.
_MAX_HEAP_EDGES = 127 if HAS_PERMUTE else 0  # which fill those as float32
_ROWS = 128  # at a time, so that the copies of their columns stay in the cache
_NO_SINGLES, _NO_DOUBLES = np.frombuffer(b"", np.float32), np.frombuffer(b"", np.float64)


class Binner:
    """Column c has `n_levels[c]`, or else the ascending `edges[starts[c] : starts[c + 1]]`."""

    def __init__(self, edges: Floats, starts: Ints, n_levels: Ints, columns: Ints) -> None:
        """Only `columns` are binned, which ascend."""
        counts = np.diff(starts)[columns]
        self.code_type = np.uint16 if counts.max(initial=0) < 2**16 - 1 else np.uint32
        searches = np.zeros(len(columns), _SEARCH)
        searches["column"], searches["n_levels"] = columns, n_levels[columns]
        heap_room = 2 * np.minimum(counts, _MAX_HEAP_EDGES) + MAX_PERMUTED
        padded = np.full((2 * counts + 1 + _FEW_EDGES + heap_room).sum(), np.inf)
        self._table = np.empty(_INTERVALS_PER_EDGE * counts.sum() + len(columns), self.code_type)
        self._edges = padded[: _plan_searches(edges, starts, searches, padded, self._table)].copy()
        self._single_edges = _rounded_down(self._edges)
        self._searches = searches.view(np.int64)  # numba is slow to recognise records

    @classmethod
    def of(cls, binning: Binning) -> Self:
        bounds = np.arange(len(binning.edges) + 1)
        return cls(binning.edges.flatten(), bounds * MAX_BINS, binning.n_levels, bounds[:-1])

    @property
    def nbytes(self) -> int:
        return sum(
            one.nbytes for one in (self._searches, self._edges, self._single_edges, self._table)
        )

    def codes(self, X: Array, refuse_infinity: bool = False) -> Array:
        """The codes [column, row] of a float64 or float32 matrix, 0 in columns not binned."""
        codes = np.zeros(X.shape[::-1], self.code_type)
        empty = aligned_empty if len(X) > _ROWS else np.empty  # aligning takes 2 µs
        scratch = empty((TRANSPOSED_COLUMNS + 1, _ROWS), np.float64)
        values, steps = flatten(X)
        # Both types in every call keep the kernel to one compiled version.
        doubles, singles = (values, _NO_SINGLES) if X.itemsize == 8 else (_NO_DOUBLES, values)
        plan = self._searches, self._edges, self._single_edges, self._table
        if not _bin(doubles, singles, steps, *plan, refuse_infinity, scratch, codes):
            raise InfinityError("X holds an infinity; replace it with a number or with NaN.")
        return codes


def _rounded_down(edges: Floats) -> Array:
    """As float32. A float32 is above one of these exactly when it is above the edge itself."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = edges.astype(np.float32)
        return np.where(nearest > edges, np.nextafter(nearest, np.float32(-np.inf)), nearest)


@kernel
def _plan_searches(
    given: Floats, starts: Ints, searches: Array, padded: Floats, table: Array
) -> int:
    """Fill `padded`, which is infinite, with the columns' edges and heaps; give the length used."""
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
        if _FEW_EDGES < len(edges) <= _MAX_HEAP_EDGES:
            search.first_node, search.depth = first_edge, _fill_heap(edges, padded[first_edge:])
            first_edge += max(1 << search.depth, MAX_PERMUTED)
    return first_edge


@helper
def _fill_heap(edges: Floats, heap: Floats) -> int:
    """Gives the number of levels. The root is node 1."""
    depth = 0
    while len(edges) >> depth:
        depth += 1
    for rank in range(1, len(edges) + 1):
        heap[((1 << depth) + rank) >> (lowest_bit(rank) + 1)] = edges[rank - 1]
    return depth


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
    steps: tuple[int, int],
    search_words: Ints,
    edges: Floats,
    single_edges: Array,
    table: Array,
    refuse_infinity: bool,
    scratch: Floats,
    codes: Array,
) -> bool:
    """False if it refuses an infinity, in any column. One of `doubles` and `singles` is empty."""
    rest = steps, search_words.view(_SEARCH), table, refuse_infinity, codes
    if len(doubles):
        return _bin_matrix(doubles, edges, scratch, *rest)
    return _bin_matrix(singles, single_edges, scratch.view(np.float32), *rest)


@helper
def _bin_matrix(
    matrix: Array,
    edges: Array,
    scratch: Array,
    steps: tuple[int, int],
    searches: Array,
    table: Array,
    refuse_infinity: bool,
    codes: Array,
) -> bool:
    intervals = scratch[TRANSPOSED_COLUMNS].view(np.int32)
    for start in range(0, codes.shape[1], _ROWS):
        n_rows, n_binned, first, last = min(_ROWS, codes.shape[1] - start), 0, 0, 0
        for at in range(len(codes) if refuse_infinity else len(searches)):
            column = at if refuse_infinity else searches[at].column
            if column >= last:  # `scratch` holds the columns from `first` to `last`
                source = matrix[start * steps[0] + column * steps[1] :]
                first, last = column, column + copy_columns(source, steps[0], n_rows, scratch)
            values = scratch[column - first, :n_rows]
            if refuse_infinity and _has_infinity(values):
                return False
            if n_binned < len(searches) and searches[n_binned].column == column:
                out = codes[column, start:]
                _bin_column(values, searches[n_binned], edges, table, intervals, out)
                n_binned += 1
    return True


@helper
def _has_infinity(values: Array) -> bool:
    found = False
    for row in range(len(values)):
        found |= abs(values[row]) == np.float32(np.inf)
    return found


@helper
def _bin_column(
    values: Array, search: Record, edges: Array, table: Array, intervals: Array, codes: Array
) -> None:
    own_edges, n_levels = edges[search.first_edge :], search.n_levels
    has_heap = search.depth > 0 and 1 << search.depth <= _MAX_HEAP_REGISTERS * lane_count(edges)
    if n_levels:
        for row in range(len(values)):
            codes[row] = level_code(values[row], n_levels)
    elif HAS_PERMUTE and has_heap and len(values) >= LANES:
        _search_heap(values, edges[search.first_node :], search.depth, codes)
    elif search.first_step:
        _search_table(values, search, own_edges, table, intervals, codes)
    else:
        lower, upper = own_edges[1], own_edges[2]
        for row in range(len(values)):
            n_below = np.uint16(values[row] > lower) + np.uint16(values[row] > upper)
            codes[row] = np.uint16(values[row] == values[row]) + n_below


@helper
def _search_heap(values: Array, heap: Array, depth: int, codes: Array) -> None:
    """Each level sets one more bit of a leaf's number, whose high bits are the next node's."""
    n_leaves = 1 << depth
    for start in range(0, len(values), LANES):
        row = min(start, len(values) - LANES)  # the last vector overlaps the one before
        own = load_lanes(values, row)
        leaves = where(own > heap[1], repeat_index(heap, n_leaves + n_leaves // 2), n_leaves)
        for level in range(1, depth):
            edge = look_up(heap, 1 << level, 2 << level, leaves >> depth - level)
            leaves = where(own > edge, leaves + (n_leaves >> level + 1), leaves)
        is_known = own >= own
        store_narrowed(codes, row, where(is_known, leaves - (n_leaves - 1), MISSING_CODE))


@helper
def level_code(level: float, n_levels: int) -> int:
    nearest = np.int32(_clamped(level, 0.0, n_levels - 1))
    return signed((nearest + 1) * (nearest == level))


@helper
def _search_table(
    values: Array, search: Record, edges: Array, table: Array, intervals: Array, codes: Array
) -> None:
    grid, bit = (search.low, search.scale, search.n_intervals), lowest_bit(search.first_step)
    lowest_codes = table[search.first_interval :]
    for row in range(len(values)):
        intervals[row] = _interval(values[row], grid)
    for row in range(len(values)):
        codes[row] = _step(lowest_codes[np.uint32(intervals[row])], bit, edges, values[row])
    while bit:
        bit -= 1
        for row in range(len(values)):
            codes[row] = _step(codes[row], bit, edges, values[row])


@helper
def _step(code: int, bit: int, edges: Array, value: float) -> int:
    """A step of 2 ** bit. It is a shift, since for AVX2 LLVM makes even `choose` a branch here."""
    return code + (signed(value > edges[unsigned(code + (1 << bit) - 1)]) << bit)


@helper
def edges_below(edges: Floats, value: float) -> int:
    """For one value and a column of a `Binning`. Two steps each compare fifteen edges at once."""
    start = 16 * _count_below(load_strided(edges, 15, 16), load_strided(edges, 127, 16), value)
    return start + _count_below(load(edges, start), load(edges, start + 7), value)


@helper
def _count_below(lower: Vector, upper: Vector, value: float) -> int:
    """The two vectors share the middle edge."""
    return int(count_bits(as_bits(lower < value) | as_bits(upper < value) << 7))
