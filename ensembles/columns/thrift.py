"""The integers of a struct in Thrift's compact protocol, as Parquet's footer and pages have them.

A value's *path* has two digits for the id of each field that leads to it: `4_01` is field 1 of
field 4. The items of a list all have the list's path.

Ids and integers that are too long wrap around, as in Thrift's own reader. Otherwise a file could
show one size here and another to pyarrow.
"""

import struct
from collections.abc import Iterator

import numpy as np

from ensembles.arrays import Array, Ints
from ensembles.jit.decorators import helper, kernel, routine, signed

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_MAX_DEPTH = 9  # a longer path would not fit an int64
_OTHER_FIELD = 63  # stands for every id that Parquet does not use
_LONG_LIST = 15  # in place of a list's size, which then follows
# What is kept of each open struct: its path, its last field's id, a bit for each field so far, and
# the type and number of the items that remain of its open list.
_PATH, _FIELD, _SEEN, _ITEM_KIND, _N_ITEMS = range(5)
_INVALID = -1


def read_struct(data: Array, start: int, max_values: int) -> tuple[Iterator[tuple[int, int]], int]:
    """Each value's path and number, in order, and where the struct ends. Or a `ValueError`.

    `data` is read-only bytes. The number is 0 for all but integers, and so for a struct's start.
    """
    values = np.empty((max_values, 2), np.int64)
    stack = np.zeros((_MAX_DEPTH, _N_ITEMS + 1), np.int64)
    end, count = _read(data, start, stack, values) if 0 <= start < len(data) else (_INVALID, 0)
    if end == _INVALID:
        raise ValueError("not a Thrift struct")
    return struct.iter_unpack("2q", values[:count].data), end


def warm_up() -> None:
    read_struct(np.frombuffer(b"\0", np.uint8), 0, 1)


@kernel
def _read(data: Array, at: int, stack: Ints, values: Ints) -> tuple[int, int]:
    """The end, and the number of values. A step that fails puts `at` past the data."""
    depth = count = 0
    while at < len(data):
        own = stack[depth]
        if not (own[_N_ITEMS] or data[at]):
            if not depth:
                return at + 1, count
            at, depth = at + 1, depth - 1
            continue
        at, kind = _open_value(data, at, own)
        if count == len(values):
            break
        path = 100 * own[_PATH] + _digits_of(own[_FIELD])
        at, number = _read_value(data, at, kind)
        if kind != _LIST:
            values[count, 0], values[count, 1], count = path, number, count + 1
        if kind == _STRUCT:
            if (depth := depth + 1) == len(stack):
                break
            stack[depth, _PATH], stack[depth, _FIELD], stack[depth, _SEEN] = path, 0, 0
    return _INVALID, 0


@helper
def _open_value(data: Array, at: int, own: Ints) -> tuple[int, int]:
    """Where the struct's next value starts, and its type. A list's header is passed too."""
    if own[_N_ITEMS]:
        own[_N_ITEMS] -= 1
        kind = own[_ITEM_KIND]
        return len(data) if kind == _LIST else at, _BYTE if kind in (_TRUE, _FALSE) else kind
    step, kind = divmod(signed(data[at]), 16)
    at, field = (at + 1, own[_FIELD] + step) if step else _read_value(data, at + 1, _I16)
    own[_FIELD] = np.int16(field)
    digits = _digits_of(own[_FIELD])
    # A repeated field replaces the first, which a caller that adds up lists would still count.
    if at >= len(data) or (own[_SEEN] >> digits & 1 and digits != _OTHER_FIELD):
        return len(data), kind
    own[_SEEN] |= 1 << digits
    if kind != _LIST:
        return at, kind
    size, own[_ITEM_KIND] = divmod(signed(data[at]), 16)
    at, own[_N_ITEMS] = _varint(data, at + 1) if size == _LONG_LIST else (at + 1, size)
    return at, kind


@helper
def _digits_of(field: int) -> int:
    """A field's part of a path. An id of 0 would make its own fields look like the root's."""
    return field if 0 < field < _OTHER_FIELD else _OTHER_FIELD


@routine
def _read_value(data: Array, at: int, kind: int) -> tuple[int, int]:
    """Its end, and its number."""
    if kind in (_TRUE, _FALSE, _LIST, _STRUCT):
        return at, 0
    if kind in (_BYTE, _DOUBLE):
        return at + (1 if kind == _BYTE else 8), 0
    at, number = _varint(data, at)
    if _I16 <= kind <= _I64:
        number = number if kind == _I64 else number & 2**32 - 1
        return at, (number >> 1 & 2**63 - 1) ^ -(number & 1)  # zigzag
    return at + number if kind == _BINARY and 0 <= number < len(data) else len(data), 0


@routine
def _varint(data: Array, start: int) -> tuple[int, int]:
    number = 0
    for at in range(start, min(start + 10, len(data))):
        number |= signed(data[at] & 127) << 7 * (at - start)
        if data[at] < 128:
            return at + 1, number
    return len(data), 0
