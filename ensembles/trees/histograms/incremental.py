"""An AdaBoost stump's histograms, from those of the stump before it.

On one side of a stump, AdaBoost multiplies the weights of all rows of a class by the same number.
So each class has a *class factor*, and a row's stats hold its weight divided by that. The factor
follows the stump's larger side, and only the stats of the smaller side change, which is usually
under a tenth of the rows. Their changes are added to the last stump's histograms, and the split
is searched in a copy that is multiplied by the factors.

A row's *stats* are a pair in fixed point: its weight as the hessian, and as the gradient the same
for the second class or 0 for the first.

A factor is measured on one *reference row* of its class. Any weights give the right histograms:
a factor that suits few rows only costs time.
"""

from ensembles.arrays import Array, Floats, Record
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.intrinsics import add_pair, count_bits, element, prevent_unrolling
from ensembles.jit.simd import as_bits, load, store_compressed
from ensembles.trees.growing.partition import ROW_STEP, low_bits
from ensembles.trees.histograms.quantization import quantize_hessian
from ensembles.trees.structures import Growth, Scratch

UNSCALED_SLOT = 0  # of the histogram cache
# A factor under 1 would overflow the stats, and a large one would waste their bits.
_MAX_FACTOR, _FRESH_FACTOR = 16.0, 4.0


@helper
def choose_reference_rows(
    classes: Array, weight: Floats, leaf_index: Array, growth: Growth
) -> None:
    """After a stump: a row of each class in its larger leaf, if there is one."""
    state, nodes = growth.state[0], growth.node_stats
    larger = 0 if state.n_nodes == 1 else 1 + (2 * nodes[1].stop < len(weight))
    leaf = growth.tree.nodes[larger].child
    for label in range(2):
        row = state.reference_rows[label]
        for _ in range(len(weight)):
            if classes[row] == label and leaf_index[row] == leaf:
                break
            row = row + 1 if row + 1 < len(weight) else 0
        state.reference_rows[label] = row
        factor = growth.params[0].class_factors[label]
        state.reference_stats[label] = weight[row] * state.hessian_scale / factor


@helper
def update_class_factors(weight: Floats, scale: float, growth: Growth) -> None:
    """Choose the factors that leave the reference rows' stats as they are."""
    state = growth.state[0]
    for label in range(2):
        factor = weight[state.reference_rows[label]] * scale / state.reference_stats[label]
        is_usable = 1 <= factor <= _MAX_FACTOR
        growth.params[0].class_factors[label] = factor if is_usable else _FRESH_FACTOR


@helper
def update_stats(
    first: int, weight: Floats, growth: Growth, scratch: Scratch
) -> tuple[int, int, int]:
    """Give the rows from `first` on these weights, and list those that change in `scratch`.

    Returns their number, and the sums of their changes.
    """
    params, stats, has_changed = growth.params[0], growth.stats[2 * first :], scratch.has_changed
    bits, scale = params.count_bits, growth.state[0].hessian_scale
    scales = scale / params.class_factors[0], scale / params.class_factors[1]
    for row in range(len(weight)):
        hessian = quantize_hessian(weight[row], scales[1] if stats[2 * row] else scales[0], bits)
        has_changed[row] = hessian != stats[2 * row + 1]
    count = gradient_sum = hessian_sum = 0
    for start in range(0, len(weight), ROW_STEP):
        changed = as_bits(load(has_changed, start) != 0) & low_bits(len(weight) - start)
        store_compressed(scratch.changed_rows, count, load(growth.rows, start), changed)
        count += count_bits(changed)
    for row in scratch.changed_rows[:count]:
        prevent_unrolling()
        is_second = signed(element(stats, 2 * row) != 0)
        change = quantize_hessian(weight[row], scales[is_second], bits) - element(
            stats, 2 * row + 1
        )
        add_pair(stats, 2 * row, change * is_second, change)
        scratch.changes[unsigned(2 * row)] = change * is_second
        scratch.changes[unsigned(2 * row + 1)] = change
        gradient_sum, hessian_sum = gradient_sum + change * is_second, hessian_sum + change
    return count, gradient_sum, hessian_sum


@helper
def scale_root(root: Record, state: Record, params: Record) -> None:
    """Set a stump's sums. If it is incremental, `root` arrives with those of the changes."""
    sums, factors = state.stat_sums, (params.class_factors[0], params.class_factors[1])
    sums[0] = sums[0] * state.is_incremental + root.gradient
    sums[1] = sums[1] * state.is_incremental + root.hessian
    root.gradient, root.hessian = _scaled(sums[0], sums[1], factors, params.count_bits)


@helper
def scale_histogram(unscaled: Array, out: Array, params: Record) -> None:
    """Cumulative sums are what is rounded, so that every column adds up to the same totals."""
    factors, bits = (params.class_factors[0], params.class_factors[1]), params.count_bits
    gradient = hessian = gradient_before = hessian_before = 0
    for place in range(0, len(out), 2):
        gradient += element(unscaled, place)
        hessian += element(unscaled, place + 1)
        scaled = _scaled(gradient, hessian, factors, bits)
        out[unsigned(place)] = scaled[0] - gradient_before
        out[unsigned(place + 1)] = scaled[1] - hessian_before
        gradient_before, hessian_before = scaled


@helper
def _scaled(
    gradient: int, hessian: int, factors: tuple[float, float], bits: int
) -> tuple[int, int]:
    """Multiply each class's weight by its factor. The low `bits`, which count rows, stay."""
    to_first = signed((hessian - gradient >> bits) * (factors[0] - 1)) << bits
    to_second = signed((gradient >> bits) * (factors[1] - 1)) << bits
    return gradient + to_second, hessian + to_first + to_second
