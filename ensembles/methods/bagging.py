"""Bagging (Breiman 1996): each member learns from its own sample, and all votes are equal."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from ensembles.arrays import ALL, Array, Floats, Rows
from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.methods.base import NEstimators, to_history
from ensembles.methods.shared.base_learners import BaseLearner, FittedMember, new_learner
from ensembles.methods.shared.out_of_bag import OutOfBagScores
from ensembles.methods.shared.thinning import Thinning, thinning_threshold
from ensembles.methods.shared.training_scores import MemberOutputs
from ensembles.methods.shared.tree_method import (
    ClassificationTreeMethod,
    Count,
    Share,
    TreeMethod,
    TreeOrEstimatorMethod,
    require_defaults,
)
from ensembles.model.base import Model
from ensembles.model.vote_transforms import VoteTransform
from ensembles.run import Run
from ensembles.trees.params import TreeParams
from ensembles.trees.sampling import bootstrap

# Members go to a thread or a worker in batches, to spread the overhead of each task.
_ROWS_PER_BATCH = 3_000_000
_MIN_BATCHES = 10


class BaseBagging(TreeMethod):
    """What bagging and the random forest have in common."""

    n_estimators: NEstimators = 100
    bootstrap: Annotated[
        bool, Field(description="Draw each member's rows with replacement, or give it all rows.")
    ] = True
    max_samples: Annotated[
        Count | Share | None,
        Field(description="Rows drawn per member: a count or a share; null is the table's size."),
    ] = None

    def resolve(self, data: Data) -> Self:
        if not self.bootstrap:
            require_defaults(self, ["max_samples"], "bootstrap false")
        if isinstance(self.max_samples, int) and self.max_samples > data.n_rows:
            raise ParameterError(
                f"max_samples is {self.max_samples}, but there are {data.n_rows} rows; lower it."
            )
        return super().resolve(data)

    def tree_params(self, data: Data) -> TreeParams:
        # Splits of small nodes often tie. Always taking the first would correlate the trees.
        return replace(super().tree_params(data), shuffle=self.bootstrap)

    def vote_transform(self) -> VoteTransform:
        return "value"

    def train(self, data: Data, run: Run) -> Model:
        data = self.with_class_weights(data)
        learner = new_learner(data, self.vote_transform(), run, self.learner(data))
        votes, members, rounds = OutOfBagScores(data, self.n_estimators), [], []
        threshold = thinning_threshold(data) if self.bootstrap else None
        # Recorded with each round, so that its row weights can be replayed.
        recorded = {} if threshold is None else {"thinning_threshold": threshold}
        shared = _Shared(self, data, threshold)
        batch_run = replace(run, n_threads=1) if data.is_tiny else run
        for batch in batch_run.map(_fit_batch, shared, self._batches(data, run.n_threads)):
            for member, outputs, times_drawn in batch:
                members.append(member)
                rounds.append(votes.count(outputs, times_drawn) | recorded)
                run.finish_round(rounds[-1], len(rounds) / self.n_estimators)
        return learner.assemble(
            members,
            np.ones(len(members)),
            link="identity",
            base=np.zeros(votes.width),
            factors=1 / np.arange(1, len(members) + 1),
            history=to_history(rounds),
            fitted=votes.fitted(),
            out_of_bag=votes.out_of_bag() if self.bootstrap else None,
        )

    def row_weights(self, model: Model, data: Data, rounds: int, rows: Rows = ALL) -> Floats:
        data, thresholds = self.with_class_weights(data), model.history.get("thinning_threshold")
        thinning = None if thresholds is None else Thinning.at(thresholds[0], data)
        _, weight = self.sample(data, self.seeds(rounds + 1)[-1], thinning)
        shares: Floats = weight[rows] / weight.sum()
        return shares

    def sample(self, data: Data, seed: int, thinning: Thinning | None) -> tuple[Array, Floats]:
        """How often a member draws each row, and the row's weight times that."""
        if not self.bootstrap:
            return np.ones(data.n_rows, np.uint8), data.weight
        size = self.max_samples or 1.0
        n_draws = size if isinstance(size, int) else max(1, round(size * data.n_rows))
        if thinning is None:
            return self.draw_rows(data.weight, n_draws, seed)
        n_draws = min(round(n_draws / thinning.share_kept), data.n_rows)
        times_drawn, weight = self.draw_rows(data.weight, n_draws, seed)
        return times_drawn, thinning.apply(weight, seed)

    def draw_rows(self, weight: Floats, n_draws: int, seed: int) -> tuple[Array, Floats]:
        """`sample` before any thinning."""
        return bootstrap(weight, n_draws, seed)

    def _batches(self, data: Data, n_threads: int) -> list[list[int]]:
        """The last batches are the smallest, so that all threads end together."""
        seeds, batches, start = self.seeds(self.n_estimators), [], 0
        largest = min(_ROWS_PER_BATCH // data.n_rows, len(seeds) // _MIN_BATCHES)
        while start < len(seeds):
            size = max(1, min(largest, (len(seeds) - start) // (n_threads + 2)))
            batches.append(seeds[start : start + size])
            start += size
        return batches


class _MemberResult(NamedTuple):
    member: FittedMember
    outputs: MemberOutputs
    times_drawn: Array

    def __reduce__(self) -> tuple[Any, ...]:
        """The rows' indices are most of what a cluster sends, and seldom need four bytes."""
        index = self.outputs.value_index.astype(np.min_scalar_type(len(self.outputs.values)))
        return _widened, (self.member, self.outputs._replace(value_index=index), self.times_drawn)


def _widened(member: FittedMember, outputs: MemberOutputs, times_drawn: Array) -> _MemberResult:
    index = outputs.value_index.astype(np.uint32)
    return _MemberResult(member, outputs._replace(value_index=index), times_drawn)


class _Shared:
    """What the batches of one training share. Each thread reuses one learner and its buffers."""

    def __init__(self, method: BaseBagging, data: Data, threshold: float | None) -> None:
        self.method, self.data, self.threshold = method, data, threshold
        self.thinning = None if threshold is None else Thinning.at(threshold, data)
        self.per_thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shared, (self.method, self.data, self.threshold)


def _fit_batch(shared: _Shared, seeds: Sequence[int], run: Run) -> list[_MemberResult]:
    method, data = shared.method, shared.data
    if not hasattr(shared.per_thread, "learner"):
        shared.per_thread.learner = new_learner(
            data, method.vote_transform(), run, method.learner(data)
        )
    learner: BaseLearner = shared.per_thread.learner
    fitted = []
    for seed in seeds:
        run.checkpoint()
        times_drawn, weight = method.sample(data, seed, shared.thinning)
        fitted.append(
            _MemberResult(*learner.fit(weight, seed, sampled=method.bootstrap), times_drawn)
        )
    return fitted


class BaggedClassification(ClassificationTreeMethod, BaseBagging):
    voting: Annotated[
        Literal["soft", "hard"],
        Field(description="Average the members' probabilities, or count their votes."),
    ] = "soft"

    def vote_transform(self) -> VoteTransform:
        return self.voting


class BaggingClassification(BaggedClassification, TreeOrEstimatorMethod):
    pass


class BaggingRegression(BaseBagging, TreeOrEstimatorMethod):
    pass
