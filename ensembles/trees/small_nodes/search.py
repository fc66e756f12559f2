"""A small node's best split: draw a batch of columns, score it, and keep its best threshold."""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.half_vectors import HALF_WIDTH
from ensembles.jit.intrinsics import choose, lowest_bit
from ensembles.jit.simd import store
from ensembles.model.nodes import MISSING_CODE
from ensembles.trees.sampling import shuffle_part
from ensembles.trees.small_nodes.gains import add_up_classes, first_threshold, score_half
from ensembles.trees.small_nodes.histograms import (
    BATCH,
    Batch,
    fill_histograms,
    find_classes,
    list_varying_columns,
    new_batch,
    record_bin_codes,
)
from ensembles.trees.small_nodes.levels import sort_levels
from ensembles.trees.splitting.candidates import unbeatable_gain
from ensembles.trees.splitting.cardinality_penalty import (
    FREE_LEVELS,
    UNKNOWN,
    estimate_noise_gain,
    penalty_factor,
)
from ensembles.trees.splitting.categorical import write_level_set
from ensembles.trees.splitting.thresholds import beats, set_sides
from ensembles.trees.structures import TIE, Growth, NodeSums, Scratch, SmallNodes, new_totals


@helper
def search_small_node(
    node: Record, infos: Array, growth: Growth, buffers: SmallNodes, scratch: Scratch, split: Record
) -> None:
    """Write the best split to `split`, whose gain starts as NO_GAIN. `infos` is COLUMN [column]."""
    params, rows = growth.params[0], growth.rows[node.start : node.stop]
    classes = find_classes(rows, growth.stats) if params.by_class else 0
    totals = new_totals(classes != 0, 2, node.gradient, node, params)
    columns = buffers.columns[: list_varying_columns(rows, buffers)]
    enough = unbeatable_gain(len(rows), totals, params)
    turn, n_wanted = 0, 1 if len(rows) == 2 else params.n_candidates
    # Go on past `n_candidates` until some column can be split.
    while turn < len(columns) and split.gain < enough and (turn < n_wanted or split.gain < 0):
        stop = min(max(n_wanted, turn + 1), turn + BATCH, len(columns))
        if params.shuffle:
            shuffle_part(columns, turn, stop, growth.state[0])
        batch, turn = new_batch(columns[turn:stop], len(rows), classes, infos, buffers), stop
        fill_histograms(batch, rows, growth.stats, buffers)
        _score(batch, node, totals, growth, buffers, scratch)
        lane, gain = _best_lane(batch, split.gain, node.noise_gain, params, buffers)
        if lane >= 0:
            split.column, split.gain = batch.columns[unsigned(lane)], gain
            n_words = infos[unsigned(split.column)].n_words
            words = growth.pending_sets[unsigned(split.pending_set)][:n_words]
            _write_best_split(split, words, lane, batch, len(rows), totals, buffers, scratch)


@helper
def _score(
    batch: Batch,
    node: Record,
    totals: NodeSums,
    growth: Growth,
    buffers: SmallNodes,
    scratch: Scratch,
) -> None:
    """Write each lane's highest gain to `best_gains[0]`, and with missing values right to [1]."""
    params, categories = growth.params[0], batch.categories
    if batch.classes:
        add_up_classes(batch, buffers)
    while categories:
        lane, categories = lowest_bit(categories), categories & categories - 1
        n_levels = sort_levels(lane, batch, totals, params, buffers, scratch)
        buffers.n_levels[unsigned(lane)] = n_levels
        if n_levels > FREE_LEVELS and node.noise_gain == UNKNOWN:
            node.noise_gain = estimate_noise_gain(node, growth.rows, growth.stats, params)
    for first_lane in range(0, len(batch.columns), HALF_WIDTH):
        for missing_right in range(batch.has_missing, -1, -1):
            gains = score_half(first_lane, missing_right, batch, totals, params, buffers, scratch)
            store(buffers.best_gains, missing_right * BATCH + first_lane, gains)


@helper
def _best_side(lane: int, buffers: SmallNodes) -> tuple[int, float]:
    """Whether a lane's best split sends missing values right, and its gain."""
    left, right = buffers.best_gains[0, unsigned(lane)], buffers.best_gains[1, unsigned(lane)]
    if buffers.missing_masks[unsigned(lane)] and not beats(left, right):
        return 1, right
    return 0, left


@helper
def _best_lane(
    batch: Batch, highest: float, noise_gain: float, params: Record, buffers: SmallNodes
) -> tuple[int, float]:
    """The first lane of the highest gain and that gain, or -1 if none beats `highest`."""
    best = -1
    for lane in range(len(batch.columns)):
        gain = buffers.best_gains[0, lane]
        if batch.has_missing:
            has_missing = buffers.missing_masks[lane] != 0
            gain = max(gain, buffers.best_gains[1, lane] if has_missing else gain)
        gain *= penalty_factor(gain, buffers.n_levels[lane], noise_gain, params)
        best, highest = choose(beats(gain, highest), lane, best), max(gain, highest)
    return best, highest


@helper
def _write_best_split(
    split: Record,
    words: Array,
    lane: int,
    batch: Batch,
    n_rows: int,
    totals: NodeSums,
    buffers: SmallNodes,
    scratch: Scratch,
) -> None:
    missing_right, gain = _best_side(lane, buffers)
    first, n_scored = first_threshold(lane, missing_right, batch), batch.n_bins - 1 + missing_right
    last = _best_threshold(first, n_scored, gain * (1 - TIE), batch, totals, scratch)
    at = unsigned(first + HALF_WIDTH * last)
    gradient, hessian = 0 if batch.classes else scratch.left_gradient[at], scratch.left_hessian[at]
    has_missing = buffers.missing_masks[unsigned(lane)] != 0
    set_sides(split, gradient, hessian, has_missing, missing_right != 0, totals)
    codes = buffers.bin_codes[record_bin_codes(lane, batch, n_rows, buffers) :]
    if batch.categories >> lane & 1:
        levels = scratch.levels[: buffers.n_levels[unsigned(lane)]]
        for rank in range(len(levels)):
            levels[rank] = codes[buffers.level_bins[unsigned(lane), rank]]
        write_level_set(words, levels, last + 1, split)
        return
    after = last + 1
    while (
        after < n_scored and scratch.left_hessian[unsigned(first + HALF_WIDTH * after)] == hessian
    ):
        after += 1  # past the empty bins
    split.last_code = codes[unsigned(last)]
    split.next_code = codes[unsigned(after)] if after < batch.n_bins else MISSING_CODE


@helper
def _best_threshold(
    first: int, n_scored: int, least: float, batch: Batch, totals: NodeSums, scratch: Scratch
) -> int:
    """The first bin that gains `least`; with over two classes, that of the most equal sides."""
    best = 0
    while scratch.gains[unsigned(first + HALF_WIDTH * best)] < least:
        best += 1
    best_weight = 0
    for place in range(best, n_scored if batch.width > 2 else 0):
        at = unsigned(first + HALF_WIDTH * place)
        if scratch.gains[at] >= least:
            weight = min(scratch.left_hessian[at], totals.hessian - scratch.left_hessian[at])
            if beats(weight, best_weight):
                best, best_weight = place, weight
    return best
