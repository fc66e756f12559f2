"""Universal Binary JSON, as far as XGBoost writes it. A typed array becomes a view of the bytes.

No length in the input is believed before the bytes that it promises are known to be there.
"""

from typing import Any

import numpy as np

from ensembles.interop.source import Budget, check

_NUMBERS = {
    marker.encode(): np.dtype(f">{kind}")
    for marker, kind in zip("iUIlLdD", ["i1", "u1", "i2", "i4", "i8", "f4", "f8"], strict=True)
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}
_MAX_DEPTH = 20
_VALUE_BYTES = 200


def loads(content: bytes, budget: Budget) -> Any:
    reader = _Reader(content, budget)
    document = reader.value(reader.take(1), 0)
    check(reader.at == len(content), "bytes follow its end")
    return document


class _Reader:
    def __init__(self, content: bytes, budget: Budget) -> None:
        self._content, self._budget, self.at = content, budget, 0

    def take(self, n_bytes: int) -> bytes:
        return self._content[self._advance(n_bytes) : self.at]

    def value(self, marker: bytes, depth: int) -> Any:
        check(depth <= _MAX_DEPTH, "it is nested too deeply")
        self._budget.add(_VALUE_BYTES)
        if marker in _NUMBERS:
            return self._numbers(marker, 1).item()
        if marker == b"S":
            return self._text()
        if marker == b"[":
            return self._array(depth + 1)
        if marker == b"{":
            fields = {}
            while not self._skip(b"}"):
                key = self._text()
                fields[key] = self.value(self.take(1), depth + 1)
            return fields
        check(marker in _CONSTANTS, "it has a value of no known type")
        return _CONSTANTS[marker]

    def _array(self, depth: int) -> Any:
        if self._skip(b"$"):
            marker = self.take(1)
            check(marker in _NUMBERS and self._skip(b"#"), "it has an array of no known type")
            return self._numbers(marker, self._length())
        if self._skip(b"#"):
            return [self.value(self.take(1), depth) for _ in range(self._length())]
        items = []
        while not self._skip(b"]"):
            items.append(self.value(self.take(1), depth))
        return items

    def _numbers(self, marker: bytes, count: int) -> Any:
        dtype = _NUMBERS[marker]
        return np.frombuffer(self._content, dtype, count, self._advance(count * dtype.itemsize))

    def _text(self) -> str:
        length = self._length()
        self._budget.add(4 * length)
        return self.take(length).decode()

    def _length(self) -> int:
        dtype = _NUMBERS.get(self.take(1))
        check(dtype is not None and dtype.kind != "f", "a length is no integer")
        assert dtype is not None
        length = int.from_bytes(self.take(dtype.itemsize), signed=dtype.kind == "i")
        check(0 <= length <= len(self._content) - self.at, "it is cut short")
        return length

    def _skip(self, marker: bytes) -> bool:
        is_next = self._content.startswith(marker, self.at)
        self.at += is_next
        return is_next

    def _advance(self, n_bytes: int) -> int:
        start, self.at = self.at, self.at + n_bytes
        check(self.at <= len(self._content), "it is cut short")
        return start
