"""Ensembles whose members' votes add up, whatever the members are."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.model.base import Model
from ensembles.model.links import Link, allowed_links, apply_link, score_width
from ensembles.model.medians import RunningMedians, weighted_medians
from ensembles.parts import Parts, require, take
from ensembles.threads import ThreadPool

# "vote": each member predicts the target, and their votes add up (bagging, AdaBoost).
# "sum": each member is only a step on the score (gradient boosting). It is scored as a vote is.
# "median": the prediction is the members' weighted median (AdaBoost.R2).
Aggregation: TypeAlias = Literal["vote", "sum", "median"]

# A block of rows should fit the cache, yet be worth reading every tree for. Were its rows a power
# of two, all of its columns would compete for the same few cache lines.
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 1000, 5000
_BLOCK_VALUES = 500_000
_MIN_ROWS_PER_THREAD = 1000


class OutOfBag(NamedTuple):
    """The predictions of a bagged model's members for the training rows outside their samples."""

    predictions: Floats  # [row, output], NaN for a row that every member saw
    sample: Array  # some evenly spaced rows
    votes: Array  # [member, row of the sample]: a class, 0 in regression, or -1 for a row it saw
    first_half: Floats | None = None  # for classes: `predictions` by the first half of the members


@dataclass(kw_only=True, eq=False)
class Ensemble(Model):
    """After k rounds the score is (base + the sum of vote x member) x factors[k - 1].

    A score has one value for regression and for two classes, where it is the second class's, and
    otherwise one per class. The link turns it into a prediction. With an `exposure_column`, which
    needs the log link, that is a rate, and `predict` multiplies it by the value in that column.
    """

    link: Link
    aggregation: Aggregation = "vote"
    exposure_column: int | None = None
    base: Floats  # [width]
    factors: Floats  # [round]
    out_of_bag: OutOfBag | None = None  # like `fitted`, not in the file

    @property
    def n_rounds(self) -> int:
        return len(self.factors)

    @property
    @abstractmethod
    def votes(self) -> Floats: ...

    @abstractmethod
    def _prepare(self, X: Floats) -> Any:
        """A block of rows in the form that `_add` takes."""

    @abstractmethod
    def _add(self, block: Any, first: int, last: int, votes: Floats, sums: Floats) -> None:
        """Add those rounds to `sums` [output, row]. Members of one value take outputs in turn."""

    def _new_sums(self, start: Floats, n_rows: int) -> Floats:
        """`start` for every row, as [output, row] in the memory order that `_add` takes."""
        return start[:, None].repeat(n_rows, 1)

    def predict(self, X: Floats, rounds: int | None = None, n_threads: int = 1) -> Floats:
        return self._in_blocks(self._predict_block, X, rounds, n_threads)

    def _in_blocks(
        self,
        predict: Callable[[Floats, int], Floats],
        X: Floats,
        rounds: int | None,
        n_threads: int,
    ) -> Floats:
        X, count = self._checked(X), self._count(rounds)
        if len(X) <= _MIN_BLOCK_ROWS:
            return predict(X, count)
        predictions = np.empty((len(X), self.n_outputs))

        def fill(rows: slice) -> None:
            predictions[rows] = predict(X[rows], count)

        n_threads = max(1, min(n_threads, len(X) // _MIN_ROWS_PER_THREAD))
        with ThreadPool(n_threads) as pool:
            pool.for_each(fill, self._blocks(X, n_threads))
        return predictions

    def scores(self, X: Floats, rounds: int | None = None) -> Floats:
        """The scores before the link, as [row, width]."""
        count = self._count(rounds)
        scores: Floats = self.sums(X, 0, count).T * self.factors[count - 1]
        return scores

    def sums(self, X: Floats, first: int, last: int) -> Floats:
        """The base and the votes of those rounds, as [width, row]."""
        blocks = (self._prepare(X[rows]) for rows in self._blocks(self._checked(X)))
        return _joined([self._sums(block, first, last, self.base) for block in blocks])

    def predict_member(self, X: Floats, index: int) -> Floats:
        return next(self.each_member(X, index))

    def each_member(self, X: Floats, first: int = 0) -> Iterator[Floats]:
        """`predict_member` for each round in turn, with the rows prepared once."""
        blocks = [self._prepare(X[rows]) for rows in self._blocks(self._checked(X))]
        nothing = np.zeros_like(self.base)
        for index in range(first, self.n_rounds):
            sums = _joined([self._sums(block, index, index + 1, nothing) for block in blocks])
            yield apply_link(sums, 1.0, self.link, self.n_classes)

    def staged(self, X: Floats) -> Iterator[Floats]:
        if self.aggregation == "median":
            medians = RunningMedians(len(X))
            for values, vote in zip(self.each_member(X), self.votes, strict=True):
                yield medians.add(values[:, 0], vote)[:, None]
            return
        for scores in self.staged_scores(X):
            yield self._times_exposure(apply_link(scores.T, 1.0, self.link, self.n_classes), X)

    def staged_scores(self, X: Floats) -> Iterator[Floats]:
        """`scores` after each round."""
        blocks = [self._prepare(X[rows]) for rows in self._blocks(self._checked(X))]
        running = [self._sums(block, 0, 0, self.base) for block in blocks]
        for index, factor in enumerate(self.factors):
            for block, sums in zip(blocks, running, strict=True):
                self._add(block, index, index + 1, self.votes, sums)
            yield (_joined(running) * factor).T

    def _blocks(self, X: Floats, n_threads: int = 1) -> list[slice]:
        """Blocks of like size, in a number that the threads share evenly."""
        n_rows = min(max(_BLOCK_VALUES // self.n_features, _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)
        count = max(1, -(-len(X) // (n_rows * n_threads)) * n_threads)
        return [slice(len(X) * i // count, len(X) * (i + 1) // count) for i in range(count)]

    def _predict_block(self, X: Floats, count: int) -> Floats:
        return self._predict_prepared(self._prepare(X), X, count)

    def _predict_prepared(self, block: Any, X: Floats, count: int) -> Floats:
        if self.aggregation == "median":
            values = self._sums(block, 0, count, np.zeros(count))
            return weighted_medians(values.T.copy(), self.votes[:count])[:, None]
        sums = self._sums(block, 0, count, self.base)
        outputs = apply_link(sums, self.factors[count - 1], self.link, self.n_classes)
        return self._times_exposure(outputs, X)

    def _times_exposure(self, rates: Floats, X: Floats) -> Floats:
        return rates if self.exposure_column is None else rates * X[:, self.exposure_column, None]

    def _sums(self, block: Any, first: int, last: int, start: Floats) -> Floats:
        sums = self._new_sums(start, block.n_rows)
        self._add(
            block, first, last, np.ones(last) if self.aggregation == "median" else self.votes, sums
        )
        return sums

    def parts(self) -> Parts:
        return Parts(
            {"link": self.link, "aggregation": self.aggregation, "exposure": self.exposure_column},
            {"base": self.base, "factors": self.factors},
        )

    @staticmethod
    def _fields_from(parts: Parts, n_features: int, n_classes: int) -> dict[str, Any]:
        link, aggregation = parts.header.get("link"), parts.header.get("aggregation")
        require(link in allowed_links(n_classes), "the link is wrong")
        require(aggregation in get_args(Aggregation), "the aggregation is unknown")
        is_plain = link == "identity" and not n_classes
        require(is_plain or aggregation != "median", "only plain numbers have a median")
        base = take(parts, "base", np.float64, score_width(n_classes))
        factors = take(parts, "factors", np.float64, None)
        require(len(factors), "it has no rounds")
        exposure = parts.header.get("exposure")
        is_column = type(exposure) is int and 0 <= exposure < n_features
        require(exposure is None or (is_column and link == "log"), "the exposure is wrong")
        fields = {"n_features": n_features, "n_classes": n_classes, "link": link}
        fields["exposure_column"] = exposure
        return {**fields, "aggregation": aggregation, "base": base, "factors": factors}


def _joined(blocks: list[Floats]) -> Floats:
    """The sums of all rows, in C order whatever that of the blocks."""
    joined = np.empty((len(blocks[0]), sum(sums.shape[1] for sums in blocks)))
    return np.concatenate(blocks, axis=1, out=joined)
