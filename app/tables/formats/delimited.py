"""CSV and TSV, a block at a time.

polars is fast but strict. A block that it refuses is parsed by the `csv` module, which accepts
stray quotes, ragged rows and old line ends.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import polars as pl

from app.tables.cells.numbers import AMBIGUOUS, ZERO_PADDED
from app.tables.cells.text import MARKERS, clean, is_gap
from app.tables.errors import TableError
from app.tables.formats import Batches, Source
from app.tables.formats.layout import find_layout, too_wide
from app.tables.formats.text import line_blocks
from app.tables.options import HEAD_ROWS
from app.tables.table import Reading

_SEPARATORS = ",;\t|"
_HEAD_CELLS = 20_000
_SNIFFED_CHARACTERS = 6_000
_WHOLE = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,17})\n)+")
_DECIMAL = re.compile(r"(?:-?(?:(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?)(?:[eE][+-]?[0-9]+)?\n)+")
_GAPS = [*MARKERS, "NA"]

csv.field_size_limit(2**31 - 1)  # `max_row_bytes` is the limit that applies.


def read_delimited(source: Source, reading: Reading) -> Batches:
    blocks = line_blocks(source, reading.encoding or "utf-8", quoted=True)
    first = next(blocks)
    separator = source.options.separator or _sniff(first, source)
    head, ends = _read_head(first, separator, source)
    layout = find_layout(head, source.options)
    reading.separator, reading.header_row = separator, layout.header_row
    reading.warnings += layout.warnings
    parser = _Parser(layout.names, separator)
    if source.whole:
        parser.expect_numbers(head[layout.first_data :], source.options.decimal)
    n_lines = 0
    for block in chain([first[ends[min(layout.first_data, len(head))] :]], blocks):
        # Checked before parsing, since short lines under a wide header swell into empty cells.
        lines = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        n_lines += lines
        source.limits.enforce("max_cells", lines * len(layout.names), "cells")
        source.limits.enforce("max_rows", (n_lines - HEAD_ROWS) // 2, "rows")
        yield parser.parse(block)


def _lines(block: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(block), "utf-8", newline="")


def _records(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _sniff(block: bytes, source: Source) -> str:
    from clevercsv import Sniffer  # Slow to import, and only CSV files need it.

    sample = ""
    for count, line in enumerate(islice(filter(str.strip, _lines(block)), 40)):
        if count >= 3 and len(sample) > _SNIFFED_CHARACTERS:
            break
        widest = max(map(line.count, _SEPARATORS))
        source.limits.enforce("max_columns", widest // 10, "columns")
        sample += line if len(line) < 2**18 else ""
    # Quotes and backslashes inside cells would only multiply the dialects to be tried.
    dialect = Sniffer().sniff(re.sub(r"['~\\]", "", sample), delimiters=list(_SEPARATORS))
    return str(dialect.delimiter) if dialect and dialect.delimiter else ","


def _read_head(block: bytes, separator: str, source: Source) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the offset at which each starts and the last one ends."""
    offset, ends, head, n_cells = 0, [0], [], 0

    def counted_lines() -> Iterator[str]:
        nonlocal offset
        for line in _lines(block):
            offset += len(line.encode())
            yield line

    needed = 20 + (source.options.header_row or 0) + (source.options.skip_rows or 0)
    for row in islice(_records(counted_lines(), separator), HEAD_ROWS):
        source.limits.enforce("max_columns", len(row) - 1, "columns")  # One may be trailing.
        head.append(row)
        ends.append(offset)
        n_cells += len(row)
        if n_cells > _HEAD_CELLS and len(head) >= needed:
            break
    return head, ends


class _Parser:
    def __init__(self, names: list[str], separator: str) -> None:
        self._names, self._separator = names, separator
        self._numbers: dict[str, type[pl.DataType]] = {}
        self._n_rows = 0

    def expect_numbers(self, rows: list[list[str]], decimal: str | None) -> None:
        """Note the columns that polars can read as numbers without losing anything."""
        rows = [row for row in rows if len(row) >= len(self._names)]
        for name, cells in zip(self._names, zip(*rows, strict=False), strict=False):
            if dtype := _number_type(
                {cell.strip() for cell in cells}.difference(_GAPS), len(rows), decimal
            ):
                self._numbers[name] = dtype

    def parse(self, block: bytes) -> pl.DataFrame:
        frame = None
        if self._numbers and not self._has_padded_number(block):
            frame = self._parse_strictly(block, self._numbers)
        if frame is None:
            text = self._parse_strictly(block, {})
            frame = self._narrow(self._parse_leniently(block) if text is None else text)
        self._n_rows += frame.height
        return frame

    def _has_padded_number(self, block: bytes) -> bool:
        """Whether a cell starts like 007, which a column of whole numbers would read as 7."""
        if pl.Int64 not in self._numbers.values():
            return False
        data = np.frombuffer(b"\n" + block, np.uint8)
        starts = (data[:-2] == ord(self._separator)) | (data[:-2] <= ord('"'))
        return bool(
            (starts & (data[1:-1] == ord("0")) & (data[2:] - np.uint8(ord("0")) < 10)).any()
        )

    def _parse_strictly(
        self, block: bytes, numbers: dict[str, type[pl.DataType]]
    ) -> pl.DataFrame | None:
        # polars would silently keep the quotes of ` "a"` and the line ends of old Macs.
        has_spaced_quote = b'"' in block and f'{self._separator} "'.encode() in block
        if (
            has_spaced_quote
            or self._separator == " "
            or (b"\r" in block and re.search(rb"\r[^\n]", block))
        ):
            return None
        spare = "\0"  # Room for a trailing separator.
        schema = {name: numbers.get(name, pl.String) for name in [*self._names, spare]}
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=self._separator,
                schema=schema,
                missing_columns="insert",
            )
            if frame[spare].null_count() == frame.height:
                return _without_empty_rows(frame.drop(spare))
        return None

    def _parse_leniently(self, block: bytes) -> pl.DataFrame:
        width = len(self._names)
        rows: list[list[str]] = []
        # An unclosed quote swallows the rest of the block, and with it this last line.
        for row in _records(chain(_lines(block), ["\n", "end"]), self._separator):
            if any(map(clean, row[width:])):
                raise too_wide(self._n_rows + len(rows) + 1, width)
            if any(map(clean, row)):
                rows.append(row[:width] + [""] * (width - len(row)))
        if rows.pop()[0] != "end":
            raise TableError(
                f"A quote in row {self._n_rows + len(rows) + 1} is never closed; close it, or "
                "write a quote inside a quoted cell twice."
            )
        schema = dict.fromkeys(self._names, pl.String)
        return pl.DataFrame(rows, schema, orient="row").select(pl.all().replace("", None))

    def _narrow(self, text: pl.DataFrame) -> pl.DataFrame:
        """Make numbers of the expected columns that hold only numbers and gaps."""
        for name, dtype in self._numbers.items():
            cells = text[name].str.strip_chars()
            numbers = cells.cast(dtype, strict=False)
            if dtype == pl.Int64 and cells.str.contains(ZERO_PADDED).any():
                continue
            if all(map(is_gap, cells.filter(numbers.is_null()).drop_nulls().unique())):
                text.replace_column(self._names.index(name), numbers)
        return text


def _number_type(cells: set[str], n_rows: int, decimal: str | None) -> type[pl.DataType] | None:
    lines = "\n".join(cells) + "\n"
    if _WHOLE.fullmatch(lines):
        return pl.Int64
    if decimal == "," or not _DECIMAL.fullmatch(lines):
        return None
    if all(re.match(AMBIGUOUS, cell) for cell in cells if "." in cell):
        return None
    # A few values such as 1.10 may be labels, whose last zero matters.
    return None if 4 * len(cells) <= n_rows and re.search(r"\.\d*[1-9]0+\n", lines) else pl.Float64


def _without_empty_rows(frame: pl.DataFrame) -> pl.DataFrame:
    if any(cells.dtype != pl.String and not cells.has_nulls() for cells in frame):
        return frame
    is_empty = pl.Series([True]).new_from_index(0, frame.height)
    for cells in frame:
        is_empty &= (
            cells.str.strip_chars().fill_null("") == ""
            if cells.dtype == pl.String
            else cells.is_null()
        )
        if not is_empty.any():
            return frame
    return frame.filter(~is_empty)
