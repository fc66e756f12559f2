"""AdaBoost.R2 (Drucker 1997): reweight rows by their loss, and predict a weighted median."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from ensembles.arrays import Floats, Rows
from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.methods.shared.adaboost_weights import MIN_WEIGHT, RegressionWeights
from ensembles.methods.shared.boosting import Booster
from ensembles.methods.shared.reweighting import ROUNDING, AdaBoost, ReweightingBooster, last_reset
from ensembles.methods.shared.training_scores import MemberOutputs, error_and_margin
from ensembles.model.base import Model
from ensembles.model.ensemble import Ensemble
from ensembles.model.medians import RunningMedians
from ensembles.run import Run

_DEPTH = 10
_PERFECT_LOSS = 1e-10
# A running median holds every round's value for every row, so errors are taken on a sample.
_MAX_ERROR_ROWS = 2000
_MAX_ERROR_VALUES = 400_000
_MAX_ROUNDS = 10_000


class AdaBoostRegression(AdaBoost):
    loss: Annotated[
        Literal["linear", "square", "exponential"],
        Field(description="A row's loss, from its residual divided by the largest one."),
    ] = "linear"

    def default_depth(self, data: Data) -> int:
        return _DEPTH

    def resolve(self, data: Data) -> Self:
        if self.n_estimators > _MAX_ROUNDS:
            raise ParameterError(
                f"n_estimators can be at most {_MAX_ROUNDS:,} for AdaBoost regression, whose "
                "median needs every round's prediction; lower it."
            )
        return super().resolve(data)

    def booster(self, data: Data, run: Run) -> Booster:
        return _R2Booster(self, data, run)

    def losses(self, residuals: Floats, largest: float) -> Floats:
        sizes = residuals / (largest or 1.0)
        if self.loss == "linear":
            return sizes
        return sizes**2 if self.loss == "square" else -np.expm1(-sizes)

    def replay(self, model: Ensemble, data: Data, rounds: int, rows: Rows) -> Floats:
        """Only `rows` are scored, as the history records what depends on the other rows."""
        first, history = last_reset(model, rounds), model.history
        if first == rounds:
            return data.weight[rows] / float(data.weight.sum())
        logs, y = np.log(data.weight[rows]), data.target[rows]
        members = model.each_member(data.X[rows], first)
        for index, predicted in zip(range(first, rounds), members, strict=False):
            losses = self.losses(np.abs(predicted[:, 0] - y), history["max_residual"][index])
            logs += model.votes[index] * losses
        shares: Floats = np.exp(logs - history["log_weight_sum"][rounds - 1]).clip(MIN_WEIGHT)
        return shares


class _RunningError:
    """The RMSE of the weighted median so far, on evenly spaced rows."""

    def __init__(self, data: Data, n_rounds: int) -> None:
        n_rows = min(_MAX_ERROR_ROWS, max(_MAX_ERROR_VALUES // n_rounds, _MAX_ERROR_ROWS // 10))
        self._rows = np.arange(0, data.n_rows, -(-data.n_rows // n_rows))
        self._data, self._medians = data.take(self._rows), RunningMedians(len(self._rows))

    def add(self, outputs: MemberOutputs, vote: float) -> float:
        medians = self._medians.add(outputs.values[outputs.value_index[self._rows], 0], vote)
        return error_and_margin(medians[None], self._data, self._data.weight).error


class _R2Booster(ReweightingBooster):
    def __init__(self, method: AdaBoostRegression, data: Data, run: Run) -> None:
        super().__init__(method, data, run, "value")
        self._method, self._train_error = method, _RunningError(data, method.n_estimators)
        self._validation_error: _RunningError | None = None
        self._weights = RegressionWeights(data, method.losses)

    def add_round(self, seed: int) -> dict[str, float] | None:
        for attempt in self.attempts(self._weights):
            # 1. Fit a member to the weighted rows.
            member, outputs = self.fit_member(self._weights, seed, attempt)
            # 2. Take its weighted mean loss, which must be under 1/2.
            error = self._weights.error_of(outputs)
            if is_useful := error < 0.5 - ROUNDING:
                break
        if not is_useful and self.members:
            return None
        # 3. Give it a vote. A poor first member is kept, since it still estimates the target.
        vote = self._vote(error) if is_useful else 1.0
        self.add_member(member, vote)
        # 4. Raise the weights of the rows with large losses.
        self._weights.update(outputs, vote)

        train_error = self._train_error.add(outputs, vote)
        self.is_finished = error == 0 or not is_useful or self._method.reaches_target(train_error)
        return {
            "error": error,
            "alpha": vote,
            "train_error": train_error,
            "reset": float(attempt > 0),
            "max_residual": self._weights.max_residual,
            "log_weight_sum": self._weights.log_sum,
        }

    def _vote(self, error: float) -> float:
        vote = self._method.learning_rate * (math.log1p(-error) - math.log(error or _PERFECT_LOSS))
        return vote if error else vote + sum(self.votes)

    def score_validation(self, validation: Data) -> tuple[float, float]:
        if self._validation_error is None:
            self._validation_error = _RunningError(validation, self._method.n_estimators)
        outputs = self.learner.outputs_for(self.members[-1], validation)
        error = self._validation_error.add(outputs, self.votes[-1])
        return error, error**2

    def model(self, n_rounds: int) -> Model:
        return self.learner.assemble(
            self.members[:n_rounds],
            np.array(self.votes[:n_rounds]),
            link="identity",
            aggregation="median",
            base=np.zeros(1),
            factors=np.ones(n_rounds),
        )
