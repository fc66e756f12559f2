"""A category's levels: put in order, so that a cut in that order is a split, and written as a set.

Ordering levels by what they predict finds the best subset for a pair of sums (Fisher 1958).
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
from ensembles.trees.gains import class_masses
from ensembles.trees.layout import Desk, Totals
from ensembles.trees.ranking import rank_by_counting, rank_by_sorting

PLACE_BITS = 16  # a key ends in its cell's place, so that no two are equal
PLACES = 2**PLACE_BITS - 1
LARGEST = 2**63 - 1
EMPTY_KEY = LARGEST - PLACES
_MOST_COUNTED = 512
_FEW_WORDS = 4  # so small a set is always bits, which are quicker to test


@helper
def set_keys(cells: Array, trial: Record, totals: Totals, rules: Record, desk: Desk) -> None:
    """Key the cells by mean gradient or by the share of the heaviest class, empty ones last."""
    start, heaviest, total = trial.first_cell * totals.width, 0, totals.gradient
    if totals.by_class:
        for label in range(totals.width):
            heaviest = label if desk.classes[label] > desk.classes[heaviest] else heaviest
        total = desk.classes[heaviest]
    trial.n_levels = 0
    for place in range(0, trial.n_cells, VECTOR_WIDTH):
        if totals.by_class:
            own = load(cells, start + heaviest * trial.n_cells + place)
            mass = class_masses(cells, trial, place, totals)
        else:
            own, mass = load_pairs(cells, start + 2 * place)
        keys = where(mass > 0, level_keys(own, mass, total, totals, rules), EMPTY_KEY)
        store(desk.keys, trial.first_cell + place, keys + lane_numbers() + place)
        trial.n_levels += count_bits(as_bits(mass > 0))


@helper
def level_keys(own: Vector, mass: Vector, total: int, totals: Totals, rules: Record) -> Vector:
    """Integers that rise with own / mass, and leave their last bits free."""
    # A rare level is drawn toward the node's mean, as if it had some more, average rows.
    prior = rules.level_smoothing / (totals.mass & rules.count_mask)
    means = (as_floats(own) + prior * total) / (as_floats(mass) + prior * totals.mass)
    bits = bits_of_floats(means)
    return where(bits < 0, bits ^ LARGEST, bits) & ~PLACES


@helper
def order_levels(cells: Array, trial: Record, totals: Totals, desk: Desk) -> None:
    """Copy the histogram to `desk.ordered`, in the order of its keys."""
    first, n_cells = trial.first_cell, trial.n_cells
    if n_cells <= _MOST_COUNTED:
        rank_by_counting(desk.keys, first, n_cells, desk.ranks, first)
    else:
        rank_by_sorting(desk.keys[first : first + n_cells], PLACES, desk.ranks[first:])
    start = first * totals.width
    if totals.by_class:
        for run in range(start, start + totals.width * n_cells, n_cells):
            for place in range(n_cells):
                rank = desk.ranks[unsigned(first + place)]
                desk.ordered[unsigned(run + rank)] = cells[unsigned(run + place)]
        return
    for place in range(n_cells):
        to, at = start + 2 * desk.ranks[unsigned(first + place)], start + 2 * place
        pair = cells[unsigned(at)], cells[unsigned(at + 1)]
        desk.ordered[unsigned(to)], desk.ordered[unsigned(to + 1)] = pair


@routine
def write_level_set(words: Array, levels: Array, n_left: int, split: Record) -> None:
    """Write a split's set, and its `cut`. Levels that the node never saw go with the gaps."""
    missing_right = split.missing_right != 0
    for place in range(len(levels)):
        missing_right = place >= n_left if levels[place] == MISSING_CODE else missing_right
    others = levels[:n_left] if missing_right else levels[n_left:]
    if len(words) > _FEW_WORDS and len(others) <= min(len(words) // 2, MAX_LISTED):
        for place in range(len(others)):
            words[place] = others[place]
        split.n_words, split.cut = len(others), 2 * len(others) + int(missing_right)
        return
    for word in range(len(words)):
        words[word] = ~unsigned(0) if missing_right else unsigned(0)
    for code in others:
        words[unsigned(code >> 6)] ^= unsigned(1) << unsigned(code & 63)
    split.n_words, split.cut = len(words), 0
