"""Parses a large JSON document in small pieces.

A parser holds the GIL until it returns, so one call on a large document would stall every other
request, and the result would take ten times the document's size. Here numpy finds the commas
between the items of an array or an object, and the parser gets about 128 KB of items at a time.
The array of rows is not built at all: it becomes a `JsonArray`, which parses one piece at a time.
"""

import io
import math
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np
import orjson
from pydantic_core import from_json

from app.resources.scheduler import taking_turns
from app.tables.options import Limits
from ensembles.arrays import Ints
from ensembles.columns.errors import LimitError
from ensembles.columns.json_scan import scan_rows

# Keys from the document down to an array, with None for every item of an array.
JsonPath: TypeAlias = tuple[str | None, ...]

PIECE_BYTES = 2**17
JSON_GROWTH = 25  # the most that JSON grows by as Python objects
MIN_SCANNED_BYTES = 2**13  # less is read as quickly through Python objects

_MAX_LARGE_DEPTH = 5  # each level of large values is scanned once more
_SPACE = b" \t\r\n"
_ROWS_FIELD = re.compile(rb'"rows"\s{0,99}:\s{0,99}\[')
_PLACEHOLDER = secrets.token_hex()
_DIGITS_AS_ZEROS = bytes(ord("0") if byte in b"0123456789" else 32 for byte in range(256))
_IS_STRUCTURE = bytes(byte in b'"[]{},:' for byte in range(256))
_DEPTH_CHANGES = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


class InvalidJsonError(ValueError):
    """The message says what is wrong and where."""


class _Piece(NamedTuple):
    """Whole items of an array or an object, without the commas and brackets around them."""

    start: int
    end: int
    n_items: int

    @property
    def is_one_large_item(self) -> bool:
        return self.n_items == 1 and self.end - self.start > PIECE_BYTES


@dataclass(frozen=True)
class JsonArray:
    """An array that is parsed as it is read. Its stream must still be open."""

    parser: "_Parser"
    pieces: list[_Piece]

    def __len__(self) -> int:
        return sum(piece.n_items for piece in self.pieces)

    def batches(self) -> Iterator[list[Any]]:
        return map(self._items, self.pieces)

    def coded_batches(self) -> Iterator[Sequence[Any]]:
        """`batches`, each as `CodedRows` if its rows allow."""
        for piece in self.pieces:
            scanned = None
            if not piece.is_one_large_item:
                self.parser.limits.reserve("json batch", JSON_GROWTH * (piece.end - piece.start))
                text = b"[%s]" % self.parser.read(piece.start, piece.end)
                scanned = scan_rows(text, 0, loads)
            yield scanned[0] if scanned and scanned[1] == len(text) else self._items(piece)

    def _items(self, piece: _Piece) -> list[Any]:
        if piece.is_one_large_item:
            self.parser.limits.enforce("max_row_bytes", piece.end - piece.start, "bytes in a row")
        # A parser for each piece, so that the memory of earlier pieces is not counted.
        parser = _Parser(self.parser.stream, self.parser.limits, "json batch", self.parser.nan)
        return parser.array_items(piece, None, 1)


def row_batches(rows: list[Any] | JsonArray) -> Iterator[list[Any]]:
    return rows.batches() if isinstance(rows, JsonArray) else iter([rows])


def loads(text: bytes, allow_nan: bool = False) -> Any:
    """Parse a small document in one call, keeping whole numbers of any size exact."""
    try:
        # orjson is the faster, but rounds whole numbers beyond 64 bits.
        if allow_nan or _has_19_digits_in_a_row(text):
            return from_json(text, allow_inf_nan=allow_nan)
        return orjson.loads(text)
    except ValueError as error:
        raise InvalidJsonError(str(error)) from None


def loads_with_coded_rows(text: bytes) -> Any:
    """`loads`, but an object's field `rows` is `CodedRows` if its rows allow."""
    field = len(text) > MIN_SCANNED_BYTES and _ROWS_FIELD.search(text)
    if field and (scanned := scan_rows(text, field.end() - 1, loads)):
        rows, end = scanned
        rest = b'%s"%s"%s' % (text[: field.end() - 1], _PLACEHOLDER.encode(), text[end:])
        with suppress(InvalidJsonError):  # it is raised again, with its place in the whole text
            document = loads(rest)
            # Otherwise the array was nested deeper, or a later field of that name replaces it.
            if type(document) is dict and document.get("rows") == _PLACEHOLDER:
                return document | {"rows": rows}
    return loads(text)


def _has_19_digits_in_a_row(text: bytes) -> bool:
    if len(text) < 8192:
        return b"0" * 19 in text.translate(_DIGITS_AS_ZEROS)
    is_digit = np.frombuffer(text, np.uint8) - ord("0") < 10
    ends_run = int.from_bytes(np.packbits(is_digit).data)  # a bit for each byte
    for step in (1, 2, 4, 8, 3):  # runs of 2, 4, 8, 16 and 19
        ends_run &= ends_run >> step
    return bool(ends_run)


def read_document(
    stream: BinaryIO,
    limits: Limits,
    lazy_path: JsonPath | None,
    allow_nan: bool = False,
    *,
    size: int | None = None,
    max_object_bytes: float = math.inf,
) -> Any:
    """The value in a seekable stream of UTF-8, or in its first `size` bytes.

    A large array at `lazy_path` is a `JsonArray`. All the rest may take `max_object_bytes`.
    """
    parser = _Parser(stream, limits, "json", allow_nan, max_object_bytes)
    return parser.value(0, stream.seek(0, io.SEEK_END) if size is None else size, lazy_path, 0)


@dataclass
class _Parser:
    stream: BinaryIO
    limits: Limits
    memory_part: str
    nan: bool
    max_object_bytes: float = math.inf
    n_object_bytes: int = 0

    def value(self, start: int, end: int, lazy_path: JsonPath | None, depth: int) -> Any:
        if end - start <= PIECE_BYTES:
            return self._parse(start, end)
        if depth > _MAX_LARGE_DEPTH:
            raise InvalidJsonError(f"it is nested too deeply at byte {start:,}")
        start, end = self._stripped(start, end)
        brackets = self.read(start, start + 1) + self.read(end - 1, end)
        if end - start < 2 or brackets not in (b"[]", b"{}"):
            if brackets[:1] in (b"[", b"{"):
                raise InvalidJsonError(f"the bracket at byte {start:,} is not closed")
            return self._parse(start, end)
        pieces = list(self._pieces(*self._stripped(start + 1, end - 1)))
        if brackets == b"{}":
            entries = (self._object_items(piece, lazy_path, depth + 1) for piece in pieces)
            return {key: value for items in entries for key, value in items.items()}
        if lazy_path == ():
            return JsonArray(self, pieces)
        inner = _path_below(lazy_path, None)
        return [item for piece in pieces for item in self.array_items(piece, inner, depth + 1)]

    def array_items(self, piece: _Piece, lazy_path: JsonPath | None, depth: int) -> list[Any]:
        if piece.is_one_large_item:
            return [self.value(piece.start, piece.end, lazy_path, depth)]
        items: list[Any] = self._parse_items(piece, b"[%s]")
        return items

    def _object_items(
        self, piece: _Piece, lazy_path: JsonPath | None, depth: int
    ) -> dict[str, Any]:
        if not piece.is_one_large_item:
            items: dict[str, Any] = self._parse_items(piece, b"{%s}")
            return items
        colons = (found for found in self._separators(piece.start, piece.end, ":") if len(found))
        colon = int(next(colons, [piece.start])[0])
        (key,) = self._parse(piece.start, colon, b"{%s:0}")
        return {key: self.value(colon + 1, piece.end, _path_below(lazy_path, key), depth)}

    def _parse_items(self, piece: _Piece, template: bytes) -> Any:
        if items := self._parse(piece.start, piece.end, template):
            return items
        raise InvalidJsonError(f"a value is missing at byte {piece.start:,}")

    def _parse(self, start: int, end: int, template: bytes = b"%s") -> Any:
        if end - start > max(self.limits.max_row_bytes, 2 * PIECE_BYTES):
            raise LimitError(
                f"A JSON value is over the limit of {self.limits.max_row_bytes:,} bytes; send a "
                "shorter one, or raise STUMPERY_MAX_ROW_BYTES."
            )
        text = template % self.read(start, end)
        with taking_turns():
            n_containers = text.count(b"[") + 3 * text.count(b"{")
            self.n_object_bytes += 2 * len(text) + 48 * text.count(b",") + 80 * n_containers
        if self.n_object_bytes > self.max_object_bytes:
            raise LimitError("The JSON holds too much beside its rows; send the table as `rows`.")
        self.limits.reserve(self.memory_part, self.n_object_bytes)
        try:
            with taking_turns():
                return loads(text, self.nan)
        except InvalidJsonError as error:
            if not start:
                raise
            raise InvalidJsonError(f"{error}, counted from byte {start:,}") from None

    def _pieces(self, start: int, end: int) -> Iterator[_Piece]:
        """Divide the inside of an array or an object. A large item gets a piece to itself."""
        if start == end:
            return
        for commas in self._separators(start, end, ","):
            if len(commas) and commas[0] - start > PIECE_BYTES:
                yield _Piece(start, int(commas[0]), 1)
                start, commas = int(commas[0]) + 1, commas[1:]
            if len(commas):
                yield _Piece(start, int(commas[-1]), len(commas))
                start = int(commas[-1]) + 1
        yield _Piece(start, end, 1)

    def _separators(self, start: int, end: int, separator: str) -> Iterator[Ints]:
        """For each block of bytes, where `separator` stands outside strings and brackets."""
        depth, in_string, escape = 0, False, b""
        for offset in range(start, end, PIECE_BYTES):
            self.limits.checkpoint()
            block = self.read(offset, min(offset + PIECE_BYTES, end))
            if escape or b"\\" in block:  # blank out escaped quotes
                block = (escape + block).replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
                block, escape = block[len(escape) :], b"\\" * block.endswith(b"\\")
            places = np.flatnonzero(np.frombuffer(block.translate(_IS_STRUCTURE), np.bool_))
            if not len(places):
                continue
            marks = np.frombuffer(block, np.uint8)[places]
            outside = np.logical_xor.accumulate(marks == ord('"')) == in_string
            depths = depth + np.cumsum(_DEPTH_CHANGES.take(marks) * outside, dtype=np.int64)
            depth, in_string = int(depths[-1]), not outside[-1]
            yield offset + places[(marks == ord(separator)) & outside & (depths == 0)]

    def _stripped(self, start: int, end: int) -> tuple[int, int]:
        while start < end and (block := self.read(start, min(start + 4096, end)))[0] in _SPACE:
            start += len(block) - len(block.lstrip(_SPACE))
        while start < end and (block := self.read(max(end - 4096, start), end))[-1] in _SPACE:
            end -= len(block) - len(block.rstrip(_SPACE))
        return start, end

    def read(self, start: int, end: int) -> bytes:
        self.stream.seek(start)
        return self.stream.read(end - start)


def _path_below(path: JsonPath | None, step: str | None) -> JsonPath | None:
    return path[1:] if path and path[0] == step else None
