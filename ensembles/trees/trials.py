"""The direct search of a node: its candidate columns, a batch of trials at a time.

Each stage runs for the whole batch before the next starts. The trials of a small node are too short
to keep a core busy one by one.
"""

import numpy as np

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import choose
from ensembles.model.nodes import MAX_BINS
from ensembles.trees.bins import gather_codes, varies
from ensembles.trees.chance import FREE_LEVELS, UNKNOWN, chance_gain, share_kept
from ensembles.trees.combinations import code_combination, draw_combination, keep_combination
from ensembles.trees.cuts import beats, offer_cuts, score_trial
from ensembles.trees.direct import (
    clear_cells,
    fill_cells,
    fill_in_place,
    name_cells,
    place_rows,
    reads_in_place,
    room_for,
)
from ensembles.trees.draws import column_bit, draw_column
from ensembles.trees.extra import draw_threshold, keep_one_cut, shuffle_keys
from ensembles.trees.gains import cell_mass
from ensembles.trees.layout import (
    COMBINATIONS,
    EXTRA,
    NO_GAIN,
    TIE,
    Desk,
    Direct,
    Growth,
    Table,
    Totals,
)
from ensembles.trees.levels import order_levels, set_keys


@helper
def try_columns(
    bud: Record, totals: Totals, table: Table, growth: Growth, direct: Direct, desk: Desk
) -> None:
    """Leave the node's best splits in `direct.leaders`. Its stats must be lined up."""
    rules, state, leaders = growth.rules[0], growth.state[0], direct.leaders
    rows = growth.rows[bud.start : bud.stop]
    enough, batch = _unbeatable_gain(len(rows), totals, rules), len(desk.trials)
    turn, n_turns, n_due = 0, max(len(direct.draws), rules.n_candidates), rules.n_candidates
    # Draw on past the candidates until some column can be split.
    while turn < n_turns and leaders[-1].gain < enough and (n_due > 0 or leaders[0].gain < 0):
        wanted, n_trials = 1 if len(rows) == 2 else min(max(n_due, 1), batch), 0
        while turn < n_turns and n_trials < wanted:
            column, turn = draw_column(turn, direct.draws, rules, state), turn + 1
            if _is_candidate(column, bud, rows, table, rules):
                desk.trials[unsigned(n_trials)].column = column
                n_trials += 1
        n_due -= n_trials
        if n_trials:
            trials = desk.trials[:n_trials]
            _fill_trials(trials, rows, totals, table, growth, direct)
            _score_trials(trials, bud, totals, growth, direct, desk)
            _offer_trials(trials, rows, totals, table, growth, direct, desk)
            clear_cells(trials[n_trials - 1], totals.width, direct)


@helper
def _unbeatable_gain(n_rows: int, totals: Totals, rules: Record) -> float:
    """Once two rows or two classes are wholly apart, no other column can do better."""
    if n_rows == 2:
        return 0.0
    if totals.by_class or not rules.has_classes:
        return np.inf
    return float(totals.gradient) * (totals.mass - totals.gradient) * totals.gain_scale * (1 - TIE)


@helper
def _is_candidate(column: int, bud: Record, rows: Array, table: Table, rules: Record) -> bool:
    """A column in which the rows agree does not count as tried."""
    if _is_combination(table.codes.columns[unsigned(column)], rules):
        return True
    if not bud.constants & column_bit(column) and varies(table.codes, column, rows):
        return True
    bud.constants |= column_bit(column)
    return False


@helper
def _is_combination(candidate: Record, rules: Record) -> bool:
    """Whether a column, or its trial, stands for a combination of numbers."""
    return bool(rules.splitter == COMBINATIONS and not candidate.is_category)


@helper
def _fill_trials(
    trials: Array, rows: Array, totals: Totals, table: Table, growth: Growth, direct: Direct
) -> None:
    rules, first_cell = growth.rules[0], 0
    in_place = reads_in_place(len(rows), totals.width, rules)
    for index, trial in enumerate(trials):
        trial.is_category = table.codes.columns[unsigned(trial.column)].is_category
        trial.codes = 2 * index * room_for(len(rows), direct.codes)
        if not in_place:
            _find_codes(trial, index, rows, table, growth, direct)
    for trial in trials:
        n_codes = table.codes.columns[unsigned(trial.column)].n_codes
        n_codes = MAX_BINS + 1 if _is_combination(trial, rules) else n_codes
        place_rows(trial, len(rows), n_codes, totals.width, direct)
        trial.first_cell, first_cell = first_cell, first_cell + trial.n_cells
    if in_place:
        fill_in_place(trials, table.codes, rows, growth.stats, totals, rules, direct)
    else:
        fill_cells(trials, len(rows), totals, direct)


@helper
def _find_codes(
    trial: Record, index: int, rows: Array, table: Table, growth: Growth, direct: Direct
) -> None:
    rules, state = growth.rules[0], growth.state[0]
    if _is_combination(trial, rules):
        mix = state.n_mixes + 1 + index
        draw_combination(mix, table, growth.tree, state)
        code_combination(mix, rows, table.raw, growth.tree, direct, direct.codes[trial.codes :])
        return
    gather_codes(table.codes, trial.column, rows, direct.codes, trial.codes)
    if rules.splitter == EXTRA and not trial.is_category:
        codes = direct.codes[trial.codes : trial.codes + len(rows)]
        draw_threshold(codes, trial.column, table, state)


@helper
def _score_trials(
    trials: Array, bud: Record, totals: Totals, growth: Growth, direct: Direct, desk: Desk
) -> None:
    rules, state, cells = growth.rules[0], growth.state[0], direct.cells
    for trial in trials:
        trial.n_levels = 0
        trial.has_gaps &= (trial.is_category == 0) & (cell_mass(cells, trial, 0, totals) != 0)
        if trial.is_category:
            set_keys(cells, trial, totals, rules, desk)
            if rules.splitter == EXTRA:
                shuffle_keys(trial, desk.keys, state)
            order_levels(cells, trial, totals, desk)
            if trial.n_levels > FREE_LEVELS and bud.chance == UNKNOWN:
                bud.chance = chance_gain(bud, growth.rows, growth.stats, rules)
    for trial in trials:
        score_trial(cells, trial, bud.chance, totals, rules, desk)
        if rules.splitter == EXTRA and trial.is_category:
            keep_one_cut(trial, desk, state)
            trial.share = share_kept(trial.highest, trial.n_levels, bud.chance, rules)


@helper
def _offer_trials(
    trials: Array,
    rows: Array,
    totals: Totals,
    table: Table,
    growth: Growth,
    direct: Direct,
    desk: Desk,
) -> None:
    """Where only the best split is wanted, only the best trial need be looked into."""
    leaders, start, stop = direct.leaders, 0, len(trials)
    if len(leaders) == 1:
        start = _best_trial(trials)
        stop = start + 1
    for index in range(start, stop):
        trial = trials[unsigned(index)]
        if trial.highest >= 0 and beats(trial.highest * trial.share, leaders[-1].gain):
            names = desk.every_code
            if trial.places != trial.codes:
                name_cells(trial, len(rows), direct)
                names = direct.names
            n_words = table.codes.columns[unsigned(trial.column)].n_words
            offer_cuts(trial, names, n_words, totals, desk, leaders, growth.drafts)
            if _is_combination(trial, growth.rules[0]):
                mix, codes = growth.state[0].n_mixes, direct.codes[trial.codes :]
                cut = leaders[0].last_code
                keep_combination(mix + 1 + index, mix, cut, codes, rows, table.raw, growth.tree)


@helper
def _best_trial(trials: Array) -> int:
    best, highest = 0, NO_GAIN
    for index in range(len(trials)):
        gain = trials[index].highest * trials[index].share
        best, highest = choose(beats(gain, highest), index, best), max(gain, highest)
    return best
