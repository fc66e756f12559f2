"""Counting a bagged ensemble's votes: on every row, and on the rows that each member left out."""

import math
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.jit.decorators import helper, kernel, reordered
from ensembles.methods.shared.training_scores import MemberOutputs, residual_of
from ensembles.model.ensemble import OutOfBag
from ensembles.model.links import apply_link, score_width

_SAMPLE_ROWS = 2000
_HALF = 0.5
_ALL, _UNSEEN = range(2)


class _Counts(NamedTuple):
    sums: Floats  # [2, width, row]: the answers of all members, and of those that did not see it
    n_unseen: Floats  # [row]
    leaders: Array  # uint32 [2, row]: the class of each highest sum, if there are over two classes
    y: Floats
    weight: Floats
    sample: Array  # the rows whose votes are kept


class OutOfBagScores:
    def __init__(self, data: Data) -> None:
        self.width, n_rows = score_width(data.n_classes), data.n_rows
        self._data, self._total = data, float(data.weight.sum())
        self._counts = _Counts(
            np.zeros((2, self.width, n_rows)),
            np.zeros(n_rows),
            np.zeros((2, n_rows), np.uint32),
            data.target,
            data.weight,
            np.arange(0, n_rows, -(-n_rows // _SAMPLE_ROWS)),
        )
        self._sample_votes: list[Array] = []

    def count(self, answers: MemberOutputs, times_drawn: Array) -> dict[str, float]:
        """Add a member, and give its round's history."""
        self._sample_votes.append(np.empty(len(self._counts.sample), np.int32))
        own, on_all, on_unseen = _count(
            answers,
            answers.labels(self._data, _HALF),
            times_drawn,
            self._counts,
            1 / len(self._sample_votes),  # the model's own factor, so that near ties fall alike
            self._total,
            self._data.n_classes > 0,
            self._sample_votes[-1],
        )
        return {"error": own, "alpha": 1.0, "train_error": on_all, "validation_error": on_unseen}

    def fitted(self) -> Floats:
        sums, share = self._counts.sums[_ALL], 1 / len(self._sample_votes)
        return apply_link(sums, share, "identity", self._data.n_classes)

    def out_of_bag(self) -> OutOfBag:
        counts = self._counts
        means = counts.sums[_UNSEEN] / np.maximum(counts.n_unseen, 1)
        predictions = apply_link(means, 1.0, "identity", self._data.n_classes)
        predictions[counts.n_unseen == 0] = np.nan
        return OutOfBag(predictions, counts.sample, np.array(self._sample_votes))


@kernel
def _count(
    answers: MemberOutputs,
    labels: Floats,
    times_drawn: Array,
    counts: _Counts,
    share: float,
    total: float,
    classes: bool,
    votes: Array,
) -> tuple[float, float, float]:
    """The errors of the member on unseen rows, and of the ensemble on all and on unseen rows."""
    for i, row in enumerate(counts.sample):
        votes[i] = int(labels[answers.value_index[row]] * classes + 1) * (times_drawn[row] == 0) - 1
    if counts.sums.shape[1] == 1:
        found = _count_scores(answers, times_drawn, counts, share, classes)
    else:
        found = _count_classes(answers, labels, times_drawn, counts)
    own, on_all, on_unseen = found[0] / found[1], found[2] / total, found[3] / found[4]
    if classes:
        return own, on_all, on_unseen
    return math.sqrt(own), math.sqrt(on_all), math.sqrt(on_unseen)


@reordered
def _count_scores(
    answers: MemberOutputs, times_drawn: Array, counts: _Counts, share: float, classes: bool
) -> tuple[float, float, float, float, float]:
    """The member's loss and the weight it is over, the loss on all rows, and the unseen rows'."""
    own = own_weight = on_all = on_unseen = unseen_weight = 0.0
    every, unseen, n_unseen = counts.sums[_ALL, 0], counts.sums[_UNSEEN, 0], counts.n_unseen
    values, value_index, y = answers.values[:, 0], answers.value_index, counts.y
    for row in range(len(y)):
        value, is_out, weight = values[value_index[row]], times_drawn[row] == 0, counts.weight[row]
        of_all, of_unseen = every[row] + value, unseen[row] + value * is_out
        count = n_unseen[row] + is_out
        every[row], unseen[row], n_unseen[row] = of_all, of_unseen, count
        own += weight * is_out * residual_of(value, y[row], _HALF, classes) ** 2
        own_weight += weight * is_out
        on_all += weight * residual_of(of_all * share, y[row], _HALF, classes) ** 2
        weight *= count > 0
        on_unseen += weight * residual_of(of_unseen / max(count, 1.0), y[row], _HALF, classes) ** 2
        unseen_weight += weight
    return own, own_weight, on_all, on_unseen, unseen_weight


@helper
def _count_classes(
    answers: MemberOutputs, labels: Floats, times_drawn: Array, counts: _Counts
) -> tuple[float, float, float, float, float]:
    """`_count_scores` for more than two classes."""
    own = own_weight = on_all = on_unseen = unseen_weight = 0.0
    for row in range(len(counts.y)):
        pick, is_out = answers.value_index[row], times_drawn[row] == 0
        y, weight = counts.y[row], counts.weight[row]
        counts.n_unseen[row] += is_out
        own += weight * (is_out & (labels[pick] != y))
        own_weight += weight * is_out
        on_all += weight * (_vote(answers, row, 1.0, counts, _ALL) != y)
        weight *= counts.n_unseen[row] > 0
        on_unseen += weight * (_vote(answers, row, 1.0 * is_out, counts, _UNSEEN) != y)
        unseen_weight += weight
    return own, own_weight, on_all, on_unseen, unseen_weight


@helper
def _vote(answers: MemberOutputs, row: int, vote: float, counts: _Counts, which: int) -> int:
    """Add a member's answer for a row, and return the class that now leads."""
    sums, leader, pick = counts.sums[which], counts.leaders[which, row], answers.value_index[row]
    if pick < answers.n_one_hot:  # only this class can overtake
        sums[pick, row] += vote
        ahead = sums[pick, row] - sums[leader, row]
        leader = pick if (ahead > 0) | ((ahead == 0) & (pick < leader)) else leader
    else:
        highest = -1.0
        for label in range(len(sums)):
            sums[label, row] += vote * answers.values[pick, label]
            leader = np.uint32(label) if sums[label, row] > highest else leader
            highest = max(highest, sums[label, row])
    counts.leaders[which, row] = leader
    return int(leader)
