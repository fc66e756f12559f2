"""One node's split: choose among its columns' best splits, and write the winner into the tree.

A large node has its histograms in `histograms.cache`. Any other builds them for just the columns
that it tries: in `small_nodes` for most of a deep tree, and otherwise in `candidates`.
"""

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import choose
from ensembles.model.binning import edges_below
from ensembles.model.nodes import CATEGORY, MAX_BINS, MISSING_CODE, OBLIQUE
from ensembles.trees.histograms.on_demand import gather_stats
from ensembles.trees.sampling import draw_column, random_below
from ensembles.trees.small_nodes.search import search_small_node
from ensembles.trees.splitting.candidates import search_candidates
from ensembles.trees.splitting.thresholds import beats
from ensembles.trees.structures import (
    COMBINATIONS,
    NO_GAIN,
    NO_SLOT,
    Growth,
    HistogramCache,
    OnDemand,
    Scratch,
    Table,
)


@helper
def find_split(
    index: int,
    sibling: int,
    table: Table,
    growth: Growth,
    cache: HistogramCache,
    on_demand: OnDemand,
    scratch: Scratch,
) -> Record:
    """The node's best split, of NO_GAIN if it has none. All but `child` is written to the tree."""
    node, params, state = growth.node_stats[unsigned(index)], growth.params[0], growth.state[0]
    if node.slot == NO_SLOT:
        _search_on_demand(node, table, growth, on_demand, scratch)
        split = on_demand.best_splits[_draw_among_best(on_demand.best_splits, state)]
    else:
        splits = cache.splits[sibling]
        split = splits[_best_column(splits, on_demand.column_order, params, state)]
    if split.gain >= 0:
        _write_split(unsigned(index), split, table, growth)
    return split


@helper
def _search_on_demand(
    node: Record, table: Table, growth: Growth, on_demand: OnDemand, scratch: Scratch
) -> None:
    params, rows = growth.params[0], growth.rows[node.start : node.stop]
    for best_split in on_demand.best_splits:
        best_split.gain = NO_GAIN
    if len(rows) <= params.max_small_rows:
        split = on_demand.best_splits[0]
        search_small_node(
            node,
            growth.rows,
            growth.stats,
            on_demand.by_row,
            table.codes.columns,
            growth.importances,
            params,
            growth.state[0],
            on_demand.small_nodes[0],
            split,
            growth.pending_sets[unsigned(split.pending_set)],
        )
    else:
        totals = gather_stats(node, rows, growth.stats, params, on_demand, scratch)
        search_candidates(node, totals, table, growth, on_demand, scratch)


@helper
def _best_column(splits: Array, column_order: Array, params: Record, state: Record) -> int:
    """The best of the first `n_candidates` columns drawn that can be split."""
    best, highest, n_tried = 0, NO_GAIN, 0
    for turn in range(len(splits)):
        column = draw_column(turn, column_order, params, state)
        gain = splits[unsigned(column)].gain
        best, highest = choose(beats(gain, highest), column, best), max(gain, highest)
        n_tried += gain >= 0
        if n_tried == params.n_candidates:
            break
    return best


@helper
def _draw_among_best(best_splits: Array, state: Record) -> int:
    n_found = 1
    while n_found < len(best_splits) and best_splits[n_found].gain >= 0:
        n_found += 1
    return random_below(state, n_found) if n_found > 1 else 0


@helper
def _write_split(index: int, split: Record, table: Table, growth: Growth) -> None:
    tree, state, column = growth.tree, growth.state[0], unsigned(split.column)
    tree_node, node = tree.nodes[index], growth.node_stats[index]
    tree_node.column = column
    if table.codes.columns[column].is_category:
        tree_node.kind, tree.detail[index] = CATEGORY, state.n_words
        tree_node.threshold_bin = node.partition_bin = split.threshold_bin
        if state.n_words + split.n_words <= len(tree.level_sets):
            for word in range(split.n_words):
                tree.level_sets[state.n_words + word] = growth.pending_sets[split.pending_set, word]
        state.n_words += split.n_words
    elif growth.params[0].splitter == COMBINATIONS:
        tree_node.kind, tree.detail[index] = OBLIQUE, state.n_oblique
        tree_node.column = tree.oblique_columns[state.n_oblique, 0]
        state.n_oblique += 1
    else:
        tree_node.kind = split.missing_right
        node.partition_bin = MAX_BINS if split.next_code == MISSING_CODE else split.last_code
        edges, extremes = table.edges[column], table.extremes[column]
        if growth.params[0].random_threshold_ties:
            tree_node.threshold_bin = _midpoint_bin_with_random_ties(split, state)
        else:
            tree_node.threshold_bin = _middle_threshold(split, edges, extremes)


@helper
def _midpoint_bin_with_random_ties(split: Record, state: Record) -> int:
    """The middle bin edge between the two sides, or either of two middle ones.

    Among whole numbers a value often lies just halfway. A fixed rule would send it the same way in
    every tree of a forest, where its vote should be divided.
    """
    middle = (split.last_code + split.next_code - 1 + random_below(state, 2)) >> 1
    return int(choose(split.next_code == MISSING_CODE, MAX_BINS, middle))


@helper
def _middle_threshold(split: Record, edges: Floats, extremes: Floats) -> int:
    """The bin edge nearest the midpoint of the highest left value and the lowest right value."""
    last, following = split.last_code, split.next_code
    if following == MISSING_CODE:
        return MAX_BINS
    if following == last + 1:
        return int(last)
    middle = extremes[1, unsigned(last)] / 2 + extremes[0, unsigned(following)] / 2
    threshold = min(max(edges_below(edges, middle), last), following - 1)
    below, above = edges[unsigned(threshold - 1)], edges[unsigned(threshold)]
    above_is_nearer = beats(middle - below, above - middle)
    return int(threshold + (above_is_nearer & (threshold < following - 1)))
