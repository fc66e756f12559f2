"""Parsing the blocks of a CSV file whose layout is known.

polars is fast but strict. A block is tried with the expected number columns, then as text, and
then by the `csv` module, which accepts stray quotes, ragged rows and old line ends.
"""

import re
from itertools import chain
from typing import TypeAlias

import numpy as np
import polars as pl

from app.tables.formats.layout import too_wide, unclosed_quote
from app.tables.formats.quoting import UnclosedQuote, has_stray_quotes, lines_of, records_of
from app.tables.formats.text import count_byte, windows
from ensembles.columns.cells.numbers import AMBIGUOUS, ZERO_PADDED
from ensembles.columns.cells.text import MARKERS, clean, is_missing_marker
from ensembles.columns.names import match_names

NumberType: TypeAlias = type[pl.Int64] | type[pl.Float64]

_WHOLE = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,17})\n)+")
_DECIMAL = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?\n)+")
_CODE_LIKE = re.compile(r"(?m)^[0-9]+[eE][0-9]+$")
_MISSING = MARKERS | {"NA"}
_PIECE_ROWS = 5_000  # polars holds the GIL while it converts rows.
_SPARE = "\0"  # A column for trailing separators, under a name that no cleaned one has.


class BlockParser:
    def __init__(self, names: list[str], separator: str, decimal: str | None) -> None:
        self._names, self._separator, self._decimal = names, separator, decimal
        self._numbers: dict[str, NumberType] = {}
        self._marker = ""  # How this file marks a missing number.
        self._n_rows = 0
        self.has_short_rows = False

    def expect_numbers(self, rows: list[list[str]], text_column: str | None = None) -> None:
        """Note the columns that polars can read as numbers without losing anything."""
        rows = [row for row in rows if len(row) >= len(self._names)]
        texts = match_names([text_column], self._names).values() if text_column else ()
        for name, column in zip(self._names, zip(*rows, strict=False), strict=False):
            if name in texts:
                continue
            cells = set(map(str.strip, column))
            if dtype := _number_type(cells - _MISSING, len(rows), self._decimal):
                self._numbers[name] = dtype
                self._marker = max([self._marker, *(cells & _MISSING)])

    def parse(self, block: bytes) -> pl.DataFrame:
        frame = self._parse_with_numbers(block)
        if frame is None:
            text = self._parse_strictly(block, {})
            frame = self._parse_leniently(block) if text is None else _without_empty_rows(text)
            self._narrow(frame)
        self._n_rows += frame.height
        self.has_short_rows = self.has_short_rows or self._lacks_separators(block, frame)
        return frame

    def _lacks_separators(self, block: bytes, frame: pl.DataFrame) -> bool:
        """polars pads a short row silently, so only the count of separators shows one."""
        if not frame.to_series(-1).has_nulls():
            return False
        texts = frame.select(pl.col(pl.String) if b'"' in block else [])
        n_quoted = sum(one.str.count_matches(self._separator, literal=True).sum() for one in texts)
        return count_byte(block, self._separator) - n_quoted < frame.height * (frame.width - 1)

    def _parse_with_numbers(self, block: bytes) -> pl.DataFrame | None:
        if not self._numbers or (
            pl.Int64 in self._numbers.values() and self._has_padded_number(block)
        ):
            return None
        if (frame := self._parse_strictly(block, self._numbers)) is None:
            return None
        filled = _without_empty_rows(frame)
        # A row of markers is a row, but by now it looks like an empty one.
        return None if self._marker and filled.height < frame.height else filled

    def _has_padded_number(self, block: bytes) -> bool:
        """Whether a cell starts like 007, which a column of whole numbers would read as 7."""
        for data in chain(windows(b"\n" + block[:2]), windows(block, overlap=2)):
            # Line ends, spaces and quotes all sort before "#".
            starts = (data[:-2] == ord(self._separator)) | (data[:-2] < ord("#"))
            if (starts & (data[1:-1] == ord("0")) & (data[2:] - np.uint8(ord("0")) < 10)).any():
                return True
        return False

    def _parse_strictly(self, block: bytes, numbers: dict[str, NumberType]) -> pl.DataFrame | None:
        if self._would_be_misread(block):
            return None
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=self._separator,
                schema={name: numbers.get(name, pl.String) for name in [*self._names, _SPARE]},
                null_values=dict.fromkeys(numbers, self._marker) if self._marker else None,
                missing_columns="insert",
            )
        except pl.exceptions.PolarsError:
            return None
        spare = frame.drop_in_place(_SPARE)
        return frame if spare.null_count() == len(spare) else None

    def _would_be_misread(self, block: bytes) -> bool:
        """polars would keep runs of spaces, the line ends of old Macs, and stray quotes."""
        return (
            (self._separator == " " and (b"  " in block or b"\n " in b"\n" + block))
            or (b"\r" in block and re.search(rb"\r[^\n]", block) is not None)
            or has_stray_quotes(block, self._separator, len(self._names))
        )

    def _parse_leniently(self, block: bytes) -> pl.DataFrame:
        width = len(self._names)
        rows: list[list[str]] = []
        try:
            for row, _ in records_of(lines_of(block), self._separator, width):
                if any(map(clean, row[width:])):
                    raise too_wide(self._n_rows + len(rows) + 1, width)
                if any(map(clean, row)):
                    rows.append(row[:width] + [""] * (width - len(row)))
        except UnclosedQuote:
            raise unclosed_quote(self._n_rows + len(rows) + 1) from None
        schema = dict.fromkeys(self._names, pl.String)
        pieces = [rows[at : at + _PIECE_ROWS] for at in range(0, len(rows) + 1, _PIECE_ROWS)]
        frame = pl.concat(pl.DataFrame(piece, schema, orient="row") for piece in pieces)
        return frame.select(pl.all().replace("", None)).rechunk()

    def _narrow(self, text: pl.DataFrame) -> None:
        """Turn the expected columns into numbers, and expect no more of those that are not."""
        for index, name in enumerate(self._names):
            if name in self._numbers:
                cells = text.to_series(index).str.strip_chars()
                if (numbers := self._as_numbers(cells, self._numbers.pop(name))) is not None:
                    text.replace_column(index, numbers)
                    self._numbers[name] = pl.Int64 if numbers.dtype == pl.Int64 else pl.Float64

    def _as_numbers(self, cells: pl.Series, dtype: NumberType) -> pl.Series | None:
        if dtype == pl.Int64 and cells.str.contains(ZERO_PADDED).any():
            return None
        numbers = cells.cast(dtype, strict=False)
        if numbers.null_count() == cells.null_count():
            return numbers
        rest = cells.filter(numbers.is_null()).drop_nulls().unique(maintain_order=True)
        words = {cell for cell in rest.head(100) if not is_missing_marker(cell)}
        if not words and len(rest) <= 100:
            return numbers
        if dtype == pl.Int64 and _number_type(words | {"0"}, 0, self._decimal) == pl.Float64:
            return self._as_numbers(cells, pl.Float64)
        return None


def _number_type(cells: set[str], n_rows: int, decimal: str | None) -> NumberType | None:
    lines = "\n".join(cells) + "\n"
    if _WHOLE.fullmatch(lines):
        return pl.Int64
    if decimal == "," or not _DECIMAL.fullmatch(lines):
        return None
    if _CODE_LIKE.search(lines) or (".0" in lines and _spells_whole_numbers_twice(lines)):
        return None  # As a category, 10E1 is not 100, and 250 is not 250.0.
    if all(re.match(AMBIGUOUS, cell) for cell in cells if "." in cell):
        return None
    # A few values such as 1.10 may be labels, whose last zero matters.
    return None if 4 * len(cells) <= n_rows and re.search(r"\.\d*[1-9]0+\n", lines) else pl.Float64


def _spells_whole_numbers_twice(lines: str) -> bool:
    return bool(re.search(r"\.0+\n", lines) and re.search(r"(?m)^-?[0-9]+$", lines))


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
