"""Excel workbooks."""

import re
import zipfile
from functools import partial
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from app.tables.formats import SKIPPED_ROWS, Batches, Source
from app.tables.formats.layout import find_layout, too_wide
from app.tables.formats.records import frame_of
from app.tables.options import HEAD_ROWS
from ensembles.columns.cells.text import clean
from ensembles.columns.errors import TableError, listing, quote
from ensembles.columns.names import match_names
from ensembles.columns.series import as_text
from ensembles.columns.table import Reading

_CELL_ADDRESS = re.compile(rb"""r\s*=\s*["']([A-Za-z]{0,7})([0-9]{1,12})["']""")
# The parser holds a sheet as a full grid, where a cell takes the room of this many numbers.
_CELL_COST = 8


def read_workbook(source: Source, reading: Reading) -> Batches:
    _check_archive(source)
    source.stream.seek(0)
    workbook = CalamineWorkbook.from_filelike(source.stream)
    sheet = _choose_sheet(workbook, source.options.sheet, reading)
    rows = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    head = [["" if cell is None else as_text(cell) for cell in row] for row in rows[:HEAD_ROWS]]
    layout = find_layout(head, source.options)
    reading.sheet, reading.header_row = sheet.name, layout.header_row
    reading.warnings += layout.warnings
    data = [row for row in rows[layout.first_data :] if row.count(None) < len(row)]
    if not source.whole and len(data) < len(rows) - layout.first_data:
        reading.warnings.append(SKIPPED_ROWS)
    width = len(layout.names)
    for number, row in enumerate(data, 1):
        if any(cell is not None for cell in row[width:]):
            raise too_wide(number, width)
    yield frame_of([row[:width] for row in data], layout.names, reading, source.limits)


def _cell(value: Any) -> Any:
    """Sheets hold every number as a float, and an empty cell as empty text."""
    if type(value) is float:
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return None if type(value) is str and not clean(value) else value


def _check_archive(source: Source) -> None:
    """Refuse a workbook that unpacks too far, or whose farthest cell makes too large a grid."""
    with zipfile.ZipFile(source.stream) as archive:
        if not any(name.endswith("workbook.xml") for name in archive.namelist()):
            raise TableError("The file is a zip archive but no xlsx workbook; unpack it first.")
        source.limits.enforce_size(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            n_rows, n_columns, tail = 0, 0, b""
            with archive.open(member) as part:
                for piece in iter(partial(part.read, 2**22), b""):
                    addresses = _CELL_ADDRESS.findall(tail + piece) or [(b"", b"0")]
                    letters, digits = map(set, zip(*addresses, strict=True))
                    n_rows = max(n_rows, *map(int, digits))
                    n_columns = max(n_columns, *map(_column_number, letters))
                    source.limits.enforce(
                        "max_cells",
                        _CELL_COST * n_rows * n_columns,
                        f"cells (a sheet's count {_CELL_COST} times)",
                    )
                    tail = piece[-64:]


def _column_number(letters: bytes) -> int:
    return sum(26**place * (letter - 64) for place, letter in enumerate(reversed(letters.upper())))


def _choose_sheet(
    workbook: CalamineWorkbook, wanted: str | None, reading: Reading
) -> CalamineSheet:
    """The sheet asked for, else the visible one with the most cells."""
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets if wanted or sheet.visible == SheetVisibleEnum.Visible]
    load = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if wanted and (found := match_names([wanted], names)):
        return load(found[wanted])
    if wanted or not names:
        raise TableError(
            f"The workbook has no sheet {quote(wanted) if wanted else 'in view'}; set `sheet` to "
            f"one of {listing(workbook.sheet_names, 10)}."
        )
    largest = max(map(load, names), key=lambda sheet: sheet.height * sheet.width)
    if len(names) > 1:
        reading.warnings.append(
            f"Of the sheets {listing(names)}, the largest was read: {quote(largest.name)}; "
            "`sheet` chooses another."
        )
    return largest
