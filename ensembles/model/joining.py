"""Single trees into one set of arrays."""

from collections.abc import Sequence

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import kernel
from ensembles.jit.intrinsics import choose
from ensembles.model.nodes import CATEGORY, LEAF, NODE, OBLIQUE, BinnedTrees


def join_trees(trees: Sequence[BinnedTrees], votes: Floats, shared_values: Floats) -> BinnedTrees:
    """Each tree numbers its rows of values from the shared ones on, as if it were alone."""
    sizes = [
        (len(t.nodes), len(t.values), len(t.level_sets), len(t.oblique_columns)) for t in trees
    ]
    starts = np.cumsum([(0, 0, 0, 0), *sizes], axis=0)
    detail = np.empty(0, np.uint32)
    if starts[-1, 2:].any():
        details = [t.detail if len(t.detail) else np.zeros(len(t.nodes), np.uint32) for t in trees]
        detail = np.concatenate(details)
    # As words, nodes are copied in bulk rather than field by field.
    nodes = np.concatenate([tree.nodes.view(np.uint64) for tree in trees]).view(NODE)
    _shift(nodes, detail, starts, len(shared_values))
    return BinnedTrees(
        roots=starts[:, 0].copy(),
        votes=votes,
        nodes=nodes,
        cover=np.concatenate([tree.cover for tree in trees]),
        detail=detail,
        level_sets=np.concatenate([tree.level_sets for tree in trees]),
        oblique_columns=np.concatenate([tree.oblique_columns for tree in trees]),
        oblique_weights=np.concatenate([tree.oblique_weights for tree in trees]),
        centers=trees[0].centers,
        values=np.concatenate([shared_values, *(tree.values for tree in trees)]),
    )


@kernel
def _shift(nodes: Array, detail: Array, starts: Array, n_shared: int) -> None:
    for tree in range(len(starts) - 1):
        first_node, first_value, first_word, first_mix = starts[tree]
        for index in range(first_node, starts[tree + 1, 0]):
            node = nodes[index]
            own_value = first_value * (node.child >= n_shared)
            node.child += choose(node.kind == LEAF, own_value, first_node)
            if len(detail):
                first = choose(node.kind == OBLIQUE, first_mix, 0)
                detail[index] += choose(node.kind == CATEGORY, first_word, first)
