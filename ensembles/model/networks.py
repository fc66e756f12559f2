"""Multilayer perceptrons whose scores are averaged. Each is one round.

A network first turns every column into a short vector, its embedding. A column has a table of
them: the first row is for a missing value, and each other row belongs to a *knot*. A number is
interpolated between the two knots around it. A category's knots are the levels that it knows, and
other levels count as missing. Dense layers follow, with ReLU between them.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from ensembles.arrays import Array, Bools, Floats, Ints
from ensembles.jit.decorators import kernel
from ensembles.model.ensemble import Ensemble
from ensembles.model.split_rules import raw_values
from ensembles.parts import Parts, require, take

MAX_VALUE = 1e300  # larger numbers count as this, so that their differences stay finite
PADDING = 2 * MAX_VALUE
MAX_WIDTH = 4096


class Knots(NamedTuple):
    values: Floats  # [column, knot]: ascending, and then `PADDING` at least once
    categorical: Bools

    def positions(self, X: Floats) -> Floats:
        """Each value's row of embeddings, plus its share of the way to the next row."""
        positions = np.empty(X.shape)
        _locate(raw_values(X), self.values, self.categorical, positions)
        return positions


class _Block(NamedTuple):
    n_rows: int
    positions: Floats


@dataclass(kw_only=True, eq=False)
class Networks(Ensemble):
    """A network's score is its last layer's output times `target_scale`, plus `target_center`."""

    kind = "networks"

    knots: Knots
    embeddings: Array  # float32 [network, column, 1 + knot, dimension]
    sizes: Ints  # of the joined embeddings, and then of each layer's output
    weights: Array  # float32 [network, weight], in the order of `split_layers`
    target_center: float
    target_scale: float

    @property
    def votes(self) -> Floats:
        return np.ones(self.n_rounds)

    def _prepare(self, X: Floats) -> _Block:
        return _Block(len(X), self.knots.positions(X))

    def _add(self, block: _Block, first: int, last: int, votes: Floats, sums: Floats) -> None:
        outputs, scratch = np.empty((block.n_rows, len(sums))), np.empty((2, self.sizes.max()))
        for embeddings, weights in zip(
            self.embeddings[first:last], self.weights[first:last], strict=True
        ):
            _forward(block.positions, embeddings, self.sizes, weights, scratch, outputs)
            sums += outputs.T * self.target_scale + self.target_center

    def parts(self) -> Parts:
        header, arrays, _ = super().parts()
        own = {
            "knots": self.knots.values,
            "categorical": self.knots.categorical,
            "embeddings": self.embeddings,
            "sizes": self.sizes,
            "weights": self.weights,
            "target": np.array([self.target_center, self.target_scale]),
        }
        return Parts(header, arrays | own)

    @classmethod
    def from_parts(cls, parts: Parts, n_features: int, n_classes: int) -> Self:
        fields = cls._fields_from(parts, n_features, n_classes)
        require(fields["aggregation"] == "vote", "networks are averaged")
        count, knots = len(fields["factors"]), take(parts, "knots", np.float64, n_features, None)
        require(knots.size and (knots[:, -1] == PADDING).all(), "the knots have no end")
        require(knots.min() >= -MAX_VALUE, "a knot is out of range")
        require((knots[:, 1:] >= knots[:, :-1]).all(), "the knots are out of order")
        embeddings = take(
            parts, "embeddings", np.float32, count, n_features, 1 + knots.shape[1], None
        )
        sizes = take(parts, "sizes", np.int64, None)
        ends = [n_features * embeddings.shape[3], len(fields["base"])]
        require(len(sizes) > 2 and sizes[[0, -1]].tolist() == ends, "the layers do not fit")
        require(sizes.min() > 0 and sizes[1:-1].max() <= MAX_WIDTH, "a layer has the wrong size")
        center, scale = take(parts, "target", np.float64, 2).tolist()
        return cls(
            **fields,
            knots=Knots(knots, take(parts, "categorical", np.bool_, n_features)),
            embeddings=embeddings,
            sizes=sizes,
            weights=take(parts, "weights", np.float32, count, n_weights(sizes)),
            target_center=center,
            target_scale=scale,
        )


def n_weights(sizes: Ints) -> int:
    return int(((sizes[:-1] + 1) * sizes[1:]).sum())


def split_layers(weights: Array, sizes: Ints) -> list[Array]:
    """Views of one network's layers, as [input, output] with the biases in a last row."""
    layers, start = [], 0
    for n_inputs, n_outputs in pairwise(sizes.tolist()):
        end = start + (n_inputs + 1) * n_outputs
        layers.append(weights[start:end].reshape(-1, n_outputs))
        start = end
    return layers


@kernel
def _locate(X: Floats, knots: Floats, categorical: Bools, positions: Floats) -> None:
    for row in range(len(X)):
        for column in range(len(knots)):
            value, n_reached = X[row, column], 0
            value = MAX_VALUE if value > MAX_VALUE else value
            for knot in range(knots.shape[1]):
                n_reached += knots[column, knot] <= value
            if n_reached == 0:
                position = 0.0 if categorical[column] or np.isnan(value) else 1.0
            else:
                low, high = knots[column, n_reached - 1], knots[column, n_reached]
                position = n_reached + (value - low) / (high - low)
                position = 0.0 if categorical[column] and value != low else position
            positions[row, column] = position


# A matrix product would be as fast, but its rounding depends on the size of the batch.
@kernel
def _forward(
    positions: Floats, embeddings: Array, sizes: Ints, weights: Array, scratch: Floats, out: Floats
) -> None:
    _, n_table_rows, n_dimensions = embeddings.shape
    for row in range(len(positions)):
        for column in range(len(embeddings)):
            below = int(positions[row, column])
            above, share = min(below + 1, n_table_rows - 1), positions[row, column] - below
            for at in range(n_dimensions):
                low, high = embeddings[column, below, at], embeddings[column, above, at]
                scratch[0, column * n_dimensions + at] = low * (1 - share) + high * share
        start = 0
        for layer in range(len(sizes) - 1):
            inputs, outputs, width = scratch[layer % 2], scratch[1 - layer % 2], sizes[layer + 1]
            for at in range(width):
                outputs[at] = 0.0
            for unit in range(sizes[layer] + 1):
                value = inputs[unit] if unit < sizes[layer] else 1.0
                if value > 0 or layer == 0:
                    own = weights[start : start + width]
                    for at in range(width):
                        outputs[at] += value * own[at]
                start += width
        for at in range(out.shape[1]):
            out[row, at] = scratch[(len(sizes) - 1) % 2, at]
