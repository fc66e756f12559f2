"""Sorting a category's levels in its lane of a batch, by the keys of `splitting.categorical`."""

from ensembles.arrays import Record
from ensembles.jit.decorators import helper, routine, signed, unsigned
from ensembles.jit.intrinsics import prevent_inlining, prevent_unrolling
from ensembles.jit.simd import VECTOR_WIDTH, lane_numbers, load, store
from ensembles.trees.histograms.ranking import rank_by_counting
from ensembles.trees.small_nodes.histograms import Batch, bin_size, column_of, first_sum
from ensembles.trees.splitting.categorical import level_keys
from ensembles.trees.structures import NodeSums


@routine
def sort_levels(lane: int, batch: Batch, totals: NodeSums, params: Record, buffers: Record) -> int:
    """Move the lane's levels to its first bins in order, note where each was, and count them."""
    prevent_inlining()
    if batch.classes:
        return _sort(lane, True, batch, totals, params, buffers)
    return _sort(lane, False, batch, totals, params, buffers)


@helper
def _sort(
    lane: int, by_class: bool, batch: Batch, totals: NodeSums, params: Record, buffers: Record
) -> int:
    histogram, first, size = buffers.histogram, first_sum(lane, by_class, batch), bin_size(by_class)
    width, step = (batch.width, batch.class_size) if by_class else (2, 1)
    heaviest, total = _heaviest_class(batch, buffers) if by_class else (0, totals.gradient)
    column = unsigned(column_of(lane, batch, buffers))
    n_codes = signed(buffers.highest[column]) - signed(buffers.lowest[column]) + 1
    n_levels = 0
    for place in range(batch.n_bins if batch.is_ranked else n_codes):
        prevent_unrolling()
        start, level, hessian = first + size * place, unsigned(n_levels), 0
        gradient = histogram[unsigned(start + step * heaviest)]
        for part in range(width):
            at = unsigned(start + step * part)
            value, histogram[at] = histogram[at], 0
            hessian, buffers.level_sums[level, part] = hessian * by_class + value, value
        buffers.left_gradient[level], buffers.left_hessian[level] = gradient, hessian
        buffers.levels[level] = place
        n_levels += hessian != 0
    for place in range(0, n_levels, VECTOR_WIDTH):
        gradients, hessians = load(buffers.left_gradient, place), load(buffers.left_hessian, place)
        keys = level_keys(gradients, hessians, total, totals, params)
        store(buffers.keys, place, keys + lane_numbers() + place)
    rank_by_counting(buffers.keys, 0, n_levels, buffers.level_ranks, 0)
    for index in range(n_levels):
        prevent_unrolling()
        rank = buffers.level_ranks[index]
        buffers.level_bins[unsigned(lane), unsigned(rank)] = buffers.levels[index]
        for part in range(width):
            histogram[unsigned(first + size * rank + step * part)] = buffers.level_sums[index, part]
    return n_levels


@helper
def _heaviest_class(batch: Batch, buffers: Record) -> tuple[int, int]:
    """Its place among the node's classes, and its weight."""
    heaviest, weights = 0, buffers.class_totals
    for label in range(batch.width):
        heaviest = label if weights[label] > weights[heaviest] else heaviest
    return heaviest, int(weights[heaviest])
