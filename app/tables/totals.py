"""Spotting rows of totals."""

import math
import re

import numpy as np
import polars as pl

from ensembles.columns.cells.numbers import parse_number
from ensembles.columns.cells.text import clean, fold
from ensembles.columns.errors import TableError, count_of
from ensembles.columns.inference import read_measure
from ensembles.columns.table import Table

_LABEL = re.compile(r"(grand |sub ?)?totals?|sum|average|mean|summe|gesamt|totale|totaal|合计|合計")
# "Average" and the like are left out here, as they are also levels of ratings.
_INNER_LABEL = r"(?i)^\s*(grand |sub[ -]?)?totals?:?\s*$"
_FEWEST_ROWS = 4


def ends_with_totals(table: Table) -> bool:
    """Whether the last row is labelled as totals, or all its numbers sum the rows above."""
    if table.n_rows <= _FEWEST_ROWS or not table.reading.is_laid_out:
        return False
    last = dict(zip(table.names, table.frame.row(-1), strict=True))
    filled = {name: cell for name, cell in last.items() if cell is not None and clean(str(cell))}
    for name, cell in filled.items():
        is_label = isinstance(cell, str) and _LABEL.fullmatch(fold(cell).removesuffix(":"))
        if is_label and name == next(iter(filled)) and (table.cells[name] == cell).sum() == 1:
            return True
    numbers = [name for name, cell in filled.items() if parse_number(clean(str(cell)))]
    # A single sum can be chance, unless the row also leaves cells empty.
    is_telling = len(numbers) > 1 or (len(numbers) == 1 and len(filled) < len(last))
    return is_telling and all(_ends_with_sum(table, name) for name in numbers)


def inner_totals_warnings(table: Table) -> list[str]:
    """Subtotals, or totals at the top. Only the user can tell them from a level of that name."""
    labels = table.frame.get_columns()[:1]
    if not (table.reading.is_laid_out and labels and labels[0].dtype == pl.String):
        return []
    rows = labels[0].str.contains(_INNER_LABEL).arg_true()
    if not 0 < len(rows) <= table.n_rows / _FEWEST_ROWS:
        return []
    return [
        f"{count_of(len(rows), 'row')} labelled as totals stayed in the table, from row "
        f"{rows[0] + 1} on; remove any that sum up other rows."
    ]


def _ends_with_sum(table: Table, name: str) -> bool:
    try:
        column = read_measure(table, name, "number")
    except TableError:
        return False
    if column is None or table.cells[name].dtype == pl.Boolean:
        return False
    above, total = column.values[:-1], column.values[-1]
    is_sum = math.isclose(np.nansum(above), total, rel_tol=1e-4)
    n_terms = int(np.count_nonzero(np.nan_to_num(above)))
    return is_sum and n_terms >= _FEWEST_ROWS and total not in above
