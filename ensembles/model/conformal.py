"""Prediction intervals and sets of classes, at any coverage, from a model's unseen rows.

They hold quantiles of those rows' errors and never a row. `evaluation/conformal.py` fits them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np

from ensembles.arrays import Bools, Floats, Ints
from ensembles.errors import ParameterError
from ensembles.model.base import Model
from ensembles.model.checks import require_members
from ensembles.parts import Parts, require, take

MAX_LOG_SCALE = 300.0
MAX_SLOPE = 2.0
_MAX_OFFSET = 1e170  # with the largest scale, a bound stays finite


@dataclass(frozen=True, eq=False)
class ErrorScale:
    """The typical size of a row's error: prediction ** exponent, times what small models add.

    The models take the matrix's `columns` and then the prediction, and give a logarithm.
    """

    exponent: float
    min_prediction: float  # lower predictions count as this one
    columns: Ints
    models: tuple[Model, ...] = ()
    slope: float = 1.0  # a factor on the models' mean

    def inputs(self, X: Floats, predictions: Floats) -> Floats:
        return np.column_stack([X[:, self.columns], predictions])

    def log_scale(self, X: Floats, predictions: Floats) -> Floats:
        logs: Floats = self.exponent * np.log(np.maximum(predictions, self.min_prediction))
        inputs = self.inputs(X, predictions)
        for model in self.models:
            logs += model.predict(inputs)[:, 0] * (self.slope / len(self.models))
        return logs.clip(-MAX_LOG_SCALE, MAX_LOG_SCALE)


@dataclass(frozen=True, eq=False)
class Intervals:
    """A bound is the prediction plus the row's scale times a quantile of the scaled errors.

    Easy and hard rows err in different shapes, so the quantiles are kept at a few scales, the
    `knots`, and interpolated between them.
    """

    scale: ErrorScale
    coverages: Floats  # [level], rising
    knots: Floats  # [knot]: logarithms of scales, rising
    offsets: Floats  # [low or high, knot, level]
    is_non_negative: bool  # no target was below 0

    def check(self, coverage: float) -> None:
        if coverage > self.coverages[-1]:
            most = np.floor(self.coverages[-1] * 1e4) / 1e4
            raise ParameterError(
                f"The model was tested on too few rows for a `coverage` of {coverage}; ask for up "
                f"to {most:g}, or train it on more rows."
            )

    def predict(self, X: Floats, outputs: Floats, coverage: float) -> Floats:
        """[row, low and high]. An interval holds its prediction."""
        predictions = outputs[:, 0]
        logs = self.scale.log_scale(X, predictions)
        bounds = np.empty((len(X), 2))
        for side, by_knot in enumerate(self.offsets):
            at_knots = [np.interp(coverage, self.coverages, by_level) for by_level in by_knot]
            bounds[:, side] = predictions + np.exp(logs) * np.interp(logs, self.knots, at_knots)
        if self.is_non_negative:
            np.maximum(bounds, 0, out=bounds)
        bounds[:, 0] = np.minimum(bounds[:, 0], predictions)
        bounds[:, 1] = np.maximum(bounds[:, 1], predictions)
        return bounds

    def parts(self) -> Parts:
        scale = self.scale
        arrays = {"coverages": self.coverages, "knots": self.knots, "offsets": self.offsets}
        terms = np.array([scale.exponent, scale.min_prediction, scale.slope])
        return Parts(
            {"is_non_negative": self.is_non_negative},
            arrays | {"scale_terms": terms, "scale_columns": scale.columns},
            scale.models,
        )

    @classmethod
    def from_parts(cls, parts: Parts, n_features: int) -> Self:
        coverages, knots = _take_coverages(parts), take(parts, "knots", np.float64, None)
        offsets = take(parts, "offsets", np.float64, 2, len(knots), len(coverages))
        exponent, min_prediction, slope = take(parts, "scale_terms", np.float64, 3).tolist()
        columns = take(parts, "scale_columns", np.int64, None)
        require(
            len(knots)
            and (np.diff(knots) >= 0).all()
            and np.abs(offsets).max() <= _MAX_OFFSET
            and 0 <= exponent <= 1
            and min_prediction > 0
            and 0 <= slope <= MAX_SLOPE
            and len(columns) <= n_features
            and ((columns >= 0) & (columns < n_features)).all(),
            "its intervals are out of range",
        )
        if parts.members:
            require_members(parts.members, len(columns) + 1, 0)
        scale = ErrorScale(exponent, min_prediction, columns, parts.members, slope)
        return cls(scale, coverages, knots, offsets, parts.header.get("is_non_negative") is True)


@dataclass(frozen=True, eq=False)
class ClassSets:
    """A set has the likeliest class, and each class whose probability reaches a cutoff.

    These are the smallest sets for their coverage (Sadinle et al. 2019), but never empty.
    """

    coverages: Floats  # [level], rising
    cutoffs: Floats  # [level]

    def check(self, coverage: float) -> None:
        """Any coverage can be met, if need be with every class."""

    def predict(self, X: Floats, outputs: Floats, coverage: float) -> Bools:
        """[row, class]: whether the class is in the row's set."""
        cutoff = np.interp(coverage, self.coverages, self.cutoffs, right=0.0)
        in_set: Bools = outputs >= cutoff
        in_set[np.arange(len(outputs)), outputs.argmax(axis=1)] = True
        return in_set

    def parts(self) -> Parts:
        return Parts({}, {"coverages": self.coverages, "cutoffs": self.cutoffs})

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        coverages = _take_coverages(parts)
        return cls(coverages, take(parts, "cutoffs", np.float64, len(coverages)))


Conformal: TypeAlias = Intervals | ClassSets


def set_members(in_set: Bools, probabilities: Floats) -> tuple[Ints, Ints]:
    """The row and the class of each member of the sets, by row and then likeliest first."""
    rows, classes = np.nonzero(in_set)
    return rows, classes[np.lexsort((-probabilities[rows, classes], rows))]


def list_sets(in_set: Bools, probabilities: Floats, labels: Sequence[Any]) -> list[list[Any]]:
    members = [labels[index] for index in set_members(in_set, probabilities)[1].tolist()]
    ends = in_set.sum(axis=1).cumsum().tolist()
    return [members[start:end] for start, end in pairwise([0, *ends])]


def conformal_from_parts(parts: Parts, model: Model) -> Conformal:
    """Rebuild a model's intervals or sets from untrusted parts, or raise `ModelFileError`."""
    if model.n_classes:
        return ClassSets.from_parts(parts)
    return Intervals.from_parts(parts, model.n_features)


def _take_coverages(parts: Parts) -> Floats:
    coverages = take(parts, "coverages", np.float64, None)
    are_rising = (np.diff(coverages, prepend=0, append=1) > 0).all()
    require(len(coverages) and are_rising, "its coverages are out of order")
    return coverages
