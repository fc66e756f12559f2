"""A model's splits in the form that is quickest to follow, made when it first scores.

A *fork* is a split that names both of its *ends*, so that leaves need no nodes. Its other fields
are a node's. A branch on its kind must be easy to predict, so where a model has categories, every
split that can be is spelled out as one kind: a set with a bit for each code.
"""

from functools import cache
from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.compiled import helper, kernel, unsigned
from ensembles.intrinsics import choose
from ensembles.model.nodes import CATEGORY, COMBINATION, LEAF, MAX_BINS, Trees
from ensembles.model.steps import combine, level_goes_right, number_goes_right

FORK = np.dtype(
    [("ends", "u4", 2), ("detail", "u4"), ("column", "u2"), ("cut", "u1"), ("kind", "u1")]
)
AT_LEAF = 1 << 31  # an end is the index of a fork, or this plus a row of values

# What the forks of a model are.
ALL_NUMBERS, ALL_SETS, VARIOUS = range(3)

_MOST_SPELLED_WORDS = 8  # a list of levels stays one if its set would take more
_N_CODES = MAX_BINS + 1


class Forks(NamedTuple):
    forks: Array  # FORK [split], in the order of the nodes
    level_sets: Array  # uint64 words
    mix_columns: Array
    mix_weights: Floats
    centers: Floats
    variety: int


@helper
def fork_goes_right(
    forks: Forks, variety: int, fork: Record, codes: Array, raw: Floats, row: Any
) -> Any:
    """A constant `variety` leaves no branch."""
    if variety == ALL_SETS:
        return level_goes_right(forks.level_sets, fork.detail, 0, codes[fork.column, row])
    if variety == ALL_NUMBERS or fork.kind < CATEGORY:
        return number_goes_right(codes[fork.column, row], fork.cut, fork.kind)
    if fork.kind == CATEGORY:
        return level_goes_right(forks.level_sets, fork.detail, fork.cut, codes[fork.column, row])
    weights = forks.mix_weights[fork.detail]
    return combine(forks.mix_columns[fork.detail], weights, forks.centers, raw, row) > weights[-1]


def find_forks(trees: Trees, n_levels: Array) -> tuple[Forks, Array]:
    """The forks, and the end that stands for each node."""
    n_words = n_levels // 64 + 1
    n_words[n_words > _MOST_SPELLED_WORDS] = 0
    ends, parents = np.empty((2, len(trees.nodes)), np.uint32)
    forks = np.empty((len(ends) - len(trees.votes)) // 2, FORK)
    n_spelled = _fill_forks(trees, n_words, ends, parents, forks)
    sets = trees.level_sets
    if len(sets):
        sets = np.concatenate([sets, _number_sets(), np.zeros(n_spelled, np.uint64)])
        _spell_out(forks, n_words, sets, len(trees.level_sets), len(sets) - n_spelled)
    variety = ALL_SETS if len(sets) else ALL_NUMBERS
    if len(trees.mix_columns) or (len(sets) and forks["cut"].any()):
        variety = VARIOUS
    return Forks(forks, sets, trees.mix_columns, trees.mix_weights, trees.centers, variety), ends


@cache
def _number_sets() -> Array:
    """The set of each kind of split of a number, and each cut."""
    kinds, cuts, codes = np.ogrid[:CATEGORY, :_N_CODES, :_N_CODES]
    is_right = unwrap(number_goes_right)(codes, cuts, kinds)
    return np.packbits(is_right, bitorder="little").view(np.uint64)


@kernel
def _fill_forks(trees: Trees, n_words: Array, ends: Array, parents: Array, forks: Array) -> int:
    """Returns the words that the lists of levels will take as sets."""
    n_forks, n_spelled = 0, 0
    for index in range(len(ends)):
        node = trees.nodes[index]
        ends[index] = choose(node.kind == LEAF, AT_LEAF + node.child, n_forks)
        parents[n_forks] = index
        n_forks += node.kind != LEAF
    for at in range(n_forks):
        fork, node = forks[at], trees.nodes[parents[at]]
        fork.ends[0], fork.ends[1] = ends[node.child], ends[node.child + 1]
        fork.detail = trees.detail[parents[at]] if len(trees.detail) else 0
        fork.column, fork.cut, fork.kind = node.column, node.cut, node.kind
        n_spelled += n_words[node.column] * ((node.kind == CATEGORY) & (node.cut != 0))
    return n_spelled


@kernel
def _spell_out(forks: Array, n_words: Array, sets: Array, first_number: int, free: int) -> None:
    """`sets` has `_number_sets` from `first_number` on, and zeros from `free` on."""
    for fork in forks:
        if fork.kind < CATEGORY:
            fork.detail = first_number + (fork.kind * _N_CODES + fork.cut) * _N_CODES // 64
            fork.kind, fork.cut = CATEGORY, 0
        elif fork.kind != COMBINATION and fork.cut and n_words[fork.column]:
            words = sets[free : free + n_words[fork.column]]
            for code in sets[fork.detail : fork.detail + (fork.cut >> 1)]:
                if code < 64 * len(words):
                    words[code >> unsigned(6)] |= unsigned(1) << (code & unsigned(63))
            for word in range(len(words) * (fork.cut & 1)):  # the listed ones go left
                words[word] = ~words[word]
            fork.detail, fork.cut = free, 0
            free += len(words)
