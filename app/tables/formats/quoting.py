"""Quotes in a CSV file that do not follow RFC 4180, and R's way to mark missing values."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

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
    """Whether a strict parser would join rows, as it would for `12" wide`."""
    if b'"' not in block:
        return False
    data, quotes = _quote_positions(block)
    if not _are_paired(data, quotes, separator):
        return True
    ends = np.flatnonzero(data == ord("\n"))
    for line in np.flatnonzero(np.searchsorted(quotes, ends) % 2).tolist():  # Ends inside quotes.
        pair = block[ends[line - 1] + 1 if line else 0 : ends[line + 1]].decode().split("\n")
        if _are_rows([text for text in pair if text.strip()], separator, width):
            return True
    return False


def _quote_positions(block: bytes) -> tuple[Array, Array]:
    """The block with a last line end, which as index -1 also precedes it, and its quotes."""
    data = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
    return data, np.flatnonzero(data == ord('"'))


def _are_paired(data: Array, quotes: Array, separator: str) -> bool:
    """Whether quotes alternately open and close a cell."""
    may_follow = _byte_set(f'{separator}"\r\n')
    return bool(
        len(quotes) % 2 == 0
        and may_follow[data[quotes[1::2] + 1]].all()
        and (may_follow | _byte_set(" "))[data[quotes[::2] - 1]].all()
    )


def _byte_set(characters: str) -> Array:
    return np.isin(np.arange(256), list(characters.encode()))


def without_backslash_escapes(block: bytes, separator: str) -> bytes:
    """Write \\" as "", if only that makes the quotes pair up."""
    if b"\\" not in block or b'\\"' not in block:
        return block
    if _are_paired(*_quote_positions(block), separator):
        return block
    doubled = b"\\".join(part.replace(b'\\"', b'""') for part in block.split(b"\\\\"))
    return doubled if _are_paired(*_quote_positions(doubled), separator) else block


def quotes_all_text(head: bytes) -> bool:
    """Whether the first rows quote every word, as R does. A bare NA is then a missing value."""
    bare = b",".join(head.split(b'"')[::2])
    return b'"' in head and set(re.findall(rb"[A-Za-z\x80-\xff]{2,}", bare)) <= _BARE_WORDS


def mark_bare_na(block: bytes, separator: str) -> bytes:
    """Replace each unquoted NA by `MISSING_MARK`, since parsers do not say what was quoted."""
    if b"N" not in block or b"A" not in block:  # Far quicker than looking for both at once.
        return block
    data, quotes = _quote_positions(block)
    is_edge = _byte_set(f"{separator}\r\n")
    starts = np.flatnonzero((data[:-1] == ord("N")) & (data[1:] == ord("A")))
    is_cell = is_edge[data[starts - 1]] & is_edge[data[starts + 2]]
    starts = starts[is_cell & (np.searchsorted(quotes, starts) % 2 == 0)]
    if not len(starts):
        return block
    marked = data.copy()
    marked[starts], marked[starts + 1] = MISSING_MARK.encode()
    return marked[: len(block)].tobytes()
