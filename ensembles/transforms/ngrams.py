"""Documents as sets of hashed n-grams: words, pairs of words, and runs of 3 to 5 letters.

Words and their pairs take the lower half of the buckets, and runs of letters the upper half. A
punctuation mark, an emoji and a character of Chinese or Japanese each count as a word. Stored
models depend on these exact hashes.
"""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from ensembles.arrays import Array, Bools, Ints
from ensembles.columns.cells.free_text_reader import plain_texts, text_of
from ensembles.columns.cells.text import MAX_CELL_LENGTH, fold_case
from ensembles.jit.decorators import helper, kernel, routine, signed, unsigned

_MULTIPLIER = 0x2545F4914F6CDD1D
_SPACE = 32
_FIRST_SYMBOL_BYTE = 0xE2  # in UTF-8, of the characters from U+2000 on
MAX_NGRAMS_PER_BYTE = 3
MAX_DOCUMENT_BYTES = 4 * MAX_CELL_LENGTH + 1


class Ngrams(NamedTuple):
    """Each document's distinct buckets are `buckets[starts[document] : starts[document + 1]]`."""

    buckets: Array  # int32
    starts: Ints


class Corpus(NamedTuple):
    """Document `i` is the UTF-8 `text[starts[i] : stops[i]]`, which ends with a space."""

    text: Array  # uint8
    starts: Ints
    stops: Ints

    @classmethod
    def of(cls, cells: Iterable[object]) -> Self:
        if isinstance(cells, pl.Series) and (is_plain := plain_texts(cells)).any():
            return cls._of_column(cells, is_plain)
        documents = list(map(_document, cells))
        bounds = np.array([0, *accumulate(map(len, documents))])
        return cls(np.frombuffer(bytearray().join(documents), np.uint8), bounds[:-1], bounds[1:])

    @classmethod
    def _of_column(cls, cells: pl.Series, is_plain: Bools) -> Self:
        """The other cells' documents, and after them the plain ones, which are folded at once."""
        others, plain = cls.of(iter(cells.filter(~is_plain))), cells.filter(is_plain) + " "
        text = np.frombuffer(plain.str.join("").cast(pl.Binary).item().lower(), np.uint8)
        sizes = plain.str.len_bytes().to_numpy().astype(np.int64)
        starts, stops = np.empty((2, len(cells)), np.int64)
        starts[~is_plain], stops[~is_plain] = others.starts, others.stops
        stops[is_plain] = len(others.text) + sizes.cumsum()
        starts[is_plain] = stops[is_plain] - sizes
        return cls(np.concatenate([others.text, text]), starts, stops)

    def take(self, documents: Ints | slice) -> "Corpus":
        return Corpus(self.text, self.starts[documents], self.stops[documents])

    @property
    def sizes(self) -> Ints:
        return self.stops - self.starts

    def ngrams(self, n_buckets: int) -> Ngrams:
        """`n_buckets` is a power of two."""
        most = MAX_NGRAMS_PER_BYTE * self.sizes
        buckets, starts = np.empty(most.sum(), np.int32), np.zeros(len(most) + 1, np.int64)
        _hash_documents(*self, n_buckets // 2, np.zeros(n_buckets // 64, np.int64), buckets, starts)
        return Ngrams(buckets[: starts[-1]], starts)


def _document(cell: object) -> bytes:
    text = text_of(cell)
    folded = text.lower() if text.isascii() else fold_case(text)[:MAX_CELL_LENGTH]
    return f"{folded} ".encode(errors="replace")


@kernel
def _hash_documents(
    text: Array, starts: Ints, stops: Ints, half: int, seen: Ints, buckets: Array, ends: Ints
) -> None:
    for document in range(len(starts)):
        own = text[starts[document] : stops[document]]
        ends[document + 1] = hash_distinct(own, half, seen, buckets, ends[document])


@routine
def hash_distinct(text: Array, half: int, seen: Ints, buckets: Array, first: int) -> int:
    """Write a document's distinct buckets from `first` on, and give their end.

    `seen` has a bit for each bucket, all 0 before and after.
    """
    end = first
    for bucket in buckets[first : _hash_document(text, half, buckets, first)]:
        word, bit = unsigned(bucket >> 6), 1 << (bucket & 63)
        buckets[unsigned(end)] = bucket
        end += not seen[word] & bit
        seen[word] |= bit
    for bucket in buckets[first:end]:
        seen[unsigned(bucket >> 6)] = 0
    return end


@helper
def _hash_document(text: Array, half: int, buckets: Array, end: int) -> int:
    """Write the n-grams from `end` on, with repeats, and give their new end."""
    whole = word = previous = n_letters = at = 0
    run1, run2, run3, run4 = _mix(0, _SPACE), 0, 0, 0  # hashes of the word's last 1 to 4 letters
    while at < len(text):
        lead = character = signed(text[at])
        at += 1
        while at < len(text) and text[at] & 0xC0 == 0x80:
            character, at = character << 8 | signed(text[at]), at + 1
        is_letter = 97 <= lead <= 122 or 48 <= lead <= 57 or 0x80 <= lead < _FIRST_SYMBOL_BYTE
        if is_letter or n_letters:
            letter = character if is_letter else _SPACE
            n_letters += 1
            run5, run4, run3 = _mix(run4, letter), _mix(run3, letter), _mix(run2, letter)
            run2, run1 = _mix(run1, letter), _mix(0, letter)
            for length, run in ((3, run3), (4, run4), (5, run5)):
                if n_letters + 1 >= length:
                    buckets[end], end = half + _bucket(run, half), end + 1
        if is_letter:
            word = _mix(word, character)
            continue
        symbol = _mix(0, character) * (lead > _SPACE)
        for token in (word, symbol):
            if token:
                buckets[end] = _bucket(token, half)
                buckets[end + 1] = _bucket(_mix(previous, token >> 1), half)
                previous, whole, end = token, _mix(whole + 1, token), end + 2
        word, n_letters, run1 = 0, 0, _mix(0, _SPACE)
    buckets[end] = _bucket(whole, half)  # so that a label is also learned as a whole
    return end + 1


@helper
def _mix(state: int, value: int) -> int:
    mixed = (state ^ value) * _MULTIPLIER
    return mixed ^ (mixed >> 29 & 0x7FFFFFFFF)


@helper
def _bucket(state: int, half: int) -> int:
    return state >> 20 & half - 1
