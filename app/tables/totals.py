"""Finding rows of totals and subtotals, which are not observations."""

import math
import re

import numpy as np
import polars as pl

from app.tables.options import ReadOptions
from ensembles.arrays import Floats, Ints
from ensembles.columns.cells.numbers import parse_number
from ensembles.columns.cells.text import clean, fold_case
from ensembles.columns.errors import TableError, count_of
from ensembles.columns.inference import read_numbers_or_dates
from ensembles.columns.table import Table

_LABEL = re.compile(r"(grand |sub ?)?totals?|sum|average|mean|summe|gesamt|totale|totaal|合计|合計")
# "Average" and the like are left out here, as they are also levels of ratings.
_WORD = r"((grand |sub[ -]?)?totals?|(zwischen|gesamt)?summe|gesamt|sous-total|[小合][计計])"
_EXACT_LABEL = rf"(?i)^\s*{_WORD}:?\s*$"
_PARTIAL_LABEL = rf"(?i)^\s*{_WORD}\b|\b{_WORD}:?\s*$"  # As in "North Total".
_CERTAIN_LABEL = r"(?i)^\s*(grand |sub[ -]?)totals?:?\s*$"
_LABEL_COLUMNS = 3
_SUMMED_COLUMNS = 10
_MOST_UNLABELLED = 1_000
_FEWEST_ROWS = 4


def without_totals(table: Table, options: ReadOptions) -> Table:
    if options.totals == "keep" or not table.reading.is_spreadsheet:
        return table
    warnings = table.reading.warnings
    if options.skip_footer is None and ends_with_totals(table):
        table = Table(table.frame.head(-1), table.reading)
        warnings.append(
            "The last row was dropped as a row of totals; set `skip_footer` to 0 to keep it."
        )
    if not len(rows := _subtotal_rows(table, options)):
        return table
    warnings.append(
        f"Dropped {count_of(len(rows), 'row')} of totals, from row {rows[0] + 1} on; `totals` "
        "changes that."
    )
    return Table(table.frame[np.delete(np.arange(table.n_rows), rows)], table.reading)


def ends_with_totals(table: Table) -> bool:
    """Whether the last row is labelled as totals, or all its numbers sum the rows above."""
    if table.n_rows <= _FEWEST_ROWS or not table.reading.is_spreadsheet:
        return False
    last = dict(zip(table.names, table.frame.row(-1), strict=True))
    filled = {name: cell for name, cell in last.items() if cell is not None and clean(str(cell))}
    for name, cell in filled.items():
        is_label = isinstance(cell, str) and _LABEL.fullmatch(fold_case(cell).removesuffix(":"))
        if is_label and name == next(iter(filled)) and (table.cells[name] == cell).sum() == 1:
            return True
    numbers = [name for name, cell in filled.items() if parse_number(clean(str(cell)))]
    # A single sum can be chance, unless the row also leaves cells empty.
    is_telling = len(numbers) > 1 or (len(numbers) == 1 and len(filled) < len(last))
    return is_telling and all(_ends_with_sum(table, name) for name in numbers)


def _subtotal_rows(table: Table, options: ReadOptions) -> Ints:
    """The rows that are labelled as totals and do sum other rows. A doubtful one is an error."""
    texts = [cells for cells in table.frame if cells.dtype == pl.String]
    if options.skip_footer == 0:
        texts = [cells.head(-1) for cells in texts]
    labels = texts[:_LABEL_COLUMNS]
    partial = _matching_rows(labels, _PARTIAL_LABEL)
    if not len(partial):
        return _unlabelled_subtotals(table, labels[0]) if labels else partial
    exact = _matching_rows(labels, _EXACT_LABEL)
    for rows in (partial, exact):
        if 0 < 2 * len(rows) <= table.n_rows and _are_sums(table, rows):
            return rows
    # A level may be called "Total", but then its rows are as complete as the others.
    blank = [
        rows for rows in (partial, exact) if any(_is_blank_only_in(one, rows) for one in texts)
    ]
    if options.totals == "drop":
        return next(rows for rows in (*blank, exact, partial) if len(rows))
    if blank or len(_matching_rows(labels, _CERTAIN_LABEL)):
        raise TableError(
            f"Row {(exact if len(exact) else partial)[0] + 1} is labelled as a total, but is not "
            "the sum of the rows next to it; set `totals` to 'drop' or 'keep'."
        )
    if 0 < len(exact) <= table.n_rows / _FEWEST_ROWS:
        table.reading.warnings.append(
            f"Kept {count_of(len(exact), 'row')} labelled as totals, from row {exact[0] + 1} on, "
            "as no sum matches; `totals` changes that."
        )
    return partial[:0]


def _unlabelled_subtotals(table: Table, labels: pl.Series) -> Ints:
    rows = labels.is_null().arg_true().to_numpy().astype(np.int64)
    is_plausible = 0 < len(rows) <= _MOST_UNLABELLED and np.diff(rows, prepend=-1).min() > 2
    return rows if is_plausible and _are_sums(table, rows) else rows[:0]


def _is_blank_only_in(cells: pl.Series, rows: Ints) -> bool:
    return 0 < cells.null_count() == len(rows) == cells[rows].null_count()


def _matching_rows(labels: list[pl.Series], pattern: str) -> Ints:
    found = [cells.str.contains(pattern).arg_true().to_numpy() for cells in labels]
    return np.unique(np.concatenate([np.empty(0, np.int64), *found]))


def _are_sums(table: Table, rows: Ints) -> bool:
    """Whether in some column each of these rows sums the group above, the group below, or all."""
    first = zip(table.names, table.frame.row(rows[0]), strict=True)
    names = [name for name, cell in first if parse_number(clean(str(cell)))]
    for name in names[-_SUMMED_COLUMNS:]:
        if (values := _numbers(table, name)) is None:
            continue
        terms = np.nan_to_num(values)
        terms[rows] = 0
        starts = np.concatenate([[0], rows])
        groups = np.add.reduceat(terms, starts)
        sums = [groups[:-1], groups[1:], groups[:-1].cumsum(), np.full(len(rows), terms.sum())]
        matches = np.isclose(sums, values[rows], rtol=1e-4, atol=0).any(axis=0)
        # A sum that equals one of the column's values is too often chance.
        if matches.all() and not np.isin(values[rows], terms).all():
            return True
    return False


def _numbers(table: Table, name: str) -> Floats | None:
    try:
        column = read_numbers_or_dates(table, name, "number")
    except TableError:
        return None
    return None if column is None or table.cells[name].dtype == pl.Boolean else column.values


def _ends_with_sum(table: Table, name: str) -> bool:
    if (values := _numbers(table, name)) is None:
        return False
    above, total = values[:-1], values[-1]
    is_sum = math.isclose(np.nansum(above), total, rel_tol=1e-4)
    n_terms = int(np.count_nonzero(np.nan_to_num(above)))
    return is_sum and n_terms >= _FEWEST_ROWS and total not in above
