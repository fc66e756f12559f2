"""Where the header and the data are, among the first rows of a CSV file or a sheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

from app.tables.options import ReadOptions
from ensembles.columns.cells.dates import parse_date
from ensembles.columns.cells.numbers import parse_number
from ensembles.columns.cells.text import clean, fold_case, is_missing_marker
from ensembles.columns.errors import TableError, count_of, listing
from ensembles.columns.names import column_names, unnamed

_DASHES = re.compile(r"[-=:+ \u2013\u2014]*|[(\[][-\u2013\u2014][)\]]")
_SAMPLE_COLUMNS = 30
_SAMPLE_ROWS = 12

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    names: list[str]
    header_row: int  # From 1; 0 means that there is none.
    first_data: int  # How many rows come before the data.
    warnings: list[str]


def find_layout(head: Sequence[Row], options: ReadOptions) -> Layout:
    filled = [index for index, row in enumerate(head) if any(map(clean, row))]
    if not filled:
        raise TableError("The file is empty; send a table with a header and at least one row.")
    numeric = _numeric_columns([head[index] for index in filled[-_SAMPLE_ROWS:]])
    header_row, warnings = options.header_row, []
    if header_row is None:
        header_row = _find_header(head, filled, numeric, options.columns)
        if above := [index for index in filled if index < header_row - 1]:
            warnings.append(
                f"Row {header_row} was taken as the header, and {count_of(len(above), 'row')} "
                "above it skipped; `header_row` changes that."
            )
    elif header_row and header_row - 1 not in filled:
        raise TableError(f"`header_row` is {header_row}, but that row is empty; count from 1.")
    first_data = header_row + (options.skip_rows or 0)
    data = [head[index] for index in filled if index >= first_data]
    if header_row and options.skip_rows is None and len(data) > 2:
        _refuse_second_header(data[0], numeric, header_row)
        if all(_DASHES.fullmatch(clean(cell)) for cell in data[0]):
            first_data, data = filled[filled.index(header_row - 1) + 1] + 1, data[1:]
            warnings.append("A row of dashes below the header was skipped; `skip_rows` 0 keeps it.")
    names = _names(head[header_row - 1] if header_row else [], data, options.columns)
    return Layout(names, header_row, first_data, warnings)


def _is_number_or_date(cell: str) -> bool:
    text = clean(cell)
    return bool(
        parse_number(text) or parse_date(text, "day_first") or parse_date(text, "month_first")
    )


def _cells_at(row: Row, columns: Sequence[int]) -> list[str]:
    """The row's cells in these columns, without missing values."""
    return [row[at] for at in columns if at < len(row) and not is_missing_marker(clean(row[at]))]


def _numeric_columns(rows: Sequence[Row]) -> list[int]:
    """The columns that mostly hold numbers or dates."""
    rows = rows[1:] or rows
    numeric = []
    for column in range(min(max(map(len, rows)), _SAMPLE_COLUMNS)):
        cells = [cell for row in rows for cell in _cells_at(row, [column])]
        if 2 * sum(map(_is_number_or_date, cells)) > len(cells):
            numeric.append(column)
    return numeric


def _is_data(row: Row, numeric: Sequence[int]) -> bool:
    cells = _cells_at(row, numeric)
    return 2 * sum(map(_is_number_or_date, cells)) > len(cells)


def _n_filled(row: Row) -> int:
    """The filled cells after the first, which a title fills and an index leaves unnamed."""
    return len(row[1:]) - row[1:].count("")


def _find_header(
    head: Sequence[Row], filled: list[int], numeric: list[int], given: list[str] | None
) -> int:
    """The first of the fullest rows above the data."""
    usual = median_high(_n_filled(head[index]) for index in filled[-_SAMPLE_ROWS:])
    wide = [index for index in filled if 2 * _n_filled(head[index]) > usual] or filled
    start = next((index for index in wide if _is_data(head[index], numeric)), len(head))
    above = [index for index in filled if index < start]
    if any(index in wide for index in above):
        header = max(above, key=lambda index: _n_filled(head[index]))
        names = set(map(fold_case, head[header]))
        if given and not numeric and names.isdisjoint(map(fold_case, given)):
            return 0  # All is text, so only the given names can tell a header from data.
        return header + 1
    rows = head[start:]
    has_names = _counts_upward(_cells_at(rows[0], numeric)) or _differs_from_levels(rows)
    if has_names and not given:
        return start + 1
    if above:
        return above[-1] + 1
    if given:
        return 0
    raise TableError(
        f"The first row ({listing(head[start], 3)}) looks like data, not a header; give the names "
        "in `columns`, or set `header_row` to 1 if these are the names, or to 0 to number them."
    )


def _counts_upward(cells: Sequence[str]) -> bool:
    """Names can be numbers too: 0, 1, 2 from a data frame, or years, or wavelengths."""
    values = [number.value for cell in cells if (number := parse_number(clean(cell)))]
    if values == list(range(len(values))) and len(values) > 1:
        return True
    steps = {round(after - before, 6) for before, after in pairwise(values)}
    return min(steps, default=0) > 0 and len(values) >= (3 if len(steps) == 1 else 10)


def _differs_from_levels(rows: Sequence[Row]) -> bool:
    """Whether the first row has a new word in every column that repeats a few words."""
    is_new = []
    for column, name in enumerate(rows[0]):
        if not is_missing_marker(clean(name)) and not _is_number_or_date(name):
            cells = [row[column] for row in rows[1:] if column < len(row)]
            if 0 < 10 * len(set(cells)) <= len(cells):
                is_new.append(name not in cells)
    return bool(is_new) and all(is_new)


def _refuse_second_header(row: Row, numeric: list[int], header_row: int) -> None:
    cells = _cells_at(row, numeric)
    cells = [cell for cell in cells if not _DASHES.fullmatch(clean(cell))]
    # One word may be a typo in the data, but not where every other cell is a dash.
    others = [clean(cell) for cell in row if cell not in cells]
    among_dashes = any(others) and all(map(_DASHES.fullmatch, others))
    if len(cells) > (0 if among_dashes else 1) and not any(map(_is_number_or_date, cells)):
        raise TableError(
            f"The row below the header ({listing(cells, 3)}) has words where the others have "
            "numbers; set `skip_rows` to 1 if it holds units, or `header_row` to "
            f"{header_row + 1} if it holds the column names."
        )


def _names(header: Row, data: Sequence[Row], given: list[str] | None) -> list[str]:
    """A name for each column. Trailing separators make no columns."""
    width = max(map(_filled_width, [header, *data]))
    if header:
        width = min(width, len(header))
    if given is not None:
        if not width <= len(given) <= max(map(len, [header, *data])):
            raise TableError(
                f"`columns` has {count_of(len(given), 'name')}, but the table has "
                f"{count_of(width, 'column')}; give one name for each."
            )
        return column_names(given)
    return column_names(header[:width]) if header else list(map(unnamed, range(width)))


def _filled_width(row: Row) -> int:
    return next((at + 1 for at in reversed(range(len(row))) if clean(row[at])), 0)


def unclosed_quote(row: int) -> TableError:
    return TableError(
        f"A quote in row {row} is never closed; close it, or write a quote inside a quoted cell "
        "twice."
    )


def too_wide(row: int, width: int) -> TableError:
    return TableError(
        f"Row {row} has more cells than the header's {count_of(width, 'name')}; quote cells that "
        "hold the separator, or set `separator`, `header_row` or `columns`."
    )
