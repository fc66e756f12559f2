"""Gradient boosting (Friedman 2001), with Newton steps where the loss has a hessian."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field

from ensembles.arrays import Floats, Rows
from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.methods.base import Classification
from ensembles.methods.shared import losses
from ensembles.methods.shared.boosting import Booster, Boosting, LearningRate
from ensembles.methods.shared.newton_boosting import NewtonBooster
from ensembles.methods.shared.tree_method import Count, MaxLeafNodes, TreeMethod, require_defaults
from ensembles.model.ensemble import Ensemble
from ensembles.objective import Objective, TweedieDeviance
from ensembles.run import Run
from ensembles.trees.params import TreeParams
from ensembles.trees.structures import BEST, COMBINATIONS, EXTRA

_LEAF_ROWS = 20
_MIN_HESSIAN = 1e-3
_SPLITTERS = {"inputs": BEST, "extra": EXTRA, "combinations": COMBINATIONS}


class GradientBoosting(Boosting, TreeMethod):
    learning_rate: LearningRate = 0.1
    max_leaf_nodes: MaxLeafNodes = 31
    min_samples_leaf: Annotated[
        Count | Literal["auto"],
        Field(description="The minimum rows in a leaf; auto is 20, or 5% of a small table."),
    ] = "auto"  # type: ignore[assignment]
    subsample: Annotated[
        float, Field(gt=0, le=1, description="Each row's probability of being in a round's sample.")
    ] = 1.0
    l2_regularization: Annotated[
        float, Field(ge=0, le=1e12, description="The L2 penalty on leaf values.")
    ] = 0.25
    splitter: Annotated[
        Literal["inputs", "extra", "combinations"],
        Field(
            description="Split candidates: every threshold of a column, one random threshold "
            "of it, or random combinations of two columns."
        ),
    ] = "inputs"

    @abstractmethod
    def loss_on(self, data: Data) -> losses.Loss: ...

    def resolve(self, data: Data) -> Self:
        if self.min_samples_leaf == "auto":
            leaf_rows = min(_LEAF_ROWS, max(1, data.n_rows // _LEAF_ROWS))
            return replace(self, min_samples_leaf=leaf_rows).resolve(data)
        is_constrained = any(self.monotonic_cst or ()) or data.exposure_column is not None
        if self.splitter == "combinations" and is_constrained:
            raise ParameterError("splitter 'combinations' cannot obey monotonic_cst or `exposure`.")
        return super().resolve(data)

    def can_be_monotone(self) -> bool:
        return self.splitter != "combinations"

    def tree_params(self, data: Data) -> TreeParams:
        n_combined = min(2, int((~data.categorical).sum())) * (self.splitter == "combinations")
        unit = float(data.weight.mean())  # so that only the weights' ratios matter
        return replace(
            super().tree_params(data),
            l2=self.l2_regularization * unit,
            min_hessian=_MIN_HESSIAN * unit if data.n_classes else 0.0,
            level_smoothing=10.0,
            splitter=_SPLITTERS[self.splitter],
            n_combined=n_combined,
        )

    def booster(self, data: Data, run: Run) -> Booster:
        tree_params, loss = self.tree_params(data), self.loss_on(data)
        return NewtonBooster(data, run, tree_params, loss, self.learning_rate, self.subsample)

    def replay(self, model: Ensemble, data: Data, rounds: int, rows: Rows) -> Floats:
        weights = self.loss_on(data).row_weights(model.sums(data.X, 0, rounds))
        return weights[rows] / float(weights.sum())


class GradientBoostingClassification(Classification, GradientBoosting):
    loss: Annotated[
        Literal["log_loss", "exponential"],
        Field(description="The loss to minimise. The exponential loss needs two classes."),
    ] = "log_loss"

    def resolve(self, data: Data) -> Self:
        if self.loss == "exponential" and data.n_classes > 2:
            raise ParameterError(
                f"loss 'exponential' takes two classes, not {data.n_classes}; use 'log_loss'."
            )
        return super().resolve(data)

    def loss_on(self, data: Data) -> losses.Loss:
        return losses.LogLoss(data) if self.loss == "log_loss" else losses.Exponential(data)


RegressionLoss = Literal[
    "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"
]
_REGRESSION_LOSSES: dict[str, type[losses.Loss]] = {
    "squared_error": losses.SquaredError,
    "absolute_error": losses.AbsoluteError,
    "huber": losses.Huber,
    "quantile": losses.Quantile,
}


class GradientBoostingRegression(GradientBoosting):
    loss: Annotated[
        RegressionLoss,
        Field(description="The loss to minimise."),
    ] = "squared_error"
    alpha: Annotated[
        float,
        Field(gt=0, lt=1, description="The quantile to predict, or that of Huber's threshold."),
    ] = 0.9
    power: Annotated[
        float,
        Field(gt=1, lt=2, description="For the tweedie loss: near 1 is Poisson, near 2 is gamma."),
    ] = 1.5

    def resolve(self, data: Data) -> Self:
        if self.loss not in ("huber", "quantile"):
            require_defaults(self, ["alpha"], f"loss {self.loss!r}")
        if self.loss != "tweedie":
            require_defaults(self, ["power"], f"loss {self.loss!r}")
        power = self.objective().power
        if power and not (TweedieDeviance.accepts(data.target, power) and data.y.any()):
            allowed = "above 0" if power == 2 else "of 0 or more, not all 0"
            raise ParameterError(
                f"loss {self.loss!r} needs targets {allowed}, and the lowest is "
                f"{data.y.min():g}; choose another loss, or drop those rows."
            )
        if self.learning_rate >= 2:
            raise ParameterError(
                "learning_rate must be under 2 in regression, or training diverges."
            )
        return super().resolve(data)

    def objective(self) -> Objective:
        return Objective(
            quantile=self.alpha if self.loss == "quantile" else None,
            power={"poisson": 1.0, "gamma": 2.0, "tweedie": self.power}.get(self.loss),
        )

    def loss_on(self, data: Data) -> losses.Loss:
        if power := self.objective().power:
            return losses.Deviance(data, power)
        return _REGRESSION_LOSSES[self.loss](data, self.alpha)
