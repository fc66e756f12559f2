"""Which way a row goes at a node. Training, scoring and explaining all ask here."""

from typing import Any

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.intrinsics import choose
from ensembles.model.nodes import CATEGORY, BinnedTrees


@helper
def number_goes_right(code: int, cut: int, kind: int) -> Any:
    return np.uint16(code - kind) > np.uint16(cut - kind)


@helper
def level_goes_right(level_sets: Array, first_word: int, cut: int, code: int) -> Any:
    if cut:
        is_listed = False
        for word in range(first_word, first_word + (cut >> 1)):
            is_listed |= signed(level_sets[unsigned(word)]) == code
        return is_listed != (cut & 1)
    word = level_sets[unsigned(first_word + (code >> 6))]
    return (word >> unsigned(code & 63)) & unsigned(1) != 0


@helper
def goes_right(trees: BinnedTrees, index: int, code: int) -> Any:
    """The side of a bin code at a node that splits a number or a category."""
    node = trees.nodes[index]
    by_number = number_goes_right(code, node.threshold_bin, node.kind)
    if len(trees.level_sets) == 0:
        return by_number
    is_category = node.kind == CATEGORY
    if choose(is_category, node.threshold_bin, 0):
        return level_goes_right(trees.level_sets, trees.detail[index], node.threshold_bin, code)
    # Both answers are worked out, since a branch on the node's kind would be mispredicted.
    first_word, level = choose(is_category, trees.detail[index], 0), choose(is_category, code, 0)
    by_level = level_goes_right(trees.level_sets, first_word, 0, level)
    return choose(is_category, by_level, by_number) != 0


@helper
def oblique_value(columns: Array, weights: Floats, centers: Floats, X: Floats, row: int) -> float:
    """A row's value of a linear combination. A gap counts as its column's center."""
    total = 0.0
    for term in range(len(columns)):
        offset = X[row, columns[term]] - centers[columns[term]]
        total += weights[term] * (offset if offset == offset else 0.0)
    return total


@helper
def oblique_goes_right(trees: BinnedTrees, index: int, X: Floats, row: int) -> Any:
    mix = trees.detail[index]
    weights = trees.oblique_weights[mix]
    return oblique_value(trees.oblique_columns[mix], weights, trees.centers, X, row) > weights[-1]


def level_sides(level_set: Array, cut: int, n_levels: int) -> Array:
    """For every code of a category, 1 if it goes right."""
    if not cut:
        return np.unpackbits(
            level_set[: n_levels // 64 + 1].view(np.uint8), count=1 + n_levels, bitorder="little"
        )
    is_listed = np.isin(np.arange(1 + n_levels, dtype=np.uint64), level_set[: cut // 2])
    return ~is_listed if cut % 2 else is_listed


def raw_values(X: Floats | None) -> Floats:
    """The matrix in the one layout that kernels take, or an empty one where none reads it."""
    raw = np.empty((0, 0)) if X is None else np.ascontiguousarray(X).view()
    raw.flags.writeable = False
    return raw
