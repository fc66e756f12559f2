"""Searching a node of up to eight rows with no histogram. Most nodes of a full tree are so small.

Each lane of a SIMD vector holds one row's bin code, and stands for the threshold at that code. A
row's gradient is added to every lane whose threshold sends it left:

    codes       7   2   5
    gradients   1  10 100
    left sums 111  10 110

It finds the same split as a histogram would.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.intrinsics import choose, element
from ensembles.jit.simd import (
    Vector,
    as_bits,
    broadcast,
    highest_of,
    lane_numbers,
    lowest_of,
    store,
    where,
)
from ensembles.model.nodes import MISSING_CODE
from ensembles.trees.binning.binned_matrix import BinCodes, first_code, narrow_codes
from ensembles.trees.sampling import column_bit, draw_column
from ensembles.trees.splitting.categorical import (
    BIN_BITS,
    BIN_MASK,
    INT64_MAX,
    level_keys,
    write_level_set,
)
from ensembles.trees.splitting.gains import allowed_gains, limits_of, pair_gains
from ensembles.trees.splitting.thresholds import beats, set_sides
from ensembles.trees.structures import NO_GAIN, TIE, Growth, NodeSums, OnDemand, Scratch

_MISSING_LAST = 1 << BIN_BITS  # sorts above every code, and still ends in the missing code


@helper
def search_small_node(
    node: Record,
    totals: NodeSums,
    codes: BinCodes,
    growth: Growth,
    on_demand: OnDemand,
    scratch: Scratch,
) -> None:
    """Write the best split to `on_demand.best_splits`. It needs `gather_stats`, in pair form."""
    params, state, split = growth.params[0], growth.state[0], on_demand.best_splits[0]
    rows, limits = growth.rows[node.start : node.stop], limits_of(params.min_rows, totals, params)
    n_remaining = 1 if len(rows) == 2 else params.n_candidates  # two rows split in only one way
    best = broadcast(NO_GAIN), broadcast(0), broadcast(0), broadcast(0)
    highest, best_column = NO_GAIN, 0
    for turn in range(len(on_demand.column_order)):
        column = draw_column(turn, on_demand.column_order, params, state)
        if node.constant_columns & column_bit(column):
            continue
        keys = _gather(codes, column, rows, scratch.keys)
        if not as_bits(keys != scratch.keys[0]):
            node.constant_columns |= column_bit(column)
            continue
        has_missing = as_bits(keys <= MISSING_CODE) != 0
        if codes.columns[unsigned(column)].is_category:
            gradient, hessian = _add_up(keys, len(rows), True, on_demand.stats, scratch.keys)
            keys = level_keys(gradient, hessian, totals.gradient, totals, params) + keys
            has_missing = False
        for missing_right in range(has_missing, -1, -1):
            sort_keys = where(keys <= MISSING_CODE, keys + _MISSING_LAST * missing_right, keys)
            gradient, hessian = _add_up(sort_keys, len(rows), False, on_demand.stats, scratch.keys)
            gains = pair_gains(gradient, hessian, totals, params.scaled_l2)
            gains = allowed_gains(gains, hessian, limits)
            if has_missing:  # missing against the rest is counted when they go right
                gains = where(sort_keys > MISSING_CODE, gains, NO_GAIN)
            gain = highest_of(gains)
            is_better = beats(gain, highest) & (gain >= 0)
            best = _select(is_better, (gains, sort_keys, gradient, hessian), best)
            highest, best_column = max(gain, highest), choose(is_better, column, best_column)
        n_remaining -= 1
        if n_remaining <= 0 and highest >= 0:
            break
    if highest >= 0:
        split.column = best_column
        _write_best_split(split, best, totals, codes, scratch.levels, growth.pending_sets)


@helper
def _gather(codes: BinCodes, column: int, rows: Array, key_buffer: Array) -> Vector:
    """The rows' codes. Spare lanes repeat the first row's, which is also put in `key_buffer[0]`."""
    narrow, step = narrow_codes(codes, len(rows))
    first = first_code(codes, column, step)
    key_buffer[0] = element(narrow, first + step * rows[0])
    found = broadcast(key_buffer[0])
    for i in range(1, len(rows)):
        found = where(lane_numbers() != i, found, element(narrow, first + step * rows[i]))
    return found


@helper
def _add_up(
    keys: Vector, n_rows: int, equal: bool, stats: Array, key_buffer: Array
) -> tuple[Vector, Vector]:
    """For each lane, the sums of the rows whose key is at most its own, or is `equal` to it."""
    store(key_buffer, 0, keys)
    gradient = hessian = broadcast(0)
    for i in range(n_rows):
        is_other = keys != key_buffer[i] if equal else keys < key_buffer[i]
        gradient = where(is_other, gradient, gradient + stats[2 * i])
        hessian = where(is_other, hessian, hessian + stats[2 * i + 1])
    return gradient, hessian


@helper
def _select(is_first: bool, first: tuple[Vector, ...], second: tuple[Vector, ...]) -> Vector:
    """A choice without a branch, which would be mispredicted."""
    mask = broadcast(signed(is_first)) > 0
    gains, keys = where(mask, first[0], second[0]), where(mask, first[1], second[1])
    return gains, keys, where(mask, first[2], second[2]), where(mask, first[3], second[3])


@helper
def _write_best_split(
    split: Record,
    best: Vector,
    totals: NodeSums,
    codes: BinCodes,
    levels: Array,
    pending_sets: Array,
) -> None:
    """Write the best split of the chosen column; of equal gains, the lowest threshold."""
    gains, keys, gradient, hessian = best
    split.gain, column_info = highest_of(gains), codes.columns[unsigned(split.column)]
    last = lowest_of(where(gains >= split.gain * (1 - TIE), keys, INT64_MAX))
    left_gradient = lowest_of(where(keys != last, broadcast(INT64_MAX), gradient))
    left_hessian = lowest_of(where(keys != last, broadcast(INT64_MAX), hessian))
    missing_last = as_bits(keys >= _MISSING_LAST) != 0
    has_missing = not column_info.is_category and as_bits(keys & BIN_MASK <= MISSING_CODE) != 0
    set_sides(split, left_gradient, left_hessian, has_missing, missing_last, totals)
    if not column_info.is_category:
        split.last_code, split.next_code = last, _key_after(last, keys) & BIN_MASK
        return
    key, n_levels, n_left = lowest_of(keys), 0, 0
    while key != INT64_MAX:
        levels[n_levels] = key & BIN_MASK
        key, n_levels, n_left = _key_after(key, keys), n_levels + 1, n_left + (key <= last)
    write_level_set(
        pending_sets[split.pending_set][: column_info.n_words], levels[:n_levels], n_left, split
    )


@helper
def _key_after(key: int, keys: Vector) -> int:
    return int(lowest_of(where(keys > key, keys, INT64_MAX)))
