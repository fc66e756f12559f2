"""Where the bins of a number column begin and end."""

import math

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.compiled import helper, kernel
from ensembles.model.nodes import MAX_BINS

# Bins of equal counts would bury a few extreme values among common ones, so a bin also ends at
# any gap wider than this share of the column's range. There cannot be more than 48 such gaps.
_WIDE_GAP = 1 / 48


def find_edges(values: Floats, edges: Floats, lowest: Floats, highest: Floats) -> int:
    """Fill in a column's edges and each bin's extreme values, and count its bins."""
    ordered = np.sort(values)
    known = ordered[: np.searchsorted(ordered, np.inf)]
    return _find_edges(known, np.empty(len(known) + 1, np.uint32), edges, lowest, highest)


@kernel
def _find_edges(
    ordered: Floats, ends: Array, edges: Floats, lowest: Floats, highest: Floats
) -> int:
    n_rows = len(ordered)
    if n_rows == 0:
        return 0
    wide_gap = ordered[-1] * _WIDE_GAP - ordered[0] * _WIDE_GAP
    n_steps = n_wide = 0
    for row in range(1, n_rows):
        ends[n_steps] = row  # where a run of equal values ends
        n_steps += ordered[row] != ordered[row - 1]
        n_wide += ordered[row] - ordered[row - 1] > wide_gap
    code, start = 1, 0
    lowest[code] = ordered[0]
    for step in range(n_steps):
        end = ends[step]
        below, above = ordered[end - 1], ordered[end]
        is_wide = above - below > wide_gap
        spare = MAX_BINS - code
        is_full = (end - start) * (spare - n_wide + 1) >= n_rows - start and spare > n_wide
        if is_wide or is_full or n_steps - step <= spare:
            edges[code - 1] = _midway(below, above)
            highest[code], lowest[code + 1] = below, above
            code, start, n_wide = code + 1, end, n_wide - is_wide
    highest[code] = ordered[-1]
    return code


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
