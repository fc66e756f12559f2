"""The kinds of node, and a tree as the grower makes it.

The grower's `BinnedTrees` are laid out as the `Trees` of a model (see `trees.py`), but for how a
numeric split is stored: a row goes left when its bin code is at most `threshold_bin`, which is when
`x <= edges[column, threshold_bin - 1]`. At a category, `threshold_bin` holds the listing.
"""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats

NODE = np.dtype([("child", "u4"), ("column", "u2"), ("threshold_bin", "u1"), ("kind", "u1")])

# The kinds of node. The first two are also what a scorer subtracts from a bin code, so that the
# missing code 0 either stays lowest or wraps around to highest.
NUMBER = 0  # missing values go left
NUMBER_MISSING_RIGHT = 1
CATEGORY = 2  # `detail` is the first word of its set of levels
OBLIQUE = 3  # `detail` is a row of `oblique_columns` and `oblique_weights`
LEAF = 4  # `child` is a row of `values`

MISSING_CODE = 0  # a number's code is 1 + the edges below it, and a category's is 1 + its level
MAX_BINS = 255
MAX_LEVELS = 65_534
MAX_LISTED = 127
MAX_COLUMNS = 65_535


class Binning(NamedTuple):
    """How the values of a matrix become bin codes."""

    edges: Floats  # [column, MAX_BINS], ascending and padded with at least one infinity
    n_levels: Array  # int64 [column], 0 for a number; other levels count as missing


class BinnedTrees(NamedTuple):
    roots: Array  # int64 [tree + 1]: tree t holds the nodes from roots[t] to roots[t + 1]
    votes: Floats  # [tree]: what the tree's values are multiplied by
    nodes: Array  # NODE [node]
    cover: Array  # float32 [node]: the share of the tree's training weight that came here
    detail: Array  # uint32 [node], or empty where only numbers are split
    level_sets: Array  # uint64 words
    oblique_columns: Array  # uint16 [oblique split, term]
    oblique_weights: Floats  # [oblique split, term + 1]: the coefficients, then the threshold
    centers: Floats  # [column]: subtracted first, and so what a missing value counts as
    values: Floats  # [value, width]; leaves may share a row
