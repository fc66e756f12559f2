"""Making a category of many levels pay for its freedom.

Sorting L levels by their means and cutting once gains about 2/pi x L x the variance even when the
levels say nothing. Left alone, a column of shop codes would beat every column that matters.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, routine

FREE_LEVELS = 8  # a number column gains as much by chance, from its many thresholds
UNKNOWN = -1.0
_SAMPLE_ROWS = 256
_LEAST_SHARE = 1e-6


@routine
def chance_gain(bud: Record, all_rows: Array, stats: Array, rules: Record) -> float:
    """The variance of a node's rows in units of gain, from a sample of them."""
    rows, by_class = all_rows[bud.start : bud.stop], rules.by_class != 0
    own = mass = own_squared = product = mass_squared = 0.0
    for i in range(0, len(rows), len(rows) // _SAMPLE_ROWS + 1):
        first, row_mass = stats[2 * rows[i]], float(stats[2 * rows[i] + 1])
        row_own = row_mass * (first == stats[2 * rows[0]]) if by_class else float(first)
        own, mass = own + row_own, mass + row_mass
        own_squared += row_own * row_own
        product += row_own * row_mass
        mass_squared += row_mass * row_mass
    mean = own / mass
    variance = max(own_squared - 2 * mean * product + mean * mean * mass_squared, 0.0) / mass
    return 2 * variance if by_class else variance


@helper
def share_kept(gain: float, n_levels: int, chance: float, rules: Record) -> float:
    """The share of a category's gain that counts. Some always does, lest nothing else splits."""
    if n_levels <= FREE_LEVELS or gain <= 0:
        return 1.0
    return max(1 - float(rules.level_toll) * (n_levels - FREE_LEVELS) * chance / gain, _LEAST_SHARE)
