"""The histograms of a batch of up to eight columns, interleaved so that a vector holds four.

A column's bins start at its lowest code in the node. With fewer rows than bins, a code is instead
replaced by its rank: five rows with the codes 200 17 90 17 254 fill the bins 3 0 2 0 4.

In pair form they are laid out as [half of the batch, bin, lane, gradient and hessian]. In class
form they are [class, half, bin, lane], with only the classes that occur in the node.
"""

from typing import NamedTuple, TypeAlias

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, routine, signed, unsigned
from ensembles.jit.half_vectors import HALF_WIDTH, as_signed_bytes, load_half
from ensembles.jit.intrinsics import (
    count_bits,
    element,
    lowest_bit,
    prevent_inlining,
    prevent_unrolling,
)
from ensembles.jit.simd import VECTOR_WIDTH, as_bits, broadcast, load, store, where
from ensembles.model.nodes import MISSING_CODE
from ensembles.trees.histograms.accumulation import add_stats
from ensembles.trees.small_nodes.buffers import BATCH, MAX_RANKED_ROWS

_CODES_IN_HALF = 8 * HALF_WIDTH
_SIGN_BITS = -0x7F7F7F7F7F7F7F80  # of each byte; signed bytes compare in fewer instructions
_ZEROS = 0, 0, 0, 0

Four: TypeAlias = tuple[int, int, int, int]


class Batch(NamedTuple):
    first: int  # its columns start here in `buffers.columns`
    n_columns: int
    n_bins: int
    is_ranked: bool
    has_missing: bool  # in any numeric column
    categories: int  # a bit for each lane that holds one
    classes: int  # a bit for each class in the node, or 0 in pair form
    width: int  # the sums in one lane of a bin
    class_size: int  # the distance between two classes' histograms


@helper
def find_code_ranges(rows: Array, stats: Array, by_row: Array, buffers: Record) -> tuple[int, int]:
    """Write each column's range of codes in the rows, and list those that vary.

    Returns their count and, in class form, a bit for each class that occurs.
    """
    n_columns, count, classes = by_row.shape[1], 0, 0
    for first in range(0, n_columns, _CODES_IN_HALF):
        lowest = highest = load_half(by_row, first + signed(rows[0]) * n_columns)
        for i in range(len(rows)):
            prevent_unrolling()
            codes = load_half(by_row, first + signed(rows[i]) * n_columns)
            lowest = where(codes < lowest, codes, lowest)
            highest = where(codes > highest, codes, highest)
            classes |= 1 << (element(stats, 2 * signed(rows[i])) & 63)
        store(buffers.lowest, first, lowest)
        store(buffers.highest, first, highest)
        varying = as_bits(lowest != highest) & (1 << min(n_columns - first, _CODES_IN_HALF)) - 1
        while varying:
            prevent_unrolling()
            buffers.columns[unsigned(count)] = first + lowest_bit(varying)
            varying, count = varying & varying - 1, count + 1
    return count, classes


@helper
def column_of(lane: int, batch: Batch, buffers: Record) -> int:
    """A spare lane repeats the last column, which costs less than a test for it in each row."""
    return signed(buffers.columns[unsigned(batch.first + min(lane, batch.n_columns - 1))])


@helper
def new_batch(
    first: int, n_columns: int, n_rows: int, classes: int, infos: Array, buffers: Record
) -> Batch:
    span, any_missing, categories = 0, False, 0
    for lane in range(n_columns):
        prevent_unrolling()
        column = buffers.columns[unsigned(first + lane)]
        lowest, is_category = signed(buffers.lowest[column]), infos[column].is_category
        span = max(span, signed(buffers.highest[column]) - lowest)
        has_missing = (lowest == MISSING_CODE) & (is_category == 0)
        buffers.missing_masks[lane], buffers.n_levels[lane] = -signed(has_missing), 0
        any_missing, categories = any_missing | has_missing, categories | is_category << lane
    is_ranked, width = n_rows <= min(span, MAX_RANKED_ROWS), max(count_bits(classes), 2)
    n_bins = n_rows if is_ranked else span + 1
    # An odd number of vectors keeps the classes from falling on the same cache sets.
    size = HALF_WIDTH * (n_bins * (1 + (n_columns > HALF_WIDTH)) | 1)
    return Batch(first, n_columns, n_bins, is_ranked, any_missing, categories, classes, width, size)


@helper
def bin_size(by_class: bool) -> int:
    return HALF_WIDTH if by_class else 2 * HALF_WIDTH


@helper
def first_sum(lane: int, by_class: bool, batch: Batch) -> int:
    """Where a lane's first bin starts."""
    in_half = lane & HALF_WIDTH - 1
    return ((lane - in_half) * batch.n_bins + in_half) * (1 if by_class else 2)


@helper
def fill_histograms(
    batch: Batch, rows: Array, stats: Array, by_row: Array, buffers: Record
) -> None:
    for place in range(0, batch.class_size * batch.width, VECTOR_WIDTH):
        prevent_unrolling()
        store(buffers.histogram, place, 0)
    # Each of these calls is compiled for its own constants.
    if not batch.is_ranked:
        _fill_from_table(batch, rows, stats, by_row, buffers)
        return
    _rank(batch, rows, by_row, buffers)
    if batch.classes:
        _fill(batch, rows, stats, buffers.ranks, BATCH, True, True, buffers)
    else:
        _fill(batch, rows, stats, buffers.ranks, BATCH, True, False, buffers)


@routine
def _fill_from_table(
    batch: Batch, rows: Array, stats: Array, by_row: Array, buffers: Record
) -> None:
    prevent_inlining()
    if batch.classes:
        _fill(batch, rows, stats, by_row, by_row.shape[1], False, True, buffers)
    else:
        _fill(batch, rows, stats, by_row, by_row.shape[1], False, False, buffers)


@helper
def _four_columns(lane: int, batch: Batch, buffers: Record) -> Four:
    def at(offset: int) -> int:
        return column_of(lane + offset, batch, buffers)

    return at(0), at(1), at(2), at(3)


@helper
def _four_codes(codes: Array, start: int, places: Four, less: Four) -> Four:
    def at(lane: int) -> int:
        return signed(element(codes, start + places[lane])) - less[lane]

    return at(0), at(1), at(2), at(3)


@helper
def _rank(batch: Batch, rows: Array, by_row: Array, buffers: Record) -> None:
    """Count the smaller codes for each one. That is quadratic, but compares 64 at a time."""
    lower, upper = _four_columns(0, batch, buffers), _four_columns(HALF_WIDTH, batch, buffers)
    for i in range(len(rows)):
        prevent_unrolling()
        start = signed(rows[i]) * by_row.shape[1]
        word = _as_word(_four_codes(by_row, start, lower, _ZEROS))
        if batch.n_columns > HALF_WIDTH:
            word |= _as_word(_four_codes(by_row, start, upper, _ZEROS)) << 32
        buffers.words[i] = word ^ _SIGN_BITS
    for place in range(0, len(rows), VECTOR_WIDTH):
        codes = as_signed_bytes(load(buffers.words, place))
        counts = codes & 0
        for row in range(len(rows)):
            prevent_unrolling()
            other = as_signed_bytes(broadcast(buffers.words[row]))
            counts = where(codes > other, counts + 1, counts)
        store(buffers.ranks, BATCH * place, counts)


@helper
def _as_word(codes: Four) -> int:
    return codes[0] | codes[1] << 8 | codes[2] << 16 | codes[3] << 24


@helper
def _fill(
    batch: Batch,
    rows: Array,
    stats: Array,
    codes: Array,
    step: int,
    is_ranked: bool,
    by_class: bool,
    buffers: Record,
) -> None:
    histogram, size, lane_size = buffers.histogram, bin_size(by_class), 1 if by_class else 2
    lower = (0, 1, 2, 3) if is_ranked else _four_columns(0, batch, buffers)
    upper = (4, 5, 6, 7) if is_ranked else _four_columns(HALF_WIDTH, batch, buffers)
    lower_firsts = _ZEROS if is_ranked else _four_codes(buffers.lowest, 0, lower, _ZEROS)
    upper_firsts = _ZEROS if is_ranked else _four_codes(buffers.lowest, 0, upper, _ZEROS)
    next_row = signed(rows[0])
    for i in range(len(rows)):
        prevent_unrolling()
        # A load may wait to learn the address of every earlier store, so all loads come first.
        row, next_row = next_row, signed(element(rows, i + 1))
        first, hessian = element(stats, 2 * row), element(stats, 2 * row + 1)
        start, at = 0, step * (i if is_ranked else row)
        if by_class:
            start += batch.class_size * count_bits(batch.classes & ~(-1 << first))
        bins = _four_codes(codes, at, lower, lower_firsts)
        if batch.n_columns > HALF_WIDTH:
            upper_bins = _four_codes(codes, at, upper, upper_firsts)
            for lane in range(HALF_WIDTH):  # a fixed count, so that the loop is unrolled
                if lane == 0 or HALF_WIDTH + lane < batch.n_columns:
                    place = start + size * (batch.n_bins + upper_bins[lane]) + lane_size * lane
                    add_stats(histogram, place, 0, 0, first, hessian, by_class)
        for lane in range(HALF_WIDTH):
            place = start + size * bins[lane] + lane_size * lane
            add_stats(histogram, place, 0, 0, first, hessian, by_class)


@helper
def record_bin_codes(lane: int, batch: Batch, n_rows: int, buffers: Record) -> None:
    """Prepare for `bin_code` of this lane."""
    next_rank = element(buffers.ranks, lane)
    for i in range(n_rows if batch.is_ranked else 0):
        prevent_unrolling()
        rank, next_rank = next_rank, element(buffers.ranks, BATCH * (i + 1) + lane)
        buffers.bin_codes[rank] = (buffers.words[i] ^ _SIGN_BITS) >> 8 * lane


@helper
def bin_code(place: int, column: int, batch: Batch, buffers: Record) -> int:
    lowest = signed(buffers.lowest[unsigned(column)])
    return signed(buffers.bin_codes[unsigned(place)]) if batch.is_ranked else lowest + place
