"""The child process that parses a workbook, within the memory that its argument allows.

calamine holds a sheet as a full grid and copies each shared string into its cells, so a tiny file
can ask for gigabytes. Here that ends this process and not the server.

The input is a line of JSON (`format`, `sheet`) and then the file. The output is a line of JSON that
describes the sheet, and then lines of `[row index, cells]` pairs for the rows that are not empty.
A date, a time, a duration or a copy of a merged cell is a pair `[kind, value]`.

It imports nothing from `app`, so that it starts quickly.
"""

import io
import re
import resource
import sys
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeAlias
from xml.etree import ElementTree
from xml.parsers import expat

import orjson
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

# The first and last cell, each as (row, column) from 0.
Range: TypeAlias = tuple[tuple[int, int], tuple[int, int]]

_LINE_CELLS = 20_000


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS has no such limit, and a lower one may be set.
        resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]),) * 2)
    request = orjson.loads(sys.stdin.buffer.readline())
    file = io.BytesIO(sys.stdin.buffer.read())
    try:
        description, rows = _read(file, request["format"], request["sheet"])
    except PasswordError:
        return _send({"unsupported": "a workbook with a password"})
    except (CalamineError, zipfile.BadZipFile, expat.ExpatError, SyntaxError) as error:
        return _send({"damaged": str(error)})
    _send(description)
    line, n_cells = [], 0
    for row in rows:
        line.append(row)
        n_cells += len(row[1])
        if n_cells > _LINE_CELLS:
            _send(line)
            line, n_cells = [], 0
    _send(line)


def _send(message: object) -> None:
    options = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_APPEND_NEWLINE
    sys.stdout.buffer.write(orjson.dumps(message, _tagged, options))


def _tagged(value: Any) -> list[Any]:
    plain = value.total_seconds() if isinstance(value, timedelta) else value.isoformat()
    return [type(value).__name__, plain]


def _read(
    file: io.BytesIO, kind: str, wanted: str | None
) -> tuple[dict[str, Any], Iterator[tuple[int, list[Any]]]]:
    """The sheet that is `wanted`, else the visible one with the most cells."""
    workbook = CalamineWorkbook.from_filelike(file)
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if wanted:
        names = [s.name for s in sheets if s.name.strip().casefold() == wanted.strip().casefold()]
    if not names:
        return {"sheet": None, "candidates": workbook.sheet_names}, iter([])
    loaded = (workbook.get_sheet_by_name(name, load_merged_cells=kind != "ods") for name in names)
    sheet = max(loaded, key=lambda sheet: sheet.height * sheet.width)
    if kind == "ods":
        merged, votes = _ods_formatting(zipfile.ZipFile(file), sheet.name)
    else:
        merged, votes = sheet.merged_cell_ranges or [], Counter()
    if kind == "xlsx":
        votes = _xlsx_percentages(zipfile.ZipFile(file), sheet.name)
    elif kind == "xls":
        with suppress(Exception):  # xlrd refuses some files whose cells calamine has read.
            votes = _xls_percentages(file.getvalue(), sheet.name)
    description = {"sheet": sheet.name, "candidates": names, "percent_columns": list(+votes)}
    return description, _rows(sheet, merged)


def _rows(sheet: CalamineSheet, merged: list[Range]) -> Iterator[tuple[int, list[Any]]]:
    """The rows that are not empty, with each merged cell repeated over its range."""
    margin = [None] * (sheet.start or (0, 0))[1]
    starting = defaultdict(list)
    for (top, left), (bottom, right) in merged:
        starting[top].append((left, bottom, right))
    covered: dict[int, tuple[int, Any]] = {}  # By column: the range's last row, and its value.
    for index, cells in enumerate(sheet.iter_rows(empty_as_none=True)):
        if cells.count(None) == len(cells):
            continue
        row: list[Any] = margin + cells
        for left, bottom, right in starting.get(index, ()):
            # From the first column across others, it is a title or a label such as "Total".
            last = left if left <= len(margin) else right
            for column in range(left, min(last + 1, len(row))):
                covered[column] = bottom, row[left] if column == left else ["merged", row[left]]
        for column, (bottom, value) in covered.items():
            if index <= bottom:
                row[column] = value
        yield index, row


def _xlsx_percentages(archive: zipfile.ZipFile, sheet: str) -> Counter[int]:
    """For each column, its numbers that are shown as percentages less those that are not."""
    votes: Counter[int] = Counter()
    if not (styles := _percent_styles(archive)):
        return votes
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next(entry.attrib for entry in sheets if entry.get("name") == sheet)
    link = next(value for key, value in attributes.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
    column, vote = -1, 0

    def start(tag: str, cell: dict[str, str]) -> None:
        nonlocal column, vote
        tag = tag.rpartition(":")[2]
        if tag == "c":
            column = _column_index(cell["r"]) if "r" in cell else column + 1
            vote = 0 if cell.get("t", "n") != "n" else 1 if cell.get("s", "0") in styles else -1
        elif tag == "v":
            votes[column] += vote
        elif tag == "row":
            column = -1

    _parse(archive, target[1:] if target.startswith("/") else f"xl/{target}", start)
    return votes


def _percent_styles(archive: zipfile.ZipFile) -> set[str]:
    if "xl/styles.xml" not in archive.namelist():
        return set()
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {"9": "0%", "10": "0.00%"}  # Built in.
    for entry in styles.iterfind("{*}numFmts/*"):
        codes[entry.get("numFmtId", "")] = entry.get("formatCode", "")
    used = [style.get("numFmtId", "") for style in styles.iterfind("{*}cellXfs/*")]
    return {str(index) for index, code in enumerate(used) if _is_percent(codes.get(code, ""))}


def _is_percent(number_format: str) -> bool:
    """A quoted or escaped sign is only a suffix, and does not multiply by 100."""
    return "%" in re.sub(r'"[^"]*"|[\\_].', "", number_format)


def _xls_percentages(content: bytes, name: str) -> Counter[int]:
    """As for xlsx. calamine gives no number formats."""
    import xlrd

    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, on_demand=True, logfile=io.StringIO()
    )
    shows = [_is_percent(book.format_map[one.format_key].format_str or "") for one in book.xf_list]
    votes: Counter[int] = Counter()
    for row in book.sheet_by_name(name).get_rows() if any(shows) else ():
        for column, cell in enumerate(row):
            if cell.ctype == xlrd.XL_CELL_NUMBER:
                votes[column] += 1 if shows[cell.xf_index] else -1
    return votes


def _column_index(address: str) -> int:
    index = 0
    for letter in address.rstrip("0123456789").upper():
        index = 26 * index + ord(letter) - 64
    return index - 1


def _ods_formatting(archive: zipfile.ZipFile, sheet: str) -> tuple[list[Range], Counter[int]]:
    """The merged ranges, and the count of percentages as for xlsx. calamine gives neither."""
    merged: list[Range] = []
    votes: Counter[int] = Counter()
    is_wanted, row, next_row, column = False, 0, 0, 0

    def start(tag: str, cell: dict[str, str]) -> None:
        nonlocal is_wanted, row, next_row, column
        if tag == "table:table":
            is_wanted, next_row = cell.get("table:name") == sheet, 0
        elif tag == "table:table-row":
            row, column = next_row, 0
            next_row += int(cell.get("table:number-rows-repeated", 1))
        elif is_wanted and tag in ("table:table-cell", "table:covered-table-cell"):
            height = int(cell.get("table:number-rows-spanned", 1))
            width = int(cell.get("table:number-columns-spanned", 1))
            if height * width > 1:
                merged.append(((row, column), (row + height - 1, column + width - 1)))
            repeats = int(cell.get("table:number-columns-repeated", 1))
            if vote := {"percentage": 1, "float": -1}.get(cell.get("office:value-type", "")):
                votes.update(dict.fromkeys(range(column, column + repeats), vote))
            column += repeats

    _parse(archive, "content.xml", start)
    return merged, votes


def _parse(archive: zipfile.ZipFile, part: str, start: Callable[[str, Any], None]) -> None:
    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with archive.open(part) as stream:
        parser.ParseFile(stream)


if __name__ == "__main__":
    main()
