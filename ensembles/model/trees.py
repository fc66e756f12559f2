"""A model's trees as plain arrays, in a form that owes nothing to how they were trained.

All nodes of all trees lie in one array. Children are adjacent and come after their parent, so a
step is `child + goes_right`. A stump on column 3 and its two leaves:

    nodes       (child 1, column 3, NUMBER)  (child 0, LEAF)  (child 1, LEAF)
    detail      [0, 0, 0]
    thresholds  [17.5]
    values      [[-0.4], [0.4]]

At a number, a row goes left when `x <= thresholds[detail]`, and the node's kind gives the side of a
missing value. Each column's distinct thresholds are stored once, in order, however many they are.

At a category, a row's code is 1 + its level, or 0 if that is missing or unknown. With `listing` 0,
the node has a bit for each code, in n_levels // 64 + 1 words, set for those that go right. Deep
nodes see few of a large category's levels, and list them instead: `listing // 2` words of one code
each, which go left if `listing` is odd and right if it is even. All other codes go the other way.
"""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats, Ints

TREE_NODE = np.dtype([("child", "u4"), ("column", "u2"), ("listing", "u1"), ("kind", "u1")])
MAX_THRESHOLDS = 2**30 - 1  # of all columns together


class Trees(NamedTuple):
    roots: Ints  # [tree + 1]: tree t holds the nodes from roots[t] to roots[t + 1]
    votes: Floats  # [tree]: what the tree's values are multiplied by
    nodes: Array  # TREE_NODE [node]
    cover: Array  # float32 [node]: the share of the tree's training weight that came here
    detail: Array  # uint32 [node]: its threshold, first word of levels, or row of oblique weights
    thresholds: Floats  # column by column, each column's ascending; they may be infinite
    threshold_starts: Ints  # [column + 1]: where each column's thresholds begin
    n_levels: Ints  # [column], 0 for a number
    level_sets: Array  # uint64 words
    oblique_columns: Array  # uint16 [oblique split, term]
    oblique_weights: Floats  # [oblique split, term + 1]: the coefficients, then the threshold
    centers: Floats  # [column]: subtracted first, and so what a missing value counts as
    values: Floats  # [value, width]; leaves may share a row
