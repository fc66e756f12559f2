"""Oblique splits as in Forest-RC: random linear combinations of standardised columns."""

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.intrinsics import element, prevent_unrolling
from ensembles.jit.simd import VECTOR_WIDTH, highest_of, load, store, where
from ensembles.model.nodes import MAX_BINS, BinnedTrees
from ensembles.model.split_rules import oblique_term, oblique_value
from ensembles.trees.sampling import random_below, uniform
from ensembles.trees.structures import Table

_BLOCK_ROWS = 128  # whose cache lines serve all the terms


@helper
def draw_combination(oblique: int, table: Table, tree: BinnedTrees, state: Record) -> None:
    """Write distinct random columns and their coefficients to row `oblique` of the tree's."""
    columns, numbers = tree.oblique_columns[oblique], table.number_columns
    for term in range(len(columns)):
        is_new = False
        while not is_new:
            columns[term] = numbers[random_below(state, len(numbers))]
            is_new = True
            for earlier in range(term):
                is_new &= columns[earlier] != columns[term]
        spread = table.spreads[columns[term]]
        tree.oblique_weights[oblique, term] = (2 * uniform(state) - 1) / spread


@helper
def bin_combination(
    oblique: int, rows: Array, raw: Floats, tree: BinnedTrees, values: Floats, codes: Array
) -> None:
    """Bin the combination's values, in bins of equal width over the node's own range."""
    _combine(oblique, rows, raw, tree, values)
    store(values, len(rows), values[0])  # pads the last vector
    lowest = highest = load(values, 0)
    for start in range(0, len(rows), VECTOR_WIDTH):
        own = load(values, start)
        lowest, highest = where(own < lowest, own, lowest), where(own > highest, own, highest)
    least = -highest_of(lowest * -1.0)
    scale = (MAX_BINS - 1) / (highest_of(highest) - least)
    for i in range(len(rows)):
        place = (values[i] - least) * scale
        codes[i] = 1 + np.int32(place if (place >= 0) & (place < MAX_BINS) else 0.0)


@helper
def _combine(oblique: int, rows: Array, raw: Floats, tree: BinnedTrees, values: Floats) -> None:
    """`oblique_value` of each row, a term at a time so that its constants stay in registers."""
    columns, weights = tree.oblique_columns[oblique], tree.oblique_weights[oblique]
    for start in range(0, len(rows), _BLOCK_ROWS):
        block, sums = rows[start : start + _BLOCK_ROWS], values[start:]
        for term in range(len(columns)):
            column, center, weight = columns[term], tree.centers[columns[term]], weights[term]
            for i in range(len(block)):
                prevent_unrolling()  # or it would gather, which is slower
                value = element(raw, signed(block[i]) * raw.shape[1] + column)
                sums[i] = (sums[i] if term else 0.0) + oblique_term(value, center, weight)


@helper
def keep_combination(
    candidate: int,
    oblique: int,
    split: Record,
    codes: Array,
    rows: Array,
    raw: Floats,
    tree: BinnedTrees,
) -> None:
    """Copy row `candidate` to row `oblique`, with a threshold midway between the two sides."""
    columns, weights = tree.oblique_columns[candidate], tree.oblique_weights[candidate]
    left, right, last_code = -np.inf, np.inf, split.last_code
    for i in range(len(rows)):  # only the bins on either side of the threshold matter
        if unsigned(codes[i] - last_code) <= unsigned(split.next_code - last_code):
            value = oblique_value(columns, weights, tree.centers, raw, rows[i])
            if codes[i] == last_code:
                left = max(left, value)
            else:
                right = min(right, value)
    for term in range(len(columns)):
        tree.oblique_columns[oblique, term] = columns[term]
        tree.oblique_weights[oblique, term] = weights[term]
    middle = left / 2 + right / 2
    tree.oblique_weights[oblique, -1] = middle if middle < right else left
