"""The rounds of gradient boosting: a tree per output on the gradients, then a step per leaf."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.methods.shared.base_learners import FittedMember, TreeLearner
from ensembles.methods.shared.boosting import Booster
from ensembles.methods.shared.losses import Loss, RobustLoss
from ensembles.model.ensemble import Ensemble
from ensembles.model.links import apply_link
from ensembles.run import Run
from ensembles.threads import ThreadPool
from ensembles.trees.grower import EVERY_ROW
from ensembles.trees.params import TreeParams
from ensembles.trees.sampling import draw_subsample


class NewtonBooster(Booster):
    def __init__(
        self,
        data: Data,
        run: Run,
        tree_params: TreeParams,
        loss: Loss,
        rate: float,
        subsample: float = 1,
    ) -> None:
        self.data, self.loss, self.rate = data, loss, float(rate)
        self._subsample = subsample
        tree_params = replace(tree_params, largest_step=loss.largest_step)
        # Many classes give each thread trees of its own; otherwise threads share each tree.
        n_learners = 1 if data.is_tiny else min(run.n_threads, loss.width)
        self._learners = [TreeLearner(data, "value", run, tree_params) for _ in range(n_learners)]
        self._pool = ThreadPool(n_learners)
        self._members: list[FittedMember] = []
        self.factors: list[float] = []
        self._base = loss.initial_scores()
        self.scores = self._base_scores(data)
        self._validation: tuple[Loss, Floats] | None = None
        loss.evaluate(self.scores)

    def _base_scores(self, data: Data) -> Floats:
        return self._base[:, None].repeat(data.n_rows, axis=1)

    @contextmanager
    def threads(self) -> Iterator[None]:
        with self._pool if self.loss.width > 1 else self._learners[0].threads():
            yield
        self.loss.release()

    def add_round(self, seed: int) -> dict[str, float]:
        is_sampled = self._subsample < 1
        sample = (
            draw_subsample(self.data.n_rows, self._subsample, seed) if is_sampled else EVERY_ROW
        )
        members: list[FittedMember] = [FittedMember(None)] * self.loss.width
        outputs = iter(range(self.loss.width))  # shared, so a free thread takes the next class
        self._pool.for_each(
            lambda learner: self._add_trees(learner, outputs, sample, seed, members), self._learners
        )
        self._members += members
        self.factors.append(1.0)
        error, loss = self.loss.error_and_loss(self.scores, self._pool)
        return {"alpha": self.rate, "train_error": error, "train_loss": loss}

    def _add_trees(
        self,
        learner: TreeLearner,
        outputs: Iterator[int],
        sample: Floats,
        seed: int,
        members: list[FittedMember],
    ) -> None:
        for output in outputs:
            derivatives = self.loss.by_output[output]
            grown = learner.grower.grow_newton(derivatives, sample, seed - (output << 40))
            members[output], steps = learner.finish(grown, self._robust_leaf_values(learner))
            steps.add_to(self.scores[output : output + 1], self.rate)
            if step := self.loss.balancing_step(self.scores[output]):
                members[output].model.values[:] += step / self.rate
                self.scores[output] += step

    def _robust_leaf_values(self, learner: TreeLearner) -> Floats | None:
        loss = self.loss
        if not isinstance(loss, RobustLoss):
            return None
        residuals, leaves = loss.y - self.scores[0], learner.grower.leaf_rows()
        return np.array([[loss.leaf_value(residuals[rows], loss.weight[rows])] for rows in leaves])

    def score_validation(self, validation: Data) -> tuple[float, float]:
        if self._validation is None:
            self._validation = self.loss.for_rows(validation), self._base_scores(validation)
        loss, scores = self._validation
        for output, member in enumerate(self._members[-loss.width :]):
            steps = self._learners[0].outputs_for(member, validation)
            steps.add_to(scores[output : output + 1], self.rate)
        return loss.error_and_loss(scores * self.factors[-1], self._pool)

    def model(self, n_rounds: int) -> Ensemble:
        members, link = self._members[: n_rounds * self.loss.width], self.loss.link
        fitted = apply_link(self.scores, self.factors[-1], link, self.data.n_classes)
        if self.data.exposure is not None:
            fitted *= self.data.exposure[:, None]
        return self._learners[0].assemble(
            members,
            np.full(len(members), self.rate),
            link=link,
            aggregation="sum",
            exposure_column=self.data.exposure_column,
            base=self._base,
            factors=np.array(self.factors[:n_rounds]),
            fitted=fitted if len(members) == len(self._members) else None,
        )
