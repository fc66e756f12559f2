"""Binary members whose answers are decoded to the class with the nearest codeword."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias, get_args

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.model.base import Model
from ensembles.model.checks import require_members
from ensembles.model.links import softmax
from ensembles.parts import Parts, require, take

IGNORED = -1  # in a code: this class takes no part in this column
Decoding: TypeAlias = Literal["probability", "hamming"]

# A floor on a member's probabilities, or one confident mistake would outweigh all the others.
MIN_PROBABILITY = 1e-4
# Bits carry no confidence, so an exact match under Hamming decoding is given about these odds.
MATCH_ODDS = 19


def min_distance(code: Array) -> int:
    """The fewest columns in which any two classes have opposite bits."""
    ones, zeros = (code == 1).astype(np.float32), (code == 0).astype(np.float32)
    apart = ones @ zeros.T
    apart += apart.T
    np.fill_diagonal(apart, np.inf)
    return int(apart.min())


@dataclass(kw_only=True, eq=False)
class OutputCodeModel(Model):
    """A round is one column of the code and the member that learned it."""

    kind = "output_codes"

    code: Array  # int8 [class, column]: 0, 1 or IGNORED
    decoding: Decoding
    members: tuple[Model, ...]

    @property
    def n_rounds(self) -> int:
        return int(self.code.shape[1])

    @property
    def min_distance(self) -> int:
        return min_distance(self.code)

    @property
    def corrects(self) -> int:
        """How many members may be wrong about a row that Hamming decoding still gets right."""
        return max(self.min_distance - 1, 0) // 2

    def predict(self, X: Floats, rounds: int | None = None, n_threads: int = 1) -> Floats:
        used = self._count(rounds)
        distances = np.zeros((self.n_classes, len(X)))
        for column, member in enumerate(self.members[:used]):
            distances += self.distances(member.predict(X, None, n_threads), column)
        return self.probabilities(distances, used)

    def predict_member(self, X: Floats, index: int) -> Floats:
        """The member's probability of each bit, shared among the classes that have it."""
        bits = self.code[:, index]
        shares = self.members[index].predict(X)[:, bits]
        return np.where(bits == IGNORED, 0.0, shares / (bits[:, None] == bits).sum(axis=0))

    def staged(self, X: Floats) -> Iterator[Floats]:
        distances = np.zeros((self.n_classes, len(X)))
        for column, member in enumerate(self.members):
            distances += self.distances(member.predict(X), column)
            yield self.probabilities(distances, column + 1)

    def distances(self, answer: Floats, column: int) -> Floats:
        """How far a member's probabilities [row, 2] lie from each class's bit, as [class, row]."""
        costs = np.empty((3, len(answer)))  # for the bits 0, 1 and IGNORED, which is a coin toss
        if self.decoding == "hamming":
            side = np.sign(answer[:, 1] - answer[:, 0]) / 2
            costs[0], costs[1], costs[IGNORED] = 0.5 + side, 0.5 - side, 0.5
        else:
            costs[:2], costs[IGNORED] = -np.log(np.maximum(answer.T, MIN_PROBABILITY)), np.log(2)
        return costs.take(self.code[:, column], axis=0)

    def probabilities(self, distances: Floats, rounds: int) -> Floats:
        return softmax(distances.T * self.score_per_distance(rounds))

    def score_per_distance(self, rounds: int) -> float:
        # Each column that separates two classes repeats their log-odds, so divide by how many do.
        used = self.code[:, :rounds]
        n_pairs = self.n_classes * (self.n_classes - 1) / 2
        repeats = max((used == 1).sum(axis=0) @ (used == 0).sum(axis=0) / n_pairs, 1.0)
        unit = np.log(MATCH_ODDS * (self.n_classes - 1)) if self.decoding == "hamming" else 1.0
        return float(-unit / repeats)

    def parts(self) -> Parts:
        return Parts({"decoding": self.decoding}, {"code": self.code}, self.members)

    @classmethod
    def from_parts(cls, parts: Parts, n_features: int, n_classes: int) -> Self:
        require_members(parts.members, n_features, 2)
        require(parts.header.get("decoding") in get_args(Decoding), "the decoding is unknown")
        code = take(parts, "code", np.int8, n_classes, len(parts.members))
        require(np.isin(code, (0, 1, IGNORED)).all(), "the code is not of bits")
        require(((code == 0).any(axis=0) & (code == 1).any(axis=0)).all(), "a column is constant")
        return cls(
            n_features=n_features,
            n_classes=n_classes,
            code=code,
            decoding=parts.header["decoding"],
            members=parts.members,
        )
