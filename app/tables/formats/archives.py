"""Opening a file that may be gzipped or zipped, and recognising the binary formats."""

import gzip
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from app.tables.formats import unsupported
from app.tables.formats.text import count_byte
from app.tables.options import Limits
from ensembles.columns.errors import TableError, listing

_PIECE_BYTES = 2**20
_SIGNATURES = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow_stream",
    b"\xd0\xcf\x11\xe0": "xls",
    b"PK\x03\x04": "zip",
}
_WORKBOOK_PARTS = {"workbook.xml": "xlsx", "workbook.bin": "xlsb", "content.xml": "ods"}
_HIDDEN_MEMBER = re.compile(r"(^|/)(\.[^./]|__MACOSX/)|/$")
_TABLE_MEMBER = re.compile(r"(?i)\.([ct]sv|(nd)?jsonl?|parquet|arrow|feather|xls[xmb]?|ods)$")


@contextmanager
def open_table(path: Path, limits: Limits) -> Iterator[tuple[BinaryIO, str | None]]:
    """The decompressed file and its format, which is None for text."""
    limits.enforce_size(path.stat().st_size)
    with path.open("rb") as file, ExitStack() as stack:
        stream: BinaryIO = file
        if file.peek(2).startswith(b"\x1f\x8b"):
            stream = _checked(cast(BinaryIO, stack.enter_context(gzip.open(file))), limits)
        name = _binary_format(stream)
        if name == "zip":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            member = stack.enter_context(archive.open(_table_member(archive)))
            stream = _checked(cast(BinaryIO, member), limits)
            name = _binary_format(stream)
        if name == "zip":
            raise unsupported("an archive inside an archive")
        stream.seek(0)
        yield stream, name


def _binary_format(stream: BinaryIO) -> str | None:
    name = _signature(stream)
    if name == "zip":
        with zipfile.ZipFile(stream) as archive:
            parts = {member.rpartition("/")[2] for member in archive.namelist()}
        return next((kind for part, kind in _WORKBOOK_PARTS.items() if part in parts), name)
    return name


def _signature(stream: BinaryIO) -> str | None:
    start = stream.read(4096)
    stream.seek(0)
    names = (name for signature, name in _SIGNATURES.items() if start.startswith(signature))
    return next(names, None) if b"\0" in start else None


def _table_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """The only file of an archive, or the only one that is named like a table."""
    names = [name for name in archive.namelist() if not _HIDDEN_MEMBER.search(name)]
    tables = list(filter(_TABLE_MEMBER.search, names)) or names
    if len(tables) != 1:
        raise TableError(
            f"The zip archive holds {listing(tables) or 'no file'}; send one table on its own."
        )
    member = archive.getinfo(tables[0])
    if member.flag_bits & 1:
        raise unsupported("an encrypted archive")
    # zipfile bounds the memory of these two methods only.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise unsupported("a zip archive with a compression other than deflate")
    return member


def _checked(stream: BinaryIO, limits: Limits) -> BinaryIO:
    """Decompress once and keep nothing, so that a file past a limit costs no memory.

    A binary format is then loaded, since its reader seeks back and forth.
    """
    is_json = stream.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"[", b"{"))
    stream.seek(0)
    is_binary = _signature(stream) is not None
    n_bytes = n_lines = line_bytes = 0
    for piece in iter(partial(stream.read, _PIECE_BYTES), b""):
        limits.checkpoint()
        n_bytes += len(piece)
        limits.enforce_size(n_bytes)
        if is_binary:
            limits.reserve("unpacked", n_bytes)
        elif not is_json:
            n_lines += 0 if b'"' in piece else count_byte(piece, "\n")  # A cell may have lines.
            limits.enforce_lines(n_lines)
            line_bytes = 0 if b"\n" in piece or b"\r" in piece else line_bytes + len(piece)
            limits.enforce("max_row_bytes", line_bytes, "bytes in one row")
    stream.seek(0)
    if not is_binary:
        return stream
    loaded = io.BytesIO()
    loaded.writelines(iter(partial(stream.read, _PIECE_BYTES), b""))
    loaded.seek(0)
    return loaded
