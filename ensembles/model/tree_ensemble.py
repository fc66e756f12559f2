"""An ensemble of our trees: the model of AdaBoost, bagging, forests and gradient boosting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.model.base import Parts
from ensembles.model.checks import require, take
from ensembles.model.coding import encode
from ensembles.model.ensemble import Ensemble
from ensembles.model.nodes import LEAF, MAX_BINS, NODE, Coding, Trees
from ensembles.model.scoring import Block, Shortcuts, add_trees, find_shortcuts
from ensembles.model.steps import raw_values
from ensembles.model.tree_checks import NO_EDGE, read_coding, read_trees

_NO_RAW = raw_values(None)


@dataclass(kw_only=True, eq=False)
class TreeEnsemble(Ensemble):
    kind = "trees"

    coding: Coding
    trees: Trees
    importances: Floats  # [column]: shares of the gain of all splits

    @property
    def trees_per_round(self) -> int:
        """1, or the number of classes where each has trees of its own, which take turns."""
        return len(self.trees.votes) // self.n_rounds

    @property
    def votes(self) -> Floats:
        return self.trees.votes

    @cached_property
    def _split_columns(self) -> Array:
        is_split = np.zeros(self.n_features, bool)
        is_split[self.trees.nodes["column"]] = True
        return np.flatnonzero(is_split)

    @cached_property
    def _shortcuts(self) -> Shortcuts:
        return find_shortcuts(self.trees, self.coding.n_levels)

    def _prepare(self, X: Floats) -> Block:
        raw = raw_values(X) if len(self.trees.mix_columns) else _NO_RAW
        return Block(len(X), encode(X, self.coding, self._split_columns), raw)

    def _add(self, block: Block, first: int, last: int, votes: Floats, sums: Floats) -> None:
        each = self.trees_per_round
        add_trees(self.trees, self._shortcuts, votes, block, first * each, last * each, sums)

    def parts(self) -> Parts:
        header, arrays, _ = super().parts()
        arrays |= self.trees._asdict() | {"nodes": self.trees.nodes.view(np.uint64)}
        arrays |= {
            "edges": np.minimum(self.coding.edges, NO_EDGE),
            "n_levels": self.coding.n_levels,
        }
        arrays["importances"] = self.importances
        return Parts(header | {"trees_per_round": self.trees_per_round}, arrays)

    @classmethod
    def from_parts(cls, parts: Parts, n_features: int, n_classes: int) -> Self:
        fields = cls._fields_from(parts, n_features, n_classes)
        width, each = len(fields["base"]), parts.header.get("trees_per_round")
        require(each in (1, width), "the trees of a round do not fit the classes")
        each = 1 if each == 1 else width
        coding = read_coding(parts, n_features)
        trees = read_trees(parts, coding, len(fields["factors"]) * each, width // each)
        importances = take(parts, "importances", np.float64, n_features)
        return cls(**fields, coding=coding, trees=trees, importances=importances)


def warm_up() -> None:
    """Compile or load the scoring kernels, by scoring a tree that is one leaf."""
    leaf = Trees(
        roots=np.array([0, 1]),
        votes=np.ones(1),
        nodes=np.array([(0, 0, 0, LEAF)], NODE),
        cover=np.ones(1, np.float32),
        detail=np.empty(0, np.uint32),
        level_sets=np.empty(0, np.uint64),
        mix_columns=np.empty((0, 0), np.uint16),
        mix_weights=np.empty((0, 1)),
        centers=np.empty(0),
        values=np.zeros((1, 1)),
    )
    coding = Coding(np.full((1, MAX_BINS), np.inf), np.zeros(1, np.int64))
    one = np.ones(1)
    TreeEnsemble(
        n_features=1,
        n_classes=0,
        link="identity",
        base=one,
        factors=one,
        coding=coding,
        trees=leaf,
        importances=one,
    ).predict(np.zeros((1, 1)))
