"""A map from a model's raw class probabilities to calibrated ones, fitted to held-out rows.

It is temperature scaling with an intercept for each class (Guo et al. 2017), after additive
smoothing, since a share of votes can be exactly 0:

    q = softmax(slope * log(p + smoothing) + intercepts)

A last step keeps every probability at or above `floor`. `evaluation/calibration.py` fits the map.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.model.links import softmax
from ensembles.parts import Parts, require, take

# Within these limits no step overflows, and no result rounds to 0 or 1.
SLOPE_RANGE = 1e-3, 10.0
SMOOTHING_RANGE = 1e-9, 1.0
MAX_INTERCEPT = 50.0
MIN_FLOOR = 1e-12


@dataclass(frozen=True, eq=False)
class ProbabilityMap:
    """With equal `intercepts`, the map keeps the order of a row's classes."""

    slope: float
    smoothing: float
    floor: float
    intercepts: Floats  # [class]

    def apply(self, probabilities: Floats) -> Floats:
        """Both the argument and the result are [row, class]."""
        calibrated = softmax(self.scores(probabilities))
        calibrated *= self._share_above_floor
        calibrated += self.floor
        return calibrated

    def scores(self, probabilities: Floats) -> Floats:
        """The arguments of the softmax."""
        return self.slope * np.log(probabilities + self.smoothing) + self.intercepts

    def rescale(
        self, base_values: Floats, contributions: Floats, probabilities: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """An explanation of raw probabilities, as one that adds up to the calibrated ones.

        The shapes are [class], [row, class, feature] and [row, class]. This is DeepLIFT's rescale
        rule (Shrikumar et al. 2017). Write q = u / sum(u), where each u depends on its own class
        alone. Contributions are multiplied by the slope of u between the base value and the row's
        value, and the quotient then gives q - q0 = (du - q0 * sum(du)) / sum(u) exactly.
        """
        base_values = base_values.clip(0, 1)
        u0, u = np.exp(self.scores(base_values)), np.exp(self.scores(probabilities))
        step = probabilities - base_values
        tangent = np.broadcast_to(self.slope * u0 / (base_values + self.smoothing), u.shape)
        slopes = np.divide(u - u0, step, out=tangent.copy(), where=np.abs(step) > 1e-12)
        du = contributions * slopes[..., None]
        du -= (u0 / u0.sum())[:, None] * du.sum(axis=1, keepdims=True)
        du *= self._share_above_floor / u.sum(axis=1)[:, None, None]
        return self.apply(base_values[None])[0], du, self.apply(probabilities)

    def log_odds(self, scores: Floats) -> Floats:
        """Calibrated scores for raw ones: the second class's log-odds [row, 1], or [row, class]."""
        is_binary = scores.shape[1] == 1
        raw = softmax(np.hstack([np.zeros_like(scores), scores]) if is_binary else scores)
        logs = np.log(self.apply(raw))
        if is_binary:
            return np.diff(logs)
        # A softmax ignores what a row's scores share, so that part is only scaled.
        shifted: Floats = logs + (self.slope * scores - logs).mean(axis=1, keepdims=True)
        return shifted

    def rescale_log_odds(
        self, base_values: Floats, contributions: Floats, scores: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """`rescale` for an explanation of log-odds, on which the map is nearly linear.

        The features share what the smoothing and the floor change by their contributions' sizes.
        """
        raw = np.vstack([base_values, scores])
        mapped = self.log_odds(raw[:, 1:]) * [-1, 1] if raw.shape[1] == 2 else self.log_odds(raw)
        scaled = self.slope * contributions
        rest = mapped[1:] - mapped[0] - scaled.sum(axis=2)
        sizes = np.abs(scaled).sum(axis=1, keepdims=True)
        shares = sizes / np.maximum(sizes.sum(axis=2, keepdims=True), np.finfo(float).tiny)
        return mapped[0], scaled + rest[..., None] * shares, mapped[1:]

    @property
    def _share_above_floor(self) -> float:
        return 1 - self.floor * len(self.intercepts)

    def arrays(self) -> dict[str, Array]:
        coefficients = np.array([self.slope, self.smoothing, self.floor])
        return {"map_coefficients": coefficients, "map_intercepts": self.intercepts}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_classes: int) -> Self:
        """Rebuild a map from untrusted arrays, or raise `ModelFileError`."""
        parts = Parts({}, dict(arrays))
        slope, smoothing, floor = take(parts, "map_coefficients", np.float64, 3).tolist()
        intercepts = take(parts, "map_intercepts", np.float64, n_classes)
        require(
            n_classes
            and SLOPE_RANGE[0] <= slope <= SLOPE_RANGE[1]
            and SMOOTHING_RANGE[0] <= smoothing <= SMOOTHING_RANGE[1]
            and MIN_FLOOR <= floor < 1 / n_classes
            and np.abs(intercepts).max() <= MAX_INTERCEPT,
            "its probability map is out of range",
        )
        return cls(slope, smoothing, floor, intercepts)
