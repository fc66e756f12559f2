"""A JSON array of rows to `CodedRows`, in one pass of compiled code that needs no GIL.

It takes flat rows of one shape: arrays of one length, or objects with the same keys in the same
order. It gives up on anything else, invalid JSON too, which a JSON parser then reads or refuses.
That parser also reads the keys and the literals, so escapes and encodings are its business alone.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from ensembles.arrays import Array, Floats
from ensembles.columns.coded_rows import CodedRows
from ensembles.columns.json_numbers import PADDING, UNREAD, read_number
from ensembles.jit.decorators import helper, kernel, routine, signed, unsigned

_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE = b'"\\,: '
_ARRAY, _OBJECT = b"[{"
_TO_CLOSING = 2  # from an opening bracket's byte
_IS_SPACE = np.array([byte in b" \t\r\n" for byte in range(256)])
_IS_BARE = np.array([bytes([byte]).isalnum() or byte in b"+-." for byte in range(256)])

_MIN_ROWS = 8  # fewer are read as quickly through Python objects
_MAX_SPANS = 2**13  # of keys and literals, each of which takes a step in Python
_HASH_BITS = 14
_HASH_MULTIPLIER = unsigned(0x9E37_79B9_7F4A_7C15)
_GIVEN_UP = (0, 0, 0, 0)


def scan_rows(
    text: bytes, start: int, loads: Callable[[bytes], Any]
) -> tuple[CodedRows, int] | None:
    """The rows of the array whose bracket is at `start`, and where it ends. `text` is < 2 GB."""
    most_cells = len(text) // 2 + 1
    numbers, codes = np.empty(most_cells), np.empty(most_cells, np.int16)
    keys, spans = np.empty((2, _MAX_SPANS, 3), np.int32)
    padded, by_hash = np.frombuffer(text + PADDING, np.uint8), np.zeros(2**_HASH_BITS, np.int16)
    end, n_rows, width, n_literals = _scan(padded, start, numbers, codes, keys, spans, by_hash)
    if n_rows < _MIN_ROWS:
        return None

    def parse(own: Array) -> list[Any]:
        pieces = [text[first : first + length] for first, length, _ in own.tolist()]
        parsed: list[Any] = loads(b"[%s]" % b",".join(pieces))
        return parsed

    try:
        names = parse(keys[:width]) if keys[0, 1] else None
        literals = parse(spans[:n_literals])
    except ValueError:
        return None
    if names and len(set(names)) < width:
        return None
    shape, n_cells = (n_rows, width), n_rows * width
    cells = numbers[:n_cells].reshape(shape), codes[:n_cells].reshape(shape)
    return CodedRows(names, *cells, literals, spans[:n_literals, 2].tolist()), end


def warm_up() -> None:
    scan_rows(b"[[0]]", 0, orjson.loads)


@kernel
def _scan(
    text: Array, at: int, numbers: Floats, codes: Array, keys: Array, spans: Array, by_hash: Array
) -> tuple[int, int, int, int]:
    """The array's end, and its numbers of rows, columns and literals.

    A row of `keys` or of the literals' `spans` is a start, a length and a column. Arrays have one
    key, of no length. Every loop stops at a zero byte, and so within the padding.
    """
    n_rows = width = n_cells = n_literals = keys[0, 1] = 0
    opening = text[_next_token(text, at + 1)]
    while not n_rows or text[unsigned(at)] == _COMMA:
        at, column = _next_token(text, at + 1), 0
        if text[unsigned(at)] != opening or opening not in (_ARRAY, _OBJECT):
            return _GIVEN_UP
        while not column or text[unsigned(at)] == _COMMA:
            at = _next_token(text, at + 1)
            if opening == _OBJECT:
                if column == (width or len(keys)):
                    return _GIVEN_UP
                at = _pass_key(text, at, keys[unsigned(column)], not n_rows)
                if not at:
                    return _GIVEN_UP
            end, code, numbers[unsigned(n_cells)] = read_number(text, at)
            if code == UNREAD:
                end = _literal_end(text, at)
                if end == at or n_literals == len(spans):
                    return _GIVEN_UP
                code = _literal_code(text, at, end - at, column, spans, n_literals, by_hash)
                n_literals += code == n_literals
            codes[unsigned(n_cells)] = code
            at, column, n_cells = _next_token(text, end), column + 1, n_cells + 1
        if text[unsigned(at)] != opening + _TO_CLOSING or column != (width or column):
            return _GIVEN_UP
        at, width, n_rows = _next_token(text, at + 1), column, n_rows + 1
    if text[unsigned(at)] != _ARRAY + _TO_CLOSING:
        return _GIVEN_UP
    return at + 1, n_rows, width, n_literals


@helper
def _next_token(text: Array, at: int) -> int:
    while _IS_SPACE[text[unsigned(at)]]:
        at += 1
    return at


@helper
def _pass_key(text: Array, at: int, key: Array, is_first_row: bool) -> int:
    """Where the key's cell starts, or 0 unless the first row has the same key here."""
    if is_first_row:
        key[0], key[1] = at, _literal_end(text, at) - at
    if text[unsigned(at)] != _QUOTE or not _are_equal(text, at, key[0], key[1]):
        return 0
    at = _next_token(text, at + key[1])
    return _next_token(text, at + 1) if text[unsigned(at)] == _COLON else 0


@routine
def _literal_end(text: Array, start: int) -> int:
    """The end of a string or of a bare word. `start` if there is neither."""
    at = start
    if text[unsigned(at)] != _QUOTE:
        while _IS_BARE[text[unsigned(at)]]:
            at += 1
        return at
    at += 1
    while text[unsigned(at)] != _QUOTE:
        if text[unsigned(at)] < _SPACE:
            return start
        at += 2 if text[unsigned(at)] == _BACKSLASH else 1
    return at + 1


@routine
def _literal_code(
    text: Array, start: int, length: int, column: int, spans: Array, n_literals: int, by_hash: Array
) -> int:
    """An earlier literal's index, or a new one. A collision only makes a literal count twice."""
    hashed = unsigned(column) << unsigned(32)
    for at in range(start, start + length):
        hashed = hashed * unsigned(129) + unsigned(text[unsigned(at)])
    slot = hashed * _HASH_MULTIPLIER >> unsigned(64 - _HASH_BITS)
    code = signed(by_hash[slot])
    known = spans[unsigned(code)]
    is_alike = code < n_literals and known[1] == length and known[2] == column
    if is_alike and _are_equal(text, start, known[0], length):
        return code
    spans[n_literals, 0], spans[n_literals, 1], spans[n_literals, 2] = start, length, column
    by_hash[slot] = n_literals
    return n_literals


@helper
def _are_equal(text: Array, at: int, other: int, length: int) -> bool:
    for offset in range(length):
        if text[unsigned(at + offset)] != text[unsigned(other + offset)]:
            return False
    return True
