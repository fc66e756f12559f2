"""The split of one node: choose among its columns' best, and write the winner into the tree."""

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import choose
from ensembles.model.binning import edges_below
from ensembles.model.nodes import CATEGORY, MAX_BINS, MISSING_CODE, OBLIQUE
from ensembles.trees.cuts import beats
from ensembles.trees.direct import gather_stats
from ensembles.trees.draws import below, draw_column
from ensembles.trees.few import search_few
from ensembles.trees.layout import COMBINATIONS, NO_GAIN, NO_SLOT, Desk, Direct, Growth, Kept, Table
from ensembles.trees.trials import try_columns


@helper
def find_split(
    index: int, sibling: int, table: Table, growth: Growth, kept: Kept, direct: Direct, desk: Desk
) -> Record:
    """The node's split, with NO_GAIN if it has none. The tree's node gets all but its child."""
    bud, rules, state = growth.buds[unsigned(index)], growth.rules[0], growth.state[0]
    if bud.slot == NO_SLOT:
        _search_directly(bud, table, growth, direct, desk)
        split = direct.leaders[_draw_leader(direct.leaders, state)]
    else:
        split = kept.splits[sibling, _best_column(kept.splits[sibling], direct.draws, rules, state)]
    if split.gain >= 0:
        _write_split(unsigned(index), split, table, growth)
    return split


@helper
def _search_directly(bud: Record, table: Table, growth: Growth, direct: Direct, desk: Desk) -> None:
    rules, rows = growth.rules[0], growth.rows[bud.start : bud.stop]
    for leader in direct.leaders:
        leader.gain = NO_GAIN
    totals = gather_stats(bud, rows, growth.stats, rules, direct, desk)
    if len(rows) <= rules.most_few and not totals.by_class:
        search_few(bud, totals, table.codes, growth, direct, desk)
    else:
        try_columns(bud, totals, table, growth, direct, desk)


@helper
def _best_column(splits: Array, draws: Array, rules: Record, state: Record) -> int:
    """Draw the candidates among the columns that can be split, and take the best."""
    best, highest, n_tried = 0, NO_GAIN, 0
    for turn in range(len(splits)):
        column = draw_column(turn, draws, rules, state)
        gain = splits[unsigned(column)].gain
        best, highest = choose(beats(gain, highest), column, best), max(gain, highest)
        n_tried += gain >= 0
        if n_tried == rules.n_candidates:
            break
    return best


@helper
def _draw_leader(leaders: Array, state: Record) -> int:
    n_found = 1
    while n_found < len(leaders) and leaders[n_found].gain >= 0:
        n_found += 1
    return below(state, n_found) if n_found > 1 else 0


@helper
def _write_split(index: int, split: Record, table: Table, growth: Growth) -> None:
    tree, state, column = growth.tree, growth.state[0], unsigned(split.column)
    node, bud = tree.nodes[index], growth.buds[index]
    node.column = column
    if table.codes.columns[column].is_category:
        node.kind, tree.detail[index] = CATEGORY, state.n_words
        node.threshold_bin = bud.cut = split.cut
        if state.n_words + split.n_words <= len(tree.level_sets):
            for word in range(split.n_words):
                tree.level_sets[state.n_words + word] = growth.drafts[split.draft, word]
        state.n_words += split.n_words
    elif growth.rules[0].splitter == COMBINATIONS:
        node.kind, tree.detail[index] = OBLIQUE, state.n_mixes
        node.column = tree.oblique_columns[state.n_mixes, 0]
        state.n_mixes += 1
    else:
        node.kind = split.missing_right
        bud.cut = MAX_BINS if split.next_code == MISSING_CODE else split.last_code
        node.threshold_bin = _middle_cut(split, table.edges[column], table.extremes[column])


@helper
def _middle_cut(split: Record, edges: Floats, extremes: Floats) -> int:
    """Of the edges between the two sides, the one nearest the middle of their gap."""
    last, following = split.last_code, split.next_code
    if following == MISSING_CODE:
        return MAX_BINS
    if following == last + 1:
        return int(last)
    middle = extremes[1, unsigned(last)] / 2 + extremes[0, unsigned(following)] / 2
    cut = min(max(edges_below(edges, middle), last), following - 1)
    above_is_nearer = beats(middle - edges[unsigned(cut - 1)], edges[unsigned(cut)] - middle)
    return int(cut + (above_is_nearer & (cut < following - 1)))
