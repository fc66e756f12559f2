"""The histograms of a batch of up to eight columns, interleaved so that a vector holds four.

A column's bins span only its codes in the node. Where a node has fewer rows than that, a code is
replaced by its rank: five rows with the codes 200 17 90 17 254 fill the bins 3 0 2 0 4.

Each half of a batch has its own histogram. In pair form that is [bin, lane, gradient and hessian],
and in class form [bin, class, lane], with only the classes that occur in the node.
"""

from typing import NamedTuple

from ensembles.arrays import Array
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.half_vectors import HALF_WIDTH, as_signed_bytes, load_half
from ensembles.jit.intrinsics import add_pair, count_bits, element, lowest_bit
from ensembles.jit.simd import VECTOR_WIDTH, as_bits, broadcast, load, store, where
from ensembles.model.nodes import MISSING_CODE
from ensembles.trees.structures import MAX_RANKED_ROWS, SmallNodes

BATCH = 2 * HALF_WIDTH  # columns
_CODES_IN_HALF = 8 * HALF_WIDTH
_SIGN = -128  # flipped in each code, since signed bytes compare in fewer instructions


class Batch(NamedTuple):
    columns: Array
    n_bins: int
    is_ranked: bool
    has_missing: bool  # in any numeric column
    categories: int  # a bit for each lane that holds one
    classes: int  # a bit for each class in the node, or 0 in pair form
    width: int  # the sums in one lane of a bin


@helper
def list_varying_columns(rows: Array, buffers: SmallNodes) -> int:
    """Write each column's range of codes in the rows, then list and count those that vary."""
    by_row, n_columns, count = buffers.by_row, buffers.by_row.shape[1], 0
    for first in range(0, n_columns, _CODES_IN_HALF):
        lowest = highest = load_half(by_row, first + signed(rows[0]) * n_columns)
        for i in range(1, len(rows)):
            codes = load_half(by_row, first + signed(element(rows, i)) * n_columns)
            lowest = where(codes < lowest, codes, lowest)
            highest = where(codes > highest, codes, highest)
        store(buffers.lowest, first, lowest)
        store(buffers.highest, first, highest)
        varying = as_bits(lowest != highest) & (1 << min(n_columns - first, _CODES_IN_HALF)) - 1
        while varying:
            buffers.columns[unsigned(count)] = first + lowest_bit(varying)
            varying, count = varying & varying - 1, count + 1
    return count


@helper
def find_classes(rows: Array, stats: Array) -> int:
    """A bit for each class of the rows."""
    classes = 0
    for row in rows:
        classes |= 1 << element(stats, 2 * signed(row))
    return classes


@helper
def new_batch(
    columns: Array, n_rows: int, classes: int, infos: Array, buffers: SmallNodes
) -> Batch:
    span = any_missing = categories = 0
    for lane in range(len(columns)):
        column = unsigned(columns[lane])
        lowest, is_category = signed(buffers.lowest[column]), infos[column].is_category
        has_missing = (lowest == MISSING_CODE) & (is_category == 0)
        buffers.missing_masks[lane], buffers.n_levels[lane] = -signed(has_missing), 0
        span = max(span, signed(buffers.highest[column]) - lowest)
        any_missing, categories = any_missing | has_missing, categories | is_category << lane
    is_ranked, width = n_rows <= min(span, MAX_RANKED_ROWS), max(count_bits(classes), 2)
    n_bins = n_rows if is_ranked else span + 1
    return Batch(columns, n_bins, is_ranked, any_missing != 0, categories, classes, width)


@helper
def first_sum(lane: int, batch: Batch) -> int:
    """Where a lane's first bin starts."""
    in_half = lane & HALF_WIDTH - 1
    return (lane - in_half) * batch.n_bins * batch.width + in_half * (1 if batch.classes else 2)


@helper
def fill_histograms(batch: Batch, rows: Array, stats: Array, buffers: SmallNodes) -> None:
    n_lanes = len(batch.columns) + HALF_WIDTH - 1 & -HALF_WIDTH
    for place in range(0, n_lanes * batch.n_bins * batch.width, VECTOR_WIDTH):
        store(buffers.histogram, place, 0)
    _gather_codes(batch.columns, rows, buffers)
    if batch.is_ranked:
        _rank(buffers.codes, len(rows), buffers.ranks)
    bins = buffers.ranks if batch.is_ranked else buffers.codes
    # Each of these calls is compiled for its own constants.
    if batch.classes:
        _fill(batch, bins, rows, stats, True, buffers.histogram)
    else:
        _fill(batch, bins, rows, stats, False, buffers.histogram)


@helper
def _gather_codes(columns: Array, rows: Array, buffers: SmallNodes) -> None:
    """Write a word for each row, whose bytes are its codes less their columns' lowest."""
    by_row = buffers.by_row

    def at(lane: int) -> int:
        return signed(element(columns, lane))

    own = at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)
    lowest = _word(buffers.lowest, 0, own, len(columns))
    for i in range(len(rows)):
        word = _word(by_row, signed(rows[i]) * by_row.shape[1], own, len(columns))
        buffers.codes[i] = word - lowest


@helper
def _word(codes: Array, first: int, columns: tuple[int, ...], n_columns: int) -> int:
    word = 0
    for lane in range(HALF_WIDTH):
        word |= signed(element(codes, first + columns[lane])) << 8 * lane
    if n_columns > HALF_WIDTH:
        for lane in range(HALF_WIDTH, BATCH):
            word |= signed(element(codes, first + columns[lane])) << 8 * lane
    return word


@helper
def _rank(codes: Array, n_rows: int, ranks: Array) -> None:
    """Count the smaller codes for each one. That is quadratic, but compares 64 at a time."""
    for place in range(0, n_rows, VECTOR_WIDTH):
        own = as_signed_bytes(load(codes, place)) ^ _SIGN
        counts = own & 0
        for row in range(n_rows):
            other = as_signed_bytes(broadcast(codes[row])) ^ _SIGN
            counts = where(own > other, counts + 1, counts)
        store(ranks, place, counts)


@helper
def _fill(
    batch: Batch, bins: Array, rows: Array, stats: Array, by_class: bool, histogram: Array
) -> None:
    stride = HALF_WIDTH * (batch.width if by_class else 2)
    next_word, next_first = bins[0], element(stats, 2 * signed(rows[0]))
    for i in range(len(rows)):
        word, first, hessian = next_word, next_first, element(stats, 2 * signed(rows[i]) + 1)
        # Read before this row's stores, since a load may wait to learn their addresses.
        following = unsigned(min(i + 1, len(rows) - 1))
        next_word, next_first = bins[following], element(stats, 2 * signed(rows[following]))
        start = HALF_WIDTH * count_bits(batch.classes & (1 << first) - 1) if by_class else 0
        for lane in range(BATCH):  # a fixed count, so that the loop is unrolled
            if lane < len(batch.columns):
                place = stride * (lane // HALF_WIDTH * batch.n_bins + (word >> 8 * lane & 255))
                if by_class:
                    histogram[unsigned(start + place + lane % HALF_WIDTH)] += hessian
                else:
                    add_pair(histogram, place + 2 * (lane % HALF_WIDTH), first, hessian)


@helper
def record_bin_codes(lane: int, batch: Batch, n_rows: int, buffers: SmallNodes) -> int:
    """Returns an offset such that `buffers.bin_codes[offset + bin]` is the code of a lane's bin."""
    lowest = signed(buffers.lowest[unsigned(batch.columns[unsigned(lane)])])
    if not batch.is_ranked:
        return MAX_RANKED_ROWS + lowest
    next_ranks = buffers.ranks[0]
    for i in range(n_rows):
        rank, next_ranks = next_ranks >> 8 * lane & 255, element(buffers.ranks, i + 1)
        buffers.bin_codes[unsigned(rank)] = lowest + (buffers.codes[i] >> 8 * lane & 255)
    return 0
