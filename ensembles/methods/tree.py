"""One decision tree (Breiman et al. 1984), mostly as a member of other methods."""

from dataclasses import dataclass

import numpy as np

from ensembles.data import Data
from ensembles.methods.base import history_of
from ensembles.methods.learners import TreeLearner
from ensembles.methods.tree_shape import ClassTreeShape, SingleTree
from ensembles.model.base import Model
from ensembles.run import Run


@dataclass(kw_only=True, repr=False, eq=False)
class TreeRegression(SingleTree):
    def train(self, data: Data, run: Run) -> Model:
        data = self.weighted(data)
        learner = TreeLearner(data, "soft" if data.n_classes else "value", run, self.rules(data))
        with learner.threads():
            member, answers = learner.fit(data.weight, self.seeds(1)[0], sampled=False)
        error = answers.error(data, data.weight, cut=0.5)
        entries = {"error": error, "alpha": 1.0, "train_error": error}
        run.finish_round(entries, 1.0)
        return learner.assemble(
            [member],
            np.ones(1),
            link="identity",
            base=np.zeros(answers.values.shape[1]),
            factors=np.ones(1),
            history=history_of([entries]),
        )


@dataclass(kw_only=True, repr=False, eq=False)
class TreeClassification(ClassTreeShape, TreeRegression):
    pass
