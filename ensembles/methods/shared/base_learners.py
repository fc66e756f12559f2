"""One interface to the base learner of each round: the tree grower, or any other method."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.methods.base import Method
from ensembles.methods.shared.members import drop_training_outputs
from ensembles.methods.shared.training_scores import MemberOutputs
from ensembles.model.committee import Committee
from ensembles.model.ensemble import Ensemble
from ensembles.model.joining import join_trees
from ensembles.model.split_rules import raw_values
from ensembles.model.tree_ensemble import TreeEnsemble
from ensembles.model.vote_transforms import VoteTransform, transform_votes
from ensembles.run import Run
from ensembles.trees.grower import EVERY_ROW, Grower, GrownTree
from ensembles.trees.growing.routing import Router
from ensembles.trees.params import TreeParams


class FittedMember(NamedTuple):
    model: Any  # a tree or a model
    importances: Floats | None = None


class BaseLearner(ABC):
    def __init__(self, data: Data, vote_transform: VoteTransform, run: Run) -> None:
        self.data, self.vote_transform, self.run = data, vote_transform, run

    def threads(self) -> AbstractContextManager[None]:
        """Keep the run's threads alive while members are fitted one after another."""
        return nullcontext()

    @abstractmethod
    def fit(
        self, weight: Floats, seed: int, *, sampled: bool
    ) -> tuple[FittedMember, MemberOutputs]:
        """A member, and its outputs for all rows. If `sampled`, rows of weight 0 are left out."""

    @abstractmethod
    def outputs_for(self, member: FittedMember, other: Data) -> MemberOutputs:
        """The member's outputs for other rows taken from the same table."""

    @abstractmethod
    def assemble(self, members: Sequence[FittedMember], votes: Floats, **fields: Any) -> Ensemble:
        """The model of these members. `fields` are those of `Ensemble`."""


class TreeLearner(BaseLearner):
    def __init__(
        self, data: Data, vote_transform: VoteTransform, run: Run, tree_params: TreeParams
    ) -> None:
        super().__init__(data, vote_transform, run)
        # Only trees deeper than a stump need the column-major copy of the bins.
        self._bins = data.matrix.bins(
            run.n_threads,
            by_column=tree_params.max_depth != 1,
            by_row=tree_params.uses_small_nodes(data.n_features),
        )
        self._tree_params = tree_params
        self._routed: tuple[Data, Router] | None = None
        # Pure leaves, which are most of a full tree's, share their class's row of values.
        n_classes = 0 if vote_transform == "value" else data.n_classes
        self._pure_leaves = (
            transform_votes(np.eye(n_classes), vote_transform) if n_classes else np.empty((0, 1))
        )
        self._n_one_hot = n_classes if n_classes > 2 and vote_transform != "log_odds" else 0
        X = data.X if tree_params.n_combined else None
        self.grower = Grower(self._bins, tree_params, n_classes, X, data.matrix.bundles)

    @contextmanager
    def threads(self) -> Iterator[None]:
        with self.grower.threads(self.run.n_threads):
            yield
        del self.grower  # frees its buffers before the model is assembled

    def fit(
        self, weight: Floats, seed: int, *, sampled: bool
    ) -> tuple[FittedMember, MemberOutputs]:
        sample = weight if sampled else EVERY_ROW
        if not len(self._pure_leaves):
            return self.finish(self.grower.grow_means(self.data.target, weight, sample, seed))
        is_hard = self.vote_transform in ("hard", "sign")
        grown = self.grower.grow_classes(self.data.y, weight, sample, seed, hard=is_hard)
        shares = grown.tree.values
        return self.finish(
            grown,
            transform_votes(shares, self.vote_transform) if len(shares) else self._pure_leaves[:0],
        )

    def finish(
        self, grown: GrownTree, values: Floats | None = None
    ) -> tuple[FittedMember, MemberOutputs]:
        """The member and its outputs. `values`, if given, replace the tree's leaf values."""
        tree = grown.tree if values is None else grown.tree._replace(values=values)
        if values is not None and self.vote_transform == "value":
            tree = self.grower.constrain(tree)
        member = FittedMember(tree, grown.importances)
        return member, self._outputs(member, grown.leaf_index)

    def outputs_for(self, member: FittedMember, other: Data) -> MemberOutputs:
        if self._routed is None or self._routed[0] is not other:
            raw = raw_values(other.X if self._tree_params.n_combined else None)
            self._routed = other, Router(other.matrix.bins().codes, raw)
        return self._outputs(member, self._routed[1].leaf_index(member.model))

    def _outputs(self, member: FittedMember, index: Array) -> MemberOutputs:
        values, shared = member.model.values, self._pure_leaves
        if len(shared):
            values = np.concatenate([shared, values]) if len(values) else shared
        return MemberOutputs(values, index, self._n_one_hot)

    def assemble(self, members: Sequence[FittedMember], votes: Floats, **fields: Any) -> Ensemble:
        gains = np.array([member.importances for member in members])
        if self.vote_transform != "value" or fields.get("aggregation") == "median":
            gains = _shares(gains)  # these trees' gains are not in the units of one loss
        return TreeEnsemble(
            n_features=self.data.n_features,
            n_classes=self.data.n_classes,
            trees=join_trees(
                [member.model for member in members], votes, self._pure_leaves, self._bins.binning
            ),
            importances=_shares((gains * votes[:, None]).sum(axis=0)),
            **fields,
        )


class MethodLearner(BaseLearner):
    def __init__(self, data: Data, vote_transform: VoteTransform, run: Run, method: Method) -> None:
        super().__init__(data, vote_transform, Run(run.n_threads, checkpoint=run.checkpoint))
        self._method = method

    def fit(
        self, weight: Floats, seed: int, *, sampled: bool
    ) -> tuple[FittedMember, MemberOutputs]:
        data = self.data.with_weights(weight)
        own = data.take(np.flatnonzero(weight)) if sampled else data
        model = replace(self._method, random_state=seed).train(own, self.run)
        member = FittedMember(drop_training_outputs(model))
        return member, self.outputs_for(member, self.data)

    def outputs_for(self, member: FittedMember, other: Data) -> MemberOutputs:
        predictions = member.model.predict(other.X, n_threads=self.run.n_threads)
        values = np.ascontiguousarray(transform_votes(predictions, self.vote_transform))
        return MemberOutputs(values, np.arange(other.n_rows, dtype=np.uint32))

    def assemble(self, members: Sequence[FittedMember], votes: Floats, **fields: Any) -> Ensemble:
        return Committee(
            n_features=self.data.n_features,
            n_classes=self.data.n_classes,
            members=tuple(member.model for member in members),
            member_votes=votes,
            vote_transform=self.vote_transform,
            **fields,
        )


def new_learner(
    data: Data, vote_transform: VoteTransform, run: Run, kind: TreeParams | Method
) -> BaseLearner:
    if isinstance(kind, TreeParams):
        return TreeLearner(data, vote_transform, run, kind)
    return MethodLearner(data, vote_transform, run, kind)


def _shares(gains: Floats) -> Floats:
    totals = gains.sum(axis=-1, keepdims=True)
    shares: Floats = np.divide(gains, totals, out=np.zeros_like(gains), where=totals > 0)
    return shares
