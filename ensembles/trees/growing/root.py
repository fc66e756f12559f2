"""The start of a tree: its rows, their fixed-point stats, and the sums of those."""

from ensembles.arrays import Array, Floats
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.trees.histograms.incremental import scale_root, update_class_factors
from ensembles.trees.histograms.quantization import (
    class_scale,
    newton_scales,
    set_class_stats,
    set_mean_stats,
)
from ensembles.trees.parallel.node_jobs import QUANTIZE, UPDATE, run_root_job
from ensembles.trees.structures import (
    MEAN,
    NEWTON_STEP,
    Growth,
    HistogramCache,
    Scratch,
    Table,
    TreeInputs,
)


@helper
def start_root(
    inputs: TreeInputs, table: Table, growth: Growth, cache: HistogramCache, scratch: Scratch
) -> None:
    params, state, root = growth.params[0], growth.state[0], growth.node_stats[0]
    state.is_incremental, has_sums = inputs.is_incremental, False
    if not inputs.has_stats:
        _set_stats(inputs, growth)
        if inputs.is_incremental or inputs.leaf_kind == NEWTON_STEP:
            kind = UPDATE if inputs.is_incremental else QUANTIZE
            root.gradient, root.hessian = run_root_job(kind, table, growth, cache, scratch)
            has_sums = len(inputs.sample) == 0
    if not has_sums:
        root.start, root.stop = 0, _take_rows(inputs.sample, growth)
        root.gradient, root.hessian = _add_up(growth.stats, growth.rows[: root.stop])
    else:
        root.start, root.stop = 0, len(growth.rows)
    if inputs.is_pair_stump:
        scale_root(root, state, params)
    params.scaled_l2 = min(params.l2 * state.hessian_scale, 1e100)
    params.scaled_min_hessian = int(min(params.min_hessian * state.hessian_scale, 2.0**62))


@helper
def _set_stats(inputs: TreeInputs, growth: Growth) -> None:
    """Set the scales, and the stats too unless threads share that work."""
    params, state, stats, weight = growth.params[0], growth.state[0], growth.stats, inputs.weight
    params.class_factors[0] = params.class_factors[1] = 1.0
    if inputs.leaf_kind == NEWTON_STEP:
        scales = newton_scales(stats, params.count_bits)
    elif inputs.leaf_kind == MEAN:
        scales = set_mean_stats(stats, inputs.gradient, weight, params.count_bits)
    else:
        scale = class_scale(weight, params.count_bits)
        scales = scale, scale
        if inputs.is_incremental:
            update_class_factors(weight, scale, growth)
        else:
            by_class = params.by_class != 0
            set_class_stats(stats, inputs.classes, weight, scale, params.count_bits, by_class)
    state.gradient_scale, state.hessian_scale = scales


@helper
def _take_rows(sample: Floats, growth: Growth) -> int:
    """List the sampled rows and then the others, and return how many are sampled."""
    rows, row_copy = growth.rows, growth.buffers.row_copy
    if len(sample) == 0:
        for row in range(len(rows)):
            rows[row] = row
        return len(rows)
    n_taken = 0
    for start in range(0, len(rows), 64):
        block, taken = sample[start : start + 64], 0
        for i in range(len(block)):  # first, or each load would wait for the last store's address
            taken |= signed(block[i] != 0) << i
        for row in range(start, start + len(block)):
            rows[unsigned(n_taken)] = row_copy[unsigned(row - n_taken)] = row
            n_taken, taken = n_taken + (taken & 1), taken >> 1
    others = rows[n_taken:]
    for i in range(len(others)):
        others[i] = row_copy[i]
    return n_taken


@helper
def _add_up(stats: Array, rows: Array) -> tuple[int, int]:
    gradient = hessian = 0
    has_all_rows = 2 * len(rows) == len(stats)
    for i in range(len(rows)):
        row = i if has_all_rows else signed(rows[i])
        gradient += stats[2 * row]
        hessian += stats[2 * row + 1]
    return gradient, hessian
