"""The split of one node: try the candidate columns, then write the winner into the tree."""

import numpy as np

from ensembles.arrays import Array, Floats, Record
from ensembles.compiled import helper
from ensembles.model.coding import edges_below
from ensembles.model.nodes import CATEGORY, COMBINATION, MAX_BINS, MAX_LISTED, MISSING_CODE
from ensembles.trees.combinations import code_combination, draw_combination, keep_combination
from ensembles.trees.cuts import beats, list_codes, offer_cuts, order_levels
from ensembles.trees.direct import clear_cells, fill_cells, fill_column, gather_stats
from ensembles.trees.draws import below, uniform
from ensembles.trees.kept import cells_of, kept_totals
from ensembles.trees.layout import (
    COMBINATIONS,
    EXTRA,
    NO_GAIN,
    NO_SLOT,
    TIE,
    Desk,
    Direct,
    Growth,
    Kept,
    Table,
    Totals,
    new_totals,
)

_FEW_WORDS = 4  # so small a set is always bits, which are quicker to test


@helper
def find_split(
    index: int, sibling: int, table: Table, growth: Growth, kept: Kept, direct: Direct, desk: Desk
) -> Record:
    """The node's split, with NO_GAIN if it has none. The tree's node gets all but its child."""
    bud, rules, state = growth.buds[index], growth.rules[0], growth.state[0]
    rows, leaders = growth.rows[bud.start : bud.stop], direct.leaders
    for rank in range(len(leaders)):
        leaders[rank].gain = NO_GAIN
    salt = below(state, 1 << 53) if rules.splitter == EXTRA else 0
    totals = new_totals(rules.by_class != 0, rules.width, bud.gradient, bud, rules, salt)
    if bud.slot == NO_SLOT:
        totals = gather_stats(bud, rows, growth.stats, totals, rules, direct, desk)
    enough = _unbeatable_gain(len(rows), totals, rules)
    # Like scikit-learn, draw on past the candidates until some column can be split.
    for turn in range(max(len(direct.draws), rules.n_candidates)):
        if leaders[-1].gain >= enough or (turn >= rules.n_candidates and leaders[0].gain >= 0):
            break
        column = _draw_column(turn % len(direct.draws), direct.draws, rules, state)
        if bud.slot == NO_SLOT:
            _try_column(column, rows, totals, table, growth, direct, desk)
        elif beats(kept.splits[sibling, column].gain, leaders[0].gain):
            leaders[0] = kept.splits[sibling, column]
    split = leaders[_draw_leader(leaders, state)]
    if split.gain >= 0:
        _write_split(index, split, totals, table, growth, kept, direct, desk)
    return split


@helper
def _unbeatable_gain(n_rows: int, totals: Totals, rules: Record) -> float:
    """Once two rows or two classes are wholly apart, no other column can do better."""
    if n_rows == 2:
        return 0.0
    if totals.by_class or not rules.has_classes:
        return np.inf
    return float(totals.gradient) * (totals.mass - totals.gradient) * totals.gain_scale * (1 - TIE)


@helper
def _draw_column(turn: int, draws: Array, rules: Record, state: Record) -> int:
    if rules.shuffle:
        other = turn + below(state, len(draws) - turn)
        draws[turn], draws[other] = draws[other], draws[turn]
    return int(draws[turn])


@helper
def _draw_leader(leaders: Array, state: Record) -> int:
    n_found = 1
    while n_found < len(leaders) and leaders[n_found].gain >= 0:
        n_found += 1
    return below(state, n_found) if n_found > 1 else 0


@helper
def _try_column(
    column: int,
    rows: Array,
    totals: Totals,
    table: Table,
    growth: Growth,
    direct: Direct,
    desk: Desk,
) -> None:
    rules, state, tree = growth.rules[0], growth.state[0], growth.tree
    layout, best = table.codes.columns[column], direct.leaders[0]
    is_category = layout.is_category != 0
    is_mix = rules.splitter == COMBINATIONS and not is_category
    if is_mix:
        draw_combination(state.n_mixes + 1, table, tree, state)
        code_combination(state.n_mixes + 1, rows, table.raw, tree, direct)
        n_codes = fill_cells(direct.codes, 1, MAX_BINS + 1, rows, totals, direct, desk.order)
    else:
        n_codes = fill_column(table.codes, column, rows, totals, direct, desk.order)
    if n_codes > 1:
        drawn, gain_before = 0, best.gain
        if rules.splitter == EXTRA and not is_category:
            drawn = _draw_threshold(desk.order[:n_codes], column, table, state)
        cells, leaders = direct.cells, direct.leaders
        offer_cuts(cells, n_codes, column, is_category, drawn, totals, rules, desk, leaders)
        if is_mix and best.gain != gain_before:
            keep_combination(state.n_mixes, best.last_code, rows, tree, direct)
    clear_cells(direct.cells, desk.order, n_codes, totals)


@helper
def _draw_threshold(order: Array, column: int, table: Table, state: Record) -> int:
    """The last code left of a threshold that is uniform over the node's range of values."""
    lowest = table.extremes[column, 0, order[int(order[0] == MISSING_CODE)]]
    highest = table.extremes[column, 1, order[-1]]
    share = uniform(state)
    value = lowest * (1 - share) + highest * share
    code = edges_below(table.edges[column], value) + 1
    return code - int(value < table.extremes[column, 0, code])


@helper
def _write_split(
    index: int,
    split: Record,
    totals: Totals,
    table: Table,
    growth: Growth,
    kept: Kept,
    direct: Direct,
    desk: Desk,
) -> None:
    tree, state, column = growth.tree, growth.state[0], split.column
    node = tree.nodes[index]
    node.column = column
    if table.codes.columns[column].is_category:
        node.kind, tree.detail[index] = CATEGORY, state.n_words
        n_codes = _order_again(
            growth.buds[index], column, totals, table, growth, kept, direct, desk
        )
        n_words = (table.codes.columns[column].n_codes - 1) // 64 + 1
        if state.n_words + n_words <= len(tree.level_sets):
            words = tree.level_sets[state.n_words : state.n_words + n_words]
            node.cut = _write_level_set(words, desk.order[:n_codes], split)
            n_words = node.cut // 2 or n_words
        state.n_words += n_words
    elif growth.rules[0].splitter == COMBINATIONS:
        node.kind, tree.detail[index] = COMBINATION, state.n_mixes
        node.column = tree.mix_columns[state.n_mixes, 0]
        state.n_mixes += 1
    else:
        node.kind = split.missing_right
        node.cut = _middle_cut(split, table.edges[column], table.extremes[column])


@helper
def _middle_cut(split: Record, edges: Floats, extremes: Floats) -> int:
    """Of the edges between the two sides, the one nearest the middle of their gap."""
    if split.next_code == MISSING_CODE:
        return MAX_BINS
    if split.next_code == split.last_code + 1:
        return int(split.last_code)
    middle = extremes[1, split.last_code] / 2 + extremes[0, split.next_code] / 2
    cut = min(max(edges_below(edges, middle), split.last_code), split.next_code - 1)
    above_is_nearer = cut < split.next_code - 1 and beats(
        middle - edges[cut - 1], edges[cut] - middle
    )
    return int(cut + above_is_nearer)


@helper
def _order_again(
    bud: Record,
    column: int,
    totals: Totals,
    table: Table,
    growth: Growth,
    kept: Kept,
    direct: Direct,
    desk: Desk,
) -> int:
    """Sort the winning category's codes once more, which is cheaper than saving every order."""
    rules, layout = growth.rules[0], table.codes.columns[column]
    if bud.slot == NO_SLOT:
        cells, rows = direct.cells, growth.rows[bud.start : bud.stop]
        n_codes = fill_column(table.codes, column, rows, totals, direct, desk.order)
    else:
        cells = kept.histograms[bud.slot][cells_of(layout, rules)]
        totals = kept_totals(cells, bud, rules, desk)
        n_codes = list_codes(cells, layout.n_codes, totals, desk.order)
    order_levels(cells, n_codes, column, totals, rules, desk)
    if bud.slot == NO_SLOT:
        clear_cells(cells, desk.order, n_codes, totals)
    return n_codes


@helper
def _write_level_set(words: Array, order: Array, split: Record) -> int:
    """Write the set, and return the node's `cut`. Codes that it never saw go with the gaps."""
    n_left = 1
    while order[n_left - 1] != split.last_code:
        n_left += 1
    missing_right = split.missing_right != 0
    for place in range(len(order)):
        if order[place] == MISSING_CODE:
            missing_right = place >= n_left
    others = order[:n_left] if missing_right else order[n_left:]
    if len(words) > _FEW_WORDS and len(others) <= min(len(words) // 2, MAX_LISTED):
        for place in range(len(others)):
            words[place] = others[place]
        return 2 * len(others) + int(missing_right)
    for word in range(len(words)):
        words[word] = ~np.uint64(0) if missing_right else np.uint64(0)
    for code in others:
        words[code >> 6] ^= np.uint64(1) << np.uint64(code & 63)
    return 0
