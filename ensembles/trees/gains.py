"""The gain of each cut of one column's histogram.

Each function takes codes in some order, writes the gain of a cut after each of them to
`desk.gains` (NO_GAIN where the rules forbid it), and returns the highest. What is not on the left
of a cut is on its right.
"""

import math

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.compiled import helper, reordered
from ensembles.trees.layout import NO_GAIN, Desk, Totals


@helper
def score_cuts(cells: Array, order: Array, totals: Totals, rules: Record, desk: Desk) -> float:
    if totals.by_class:
        return _score_class_cuts(cells, order, totals, rules, desk)
    gradient = mass = 0
    for place in range(len(order)):
        gradient += cells[2 * order[place]]
        mass += cells[2 * order[place] + 1]
        desk.left_gradient[place] = gradient
        desk.left_mass[place] = mass
    return _score_pair_cuts(len(order), totals, rules, desk)


@reordered
def _score_pair_cuts(n_cuts: int, totals: Totals, rules: Record, desk: Desk) -> float:
    # With sums g and h on each side, the gain is gl^2/hl + gr^2/hr - g^2/h. Written as one
    # fraction, it neither cancels large terms nor divides twice.
    l2, mask, min_rows, min_mass = rules.l2, rules.count_mask, rules.min_rows, rules.min_mass
    both = totals.mass + 2 * l2
    toll = float(totals.gradient) ** 2 * l2 / (both * (totals.mass + l2))
    scale = (2.0 if rules.by_class else 1.0) / both  # Gini counts both classes
    highest = NO_GAIN
    for place in range(n_cuts):
        left_mass, left_gradient = desk.left_mass[place], desk.left_gradient[place]
        right_mass = totals.mass - left_mass
        left, right = left_mass + l2, right_mass + l2
        contrast = left_gradient * right - (totals.gradient - left_gradient) * left
        gain = contrast * contrast * scale / (left * right) - toll
        allowed = _allowed(left_mass, right_mass, mask, min_rows, min_mass) & (gain >= 0)
        gain = gain if allowed else NO_GAIN
        desk.gains[place] = gain
        highest = gain if gain > highest else highest
    return highest


@helper
def _allowed(left_mass: int, right_mass: int, mask: int, min_rows: int, min_mass: float) -> bool:
    enough_rows = min(left_mass & mask, right_mass & mask) >= min_rows
    return enough_rows & (min(left_mass, right_mass) >= min_mass)


@helper
def _score_class_cuts(
    cells: Array, order: Array, totals: Totals, rules: Record, desk: Desk
) -> float:
    width = totals.width
    left, classes = desk.left_classes[:width], desk.classes[:width]
    for label in range(width):
        left[label] = 0.0
    mass, highest = 0, NO_GAIN
    for place in range(len(order)):
        first = order[place] * width
        for label in range(width):
            added = cells[np.uint64(first + label)]
            left[label] += added
            mass += added
        gain = NO_GAIN
        if _allowed(mass, totals.mass - mass, rules.count_mask, rules.min_rows, rules.min_mass):
            sides = float(mass), float(totals.mass - mass)
            gain = (
                _entropy(left, classes, *sides) if rules.entropy else _gini(left, classes, *sides)
            )
        desk.left_mass[place], desk.gains[place] = mass, gain
        highest = max(highest, gain)
    return highest


@reordered
def _gini(left: Floats, classes: Floats, left_mass: float, right_mass: float) -> float:
    mass, total = left_mass + right_mass, 0.0
    for label in range(len(left)):
        contrast = left[label] * mass - classes[label] * left_mass
        total += contrast * contrast
    return total / (left_mass * right_mass * mass)


@helper
def _entropy(left: Floats, classes: Floats, left_mass: float, right_mass: float) -> float:
    mass, total = left_mass + right_mass, 0.0
    for label in range(len(left)):
        for own, side_mass in (
            (left[label], left_mass),
            (classes[label] - left[label], right_mass),
        ):
            if own > 0:
                total += own * math.log(own * mass / (side_mass * classes[label]))
    return max(total, 0.0)
