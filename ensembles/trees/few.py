"""The search of a node whose rows fit one vector, as three in four of a full tree's nodes do.

It needs no histogram. Each lane holds a row's key and stands for the cut after that key, and each
row is added to the lanes that it lies left of. It finds the split that the trials would.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.intrinsics import choose, element
from ensembles.jit.simd import (
    Vector,
    as_bits,
    broadcast,
    highest_of,
    lane_numbers,
    lowest_of,
    store,
    where,
)
from ensembles.model.nodes import MISSING_CODE
from ensembles.trees.bins import Codes, first_code, narrow_codes
from ensembles.trees.cuts import beats, set_sides
from ensembles.trees.draws import column_bit, draw_column
from ensembles.trees.gains import allowed_gains, limits_of, pair_gains
from ensembles.trees.layout import NO_GAIN, TIE, Desk, Direct, Growth, Totals
from ensembles.trees.levels import LARGEST, PLACE_BITS, PLACES, level_keys, write_level_set

_GAPS_LAST = 1 << PLACE_BITS  # a key above every code, that still ends in the missing code


@helper
def search_few(
    bud: Record, totals: Totals, codes: Codes, growth: Growth, direct: Direct, desk: Desk
) -> None:
    """Leave the best split in `direct.leaders`. The stats must be lined up, in pair form."""
    rules, state, split = growth.rules[0], growth.state[0], direct.leaders[0]
    rows, limits = growth.rows[bud.start : bud.stop], limits_of(rules.min_rows, totals, rules)
    n_due = 1 if len(rows) == 2 else rules.n_candidates  # two rows can part in only one way
    best = broadcast(NO_GAIN), broadcast(0), broadcast(0), broadcast(0)
    highest, best_column = NO_GAIN, 0
    for turn in range(len(direct.draws)):
        column = draw_column(turn, direct.draws, rules, state)
        if bud.constants & column_bit(column):
            continue
        keys = _gather(codes, column, rows, desk.keys)
        if not as_bits(keys != desk.keys[0]):
            bud.constants |= column_bit(column)
            continue
        has_gaps = as_bits(keys <= MISSING_CODE) != 0
        if codes.columns[unsigned(column)].is_category:
            own, mass = _add_up(keys, len(rows), True, direct.stats, desk.keys)
            keys, has_gaps = level_keys(own, mass, totals.gradient, totals, rules) + keys, False
        for missing_right in range(has_gaps, -1, -1):
            order = where(keys <= MISSING_CODE, keys + _GAPS_LAST * missing_right, keys)
            gradient, mass = _add_up(order, len(rows), False, direct.stats, desk.keys)
            gains = allowed_gains(pair_gains(gradient, mass, totals, rules.l2), mass, limits)
            if has_gaps:  # on their own they make one cut, which counts when they go right
                gains = where(order > MISSING_CODE, gains, NO_GAIN)
            gain = highest_of(gains)
            is_better = beats(gain, highest) & (gain >= 0)
            best = _either(is_better, (gains, order, gradient, mass), best)
            highest, best_column = max(gain, highest), choose(is_better, column, best_column)
        n_due -= 1
        if n_due <= 0 and highest >= 0:
            break
    if highest >= 0:
        split.column = best_column
        _describe(split, best, totals, codes, desk.levels, growth.drafts)


@helper
def _gather(codes: Codes, column: int, rows: Array, each: Array) -> Vector:
    """The rows' codes. The spare lanes repeat the first row's, which `each` also gets."""
    narrow, step = narrow_codes(codes, len(rows))
    first = first_code(codes, column, step)
    each[0] = element(narrow, first + step * rows[0])
    found = broadcast(each[0])
    for i in range(1, len(rows)):
        found = where(lane_numbers() != i, found, element(narrow, first + step * rows[i]))
    return found


@helper
def _add_up(
    keys: Vector, n_rows: int, equal: bool, stats: Array, each: Array
) -> tuple[Vector, Vector]:
    """For each lane, the sums of the rows with an equal key, or else with one that is no higher."""
    store(each, 0, keys)
    gradient = mass = broadcast(0)
    for i in range(n_rows):
        is_other = keys != each[i] if equal else keys < each[i]
        gradient = where(is_other, gradient, gradient + stats[2 * i])
        mass = where(is_other, mass, mass + stats[2 * i + 1])
    return gradient, mass


@helper
def _either(is_first: bool, first: tuple[Vector, ...], second: tuple[Vector, ...]) -> Vector:
    """A choice without a branch, which would be mispredicted."""
    mask = broadcast(signed(is_first)) > 0
    gains, keys = where(mask, first[0], second[0]), where(mask, first[1], second[1])
    return gains, keys, where(mask, first[2], second[2]), where(mask, first[3], second[3])


@helper
def _describe(
    split: Record, best: Vector, totals: Totals, codes: Codes, levels: Array, drafts: Array
) -> None:
    """Of the column's best cuts, write the one with the lowest key."""
    gains, keys, gradient, mass = best
    split.gain, layout = highest_of(gains), codes.columns[unsigned(split.column)]
    last = lowest_of(where(gains >= split.gain * (1 - TIE), keys, LARGEST))
    left_gradient = lowest_of(where(keys != last, broadcast(LARGEST), gradient))
    left_mass = lowest_of(where(keys != last, broadcast(LARGEST), mass))
    gaps_last = as_bits(keys >= _GAPS_LAST) != 0
    has_gaps = not layout.is_category and as_bits(keys & PLACES <= MISSING_CODE) != 0
    set_sides(split, left_gradient, left_mass, has_gaps, gaps_last, totals)
    if not layout.is_category:
        split.last_code, split.next_code = last, _key_after(last, keys) & PLACES
        return
    key, n_levels, n_left = lowest_of(keys), 0, 0
    while key != LARGEST:
        levels[n_levels] = key & PLACES
        key, n_levels, n_left = _key_after(key, keys), n_levels + 1, n_left + (key <= last)
    write_level_set(drafts[split.draft][: layout.n_words], levels[:n_levels], n_left, split)


@helper
def _key_after(key: int, keys: Vector) -> int:
    return int(lowest_of(where(keys > key, keys, LARGEST)))
