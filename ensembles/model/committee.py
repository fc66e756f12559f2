"""An ensemble whose members are whole models: AdaBoost or bagging over other learners."""

from dataclasses import dataclass
from typing import NamedTuple, Self, get_args

import numpy as np

from ensembles.arrays import Floats
from ensembles.model.base import Model
from ensembles.model.checks import require_members
from ensembles.model.ensemble import Ensemble
from ensembles.model.vote_transforms import VoteTransform, transform_votes
from ensembles.parts import Parts, require, take


class _Block(NamedTuple):
    n_rows: int
    X: Floats


@dataclass(kw_only=True, eq=False)
class Committee(Ensemble):
    kind = "committee"

    members: tuple[Model, ...]
    member_votes: Floats
    vote_transform: VoteTransform

    @property
    def votes(self) -> Floats:
        return self.member_votes

    def _prepare(self, X: Floats) -> _Block:
        return _Block(len(X), X)

    def _add(self, block: _Block, first: int, last: int, votes: Floats, sums: Floats) -> None:
        for index in range(first, last):
            terms = transform_votes(self.members[index].predict(block.X), self.vote_transform).T
            output = (index - first) * len(terms) % len(sums)
            sums[output : output + len(terms)] += votes[index] * terms

    def parts(self) -> Parts:
        header, arrays, _ = super().parts()
        return Parts(
            {**header, "vote_transform": self.vote_transform},
            {**arrays, "votes": self.votes},
            self.members,
        )

    @classmethod
    def from_parts(cls, parts: Parts, n_features: int, n_classes: int) -> Self:
        fields = cls._fields_from(parts, n_features, n_classes)
        votes = take(parts, "votes", np.float64, len(fields["factors"]))
        require(len(parts.members) == len(votes), "members are absent")
        require_members(parts.members, n_features, n_classes)
        require(
            parts.header.get("vote_transform") in get_args(VoteTransform),
            "the vote transform is unknown",
        )
        return cls(
            **fields,
            members=parts.members,
            member_votes=votes,
            vote_transform=parts.header["vote_transform"],
        )
