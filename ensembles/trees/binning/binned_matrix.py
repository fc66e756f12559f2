"""The training matrix as bin codes.

Columns are stored in groups of up to eight, one byte a value. One 64-bit read then gives a row's
codes for a whole group, and the group's histograms fit the L1 cache. A category of more than 255
levels is *wide*: it is a group of its own, with two bytes a value.
"""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Bools, Floats
from ensembles.jit.decorators import helper, kernel, unsigned
from ensembles.jit.intrinsics import element
from ensembles.jit.simd import VECTOR_WIDTH
from ensembles.model.binning import Binner
from ensembles.model.nodes import MAX_BINS, Binning
from ensembles.threads import ThreadPool
from ensembles.trees.binning.edges import EdgeFinder

GROUP_WIDTH = 8
COLUMN = np.dtype(
    [
        ("group", "i8"),
        ("position", "i8"),  # in its group
        ("n_codes", "i8"),  # including the code of missing values
        ("n_bins", "i8"),  # n_codes, rounded up to whole vectors
        ("first_bin", "i8"),  # in a histogram of all columns
        ("is_category", "i8"),
        ("n_words", "i8"),  # in a set of a category's codes
    ]
)
_MIN_PARALLEL_VALUES = 50_000
_BLOCK_VALUES = 100_000
_NO_COLUMNS = np.empty((0, 0), np.uint8)
_ROWS_APART = 64  # rows closer together than this share the cache lines of `by_column`


class BinCodes(NamedTuple):
    narrow: Array  # uint8 [group, row * GROUP_WIDTH + position]
    by_column: Array  # uint8 [column, row]: a column-major copy of `narrow`, or empty
    wide: Array  # uint16 [group - len(narrow), row]
    columns: Array  # COLUMN [column]
    group_columns: Array  # int64 [group, position]: the group's columns, then -1


class Bins(NamedTuple):
    codes: BinCodes
    binning: Binning
    extremes: Floats  # [column, 2, code]: the lowest and the highest value in each bin
    by_row: Array = _NO_COLUMNS  # uint8 [row, column]: a row-major copy of the codes, or empty

    def take(self, rows: Array) -> "Bins":
        narrow = self.codes.narrow.view(np.uint64).take(rows, axis=1).view(np.uint8)
        wide = self.codes.wide.take(rows, axis=1)
        codes = BinCodes(narrow, _NO_COLUMNS, wide, *self.codes[3:])
        return self._replace(codes=codes, by_row=_NO_COLUMNS)

    def with_columns(self) -> "Bins":
        by_column = np.empty((len(self.codes.columns), self.codes.wide.shape[1]), np.uint8)
        _copy_columns(self.codes, by_column)
        return self._replace(codes=self.codes._replace(by_column=by_column))

    def with_rows(self) -> "Bins":
        """Call `with_columns` first."""
        codes = self.codes.by_column.T
        padded = np.zeros(codes.size + 8 * VECTOR_WIDTH, np.uint8)
        by_row = padded[: codes.size].reshape(codes.shape)
        by_row[:] = codes
        return self._replace(by_row=by_row)


def make_bins(X: Array, categorical: Bools, n_threads: int = 1) -> Bins:
    n_rows, n_columns = X.shape
    n_levels = np.zeros(n_columns, np.int64)
    for column in np.flatnonzero(categorical):
        n_levels[column] = np.fmax.reduce(X[:, column], initial=0) + 1
    bins = Bins(
        allocate_codes(n_rows, n_levels),
        Binning(np.full((n_columns, MAX_BINS), np.inf), n_levels),
        np.zeros((n_columns, 2, MAX_BINS + 1)),
    )
    n_threads = n_threads if X.size > _MIN_PARALLEL_VALUES else 1
    with ThreadPool(n_threads) as pool:
        _find_edges(X, bins, pool, min(n_threads, n_columns))
        _bin_rows(X, bins, pool)
    place_histograms(bins.codes.columns, 0)
    return bins


def place_histograms(columns: Array, first_bin: int) -> None:
    columns["n_bins"] = -(-columns["n_codes"] // VECTOR_WIDTH) * VECTOR_WIDTH
    columns["first_bin"] = first_bin + np.cumsum(columns["n_bins"]) - columns["n_bins"]


def narrow_column(codes: BinCodes, column: int) -> Array:
    """A view of a one-byte column's codes."""
    info = codes.columns[column]
    return codes.narrow[info["group"], info["position"] :: GROUP_WIDTH]


def allocate_codes(n_rows: int, n_levels: Array) -> BinCodes:
    narrow, wide = np.flatnonzero(n_levels <= MAX_BINS), np.flatnonzero(n_levels > MAX_BINS)
    n_narrow = -(-len(narrow) // GROUP_WIDTH)
    groups = [*(np.array_split(narrow, n_narrow) if n_narrow else []), *wide[:, None]]
    columns = np.zeros(len(n_levels), COLUMN)
    columns["is_category"], columns["n_words"] = n_levels > 0, n_levels // 64 + 1
    group_columns = np.full((len(groups), GROUP_WIDTH), -1)
    for group, in_group in enumerate(groups):
        group_columns[group, : len(in_group)] = in_group
        columns["group"][in_group] = group
        columns["position"][in_group] = np.arange(len(in_group))
    return BinCodes(
        np.zeros((n_narrow, n_rows * GROUP_WIDTH), np.uint8),
        _NO_COLUMNS,
        np.empty((len(wide), n_rows), np.uint16),
        columns,
        group_columns,
    )


def _find_edges(X: Array, bins: Bins, pool: ThreadPool, n_threads: int) -> None:
    (edges, n_levels), n_codes = bins.binning, bins.codes.columns["n_codes"]
    columns = iter(range(len(edges)))  # shared, so a free thread takes the next

    def find_with(finder: EdgeFinder) -> None:
        for at in columns:
            n_bins = n_levels[at] or finder.find(X[:, at], edges[at], *bins.extremes[at])
            n_codes[at] = n_bins + 1

    pool.for_each(find_with, [EdgeFinder(X.shape[0], X.dtype) for _ in range(n_threads)])


def _bin_rows(X: Array, bins: Bins, pool: ThreadPool) -> None:
    block_rows, binner = max(_BLOCK_VALUES // X.shape[1], 64), Binner.of(bins.binning)

    def bin_block(start: int) -> None:
        _store_codes(binner.codes(X[start : start + block_rows]), start, bins.codes)

    pool.for_each(bin_block, range(0, X.shape[0], block_rows))


@kernel
def _store_codes(encoded: Array, start: int, codes: BinCodes) -> None:
    for column, column_codes in enumerate(encoded):
        group, position = codes.columns[column].group, codes.columns[column].position
        if is_wide(codes, column):
            wide = codes.wide[group - len(codes.narrow), start:]
            for row in range(len(column_codes)):
                wide[row] = column_codes[row]
        else:
            narrow = codes.narrow[group, start * GROUP_WIDTH + position :]
            for row in range(len(column_codes)):
                narrow[row * GROUP_WIDTH] = column_codes[row]


@kernel
def _copy_columns(codes: BinCodes, by_column: Array) -> None:
    for column, column_codes in enumerate(by_column):
        if not is_wide(codes, column):
            narrow = codes.narrow[codes.columns[column].group, codes.columns[column].position :]
            for row in range(len(column_codes)):
                column_codes[row] = narrow[row * GROUP_WIDTH]


@helper
def narrow_codes(codes: BinCodes, n_rows: int) -> tuple[Array, int]:
    """The one-byte array that is quickest to read for `n_rows` rows, and its row stride."""
    if n_rows * _ROWS_APART > codes.wide.shape[1] and len(codes.by_column):
        return codes.by_column, 1
    return codes.narrow, GROUP_WIDTH


@helper
def first_code(codes: BinCodes, column: int, step: int) -> int:
    """The index of a column's first row in the array that `narrow_codes` gave."""
    info, n_rows = codes.columns[unsigned(column)], codes.wide.shape[1]
    return int(column * n_rows if step == 1 else info.group * n_rows * GROUP_WIDTH + info.position)


@helper
def is_wide(codes: BinCodes, column: int) -> bool:
    return bool(codes.columns[unsigned(column)].group >= len(codes.narrow))


@helper
def wide_code(codes: BinCodes, column: int, row: int) -> int:
    return int(codes.wide[codes.columns[column].group - len(codes.narrow), row])


@helper
def gather_codes(codes: BinCodes, column: int, rows: Array, out: Array, start: int) -> None:
    """Copy one column's codes of `rows` to `out`, from `start` on."""
    if is_wide(codes, column):
        for i in range(len(rows)):
            out[start + i] = wide_code(codes, column, rows[i])
        return
    narrow, step = narrow_codes(codes, len(rows))
    first = first_code(codes, column, step)
    for i in range(len(rows)):
        out[unsigned(start + i)] = element(narrow, first + step * rows[i])


@helper
def copy_codes(codes: BinCodes, column: int, first_row: int, out: Array) -> None:
    """`gather_codes` for consecutive rows, in vector instructions."""
    if is_wide(codes, column):
        for i in range(len(out)):
            out[i] = wide_code(codes, column, first_row + i)
        return
    info = codes.columns[column]
    words, shift = codes.narrow[info.group].view(np.int64)[first_row:], 8 * info.position
    for i in range(len(out)):
        out[i] = words[i] >> shift & 255


@helper
def varies(codes: BinCodes, column: int, rows: Array) -> bool:
    """Whether the rows have more than one code in a column."""
    if is_wide(codes, column):
        for row in rows:
            if wide_code(codes, column, row) != wide_code(codes, column, rows[0]):
                return True
        return False
    narrow, step = narrow_codes(codes, len(rows))
    first = first_code(codes, column, step)
    code = element(narrow, first + step * rows[0])
    n_alike = 1
    while n_alike < len(rows) and element(narrow, first + step * rows[unsigned(n_alike)]) == code:
        n_alike += 1
    return n_alike < len(rows)
