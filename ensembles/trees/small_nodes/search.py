"""A small node's best split: draw a batch of columns, score it, and keep its best threshold.

Several columns often divide a few rows in the same way. With `ties_by_importance`, the one that has
gained most in the tree so far wins, as it is the likeliest to divide new rows well too.
"""

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.decorators import helper, routine, signed, unsigned
from ensembles.jit.half_vectors import HALF_WIDTH
from ensembles.jit.intrinsics import (
    choose,
    element,
    lowest_bit,
    prevent_inlining,
    prevent_unrolling,
)
from ensembles.model.nodes import MISSING_CODE
from ensembles.trees.sampling import shuffle_part
from ensembles.trees.small_nodes.buffers import BATCH
from ensembles.trees.small_nodes.gains import add_up_classes, first_threshold, score_batch
from ensembles.trees.small_nodes.histograms import (
    Batch,
    bin_code,
    column_of,
    fill_histograms,
    find_code_ranges,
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
from ensembles.trees.structures import TIE, NodeSums, new_totals


@routine
def search_small_node(
    node: Record,
    all_rows: Array,
    stats: Array,
    by_row: Array,
    infos: Array,
    importances: Floats,
    params: Record,
    state: Record,
    buffers: Record,
    split: Record,
    level_set: Array,
) -> None:
    """Write the best split to `split`, whose gain starts as NO_GAIN. `infos` is COLUMN [column]."""
    prevent_inlining()
    rows = all_rows[node.start : node.stop]
    n_varying, classes = find_code_ranges(rows, stats, by_row, buffers)
    classes = choose(params.by_class != 0, classes, 0)
    totals = new_totals(classes != 0, 2, node.gradient, node, params)
    if len(rows) == 2 and n_varying:  # every column gains the same, so one is enough
        column, n_varying = _draw_one(buffers.columns[:n_varying], importances, params, state), 1
        if _is_complete_number(column, infos, buffers) and not params.scaled_min_hessian:
            _split_two_rows(split, column, rows, stats, by_row, totals)
            return
    turn, n_wanted, enough = 0, params.n_candidates, unbeatable_gain(len(rows), totals, params)
    # Go on past `n_candidates` until some column can be split.
    while turn < n_varying and split.gain < enough and (turn < n_wanted or split.gain < 0):
        stop = min(max(n_wanted, turn + 1), turn + BATCH, n_varying)
        if params.shuffle:
            shuffle_part(buffers.columns[:n_varying], turn, stop, state)
        batch, turn = new_batch(turn, stop - turn, len(rows), classes, infos, buffers), stop
        fill_histograms(batch, rows, stats, by_row, buffers)
        if classes:
            add_up_classes(batch, buffers)
        if _sort_categories(batch, totals, params, buffers) and node.noise_gain == UNKNOWN:
            node.noise_gain = estimate_noise_gain(node, all_rows, stats, params)
        score_batch(batch, totals, params, buffers)
        lane, gain = _best_lane(batch, split, node.noise_gain, importances, params, buffers)
        if lane >= 0:
            split.column, split.gain = column_of(lane, batch, buffers), gain
            words = level_set[: infos[unsigned(split.column)].n_words]
            _write_best_split(split, words, lane, batch, len(rows), totals, buffers)


@helper
def _draw_one(columns: Array, importances: Floats, params: Record, state: Record) -> int:
    """Swap to the front the column that would win if all candidates tied, and return it."""
    n_drawn = min(params.n_candidates, len(columns)) if params.ties_by_importance else 1
    if params.shuffle:
        shuffle_part(columns, 0, n_drawn, state)
    best, highest = 0, 0.0
    for place in range(n_drawn):
        prevent_unrolling()
        importance = importances[columns[place]]
        best, highest = choose(importance > highest, place, best), max(importance, highest)
    columns[0], columns[unsigned(best)] = columns[unsigned(best)], columns[0]
    return signed(columns[0])


@helper
def _is_complete_number(column: int, infos: Array, buffers: Record) -> bool:
    """Whether a column is numeric, with no missing value in the node."""
    is_category, lowest = infos[unsigned(column)].is_category, buffers.lowest[unsigned(column)]
    return bool((is_category == 0) & (lowest != MISSING_CODE))


@helper
def _split_two_rows(
    split: Record, column: int, rows: Array, stats: Array, by_row: Array, totals: NodeSums
) -> None:
    """Two known numbers split in only one way. Such nodes are a third of a full tree's."""
    first, second = by_row[rows[0], unsigned(column)], by_row[rows[1], unsigned(column)]
    left = 2 * signed(rows[unsigned(second < first)])
    gradient, hessian = element(stats, left) * (not totals.by_class), element(stats, left + 1)
    weight, other_weight = float(hessian), float(totals.hessian - hessian)
    difference = gradient / weight - (totals.gradient - gradient) / other_weight
    squares = 2.0 if totals.by_class else difference * difference
    split.column, split.gain = column, squares * weight * other_weight / totals.hessian
    split.last_code, split.next_code = min(first, second), max(first, second)
    set_sides(split, gradient, hessian, False, False, totals)


@helper
def _sort_categories(batch: Batch, totals: NodeSums, params: Record, buffers: Record) -> bool:
    """Returns whether any has so many levels that its gain is penalised."""
    categories, most_levels = batch.categories, 0
    while categories:
        lane, categories = lowest_bit(categories), categories & categories - 1
        buffers.n_levels[unsigned(lane)] = count = sort_levels(lane, batch, totals, params, buffers)
        most_levels = max(most_levels, count)
    return most_levels > FREE_LEVELS


@helper
def _best_side(lane: int, buffers: Record) -> tuple[int, float]:
    """Whether a lane's best split sends missing values right, and its gain."""
    left, right = buffers.best_gains[0, unsigned(lane)], buffers.best_gains[1, unsigned(lane)]
    if buffers.missing_masks[unsigned(lane)] and not beats(left, right):
        return 1, right
    return 0, left


@helper
def _best_lane(
    batch: Batch,
    split: Record,
    noise_gain: float,
    importances: Floats,
    params: Record,
    buffers: Record,
) -> tuple[int, float]:
    """The lane of the highest gain and that gain, or -1 if none is better than `split`."""
    highest = split.gain
    for lane in range(batch.n_columns):
        prevent_unrolling()
        gain = _best_side(lane, buffers)[1] if batch.has_missing else buffers.best_gains[0, lane]
        gain *= penalty_factor(gain, buffers.n_levels[lane], noise_gain, params)
        buffers.penalized_gains[lane], highest = gain, max(gain, highest)
    least, best, most = max(highest * (1 - TIE), 0.0), -1, -1.0
    if split.gain >= least:
        most = importances[unsigned(split.column)] * params.ties_by_importance
    for lane in range(batch.n_columns):
        prevent_unrolling()
        importance = importances[buffers.columns[unsigned(batch.first + lane)]]
        is_tied = buffers.penalized_gains[lane] >= least
        preference = importance * params.ties_by_importance * is_tied - (not is_tied)
        best, most = choose(preference > most, lane, best), max(preference, most)
    return best, highest


@helper
def _write_best_split(
    split: Record,
    words: Array,
    lane: int,
    batch: Batch,
    n_rows: int,
    totals: NodeSums,
    buffers: Record,
) -> None:
    missing_right, gain = _best_side(lane, buffers)
    first, n_scored = first_threshold(lane, missing_right, batch), batch.n_bins - 1 + missing_right
    last = _best_threshold(first, n_scored, gain * (1 - TIE), batch, totals, buffers)
    at = unsigned(first + HALF_WIDTH * last)
    gradient, hessian = 0 if batch.classes else buffers.left_gradient[at], buffers.left_hessian[at]
    has_missing = buffers.missing_masks[unsigned(lane)] != 0
    set_sides(split, gradient, hessian, has_missing, missing_right != 0, totals)
    record_bin_codes(lane, batch, n_rows, buffers)
    if batch.categories >> lane & 1:
        levels = buffers.levels[: buffers.n_levels[unsigned(lane)]]
        for rank in range(len(levels)):
            prevent_unrolling()
            place = signed(buffers.level_bins[unsigned(lane), rank])
            levels[rank] = bin_code(place, split.column, batch, buffers)
        write_level_set(words, levels, last + 1, split)
        return
    after = last + 1
    while (
        after < n_scored and buffers.left_hessian[unsigned(first + HALF_WIDTH * after)] == hessian
    ):
        after += 1  # past the empty bins
    split.last_code = bin_code(last, split.column, batch, buffers)
    is_last = after == batch.n_bins
    split.next_code = MISSING_CODE if is_last else bin_code(after, split.column, batch, buffers)


@helper
def _best_threshold(
    first: int, n_scored: int, least: float, batch: Batch, totals: NodeSums, buffers: Record
) -> int:
    """The first bin that gains `least`; with over two classes, that of the most equal sides."""
    best = 0
    while buffers.gains[unsigned(first + HALF_WIDTH * best)] < least:
        best += 1
    best_weight = 0
    for place in range(best, n_scored if batch.width > 2 else 0):
        prevent_unrolling()
        at = unsigned(first + HALF_WIDTH * place)
        if buffers.gains[at] >= least:
            weight = min(buffers.left_hessian[at], totals.hessian - buffers.left_hessian[at])
            if beats(weight, best_weight):
                best, best_weight = place, weight
    return best
