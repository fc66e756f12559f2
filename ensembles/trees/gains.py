"""The gain of each cut of one column's histogram."""

import math

from ensembles.arrays import Array, Floats, Record
from ensembles.compiled import helper, routine
from ensembles.lanes import (
    SLACK,
    Lanes,
    as_floats,
    everywhere,
    first_lanes,
    highest_of,
    load,
    store,
    sum_of,
    where,
)
from ensembles.trees.layout import NO_GAIN, Desk, Totals


@helper
def score_cuts(cells: Array, order: Array, totals: Totals, rules: Record, desk: Desk) -> float:
    """Write the gain of a cut after each code of `order` to `desk.gains`, and return the highest.

    What is not left of a cut is right of it. A cut that the rules forbid has NO_GAIN.
    """
    if totals.by_class:
        _add_up_classes(cells, order, totals, rules, desk)
    else:
        gradient = mass = 0
        for place in range(len(order)):
            gradient += cells[2 * order[place]]
            mass += cells[2 * order[place] + 1]
            desk.left_gradient[place], desk.left_mass[place] = gradient, mass
    highest = everywhere(NO_GAIN)
    for place in range(0, len(order), SLACK):
        left = load(desk.left_mass, place)
        right = everywhere(totals.mass) - left
        gains = _gains(place, as_floats(left), as_floats(right), totals, rules, desk)
        allowed = _may_be_leaf(left, rules) & _may_be_leaf(right, rules) & (gains >= 0.0)
        gains = where(allowed & first_lanes(len(order) - place), gains, NO_GAIN)
        store(desk.gains, place, gains)
        highest = where(gains > highest, gains, highest)
    return float(highest_of(highest))


@helper
def _may_be_leaf(mass: Lanes, rules: Record) -> Lanes:
    return ((mass & rules.count_mask) >= rules.min_rows) & (mass >= rules.min_mass)


@helper
def _gains(
    place: int, left: Lanes, right: Lanes, totals: Totals, rules: Record, desk: Desk
) -> Lanes:
    """With sums g and h on each side, a pair gains gl^2/hl + gr^2/hr - g^2/h, and Gini is that for
    each class. Written as one fraction, it neither cancels large terms nor divides twice.
    """
    if totals.by_class:
        found = load(desk.gains, place)
        return found if rules.entropy else found / (left * right * totals.mass)
    left, right = left + rules.l2, right + rules.l2
    gradient = load(desk.left_gradient, place)
    contrast = as_floats(gradient) * right + as_floats(gradient - totals.gradient) * left
    return contrast * contrast * totals.gain_scale / (left * right) - totals.l2_toll


@helper
def _add_up_classes(cells: Array, order: Array, totals: Totals, rules: Record, desk: Desk) -> None:
    """Leave in `desk.gains` each cut's gain in entropy, or the numerator of its gain in Gini."""
    width, left, mass = totals.width, desk.left_classes, 0
    for label in range(0, width, SLACK):
        store(left, label, 0)
    for place in range(len(order)):
        mass += class_mass(cells, order[place], width)
        squares = everywhere(0.0)
        for label in range(0, width, SLACK):
            own = load(left, label) + load(cells, order[place] * width + label)
            store(left, label, own)
            contrast = as_floats(own) * totals.mass - as_floats(load(desk.classes, label)) * mass
            squares = squares + where(first_lanes(width - label), contrast * contrast, 0.0)
        desk.left_mass[place], desk.gains[place] = mass, sum_of(squares)
        if rules.entropy:
            desk.gains[place] = _entropy(left[:width], desk.classes, mass, totals.mass)


@helper
def class_mass(cells: Array, code: int, width: int) -> int:
    masses = everywhere(0)
    for label in range(0, width, SLACK):
        masses = masses + where(first_lanes(width - label), load(cells, code * width + label), 0)
    return int(sum_of(masses))


@routine
def _entropy(left: Floats, classes: Floats, left_mass: int, mass: int) -> float:
    total = 0.0
    for label in range(len(left)):
        right = classes[label] - left[label]
        for own, side_mass in ((left[label], left_mass), (right, mass - left_mass)):
            if own > 0:
                total += own * math.log(own / side_mass * (mass / classes[label]))
    return max(total, 0.0)
