"""Which bytes of a CSV block lie inside quotes, found 64 bytes at a time.

A mask has a bit for each byte, lowest first, in 64-bit words. As in simdjson, the running XOR of
the quotes' mask is set from each opening quote up to its closing one:

    bytes   a,"b,c",d
    quotes  001000100
    inside  001111000
"""

from typing import NamedTuple, Self

import numpy as np

from app.tables.formats.text import windows
from ensembles.arrays import Array, Ints


class QuoteMasks(NamedTuple):
    quotes: Array
    inside: Array
    separators: Array
    spaces: Array
    line_feeds: Array
    returns: Array

    @classmethod
    def of(cls, block: bytes, separator: str) -> Self:
        block = block if block.endswith(b"\n") else block + b"\n"
        quotes, *others = (_mask(block, character) for character in f'"{separator} \n\r')
        return cls(quotes, _running_xor(quotes), *others)

    def are_paired(self) -> bool:
        """Whether quotes alternately open and close a cell. Spaces may precede an opening one."""
        edges = self.quotes | self.separators | self.line_feeds | self.returns
        after_closing = _following(self.quotes & ~self.inside)
        may_open = _following(edges | self.spaces, first=1)
        strays = (after_closing & ~edges) | (self.quotes & self.inside & ~may_open)
        return not (self.inside[-1] >> 63 or strays.any())

    def open_after_a_space(self) -> bool:
        """As in `a, "b"`, where there may be several spaces, also at the start of a line."""
        padding = self.spaces & ~self.separators
        return bool((_following(padding) & self.quotes & self.inside).any())

    def quoted_line_feeds(self) -> Ints:
        """Their positions in the block."""
        quoted = self.line_feeds & self.inside
        if not quoted.any():
            return np.empty(0, np.int64)
        return np.flatnonzero(np.unpackbits(quoted.view(np.uint8), bitorder="little"))


def _mask(block: bytes, character: str) -> Array:
    words = np.zeros(len(block) // 64 + 1, np.uint64)
    if character.encode() in block:
        parts = [np.packbits(one == ord(character), bitorder="little") for one in windows(block)]
        np.concatenate(parts, out=words.view(np.uint8)[: (len(block) + 7) // 8])
    return words


def _running_xor(mask: Array) -> Array:
    result = mask.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        result ^= result << shift
    # A word that starts inside quotes is inverted: 0 - 1 has every bit set.
    result[1:] ^= 0 - np.bitwise_xor.accumulate(result[:-1] >> 63)
    return result


def _following(mask: Array, first: int = 0) -> Array:
    """The bytes that come right after those of the mask. `first` is the bit of the first byte."""
    result = mask << 1
    result[1:] |= mask[:-1] >> 63
    result[0] |= first
    return result
