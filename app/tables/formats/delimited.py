"""CSV and TSV: finding the separator and the header, then reading a block at a time."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from clevercsv import Sniffer

from app.tables.formats import SKIPPED_ROWS, Batches, Source
from app.tables.formats.csv_blocks import BlockParser, lines_of, records_of
from app.tables.formats.layout import find_layout
from app.tables.formats.text import count_byte, line_blocks
from app.tables.options import HEAD_ROWS, Limits
from ensembles.columns.names import frame_name
from ensembles.columns.table import Reading

_SEPARATORS = ",;\t|"
_HEAD_CELLS = 20_000
_SNIFFED_CHARACTERS = 6_000


def read_delimited(source: Source, reading: Reading) -> Batches:
    blocks = line_blocks(source, reading.encoding or "utf-8", quoted=True)
    first = next(blocks)
    separator = source.options.separator or _sniff(first, source)
    head, ends = _read_head(first, separator, source)
    layout = find_layout(head, source.options)
    reading.separator, reading.header_row = separator, layout.header_row
    reading.warnings += layout.warnings
    parser = BlockParser(list(map(frame_name, layout.names)), separator, source.options.decimal)
    if source.whole:
        parser.expect_numbers(head[layout.first_data :])
    data = chain([first[ends[min(layout.first_data, len(head))] :]], blocks)
    has_empty_rows = False
    for block in _within_limits(data, len(layout.names), source.limits):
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


def _has_empty_rows(block: bytes, n_rows: int, separator: str) -> bool:
    """Whether a line is blank or all separators, other than the blank lines at the end."""
    lines = block.rstrip(b"\r\n")
    if count_byte(lines, "\n") < n_rows:
        return False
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
        yield block


def _sniff(block: bytes, source: Source) -> str:
    sample = ""
    for count, line in enumerate(islice(filter(str.strip, lines_of(block)), 40)):
        if count >= 3 and len(sample) > _SNIFFED_CHARACTERS:
            break
        widest = max(map(line.count, _SEPARATORS))
        source.limits.enforce("max_columns", widest // 10, "columns")
        sample += line if len(line) < 2**18 else ""
    candidates = [separator for separator in _SEPARATORS if separator in sample]
    if len(candidates) > 1:
        # Other quote and escape characters would only multiply the dialects to be tried.
        dialect = Sniffer().sniff(re.sub(r"['~\\\0]", "", sample), delimiters=candidates)
        if dialect and dialect.delimiter:
            return str(dialect.delimiter)
    return max(candidates, key=sample.count, default=",")


def _read_head(block: bytes, separator: str, source: Source) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the offset at which each starts and the last one ends."""
    offset, ends, head, n_cells = 0, [0], [], 0

    def counted_lines() -> Iterator[str]:
        nonlocal offset
        for line in lines_of(block):
            offset += len(line.encode())
            yield line

    needed = 20 + (source.options.header_row or 0) + (source.options.skip_rows or 0)
    for row in islice(records_of(counted_lines(), separator), HEAD_ROWS):
        source.limits.enforce("max_columns", len(row) - 1, "columns")  # One may be trailing.
        head.append(row)
        ends.append(offset)
        n_cells += len(row)
        if n_cells > _HEAD_CELLS and len(head) >= needed:
            break
    return head, ends
