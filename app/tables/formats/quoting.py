"""Quotes in a CSV file that do not follow RFC 4180, and R's way to mark missing values."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from app.tables.formats.quote_masks import QuoteMasks
from ensembles.arrays import Array

MISSING_MARK = "\\N"

_NUMBER = re.compile(r"\s*[-+]?[0-9][0-9.,]*\s*")
_BARE_WORDS = {b"NA", b"NaN", b"Inf", b"TRUE", b"FALSE", b"True", b"False"}

csv.field_size_limit(2**31 - 1)  # `max_row_bytes` is the limit that applies.


class UnclosedQuote(csv.Error):
    pass


def lines_of(block: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(block), "utf-8", newline="")


def records_of(
    lines: Iterable[str], separator: str, width: int = 0
) -> Iterator[tuple[list[str], int]]:
    """Each row with its length in bytes. A stray quote is text and does not join rows."""
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line
        taken.append("")  # Within a row, the reader comes here only if a quote is open.

    for row in csv.reader(feed(), delimiter=separator, skipinitialspace=True):
        filled = [line for line in taken if line.strip()] if len(taken) > 1 else []
        is_open = not taken[-1]
        if filled and (separator == "\t" or not is_open) and _are_rows(filled, separator, width):
            for line in taken[: -1 if is_open else None]:
                yield line.rstrip("\r\n").split(separator), len(line.encode())
        elif is_open:
            raise UnclosedQuote
        else:
            width = max(width, len(row))
            yield row, len("".join(taken).encode())
        taken.clear()


def _are_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether lines that a quote would join into one row are each a whole row."""
    if width < 2 or any(line.count(separator) != width - 1 for line in lines):
        return False
    # Text has commas, so there a column of numbers must confirm it.
    columns = zip(*(line.split(separator) for line in lines), strict=True)
    return separator in "\t|" or any(all(map(_NUMBER.fullmatch, cells)) for cells in columns)


def has_stray_quotes(block: bytes, separator: str, width: int) -> bool:
    """Whether a strict parser would join rows, as for `12" wide`, or keep the quotes of ` "a"`."""
    if b'"' not in block:
        return False
    masks = QuoteMasks.of(block, separator)
    if not masks.are_paired() or masks.open_after_a_space():
        return True
    for end in masks.quoted_line_feeds().tolist():
        start, stop = block.rfind(b"\n", 0, end) + 1, block.find(b"\n", end + 1)
        pair = block[start : stop if stop >= 0 else None].decode().split("\n")
        if _are_rows([text for text in pair if text.strip()], separator, width):
            return True
    return False


def _byte_set(characters: str) -> Array:
    return np.isin(np.arange(256), list(characters.encode()))


def without_backslash_escapes(block: bytes, separator: str) -> bytes:
    """Write \\" as "", if only that makes the quotes pair up."""
    if b"\\" not in block or b'\\"' not in block:
        return block
    if QuoteMasks.of(block, separator).are_paired():
        return block
    doubled = b"\\".join(part.replace(b'\\"', b'""') for part in block.split(b"\\\\"))
    return doubled if QuoteMasks.of(doubled, separator).are_paired() else block


def quotes_all_text(head: bytes) -> bool:
    """Whether the first rows quote every word, as R does. A bare NA is then a missing value."""
    bare = b",".join(head.split(b'"')[::2])
    return b'"' in head and set(re.findall(rb"[A-Za-z\x80-\xff]{2,}", bare)) <= _BARE_WORDS


def mark_bare_na(block: bytes, separator: str) -> bytes:
    """Replace each unquoted NA by `MISSING_MARK`, since parsers do not say what was quoted."""
    if b"N" not in block or b"A" not in block:  # Far quicker than looking for both at once.
        return block
    # A last line end, which as index -1 also precedes the block.
    data = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
    is_edge = _byte_set(f"{separator}\r\n")
    starts = np.flatnonzero((data[:-1] == ord("N")) & (data[1:] == ord("A")))
    starts = starts[is_edge[data[starts - 1]] & is_edge[data[starts + 2]]]
    if len(starts):
        starts = starts[np.searchsorted(np.flatnonzero(data == ord('"')), starts) % 2 == 0]
    if not len(starts):
        return block
    marked = data.copy()
    marked[starts], marked[starts + 1] = MISSING_MARK.encode()
    return marked[: len(block)].tobytes()
