"""The arrays that the growing kernels share.

Each row brings two integers, its `stats`. The second is its *mass*: its weight (or hessian) in
fixed point, with a 1 in the low bits, so that a sum of masses also counts its rows. The first is

- in *pair* form, a gradient. Squared error, Newton steps and two-class Gini are all one formula
  on a pair of sums, and a histogram cell is that pair;
- in *class* form, the row's class. A histogram is then a run of masses for each class in turn.

Integer sums are exact. So a child's histogram can be its parent's less its sibling's, equal
splits tie exactly, and the tree is the same on any number of threads.

A large node *keeps* histograms of all its columns, to subtract from (`kept`). A small node, or one
that tries few columns, fills histograms for just those, no longer than its rows need (`direct`).
Either way a column's histogram is a *trial*, whose cuts are scored eight at a time (`gains`).
A node of up to eight rows needs no histogram (`few`).
"""

from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.decorators import helper
from ensembles.model.nodes import BinnedTrees
from ensembles.trees.bins import Codes
from ensembles.trees.partition import Room

BEST, COMBINATIONS, TOP_K, EXTRA = range(4)
MEANS, STEPS, SHARES, VOTES = range(4)  # what leaves say
NO_SLOT = -1
ALL_CHANGED = -1
NO_GAIN = -1.0
TIE = 1e-10  # gains within this share of each other are equal


def _record(integers: str, floats: str = "") -> np.dtype[Any]:
    return np.dtype([(n, "i8") for n in integers.split()] + [(n, "f8") for n in floats.split()])


# What a tree must obey. `width` is the cell's: 2 for pairs, else the number of classes. `l2` and
# `min_mass` are in the units of the current tree's masses. The third line picks a node's path. By
# its rows, a node keeps histograms from `keep_from`, has threads fill them by rows from
# `share_rows_from`, and goes to `few` up to `most_few`. For `most_codes` see `reads_in_place`.
RULES = _record(
    "max_depth max_leaves best_first min_rows count_bits count_mask min_mass "
    "width has_classes by_class entropy splitter n_candidates shuffle "
    "keep_from share_rows_from most_codes most_few",
    "asked_l2 l2 min_hessian min_share largest_step level_smoothing level_toll",
)
# How far the growing has come.
STATE = _record("n_nodes n_open n_free n_words n_mixes random")
# A column under search. Its histogram has `n_cells` cells from `first_cell` on, and `has_gaps` if
# the first holds a number's missing values. `highest` is the gain of its best cut, and `share` the
# part of that which counts. `codes` and `places` are where its rows' start in `Direct.codes`.
TRIAL = _record(
    "column is_category first_cell n_cells has_gaps n_levels missing_right codes places",
    "highest share",
)
# A split of one column. Of a number, the codes up to `last_code` go left, and `next_code` is the
# first that goes right. Of a category, row `draft` of `Growth.drafts` holds the set of levels.
SPLIT = _record(
    "column last_code next_code missing_right left_gradient left_mass draft n_words cut", "gain"
)
# A node while the tree grows. Its rows are rows[start:stop], and `constants` has a bit for each
# column that they are known to agree in. `cut` parts them as the node's does, and is known sooner.
BUD = np.dtype(
    [(name, "u4") for name in ("start", "stop", "depth", "cut")]
    + [("slot", "i2"), ("is_pure", "i2")]
    + _record("constants gradient mass left_gradient left_mass", "gain chance").descr
)


class Totals(NamedTuple):
    """The sums of the node under search. Class form has its classes' masses in `Desk.classes`."""

    by_class: bool
    width: int
    gradient: int
    mass: int
    gain_scale: float  # the parts of a pair's gain that are the same for every cut
    l2_toll: float


@helper
def new_totals(by_class: bool, width: int, gradient: int, bud: Record, rules: Record) -> Totals:
    mass = bud.mass
    both_sides = mass + 2 * rules.l2
    gain_scale = (2 if rules.by_class else 1) / both_sides  # Gini counts both of two classes
    l2_toll = float(gradient) ** 2 * rules.l2 / (both_sides * (mass + rules.l2))
    return Totals(by_class, width, gradient, mass, gain_scale, l2_toll)


class Order(NamedTuple):
    """What differs from one tree to the next."""

    says: int
    target: Floats  # rows that agree on it are not split further
    gradient: Floats  # for STEPS; for MEANS, each row's before its weight
    weight: Floats  # or the hessian
    sample: Floats  # rows where it is 0 are left out; empty for none
    seed: int
    amends: bool  # the last tree was a stump on the same classes; see `stats.amend_class_stats`


class Desk(NamedTuple):
    """What one thread needs to score trials. Each trial has its own stretch of the arrays."""

    trials: Array  # TRIAL
    left_gradient: Array  # int64: the sums up to each cell, for each side that gaps may take
    left_mass: Array  # int64
    gains: Floats  # of a cut after that cell
    keys: Array  # int64 [cell]: what a category's cells are ordered by
    ranks: Array  # int64 [cell]: their places in that order
    ordered: Array  # int64: the histogram in that order
    levels: Array  # int64 [place]: one category's codes in that order
    every_code: Array  # uint16: 0, 1, 2, ...
    classes: Array  # int64: the node's mass in each class
    left_classes: Array  # int64


class Kept(NamedTuple):
    histograms: Array  # int64 [slot, cell * width]
    free_slots: Array  # int64: a stack
    splits: Array  # SPLIT [sibling, column]: the best of each column
    board: Array  # int64: where threads meet; see `board`
    shares: Array  # int64 [thread + 1]: where each one's columns start in `Codes.members`
    partials: Array  # int64 [assistant, cell * width]: the histograms of their own rows


class Direct(NamedTuple):
    stats: Array  # int64: two for each row of the node
    codes: Array  # uint16: for each trial, the codes of the node's rows and then their cells
    cells: Array  # int64: the trials' histograms, all zero between uses
    names: Array  # uint16 [cell]: the codes that one trial's cells stand for
    seen: Array  # int64 [word, 2]: a bit for each code that occurs, and the count in earlier words
    values: Floats  # [row of the node]: a combination's values
    class_masses: Array  # int64 [class]: its mass in the node, all zero between uses
    class_places: Array  # int64 [class]: its place among the node's classes
    draws: Array  # int64: the columns, shuffled as they are drawn
    leaders: Array  # SPLIT: the best splits so far, best first


class Table(NamedTuple):
    codes: Codes
    edges: Floats
    extremes: Floats
    raw: Floats  # [row, column], for combinations only
    number_columns: Array  # int64
    spreads: Floats  # [column]: standard deviations, for combinations only


class Growth(NamedTuple):
    rules: Array  # RULES [1]
    state: Array  # STATE [1]
    stats: Array  # int64: two for each row
    changes: Array  # int64: two for each row that `stats.amend_class_stats` lists, in its order
    rows: Array  # uint32: the rows in training, each node's together, and then those left out
    room: Room  # before the first partition, its spill lists the rows that changed
    buds: Array  # BUD [node]
    open_nodes: Array  # uint32: a heap or a stack of nodes with a split waiting; later the leaves
    drafts: Array  # uint64 [draft, word]: the level sets of splits that may yet be beaten
    stack: Array  # uint32: see `routing`
    tree: BinnedTrees
    importances: Floats  # [column]: the sum of its splits' gains
