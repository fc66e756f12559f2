"""An ensemble of trees: the model of AdaBoost, bagging, forests and gradient boosting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ensembles.arrays import Floats
from ensembles.model.ensemble import Ensemble
from ensembles.model.links import log_link
from ensembles.model.nodes import CATEGORY, LEAF, NUMBER
from ensembles.model.scoring.byte_columns import TILE_ROWS
from ensembles.model.scoring.packed_nodes import Block
from ensembles.model.scoring.scorer import Scorer
from ensembles.model.scoring.single_row import MAX_NODES, RowScorer
from ensembles.model.tree_checks import read_trees
from ensembles.model.trees import TREE_NODE, Trees
from ensembles.parts import Parts, require, take


@dataclass(kw_only=True, eq=False)
class TreeEnsemble(Ensemble):
    kind = "trees"

    trees: Trees
    importances: Floats  # [column]: shares of the gain of all splits
    zero_as_missing: tuple[int, ...] = ()  # the columns in which 0 counts as a missing value

    @property
    def trees_per_round(self) -> int:
        """`trees_in_turn`, or a multiple of it in an imported model that adds several at once."""
        return len(self.trees.votes) // self.n_rounds

    @property
    def trees_in_turn(self) -> int:
        """1, or the number of classes where each has trees of its own, which take turns."""
        return len(self.base) // int(self.trees.values.shape[1])

    @property
    def votes(self) -> Floats:
        return self.trees.votes

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.scorer.nbytes

    def __getstate__(self) -> dict[str, Any]:
        """The scorers are quicker to make again than to store or send."""
        return {name: value for name, value in vars(self).items() if not name.endswith("scorer")}

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.trees, self.zero_as_missing)

    @cached_property
    def _row_scorer(self) -> RowScorer | None:
        is_special = self.zero_as_missing or self.aggregation == "median"
        if is_special or len(self.trees.oblique_columns) or len(self.trees.nodes) > MAX_NODES:
            return None
        return RowScorer(self.trees, self.base, self.n_outputs)

    def _checked(self, X: Floats) -> Floats:
        """Binning reads float32 as it is."""
        is_float32 = X.dtype == np.float32 and X.shape[1:] == (self.n_features,)
        return X if is_float32 else super()._checked(X)

    def predict_finite(
        self, X: Floats, rounds: int | None, n_threads: int, encode: Callable[[Floats], Floats]
    ) -> Floats:
        """`predict` of `encode(X)`, or an `InfinityError`.

        Each block of rows is encoded in its thread, and checked as it is binned.
        """

        def predict(rows: Floats, count: int) -> Floats:
            rows = encode(rows)
            block = self.scorer.block(rows, refuse_infinity=True)
            return self._predict_prepared(block, rows, count)

        return self._in_blocks(predict, X, rounds, n_threads)

    def _predict_block(self, X: Floats, count: int) -> Floats:
        if len(X) != 1 or (scorer := self._row_scorer) is None:
            return super()._predict_block(X, count)
        n_trees, is_log_odds = count * self.trees_per_round, self.link in ("logit", "softmax")
        outputs = scorer.predict(X, n_trees, self.factors.item(count - 1), is_log_odds)
        return self._times_exposure(log_link(outputs), X) if self.link == "log" else outputs

    def _prepare(self, X: Floats) -> Block:
        return self.scorer.block(X)

    def _new_sums(self, start: Floats, n_rows: int) -> Floats:
        is_by_row = self.trees.values.shape[1] > 1
        return start[None].repeat(n_rows, 0).T if is_by_row else start[:, None].repeat(n_rows, 1)

    def _add(self, block: Block, first: int, last: int, votes: Floats, sums: Floats) -> None:
        each = self.trees_per_round
        self.scorer.add(block, first * each, last * each, votes, sums)

    def parts(self) -> Parts:
        header, arrays, _ = super().parts()
        arrays |= self.trees._asdict() | {"nodes": self.trees.nodes.view(np.uint64)}
        arrays["importances"] = self.importances
        header["trees_per_round"] = self.trees_per_round
        if self.trees_per_round != self.trees_in_turn:
            header["trees_in_turn"] = self.trees_in_turn
        if self.zero_as_missing:
            arrays["zero_as_missing"] = np.array(self.zero_as_missing, np.int64)
        return Parts(header, arrays)

    @classmethod
    def from_parts(cls, parts: Parts, n_features: int, n_classes: int) -> Self:
        fields = cls._fields_from(parts, n_features, n_classes)
        width, each = len(fields["base"]), parts.header.get("trees_per_round", 0)
        in_turn = parts.header.get("trees_in_turn", each)
        fits = type(each) is type(in_turn) is int and each > 0 and in_turn in (1, width)
        fits = fits and each % in_turn == 0 and (each == 1 or fields["aggregation"] != "median")
        require(fits, "the trees of a round do not fit the classes")
        trees = read_trees(parts, n_features, len(fields["factors"]) * each, width // in_turn)
        if "zero_as_missing" in parts.arrays:
            columns = take(parts, "zero_as_missing", np.int64, None)
            is_known = np.isin(columns, np.flatnonzero(trees.n_levels == 0)).all()
            require(is_known and len(columns) <= n_features, "a column is unknown")
            fields["zero_as_missing"] = tuple(columns.tolist())
        importances = take(parts, "importances", np.float64, n_features)
        return cls(**fields, trees=trees, importances=importances)


def warm_up(n_thresholds: int = 300) -> None:
    """Compile or load the scoring kernels, with stumps on a category and on a wide column.

    Over 65,534 thresholds in a column, which only imported forests have, codes take four bytes and
    have kernels of their own. The image has them, and elsewhere loading such a model compiles them.
    """
    leaves = (0, 0, 0, LEAF), (1, 0, 0, LEAF)
    stumps = Trees(
        roots=np.array([0, 3, 6]),
        votes=np.ones(2),
        nodes=np.array([(1, 0, 0, CATEGORY), *leaves, (4, 1, 0, NUMBER), *leaves], TREE_NODE),
        cover=np.ones(6, np.float32),
        detail=np.zeros(6, np.uint32),
        thresholds=np.arange(float(n_thresholds)),
        threshold_starts=np.array([0, 0, n_thresholds]),
        n_levels=np.array([1, 0]),
        level_sets=np.ones(1, np.uint64),
        oblique_columns=np.empty((0, 0), np.uint16),
        oblique_weights=np.empty((0, 1)),
        centers=np.empty(0),
        values=np.eye(3),
    )
    model = TreeEnsemble(
        n_features=2,
        n_classes=3,
        link="identity",
        base=np.zeros(3),
        factors=np.ones(2),
        trees=stumps,
        importances=np.ones(2),
        zero_as_missing=(1,),
    )
    for n_rows in (1, TILE_ROWS):
        model.predict(np.zeros((n_rows, 2)))
    replace(model, zero_as_missing=()).predict(np.zeros((1, 2)))
