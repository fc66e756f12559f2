"""A model's trees as plain arrays, independent of how they were trained.

All nodes of all trees lie in one array. Children are adjacent and come after their parent, so a
step is `child + goes_right`. A stump on column 3 and its two leaves:

    nodes       (child 1, column 3, operand 0, NUMBER)  (child 0, LEAF)  (child 1, LEAF)
    thresholds  [17.5]
    values      [[-0.4], [0.4]]

At a number, a row goes left when `x <= threshold`, and the node's kind gives the side of a missing
value. Each column's distinct thresholds are stored once, in order, however many they are. The node
names the one at position `operand + 256 * detail`, so that most trees need no `detail` at all.

At a category, a row's code is 1 + its level, or 0 if that is missing or unknown. `detail` is the
first word of the node's levels, and `operand` is their *listing*. With listing 0, there is a bit
for each code, in n_levels // 64 + 1 words, set for those that go right. Deep nodes see few of a
large category's levels, and list them instead: `listing // 2` words of one code each, which go left
if the listing is odd and right if it is even. All other codes go the other way.

At an oblique split, `detail` is a row of `oblique_columns` and `oblique_weights`.
"""

from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.jit.decorators import helper, signed

TREE_NODE = np.dtype([("child", "u4"), ("column", "u2"), ("operand", "u1"), ("kind", "u1")])
MAX_THRESHOLDS = 2**30 - 1  # of all columns together
ZERO = float(np.float32(1e-35))  # with `zero_as_missing`, values up to this size count as 0


class Trees(NamedTuple):
    roots: Ints  # [tree + 1]: tree t holds the nodes from roots[t] to roots[t + 1]
    votes: Floats  # [tree]: what the tree's values are multiplied by
    nodes: Array  # TREE_NODE [node]
    cover: Array  # float32 [node]: the share of the tree's training weight that came here
    detail: Array  # uint32 [node], or empty where all would be 0
    thresholds: Floats  # column by column, each column's ascending; they may be infinite
    threshold_starts: Ints  # [column + 1]: where each column's thresholds begin
    n_levels: Ints  # [column], 0 for a number
    level_sets: Array  # uint64 words
    oblique_columns: Array  # uint16 [oblique split, term]
    oblique_weights: Floats  # [oblique split, term + 1]: the coefficients, then the threshold
    centers: Floats  # [column]: subtracted first, and so what a missing value counts as
    values: Floats  # [value, width]; leaves may share a row


def threshold_indices(trees: Trees, nodes: Ints | int) -> Any:
    """Where in `thresholds` those of some numeric splits are."""
    own = trees.nodes[nodes]
    high = trees.detail[nodes].astype(np.int64) if len(trees.detail) else 0
    return trees.threshold_starts[own["column"]] + own["operand"] + 256 * high


@helper
def detail_of(trees: Trees, index: int) -> int:
    return signed(trees.detail[index]) if len(trees.detail) else 0


@helper
def threshold_bin(trees: Trees, index: int) -> int:
    """The highest bin code that goes left at a numeric split: 1 + its threshold's position."""
    return 1 + signed(trees.nodes[index].operand) + 256 * detail_of(trees, index)
