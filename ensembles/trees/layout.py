"""The arrays that the growing kernels share.

Each row brings two integers, its `stats`. The second is its *mass*: its weight (or hessian) in
fixed point, with a 1 in the low bits, so that a sum of masses also counts its rows. The first is

- in *pair* form, a gradient. Squared error, Newton steps and two-class Gini are all one formula
  on a pair of sums, and a histogram cell is that pair;
- in *class* form, the row's class. A histogram cell is one mass per class.

Integer sums are exact. So a child's histogram can be its parent's less its sibling's, equal
splits tie exactly, and the tree is the same on any number of threads.

A large node *keeps* histograms of all its columns, to subtract from (`kept`). A small node, or one
that tries few columns, fills and clears one column at a time (`direct`).
"""

from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.compiled import helper
from ensembles.model.nodes import Trees
from ensembles.trees.bins import Codes

BEST, COMBINATIONS, TOP_K, EXTRA = range(4)
NO_SLOT = -1
ALL_CHANGED = -1
NO_GAIN = -1.0
TIE = 1e-10  # gains within this share of each other are equal


def _record(integers: str, floats: str = "") -> np.dtype[Any]:
    return np.dtype([(n, "i8") for n in integers.split()] + [(n, "f8") for n in floats.split()])


# What a tree must obey. `width` is the cell's: 2 for pairs, else the number of classes.
RULES = _record(
    "max_depth max_leaves best_first min_rows count_mask width has_classes by_class entropy "
    "splitter n_candidates shuffle min_mass keep_from",
    "l2 level_smoothing level_toll",
)
# How far the growing has come.
STATE = _record("n_nodes n_open n_free n_words n_mixes random n_changed")
# A split of one column: the codes up to `last_code` go left, and `next_code` is the first that
# goes right. For a category that is in the order of `cuts.order_levels`.
SPLIT = _record("column last_code next_code missing_right left_gradient left_mass", "gain")
# A node while the tree grows. Its rows are rows[start:stop].
BUD = _record("start stop depth slot gradient mass left_gradient left_mass", "priority gain chance")


class Totals(NamedTuple):
    """The sums of the node under search. Class form has its classes' masses in `Desk.classes`."""

    by_class: bool
    width: int
    gradient: int
    mass: int
    gain_scale: float  # the parts of a pair's gain that are the same for every cut
    l2_toll: float
    chance: float  # see `chance`
    salt: int  # seeds the node's random choices, so that they can be made again


@helper
def new_totals(
    by_class: bool, width: int, gradient: int, bud: Record, rules: Record, salt: int
) -> Totals:
    mass = bud.mass
    both_sides = mass + 2 * rules.l2
    gain_scale = (2 if rules.by_class else 1) / both_sides  # Gini counts both of two classes
    l2_toll = float(gradient) ** 2 * rules.l2 / (both_sides * (mass + rules.l2))
    return Totals(by_class, width, gradient, mass, gain_scale, l2_toll, bud.chance, salt)


class Order(NamedTuple):
    """What differs from one tree to the next."""

    n_rows: int  # the first so many of `Growth.rows`
    n_changed: int  # the rows that the last root's histograms are out of date for, or ALL_CHANGED
    seed: int
    l2: float
    min_mass: int


class Desk(NamedTuple):
    """What one thread needs to search one column."""

    order: Array  # uint32: the codes that the node's rows have, in the order of scanning
    left_gradient: Array  # int64: the sums up to each place in that order
    left_mass: Array  # int64
    gains: Floats  # of a cut after each place
    classes: Array  # int64: the node's mass in each class
    left_classes: Array  # int64


class Kept(NamedTuple):
    histograms: Array  # int64 [slot, cell * width]
    free_slots: Array  # int64: a stack
    splits: Array  # SPLIT [sibling, column]: the best of each column
    board: Array  # int64: where threads meet; see `team`


class Direct(NamedTuple):
    stats: Array  # int64: two for each row of the node
    codes: Array  # uint16 [row]: a combination's codes, and room for partitioning
    values: Floats  # [row of the node]: a combination's values
    cells: Array  # int64: one column's histogram, all zero between uses
    occupied: Array  # int8: 1 for each code that occurs, all zero between uses
    class_places: Array  # int64 [class]: its place among the node's classes, -1 between uses
    present: Array  # int64: the classes at those places
    draws: Array  # int64: the columns, shuffled as they are drawn
    leaders: Array  # SPLIT: the best splits so far, best first


class Table(NamedTuple):
    codes: Codes
    edges: Floats
    extremes: Floats
    target: Floats  # rows that agree on it are not split further
    raw: Floats  # [row, column], for combinations only
    number_columns: Array  # int64
    spreads: Floats  # [column]: standard deviations, for combinations only


class Growth(NamedTuple):
    rules: Array  # RULES [1]
    state: Array  # STATE [1]
    stats: Array  # int64: two for each row
    changes: Array  # int64: two for each row that `stats.amend_class_stats` lists, in its order
    rows: Array  # uint32: the rows in training, each node's together
    spill: Array  # uint32: room for partitioning, and before that the rows that changed
    buds: Array  # BUD [node]
    open_nodes: Array  # int64: a heap of the nodes that have a split waiting
    tree: Trees
    importances: Floats  # [column]: the sum of its splits' gains
