"""Random forests (Breiman 2001): bagged trees whose split candidates are random."""

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field

from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.methods.bagging import BaggedClassification, BaseBagging
from ensembles.methods.shared.tree_method import MaxFeatures, require_defaults
from ensembles.trees import structures
from ensembles.trees.params import TreeParams

_SPLITTERS = {
    "inputs": structures.BEST,
    "combinations": structures.COMBINATIONS,
    "top_k": structures.TOP_K,
    "extra": structures.EXTRA,
}
_MAX_COMBINATIONS = 10_000


class RandomForest(BaseBagging):
    splitter: Annotated[
        Literal["inputs", "combinations", "top_k", "extra"],
        Field(
            description="Split candidates: random columns, random combinations of columns, "
            "the best splits of all columns, or one random threshold per random column."
        ),
    ] = "inputs"
    n_combined: Annotated[
        int, Field(ge=1, le=100, description="The number of columns in each linear combination.")
    ] = 3
    top_k: Annotated[
        int, Field(ge=1, le=1000, description="How many of the best splits one is drawn from.")
    ] = 20

    def resolve(self, data: Data) -> Self:
        used = {"combinations": "n_combined", "top_k": "top_k"}.get(self.splitter)
        unused = [name for name in ("n_combined", "top_k") if name != used]
        if self.splitter == "top_k":
            unused.append("max_features")
        if self.splitter == "combinations" and any(self.monotonic_cst or ()):
            raise ParameterError("monotonic_cst cannot hold with splitter 'combinations'.")
        require_defaults(self, unused, f"splitter {self.splitter!r}")
        n_numeric = int((~data.categorical).sum())
        if self.splitter == "combinations" and self.n_combined > max(
            n_numeric, RandomForest.n_combined
        ):
            raise ParameterError(
                f"n_combined is {self.n_combined}, but there are {n_numeric} numeric columns; "
                "lower it."
            )
        return super().resolve(data)

    def can_be_monotone(self) -> bool:
        return self.splitter != "combinations" and super().can_be_monotone()

    def tree_params(self, data: Data) -> TreeParams:
        tree_params = replace(
            super().tree_params(data), splitter=_SPLITTERS[self.splitter], shuffle=True
        )
        if self.splitter == "top_k":
            return replace(tree_params, top_k=self.top_k, n_candidates=None)
        if self.splitter == "combinations":
            return replace(
                tree_params, n_combined=min(self.n_combined, int((~data.categorical).sum()))
            )
        return tree_params

    def _count_candidates(self, n_columns: int) -> int:
        requested = self.max_features
        if self.splitter != "combinations" or not isinstance(requested, int):
            return super()._count_candidates(n_columns)
        if requested > _MAX_COMBINATIONS:
            raise ParameterError(f"max_features can be at most {_MAX_COMBINATIONS:,}; lower it.")
        return requested  # there may be more combinations than columns


class RandomForestClassification(RandomForest, BaggedClassification):
    max_features: MaxFeatures = "sqrt"


class RandomForestRegression(RandomForest):
    max_features: MaxFeatures = 1 / 3
