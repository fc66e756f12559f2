"""Oblique splits as in Forest-RC: random linear combinations of standardised columns."""

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.decorators import helper
from ensembles.model.nodes import MAX_BINS, BinnedTrees
from ensembles.model.split_rules import oblique_value
from ensembles.trees.sampling import random_below, uniform
from ensembles.trees.structures import OnDemand, Table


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
    oblique: int, rows: Array, raw: Floats, tree: BinnedTrees, on_demand: OnDemand, codes: Array
) -> None:
    """Bin the combination's values, in bins of equal width over the node's own range."""
    columns, weights = tree.oblique_columns[oblique], tree.oblique_weights[oblique]
    values = on_demand.values
    lowest, highest = np.inf, -np.inf
    for i in range(len(rows)):
        values[i] = oblique_value(columns, weights, tree.centers, raw, rows[i])
        lowest, highest = min(lowest, values[i]), max(highest, values[i])
    scale = (MAX_BINS - 1) / (highest - lowest)
    for i in range(len(rows)):
        place = (values[i] - lowest) * scale
        codes[i] = 1 + int(place) if 0 <= place < MAX_BINS else 1


@helper
def keep_combination(
    candidate: int,
    oblique: int,
    last_code: int,
    codes: Array,
    rows: Array,
    raw: Floats,
    tree: BinnedTrees,
) -> None:
    """Copy row `candidate` to row `oblique`, with a threshold midway between the two sides."""
    columns, weights = tree.oblique_columns[candidate], tree.oblique_weights[candidate]
    left, right = -np.inf, np.inf
    for i in range(len(rows)):
        value = oblique_value(columns, weights, tree.centers, raw, rows[i])
        is_left = codes[i] <= last_code
        left = max(left, value if is_left else -np.inf)
        right = min(right, np.inf if is_left else value)
    for term in range(len(columns)):
        tree.oblique_columns[oblique, term] = columns[term]
        tree.oblique_weights[oblique, term] = weights[term]
    middle = left / 2 + right / 2
    tree.oblique_weights[oblique, -1] = middle if middle < right else left
