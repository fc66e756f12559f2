"""The knots of a network's embeddings, and the basis in which each table of them is learned.

A column's table is its basis times a matrix of coefficients. For a number, the basis functions are
its standardised value, softly clipped, an indicator of missing values, and cosines of its rank.
The cosines shrink with their frequency, so that a network learns smooth shapes first. A category
has an indicator for each level.
"""

from typing import NamedTuple, Self

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.folds import sample_rows
from ensembles.model.networks import MAX_VALUE, PADDING, Knots

MAX_KNOTS = 46  # of a category, the commonest levels; target statistics speak for the others
TABLE_ROWS = MAX_KNOTS + 2  # with one for missing values, and one for the padding
SAMPLED_ROWS = 20_000
SOFT_LIMIT = 3  # of a standardised value
COSINE_AMPLITUDE = 0.3
RARE_ROWS = 10  # a level with about so few is learned more slowly


class NetworkInputs(NamedTuple):
    knots: Knots
    basis: Array  # float32 [column, table row, function], each function with a mean of 0

    @classmethod
    def fit(cls, data: Data, smoothness: float) -> Self:
        sample = data.X[sample_rows(data.n_rows, SAMPLED_ROWS)].clip(-MAX_VALUE, MAX_VALUE)
        knots = np.full((data.n_features, MAX_KNOTS + 1), PADDING)
        basis = np.zeros((data.n_features, TABLE_ROWS, TABLE_ROWS), np.float32)
        for column, values in enumerate(sample.T):
            known = np.sort(values[~np.isnan(values)])
            if not len(known):
                continue
            if data.categorical[column]:
                own, counts, functions = _levels(known)
            else:
                own, counts, functions = _quantiles(known, smoothness)
            counts = np.append(len(values) - counts.sum(), counts)
            functions = np.pad(functions, ((1, 0), (1, 0)))
            functions[0, 0] = _indicator_size(counts[0])
            functions -= counts @ functions / len(values)
            functions[0] *= counts[0] > 0  # what training never saw gets the mean embedding
            knots[column, : len(own)] = own
            padded = np.pad(functions, ((0, MAX_KNOTS + 1 - len(own)), (0, 0)), mode="edge")
            basis[column, :, : padded.shape[1]] = padded
        return cls(Knots(knots, data.categorical.copy()), basis)


def _levels(known: Floats) -> tuple[Floats, Array, Floats]:
    """The knots, their numbers of rows, and the functions [knot, function]."""
    levels, counts = np.unique(known, return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_KNOTS])
    return levels[kept], counts[kept], np.diag(_indicator_size(counts[kept]))


def _quantiles(known: Floats, smoothness: float) -> tuple[Floats, Array, Floats]:
    """As `_levels`, for sorted numbers."""
    knots = np.unique(known)
    if len(knots) > MAX_KNOTS:
        even = np.linspace(0, 1, MAX_KNOTS)
        denser_in_tails = (even + (1 - np.cos(np.pi * even)) / 2) / 2
        knots = np.unique(np.quantile(known, denser_in_tails, method="nearest"))
    below, up_to = known.searchsorted(knots), known.searchsorted(knots, "right")
    # Evenly spaced ranks keep the values apart where most rows share one.
    ranks = ((below + up_to) / 2 / len(known) + np.linspace(0, 1, len(knots))) / 2
    offsets = known - known[len(known) // 2]
    size = np.abs(offsets).max() or 1.0  # dividing by it keeps the squares in range
    scaled = (knots - known[len(known) // 2]) / size / ((offsets / size).std() or 1.0)
    scaled /= np.hypot(1, scaled / SOFT_LIMIT)
    frequencies = np.arange(1, len(knots))
    cosines = np.cos(np.pi * np.outer(ranks, frequencies)) / frequencies**smoothness
    starts = np.append(0, (up_to[:-1] + below[1:]) // 2)
    counts = np.diff(starts, append=len(known))
    return knots, counts, np.column_stack([scaled, COSINE_AMPLITUDE * cosines])


def _indicator_size(n_rows: Array) -> Floats:
    size: Floats = np.sqrt(n_rows / (n_rows + RARE_ROWS))
    return size
