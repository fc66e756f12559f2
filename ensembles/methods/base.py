"""What every method is: a dataclass of parameters that can train a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, dataclass_transform

import numpy as np
from pydantic import Field

from ensembles.arrays import ALL, Floats, Rows
from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.model.base import Model
from ensembles.objective import MEAN, Objective
from ensembles.run import Run

NEstimators = Annotated[
    int, Field(ge=1, description="The maximum number of rounds, each of which adds a member.")
]
DerivedFeature = Annotated[str, Field(pattern=r"^[0-9]{1,5} [-+*/&] [0-9]{1,5}$")]


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Dataclass:
    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(kw_only=True, repr=False, eq=False)(cls)


class Method(_Dataclass, ABC):
    """Every subclass is a dataclass, with no decorator.

    Each field is a parameter, declared once for the estimator, the service and the docs.
    """

    random_state: Annotated[
        int | None, Field(ge=0, lt=2**63, description="The seed of every random draw.")
    ] = 0
    target_statistics: Annotated[
        bool,
        Field(
            description="Add the target's mean and the frequency of each level of a category "
            "that has many."
        ),
    ] = False
    derived_features: Annotated[
        Annotated[list[DerivedFeature], Field(max_length=100)] | None,
        Field(
            description='Columns to add, by position: numbers such as "0 / 3", with + - * or /, '
            'and target statistics of two categories, such as "1 & 2".'
        ),
    ] = None

    def resolve(self, data: Data) -> Self:
        """A copy with the defaults that depend on the table filled in.

        Raises `ParameterError` where parameters contradict each other or the table. It is quick,
        and reads no more than the table's shape, column kinds and targets.
        """
        if data.exposure_column is not None and self.objective().power is None:
            raise ParameterError(
                "`exposure` needs a regression by gradient_boosting whose `loss` is poisson, gamma "
                "or tweedie; set that in `params`, or leave `exposure` out."
            )
        if data.monotone and not self.can_be_monotone():
            raise ParameterError(
                "`monotone` cannot hold with this algorithm, its `splitter` or its `criterion`; "
                "use gradient_boosting, random_forest, bagging, adaboost, tree or a vote of them, "
                "without splitter 'combinations' or criterion 'entropy'."
            )
        return self

    @abstractmethod
    def train(self, data: Data, run: Run) -> Model:
        """Learn from `data` with exactly these parameters, which `resolve` has filled in."""

    def row_weights(self, model: Model, data: Data, rounds: int, rows: Rows = ALL) -> Floats | None:
        """Those rows' shares of the total weight after `rounds` rounds, by replaying them."""
        return None

    def with_class_weights(self, data: Data) -> Data:
        """The same rows, with `class_weight` multiplied into their weights."""
        return data

    def submethods(self) -> list["Method"]:
        """The methods that the parameters name as members, a stack's final estimator last."""
        listed = [method for _, method in getattr(self, "estimators", None) or ()]
        single = [getattr(self, name, None) for name in ("estimator", "final_estimator")]
        return listed + [method for method in single if isinstance(method, Method)]

    def objective(self) -> Objective:
        """What the model estimates: what all of its members do, or else the mean."""
        objectives = {method.objective() for method in self.submethods()}
        return objectives.pop() if len(objectives) == 1 else MEAN

    def needs_calibration(self) -> bool:
        """False where the probabilities come from log-odds that were fitted to the labels."""
        return True

    def can_be_monotone(self) -> bool:
        """Whether the model obeys `Data.monotone`, provided that its members do."""
        return False

    def seeds(self, count: int) -> list[int]:
        """A seed for each round. Asking for more rounds leaves the earlier ones as they were."""
        seeds: list[int] = (
            np.random.default_rng(self.random_state).integers(2**62, size=count).tolist()
        )
        return seeds


class Classification(Method):
    class_weight: Annotated[
        Literal["balanced"] | dict[int, float] | None,
        Field(description="A factor on each class's row weights, or balanced for equal totals."),
    ] = None

    def with_class_weights(self, data: Data) -> Data:
        if self.class_weight is None:
            return data
        if self.class_weight == "balanced":
            return data.with_weights(data.weight / np.bincount(data.y, data.weight)[data.y])
        factors = np.array([self.class_weight.get(label, 1.0) for label in range(data.n_classes)])
        if not factors.all():
            raise ParameterError("class_weight cannot be 0; leave that class's rows out instead.")
        return data.with_weights(data.weight * (factors / factors.max())[data.y])


def to_history(rounds: Sequence[Mapping[str, float]]) -> dict[str, Floats]:
    return {name: np.array([entries[name] for entries in rounds], np.float64) for name in rounds[0]}
