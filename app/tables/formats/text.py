"""A text file as blocks of whole lines in UTF-8."""

import codecs
from collections.abc import Iterator
from functools import partial

import chardet
import numpy as np

from app.tables.formats import Source, unsupported
from ensembles.arrays import Array

BLOCK_BYTES = 4 * 2**20
_WINDOW_BYTES = 100_000  # A multiple of 8, so that a window's bits fill whole bytes.
_MOST_LINES_IN_A_CELL = 10_000
# The start of a file may lack the characters that only the larger encoding has.
_SUPERSETS = {"ascii": "utf-8", "iso-8859-1": "windows-1252"}
# The few words of a table hardly tell code pages apart. Western files are the commonest, and Big5
# and Thai would claim many of them.
_PRIOR_ODDS = {"Windows-1252": 1.7, "Big5": 0.3, "big5hkscs": 0.3, "CP874": 0.3, "TIS-620": 0.3}


def detect_encoding(start: bytes, given: str | None) -> tuple[str, list[str]]:
    """The encoding, with a warning unless it is Unicode, since others can only be guessed."""
    if given:
        return given, []
    guesses = chardet.detect_all(
        start,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(start) + 1,
    )
    best = max(
        guesses, key=lambda one: one["confidence"] * _PRIOR_ODDS.get(str(one["encoding"]), 1)
    )
    guess = best["encoding"]
    if guess is None:
        raise unsupported("if it is text, name its `encoding`")
    encoding = _SUPERSETS.get(guess.lower(), guess.lower())
    if encoding.startswith(("utf-8", "utf-16", "utf-32")):
        return encoding, []
    return encoding, [f"The file was read as {encoding}; if letters look wrong, set `encoding`."]


def utf8_pieces(source: Source, encoding: str) -> Iterator[bytes]:
    """The file from its start, without a byte order mark. Pieces end anywhere."""
    source.stream.seek(0)
    pieces: Iterator[bytes] = iter(partial(source.stream.read, BLOCK_BYTES), b"")
    if encoding != "utf-8":
        pieces = (text.encode() for text in codecs.iterdecode(pieces, encoding))
    yield next(pieces, b"").removeprefix(codecs.BOM_UTF8)
    yield from pieces


def line_blocks(source: Source, encoding: str, quoted: bool) -> Iterator[bytes]:
    """Blocks that end with a line. If cells can be `quoted`, that is never inside one."""
    pieces = utf8_pieces(source, encoding)
    begun, piece = b"", next(pieces)
    for following in pieces:
        source.limits.checkpoint()
        if end := _last_line_end(begun, piece, quoted):
            yield b"".join([begun, memoryview(piece)[:end]])
            begun = b""
        begun += piece[end:]
        source.limits.enforce("max_row_bytes", len(begun), "bytes in one row")
        piece = following
    yield begun + piece


def _last_line_end(begun: bytes, piece: bytes, quoted: bool) -> int:
    """Where in `piece` its last whole row ends, or 0. The first row has `begun` earlier."""
    line_end = b"\n" if b"\n" in piece else b"\r"
    last = end = piece.rfind(line_end) + 1
    if not quoted:
        return last
    n_quotes = begun.count(b'"') + (count_byte(piece, '"') - piece.count(b'"', end))
    for _ in range(_MOST_LINES_IN_A_CELL):
        if n_quotes % 2 == 0:
            return end
        start = piece.rfind(line_end, 0, max(end - 1, 0)) + 1
        n_quotes, end = n_quotes - piece.count(b'"', start, end), start
    return last  # The odd quote opens no cell; it is an inch mark, say.


def windows(block: bytes, overlap: int = 0) -> Iterator[Array]:
    """The bytes as arrays that fit the CPU's cache, which makes scans several times as fast."""
    data = np.frombuffer(block, np.uint8)
    for start in range(0, len(data), _WINDOW_BYTES):
        yield data[start : start + _WINDOW_BYTES + overlap]


def count_byte(block: bytes, character: str) -> int:
    if character.encode() not in block:
        return 0
    return sum(int(np.count_nonzero(window == ord(character))) for window in windows(block))
