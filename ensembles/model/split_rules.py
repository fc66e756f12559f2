"""Which way a row goes at a node. Training, scoring and explaining all ask here."""

from typing import Any

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.model.nodes import BinnedTrees


@helper
def number_goes_right(code: int, threshold_bin: int, kind: int) -> Any:
    return np.uint32(code - kind) > np.uint32(threshold_bin - kind)


@helper
def level_goes_right(level_sets: Array, first_word: int, listing: int, code: int) -> Any:
    if listing:
        is_listed = False
        for word in range(first_word, first_word + (listing >> 1)):
            is_listed |= signed(level_sets[unsigned(word)]) == code
        return is_listed != (listing & 1)
    word = level_sets[unsigned(first_word + (code >> 6))]
    return (word >> unsigned(code & 63)) & unsigned(1) != 0


@helper
def oblique_value(columns: Array, weights: Floats, centers: Floats, X: Floats, row: int) -> float:
    """A row's value of a linear combination."""
    total = 0.0
    for term in range(len(columns)):
        total += oblique_term(
            X[unsigned(row), columns[term]], centers[columns[term]], weights[term]
        )
    return total


@helper
def oblique_term(value: float, center: float, weight: float) -> float:
    """A missing value counts as its column's center."""
    offset = value - center
    return weight * (offset if offset == offset else 0.0)


@helper
def oblique_goes_right(trees: BinnedTrees, index: int, X: Floats, row: int) -> Any:
    split = trees.detail[index]
    weights = trees.oblique_weights[split]
    return oblique_value(trees.oblique_columns[split], weights, trees.centers, X, row) > weights[-1]


def level_sides(level_set: Array, listing: int, n_levels: int) -> Array:
    """For every code of a category, 1 if it goes right."""
    if not listing:
        return np.unpackbits(
            level_set[: n_levels // 64 + 1].view(np.uint8), count=1 + n_levels, bitorder="little"
        )
    is_listed = np.isin(np.arange(1 + n_levels, dtype=np.uint64), level_set[: listing // 2])
    return ~is_listed if listing % 2 else is_listed


def raw_values(X: Floats | None) -> Floats:
    """The matrix in the one layout that kernels take, or an empty one where none reads it."""
    raw = np.empty((0, 0)) if X is None else np.ascontiguousarray(X, np.float64).view()
    raw.flags.writeable = False
    return raw
