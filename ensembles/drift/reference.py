"""What a model keeps of its training distribution: bins, and how many rows fell in each."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from ensembles.arrays import Array, Floats, Ints
from ensembles.columns.schema import Schema
from ensembles.parts import Parts, damaged, require, take

N_BINS = 32
N_SCORE_BINS = 20
# A feature's counts are these three, and then its bins, which hold the values that are present.
MISSING, UNSEEN, OUT_OF_RANGE, FIRST_BIN = range(4)
N_SLOTS = FIRST_BIN + N_BINS
_MAX_COUNT = 10**15


class _Header(BaseModel, strict=True):
    n_rows: Annotated[int, Field(ge=0, lt=_MAX_COUNT)]
    is_held_out: bool
    repeat_rate: Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, eq=False)
class Reference:
    """A row's score is its predicted value, second class's probability, or highest probability."""

    n_rows: int  # 0 where the training rows are unknown
    is_held_out: bool  # whether the model had not seen the rows whose outputs are counted
    repeat_rate: float  # the chance that two of the rows are equal
    n_levels: Ints  # [feature], 0 unless it is a category
    edges: Floats  # [feature, N_BINS]: a number is in the first bin whose edge it does not pass
    ranges: Floats  # [feature, 2]
    level_bins: Array  # uint8: the bin of each level, for one category after another
    counts: Floats  # [feature, N_SLOTS]
    singletons: Floats  # [feature, N_BINS]: the rows whose level no other row had
    score_range: Floats  # [2], which the scores' bins divide evenly
    score_counts: Floats  # [N_SCORE_BINS]
    output_moments: Floats  # [2, output]: means and standard deviations
    score_errors: Floats  # [2, point]: scores, and what to add to each to get the observed rate
    bin_errors: Floats  # [feature, N_SLOTS]: what a row there adds to its chance of being right

    @classmethod
    def empty(cls, schema: Schema) -> Self:
        """With it, rows are still counted, and so are missing values and unseen levels."""
        n_features, n_levels = len(schema.features), count_levels(schema)
        return cls(
            n_rows=0,
            is_held_out=False,
            repeat_rate=0.0,
            n_levels=n_levels,
            edges=np.full((n_features, N_BINS), np.inf),
            ranges=np.tile([-np.inf, np.inf], (n_features, 1)),
            level_bins=np.zeros(n_levels.sum(), np.uint8),
            counts=np.zeros((n_features, N_SLOTS)),
            singletons=np.zeros((n_features, N_BINS)),
            score_range=np.array([0.0, 1.0]),
            score_counts=np.zeros(N_SCORE_BINS),
            output_moments=np.zeros((2, len(schema.classes or [0]))),
            score_errors=np.zeros((2, 1)),
            bin_errors=np.zeros((n_features, N_SLOTS)),
        )

    @property
    def n_outputs(self) -> int:
        return int(self.output_moments.shape[1])

    @cached_property
    def level_starts(self) -> Ints:
        return np.append(0, np.cumsum(self.n_levels))

    def count_scores(self, scores: Floats) -> Array:
        low, high = self.score_range
        places = (scores.clip(low, high) - low) / (high - low) * N_SCORE_BINS
        bins = np.minimum(places.astype(np.int64), N_SCORE_BINS - 1)
        return np.bincount(bins, minlength=N_SCORE_BINS)

    def parts(self) -> Parts:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        header = {name: values.pop(name) for name in _Header.model_fields}
        return Parts(header, values)

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        """Rebuild a reference from untrusted parts, or raise `ModelFileError`."""
        try:
            header = _Header.model_validate(parts.header)
        except ValidationError as error:
            raise damaged("its reference for drift is malformed") from error
        n_levels = take(parts, "n_levels", np.int64, None)
        require(((n_levels >= 0) & (n_levels < 2**32)).all(), "its reference has wrong levels")
        n_features = len(n_levels)
        reference = cls(
            header.n_rows,
            header.is_held_out,
            header.repeat_rate,
            n_levels.copy(),
            take(parts, "edges", np.float64, n_features, N_BINS, finite=False).copy(),
            take(parts, "ranges", np.float64, n_features, 2, finite=False).copy(),
            take(parts, "level_bins", np.uint8, int(n_levels.sum())).copy(),
            take(parts, "counts", np.float64, n_features, N_SLOTS),
            take(parts, "singletons", np.float64, n_features, N_BINS),
            take(parts, "score_range", np.float64, 2),
            take(parts, "score_counts", np.float64, N_SCORE_BINS),
            take(parts, "output_moments", np.float64, 2, None),
            take(parts, "score_errors", np.float64, 2, None),
            take(parts, "bin_errors", np.float64, n_features, N_SLOTS),
        )
        require(reference._is_in_range(), "its reference for drift is out of range")
        return reference

    def _is_in_range(self) -> bool:
        low, high = self.score_range.tolist()
        return bool(
            (self.level_bins < N_BINS).all()
            and ((self.counts >= 0) & (self.counts <= self.n_rows)).all()
            and ((self.singletons >= 0) & (self.singletons <= self.counts[:, FIRST_BIN:])).all()
            and ((self.score_counts >= 0) & (self.score_counts < _MAX_COUNT)).all()
            and 0 < high - low < np.inf
            and self.score_errors.size
            and (np.abs(self.score_errors) <= 1).all()
            and (np.abs(self.bin_errors) <= 1).all()
        )

    def fits(self, schema: Schema) -> bool:
        has_levels = np.array_equal(self.n_levels, count_levels(schema))
        return has_levels and self.n_outputs == len(schema.classes or [0])


def count_levels(schema: Schema) -> Ints:
    levels = [len(one.levels) if one.type == "category" else 0 for one in schema.features]
    return np.array(levels, np.int64)


def scores_of(outputs: Floats) -> Floats:
    scores: Floats = outputs.max(axis=1) if outputs.shape[1] > 2 else outputs[:, -1]
    return scores
