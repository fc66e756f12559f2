"""The attributes and methods that scikit-learn users expect of each family."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Bunch

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.estimators.base import Classifier, Estimator, Member
from ensembles.estimators.parameters import are_pairs
from ensembles.model.ensemble import Ensemble
from ensembles.model.stack import Stack
from ensembles.model.tree_ensemble import TreeEnsemble
from ensembles.model.vote import Vote


class Importances(Estimator):
    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gain of all splits. Only our own trees have it."""
        by_column = self._model_as(TreeEnsemble).importances
        return self._preprocessor.sum_by_feature(by_column)


class Boosted(Importances):
    @property
    def estimator_weights_(self) -> Floats:
        """Each round's alpha. Discrete AdaBoost's is half of scikit-learn's."""
        return self._series("alpha")

    @property
    def estimator_errors_(self) -> Floats:
        """AdaBoost's weighted error in each round."""
        return self._series("error")

    @property
    def train_score_(self) -> Floats:
        """Gradient boosting's training loss after each round."""
        return self._series("train_loss")

    def _series(self, name: str) -> Floats:
        if name not in self.history_:
            raise AttributeError(f"This {type(self).__name__} keeps no {name} for its rounds.")
        return self.history_[name]


class BoostedClasses(Classifier, Boosted):
    def decision_function(self, X: Any, rounds: int | None = None) -> Floats:
        """The log-odds of the second class, or for more classes a score each."""
        scores = self._model_as(Ensemble).scores
        return self._decisions(self._apply(lambda matrix: scores(matrix, rounds), X))

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        return map(self._decisions, self._stages(self._model_as(Ensemble).staged_scores, X))

    def _decisions(self, scores: Floats) -> Floats:
        """A model from the service may be calibrated, and its scores must give its labels."""
        probability_map = self._loaded and self._loaded.calibration.probability_map
        return _flat(probability_map.log_odds(scores) if probability_map else scores)


@dataclass(kw_only=True, repr=False, eq=False)
class Bagged(Importances):
    """`oob_score` keeps the out-of-bag predictions, which are NaN for a row never left out."""

    oob_score: bool = True

    def _finish(self, data: Data) -> None:
        super()._finish(data)
        for stale in ("oob_score_", "oob_decision_function_", "oob_prediction_"):
            self.__dict__.pop(stale, None)
        model = self._model_as(Ensemble)
        out_of_bag, model.out_of_bag = model.out_of_bag, None
        if out_of_bag is None or not self.oob_score:
            return
        error = model.history["validation_error"][-1]
        if data.n_classes:
            self.oob_decision_function_, self.oob_score_ = out_of_bag.predictions, float(1 - error)
        else:
            self.oob_prediction_ = out_of_bag.predictions[:, 0]
            is_out = ~np.isnan(self.oob_prediction_)
            self.oob_score_ = _r2(error, data.y[is_out], data.weight[is_out])


class NamedMembers(Estimator):
    """Members are read and set by name: `forest__max_depth=3`, or `forest="drop"`."""

    estimators: Any

    @property
    def named_estimators_(self) -> dict[str, Member]:
        names = self._model.names if isinstance(self._model, Vote | Stack) else ()
        members: dict[str, Member] = Bunch(**dict(zip(names, self.estimators_, strict=True)))
        return members

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        found: dict[str, Any] = super().get_params(deep)
        for name, member in self._pairs() if deep else ():
            inner = member.get_params() if hasattr(member, "get_params") else {}
            found = {name: member} | {f"{name}__{key}": inner[key] for key in inner} | found
        return found

    def set_params(self, **given: Any) -> Self:
        self.estimators = given.pop("estimators", self.estimators)
        if any(name in given for name, _ in self._pairs()):
            self.estimators = [(name, given.pop(name, member)) for name, member in self._pairs()]
        super().set_params(**given)
        return self

    def _pairs(self) -> list[Any]:
        """The members, or none where they are malformed, which only `fit` may complain of."""
        return self.estimators if are_pairs(self.estimators) else []


def _flat(scores: Floats) -> Floats:
    return scores[:, 0] if scores.shape[1] == 1 else scores


def _r2(rmse: float, y: Floats, weight: Floats) -> float:
    if not len(y):
        return np.nan
    offsets = y - y[0]
    offsets -= np.average(offsets, weights=weight)
    variance = np.average(np.square(offsets, out=offsets), weights=weight)
    return float(1 - rmse**2 / variance) if variance else float(np.isclose(rmse, 0))
