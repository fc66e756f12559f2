"""What AdaBoost for classes and for regression share: members fitted to reweighted rows."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from ensembles.data import Data
from ensembles.methods.base import NEstimators
from ensembles.methods.shared.adaboost_weights import RowWeights
from ensembles.methods.shared.base_learners import FittedMember, new_learner
from ensembles.methods.shared.boosting import Booster, Boosting, LearningRate
from ensembles.methods.shared.training_scores import MemberOutputs
from ensembles.methods.shared.tree_method import Count, TreeOrEstimatorMethod
from ensembles.model.ensemble import Ensemble
from ensembles.model.vote_transforms import VoteTransform
from ensembles.run import Run

_MAX_ATTEMPTS = 25
ROUNDING = 1e-10


class AdaBoost(Boosting, TreeOrEstimatorMethod):
    n_estimators: NEstimators = 200
    learning_rate: LearningRate = 1.0
    max_depth: Annotated[
        Count | Literal["auto"] | None,
        Field(
            description="The maximum depth of a tree; null is no limit, and auto is stumps "
            "for two classes and deeper trees for more classes and for regression."
        ),
    ] = "auto"  # type: ignore[assignment]
    sampling: Annotated[
        Literal["reweight", "resample"],
        Field(description="The learner sees the weights, or a sample drawn by them."),
    ] = "reweight"
    target_error: Annotated[
        Annotated[float, Field(ge=0)] | None,
        Field(description="Stop once the training error is this low."),
    ] = None

    @abstractmethod
    def default_depth(self, data: Data) -> int: ...

    def resolve(self, data: Data) -> Self:
        if self.max_depth == "auto" and self.estimator is None:
            depth = None if self.max_leaf_nodes else self.default_depth(data)
            return replace(self, max_depth=depth).resolve(data)
        return super().resolve(data)

    def reaches_target(self, train_error: float) -> bool:
        return self.target_error is not None and train_error <= self.target_error + 1e-12


class ReweightingBooster(Booster):
    def __init__(
        self, method: AdaBoost, data: Data, run: Run, vote_transform: VoteTransform
    ) -> None:
        self.data, self._resamples = data, method.sampling == "resample"
        self.learner = new_learner(data, vote_transform, run, method.learner(data))
        self.members: list[FittedMember] = []
        self.votes: list[float] = []

    def threads(self) -> AbstractContextManager[None]:
        return self.learner.threads()

    def attempts(self, weights: RowWeights) -> Iterator[int]:
        """A round's attempts to beat chance. Only resampling retries, from the initial weights."""
        yield 0
        for attempt in range(1, _MAX_ATTEMPTS if self._resamples else 1):
            weights.reset()
            yield attempt

    def fit_member(
        self, weights: RowWeights, seed: int, attempt: int
    ) -> tuple[FittedMember, MemberOutputs]:
        if not self._resamples:
            return self.learner.fit(weights.values, seed, sampled=False)
        probabilities = weights.values * ((1 - ROUNDING) / weights.values.sum())
        counts = np.random.default_rng([seed, attempt]).multinomial(self.data.n_rows, probabilities)
        return self.learner.fit(counts.astype(float), seed, sampled=True)

    def add_member(self, member: FittedMember, vote: float) -> None:
        self.members.append(member)
        self.votes.append(vote)


def last_reset(model: Ensemble, rounds: int) -> int:
    """How many rounds came before the reset that the weights after `rounds` stem from."""
    resets = np.flatnonzero(model.history.get("reset", np.zeros(0))[: rounds + 1])
    return int(resets.max(initial=0))
