"""The loop that grows a tree: search the new nodes, split the most urgent one, repeat.

With a limit on leaves, the most urgent is the one of highest gain. Otherwise it is the newest, the
smaller sibling first: its rows are still in cache, and few histograms are kept at a time.
"""

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.intrinsics import choose
from ensembles.model.nodes import LEAF, OBLIQUE
from ensembles.trees.chance import UNKNOWN, chance_gain
from ensembles.trees.layout import NO_SLOT, TIE, Desk, Direct, Growth, Kept, Order, Table
from ensembles.trees.search import find_split
from ensembles.trees.team import partition_together, search_together


@helper
def grow(
    order: Order, table: Table, growth: Growth, kept: Kept, direct: Direct, desk: Desk
) -> None:
    """Make a tree's splits. It ends early if its level sets run out of room."""
    rules, state = growth.rules[0], growth.state[0]
    _plant(order, growth, kept, direct)
    smaller = larger = 0
    while True:
        _note_purity(growth.buds[unsigned(smaller)], order.target, growth)
        _note_purity(growth.buds[unsigned(larger)], order.target, growth)
        if state.n_nodes == 2 * rules.max_leaves - 1:
            break
        _search_siblings(smaller, larger, table, growth, kept, direct, desk)
        if state.n_open == 0 or state.n_words > len(growth.tree.level_sets):
            break
        index = _pop(growth)
        partition_together(index, table, growth, kept, desk)
        smaller, larger = _split(index, growth)
    for waiting in growth.open_nodes[: state.n_open]:
        _make_leaf(waiting, growth)


@helper
def _plant(order: Order, growth: Growth, kept: Kept, direct: Direct) -> None:
    rules, state, root = growth.rules[0], growth.state[0], growth.buds[0]
    state.n_nodes, state.random, state.n_free = 1, order.seed, len(kept.free_slots)
    state.n_open = state.n_words = state.n_mixes = 0
    for slot in range(len(kept.free_slots)):
        kept.free_slots[slot] = len(kept.free_slots) - 1 - slot
    for column in range(len(direct.draws)):
        direct.draws[column], growth.importances[column] = column, 0.0
    root.start, root.stop, root.depth, root.slot = 0, _take_rows(order.sample, growth), 0, NO_SLOT
    root.gradient, root.mass = _add_up(growth.stats, growth.rows[: root.stop])
    root.constants = 0
    rules.min_mass = max(rules.min_mass, int(rules.min_share * (1 - TIE) * root.mass))
    _make_leaf(0, growth)


@helper
def _take_rows(sample: Floats, growth: Growth) -> int:
    """List the rows of the sample and then the others, and count the first."""
    rows, spill = growth.rows, growth.room.spill
    if len(sample) == 0:
        for row in range(len(rows)):
            rows[row] = row
        return len(rows)
    n_taken = 0
    for row in range(len(rows)):
        rows[unsigned(n_taken)] = spill[unsigned(row - n_taken)] = row
        n_taken += sample[row] != 0
    others = rows[n_taken:]
    for i in range(len(others)):
        others[i] = spill[i]
    return n_taken


@helper
def _add_up(stats: Array, rows: Array) -> tuple[int, int]:
    gradient = mass = 0
    is_everyone = 2 * len(rows) == len(stats)
    for i in range(len(rows)):
        row = i if is_everyone else signed(rows[i])
        gradient += stats[2 * row]
        mass += stats[2 * row + 1]
    return gradient, mass


@helper
def _make_leaf(index: int, growth: Growth) -> None:
    index = unsigned(index)
    node = growth.tree.nodes[index]
    node.child, node.column, node.threshold_bin, node.kind = 0, 0, 0, LEAF
    growth.tree.detail[index] = 0
    growth.tree.cover[index] = growth.buds[index].mass / growth.buds[0].mass


@helper
def _search_siblings(
    smaller: int, larger: int, table: Table, growth: Growth, kept: Kept, direct: Direct, desk: Desk
) -> None:
    """Search two new nodes, or the root given twice. The larger has its parent's slot."""
    rules, state = growth.rules[0], growth.state[0]
    small, large = growth.buds[unsigned(smaller)], growth.buds[unsigned(larger)]
    small.chance = large.chance = UNKNOWN if rules.level_toll else 0.0
    wanted = _may_split(large, rules), _may_split(small, rules)
    can_keep = large.stop - large.start >= rules.keep_from and state.n_free > 0
    if can_keep and (larger == 0 or large.slot != NO_SLOT) and (wanted[0] or wanted[1]):
        state.n_free -= 1
        small.slot = kept.free_slots[state.n_free]
        if rules.level_toll:
            small.chance = chance_gain(small, growth.rows, growth.stats, rules)
            large.chance = chance_gain(large, growth.rows, growth.stats, rules)
        search_together(smaller, larger, table, growth, kept, desk)
    else:
        _release(large, kept, state)
    for turn in range(int(larger == 0), 2):
        index = smaller if turn else larger
        if wanted[turn]:
            split = find_split(index, 1 - turn, table, growth, kept, direct, desk)
            if split.gain >= 0:
                _push(index, split, growth)
                continue
        _release(growth.buds[unsigned(index)], kept, state)


@helper
def _may_split(bud: Record, rules: Record) -> bool:
    is_large = bud.stop - bud.start >= 2 * rules.min_rows
    return bool(is_large & (bud.depth < rules.max_depth) & (bud.is_pure == 0))


@helper
def _note_purity(bud: Record, target: Floats, growth: Growth) -> None:
    """Whether all of a node's rows agree on the target."""
    rules, rows = growth.rules[0], growth.rows
    if rules.has_classes and not rules.by_class:
        bud.is_pure = (bud.gradient == 0) | (bud.gradient == bud.mass)
        return
    place, first = bud.start + unsigned(1), target[rows[bud.start]]
    while place < bud.stop and target[rows[place]] == first:
        place += unsigned(1)
    bud.is_pure = place == bud.stop


@helper
def _release(bud: Record, kept: Kept, state: Record) -> None:
    if bud.slot != NO_SLOT:
        kept.free_slots[state.n_free], bud.slot = bud.slot, NO_SLOT
        state.n_free += 1


@helper
def _split(index: int, growth: Growth) -> tuple[int, int]:
    """Give a node its two children, and return them, the smaller first."""
    state, tree, parent = growth.state[0], growth.tree, growth.buds[unsigned(index)]
    n_left = parent.left_mass & growth.rules[0].count_mask
    first = tree.nodes[unsigned(index)].child = state.n_nodes
    state.n_nodes += 2
    left, right = growth.buds[unsigned(first)], growth.buds[unsigned(first + 1)]
    left.start, right.stop = parent.start, parent.stop
    left.stop = right.start = parent.start + n_left
    left.gradient, right.gradient = parent.left_gradient, parent.gradient - parent.left_gradient
    left.mass, right.mass = parent.left_mass, parent.mass - parent.left_mass
    larger = first + int(2 * n_left <= parent.stop - parent.start)
    for child, bud in ((first, left), (first + 1, right)):
        bud.depth, bud.slot = parent.depth + 1, choose(child == larger, parent.slot, NO_SLOT)
        bud.constants = parent.constants
        _make_leaf(child, growth)
    _credit(unsigned(index), parent.gain, growth)
    return 2 * first + 1 - larger, larger


@helper
def _credit(index: int, gain: float, growth: Growth) -> None:
    tree = growth.tree
    if tree.nodes[index].kind == OBLIQUE:
        for column in tree.oblique_columns[tree.detail[index]]:
            growth.importances[column] += gain / tree.oblique_columns.shape[1]
    else:
        growth.importances[tree.nodes[index].column] += gain


@helper
def _push(index: int, split: Record, growth: Growth) -> None:
    bud, heap, state = growth.buds[unsigned(index)], growth.open_nodes, growth.state[0]
    bud.gain, bud.left_gradient, bud.left_mass = split.gain, split.left_gradient, split.left_mass
    heap[unsigned(state.n_open)] = index
    if growth.rules[0].best_first:
        _sift_up(heap, state.n_open, index, growth.buds)
    state.n_open += 1


@helper
def _pop(growth: Growth) -> int:
    heap, buds, state = growth.open_nodes, growth.buds, growth.state[0]
    state.n_open -= 1
    if not growth.rules[0].best_first:
        return signed(heap[unsigned(state.n_open)])
    top, hole = heap[0], 0
    while 2 * hole + 1 < state.n_open:
        child = 2 * hole + 1
        if child + 1 < state.n_open and buds[heap[child + 1]].gain > buds[heap[child]].gain:
            child += 1
        heap[hole], hole = heap[child], child
    _sift_up(heap, hole, heap[state.n_open], buds)
    return signed(top)


@helper
def _sift_up(heap: Array, hole: int, index: int, buds: Array) -> None:
    while hole > 0 and buds[heap[(hole - 1) // 2]].gain < buds[index].gain:
        heap[hole], hole = heap[(hole - 1) // 2], (hole - 1) // 2
    heap[hole] = index
