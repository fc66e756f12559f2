"""What AdaBoost for classes and for regression share: members fitted to reweighted rows."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.methods.base import NEstimators
from ensembles.methods.shared.base_learners import FittedMember, new_learner
from ensembles.methods.shared.boosting import Booster, Boosting, LearningRate
from ensembles.methods.shared.training_scores import MemberOutputs
from ensembles.methods.shared.tree_method import Count, TreeOrEstimatorMethod
from ensembles.model.ensemble import Ensemble
from ensembles.model.vote_transforms import VoteTransform
from ensembles.run import Run

_MAX_DRAWS = 25  # per round, when resampled members keep failing
MIN_WEIGHT = 1e-300  # so that no weight underflows to 0
_ROUNDING = 1e-10


@dataclass(kw_only=True, repr=False, eq=False)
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

    def is_good_enough(self, entries: dict[str, float]) -> bool:
        return self.target_error is not None and entries["train_error"] <= self.target_error + 1e-12


class Attempt(NamedTuple):
    member: FittedMember
    outputs: MemberOutputs
    error: float
    was_reset: bool  # the weights went back to their start before this member
    is_useful: bool


class ReweightingBooster(Booster):
    def __init__(
        self, method: AdaBoost, data: Data, run: Run, vote_transform: VoteTransform
    ) -> None:
        self.data, self._resamples = data, method.sampling == "resample"
        self.learner = new_learner(data, vote_transform, run, method.learner(data))
        self.members: list[FittedMember] = []
        self.votes: list[float] = []
        self.weight = data.weight / data.weight.sum()

    def threads(self) -> AbstractContextManager[None]:
        return self.learner.threads()

    @abstractmethod
    def error_of(self, outputs: MemberOutputs) -> float: ...

    @abstractmethod
    def reset(self) -> None:
        """Put the weights back to their start."""

    def try_member(self, seed: int, chance: float) -> Attempt:
        """Fit a member. A resampled one no better than chance resets the weights and redraws."""
        for draw in range(_MAX_DRAWS if self._resamples else 1):
            if draw:
                self.reset()
            weight = self.weight
            if self._resamples:
                random = np.random.default_rng([seed, draw])
                weight = random.multinomial(
                    len(weight), weight * ((1 - _ROUNDING) / weight.sum())
                ).astype(float)
            member, outputs = self.learner.fit(weight, seed, sampled=self._resamples)
            error = self.error_of(outputs)
            if is_useful := error < chance - _ROUNDING:
                break
        return Attempt(member, outputs, error, draw > 0, is_useful)


def weights_from_logs(logs: Floats) -> Floats:
    """Weights that sum to 1."""
    weight: Floats = np.maximum(np.exp(logs - logs.max()), MIN_WEIGHT)
    weight /= weight.sum()
    return weight


def last_reset(model: Ensemble, rounds: int) -> int:
    """How many rounds came before the reset that the weights after `rounds` stem from."""
    resets = np.flatnonzero(model.history.get("reset", np.zeros(0))[: rounds + 1])
    return int(resets.max(initial=0))
