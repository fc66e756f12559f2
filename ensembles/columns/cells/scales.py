"""Numbers whose scale is not written: 0.9 or 90 for 90%, and 60 or 60000 for a minute.

Such a number takes the one scale at which it fits the sizes that the column had in training.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ensembles.arrays import Floats
from ensembles.columns.cells import UNREADABLE
from ensembles.columns.cells.durations import CLOCK, MINUTE_CLOCK

# The smallest and largest absolute value other than 0.
Magnitudes: TypeAlias = tuple[float, float]

# Units that abbreviate a number, as in 1.2K and $3M.
MULTIPLES = {
    currency + letter: size
    for currency in ("", "$", "€", "£")
    for letter, size in [("k", 1e3), ("K", 1e3), ("M", 1e6)]
}

# By the cell's unit and the column's: what the cell may have to be multiplied by. The first
# factor gives the value that a workbook or a Parquet file stores.
SCALE_FACTORS: dict[tuple[str, str], tuple[float, ...]] = {
    ("", "%"): (1, 100),
    ("%", ""): (0.01, 1),
    ("", CLOCK): (1, 1e-3),  # pandas writes durations to JSON as milliseconds.
    ("", MINUTE_CLOCK): (1, 1e-3),
    ("", "days"): (1, 1 / 86_400_000),
    (CLOCK, ""): (1, 1e3, 1 / 60, 1 / 3600),
    **{("", unit): (1, 1 / size) for unit, size in MULTIPLES.items()},
}
_SAMPLE_VALUES = 50_000
_NEARLY_ALL = 0.9
_FARTHEST = np.log(10)
_ROUNDING = 1e-9


def magnitudes_of(values: Floats) -> Magnitudes | None:
    return magnitudes_by_column(values[:, None])[0]


def magnitudes_by_column(values: Floats) -> list[Magnitudes | None]:
    """From a sample of a large table, since only the order of magnitude matters."""
    sizes = np.abs(values[:: len(values) // max(_SAMPLE_VALUES // values.shape[1], 500) + 1])
    largest = np.fmax.reduce(sizes, initial=0).tolist()
    sizes[sizes == 0] = np.inf
    smallest = np.fmin.reduce(sizes, initial=np.inf).tolist()
    return [pair if 0 < pair[1] < np.inf else None for pair in zip(smallest, largest, strict=True)]


def multiply(value: float, factor: float) -> float:
    """Without binary rounding noise, so that 0.07 times 100 is 7."""
    return value if factor == 1 else float(f"{value * factor:.15g}")


def rescale(
    values: Floats, factors: Sequence[float], magnitudes: Magnitudes, one_scale: bool = False
) -> Floats:
    """Each value times the factor that clearly fits it best. An unclear value is unreadable.

    `one_scale` is for a file's column: if nearly all its clear values take one factor, the unclear
    ones take it too, and the other clear ones are unreadable. No clear value changes its meaning.
    """
    result = values.copy()
    rows = np.flatnonzero(np.isfinite(values) & (values != 0))
    sizes = np.log(np.abs(values[rows]))[:, None] + np.log(factors)
    smallest, largest = np.log(magnitudes)
    distances = np.maximum(np.maximum(smallest - sizes, sizes - largest) - _ROUNDING, 0)
    best, second = np.sort(distances, axis=1).T[:2]
    chosen, is_clear = distances.argmin(axis=1), (2 * best < second) & (best < _FARTHEST)
    if factors == SCALE_FACTORS["", "%"]:  # Beyond the range, 1 is as likely 1% as 100%.
        is_clear &= (chosen == 0) | (best == 0) | (sizes[:, 0] < 0)
    elif factors == SCALE_FACTORS["%", ""] and largest <= 0:  # Among fractions, 0.5% is seldom 0.5.
        is_clear &= chosen == 0
    votes = np.bincount(chosen[is_clear], minlength=1)
    if one_scale and votes.max() > _NEARLY_ALL * votes.sum():
        is_clear = ~is_clear | (chosen == votes.argmax())
        chosen[:] = votes.argmax()
    result[rows[~is_clear]] = UNREADABLE
    for index, factor in enumerate(factors):
        if factor != 1:
            scaled = rows[is_clear & (chosen == index)]
            result[scaled] = [multiply(value, factor) for value in values[scaled].tolist()]
    return result
