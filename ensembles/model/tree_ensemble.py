"""An ensemble of our trees: the model of AdaBoost, bagging, forests and gradient boosting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ensembles.arrays import Floats
from ensembles.model.base import Parts
from ensembles.model.binning import UsedEdges, bin_matrix, find_used_edges
from ensembles.model.checks import require, take
from ensembles.model.ensemble import Ensemble
from ensembles.model.nodes import CATEGORY, LEAF, MAX_BINS, NODE, BinnedTrees, Binning
from ensembles.model.scoring.scorer import Block, Scorer
from ensembles.model.scoring.top_levels import TILE_ROWS
from ensembles.model.split_rules import raw_values
from ensembles.model.tree_checks import NO_EDGE, read_binning, read_trees

_NO_RAW = raw_values(None)


@dataclass(kw_only=True, eq=False)
class TreeEnsemble(Ensemble):
    kind = "trees"

    binning: Binning
    trees: BinnedTrees
    importances: Floats  # [column]: shares of the gain of all splits

    @property
    def trees_per_round(self) -> int:
        """1, or the number of classes where each has trees of its own, which take turns."""
        return len(self.trees.votes) // self.n_rounds

    @property
    def votes(self) -> Floats:
        return self.trees.votes

    @property
    def nbytes(self) -> int:
        return (
            super().nbytes + self._scorer.nbytes + sum(array.nbytes for array in self._used_edges)
        )

    def __getstate__(self) -> dict[str, Any]:
        """The scorer is quicker to make again than to store or send."""
        return {name: value for name, value in vars(self).items() if name != "_scorer"}

    @cached_property
    def _used_edges(self) -> UsedEdges:
        return find_used_edges(self.trees.nodes, self.binning)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.trees, self.binning.n_levels)

    def _prepare(self, X: Floats) -> Block:
        raw = raw_values(X) if len(self.trees.oblique_columns) else _NO_RAW
        return self._scorer.block(bin_matrix(X, self.binning, self._used_edges), raw)

    def _new_sums(self, start: Floats, n_rows: int) -> Floats:
        is_by_row = self.trees.values.shape[1] > 1
        return start[None].repeat(n_rows, 0).T if is_by_row else start[:, None].repeat(n_rows, 1)

    def _add(self, block: Block, first: int, last: int, votes: Floats, sums: Floats) -> None:
        each = self.trees_per_round
        self._scorer.add(block, first * each, last * each, votes, sums)

    def parts(self) -> Parts:
        header, arrays, _ = super().parts()
        arrays |= self.trees._asdict() | {"nodes": self.trees.nodes.view(np.uint64)}
        arrays |= {
            "edges": np.minimum(self.binning.edges, NO_EDGE),
            "n_levels": self.binning.n_levels,
        }
        arrays["importances"] = self.importances
        return Parts(header | {"trees_per_round": self.trees_per_round}, arrays)

    @classmethod
    def from_parts(cls, parts: Parts, n_features: int, n_classes: int) -> Self:
        fields = cls._fields_from(parts, n_features, n_classes)
        width, each = len(fields["base"]), parts.header.get("trees_per_round")
        require(each in (1, width), "the trees of a round do not fit the classes")
        each = 1 if each == 1 else width
        binning = read_binning(parts, n_features)
        trees = read_trees(parts, binning, len(fields["factors"]) * each, width // each)
        importances = take(parts, "importances", np.float64, n_features)
        return cls(**fields, binning=binning, trees=trees, importances=importances)


def warm_up() -> None:
    """Compile or load the scoring kernels. A stump on a category, with three classes, needs all."""
    stump = BinnedTrees(
        roots=np.array([0, 3]),
        votes=np.ones(1),
        nodes=np.array([(1, 0, 0, CATEGORY), (0, 0, 0, LEAF), (1, 0, 0, LEAF)], NODE),
        cover=np.ones(3, np.float32),
        detail=np.zeros(3, np.uint32),
        level_sets=np.ones(1, np.uint64),
        oblique_columns=np.empty((0, 0), np.uint16),
        oblique_weights=np.empty((0, 1)),
        centers=np.empty(0),
        values=np.eye(3),
    )
    model = TreeEnsemble(
        n_features=1,
        n_classes=3,
        link="probability",
        base=np.zeros(3),
        factors=np.ones(1),
        binning=Binning(np.full((1, MAX_BINS), np.inf), np.ones(1, np.int64)),
        trees=stump,
        importances=np.ones(1),
    )
    for n_rows in (1, TILE_ROWS):
        model.predict(np.zeros((n_rows, 1)))
