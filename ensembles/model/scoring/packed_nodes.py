"""A model's splits in the form that is quickest to follow, made when it first scores.

A packed node is a split that has the ids of both children, so that leaves need no nodes. Its other
fields are a node's, but a numeric split's `detail` is its threshold's bin: the highest code that
goes left. A branch on a split's kind would be hard to predict, so where a model has categories,
every split that can be is expanded to one kind: a set with a bit for each code.
"""

from functools import cache
from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Array, Bools, Floats, Record
from ensembles.jit.decorators import helper, kernel, unsigned
from ensembles.jit.intrinsics import choose
from ensembles.model.nodes import CATEGORY, LEAF, MAX_BINS, OBLIQUE
from ensembles.model.split_rules import level_goes_right, number_goes_right, oblique_value
from ensembles.model.trees import Trees, detail_of, threshold_bin

PACKED_NODE = np.dtype(
    [("children", "u4", 2), ("detail", "u4"), ("column", "u2"), ("listing", "u1"), ("kind", "u1")]
)
LEAF_BIT = 1 << 31  # a node's id is the index of a split, or this plus a row of values

# The kinds of split that a model has, each with a loop of its own.
ALL_NUMBERS, ALL_SETS, MIXED_KINDS = range(3)

_MAX_EXPANDED_WORDS = 8  # a list of levels stays one if its set would take more
_N_CODES = MAX_BINS + 1


class PackedNodes(NamedTuple):
    splits: Array  # PACKED_NODE [split], in the order of the nodes
    level_sets: Array  # uint64 words
    oblique_columns: Array
    oblique_weights: Floats
    centers: Floats
    split_kinds: int


class Block(NamedTuple):
    """Rows in the forms that splits read."""

    n_rows: int  # under 2 ** 16
    codes: Array  # [column, row]
    tiles: Array  # none if the rows are too few to fill vectors
    raw: Floats  # [row, column], for oblique splits only


@helper
def packed_goes_right(packed: PackedNodes, split: Record, code: int, raw: Floats, row: Any) -> Any:
    """For a split of any kind. `code` is the row's in the split's column."""
    if split.kind < CATEGORY:
        return number_goes_right(code, split.detail, split.kind)
    if split.kind == CATEGORY:
        return level_goes_right(packed.level_sets, split.detail, split.listing, code)
    weights = packed.oblique_weights[split.detail]
    columns = packed.oblique_columns[split.detail]
    return oblique_value(columns, weights, packed.centers, raw, row) > weights[-1]


def pack_nodes(trees: Trees, is_wide: Bools) -> tuple[PackedNodes, Array]:
    """The packed splits, and each node's id."""
    n_words = trees.n_levels // 64 + 1
    n_words[n_words > _MAX_EXPANDED_WORDS] = 0
    node_ids, parents = np.empty((2, len(trees.nodes)), np.uint32)
    splits = np.empty((len(node_ids) - len(trees.votes)) // 2, PACKED_NODE)
    n_expanded = _fill_splits(trees, n_words, node_ids, parents, splits)
    sets = trees.level_sets
    if len(sets):
        sets = np.concatenate([sets, _number_sets(), np.zeros(n_expanded, np.uint64)])
        _expand_to_sets(
            splits, n_words, is_wide, sets, len(trees.level_sets), len(sets) - n_expanded
        )
    split_kinds = ALL_SETS if len(sets) else ALL_NUMBERS
    if len(trees.oblique_columns) or (len(sets) and (is_wide.any() or splits["listing"].any())):
        split_kinds = MIXED_KINDS
    oblique = trees.oblique_columns, trees.oblique_weights, trees.centers
    return PackedNodes(splits, sets, *oblique, split_kinds), node_ids


@cache
def _number_sets() -> Array:
    """The set of each kind of numeric split, at each bin of a byte."""
    kinds, bins, codes = np.ogrid[:CATEGORY, :_N_CODES, :_N_CODES]
    is_right = unwrap(number_goes_right)(codes, bins, kinds)
    return np.packbits(is_right, bitorder="little").view(np.uint64)


@kernel
def _fill_splits(
    trees: Trees, n_words: Array, node_ids: Array, parents: Array, splits: Array
) -> int:
    """Returns the words that the lists of levels will take as sets."""
    n_splits, n_expanded = 0, 0
    for index in range(len(node_ids)):
        node = trees.nodes[index]
        node_ids[index] = choose(node.kind == LEAF, LEAF_BIT + node.child, n_splits)
        parents[n_splits] = index
        n_splits += node.kind != LEAF
    for at in range(n_splits):
        split, node = splits[at], trees.nodes[parents[at]]
        split.children[0], split.children[1] = node_ids[node.child], node_ids[node.child + 1]
        index, is_number = parents[at], node.kind < CATEGORY
        split.detail = choose(is_number, threshold_bin(trees, index), detail_of(trees, index))
        split.column, split.kind = node.column * (node.kind != OBLIQUE), node.kind
        split.listing = node.operand * (node.kind == CATEGORY)
        n_expanded += n_words[node.column] * (split.listing != 0)
    return n_expanded


@kernel
def _expand_to_sets(
    splits: Array, n_words: Array, is_wide: Bools, sets: Array, first_number: int, free: int
) -> None:
    """`sets` has `_number_sets` from `first_number` on, and zeros from `free` on."""
    for split in splits:
        if split.kind < CATEGORY and not is_wide[split.column]:
            split.detail = first_number + (split.kind * _N_CODES + split.detail) * _N_CODES // 64
            split.kind, split.listing = CATEGORY, 0
        elif split.kind == CATEGORY and split.listing and n_words[split.column]:
            words = sets[free : free + n_words[split.column]]
            for code in sets[split.detail : split.detail + (split.listing >> 1)]:
                if code < 64 * len(words):
                    words[code >> unsigned(6)] |= unsigned(1) << (code & unsigned(63))
            for word in range(len(words) * (split.listing & 1)):  # the listed ones go left
                words[word] = ~words[word]
            split.detail, split.listing = free, 0
            free += len(words)
