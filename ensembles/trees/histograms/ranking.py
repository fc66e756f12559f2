"""Three ways to rank values from 0 upward, each the quickest for some size of input."""

from ensembles.arrays import Array
from ensembles.jit.decorators import helper, routine, unsigned
from ensembles.jit.intrinsics import count_bits
from ensembles.jit.simd import lane_count, load, store, where


@helper
def rank_by_counting(values: Array, start: int, length: int, ranks: Array, out: int) -> None:
    """Count the smaller values for each one. That is quadratic, but has no branch to mispredict."""
    for place in range(0, length, lane_count(values)):
        vector = load(values, start + place)
        counts = vector & 0
        for other in range(start, start + length):
            counts = where(vector > values[unsigned(other)], counts + 1, counts)
        store(ranks, out + place, counts)


@routine
def rank_by_marking(codes: Array, seen: Array, ranks: Array) -> int:
    """Count the distinct smaller codes for each one, and return how many there are in all.

    `seen` has a row for each 64 codes.
    """
    for word in range(len(seen)):
        seen[word, 0] = 0
    for code in codes:
        seen[unsigned(code >> 6), 0] |= 1 << (code & 63)
    count = 0
    for word in range(len(seen)):
        seen[word, 1], count = count, count + count_bits(seen[word, 0])
    for i in range(len(codes)):
        word, lower_bits = unsigned(codes[i] >> 6), (1 << (codes[i] & 63)) - 1
        ranks[i] = seen[word, 1] + count_bits(seen[word, 0] & lower_bits)
    return count


@routine
def rank_by_sorting(keys: Array, index_mask: int, ranks: Array) -> None:
    """Shell sort, which needs no memory. Each key holds its own index in the `index_mask` bits."""
    gap = 1
    while gap < len(keys) // 9:
        gap = 3 * gap + 1
    while gap:
        for start in range(gap, len(keys)):
            place, key = start, keys[start]
            while place >= gap and keys[unsigned(place - gap)] > key:
                keys[unsigned(place)] = keys[unsigned(place - gap)]
                place -= gap
            keys[unsigned(place)] = key
        gap //= 3
    for rank in range(len(keys)):
        ranks[keys[rank] & index_mask] = rank
