"""What voting and stacking share: a list of different learners, each trained on the same table."""

from dataclasses import field, replace
from typing import Annotated, Self

from pydantic import Field

from ensembles.data import Data
from ensembles.methods.base import Method
from ensembles.methods.gradient_boosting import (
    GradientBoostingClassification,
    GradientBoostingRegression,
)
from ensembles.methods.linear import LinearClassification, LinearRegression
from ensembles.methods.random_forest import RandomForestClassification, RandomForestRegression
from ensembles.methods.shared.members import resolve_member

DEFAULT_MEMBERS: dict[str, dict[str, type[Method]]] = {
    "classification": {
        "random_forest": RandomForestClassification,
        "gradient_boosting": GradientBoostingClassification,
        "linear": LinearClassification,
    },
    "regression": {
        "random_forest": RandomForestRegression,
        "gradient_boosting": GradientBoostingRegression,
        "linear": LinearRegression,
    },
}


class HeterogeneousEnsemble(Method):
    estimators: Annotated[
        list[tuple[str, Method]] | None,
        Field(
            description="The members; by default a forest, gradient boosting and a linear model."
        ),
    ] = field(default=None, kw_only=False)

    def resolve(self, data: Data) -> Self:
        members = [
            (name, resolve_member(member, data, f"estimators[{index}]"))
            for index, (name, member) in enumerate(self.named_members(data))
        ]
        return replace(super().resolve(data), estimators=members)

    def named_members(self, data: Data) -> list[tuple[str, Method]]:
        return self.estimators or [
            (name, cls(random_state=self.random_state))
            for name, cls in DEFAULT_MEMBERS[data.task].items()
            if not data.monotone or cls().can_be_monotone()
        ]
