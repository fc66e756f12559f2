"""A category of many levels, or a pair of categories, as target means and a frequency.

A level's mean is shrunk toward the overall mean, the more so the less the levels differ beyond
chance (empirical Bayes). Missing and unseen values are one level.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.columns.schema import Schema
from ensembles.jit.decorators import kernel
from ensembles.parts import Parts, require, take
from ensembles.transforms.base import (
    AddedColumns,
    MatrixColumn,
    row_major,
    sources_of,
    stored_indices,
)
from ensembles.transforms.cross_fitting import FULL_FIT, N_BLOCKS, CrossFit, Targets
from ensembles.transforms.ngrams import Corpus

SECOND_CODE_FACTOR = 65_536
PRIOR_ROWS = 1.0, 1000.0  # the least and the most


@dataclass(frozen=True, eq=False)
class CategoryStatistics(AddedColumns):
    kind = "category_statistics"

    columns: tuple[int, ...]  # one or two
    classes: tuple[int, ...]
    keys: Floats  # ascending; see `keys_of`
    table: Floats  # [key, output]: the means, then the frequency. A last row is for other keys.

    @classmethod
    def fit(
        cls, columns: tuple[int, ...], X: Floats, targets: Targets, plan: CrossFit
    ) -> tuple[Self, Floats]:
        """The transform, and the rows' cross-fitted values."""
        keys, level = np.unique(keys_of(X, columns), return_inverse=True)
        n_levels, place = len(keys) + 1, plan.block * (len(keys) + 1) + level

        def totals(values: Floats) -> Floats:
            """[fit, level], summed in a fixed order."""
            by_block = np.bincount(place, values, N_BLOCKS * n_levels).reshape(-1, n_levels)
            return np.array([by_block[learns].sum(axis=0) for learns in plan.learns.T])

        weights, by_fit = totals(targets.weight), []
        for values, mean in zip(targets.values, targets.means, strict=True):
            offsets = values - mean
            prior_rows = _prior_rows(offsets, targets.weight, level)
            by_fit.append(mean + totals(offsets * targets.weight) / (weights + prior_rows))
        by_fit.append(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))
        table = row_major(np.column_stack([one[FULL_FIT] for one in by_fit]))
        crossed = np.column_stack([one[plan.fit_of, level] for one in by_fit])
        return cls(columns, targets.classes, keys, table), crossed

    def outputs(self, columns: Sequence[MatrixColumn], schema: Schema) -> list[MatrixColumn]:
        read, labels = [columns[at] for at in self.columns], schema.classes or []
        name = read[0].name if len(read) == 1 else f"({read[0].name} & {read[1].name})"
        means = [f"share({labels[one]})" for one in self.classes] or ["target_mean"]
        return [MatrixColumn(f"{name}.{one}", sources_of(read)) for one in [*means, "frequency"]]

    def apply(self, X: Floats, texts: Mapping[int, Corpus]) -> Floats:
        second = self.columns[1] if len(self.columns) == 2 else -1
        values = np.empty((len(X), self.table.shape[1]))
        _look_up(row_major(X), self.columns[0], second, self.keys, self.table, values)
        return values

    def parts(self) -> Parts:
        header = {"columns": list(self.columns), "classes": list(self.classes)}
        return Parts(header, {"keys": self.keys, "table": self.table})

    @classmethod
    def from_parts(cls, parts: Parts, columns: Sequence[MatrixColumn], schema: Schema) -> Self:
        read = stored_indices(parts, "columns", len(columns))
        classes = stored_indices(parts, "classes", len(schema.classes or ()))
        keys = take(parts, "keys", np.float64, None)
        require(len(read) in (1, 2) and len(keys), "a category's statistics are wrong")
        table = take(parts, "table", np.float64, len(keys) + 1, max(len(classes), 1) + 1)
        return cls(read, classes, row_major(keys), row_major(table))


def keys_of(X: Floats, columns: Sequence[int]) -> Floats:
    """One number for each row's level or pair of levels. A missing value has the code -1."""
    keys: Floats = np.fmax(X[:, columns[0]], -1)
    if len(columns) == 2:
        keys += np.fmax(X[:, columns[1]], -1) * SECOND_CODE_FACTOR
    return keys


def _prior_rows(offsets: Floats, weight: Floats, level: Ints) -> float:
    """The variance within levels over that between them, as a one-way ANOVA estimates it."""
    offsets = offsets / (np.abs(offsets).max() or 1.0)
    sizes, sums = np.bincount(level, weight), np.bincount(level, offsets * weight)
    n_rows, n_levels = len(level), len(sizes)
    explained = (sums**2 / np.maximum(sizes, 1e-300)).sum()
    within = max((offsets**2 * weight).sum() - explained, 0) / max(n_rows - n_levels, 1)
    between = (explained - (n_levels - 1) * within) / max(n_rows - (sizes**2).sum() / n_rows, 1e-9)
    return float(np.clip(within / between, *PRIOR_ROWS)) if between > 0 else PRIOR_ROWS[1]


@kernel
def _look_up(X: Floats, first: int, second: int, keys: Floats, table: Floats, out: Floats) -> None:
    """A kernel, since numpy's calls would take longer than scoring one row. `second` may be -1."""
    for row in range(len(X)):
        key = X[row, first] if X[row, first] >= 0 else -1.0
        if second >= 0:
            key += (X[row, second] if X[row, second] >= 0 else -1.0) * SECOND_CODE_FACTOR
        place, n_left = 0, len(keys)
        while n_left > 1:
            half = n_left // 2
            place, n_left = place + half * (keys[place + half] <= key), n_left - half
        place = place if keys[place] == key else len(keys)
        for output in range(table.shape[1]):
            out[row, output] = table[place, output]
