"""Bytes of any size in bounded memory."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

IN_MEMORY_BYTES = 4 * 2**20
_PIECE_BYTES = 2**19


class Spool:
    """Stays in memory while it is small, so that a full disk does not refuse a small answer."""

    def __init__(self, scratch: Path) -> None:
        self.file: BinaryIO = BytesIO()
        self.size = 0
        self._scratch = scratch

    def write(self, data: bytes) -> int:
        if self.size <= IN_MEMORY_BYTES < self.size + len(data):
            held, self.file = self.file, TemporaryFile(dir=self._scratch)  # noqa: SIM115
            held.seek(0)
            self.file.write(held.read())
        self.size += len(data)
        return self.file.write(data)

    def pieces(self) -> Iterator[bytes]:
        self.file.seek(0)
        while piece := self.file.read(_PIECE_BYTES):
            yield piece
