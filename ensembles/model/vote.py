"""A voting ensemble: different learners, each with a name and a weight."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ensembles.arrays import Floats
from ensembles.model.checks import take_names
from ensembles.model.committee import Committee
from ensembles.parts import Parts


@dataclass(kw_only=True, eq=False)
class Vote(Committee):
    kind = "vote"

    names: tuple[str, ...] = ()

    def each_member(self, X: Floats, first: int = 0) -> Iterator[Floats]:
        return (member.predict(X) for member in self.members[first:])

    def parts(self) -> Parts:
        header, arrays, members = super().parts()
        return Parts(header | {"names": list(self.names)}, arrays, members)

    @classmethod
    def from_parts(cls, parts: Parts, n_features: int, n_classes: int) -> Self:
        model = super().from_parts(parts, n_features, n_classes)
        model.names = take_names(parts, model.n_rounds)
        return model
