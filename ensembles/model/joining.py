"""From the grower's single, binned trees to the `Trees` of a model."""

from collections.abc import Sequence

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.jit.decorators import kernel
from ensembles.jit.intrinsics import choose
from ensembles.model.nodes import CATEGORY, LEAF, NODE, OBLIQUE, BinnedTrees, Binning
from ensembles.model.trees import TREE_NODE, Trees


def join_trees(
    trees: Sequence[BinnedTrees], votes: Floats, shared_values: Floats, binning: Binning
) -> Trees:
    """Each tree numbers its rows of values from the shared ones on, as if it were alone."""
    sizes = [
        (len(t.nodes), len(t.values), len(t.level_sets), len(t.oblique_columns)) for t in trees
    ]
    starts = np.cumsum([(0, 0, 0, 0), *sizes], axis=0)
    detail = np.zeros(starts[-1, 0] * starts[-1, 2:].any(), np.uint32)
    if len(detail):
        for tree, start in zip(trees, starts[:, 0].tolist(), strict=False):
            detail[start : start + len(tree.detail)] = tree.detail
    # As words, nodes are copied in bulk rather than field by field.
    nodes = np.concatenate([tree.nodes.view(np.uint64) for tree in trees]).view(NODE)
    _shift(nodes, detail, starts, len(shared_values))
    thresholds, threshold_starts = replace_bins(nodes, detail, binning.edges)
    return Trees(
        roots=starts[:, 0].copy(),
        votes=votes,
        nodes=nodes.view(TREE_NODE),
        cover=np.concatenate([tree.cover for tree in trees]),
        detail=detail,
        thresholds=thresholds,
        threshold_starts=threshold_starts,
        n_levels=binning.n_levels,
        level_sets=np.concatenate([tree.level_sets for tree in trees]),
        oblique_columns=np.concatenate([tree.oblique_columns for tree in trees]),
        oblique_weights=np.concatenate([tree.oblique_weights for tree in trees]),
        centers=trees[0].centers,
        values=np.concatenate([shared_values, *(tree.values for tree in trees)]),
    )


def replace_bins(nodes: Array, detail: Array, edges: Floats) -> tuple[Floats, Ints]:
    """Make numeric splits name a threshold and not a bin, in place.

    Returns the edges that some split uses, and where each column's begin.
    """
    places = np.zeros((len(edges), 256), np.uint8)  # [column, threshold_bin]
    thresholds, starts = np.empty(min(len(nodes), edges.size)), np.zeros(len(edges) + 1, np.int64)
    _replace_bins(nodes, detail, edges, places, thresholds, starts)
    return thresholds[: starts[-1]].copy(), starts


@kernel
def _shift(nodes: Array, detail: Array, starts: Array, n_shared: int) -> None:
    for tree in range(len(starts) - 1):
        first_node, first_value, first_word, first_oblique = starts[tree]
        for index in range(first_node, starts[tree + 1, 0]):
            node = nodes[index]
            own_value = first_value * (node.child >= n_shared)
            node.child += choose(node.kind == LEAF, own_value, first_node)
            if len(detail):
                first = choose(node.kind == OBLIQUE, first_oblique, 0)
                detail[index] += choose(node.kind == CATEGORY, first_word, first)


@kernel
def _replace_bins(
    nodes: Array, detail: Array, edges: Floats, places: Array, thresholds: Floats, starts: Ints
) -> None:
    for node in nodes:
        places[node.column, node.threshold_bin] |= node.kind < CATEGORY
    count = 0
    for column in range(len(edges)):
        for edge in range(edges.shape[1]):
            if places[column, edge + 1]:
                # The padding of a column's edges repeats infinity.
                if count == starts[column] or edges[column, edge] != thresholds[count - 1]:
                    thresholds[count] = edges[column, edge]
                    count += 1
                places[column, edge + 1] = count - 1 - starts[column]
        starts[column + 1] = count
    for index in range(len(nodes)):
        node = nodes[index]
        position = places[node.column, node.threshold_bin]
        node.threshold_bin = choose(node.kind < CATEGORY, position, node.threshold_bin)
        if len(detail):
            detail[index] *= (node.kind == CATEGORY) | (node.kind == OBLIQUE)
