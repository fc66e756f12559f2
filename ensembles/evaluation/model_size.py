"""How large a model's file will be, found out before the model is trained."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from ensembles.data import Data
from ensembles.methods.bagging import BaseBagging
from ensembles.methods.base import Method
from ensembles.methods.shared.heterogeneous import HeterogeneousEnsemble
from ensembles.model.tree_ensemble import TreeEnsemble
from ensembles.run import Run
from ensembles.trees.params import TreeParams

_BYTES_PER_LEAF = 64  # with its split, and beside its values; more than any tree takes
_GROWER_ROW_BYTES = 100  # beside a row's bins
_DISTINCT_SHARE = 0.64  # of the rows in a bootstrap sample


def size_over_limit(
    method: Method, data: Data, limit: int, has_room: Callable[[int], bool] = lambda n_bytes: True
) -> int | None:
    """The bytes that the method's bagged trees will take, if they clearly exceed `limit`.

    How deep a tree grows depends on the labels, so the first tree is grown to find out. That is
    skipped where even the largest possible trees would fit, or `has_room` denies the memory.
    """
    forests = _forests(method, data)
    if sum(_upper_bound(forest, tree_params, data) for forest, tree_params in forests) <= limit:
        return None
    tree_bytes = max(_upper_bound(*one, data) / one[0].n_estimators for one in forests)
    if not has_room(int(tree_bytes) + data.n_rows * (2 * data.n_features + _GROWER_ROW_BYTES)):
        return None
    size = sum(forest.n_estimators * _first_tree_bytes(forest, data) for forest, _ in forests)
    return size if size > 1.05 * limit else None  # later trees may be a little smaller


def _forests(method: Method, data: Data) -> list[tuple[BaseBagging, TreeParams]]:
    """The method if it bags trees, or else those members of a vote or a stack that do."""
    if isinstance(method, HeterogeneousEnsemble):
        return [found for _, one in method.named_members(data) for found in _forests(one, data)]
    if isinstance(method, BaseBagging) and isinstance(
        tree_params := method.learner(data), TreeParams
    ):
        return [(method, tree_params)]
    return []


def _upper_bound(forest: BaseBagging, tree_params: TreeParams, data: Data) -> float:
    n_rows = data.n_rows * (_DISTINCT_SHARE if forest.bootstrap else 1)
    by_depth = 2 ** min(tree_params.max_depth or 32, 32)
    n_leaves = min(n_rows / tree_params.min_rows, tree_params.max_leaves or n_rows, by_depth)
    leaf_bytes = _BYTES_PER_LEAF + 8 * max(data.n_classes, 1) + 16 * tree_params.n_combined
    return forest.n_estimators * n_leaves * leaf_bytes


def _first_tree_bytes(forest: BaseBagging, data: Data) -> int:
    """Without what all trees share: the thresholds, and the values of pure leaves."""
    model = cast(TreeEnsemble, replace(forest, n_estimators=1).train(data, Run()))
    trees = model.trees
    per_node = trees.nodes, trees.cover, trees.detail, trees.values[data.n_classes :]
    per_split = trees.level_sets, trees.oblique_columns, trees.oblique_weights
    return sum(array.nbytes for array in (*per_node, *per_split))
