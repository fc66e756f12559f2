"""The bin edges of a numeric column.

Up to 255 distinct values get a bin each. With more, bins are quantiles, except for two kinds of
forced edge. A very common value, such as 0, gets a bin of its own. And no bin spans a wide range,
which would merge outliers with ordinary values, or make one value of a long tail.
"""

import math
import mmap

import numpy as np
from numpy.typing import DTypeLike

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, kernel, signed, unsigned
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


@kernel
def _find_edges(
    ordered: Floats, bounds: Array, forced: Array, edges: Floats, lowest: Floats, highest: Floats
) -> int:
    n_runs = _find_runs(ordered, bounds)
    common = int(len(ordered) * _COMMON_SHARE) + 1
    n_forced, wide_share = _MAX_FORCED + 1, _WIDE_SHARE
    while n_forced > _MAX_FORCED:
        n_forced, n_ordinary = _force_edges(
            ordered, bounds[: n_runs + 1], common, wide_share, forced
        )
        wide_share *= 4
    code, filled = 1, 0
    lowest[code] = ordered[0]
    for run in range(n_runs - 1):
        size = bounds[run + 1] - signed(bounds[run])
        filled += size * (size < common)
        spare = MAX_BINS - code
        is_full = filled * (spare - n_forced + 1) >= n_ordinary and spare > n_forced
        if forced[run] or is_full or n_runs - 1 - run <= spare:
            below, above = ordered[bounds[run]], ordered[bounds[run + 1]]
            edges[code - 1] = _midway(below, above)
            highest[code], lowest[code + 1] = below, above
            code, n_forced, n_ordinary = code + 1, n_forced - forced[run], n_ordinary - filled
            filled = 0
    highest[code] = ordered[-1]
    return code


@helper
def _find_runs(ordered: Floats, bounds: Array) -> int:
    """Write where each run of equal values starts, and then where the last one ends."""
    bounds[0], count = 0, 1
    for row in range(1, len(ordered)):
        if ordered[row] != ordered[row - 1]:  # seldom mispredicted: most runs are long, or of one
            bounds[unsigned(count)] = row
            count += 1
    bounds[count] = len(ordered)
    return count


@helper
def _force_edges(
    ordered: Floats, bounds: Array, common: int, wide_share: float, forced: Array
) -> tuple[int, int]:
    """Mark the runs that must end a bin. Count them, and the rows outside the common runs."""
    tail, median = len(ordered) // 100, ordered[len(ordered) // 2] / 4  # quarters cannot overflow
    width = ordered[-1 - tail] / 4 - ordered[tail] / 4
    n_forced, n_ordinary, start = 0, len(ordered), ordered[0] / 4
    for run in range(len(bounds) - 2):
        size = bounds[run + 1] - signed(bounds[run])
        below, above = ordered[bounds[run]] / 4, ordered[bounds[run + 1]] / 4
        # Between the outer hundredths, quantiles are close enough, and only an empty range counts.
        start = below if tail < bounds[run + 1] < len(ordered) - tail else start
        is_wide = above - start > wide_share * (
            width + min(abs(start - median), abs(above - median))
        )
        by_common = max(size, bounds[run + 2] - signed(bounds[run + 1])) >= common
        forced[run] = is_wide | by_common
        start = above if forced[run] else start
        n_forced += forced[run]
        n_ordinary -= size * (size >= common)
    last_size = len(ordered) - signed(bounds[-2])
    return n_forced, int(n_ordinary - last_size * (last_size >= common))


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
