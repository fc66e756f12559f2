"""What a method asks of the tree learner."""

import math
from dataclasses import dataclass

from ensembles.trees.layout import BEST


@dataclass(frozen=True, kw_only=True)
class TreeRules:
    max_depth: int | None = None
    max_leaves: int | None = None  # with a limit, the best split is made first
    min_rows: int = 1  # in a leaf
    min_weight_share: float = 0.0  # in a leaf
    entropy: bool = False
    splitter: int = BEST
    n_candidates: int | None = None  # at each node; None is every column
    shuffle: bool = False  # try the columns in a random order, even if all are tried
    top_k: int = 1
    n_combined: int = 0
    l2: float = 0.0
    min_hessian: float = 0.0  # in a leaf
    largest_step: float = math.inf
    # Against categories that fit noise: see `levels.level_keys` and `chance`.
    level_smoothing: float = 0.0
    level_toll: float = 1.0
