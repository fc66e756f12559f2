"""How a column spells its numbers and dates, where a single cell cannot tell."""

from collections import Counter

import polars as pl

from ensembles.columns.cells.dates import orders_that_read
from ensembles.columns.cells.numbers import AMBIGUOUS, Thousands
from ensembles.columns.errors import CellError, TableError, quote
from ensembles.columns.table import Table, proven_marks
from ensembles.columns.types import DateOrder


def decimal_mark(table: Table, cells: pl.Series) -> str | None:
    """The caller's word, else what the column proves, else what the rest of the table does."""
    if table.reading.decimal:
        return table.reading.decimal
    marks = proven_marks(cells) or table.decimal_marks
    return next(iter(marks)) if len(marks) == 1 else None


def thousands_mark(table: Table, cells: pl.Series) -> tuple[Thousands, list[str]]:
    """The mark that groups thousands in a text column of a training table, with any warning."""
    decimal = decimal_mark(table, cells)
    if decimal == "," and not cells.str.contains(".", literal=True).any():
        return "", []
    if decimal == ",":
        is_inferred = not (table.reading.decimal or proven_marks(cells))
        warning = (
            f"In {cells.name}, '.' was taken for a thousands mark, as other columns have decimal "
            "commas; `decimal` changes that."
        )
        return ".", [warning] if is_inferred else []
    if decimal == "." or not (doubtful := cells.str.contains(AMBIGUOUS).arg_true()).len():
        return ",", []
    row, cell = table.row_number(doubtful[0]), cells[doubtful[0]]
    doubt = f"{quote(cell)} can have a decimal mark or a thousands mark"
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    if proven_marks(cells) or ("," in cell and table.reading.separator == ";"):
        raise TableError(
            f"In column {quote(cells.name)}, row {row}, {doubt}; set `decimal` to '.' or ','.",
            [CellError(row, cells.name, doubt)],
        )
    if "," in cell or table.reading.separator == ";":
        return ",", [
            f"In {cells.name}, {doubt}; the decimal mark was taken to be '.', and `decimal` "
            "changes that."
        ]
    return ",", []


def date_order(table: Table, cells: pl.Series) -> DateOrder | None:
    """The caller's word, else the order that most dates with only one reading have."""
    if table.reading.date_order or cells.dtype != pl.String:
        return table.reading.date_order
    days = cells.str.extract(r"^\s*([0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4})").drop_nulls()
    readings = map(orders_that_read, days.unique(maintain_order=True))
    votes = Counter(orders[0] for orders in readings if len(orders) == 1)
    return votes.most_common(1)[0][0] if votes else None
