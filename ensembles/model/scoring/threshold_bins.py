"""Rows to bin codes by a model's own thresholds, so that a split compares small integers.

A number's code is 1 + the thresholds of its column below it, or 0 if it is missing. A column with
up to 254 finite thresholds has codes that fit a byte, as all that we train do. A *wide* column has
more. It is first binned by every 16th threshold, or every 256th and so on, until those fit a byte.
Each *refinement* then compares fifteen of the thresholds in between, as a B-tree does.
"""

from collections.abc import Sequence

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.jit.decorators import kernel, signed, unsigned
from ensembles.model.binning import BINNED_ROWS, bin_columns, flat_values, refine
from ensembles.model.nodes import CATEGORY, MAX_BINS
from ensembles.model.trees import ZERO, Trees

_FANOUT = 16


class ThresholdBinner:
    def __init__(self, trees: Trees, zero_as_missing: Sequence[int] = ()) -> None:
        self._zero_as_missing = np.array(zero_as_missing, np.int64)
        starts, counts = trees.threshold_starts, np.diff(trees.threshold_starts)
        is_used = counts > 0
        if len(trees.level_sets):
            is_used[trees.nodes["column"][trees.nodes["kind"] == CATEGORY]] = True
        self._columns = np.flatnonzero(is_used)
        self._n_levels = trees.n_levels[self._columns]
        self._edges = np.full((len(self._columns), MAX_BINS), np.inf)
        _copy_edges(trees.thresholds, starts, self._columns, self._edges)
        self.code_type = np.uint16 if counts.max() < np.iinfo(np.uint16).max else np.uint32

        has_no_padding = self._edges[:, -1] < np.inf
        self.is_wide = np.zeros(len(counts), np.bool_)  # [column]
        self.is_wide[self._columns[has_no_padding]] = True
        refinements, finer, n_finer = [], [np.empty(0)], 0
        for at in np.flatnonzero(has_no_padding):
            column = self._columns[at]
            self._edges[at], *layers = _layers(
                trees.thresholds[starts[column] : starts[column + 1]]
            )
            for layer in layers:
                refinements.append((column, n_finer))
                finer.append(layer)
                n_finer += len(layer)
        self._refinements = np.array(refinements, np.int64)  # a column, and a start in the next
        self._finer_edges = np.concatenate(finer)

    @property
    def nbytes(self) -> int:
        return self._edges.nbytes + self._finer_edges.nbytes

    def codes(self, X: Floats) -> Array:
        """The codes as [column, row], left at 0 for columns that no tree splits."""
        codes, values = np.zeros(X.shape[::-1], self.code_type), flat_values(X)
        bin_columns(*values, self._columns, self._edges, self._n_levels, codes)
        if len(self._refinements):
            _refine_codes(*values, self._refinements, self._finer_edges, codes)
        if len(columns := self._zero_as_missing):
            _clear_zeros(*values, columns, codes)
        return codes


def _layers(thresholds: Floats) -> list[Floats]:
    """The layers of a wide column's search tree from the top down, padded with infinity."""
    layers = []
    while len(thresholds) >= MAX_BINS:
        layers.append(np.append(thresholds, [np.inf] * _FANOUT))
        thresholds = thresholds[_FANOUT - 1 :: _FANOUT]
    return [np.append(thresholds, [np.inf] * (MAX_BINS - len(thresholds))), *reversed(layers)]


@kernel
def _copy_edges(thresholds: Floats, starts: Ints, columns: Ints, edges: Floats) -> None:
    for at, column in enumerate(columns):
        for edge in range(min(starts[column + 1] - starts[column], MAX_BINS)):
            edges[at, edge] = thresholds[starts[column] + edge]


@kernel
def _refine_codes(
    values: Floats, step: int, column_step: int, refinements: Ints, edges: Floats, codes: Array
) -> None:
    for start in range(0, codes.shape[1], BINNED_ROWS):
        for at in range(len(refinements)):
            column, layer = refinements[at, 0], edges[refinements[at, 1] :]
            first, own = start * step + column * column_step, codes[column, start:][:BINNED_ROWS]
            for row in range(len(own)):
                value = values[unsigned(first + row * step)]
                own[row] = (refine(layer, max(signed(own[row]) - 1, 0), value) + 1) * (
                    value == value
                )


@kernel
def _clear_zeros(values: Floats, step: int, column_step: int, columns: Ints, codes: Array) -> None:
    for start in range(0, codes.shape[1], BINNED_ROWS):
        for column in columns:
            first, own = start * step + column * column_step, codes[column, start:][:BINNED_ROWS]
            for row in range(len(own)):
                own[row] *= abs(values[unsigned(first + row * step)]) > ZERO
