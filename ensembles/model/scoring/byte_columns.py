"""Bin codes as columns of one byte a row, which vectors test a *tile* of rows at a time.

A number's byte is its code, less 1 where missing values go right, so that code 0 wraps to 255. A
category has a byte column for every eight codes, with a bit for each. A byte is stored with its
high bit flipped, since x86 before AVX-512 compares only signed bytes.

A wide column's codes do not fit a byte. They are first mapped to ranks among the few thresholds
that the trees' top levels test, and each *window* of 254 ranks then has a byte column of its own.
"""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, aligned_empty
from ensembles.jit.decorators import helper, kernel, signed, unsigned
from ensembles.jit.long_vectors import LONG_BYTES
from ensembles.model.nodes import MAX_BINS
from ensembles.model.trees import Trees

TILE_ROWS = 2 * LONG_BYTES  # whose positions stay in vector registers
HIGH_BIT = 128
MAX_BYTE_COLUMNS = 32  # of one category

_WINDOW = MAX_BINS - 1
_WIDE_KEY = 1 << 31
_NO_WINDOW = -1


class ByteColumns(NamedTuple):
    """Each field but `ranks` is an array [byte column]."""

    columns: Array
    variants: Array  # a number's side for missing values, or which eight codes of a category
    is_category: Array
    first_ranks: Array  # a wide column's window, or _NO_WINDOW
    first_thresholds: Array  # of the column
    ranks: Array  # [threshold + 1]: how many thresholds before it the top levels test

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    def tiles(self, codes: Array) -> Array:
        """The byte columns of codes [column, row], as int8 [tile, byte column, row of the tile]."""
        shape = -(-codes.shape[1] // TILE_ROWS), len(self.columns), TILE_ROWS
        tiles = aligned_empty(shape, np.int8)  # what rows past the last one hold is never used
        _fill_tiles(*self, codes, tiles)
        return tiles


@helper
def wide_key(threshold: int, missing_side: int) -> int:
    """The key of a wide column's test. Others have column * MAX_BYTE_COLUMNS + variant."""
    return _WIDE_KEY + 2 * threshold + missing_side


def number_byte_columns(tests: Array, trees: Trees) -> ByteColumns:
    """Replace each test's key with its byte column's index, and set wide columns' limits."""
    keys = tests["column"].astype(np.int64)
    is_wide = keys >= _WIDE_KEY
    is_used = np.zeros(len(trees.n_levels) * MAX_BYTE_COLUMNS, np.bool_)
    is_used[keys[~is_wide]] = True
    tests["column"] = is_used.cumsum(dtype=np.uint32).take(keys, mode="clip") - 1
    columns, variants = np.divmod(np.flatnonzero(is_used), MAX_BYTE_COLUMNS)
    byte_columns = np.array([columns, variants, np.full(len(columns), _NO_WINDOW)])
    ranks = np.zeros(0, np.int32)
    if is_wide.any():
        ranks, wanted, limits = _windows(keys[is_wide] - _WIDE_KEY, trees)
        tests["limit"][is_wide] = limits - HIGH_BIT
        distinct, places = np.unique(wanted, axis=1, return_inverse=True)
        tests["column"][is_wide] = len(columns) + places.ravel()
        byte_columns = np.hstack([byte_columns, distinct])
    columns, variants, first_ranks = np.ascontiguousarray(byte_columns)
    is_category = trees.n_levels[columns] > 0
    return ByteColumns(
        columns, variants, is_category, first_ranks, trees.threshold_starts[columns], ranks
    )


def _windows(keys: Array, trees: Trees) -> tuple[Array, Array, Array]:
    """The ranks, and each test's byte column (column, variant, first rank) and limit."""
    thresholds, sides = np.divmod(keys, 2)
    is_tested = np.zeros(len(trees.thresholds) + 1, np.bool_)
    is_tested[thresholds + 1] = True
    ranks = is_tested.cumsum(dtype=np.int32)
    columns = np.searchsorted(trees.threshold_starts, thresholds, "right") - 1
    in_window = (ranks[thresholds] - ranks[trees.threshold_starts[columns]]) % _WINDOW
    return ranks, np.array([columns, sides, ranks[thresholds] - in_window]), in_window + 1 - sides


@kernel
def _fill_tiles(
    columns: Array,
    variants: Array,
    is_category: Array,
    first_ranks: Array,
    first_thresholds: Array,
    ranks: Array,
    codes: Array,
    tiles: Array,
) -> None:
    for byte_column, column in enumerate(columns):
        variant, first_rank = variants[byte_column], first_ranks[byte_column]
        shift = np.uint8(HIGH_BIT - variant)
        for tile in range(len(tiles)):
            own, out = codes[column, tile * TILE_ROWS :][:TILE_ROWS], tiles[tile, byte_column]
            if is_category[byte_column]:  # which has under 256 codes
                for row in range(len(own)):
                    place = np.uint8(own[row] - 8 * variant)
                    out[row] = np.uint8(1 << (place & 7)) * (place < 8) ^ HIGH_BIT
            elif first_rank == _NO_WINDOW:
                for row in range(len(own)):
                    out[row] = np.uint8(own[row]) + shift
            else:
                own_ranks = ranks[first_thresholds[byte_column] :]
                for row in range(len(own)):
                    rank = own_ranks[unsigned(max(signed(own[row]) - 1, 0))] - first_rank
                    code = (min(max(rank, 0), _WINDOW) + 1) * (own[row] != 0)
                    out[row] = code - variant ^ HIGH_BIT
