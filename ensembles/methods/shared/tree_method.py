"""Base classes that give a method the parameters of its trees."""

import math
from dataclasses import field, fields, replace
from itertools import compress
from typing import Annotated, Literal, Self

from pydantic import Field

from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.methods.base import Classification, Method
from ensembles.methods.shared.members import resolve_member
from ensembles.trees.params import TreeParams

Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(gt=0, le=1)]
MaxDepth = Annotated[
    Count | None, Field(description="The maximum depth of a tree; null is no limit.")
]
MaxLeafNodes = Annotated[
    Annotated[int, Field(ge=2)] | None,
    Field(description="The maximum leaves of a tree, which then grows best-first."),
]
MaxFeatures = Annotated[
    Count | Share | Literal["sqrt", "log2", "log2+1"] | None,
    Field(
        description="The columns tried at each node: a count, a share or a rule; null is all. "
        "A column that is constant in the node does not count."
    ),
]


class TreeMethod(Method):
    max_depth: MaxDepth = None
    max_leaf_nodes: MaxLeafNodes = None
    min_samples_leaf: Annotated[Count, Field(description="The minimum rows in a leaf.")] = 1
    min_weight_fraction_leaf: Annotated[
        float, Field(ge=0, le=0.5, description="The minimum share of all weight in a leaf.")
    ] = 0.0
    max_features: MaxFeatures = None
    monotonic_cst: Annotated[
        list[Annotated[int, Field(ge=-1, le=1)]] | None,
        Field(
            description="For each feature: 1 if the prediction, or the second class's probability, "
            "must never fall as it grows, -1 if it must never rise, and 0 if it is free."
        ),
    ] = None

    def resolve(self, data: Data) -> Self:
        method = super().resolve(data)
        self.tree_params(data)
        return method

    def can_be_monotone(self) -> bool:
        return True

    def tree_params(self, data: Data) -> TreeParams:
        return TreeParams(
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
            min_rows=self.min_samples_leaf,
            min_weight_share=self.min_weight_fraction_leaf,
            n_candidates=self._count_candidates(data.n_features),
            monotone=self._directions(data),
        )

    def _directions(self, data: Data) -> tuple[int, ...]:
        directions = tuple(self.monotonic_cst or ())
        n_given = data.n_features - data.n_added
        if self.monotonic_cst is not None and len(directions) != n_given:
            raise ParameterError(
                f"monotonic_cst has {len(directions)} entries, but the model has "
                f"{n_given} features; give one for each."
            )
        if data.monotone:
            if any(directions):
                raise ParameterError("Give `monotone` or monotonic_cst in `params`, not both.")
            directions = tuple(data.monotone.get(column, 0) for column in range(n_given))
        if not any(directions):
            return ()
        if data.n_classes > 2:
            raise ParameterError(f"monotonic_cst takes two classes, not {data.n_classes}.")
        if any(compress(directions, data.categorical)) or any(directions[at] for at in data.texts):
            raise ParameterError("monotonic_cst must be 0 for a category or text: it has no order.")
        return directions + (0,) * data.n_added

    def _count_candidates(self, n_columns: int) -> int:
        requested = self.max_features
        if isinstance(requested, int):
            if requested > n_columns:
                raise ParameterError(
                    f"max_features is {requested}, but the table has {n_columns} columns; lower it."
                )
            return requested
        if isinstance(requested, str):
            log = math.log2(n_columns)
            count = {"sqrt": math.sqrt(n_columns), "log2": log, "log2+1": log + 1}[requested]
        else:
            count = (requested or 1) * n_columns + 1e-9  # a third of 9 is 3, whatever the rounding
        return max(1, int(count))

    def learner(self, data: Data) -> TreeParams | Method:
        """The base learner: a tree with these parameters, or another method."""
        return self.tree_params(data)


class ClassificationTreeMethod(Classification, TreeMethod):
    criterion: Annotated[
        Literal["gini", "entropy"], Field(description="The impurity that splits reduce.")
    ] = "gini"

    def can_be_monotone(self) -> bool:
        return self.criterion == "gini" and super().can_be_monotone()

    def tree_params(self, data: Data) -> TreeParams:
        params = replace(super().tree_params(data), entropy=self.criterion == "entropy")
        if params.entropy and params.monotone:
            raise ParameterError("monotonic_cst needs criterion 'gini'; leave one of them out.")
        return params


class SingleTree(TreeMethod):
    """Marks the method that is one tree and nothing more."""


class TreeOrEstimatorMethod(TreeMethod):
    """For methods that take another learner in place of their trees."""

    estimator: Annotated[
        Method | None, Field(description="The learner of each round; null is a tree.")
    ] = field(default=None, kw_only=False)

    def resolve(self, data: Data) -> Self:
        if self.estimator is None:
            return super().resolve(data)
        require_defaults(self, [*_TREE_PARAMETERS, "criterion"], "an estimator, which has its own")
        return replace(self, estimator=resolve_member(self.estimator, data, "estimator"))

    def learner(self, data: Data) -> TreeParams | Method:
        inner = self.estimator
        if isinstance(inner, SingleTree) and inner.with_class_weights(data) is data:
            return inner.tree_params(data)  # the same trees, on the quicker path
        return inner or self.tree_params(data)


_TREE_PARAMETERS = [
    parameter.name for parameter in fields(TreeMethod) if parameter not in fields(Method)
]


def require_defaults(method: Method, names: list[str], context: str) -> None:
    """Refuse parameters that were changed but would have no effect in this context."""
    for parameter in fields(method):
        if parameter.name in names and getattr(method, parameter.name) != parameter.default:
            raise ParameterError(
                f"{parameter.name} has no effect with {context}; leave one of them out."
            )
