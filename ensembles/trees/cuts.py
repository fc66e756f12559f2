"""The best cuts of one column, given its histogram.

Every kind of split is a cut in some order of the codes. A number's codes are scanned in rising
order, once with the missing code first and once without it; a category's are sorted by what they
predict, which finds the best subset for a pair of sums (Fisher 1958).
"""

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.compiled import helper, routine
from ensembles.intrinsics import lowest_bit
from ensembles.lanes import SLACK, as_bits, load
from ensembles.model.nodes import MISSING_CODE
from ensembles.trees.chance import share_kept
from ensembles.trees.draws import uniform_at
from ensembles.trees.gains import class_mass, score_cuts
from ensembles.trees.layout import EXTRA, NO_GAIN, TIE, Desk, Totals


@helper
def offer_cuts(
    cells: Array,
    n_codes: int,
    column: int,
    is_category: bool,
    threshold_code: int,
    totals: Totals,
    rules: Record,
    desk: Desk,
    leaders: Array,
) -> None:
    """Enter the column's cuts among the `leaders`, where they beat one.

    `desk.order` starts with the `n_codes` codes that occur. A `threshold_code` above 0 allows only
    the cut after it.
    """
    if is_category:
        order_levels(cells, n_codes, column, totals, rules, desk)
    has_gaps = not is_category and desk.order[0] == MISSING_CODE
    for missing_right in range(has_gaps, -1, -1):
        order = desk.order[missing_right:n_codes]
        # Only "all values against the gaps" may cut after the last code.
        scanned = order[: n_codes - 1]
        highest = score_cuts(cells, scanned, totals, rules, desk)
        gains = desk.gains[: len(scanned)]
        if rules.splitter == EXTRA:
            highest = _keep_one_cut(gains, order, is_category, threshold_code, totals.salt + column)
        share = share_kept(highest, n_codes, totals.chance, rules) if is_category else 1.0
        if highest < 0 or not beats(highest * share, leaders[-1].gain):
            continue
        least = max(leaders[-1].gain, 0.0) if len(leaders) > 1 else highest * (1 - TIE)
        # The first scan has already had the gaps on their own.
        place = _find_gain(gains, int(has_gaps and not missing_right), least)
        while place < len(gains):
            if beats(gains[place] * share, leaders[-1].gain):
                split = _make_room(leaders, gains[place] * share)
                split.column, split.last_code = column, order[place]
                split.next_code = order[place + 1] if place + 1 < len(order) else MISSING_CODE
                split.left_gradient = desk.left_gradient[place]
                split.left_mass = desk.left_mass[place]
                # With no gaps to learn from, they follow the heavier side.
                heavier_right = 2.0 * split.left_mass * (1 + TIE) < totals.mass
                split.missing_right = missing_right if has_gaps else heavier_right
            place = _find_gain(gains, place + 1, least) if len(leaders) > 1 else len(gains)


@helper
def _find_gain(gains: Floats, start: int, least: float) -> int:
    """The first place from `start` on with so high a gain, or one past the end."""
    for place in range(start, len(gains), SLACK):
        found = as_bits(load(gains, place) >= least)
        if found:
            return place + int(lowest_bit(found))
    return len(gains)


@helper
def beats(gain: float, other: float) -> bool:
    return gain > other * (1 + TIE) if other > 0 else gain > other


@helper
def _make_room(leaders: Array, gain: float) -> Record:
    rank = len(leaders) - 1
    while rank > 0 and beats(gain, leaders[rank - 1].gain):
        leaders[rank] = leaders[rank - 1]
        rank -= 1
    leaders[rank].gain = gain
    return leaders[rank]


@helper
def _keep_one_cut(
    gains: Floats, order: Array, is_category: bool, threshold_code: int, seed: int
) -> float:
    kept = int(uniform_at(seed) * len(gains))
    if not is_category:
        kept = 0
        while kept + 1 < len(gains) and order[kept + 1] <= threshold_code:
            kept += 1
    for place in range(len(gains)):
        gains[place] = gains[place] if place == kept else NO_GAIN
    return float(gains[kept])


@routine
def order_levels(
    cells: Array, n_codes: int, column: int, totals: Totals, rules: Record, desk: Desk
) -> None:
    """Sort a category's codes by their mean gradient, or their share of the heaviest class."""
    keys, heaviest, total = desk.gains, 0, float(totals.gradient)
    if totals.by_class:
        for label in range(totals.width):
            heaviest = label if desk.classes[label] > desk.classes[heaviest] else heaviest
        total = float(desk.classes[heaviest])
    # A rare level is drawn toward the node's mean, as if it had some more, average rows.
    prior = rules.level_smoothing / (totals.mass & rules.count_mask)
    for place in range(n_codes):
        code = desk.order[place]
        own = cells[code * totals.width + heaviest] + prior * total
        keys[place] = own / (cell_mass(cells, code, totals) + prior * totals.mass)
        if rules.splitter == EXTRA:
            keys[place] = uniform_at(totals.salt - (column << 16) - code - 1)
    _sort_by_key(desk.order, keys, n_codes)


@helper
def _sort_by_key(order: Array, keys: Floats, length: int) -> None:
    """Shell sort, which needs no memory and is an insertion sort for the usual few levels."""
    gap = 1
    while gap < length // 9:
        gap = 3 * gap + 1
    while gap:
        for start in range(gap, length):
            place, key, code = start, keys[start], order[start]
            while place >= gap and keys[place - gap] > key:
                keys[place], order[place] = keys[place - gap], order[place - gap]
                place -= gap
            keys[place], order[place] = key, code
        gap //= 3


@helper
def cell_mass(cells: Array, code: int, totals: Totals) -> int:
    if totals.by_class:
        return class_mass(cells, code, totals.width)
    return int(cells[np.uint64(2 * code + 1)])


@helper
def list_codes(cells: Array, n_cells: int, totals: Totals, order: Array) -> int:
    """Write the codes that occur in a histogram to `order`, and count them."""
    count = 0
    for code in range(n_cells):
        order[np.uint64(count)] = code
        count += cell_mass(cells, code, totals) != 0
    return count
