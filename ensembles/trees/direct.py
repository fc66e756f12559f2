"""One column's histogram at a time, at a cost that follows the node's rows and not the bins."""

import numpy as np

from ensembles.arrays import Array, Record
from ensembles.compiled import helper
from ensembles.intrinsics import lowest_bit
from ensembles.trees.cuts import list_codes
from ensembles.trees.kept import add_row
from ensembles.trees.layout import Desk, Direct, Totals


@helper
def gather_stats(
    bud: Record, rows: Array, stats: Array, rules: Record, salt: int, direct: Direct, desk: Desk
) -> Totals:
    """Line up the node's stats once, for all the columns that it tries."""
    own = direct.stats
    for i in range(len(rows)):
        own[i, 0], own[i, 1] = stats[rows[i], 0], stats[rows[i], 1]
    if not rules.by_class:
        return Totals(False, 2, bud.gradient, bud.mass, salt)
    width = _renumber_classes(len(rows), direct, desk)
    gradient = 0
    by_class = width > 2 or rules.entropy != 0
    if not by_class:
        for i in range(len(rows)):
            own[i, 0] *= own[i, 1]
            gradient += own[i, 0]
    return Totals(by_class, width, gradient, bud.mass, salt)


@helper
def _renumber_classes(n_rows: int, direct: Direct, desk: Desk) -> int:
    """Deep nodes hold few of the classes, and cells need be no wider than that."""
    width = 0
    for i in range(n_rows):
        label = np.uint64(direct.stats[i, 0])
        if direct.class_places[label] < 0:
            direct.class_places[label], direct.present[width] = width, label
            desk.classes[width] = 0.0
            width += 1
        place = direct.class_places[label]
        direct.stats[i, 0] = place
        desk.classes[np.uint64(place)] += direct.stats[i, 1]
    for place in range(width):
        direct.class_places[direct.present[place]] = -1
    return width


@helper
def fill_cells(n_rows: int, n_cells: int, totals: Totals, direct: Direct, order: Array) -> int:
    """Add up the rows by `direct.codes`, list the codes that occur in `order`, and count them."""
    cells, codes, width = direct.cells, direct.codes, totals.width
    if totals.by_class:
        for i in range(n_rows):
            add_row(cells, codes[i] * width, direct.stats, i, True)
    else:
        for i in range(n_rows):
            add_row(cells, codes[i] * 2, direct.stats, i, False)
    if 2 * n_rows >= n_cells * width:
        return list_codes(cells, n_cells, totals, order)
    return _list_few_codes(codes[:n_rows], n_cells, direct.occupied, order)


@helper
def _list_few_codes(codes: Array, n_cells: int, occupied: Array, order: Array) -> int:
    for i in range(len(codes)):
        occupied[codes[i] >> 6] |= 1 << (codes[i] & 63)
    count = 0
    for word in range((n_cells + 63) >> 6):
        bits = occupied[word]
        occupied[word] = 0
        while bits:
            order[np.uint64(count)] = (word << 6) + lowest_bit(bits)
            bits &= bits - 1
            count += 1
    return count


@helper
def clear_cells(cells: Array, order: Array, n_codes: int, totals: Totals) -> None:
    if totals.by_class:
        for place in range(n_codes):
            for label in range(totals.width):
                cells[np.uint64(order[place] * totals.width + label)] = 0
    else:
        for place in range(n_codes):
            cells[2 * order[place]] = cells[2 * order[place] + 1] = 0
