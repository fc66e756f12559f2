"""One decision tree (Breiman et al. 1984), mostly as a member of other methods."""

import numpy as np

from ensembles.data import Data
from ensembles.methods.base import to_history
from ensembles.methods.shared.base_learners import TreeLearner
from ensembles.methods.shared.tree_method import ClassificationTreeMethod, SingleTree
from ensembles.model.base import Model
from ensembles.run import Run


class DecisionTree(SingleTree):
    def train(self, data: Data, run: Run) -> Model:
        data = self.with_class_weights(data)
        learner = TreeLearner(
            data, "soft" if data.n_classes else "value", run, self.tree_params(data)
        )
        with learner.threads():
            member, outputs = learner.fit(data.weight, self.seeds(1)[0], sampled=False)
        error = outputs.error(data, data.weight, threshold=0.5)
        entries = {"error": error, "alpha": 1.0, "train_error": error}
        run.finish_round(entries, 1.0)
        return learner.assemble(
            [member],
            np.ones(1),
            link="identity",
            base=np.zeros(outputs.values.shape[1]),
            factors=np.ones(1),
            history=to_history([entries]),
        )


class TreeRegression(DecisionTree):
    pass


class TreeClassification(ClassificationTreeMethod, DecisionTree):
    pass
