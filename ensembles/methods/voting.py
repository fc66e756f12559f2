"""Voting: different learners on the same rows, and the weighted mean of what they say."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.methods.base import Classification, history_of
from ensembles.methods.members import error_of, learn, report
from ensembles.methods.panel import Panel
from ensembles.model.ballots import Ballot, cast
from ensembles.model.outputs import Link, linked
from ensembles.model.vote import Vote
from ensembles.run import Run


@dataclass(kw_only=True, repr=False, eq=False)
class VotingRegression(Panel):
    weights: Annotated[
        list[Annotated[float, Field(ge=1e-9, le=1e9)]] | None,
        Field(description="Each member's weight in the vote; null counts all alike."),
    ] = None

    def ballot(self) -> Ballot:
        return "value"

    def settle(self, data: Data) -> Self:
        count = len(self.named_members(data))
        if self.weights is not None and len(self.weights) != count:
            raise ParameterError(
                f"weights has {len(self.weights)} values for {count} estimators; give one each."
            )
        return super().settle(data)

    def train(self, data: Data, run: Run) -> Vote:
        data = self.weighted(data)
        names, methods = zip(*self.named_members(data), strict=True)
        votes = np.array(self.weights or [1] * len(names), np.float64)
        factors = 1 / votes.cumsum()
        link: Link = "probability" if data.n_classes else "identity"
        sums = np.zeros((data.n_classes if data.n_classes > 2 else 1, data.n_rows))
        members, rounds = [], []
        for index, (member, answers) in enumerate(run.map(learn, data, methods)):
            members.append(member)
            sums += votes[index] * cast(answers, self.ballot()).T
            so_far = linked(sums, factors[index], link, data.n_classes)
            errors = {"error": error_of(answers, data), "train_error": error_of(so_far, data)}
            rounds.append(report(run, len(members) / len(names), alpha=votes[index], **errors))
        return Vote(
            n_features=data.n_features,
            n_classes=data.n_classes,
            history=history_of(rounds),
            fitted=so_far,
            link=link,
            base=np.zeros(len(sums)),
            factors=factors,
            members=tuple(members),
            member_votes=votes,
            ballot=self.ballot(),
            names=names,
        )


@dataclass(kw_only=True, repr=False, eq=False)
class VotingClassification(VotingRegression, Classification):
    voting: Annotated[
        Literal["soft", "hard"],
        Field(description="Average the members' probabilities, or count their votes."),
    ] = "soft"

    def ballot(self) -> Ballot:
        return self.voting
