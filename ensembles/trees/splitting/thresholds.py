"""The best thresholds of one candidate column.

Every split is a threshold in some order of the bins. A numeric column's bins are scanned in rising
order, once with missing values on the right and once on the left. `categorical` sorts a category's.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import choose, lowest_bit
from ensembles.jit.simd import VECTOR_WIDTH, as_bits, load
from ensembles.model.nodes import MISSING_CODE
from ensembles.trees.splitting.cardinality_penalty import penalty_factor
from ensembles.trees.splitting.categorical import write_level_set
from ensembles.trees.splitting.gains import first_threshold, score_thresholds
from ensembles.trees.structures import NO_GAIN, TIE, NodeSums, Scratch


@helper
def beats(gain: float, other: float) -> bool:
    return gain > other + abs(other) * TIE


@helper
def score_candidate(
    histogram: Array,
    candidate: Record,
    noise_gain: float,
    totals: NodeSums,
    params: Record,
    scratch: Scratch,
) -> None:
    """Set the candidate's highest gain. A category's levels must already be sorted."""
    scanned = scratch.ordered if candidate.is_category else histogram
    best, best_side = NO_GAIN, 0
    for missing_right in range(candidate.has_missing, -1, -1):
        highest = score_thresholds(scanned, candidate, missing_right, totals, params, scratch)
        best_side = choose(beats(highest, best), missing_right, best_side)
        best = max(best, highest)
    candidate.gain, candidate.missing_right = best, best_side
    candidate.penalty_factor = penalty_factor(best, candidate.n_levels, noise_gain, params)


@helper
def keep_best_splits(
    candidate: Record,
    bin_codes: Array,
    n_words: int,
    totals: NodeSums,
    scratch: Scratch,
    best_splits: Array,
    pending_sets: Array,
) -> None:
    """Keep this column's best splits if they beat the node's best so far.

    `bin_codes` has the code of each histogram bin, and `n_words` is the size of a bitset of levels.
    """
    is_single = len(best_splits) == 1
    least = candidate.gain * (1 - TIE) if is_single else 0.0
    if candidate.is_category:
        for place in range(candidate.n_bins):
            rank = scratch.ranks[unsigned(candidate.first_bin + place)]
            scratch.levels[unsigned(rank)] = bin_codes[place]
    first_side = candidate.missing_right if is_single else candidate.has_missing
    for missing_right in range(first_side, -1, -1):
        first = first_threshold(candidate, missing_right)
        stop = first + candidate.n_bins
        threshold = _find(scratch.gains, first, stop, least)
        if is_single and totals.by_class:
            threshold = _most_even(threshold, stop, least, totals, scratch)
        while threshold < stop:
            hessian = scratch.left_hessian[unsigned(threshold)]
            gain = scratch.gains[unsigned(threshold)] * candidate.penalty_factor
            after = _find(scratch.left_hessian, threshold, stop, hessian + 1)  # skip empty bins
            if is_single or beats(gain, best_splits[-1].gain):
                split = _insert_split(best_splits, gain)
                split.column = candidate.column
                gradient = scratch.left_gradient[unsigned(threshold)]
                set_sides(
                    split, gradient, hessian, candidate.has_missing != 0, missing_right != 0, totals
                )
                if candidate.is_category:
                    words = pending_sets[split.pending_set][:n_words]
                    levels = scratch.levels[: candidate.n_levels]
                    write_level_set(words, levels, threshold - first + 1, split)
                else:
                    split.last_code = bin_codes[unsigned(threshold - first)]
                    split.next_code = bin_codes[after - first] if after < stop else MISSING_CODE
            if is_single:
                return
            threshold = _find(scratch.gains, after, stop, least)


@helper
def _most_even(threshold: int, stop: int, least: float, totals: NodeSums, scratch: Scratch) -> int:
    """Of the thresholds from this one on that gain `least`, the one of the most equal sides.

    Where classes of equal weight lie side by side, every split between two of them gains the same.
    Taking the lowest would peel off one class a level. A node of two classes does take the lowest.
    """
    best, best_weight = threshold, 0
    while threshold < stop:
        left = scratch.left_hessian[unsigned(threshold)]
        if beats(min(left, totals.hessian - left), best_weight):
            if best_weight and _count_classes(scratch.classes[: totals.width]) <= 2:
                break
            best, best_weight = threshold, min(left, totals.hessian - left)
        threshold = _find(scratch.gains, threshold + 1, stop, least)
    return best


@helper
def _count_classes(weights: Array) -> int:
    count = 0
    for weight in weights:
        count += weight != 0
    return count


@helper
def set_sides(
    split: Record,
    gradient: int,
    hessian: int,
    has_missing: bool,
    missing_right: bool,
    totals: NodeSums,
) -> None:
    """Set the left sums. If the node has no missing values, later ones go to the heavier side."""
    split.left_gradient, split.left_hessian = gradient, hessian
    right_is_heavier = 2.0 * hessian * (1 + TIE) < totals.hessian
    split.missing_right = choose(has_missing, missing_right, right_is_heavier)


@helper
def _find(values: Array, start: int, stop: int, least: float) -> int:
    """The first index from `start` whose value is at least `least`, or else `stop`."""
    for place in range(start, stop, VECTOR_WIDTH):
        found = as_bits(load(values, place) >= least)
        if found:
            return min(place + int(lowest_bit(found)), stop)
    return stop


@helper
def _insert_split(best_splits: Array, gain: float) -> Record:
    """The record for a new split of this gain. It reuses the dropped split's level set."""
    rank = len(best_splits) - 1
    pending_set = best_splits[rank].pending_set
    while rank > 0 and beats(gain, best_splits[rank - 1].gain):
        best_splits[rank] = best_splits[rank - 1]
        rank -= 1
    best_splits[rank].gain, best_splits[rank].pending_set = gain, pending_set
    return best_splits[rank]
