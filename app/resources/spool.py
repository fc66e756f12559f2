"""Bytes of any size in bounded memory."""

from collections.abc import Iterator
from functools import partial
from io import BytesIO
from typing import BinaryIO

from app.resources.request import current_request

IN_MEMORY_BYTES = 4 * 2**20
_PIECE_BYTES = 2**19


class Spool:
    """Stays in memory while it is small, so that a full disk does not refuse a small request.

    It lasts as long as the current request.
    """

    def __init__(self) -> None:
        self.file: BinaryIO = BytesIO()
        self.size = 0
        self._request = current_request.get()

    def write(self, data: bytes) -> int:
        if self.size <= IN_MEMORY_BYTES < self.size + len(data):
            held, self.file = self.file, self._request.temporary_file()
            held.seek(0)
            self.file.write(held.read())
        self.size += len(data)
        return self.file.write(data)

    def pieces(self) -> Iterator[bytes]:
        self.file.seek(0)  # now, so that a full disk shows before the answer has begun
        return iter(partial(self.file.read, _PIECE_BYTES), b"")
