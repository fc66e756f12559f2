"""The best cuts of one trial.

Every kind of split is a cut in some order of the cells. A number's are scanned in rising order,
with the gaps first and again with them last. A category's are put in order by `levels`.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import choose, lowest_bit
from ensembles.jit.simd import VECTOR_WIDTH, as_bits, load
from ensembles.model.nodes import MISSING_CODE
from ensembles.trees.chance import share_kept
from ensembles.trees.gains import first_cut, score_cuts
from ensembles.trees.layout import NO_GAIN, TIE, Desk, Totals
from ensembles.trees.levels import write_level_set


@helper
def beats(gain: float, other: float) -> bool:
    return gain > other + abs(other) * TIE


@helper
def score_trial(
    cells: Array, trial: Record, chance: float, totals: Totals, rules: Record, desk: Desk
) -> None:
    """Find the trial's highest gain. A category must have been put in order."""
    scanned = desk.ordered if trial.is_category else cells
    best, best_side = NO_GAIN, 0
    for missing_right in range(trial.has_gaps, -1, -1):
        highest = score_cuts(scanned, trial, missing_right, totals, rules, desk)
        best_side = choose(beats(highest, best), missing_right, best_side)
        best = max(best, highest)
    trial.highest, trial.missing_right = best, best_side
    trial.share = share_kept(best, trial.n_levels, chance, rules)


@helper
def offer_cuts(
    trial: Record,
    names: Array,
    n_words: int,
    totals: Totals,
    desk: Desk,
    leaders: Array,
    drafts: Array,
) -> None:
    """Enter a scored trial's cuts among the `leaders`, where they beat one.

    `names` are the codes of its cells, and `n_words` is the size of a set of all its levels.
    """
    is_single = len(leaders) == 1
    least = trial.highest * (1 - TIE) if is_single else 0.0
    if trial.is_category:
        for place in range(trial.n_cells):
            desk.levels[unsigned(desk.ranks[unsigned(trial.first_cell + place)])] = names[place]
    for missing_right in range(trial.missing_right if is_single else trial.has_gaps, -1, -1):
        first = first_cut(trial, missing_right)
        stop = first + trial.n_cells
        cut = _find(desk.gains, first, stop, least)
        while cut < stop:
            mass, gain = desk.left_mass[unsigned(cut)], desk.gains[unsigned(cut)] * trial.share
            after = _find(desk.left_mass, cut, stop, mass + 1)  # the next cell that is not empty
            if is_single or beats(gain, leaders[-1].gain):
                split = _make_room(leaders, gain)
                split.column, gradient = trial.column, desk.left_gradient[unsigned(cut)]
                set_sides(split, gradient, mass, trial.has_gaps != 0, missing_right != 0, totals)
                if trial.is_category:
                    words, levels = drafts[split.draft][:n_words], desk.levels[: trial.n_levels]
                    write_level_set(words, levels, cut - first + 1, split)
                else:
                    split.last_code = names[unsigned(cut - first)]
                    split.next_code = names[after - first] if after < stop else MISSING_CODE
            if is_single:
                return
            cut = _find(desk.gains, after, stop, least)


@helper
def set_sides(
    split: Record, gradient: int, mass: int, has_gaps: bool, missing_right: bool, totals: Totals
) -> None:
    """With no gaps to learn from, they follow the heavier side."""
    split.left_gradient, split.left_mass = gradient, mass
    split.missing_right = choose(has_gaps, missing_right, 2.0 * mass * (1 + TIE) < totals.mass)


@helper
def _find(values: Array, start: int, stop: int, least: float) -> int:
    """The first place from `start` on with so high a value, or `stop`."""
    for place in range(start, stop, VECTOR_WIDTH):
        found = as_bits(load(values, place) >= least)
        if found:
            return min(place + int(lowest_bit(found)), stop)
    return stop


@helper
def _make_room(leaders: Array, gain: float) -> Record:
    """A place for a split of this gain, with the draft of the leader that drops out."""
    rank = len(leaders) - 1
    draft = leaders[rank].draft
    while rank > 0 and beats(gain, leaders[rank - 1].gain):
        leaders[rank] = leaders[rank - 1]
        rank -= 1
    leaders[rank].gain, leaders[rank].draft = gain, draft
    return leaders[rank]
