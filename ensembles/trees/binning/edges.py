"""The bin edges of a numeric column.

Up to 255 distinct values get a bin each. With more, bins are quantiles, except for two kinds of
forced edge. A very common value, such as 0, gets a bin of its own. And no bin spans a wide range,
which would merge outliers with ordinary values, or make one value of a long tail.
"""

import math
import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, kernel, signed, unsigned
from ensembles.jit.intrinsics import element
from ensembles.model.nodes import MAX_BINS

_COMMON_SHARE = 1 / 48  # of the rows
_WIDE_SHARE = 1 / 32  # of the distance from the median plus the width of the middle 98%
_MAX_FORCED = 160


class EdgeFinder:
    """One thread's buffers, for one column after another."""

    def __init__(self, n_rows: int, dtype: DTypeLike) -> None:
        self._ordered = _mapped(n_rows, np.float64)
        self._sorted = self._ordered if dtype == np.float64 else _mapped(n_rows, dtype)
        self._bounds, self._forced = _mapped(n_rows + 1, np.uint32), _mapped(n_rows, np.bool_)

    def find(self, values: Array, edges: Floats, lowest: Floats, highest: Floats) -> int:
        """Fill in a column's edges and each bin's extreme values, and count its bins."""
        self._sorted[:] = values
        self._sorted.sort()
        self._ordered[:] = self._sorted
        known = self._ordered[: self._ordered.searchsorted(np.inf)]
        if not len(known):
            return 0
        return _find_edges(known, self._bounds, self._forced, edges, lowest, highest)


def _mapped(length: int, dtype: DTypeLike) -> Array:
    """An array whose memory goes back to the system. malloc would keep it throughout training."""
    return np.frombuffer(
        mmap.mmap(-1, length * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY), dtype
    )


class _Spread(NamedTuple):
    """What makes a range wide. Values are in quarters here, whose differences cannot overflow."""

    median: float
    width: float  # of the middle 98%
    wide_share: float


@kernel
def _find_edges(
    ordered: Floats, bounds: Array, forced: Array, edges: Floats, lowest: Floats, highest: Floats
) -> int:
    n_rows, tail = len(ordered), len(ordered) // 100
    median, width = ordered[n_rows // 2] / 4, ordered[-1 - tail] / 4 - ordered[tail] / 4
    values, common = ordered[: _find_runs(ordered, bounds)], int(n_rows * _COMMON_SHARE) + 1
    n_forced, wide_share, last_run = _MAX_FORCED + 1, _WIDE_SHARE, len(values) - 1
    while n_forced > _MAX_FORCED:
        n_forced = _force_edges(values, bounds, common, _Spread(median, width, wide_share), forced)
        wide_share *= 4
    n_ordinary = 0
    for run in range(len(values)):
        n_ordinary += _ordinary_rows(bounds, run, common)
    code, run = 1, 0
    lowest[code] = values[0]
    while run < last_run:
        # A bin is full with its share of the rows, unless the spare bins suffice for a value each.
        spare, filled = MAX_BINS - code, _ordinary_rows(bounds, run, common)
        full = -(-n_ordinary // (spare - n_forced + 1)) if spare > n_forced else n_rows + 1
        while run < last_run - spare and filled < full and not forced[unsigned(run)]:
            run += 1
            filled += _ordinary_rows(bounds, run, common)
        if run < last_run:
            edges[code - 1] = _midway(values[run], values[run + 1])
            highest[code], lowest[code + 1] = values[run], values[run + 1]
            code, n_forced, n_ordinary = code + 1, n_forced - forced[run], n_ordinary - filled
        run += 1
    highest[code] = values[-1]
    return code


@helper
def _find_runs(ordered: Floats, bounds: Array) -> int:
    """Move the distinct values to the front, and count them.

    `bounds` gets where each one's run of rows starts, and then where the last one ends.
    """
    bounds[0], count, last = 0, 1, ordered[0]
    for row in range(len(ordered)):
        if ordered[row] != last:  # seldom mispredicted: most runs are long, or of one
            last = ordered[row]
            bounds[unsigned(count)], ordered[unsigned(count)] = row, last
            count += 1
    bounds[count] = len(ordered)
    return count


@helper
def _run_length(bounds: Array, run: int) -> int:
    return signed(element(bounds, run + 1)) - signed(element(bounds, run))


@helper
def _ordinary_rows(bounds: Array, run: int, common: int) -> int:
    """A common value's rows do not count toward the quantiles."""
    return _run_length(bounds, run) * (_run_length(bounds, run) < common)


@helper
def _force_edges(values: Floats, bounds: Array, common: int, spread: _Spread, forced: Array) -> int:
    """Mark the runs that must end a bin, and count them."""
    n_rows, ends = signed(bounds[len(values)]), bounds[1 : len(values)]
    # Between the outer hundredths, quantiles are close enough, and only an empty range counts.
    for run in range(len(ends)):
        forced[run] = _must_end_bin(values, bounds, run, values[run], common, spread)
    first, last = 0, len(ends) - 1  # of the runs that end between them
    while first <= last and ends[first] <= n_rows // 100:
        first += 1
    while last >= first and ends[last] >= n_rows - n_rows // 100:
        last -= 1
    for tail in ((0, first), (last, len(ends))) if first <= last else ((0, len(ends)), (0, 0)):
        start = values[tail[0]]
        for run in range(tail[0], tail[1]):
            forced[run] = _must_end_bin(values, bounds, run, start, common, spread)
            start = values[run + 1] if forced[run] else start
    n_forced = 0
    for run in range(len(ends)):
        n_forced += forced[run]
    return n_forced


@helper
def _must_end_bin(
    values: Floats, bounds: Array, run: int, start: float, common: int, spread: _Spread
) -> bool:
    """Whether the run or the next is common, or the range from `start` to the next is wide."""
    low, high = start / 4, element(values, run + 1) / 4
    distance = min(abs(low - spread.median), abs(high - spread.median))
    is_wide = high - low > spread.wide_share * (spread.width + distance)
    return bool(is_wide | (max(_run_length(bounds, run), _run_length(bounds, run + 1)) >= common))


@helper
def _midway(below: float, above: float) -> float:
    """The middle, rounded so that it prints as 0.15 and not as 0.15000000000000002."""
    middle = below / 2 + above / 2
    digits = 13 - math.floor(math.log10(max(abs(below), abs(above))))
    if 0 <= digits <= 22:  # the powers of ten that a float holds exactly
        rounded = np.rint(middle * 10.0**digits) / 10.0**digits
        if below < rounded < above:
            return float(rounded)
    return middle if below <= middle < above else below
