"""Histograms of a few columns, at a cost that follows the node's rows and not the bins.

Where the rows are fewer than the codes, each code gives way to its rank in the node. Five rows with
the codes 200 17 90 17 254 fill the cells 3 0 2 0 4, and their cuts take one vector to score.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import choose, lowest_bit
from ensembles.jit.simd import VECTOR_WIDTH, as_bits, lane_count, load, store
from ensembles.model.nodes import MISSING_CODE
from ensembles.trees.bins import Codes, first_code, narrow_codes
from ensembles.trees.filling import Lane, add_stats, fill_lanes
from ensembles.trees.layout import Desk, Direct, Totals, new_totals
from ensembles.trees.ranking import rank_by_counting, rank_by_marking

_MOST_COUNTED = 64  # rows
_CELLS_PER_ROW = 8  # with more sums than this to a row, scoring them all costs more than ranking


@helper
def reads_in_place(n_rows: int, width: int, rules: Record) -> bool:
    """Whether a node is too large to rank any column, and so can fill straight from the table."""
    is_large = n_rows > max(min(rules.most_codes, _MOST_COUNTED), VECTOR_WIDTH)
    return bool(is_large and rules.most_codes * width <= n_rows * _CELLS_PER_ROW)


@helper
def gather_stats(
    bud: Record, rows: Array, stats: Array, rules: Record, direct: Direct, desk: Desk
) -> Totals:
    """Line up the node's stats once, for all the columns that it tries."""
    own = direct.stats
    if not rules.by_class:
        for i in range(0 if reads_in_place(len(rows), 2, rules) else len(rows)):
            own[2 * i], own[2 * i + 1] = stats[2 * rows[i]], stats[2 * rows[i] + 1]
        return new_totals(False, 2, bud.gradient, bud, rules)
    width = _renumber_classes(rows, stats, direct, desk)
    by_class = width > 2 or rules.entropy != 0
    if not by_class:
        for i in range(len(rows)):
            own[2 * i] *= own[2 * i + 1]
    return new_totals(by_class, width, desk.classes[1], bud, rules)


@helper
def _renumber_classes(rows: Array, stats: Array, direct: Direct, desk: Desk) -> int:
    """Deep nodes hold few of the classes, and cells need be no wider than that."""
    own, masses, places = direct.stats, direct.class_masses, direct.class_places
    for i in range(len(rows)):
        own[2 * i], own[2 * i + 1] = label, mass = stats[2 * rows[i]], stats[2 * rows[i] + 1]
        masses[unsigned(label)] += mass
    width, by_rows = 0, len(rows) < len(masses)
    for i in range(min(len(rows), len(masses))):
        label = unsigned(own[2 * i] if by_rows else i)
        # Whether a class is new cannot be predicted, so the next place is made ready regardless.
        is_new = masses[label] != 0
        desk.classes[unsigned(width)], masses[label] = masses[label], 0
        places[label] = choose(is_new, width, places[label])
        width += is_new
    for i in range(len(rows)):
        own[2 * i] = places[unsigned(own[2 * i])]
    return width


@helper
def room_for(n_rows: int, codes: Array) -> int:
    """The length in `Direct.codes` of a code for each row, in whole vectors."""
    return int((n_rows + lane_count(codes) - 1) & -lane_count(codes))


@helper
def place_rows(trial: Record, n_rows: int, n_codes: int, width: int, direct: Direct) -> None:
    """Decide each row's cell. `has_gaps` comes to say whether the first cell is for gaps."""
    codes, start, ranks = direct.codes, trial.codes, trial.codes + room_for(n_rows, direct.codes)
    trial.places, trial.has_gaps, n_cells = ranks, 0, n_rows
    if n_rows <= VECTOR_WIDTH or n_rows <= min(n_codes, _MOST_COUNTED):
        rank_by_counting(codes, start, n_rows, codes, ranks)
        for place in range(0, n_rows, lane_count(codes)):
            gaps = as_bits(load(codes, start + place) <= MISSING_CODE)
            trial.has_gaps |= lowest_bit(gaps) < min(n_rows - place, lane_count(codes))
    elif n_codes * width > n_rows * _CELLS_PER_ROW:
        seen = direct.seen[: n_codes // 64 + 1]
        n_cells = rank_by_marking(codes[start : start + n_rows], seen, codes[ranks:])
        trial.has_gaps = seen[0, 0] & 1
    else:
        trial.places, trial.has_gaps, n_cells = start, 1, n_codes
    trial.n_cells = (n_cells + VECTOR_WIDTH - 1) & -VECTOR_WIDTH


@helper
def fill_cells(trials: Array, n_rows: int, totals: Totals, direct: Direct) -> None:
    """All trials take each row in turn, so that one need not wait for its last sum to be stored."""
    if totals.by_class:
        _fill(trials, n_rows, totals.width, True, direct)
    else:
        _fill(trials, n_rows, 2, False, direct)


@helper
def _fill(trials: Array, n_rows: int, width: int, by_class: bool, direct: Direct) -> None:
    for i in range(n_rows):
        first, mass = direct.stats[2 * i], direct.stats[2 * i + 1]
        for trial in trials:
            place = direct.codes[unsigned(trial.places + i)]
            start = trial.first_cell * width
            add_stats(direct.cells, start, trial.n_cells, place, first, mass, by_class)


@helper
def fill_in_place(
    trials: Array,
    codes: Codes,
    rows: Array,
    stats: Array,
    totals: Totals,
    rules: Record,
    direct: Direct,
) -> None:
    narrow, step = narrow_codes(codes, len(rows))

    def lane(index: int) -> Lane:
        trial = trials[unsigned(min(index, len(trials) - 1))]
        start = trial.first_cell * totals.width
        return Lane(first_code(codes, trial.column, step), start, trial.n_cells)

    lanes = lane(0), lane(1), lane(2), lane(3), lane(4), lane(5), lane(6), lane(7)
    by_row, cells = rules.by_class == 0, direct.cells
    own = stats if by_row else direct.stats
    if totals.by_class:
        fill_lanes(cells, lanes, len(trials), narrow, step, rows, own, False, True)
    else:
        fill_lanes(cells, lanes, len(trials), narrow, step, rows, own, by_row, False)


@helper
def clear_cells(last: Record, width: int, direct: Direct) -> None:
    for cell in range(0, (last.first_cell + last.n_cells) * width, VECTOR_WIDTH):
        store(direct.cells, cell, 0)


@helper
def name_cells(trial: Record, n_rows: int, direct: Direct) -> None:
    """Note the code of each cell that a ranked trial's rows fill."""
    for i in range(n_rows):
        place = direct.codes[unsigned(trial.places + i)]
        direct.names[place] = direct.codes[unsigned(trial.codes + i)]
