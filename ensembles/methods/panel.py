"""What voting and stacking share: a list of different learners, each trained on the same table."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Self

from pydantic import Field

from ensembles.data import Data
from ensembles.methods.base import Method
from ensembles.methods.forest import ForestClassification, ForestRegression
from ensembles.methods.gradient_boosting import (
    GradientBoostingClassification,
    GradientBoostingRegression,
)
from ensembles.methods.members import settled
from ensembles.methods.scikit.linear import LinearClassification, LinearRegression

DEFAULT_MEMBERS: dict[str, dict[str, type[Method]]] = {
    "classification": {
        "random_forest": ForestClassification,
        "gradient_boosting": GradientBoostingClassification,
        "linear": LinearClassification,
    },
    "regression": {
        "random_forest": ForestRegression,
        "gradient_boosting": GradientBoostingRegression,
        "linear": LinearRegression,
    },
}


@dataclass(kw_only=True, repr=False, eq=False)
class Panel(Method):
    estimators: Annotated[
        list[tuple[str, Method]] | None,
        Field(
            description="The members; by default a forest, gradient boosting and a linear model."
        ),
    ] = field(default=None, kw_only=False)

    def settle(self, data: Data) -> Self:
        members = [
            (name, settled(member, data, f"estimators[{index}]"))
            for index, (name, member) in enumerate(self.named_members(data))
        ]
        return replace(super().settle(data), estimators=members)

    def named_members(self, data: Data) -> list[tuple[str, Method]]:
        return self.estimators or [
            (name, cls(random_state=self.random_state))
            for name, cls in DEFAULT_MEMBERS[data.task].items()
        ]
