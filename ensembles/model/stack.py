"""Members whose answers are the columns of a final model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ensembles.arrays import Floats
from ensembles.model.base import Model
from ensembles.model.checks import require_members, take_names
from ensembles.model.links import score_width
from ensembles.parts import Parts, require

# Added to probabilities before their logarithm, as a forest's are often exactly 0.
SMOOTHING = 1e-2


class FinalInputs(NamedTuple):
    """The final model's columns: a block for each member, and then any passed through."""

    n_members: int
    n_classes: int
    n_passed: int

    @property
    def block(self) -> int:
        return score_width(self.n_classes)

    @property
    def width(self) -> int:
        return self.n_members * self.block + self.n_passed

    def of(self, X: Floats, answers: Sequence[Floats]) -> Floats:
        """The matrix for the answers of the first members; the later ones' blocks stay 0."""
        matrix = np.zeros((len(X), self.width))
        for index, answer in enumerate(answers):
            matrix[:, index * self.block : (index + 1) * self.block] = self._scores(answer)
        matrix[:, self.width - self.n_passed :] = X[:, : self.n_passed]
        return matrix

    def _scores(self, answer: Floats) -> Floats:
        """Probabilities go in as logarithms, the scale on which a linear final model adds."""
        if not self.n_classes:
            return answer
        logs = np.log(answer + SMOOTHING)
        return np.diff(logs) if self.n_classes == 2 else logs


@dataclass(kw_only=True, eq=False)
class Stack(Model):
    """A round is one member. Each round has a final model of its own, over the members so far."""

    kind = "stack"

    names: tuple[str, ...]
    members: tuple[Model, ...]
    finals: tuple[Model, ...]
    inputs: FinalInputs

    @property
    def n_rounds(self) -> int:
        return len(self.members)

    def predict(self, X: Floats, rounds: int | None = None, n_threads: int = 1) -> Floats:
        used = self._count(rounds)
        answers = [member.predict(X, None, n_threads) for member in self.members[:used]]
        return self.combine(X, answers, n_threads)

    def predict_member(self, X: Floats, index: int) -> Floats:
        return self.members[index].predict(X)

    def staged(self, X: Floats) -> Iterator[Floats]:
        answers = []
        for member in self.members:
            answers.append(member.predict(X))
            yield self.combine(X, answers)

    def combine(self, X: Floats, answers: Sequence[Floats], n_threads: int = 1) -> Floats:
        """What the stack makes of the answers of its first members."""
        return self.finals[len(answers) - 1].predict(self.inputs.of(X, answers), None, n_threads)

    def parts(self) -> Parts:
        header = {"names": list(self.names), "passthrough": self.inputs.n_passed > 0}
        return Parts(header, {}, self.members + self.finals)

    @classmethod
    def from_parts(cls, parts: Parts, n_features: int, n_classes: int) -> Self:
        count, odd = divmod(len(parts.members), 2)
        require(not odd, "a member has no final model")
        inputs = FinalInputs(count, n_classes, n_features if parts.header.get("passthrough") else 0)
        require_members(parts.members[:count], n_features, n_classes)
        require_members(parts.members[count:], inputs.width, n_classes)
        return cls(
            n_features=n_features,
            n_classes=n_classes,
            names=take_names(parts, count),
            members=parts.members[:count],
            finals=parts.members[count:],
            inputs=inputs,
        )
