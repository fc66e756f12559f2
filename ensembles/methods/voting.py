"""Voting: different learners on the same rows, and the weighted mean of their predictions."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.methods.base import Classification, to_history
from ensembles.methods.shared.heterogeneous import HeterogeneousEnsemble
from ensembles.methods.shared.members import error_of, fit_member, record_round
from ensembles.model.base import Model
from ensembles.model.links import apply_link, log_odds_link, score_width
from ensembles.model.vote import Vote
from ensembles.model.vote_transforms import VoteTransform, transform_votes
from ensembles.run import Run


class Voting(HeterogeneousEnsemble):
    weights: Annotated[
        list[Annotated[float, Field(ge=1e-9, le=1e9)]] | None,
        Field(description="Each member's weight in the vote; null is equal weights."),
    ] = None

    def vote_transform(self) -> VoteTransform:
        return "value"

    def can_be_monotone(self) -> bool:
        return True

    def resolve(self, data: Data) -> Self:
        count = len(self.named_members(data))
        if self.weights is not None and len(self.weights) != count:
            raise ParameterError(
                f"weights has {len(self.weights)} values for {count} estimators; give one each."
            )
        return super().resolve(data)

    def vote_of(self, members: Sequence[Model], data: Data) -> Vote:
        """The vote of members that are already trained."""
        names = tuple(name for name, _ in self.named_members(data))
        votes = np.array(self.weights or [1] * len(names), np.float64)
        adds_log_odds = self.vote_transform() == "log_odds"
        return Vote(
            n_features=data.n_features,
            n_classes=data.n_classes,
            link=log_odds_link(data.n_classes) if adds_log_odds else "identity",
            base=np.zeros(score_width(data.n_classes)),
            factors=(votes.sum() if adds_log_odds else 1) / votes.cumsum(),
            members=tuple(members),
            member_votes=votes,
            vote_transform=self.vote_transform(),
            names=names,
        )

    def train(self, data: Data, run: Run) -> Vote:
        data = self.with_class_weights(data)
        methods = [method for _, method in self.named_members(data)]
        return self.assemble(run.map(fit_member, data, methods), data, run)

    def assemble(
        self, fitted_members: Iterable[tuple[Model, Floats]], data: Data, run: Run
    ) -> Vote:
        """The vote with its history, from each member and its predictions for `data`."""
        model = self.vote_of((), data)
        sums, rounds = np.zeros((len(model.base), data.n_rows)), []
        for index, (member, predictions) in enumerate(fitted_members):
            model.members += (member,)
            vote = model.votes[index]
            sums += vote * transform_votes(predictions, self.vote_transform()).T
            model.fitted = fitted = apply_link(
                sums, model.factors[index], model.link, data.n_classes
            )
            errors = {"error": error_of(predictions, data), "train_error": error_of(fitted, data)}
            rounds.append(record_round(run, (index + 1) / len(model.names), alpha=vote, **errors))
        model.history = to_history(rounds)
        return model


class VotingRegression(Voting):
    pass


class VotingClassification(Voting, Classification):
    voting: Annotated[
        Literal["soft", "hard", "log_odds"],
        Field(description="Average the members' probabilities, count votes, or add log-odds."),
    ] = "soft"

    def vote_transform(self) -> VoteTransform:
        return self.voting

    def needs_calibration(self) -> bool:
        return self.voting != "log_odds"
