"""CSV and TSV: finding the separator and the header, then reading a block at a time."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

import polars as pl

from app.tables.formats import SKIPPED_ROWS, Batches, Source
from app.tables.formats.csv_blocks import BlockParser
from app.tables.formats.layout import find_layout, unclosed_quote
from app.tables.formats.quoting import (
    MISSING_MARK,
    UnclosedQuote,
    lines_of,
    mark_bare_na,
    quotes_all_text,
    records_of,
    without_backslash_escapes,
)
from app.tables.formats.text import count_byte, line_blocks
from app.tables.options import HEAD_ROWS, Limits
from ensembles.columns.names import frame_name
from ensembles.columns.table import Reading
from ensembles.imports import import_lock

_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"-?[0-9.]+(e[-+]?[0-9]+)?|NA")
# Escapes and other quote characters would only multiply the dialects that the sniffer tries.
_IGNORED_BY_SNIFFER = re.compile(r"""\\"|['~\\\0]""")
_HEAD_CELLS = 20_000
_SNIFFED_CHARACTERS = 6_000


def read_delimited(source: Source, reading: Reading) -> Batches:
    blocks = line_blocks(source, reading.encoding or "utf-8", quoted=True)
    first = next(blocks)
    if first.startswith(b"```"):  # A Markdown code block, whose last line would become a row.
        first = re.sub(rb"(?m)^```.*\n?", b"", first)
    separator = source.options.separator or _sniff(first, source)
    first = without_backslash_escapes(first, separator)
    head, ends = _read_head(first, separator, source)
    if _has_row_names(head, first[: ends[-1]], separator):
        head[0] = ["", *head[0]]
    layout = find_layout(head, source.options)
    reading.separator, reading.header_row = separator, layout.header_row
    reading.warnings += layout.warnings
    parser = BlockParser(list(map(frame_name, layout.names)), separator, source.options.decimal)
    start = ends[min(layout.first_data, len(head))]
    header = first[ends[max(layout.header_row - 1, 0)] : start]
    marks_na = b'"' in (header or b'"') and quotes_all_text(header + first[start : ends[-1]])
    reading.bare_na_is_missing = marks_na
    if source.whole:
        rows = head[layout.first_data :]
        if marks_na:
            rows = [[MISSING_MARK if cell == "NA" else cell for cell in row] for row in rows]
        parser.expect_numbers(rows, source.text_column)
    rest = (without_backslash_escapes(block, separator) for block in blocks)
    has_empty_rows = False
    for block in _within_limits(chain([first[start:]], rest), len(layout.names), source.limits):
        if marks_na and (marked := mark_bare_na(block, separator)) is not block:
            frame = parser.parse(marked).with_columns(pl.col(pl.String).replace(MISSING_MARK, None))
        else:
            frame = parser.parse(block)
        has_empty_rows |= not source.whole and _has_empty_rows(block, frame.height, separator)
        yield frame
    if parser.has_short_rows:
        reading.warnings.append(
            "Some rows have fewer cells than the header, and their last columns were treated as "
            "missing; check that the file is whole."
        )
    if has_empty_rows:
        reading.warnings.append(SKIPPED_ROWS)


def _has_row_names(head: list[list[str]], text: bytes, separator: str) -> bool:
    """Whether each row starts with a name that has no heading, as R's write.table has it."""
    header, *rows = head or [[]]
    rows = [row for row in rows if row and row != header]
    # A cell too many may also be an unquoted comma in every row.
    is_deliberate = separator in " \t" or (text.startswith(b'"') and b'\n"' in text)
    return (
        is_deliberate
        and (len(header) > 1 or text.startswith(b'"'))
        and {len(row) for row in rows} == {len(header) + 1}
        and all(row[0] for row in rows)
        and any(row[-1].strip() for row in rows)
    )


def _has_empty_rows(block: bytes, n_rows: int, separator: str) -> bool:
    """Whether a line is blank or all separators, other than the blank lines at the end."""
    if count_byte(block, "\n") - block.endswith(b"\n") < n_rows:
        return False
    lines = block.rstrip(b"\r\n")
    empty = rf'(?m)^(?:[ \r]|""|{re.escape(separator)})*$'
    return bool(lines) and re.search(empty.encode(), lines) is not None


def _within_limits(blocks: Iterator[bytes], width: int, limits: Limits) -> Iterator[bytes]:
    """Checked before parsing, since short lines under a wide header swell into empty cells."""
    n_lines = 0
    for block in blocks:
        lines = count_byte(block, "\n")
        n_lines += 0 if b'"' in block else lines  # A quoted cell may have any number of lines.
        limits.enforce("max_cells", lines * width, "cells")
        limits.enforce_lines(n_lines)
        limits.reserve("batch", 4 * len(block) + 24 * lines * width)
        yield block


def _sniff(block: bytes, source: Source) -> str:
    sample = ""
    for count, line in enumerate(islice(filter(str.strip, lines_of(block)), 40)):
        if count >= 3 and len(sample) > _SNIFFED_CHARACTERS:
            break
        widest = max(map(line.count, _SEPARATORS))
        source.limits.enforce("max_columns", widest // 10, "columns")
        sample += line if len(line) < 2**18 else ""
    if _is_separated_by_spaces(sample.splitlines()):
        return " "
    candidates = [separator for separator in _SEPARATORS if separator in sample]
    if len(candidates) > 1 and (sniffed := _choose_separator(sample, candidates)):
        return sniffed
    return max(candidates, key=sample.count, default=",")


def _choose_separator(sample: str, candidates: list[str]) -> str | None:
    with import_lock:  # It takes 0.15 s, and most files have only one candidate.
        import clevercsv

    try:
        dialect = clevercsv.Sniffer().sniff(_IGNORED_BY_SNIFFER.sub("", sample), candidates)
    except clevercsv.Error as error:
        raise csv.Error(error) from None
    return str(dialect.delimiter) if dialect and dialect.delimiter else None


def _is_separated_by_spaces(lines: list[str]) -> bool:
    """Quoted names with spaces between them, or rows of equally many words and numbers."""
    if lines and re.fullmatch(r'"[^"]*"( "[^"]*")+ ?', lines[0]):
        return True
    if len(lines) < 2 or any(separator in line for line in lines for separator in _SEPARATORS):
        return False
    header, *rows = map(str.split, lines)
    widths = set(map(len, rows))
    return (
        len(header) > 2
        and widths in ({len(header)}, {len(header) + 1})
        and all(sum(map(bool, map(_NUMBER.fullmatch, row))) > 1 for row in rows)
    )


def _read_head(block: bytes, separator: str, source: Source) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the offset at which each starts and the last one ends."""
    ends, head, n_cells = [0], [], 0
    needed = 20 + (source.options.header_row or 0) + (source.options.skip_rows or 0)
    try:
        for row, n_bytes in islice(records_of(lines_of(block), separator), HEAD_ROWS):
            source.limits.enforce("max_columns", len(row) - 1, "columns")  # One may be trailing.
            head.append(row)
            ends.append(ends[-1] + n_bytes)
            n_cells += len(row)
            if n_cells > _HEAD_CELLS and len(head) >= needed:
                break
    except UnclosedQuote:
        raise unclosed_quote(max(len(head), 1)) from None
    return head, ends
