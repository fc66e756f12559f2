"""Sorting a category's levels in its lane of a batch, by the keys of `splitting.categorical`."""

from ensembles.arrays import Record
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.half_vectors import HALF_WIDTH
from ensembles.jit.simd import VECTOR_WIDTH, lane_numbers, load, store
from ensembles.trees.histograms.ranking import rank_by_counting
from ensembles.trees.small_nodes.histograms import Batch, first_sum
from ensembles.trees.splitting.categorical import level_keys
from ensembles.trees.structures import NodeSums, Scratch, SmallNodes


@helper
def sort_levels(
    lane: int, batch: Batch, totals: NodeSums, params: Record, buffers: SmallNodes, scratch: Scratch
) -> int:
    """Move the lane's levels to its first bins in order, note where each was, and count them."""
    if batch.classes:
        return _sort(lane, batch, batch.width, True, totals, params, buffers, scratch)
    return _sort(lane, batch, 2, False, totals, params, buffers, scratch)


@helper
def _sort(
    lane: int,
    batch: Batch,
    width: int,
    by_class: bool,
    totals: NodeSums,
    params: Record,
    buffers: SmallNodes,
    scratch: Scratch,
) -> int:
    histogram, first, step = (
        buffers.histogram,
        first_sum(lane, batch),
        HALF_WIDTH if by_class else 1,
    )
    heaviest, total = 0, totals.gradient
    if by_class:
        for label in range(width):
            is_heavier = buffers.class_totals[label] > buffers.class_totals[heaviest]
            heaviest = label if is_heavier else heaviest
        total = int(buffers.class_totals[heaviest])
    column, n_levels = unsigned(batch.columns[unsigned(lane)]), 0
    n_codes = signed(buffers.highest[column]) - signed(buffers.lowest[column]) + 1
    for place in range(batch.n_bins if batch.is_ranked else n_codes):
        hessian = 0
        for part in range(width):
            at = unsigned(first + HALF_WIDTH * width * place + step * part)
            hessian = hessian * by_class + histogram[at]
            scratch.ordered[unsigned(width * n_levels + part)], histogram[at] = histogram[at], 0
        level = unsigned(n_levels)
        scratch.left_gradient[level] = scratch.ordered[unsigned(width * n_levels + heaviest)]
        scratch.left_hessian[level], scratch.levels[level] = hessian, place
        n_levels += hessian != 0
    for place in range(0, n_levels, VECTOR_WIDTH):
        gradients, hessians = load(scratch.left_gradient, place), load(scratch.left_hessian, place)
        keys = level_keys(gradients, hessians, total, totals, params)
        store(scratch.keys, place, keys + lane_numbers() + place)
    rank_by_counting(scratch.keys, 0, n_levels, scratch.ranks, 0)
    for index in range(n_levels):
        rank = scratch.ranks[index]
        buffers.level_bins[unsigned(lane), unsigned(rank)] = scratch.levels[index]
        for part in range(width):
            at = unsigned(first + HALF_WIDTH * width * rank + step * part)
            histogram[at] = scratch.ordered[unsigned(width * index + part)]
    return n_levels
