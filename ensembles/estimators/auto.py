"""The algorithm `auto` as estimators. Unlike the others, they validate and calibrate."""

from dataclasses import dataclass
from typing import Any

from ensembles.data import Data
from ensembles.estimators.base import Classifier, Estimator, Regressor
from ensembles.estimators.inputs import Inputs
from ensembles.estimators.parameters import plain
from ensembles.evaluation.auto.params import AutoParams
from ensembles.evaluation.extending import as_new_rows
from ensembles.evaluation.training import train
from ensembles.methods.shared.members import drop_training_outputs
from ensembles.model.pipeline import Pipeline
from ensembles.run import Run

_DEFAULTS = AutoParams()


@dataclass(kw_only=True, repr=False, eq=False)
class Auto(Estimator):
    """After `fit`, `algorithm_` and `params_` describe the winner, and `leaderboard_` all trials.

    `metrics_` and `metric_intervals_` estimate its quality on new rows.
    """

    time_budget: float = _DEFAULTS.time_budget
    max_model_bytes: int = _DEFAULTS.max_model_bytes
    max_row_seconds: float = _DEFAULTS.max_row_seconds
    random_state: Any = _DEFAULTS.random_state
    monotonic_cst: Any = None
    target_statistics: bool | None = None
    derived_features: list[str] | None = None

    def _train(self, data: Data, inputs: Inputs, classes: list[Any]) -> Data:
        given = {
            name: plain(value)
            for name, value in vars(self).items()
            if name in AutoParams.model_fields
        }
        if self.monotonic_cst is not None:
            given["monotonic_cst"] = inputs.directions(given["monotonic_cst"])
        positive = inputs.preprocessor.schema.positive_index or 0
        labels = inputs.preprocessor.schema.classes
        trained = train("auto", given, data, "auto", Run(self._n_threads()), labels, positive)
        inputs.add(trained.added)
        inputs.warnings += trained.warnings
        self.model_, self.method_, self._calibration = (
            trained.model,
            trained.method,
            trained.calibration,
        )
        self.algorithm_, self.params_ = trained.algorithm, trained.params
        self.metrics_, self.metric_intervals_ = trained.metrics, trained.metric_intervals
        self.leaderboard_ = trained.leaderboard
        return as_new_rows(data, trained.added)

    def _finish(self, data: Data) -> None:
        drop_training_outputs(self.model_)
        self._loaded = Pipeline(self._preprocessor, self.model_, self._calibration)
        self._conformal = self._calibration.conformal

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = True  # the clock decides how many trials there are
        return tags


@dataclass(kw_only=True, repr=False, eq=False)
class AutoClassifier(Classifier, Auto):
    """The best classifier, or blend of them, that `time_budget` seconds can find."""

    class_weight: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class AutoRegressor(Regressor, Auto):
    """The best regressor, or blend of them, that `time_budget` seconds can find.

    `loss`, `alpha`, `power` and `exposure` are those of `GradientBoostingRegressor`.
    """

    loss: str = "squared_error"
    alpha: float | None = None
    power: float | None = None
    exposure: str | int | None = None
