"""Searching a node with on-demand histograms, a batch of candidate columns at a time.

Each stage (fill, score, keep the best) runs for the whole batch before the next starts. In a small
node, one candidate is too little work to keep the CPU's pipeline full.
"""

import numpy as np

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import choose
from ensembles.model.nodes import MAX_BINS
from ensembles.trees.binning.binned_matrix import gather_codes, varies
from ensembles.trees.histograms.on_demand import (
    assign_bins,
    clear_histograms,
    fill_from_buffers,
    fill_in_place,
    padded_length,
    reads_in_place,
    record_bin_codes,
)
from ensembles.trees.sampling import column_bit, draw_column
from ensembles.trees.splitting.cardinality_penalty import (
    FREE_LEVELS,
    UNKNOWN,
    estimate_noise_gain,
    penalty_factor,
)
from ensembles.trees.splitting.categorical import order_levels, set_keys
from ensembles.trees.splitting.extra_trees import (
    add_up_sides,
    assign_sides,
    draw_threshold,
    keep_random_split,
    record_side_codes,
    shuffle_keys,
)
from ensembles.trees.splitting.gains import bin_hessian
from ensembles.trees.splitting.oblique import bin_combination, draw_combination, keep_combination
from ensembles.trees.splitting.thresholds import beats, keep_best_splits, score_candidate
from ensembles.trees.structures import (
    COMBINATIONS,
    EXTRA,
    NO_GAIN,
    TIE,
    Growth,
    NodeSums,
    OnDemand,
    Scratch,
    Table,
)


@helper
def search_candidates(
    node: Record,
    totals: NodeSums,
    table: Table,
    growth: Growth,
    on_demand: OnDemand,
    scratch: Scratch,
) -> None:
    """Write the node's best splits to `on_demand.best_splits`. Call `gather_stats` first."""
    params, state, best = growth.params[0], growth.state[0], on_demand.best_splits
    rows = growth.rows[node.start : node.stop]
    enough, batch = unbeatable_gain(len(rows), totals, params), len(scratch.candidates)
    turn, n_remaining = 0, params.n_candidates
    max_draws = max(len(on_demand.column_order), params.n_candidates)
    # Go on past `n_candidates` until some column can be split.
    while turn < max_draws and best[-1].gain < enough and (n_remaining > 0 or best[0].gain < 0):
        wanted, batch_size = 1 if len(rows) == 2 else min(max(n_remaining, 1), batch), 0
        while turn < max_draws and batch_size < wanted:
            column, turn = draw_column(turn, on_demand.column_order, params, state), turn + 1
            if _is_candidate(column, node, rows, table, params):
                scratch.candidates[unsigned(batch_size)].column = column
                batch_size += 1
        n_remaining -= batch_size
        if batch_size:
            candidates = scratch.candidates[:batch_size]
            _fill_histograms(candidates, rows, totals, table, growth, on_demand)
            _score_candidates(candidates, node, totals, growth, on_demand, scratch)
            _keep_best(candidates, rows, totals, table, growth, on_demand, scratch)
            clear_histograms(candidates[batch_size - 1], totals.width, on_demand)


@helper
def unbeatable_gain(n_rows: int, totals: NodeSums, params: Record) -> float:
    """The gain of separating two rows or two classes completely, at which the search can stop."""
    if n_rows == 2:
        return 0.0
    if totals.by_class or not params.has_classes:
        return np.inf
    second_class = totals.gradient
    return float(second_class) * (totals.hessian - second_class) * totals.gain_scale * (1 - TIE)


@helper
def _is_candidate(column: int, node: Record, rows: Array, table: Table, params: Record) -> bool:
    """A column that is constant in the node does not count as tried."""
    if _is_combination(table.codes.columns[unsigned(column)], params):
        return True
    if not node.constant_columns & column_bit(column) and varies(table.codes, column, rows):
        return True
    node.constant_columns |= column_bit(column)
    return False


@helper
def _is_combination(candidate: Record, params: Record) -> bool:
    """Whether a column or a candidate stands for a linear combination of numeric columns."""
    return bool(params.splitter == COMBINATIONS and not candidate.is_category)


@helper
def _fill_histograms(
    candidates: Array,
    rows: Array,
    totals: NodeSums,
    table: Table,
    growth: Growth,
    on_demand: OnDemand,
) -> None:
    params, first_bin, n_filled = growth.params[0], 0, 0
    in_place = reads_in_place(len(rows), totals.width, params)
    for index, candidate in enumerate(candidates):
        candidate.is_category = table.codes.columns[unsigned(candidate.column)].is_category
        candidate.codes_start = 2 * index * padded_length(len(rows), on_demand.codes)
        candidate.drawn_bin = 0
        if not in_place:
            _find_codes(candidate, index, rows, table, growth, on_demand)
    for candidate in candidates:
        n_codes = table.codes.columns[unsigned(candidate.column)].n_codes
        n_codes = MAX_BINS + 1 if _is_combination(candidate, params) else n_codes
        if candidate.drawn_bin:
            assign_sides(candidate, len(rows), on_demand.codes)
        else:
            assign_bins(candidate, len(rows), n_codes, totals.width, on_demand)
        candidate.first_bin, first_bin = first_bin, first_bin + candidate.n_bins
        if candidate.drawn_bin and not totals.by_class:
            add_up_sides(candidate, len(rows), totals, on_demand)
            n_filled += 1
    if in_place:
        fill_in_place(candidates, table.codes, rows, growth.stats, totals, params, on_demand)
    elif n_filled < len(candidates):
        fill_from_buffers(candidates, len(rows), totals, on_demand)


@helper
def _find_codes(
    candidate: Record, index: int, rows: Array, table: Table, growth: Growth, on_demand: OnDemand
) -> None:
    params, state = growth.params[0], growth.state[0]
    if _is_combination(candidate, params):
        oblique, codes = state.n_oblique + 1 + index, on_demand.codes[candidate.codes_start :]
        draw_combination(oblique, table, growth.tree, state)
        bin_combination(oblique, rows, table.raw, growth.tree, on_demand.values, codes)
        return
    gather_codes(table.codes, candidate.column, rows, on_demand.codes, candidate.codes_start)
    if params.splitter == EXTRA and not candidate.is_category:
        draw_threshold(candidate, len(rows), table, on_demand.codes, state)


@helper
def _score_candidates(
    candidates: Array,
    node: Record,
    totals: NodeSums,
    growth: Growth,
    on_demand: OnDemand,
    scratch: Scratch,
) -> None:
    params, state, histogram = growth.params[0], growth.state[0], on_demand.histograms
    for candidate in candidates:
        candidate.n_levels = 0
        first_bin_has_rows = bin_hessian(histogram, candidate, 0, totals) != 0
        candidate.has_missing &= (candidate.is_category == 0) & first_bin_has_rows
        if candidate.is_category:
            set_keys(histogram, candidate, totals, params, scratch)
            if params.splitter == EXTRA:
                shuffle_keys(candidate, scratch.keys, state)
            order_levels(histogram, candidate, totals, scratch)
            if candidate.n_levels > FREE_LEVELS and node.noise_gain == UNKNOWN:
                node.noise_gain = estimate_noise_gain(node, growth.rows, growth.stats, params)
    for candidate in candidates:
        score_candidate(histogram, candidate, node.noise_gain, totals, params, scratch)
        if params.splitter == EXTRA and candidate.is_category:
            keep_random_split(candidate, scratch, state)
            candidate.penalty_factor = penalty_factor(
                candidate.gain, candidate.n_levels, node.noise_gain, params
            )


@helper
def _keep_best(
    candidates: Array,
    rows: Array,
    totals: NodeSums,
    table: Table,
    growth: Growth,
    on_demand: OnDemand,
    scratch: Scratch,
) -> None:
    """Update the node's best splits. If only one is wanted, only the best candidate is read."""
    best_splits, start, stop = on_demand.best_splits, 0, len(candidates)
    if len(best_splits) == 1:
        start = _best_candidate(candidates)
        stop = start + 1
    for index in range(start, stop):
        candidate = candidates[unsigned(index)]
        gain = candidate.gain * candidate.penalty_factor
        if candidate.gain >= 0 and beats(gain, best_splits[-1].gain):
            bin_codes = on_demand.bin_codes
            if candidate.drawn_bin:
                record_side_codes(candidate, len(rows), on_demand)
            elif candidate.bins_start != candidate.codes_start:
                record_bin_codes(candidate, len(rows), on_demand)
            else:
                bin_codes = scratch.every_code
            n_words = table.codes.columns[unsigned(candidate.column)].n_words
            keep_best_splits(
                candidate, bin_codes, n_words, totals, scratch, best_splits, growth.pending_sets
            )
            if _is_combination(candidate, growth.params[0]):
                oblique, codes = growth.state[0].n_oblique, on_demand.codes[candidate.codes_start :]
                keep_combination(
                    oblique + 1 + index,
                    oblique,
                    best_splits[0],
                    codes,
                    rows,
                    table.raw,
                    growth.tree,
                )


@helper
def _best_candidate(candidates: Array) -> int:
    best, highest = 0, NO_GAIN
    for index in range(len(candidates)):
        gain = candidates[index].gain * candidates[index].penalty_factor
        best, highest = choose(beats(gain, highest), index, best), max(gain, highest)
    return best
