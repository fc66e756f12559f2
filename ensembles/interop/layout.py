"""Another library's trees in the layout of `model/trees.py`, with all trees handled at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ensembles.arrays import Array, Bools, Floats, Ints
from ensembles.errors import ModelFileError
from ensembles.interop.source import CODE_BYTES, Budget, SourceModel, SourceTree, check
from ensembles.model.nodes import CATEGORY, LEAF, MAX_LISTED, NUMBER, NUMBER_MISSING_RIGHT
from ensembles.model.trees import TREE_NODE, Trees

MAX_DEPTH = 10_000
_MIN_COVER = 1e-30
_MAX_PLAIN_WORDS = 8  # a set of levels that takes more is listed, if it is short


def join(trees: Sequence[SourceTree]) -> tuple[SourceTree, Ints]:
    """All trees as one, without the nodes that pruning left behind, and the roots.

    Each tree is put in breadth-first order, so a split's children are adjacent.
    """
    sizes = np.array([len(tree.left) for tree in trees])
    check(sizes.all(), "a tree is empty")
    for tree in trees:
        check(set(map(len, tree[:-2])) == {len(tree.left)}, "a tree's arrays differ in length")
    joined = SourceTree(*map(np.concatenate, zip(*trees, strict=True)))
    starts, owner = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
    is_split = joined.left != -1
    children = np.column_stack([joined.left, joined.right])
    is_inside = (children.min(axis=1) > 0) & (children.max(axis=1) < sizes[owner])
    children += starts[owner, None]

    order = _reachable(starts, children, is_split, is_inside)
    order = order[np.argsort(owner[order], kind="stable")]
    places = np.full(len(owner), -1)
    places[order] = np.arange(len(order))
    check(np.count_nonzero(places >= 0) == len(order), "a node has two parents")
    left = np.where(is_split[order], places.take(children[order, 0], mode="clip"), -1)

    lister = np.repeat(np.arange(len(sizes)), [len(tree.listed_nodes) for tree in trees])
    listed = joined.listed_nodes
    check(((listed >= 0) & (listed < sizes[lister])).all(), "a set of categories has no node")
    listed = places[listed + starts[lister]]
    kept = (listed >= 0) & (left[listed] >= 0) & joined.is_category[order[listed]]
    by_node: list[Any] = [array[order] for array in joined[2:-2]]
    ordered = SourceTree._make([left, left + 1, *by_node, listed[kept], joined.listed_codes[kept]])
    return ordered, np.append(places[starts], len(order))


def _reachable(roots: Ints, children: Ints, is_split: Bools, is_inside: Bools) -> Ints:
    """The nodes of all trees, one depth after the other."""
    levels, n_reached = [roots], len(roots)
    while len(splits := levels[-1][is_split[levels[-1]]]):
        check(is_inside[splits].all(), "a child is outside its tree")
        levels.append(children[splits].ravel())
        n_reached += 2 * len(splits)
        check(n_reached <= len(children), "a node has two parents")
        if len(levels) > MAX_DEPTH + 1:
            raise ModelFileError(
                f"A tree is deeper than the limit of {MAX_DEPTH:,}; train with a maximum depth."
            )
    return np.concatenate(levels)


def lay_out(
    joined: SourceTree,
    roots: Ints,
    votes: Floats,
    n_levels: Ints,
    source: SourceModel,
    budget: Budget,
) -> Trees:
    """`joined` is from `join`, and lists each level by its place among its column's `n_levels`."""
    is_split = joined.left >= 0
    column = np.where(is_split, joined.column, 0)
    is_set = is_split & (n_levels[column] > 0)
    is_number = is_split & ~is_set
    check(
        not np.isnan(joined.threshold[is_split & ~joined.is_category]).any(), "a threshold is NaN"
    )
    nodes, detail = np.zeros(len(column), TREE_NODE), np.zeros(len(column), np.uint32)
    nodes["column"], nodes["child"] = column, joined.left
    sides = np.where(joined.missing_goes_left, NUMBER, NUMBER_MISSING_RIGHT)
    nodes["kind"] = np.select([is_set, is_number], [CATEGORY, sides], LEAF)
    values, nodes["child"][~is_split] = _leaf_values(joined.values[~is_split])

    thresholds, starts, positions = _distinct_thresholds(
        column[is_number], joined.threshold[is_number], len(n_levels)
    )
    detail[is_number], nodes["operand"][is_number] = np.divmod(positions, 256)

    # The scorer is quickest when few levels go right, so the listed ones do.
    lists_left = is_set & (source.listed_go_left | ~joined.is_category)
    skips_zero = np.isin(column, source.zero_as_missing)
    splits, codes = _listed(joined, is_set, lists_left, skips_zero, n_levels[column], budget)
    n_words = n_levels[column[is_set]] // 64 + 1
    level_sets, detail[is_set], nodes["operand"][is_set] = _level_sets(
        (np.cumsum(is_set) - 1)[splits], codes, n_words, budget
    )
    order = np.arange(len(nodes))
    swapped = joined.left[lists_left]
    order[swapped], order[swapped + 1] = swapped + 1, swapped

    return Trees(
        roots=roots,
        votes=votes,
        nodes=nodes[order],
        cover=_shares(joined.cover, roots)[order],
        detail=detail[order] if is_set.any() or detail.any() else detail[:0].copy(),
        thresholds=thresholds,
        threshold_starts=starts,
        n_levels=n_levels,
        level_sets=level_sets,
        oblique_columns=np.empty((0, 0), np.uint16),
        oblique_weights=np.empty((0, 1)),
        centers=np.empty(0),
        values=values,
    )


def _leaf_values(values: Floats) -> tuple[Floats, Ints]:
    """The rows of values, and each leaf's. Leaves of one class share the first rows."""
    check(np.isfinite(values).all(), "a leaf's value is not finite")
    width = values.shape[1]
    is_pure = (np.count_nonzero(values, axis=1) == 1) & (values.max(axis=1) == 1)
    if width == 1 or np.count_nonzero(is_pure) < width:
        return values, np.arange(len(values))
    rows = np.where(is_pure, values.argmax(axis=1), width - 1 + np.cumsum(~is_pure))
    return np.concatenate([np.eye(width), values[~is_pure]]), rows


def _distinct_thresholds(
    columns: Ints, thresholds: Floats, n_columns: int
) -> tuple[Floats, Ints, Ints]:
    """Each column's thresholds in order, where those start, and each split's place among them."""
    order = np.lexsort((thresholds, columns))
    columns, thresholds = columns[order], thresholds[order]
    is_new = np.ones(len(order), np.bool_)
    is_new[1:] = (columns[1:] != columns[:-1]) | (thresholds[1:] != thresholds[:-1])
    starts = np.searchsorted(columns[is_new], np.arange(n_columns + 1))
    positions = np.empty(len(order), np.int64)
    positions[order] = np.cumsum(is_new) - 1 - starts[columns]
    return thresholds[is_new], starts, positions


def _listed(
    joined: SourceTree,
    is_set: Bools,
    lists_left: Bools,
    skips_zero: Bools,
    n_levels: Ints,
    budget: Budget,
) -> tuple[Ints, Ints]:
    """Pairs of a split and a code that it lists, in order. `n_levels` is by node here."""
    # An ordered category is split as a number, which lists the levels up to the threshold.
    ordinal = np.flatnonzero(is_set & ~joined.is_category)
    counts = np.clip(np.floor(joined.threshold[ordinal]) + 1, 0, n_levels[ordinal]).astype(np.int64)
    budget.add(CODE_BYTES * counts.sum())
    missing = np.flatnonzero(is_set & (joined.missing_goes_left == lists_left))
    splits = np.concatenate([joined.listed_nodes, ordinal.repeat(counts), missing])
    codes = np.concatenate([joined.listed_codes + 1, _ranges(counts) + 1, np.zeros_like(missing)])
    pairs = splits << 16 | codes
    # With `zero_as_missing`, the first level of an ordered category follows the missing values.
    zeros = ordinal[skips_zero[ordinal]]
    pairs = pairs[~np.isin(pairs, zeros << 16 | 1)]
    return np.divmod(np.union1d(pairs, zeros[joined.missing_goes_left[zeros]] << 16 | 1), 1 << 16)


def _level_sets(
    splits: Ints, codes: Ints, n_words: Ints, budget: Budget
) -> tuple[Array, Ints, Ints]:
    """The words that send the listed codes right, and each split's first word and listing."""
    counts = np.bincount(splits, minlength=len(n_words))
    is_list = (n_words > _MAX_PLAIN_WORDS) & (counts > 0) & (counts <= MAX_LISTED)
    is_list &= counts < n_words
    sizes = np.where(is_list, counts, n_words)
    budget.add(32 * sizes.sum())
    firsts, words = np.cumsum(sizes) - sizes, np.zeros(sizes.sum(), np.uint64)
    in_list = is_list[splits]
    places = firsts[splits] + np.where(in_list, _ranges(counts), codes >> 6)
    np.bitwise_or.at(words, places, np.where(in_list, codes, 1 << (codes & 63)).view(np.uint64))
    return words, firsts, 2 * counts * is_list


def _ranges(counts: Ints) -> Ints:
    """0 to each count in turn."""
    starts: Ints = np.cumsum(counts) - counts
    return np.arange(int(counts.sum())) - starts.repeat(counts)


def _shares(cover: Floats, roots: Ints) -> Array:
    check(np.isfinite(cover).all(), "a node's weight is not finite")
    totals = np.maximum(cover[roots[:-1]], _MIN_COVER).repeat(np.diff(roots))
    return (cover / totals).clip(_MIN_COVER, 1).astype(np.float32)
