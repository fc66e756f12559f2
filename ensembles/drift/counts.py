"""Counts of scored rows. They add up across batches, processes and time, and hold no row."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from typing import Self

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.columns.cells import UNSEEN_BITS
from ensembles.columns.feature import Feature
from ensembles.columns.schema import Schema
from ensembles.drift.reference import (
    FIRST_BIN,
    MISSING,
    N_BINS,
    N_SCORE_BINS,
    N_SLOTS,
    OUT_OF_RANGE,
    UNSEEN,
    Reference,
    scores_of,
)
from ensembles.jit.decorators import kernel, unsigned

# Of a larger batch, a sample is put in bins and stands for the rest. The three rates stay exact.
MAX_BINNED_ROWS = 1024
_GOLDEN_RATIO = (5**0.5 - 1) / 2
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_BIN_BITS = N_BINS.bit_length() - 1
_SKETCH_BITS = 8
# Where the parts of the vector start. The totals come first, with spare places for new ones.
_SCORES = 16
_SKETCH = _SCORES + N_SCORE_BINS
_FEATURES = _SKETCH + 2**_SKETCH_BITS


class Total(IntEnum):
    ROWS = 0
    OUTPUT_ROWS = 1  # those whose outputs are counted
    EXPECTED_CORRECT = 2
    SHADOW_ROWS = 3
    SHADOW_DIFFERENCE = 4  # rows of another class, or the sum of absolute differences
    SHADOW_SKIPPED = 5
    SHADOW_FAILED = 6
    LOGGED = 7
    LOG_WITHOUT_ID = 8
    LOG_LOST = 9
    LIKELIEST_ROWS = 10  # those that got their likeliest class, with no threshold


@dataclass(frozen=True, eq=False)
class Counts:
    """One vector, whose layout depends only on the model's numbers of features and outputs."""

    vector: Floats
    n_features: int

    @classmethod
    def empty(cls, reference: Reference) -> Self:
        n_features = len(reference.edges)
        return cls(np.zeros(_FEATURES + n_features * N_SLOTS + reference.n_outputs), n_features)

    @property
    def totals(self) -> Floats:
        return self.vector[:_SCORES]

    @property
    def scores(self) -> Floats:
        return self.vector[_SCORES:_SKETCH]

    @property
    def sketch(self) -> Floats:
        """Each row adds 1 or -1 to one place, by its hash. The sum of the squares then estimates
        how many pairs of rows are equal (Alon, Matias and Szegedy 1996).
        """
        return self.vector[_SKETCH:_FEATURES]

    @property
    def features(self) -> Floats:
        return self.vector[_FEATURES:][: self.n_features * N_SLOTS].reshape(-1, N_SLOTS)

    @property
    def output_sums(self) -> Floats:
        return self.vector[_FEATURES + self.n_features * N_SLOTS :]

    def add(self, vector: Floats) -> None:
        self.vector[:] += vector

    def add_values(self, reference: Reference, values: Floats) -> None:
        """Count the features' values [row, feature], as the schema encodes them."""
        if not len(values):
            return
        columns = np.require(values.T, np.float64, ["C", "W", "E"])
        self.totals[Total.ROWS] += len(values)
        bits = columns.view(np.uint64)
        _count_rates(columns, bits, reference.ranges, self.features)
        if reference.n_rows:
            rows = even_sample(len(values), MAX_BINNED_ROWS)
            levels = reference.level_starts, reference.level_bins
            _count_bins(columns, rows, reference.edges, *levels, self.features)
            _sketch_rows(bits, rows, np.zeros(len(rows), np.uint64), self.sketch)

    def add_outputs(self, reference: Reference, outputs: Floats, cutoff: float = 0.5) -> None:
        """Count outputs [row, output]. Of two classes, the second was predicted above `cutoff`."""
        if not (n_rows := len(outputs)):
            return
        if n_rows > MAX_BINNED_ROWS:
            outputs = outputs.take(even_sample(n_rows, MAX_BINNED_ROWS), axis=0)
        weight, scores = n_rows / len(outputs), scores_of(outputs)
        self.totals[Total.OUTPUT_ROWS] += n_rows
        self.output_sums[:] += weight * np.einsum("ij->j", outputs)
        if reference.n_rows:
            self.scores[:] += weight * reference.count_scores(scores)
        if reference.n_outputs > 1:
            chances = chances_of_being_right(reference, scores, cutoff)
            self.totals[Total.EXPECTED_CORRECT] += weight * chances.sum()
            self.totals[Total.LIKELIEST_ROWS] += n_rows * (abs(cutoff - 0.5) < 1e-9)


def chances_of_being_right(reference: Reference, scores: Floats, cutoff: float) -> Floats:
    rates: Floats = (scores + np.interp(scores, *reference.score_errors)).clip(0, 1)
    return np.where(scores > cutoff, rates, 1 - rates) if reference.n_outputs == 2 else rates


def cutoff_of(schema: Schema, threshold: float | None) -> float:
    """A threshold for the positive class, as `add_outputs` takes it."""
    if threshold is None:
        return 0.5
    return float(np.nextafter(threshold, -1)) if schema.positive_index else 1 - threshold


@lru_cache(maxsize=8)
def even_sample(n_rows: int, at_most: int) -> Ints:
    """All rows, or one from each of `at_most` equal stretches, in step with no cycle in them.

    The array is shared between callers.
    """
    if n_rows <= at_most:
        return np.arange(n_rows)
    steps = np.arange(at_most)
    offsets = steps * _GOLDEN_RATIO
    places: Floats = (steps + offsets - np.floor(offsets)) * (n_rows / at_most)
    return places.astype(np.int64)


def warm_up() -> None:
    feature = Feature(name="x", type="number")
    empty = Reference.empty(Schema(target_feature=feature, classes=None, features=[feature]))
    Counts.empty(empty).add_values(replace(empty, n_rows=1), np.zeros((1, 1)))


@kernel
def _count_rates(columns: Floats, bits: Array, ranges: Floats, counts: Floats) -> None:
    for feature in range(len(columns)):
        low, high = ranges[feature, 0], ranges[feature, 1]
        n_absent = n_unseen = n_outside = 0
        for row in range(columns.shape[1]):
            value = columns[feature, row]
            n_absent += value != value
            n_unseen += bits[feature, row] == unsigned(UNSEEN_BITS)
            n_outside += (value <= low) | (value > high)
        counts[feature, MISSING] += n_absent - n_unseen
        counts[feature, UNSEEN] += n_unseen
        counts[feature, OUT_OF_RANGE] += n_outside


@kernel
def _count_bins(
    columns: Floats,
    rows: Ints,
    edges: Floats,
    level_starts: Ints,
    level_bins: Array,
    counts: Floats,
) -> None:
    weight = columns.shape[1] / len(rows)
    for feature in range(len(columns)):
        start = level_starts[feature]
        n_levels = level_starts[feature + 1] - start
        for row in rows:
            value = columns[feature, unsigned(row)]
            if n_levels:
                if 0 <= value < n_levels:
                    counts[feature, FIRST_BIN + level_bins[unsigned(start + int(value))]] += weight
            elif value == value:
                place = 0
                for power in range(_BIN_BITS - 1, -1, -1):  # a binary search with no branch
                    place += (
                        int(value > edges[feature, unsigned(place + (1 << power) - 1)]) << power
                    )
                counts[feature, unsigned(FIRST_BIN + place)] += weight


@kernel
def _sketch_rows(bits: Array, rows: Ints, hashes: Array, sketch: Floats) -> None:
    for feature in range(len(bits)):
        for at in range(len(rows)):
            mixed = hashes[at] ^ bits[feature, unsigned(rows[at])]
            hashes[at] = (mixed ^ mixed >> unsigned(32)) * HASH_MULTIPLIER
    weight = bits.shape[1] / len(rows)
    for hashed in hashes:
        place = hashed >> unsigned(64 - _SKETCH_BITS)
        sketch[place] += weight if hashed >> unsigned(63 - _SKETCH_BITS) & unsigned(1) else -weight
