"""Linear and naive Bayes models, which both add up one term for each column.

Each column has some consecutive rows of `terms`. The first is what a missing value adds. A category
then has a row for each level. A number has two: the coefficients of its standardised value and of
that value's square.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.jit.decorators import kernel
from ensembles.model.base import Model
from ensembles.model.links import softmax
from ensembles.model.nodes import MAX_LEVELS
from ensembles.model.split_rules import raw_values
from ensembles.parts import Parts, require, take

MISSING, SLOPE, SQUARE = range(3)
ABSENT_CLASS_SCORE = -1e300  # the intercept of a class that had no rows
MAX_Z = 1e100  # standardised values stop here, so that their squares stay finite


class TermLayout(NamedTuple):
    """How each column is read."""

    centers: Floats
    scales: Floats
    n_levels: Ints  # 0 for a number; other levels count as missing

    @property
    def starts(self) -> Ints:
        """Each column's first row of terms, and then the number of rows."""
        return np.append(0, np.cumsum(1 + np.where(self.n_levels > 0, self.n_levels, SQUARE)))


@dataclass(kw_only=True, eq=False)
class Additive(Model):
    """Its scores are the regression value, or the classes' log-probabilities up to a constant."""

    kind = "additive"

    layout: TermLayout
    intercept: Floats  # [output]
    terms: Floats  # [term, output]

    @classmethod
    def constant(cls, n_features: int, n_classes: int, intercept: Floats) -> Self:
        layout = TermLayout(
            np.zeros(n_features), np.ones(n_features), np.zeros(n_features, np.int64)
        )
        terms = np.zeros((layout.starts[-1], len(intercept)))
        return cls(
            n_features=n_features,
            n_classes=n_classes,
            layout=layout,
            intercept=intercept,
            terms=terms,
        )

    @property
    def n_rounds(self) -> int:
        return 1

    def predict(self, X: Floats, rounds: int | None = None, n_threads: int = 1) -> Floats:
        self._count(rounds)
        scores = np.tile(self.intercept, (len(X), 1))
        _add_terms(raw_values(self._checked(X)), *self.layout, self.terms, scores)
        return softmax(scores) if self.n_classes else scores

    def predict_member(self, X: Floats, index: int) -> Floats:
        return self.predict(X)

    def parts(self) -> Parts:
        return Parts({}, self.layout._asdict() | {"intercept": self.intercept, "terms": self.terms})

    @classmethod
    def from_parts(cls, parts: Parts, n_features: int, n_classes: int) -> Self:
        layout = TermLayout(
            take(parts, "centers", np.float64, n_features),
            take(parts, "scales", np.float64, n_features),
            take(parts, "n_levels", np.int64, n_features),
        )
        require((layout.scales > 0).all(), "a scale is not positive")
        require(((layout.n_levels >= 0) & (layout.n_levels <= MAX_LEVELS)).all(), "bad levels")
        n_outputs = max(n_classes, 1)
        return cls(
            n_features=n_features,
            n_classes=n_classes,
            layout=layout,
            intercept=take(parts, "intercept", np.float64, n_outputs),
            terms=take(parts, "terms", np.float64, layout.starts[-1], n_outputs),
        )


# A matrix product would be as fast, but its rounding depends on the size of the batch.
@kernel
def _add_terms(
    X: Floats, centers: Floats, scales: Floats, n_levels: Ints, terms: Floats, scores: Floats
) -> None:
    for row in range(len(X)):
        start = 0
        for column in range(len(centers)):
            value, levels = X[row, column], n_levels[column]
            if levels == 0 and not np.isnan(value):
                z = min(max((value - centers[column]) / scales[column], -MAX_Z), MAX_Z)
                for output in range(scores.shape[1]):
                    factor = terms[start + SLOPE, output] + z * terms[start + SQUARE, output]
                    scores[row, output] += z * factor
            else:
                term = start + 1 + int(value) if 0 <= value < levels else start + MISSING
                for output in range(scores.shape[1]):
                    scores[row, output] += terms[term, output]
            start += 1 + (levels if levels else SQUARE)
