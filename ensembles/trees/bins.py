"""The training matrix as bin codes.

Columns lie in groups of up to eight, one byte each, so one 64-bit read gives a row's codes for a
whole group, and the group's histograms fit the fastest cache. A category of more than 255 levels
is a group of its own, with two bytes a cell.
"""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Bools, Floats
from ensembles.compiled import helper
from ensembles.model.coding import encode
from ensembles.model.nodes import MAX_BINS, Coding
from ensembles.run import Run
from ensembles.trees.edges import find_edges

LANES = 8
COLUMN = np.dtype(
    [
        ("group", "i8"),
        ("lane", "i8"),
        ("n_codes", "i8"),  # with the missing code
        ("first_cell", "i8"),  # in a histogram of all columns
        ("is_category", "i8"),
    ]
)
_CELLS_PER_THREAD = 50_000


class Codes(NamedTuple):
    narrow: Array  # uint8 [group, row * LANES + lane]
    by_column: Array  # uint8 [column, row]: the narrow codes again, for reading one column alone
    wide: Array  # uint16 [group - len(narrow), row]
    columns: Array  # COLUMN [column]
    members: Array  # int64 [group, lane]: the group's columns, then -1


class Bins(NamedTuple):
    codes: Codes
    coding: Coding
    extremes: Floats  # [column, 2, code]: the lowest and the highest value in each bin

    def take(self, rows: Array) -> "Bins":
        narrow = self.codes.narrow.view(np.uint64).take(rows, axis=1).view(np.uint8)
        by_column, wide = (part.take(rows, axis=1) for part in self.codes[1:3])
        return self._replace(codes=Codes(narrow, by_column, wide, *self.codes[3:]))


def make_bins(X: Floats, categorical: Bools, n_threads: int = 1) -> Bins:
    n_rows, n_columns = X.shape
    n_levels = np.zeros(n_columns, np.int64)
    for column in np.flatnonzero(categorical):
        n_levels[column] = np.fmax.reduce(X[:, column], initial=0) + 1
    bins = Bins(
        _lay_out(n_rows, n_levels),
        Coding(np.full((n_columns, MAX_BINS), np.inf), n_levels),
        np.zeros((n_columns, 2, MAX_BINS + 1)),
    )
    run = Run(n_threads if X.size > _CELLS_PER_THREAD else 1)
    list(run.map(_bin_group, (X, bins), range(len(bins.codes.members))))
    columns = bins.codes.columns
    columns["first_cell"] = np.cumsum(columns["n_codes"]) - columns["n_codes"]
    return bins


def _lay_out(n_rows: int, n_levels: Array) -> Codes:
    narrow, wide = np.flatnonzero(n_levels <= MAX_BINS), np.flatnonzero(n_levels > MAX_BINS)
    # An even number of groups of like size shares out well among threads.
    n_narrow = min(len(narrow), 2 * -(-len(narrow) // (2 * LANES)))
    groups = [*(np.array_split(narrow, n_narrow) if n_narrow else []), *wide[:, None]]
    columns = np.zeros(len(n_levels), COLUMN)
    columns["is_category"] = n_levels > 0
    members = np.full((len(groups), LANES), -1)
    for group, own in enumerate(groups):
        members[group, : len(own)] = own
        columns["group"][own] = group
        columns["lane"][own] = np.arange(len(own))
    return Codes(
        np.zeros((n_narrow, n_rows * LANES), np.uint8),
        np.zeros((len(n_levels), n_rows), np.uint8),
        np.empty((len(wide), n_rows), np.uint16),
        columns,
        members,
    )


def _bin_group(shared: tuple[Floats, Bins], group: int, _: Run) -> None:
    X, (codes, (edges, n_levels), extremes) = shared
    for lane, column in enumerate(codes.members[group]):
        if column < 0:
            break
        values = np.ascontiguousarray(X[:, column])
        n_bins = n_levels[column] or find_edges(values, edges[column], *extremes[column])
        codes.columns["n_codes"][column] = n_bins + 1
        own = slice(column, column + 1)
        encoded = encode(values[:, None], Coding(edges[own], n_levels[own]))[0]
        if group < len(codes.narrow):
            codes.by_column[column] = encoded
            codes.narrow[group, lane::LANES] = codes.by_column[column]
        else:
            codes.wide[group - len(codes.narrow)] = encoded


@helper
def gather_codes(codes: Codes, column: int, rows: Array, out: Array) -> None:
    """Copy one column's codes of `rows` to the start of `out`."""
    group, lane = codes.columns[column].group, codes.columns[column].lane
    if group >= len(codes.narrow):
        _gather(codes.wide[group - len(codes.narrow)], 1, rows, out)
    elif len(rows) * 256 > codes.wide.shape[1]:  # so many rows share one column's cache lines
        _gather(codes.by_column[column], 1, rows, out)
    else:
        _gather(codes.narrow[group][lane:], LANES, rows, out)


@helper
def _gather(codes: Array, step: int, rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        out[i] = codes[np.uint64(step * rows[i])]
