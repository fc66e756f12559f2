"""The gain of a cut after each cell of a histogram.

An empty cell repeats the cut before it, which costs less than skipping it would.
"""

import math

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, routine, unsigned
from ensembles.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    as_floats,
    broadcast,
    broadcast_last,
    highest_of,
    load,
    load_pairs,
    prefix_sums,
    store,
    where,
)
from ensembles.trees.layout import NO_GAIN, Desk, Totals


@helper
def first_cut(trial: Record, missing_right: int) -> int:
    """Where a trial's cuts start in the desk's sums and gains."""
    return int(2 * trial.first_cell + missing_right * trial.n_cells)


@helper
def score_cuts(
    cells: Array, trial: Record, missing_right: int, totals: Totals, rules: Record, desk: Desk
) -> float:
    """Write each cut's sums and gain to the desk, and return the highest gain.

    A cut that the rules forbid has NO_GAIN.
    """
    out, gaps = first_cut(trial, missing_right), 0
    if trial.has_gaps:
        gaps = cell_mass(cells, trial, 0, totals)
    if totals.by_class:
        _add_up_classes(cells, trial, missing_right, gaps, totals, rules, desk)
    else:
        _add_up_pairs(cells, trial, missing_right, gaps, desk)
    # The gaps on their own make one cut, which belongs to the scan that sends them right.
    least_rows = max(rules.min_rows, 1 + (gaps & rules.count_mask) * (1 - missing_right))
    limits, l2, highest = limits_of(least_rows, totals, rules), rules.l2, broadcast(NO_GAIN)
    for place in range(out, out + trial.n_cells, VECTOR_WIDTH):
        mass = load(desk.left_mass, place)
        if totals.by_class:
            gains = load(desk.gains, place)
        else:
            gains = pair_gains(load(desk.left_gradient, place), mass, totals, l2)
        gains = allowed_gains(gains, mass, limits)
        store(desk.gains, place, gains)
        highest = where(gains > highest, gains, highest)
    best = float(highest_of(highest))
    return best if best >= 0 else NO_GAIN


@helper
def limits_of(least_rows: int, totals: Totals, rules: Record) -> tuple[int, ...]:
    """The rules as values, which stay in registers while the desk is written to."""
    most_rows = (totals.mass & rules.count_mask) - rules.min_rows
    most_mass = totals.mass - rules.min_mass
    return rules.count_mask, least_rows, most_rows, rules.min_mass, most_mass


@helper
def allowed_gains(gains: Vector, left: Vector, limits: tuple[int, ...]) -> Vector:
    count_mask, least_rows, most_rows, least_mass, most_mass = limits
    rows = left & count_mask
    has_rows = (rows >= least_rows) & (rows <= most_rows)
    return where(has_rows & (left >= least_mass) & (left <= most_mass), gains, NO_GAIN)


@helper
def _add_up_pairs(cells: Array, trial: Record, missing_right: int, gaps: int, desk: Desk) -> None:
    start, out = 2 * trial.first_cell, first_cut(trial, missing_right)
    gradient = broadcast(-cells[unsigned(start)] * missing_right)
    mass = broadcast(-gaps * missing_right)
    for place in range(0, trial.n_cells, VECTOR_WIDTH):
        gradients, masses = load_pairs(cells, start + 2 * place)
        gradients, masses = prefix_sums(gradients), prefix_sums(masses)
        store(desk.left_gradient, out + place, gradient + gradients)
        store(desk.left_mass, out + place, mass + masses)
        gradient, mass = gradient + broadcast_last(gradients), mass + broadcast_last(masses)


@helper
def pair_gains(gradient: Vector, mass: Vector, totals: Totals, l2: float) -> Vector:
    """With sums g and h on each side, a pair gains gl^2/hl + gr^2/hr - g^2/h, and Gini is that for
    each class. Written as one fraction, it neither cancels large terms nor divides twice.
    """
    left, right = as_floats(mass) + l2, as_floats(broadcast(totals.mass) - mass) + l2
    contrast = as_floats(gradient) * right + as_floats(gradient - totals.gradient) * left
    return contrast * contrast * totals.gain_scale / (left * right) - totals.l2_toll


@helper
def _add_up_classes(
    cells: Array,
    trial: Record,
    missing_right: int,
    gaps: int,
    totals: Totals,
    rules: Record,
    desk: Desk,
) -> None:
    """Write the left masses, and the gains in Gini or entropy."""
    start, n_cells = trial.first_cell * totals.width, trial.n_cells
    out, mass = first_cut(trial, missing_right), broadcast(-gaps * missing_right)
    for place in range(0, n_cells, VECTOR_WIDTH):
        mass = broadcast_last(mass) + prefix_sums(class_masses(cells, trial, place, totals))
        store(desk.left_mass, out + place, mass)
        store(desk.gains, out + place, 0.0)
    if rules.entropy:
        own = cells[start : start + n_cells * totals.width]
        classes, left = desk.classes[: totals.width], desk.left_classes
        _entropies(own, missing_right, classes, left, desk.left_mass[out:], desk.gains[out:])
        return
    for label in range(totals.width):
        run, total = start + label * n_cells, desk.classes[unsigned(label)]
        own = broadcast(-cells[unsigned(run)] * missing_right)
        for place in range(0, n_cells if total else 0, VECTOR_WIDTH):
            own = broadcast_last(own) + prefix_sums(load(cells, run + place))
            left = as_floats(load(desk.left_mass, out + place))
            contrast = as_floats(own) * totals.mass - left * total
            store(desk.gains, out + place, load(desk.gains, out + place) + contrast * contrast)
    for place in range(out, out + n_cells, VECTOR_WIDTH):
        left = load(desk.left_mass, place)
        sizes = as_floats(left) * as_floats(broadcast(totals.mass) - left) * totals.mass
        store(desk.gains, place, load(desk.gains, place) / sizes)


@helper
def class_masses(cells: Array, trial: Record, place: int, totals: Totals) -> Vector:
    """The masses of eight cells in class form."""
    masses, start = broadcast(0), trial.first_cell * totals.width + place
    for label in range(totals.width):
        masses = masses + load(cells, start + label * trial.n_cells)
    return masses


@helper
def cell_mass(cells: Array, trial: Record, place: int, totals: Totals) -> int:
    start = trial.first_cell * totals.width
    if not totals.by_class:
        return int(cells[unsigned(start + 2 * place + 1)])
    mass = 0
    for label in range(totals.width):
        mass += cells[unsigned(start + label * trial.n_cells + place)]
    return mass


@routine
def _entropies(
    cells: Array, missing_right: int, classes: Array, left: Array, left_mass: Array, gains: Array
) -> None:
    n_cells, mass = len(cells) // len(classes), 0
    for label in range(len(classes)):
        left[label], mass = -cells[label * n_cells] * missing_right, mass + classes[label]
    for place in range(n_cells):
        if place and left_mass[place] == left_mass[place - 1]:
            gains[place] = gains[place - 1]
            continue
        for label in range(len(classes)):
            left[label] += cells[label * n_cells + place]
        gains[place] = _entropy(left, classes, left_mass[place], mass)


@helper
def _entropy(left: Array, classes: Array, left_mass: int, mass: int) -> float:
    total = 0.0
    for label in range(len(classes)):
        right = classes[label] - left[label]
        for own, side_mass in ((left[label], left_mass), (right, mass - left_mass)):
            if own > 0:
                total += own * math.log(own / side_mass * (mass / classes[label]))
    return max(total, 0.0)
