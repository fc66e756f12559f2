"""One column's histogram at a time, at a cost that follows the node's rows and not the bins."""

import numpy as np

from ensembles.arrays import Array, Record
from ensembles.compiled import helper
from ensembles.intrinsics import count_bits, lowest_bit
from ensembles.lanes import SLACK, as_bits, load, store
from ensembles.trees.bins import LANES, Codes
from ensembles.trees.kept import add_row
from ensembles.trees.layout import Desk, Direct, Totals, new_totals


@helper
def gather_stats(
    bud: Record,
    rows: Array,
    stats: Array,
    totals: Totals,
    rules: Record,
    direct: Direct,
    desk: Desk,
) -> Totals:
    """Line up the node's stats once, for all the columns that it tries."""
    own = direct.stats
    if not rules.by_class:
        for i in range(len(rows)):
            own[2 * i], own[2 * i + 1] = stats[2 * rows[i]], stats[2 * rows[i] + 1]
        return totals
    width = _renumber_classes(rows, stats, direct, desk)
    by_class = width > 2 or rules.entropy != 0
    if not by_class:
        for i in range(len(rows)):
            own[2 * i] *= own[2 * i + 1]
    return new_totals(by_class, width, desk.classes[1], bud, rules, totals.salt)


@helper
def _renumber_classes(rows: Array, stats: Array, direct: Direct, desk: Desk) -> int:
    """Deep nodes hold few of the classes, and cells need be no wider than that."""
    width = 0
    for i in range(len(rows)):
        label, mass = np.uint64(stats[2 * rows[i]]), stats[2 * rows[i] + 1]
        # Whether a class is new cannot be predicted, so the next place is made ready regardless.
        direct.present[np.uint64(width)], desk.classes[np.uint64(width)] = label, 0
        is_new = direct.class_places[label] < 0
        direct.class_places[label] += is_new * (width + 1)
        width += is_new
        place = direct.class_places[label]
        direct.stats[2 * i], direct.stats[2 * i + 1] = place, mass
        desk.classes[np.uint64(place)] += mass
    for place in range(width):
        direct.class_places[np.uint64(direct.present[place])] = -1
    return width


@helper
def fill_column(
    codes: Codes, column: int, rows: Array, totals: Totals, direct: Direct, order: Array
) -> int:
    layout = codes.columns[column]
    if layout.group < len(codes.narrow):
        narrow = codes.narrow[layout.group][layout.lane :]
        return fill_cells(narrow, LANES, layout.n_codes, rows, totals, direct, order)
    wide = codes.wide[layout.group - len(codes.narrow)]
    return fill_cells(wide, 1, layout.n_codes, rows, totals, direct, order)


@helper
def fill_cells(
    codes: Array, step: int, n_cells: int, rows: Array, totals: Totals, direct: Direct, order: Array
) -> int:
    """Add up the rows by their codes, list the codes that occur in `order`, and count them."""
    for i in range(len(rows)):
        code = codes[np.uint64(step * rows[i])]
        direct.occupied[code] = 1
        if totals.by_class:
            add_row(direct.cells, code * totals.width, direct.stats, i, True)
        else:
            # Rows often repeat a cell here, and a scalar sum is ready again sooner than a vector.
            direct.cells[2 * code] += direct.stats[2 * i]
            direct.cells[2 * code + 1] += direct.stats[2 * i + 1]
    return _list_occupied(direct.occupied, n_cells, order)


@helper
def _list_occupied(occupied: Array, n_cells: int, order: Array) -> int:
    count = 0
    for first in range(0, n_cells, 64):
        bits = as_bits(load(occupied, first) > 0)
        store(occupied, first, 0)
        place, count = count, count + count_bits(bits)
        # Writing a few codes too many is cheaper than a branch on each.
        while True:
            for ahead in range(4):
                order[np.uint64(place + ahead)] = first + lowest_bit(bits)
                bits &= bits - 1
            place += 4
            if not bits:
                break
    return count


@helper
def clear_cells(cells: Array, order: Array, n_codes: int, totals: Totals) -> None:
    if not totals.by_class:
        for place in range(n_codes):
            cells[2 * order[place]] = cells[2 * order[place] + 1] = 0
        return
    for label in range(0, totals.width, SLACK):
        for place in range(n_codes):
            store(cells, order[place] * totals.width + label, 0)
