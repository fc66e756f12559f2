"""Categorical splits: sort the levels, find a threshold in that order, and store the set.

For regression and for two classes, the best subset of levels is a prefix of the levels sorted by
mean gradient (Fisher 1958). With means a 0.9, b 0.1 and c 0.5, only {b} and {b, c} need be scored.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, routine, unsigned
from ensembles.jit.intrinsics import count_bits
from ensembles.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    as_bits,
    as_floats,
    bits_of_floats,
    lane_numbers,
    load,
    load_pairs,
    store,
    where,
)
from ensembles.model.nodes import MAX_LISTED, MISSING_CODE
from ensembles.trees.histograms.ranking import rank_by_counting, rank_by_sorting
from ensembles.trees.splitting.gains import class_hessians
from ensembles.trees.structures import NodeSums, Scratch

BIN_BITS = 16  # a sort key ends in its bin's index, so that no two are equal
BIN_MASK = 2**BIN_BITS - 1
INT64_MAX = 2**63 - 1
EMPTY_KEY = INT64_MAX - BIN_MASK
_MAX_RANKED_BY_COUNTING = 512
_MAX_BITSET_ONLY_WORDS = 4  # so small a set is never a list, as bits are quicker to test


@helper
def set_keys(
    histogram: Array, candidate: Record, totals: NodeSums, params: Record, scratch: Scratch
) -> None:
    """Write sort keys: the mean gradient, or the heaviest class's share. Empty bins sort last."""
    start, heaviest, total = candidate.first_bin * totals.width, 0, totals.gradient
    if totals.by_class:
        for label in range(totals.width):
            heaviest = label if scratch.classes[label] > scratch.classes[heaviest] else heaviest
        total = scratch.classes[heaviest]
    candidate.n_levels = 0
    for place in range(0, candidate.n_bins, VECTOR_WIDTH):
        if totals.by_class:
            gradient = load(histogram, start + heaviest * candidate.n_bins + place)
            hessian = class_hessians(histogram, candidate, place, totals)
        else:
            gradient, hessian = load_pairs(histogram, start + 2 * place)
        keys = where(hessian > 0, level_keys(gradient, hessian, total, totals, params), EMPTY_KEY)
        store(scratch.keys, candidate.first_bin + place, keys + lane_numbers() + place)
        candidate.n_levels += count_bits(as_bits(hessian > 0))


@helper
def level_keys(
    gradient: Vector, hessian: Vector, total: int, totals: NodeSums, params: Record
) -> Vector:
    """Integers that rise with gradient / hessian, and whose low BIN_BITS are zero."""
    # Shrink a rare level toward the node's mean, as if it had some more rows of that mean.
    prior = params.level_smoothing / (totals.hessian & params.count_mask)
    means = (as_floats(gradient) + prior * total) / (as_floats(hessian) + prior * totals.hessian)
    bits = bits_of_floats(means)
    return where(bits < 0, bits ^ INT64_MAX, bits) & ~BIN_MASK


@helper
def order_levels(histogram: Array, candidate: Record, totals: NodeSums, scratch: Scratch) -> None:
    """Copy the histogram to `scratch.ordered`, in the order of its keys."""
    first, n_bins = candidate.first_bin, candidate.n_bins
    if n_bins <= _MAX_RANKED_BY_COUNTING:
        rank_by_counting(scratch.keys, first, n_bins, scratch.ranks, first)
    else:
        rank_by_sorting(scratch.keys[first : first + n_bins], BIN_MASK, scratch.ranks[first:])
    start = first * totals.width
    if totals.by_class:
        for run in range(start, start + totals.width * n_bins, n_bins):
            for place in range(n_bins):
                rank = scratch.ranks[unsigned(first + place)]
                scratch.ordered[unsigned(run + rank)] = histogram[unsigned(run + place)]
        return
    for place in range(n_bins):
        to, at = start + 2 * scratch.ranks[unsigned(first + place)], start + 2 * place
        pair = histogram[unsigned(at)], histogram[unsigned(at + 1)]
        scratch.ordered[unsigned(to)], scratch.ordered[unsigned(to + 1)] = pair


@routine
def write_level_set(words: Array, levels: Array, n_left: int, split: Record) -> None:
    """Store a split's levels as a bitset or a list. Unseen levels go where missing values do."""
    missing_right = split.missing_right != 0
    for place in range(len(levels)):
        missing_right = place >= n_left if levels[place] == MISSING_CODE else missing_right
    others = levels[:n_left] if missing_right else levels[n_left:]
    if len(words) > _MAX_BITSET_ONLY_WORDS and len(others) <= min(len(words) // 2, MAX_LISTED):
        for place in range(len(others)):
            words[place] = others[place]
        split.n_words, split.threshold_bin = len(others), 2 * len(others) + int(missing_right)
        return
    for word in range(len(words)):
        words[word] = ~unsigned(0) if missing_right else unsigned(0)
    for code in others:
        words[unsigned(code >> 6)] ^= unsigned(1) << unsigned(code & 63)
    split.n_words, split.threshold_bin = len(words), 0
