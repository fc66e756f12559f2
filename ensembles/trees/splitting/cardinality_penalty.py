"""A penalty on the gain of a category with many levels.

Sorting L levels by their means and splitting once gains about 2/pi x L x the variance, even when
the levels are pure noise. Unpenalised, a column of shop codes would beat every useful column.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, routine, unsigned

FREE_LEVELS = 8  # a numeric column gains as much by chance, from its many thresholds
UNKNOWN = -1.0
_SAMPLE_ROWS = 256
_MIN_FACTOR = 1e-6


@routine
def estimate_noise_gain(node: Record, all_rows: Array, stats: Array, params: Record) -> float:
    """The variance of a node's gradients in units of gain, from a sample of its rows."""
    rows, by_class = all_rows[node.start : node.stop], params.by_class != 0
    gradient = hessian = gradient_squared = product = hessian_squared = 0.0
    for i in range(0, len(rows), len(rows) // _SAMPLE_ROWS + 1):
        first, row_hessian = stats[2 * rows[i]], float(stats[2 * rows[i] + 1])
        row_gradient = row_hessian * (first == stats[2 * rows[0]]) if by_class else float(first)
        factor = params.class_factors[unsigned(first != 0)]
        row_gradient, row_hessian = row_gradient * factor, row_hessian * factor
        gradient, hessian = gradient + row_gradient, hessian + row_hessian
        gradient_squared += row_gradient * row_gradient
        product += row_gradient * row_hessian
        hessian_squared += row_hessian * row_hessian
    mean = gradient / hessian
    squared_error = gradient_squared - 2 * mean * product + mean * mean * hessian_squared
    variance = max(squared_error, 0.0) / hessian
    return 2 * variance if by_class else variance


@helper
def penalty_factor(gain: float, n_levels: int, noise_gain: float, params: Record) -> float:
    """What a category's gain is multiplied by. It is never 0, in case no other column can split."""
    if n_levels <= FREE_LEVELS or gain <= 0:
        return 1.0
    penalty = float(params.cardinality_penalty) * (n_levels - FREE_LEVELS) * noise_gain
    return max(1 - penalty / gain, _MIN_FACTOR)
