"""The parameters of the tree learner."""

import math
from dataclasses import dataclass

from ensembles.trees.structures import BEST

_MAX_SHALLOW_DEPTH = 4
# A small node first reads every column. Measured: so many cost as much as searching one candidate.
_COLUMNS_PER_CANDIDATE = 64
_CANDIDATES_SAVED = 4  # the time that `small_nodes` saves on a node with few candidates


@dataclass(frozen=True, kw_only=True)
class TreeParams:
    max_depth: int | None = None
    max_leaves: int | None = None  # with a limit, the tree grows leaf-wise (best first)
    min_rows: int = 1  # in a leaf
    min_weight_share: float = 0.0  # of the tree's weight, in a leaf
    entropy: bool = False
    splitter: int = BEST
    n_candidates: int | None = None  # the columns tried at each node; None is all
    shuffle: bool = False  # for bagged trees: break ties between columns and thresholds at random
    top_k: int = 1  # the split is drawn among this many best
    n_combined: int = 0  # the columns in an oblique split
    l2: float = 0.0
    min_hessian: float = 0.0  # in a leaf
    largest_step: float = math.inf  # a leaf's largest absolute Newton step
    level_smoothing: float = 0.0  # rows of the node's mean added to each level, to sort levels
    cardinality_penalty: float = 1.0  # see `splitting.cardinality_penalty`
    # 1, -1 or 0 for each column, or empty. Not for entropy, oblique splits or three classes.
    monotone: tuple[int, ...] = ()

    def uses_small_nodes(self, n_columns: int) -> bool:
        """Whether the trees are deep, and `small_nodes` finds their kind of split, and sooner."""
        n_candidates = self.n_candidates or n_columns
        if n_columns > _COLUMNS_PER_CANDIDATE * (n_candidates + _CANDIDATES_SAVED):
            return False
        is_deep = self.max_leaves is None and (self.max_depth or math.inf) > _MAX_SHALLOW_DEPTH
        return is_deep and self.splitter == BEST and not (self.entropy or self.l2 or self.monotone)
