"""A text file as blocks of whole lines in UTF-8."""

import codecs
from collections.abc import Iterator
from functools import partial

import chardet

from app.tables.errors import TableError
from app.tables.formats import Source

BLOCK_BYTES = 8 * 2**20
_SAMPLE_BYTES = 2**17
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = ["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "gb18030", "cp949"]


def detect_encoding(source: Source) -> tuple[str, list[str]]:
    """The encoding, with a warning if it is a code page, since those can only be guessed."""
    if source.options.encoding:
        return source.options.encoding, []
    source.stream.seek(0)
    pieces = iter(partial(source.stream.read, _SAMPLE_BYTES), b"")
    sample = next((piece for piece in pieces if not piece.isascii() or b"\0" in piece), b"")
    sample += source.stream.read(_SAMPLE_BYTES // 2)
    encoding = chardet.detect(sample, include_encodings=_UNICODE + _CODE_PAGES)["encoding"]
    if encoding is None:
        raise TableError(
            "The file is not a table in a known format; send CSV, TSV, JSON, JSON Lines, Parquet, "
            "Arrow or xlsx, or name its `encoding`."
        )
    if (encoding := encoding.lower()).startswith("utf"):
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
    block = next(pieces)
    for piece in pieces:
        end = _last_line_end(block, quoted)
        source.limits.enforce("max_row_bytes", len(block) - end, "bytes in one row")
        if end:
            yield block[:end]
        block = block[end:] + piece
    yield block


def _last_line_end(block: bytes, quoted: bool) -> int:
    line_end = b"\n" if b"\n" in block else b"\r"
    last = end = block.rfind(line_end) + 1
    is_inside = quoted and b'"' in block and block.count(b'"', 0, end) % 2
    for _ in range(1_000):
        if not is_inside:
            return end
        if not end:
            break
        start = block.rfind(line_end, 0, end - 1) + 1
        is_inside, end = not block.count(b'"', start, end) % 2, start
    return last  # The odd quote opens no cell; it is an inch mark, say.
