"""A bagged ensemble's running scores: from all members, and from those that left each row out."""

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
_ALL, _OOB = range(2)


class _Counts(NamedTuple):
    sums: Floats  # [2, width, row]: the outputs of all members, and of the out-of-bag ones
    n_oob: Floats  # [row]
    top_classes: Array  # uint32 [2, row]: the class of each highest sum, with over two classes
    y: Floats
    weight: Floats
    sample: Array  # the rows whose votes are kept


class OutOfBagScores:
    def __init__(self, data: Data, n_members: int) -> None:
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
        self._n_half = n_members // 2
        self._first_half: Floats | None = None

    def count(self, outputs: MemberOutputs, times_drawn: Array) -> dict[str, float]:
        """Add a member, and give its round's history."""
        self._sample_votes.append(np.empty(len(self._counts.sample), np.int32))
        member_loss, train_loss, oob_loss = _count(
            outputs,
            outputs.labels(self._data, _HALF),
            times_drawn,
            self._counts,
            1 / len(self._sample_votes),  # the model's own factor, so that near ties round alike
            self._total,
            self._data.n_classes > 0,
            self._sample_votes[-1],
        )
        if self._data.n_classes and len(self._sample_votes) == self._n_half:
            self._first_half = self._predictions()
        return {
            "error": member_loss,
            "alpha": 1.0,
            "train_error": train_loss,
            "validation_error": oob_loss,
        }

    def fitted(self) -> Floats:
        sums, share = self._counts.sums[_ALL], 1 / len(self._sample_votes)
        return apply_link(sums, share, "identity", self._data.n_classes)

    def out_of_bag(self) -> OutOfBag:
        votes = np.array(self._sample_votes)
        return OutOfBag(self._predictions(), self._counts.sample, votes, self._first_half)

    def _predictions(self) -> Floats:
        counts = self._counts
        means = counts.sums[_OOB] / np.maximum(counts.n_oob, 1)
        predictions = apply_link(means, 1.0, "identity", self._data.n_classes)
        predictions[counts.n_oob == 0] = np.nan
        return predictions


@kernel
def _count(
    outputs: MemberOutputs,
    labels: Floats,
    times_drawn: Array,
    counts: _Counts,
    share: float,
    total: float,
    is_classifier: bool,
    votes: Array,
) -> tuple[float, float, float]:
    """The member's out-of-bag error, and the ensemble's training and out-of-bag errors."""
    for i, row in enumerate(counts.sample):
        votes[i] = (
            int(labels[outputs.value_index[row]] * is_classifier + 1) * (times_drawn[row] == 0) - 1
        )
    if counts.sums.shape[1] == 1:
        found = _count_scores(outputs, times_drawn, counts, share, is_classifier)
    else:
        found = _count_classes(outputs, labels, times_drawn, counts)
    member_loss, train_loss, oob_loss = found[0] / found[1], found[2] / total, found[3] / found[4]
    if is_classifier:
        return member_loss, train_loss, oob_loss
    return math.sqrt(member_loss), math.sqrt(train_loss), math.sqrt(oob_loss)


@reordered
def _count_scores(
    outputs: MemberOutputs, times_drawn: Array, counts: _Counts, share: float, is_classifier: bool
) -> tuple[float, float, float, float, float]:
    """The member's out-of-bag loss and weight, then the ensemble's training loss, then its
    out-of-bag loss and weight.
    """
    member_loss = member_weight = train_loss = oob_loss = oob_weight = 0.0
    all_sums, oob_sums, n_oob = counts.sums[_ALL, 0], counts.sums[_OOB, 0], counts.n_oob
    values, value_index, y = outputs.values[:, 0], outputs.value_index, counts.y
    for row in range(len(y)):
        value, is_oob, weight = values[value_index[row]], times_drawn[row] == 0, counts.weight[row]
        all_sum, oob_sum = all_sums[row] + value, oob_sums[row] + value * is_oob
        count = n_oob[row] + is_oob
        all_sums[row], oob_sums[row], n_oob[row] = all_sum, oob_sum, count
        member_loss += weight * is_oob * residual_of(value, y[row], _HALF, is_classifier) ** 2
        member_weight += weight * is_oob
        train_loss += weight * residual_of(all_sum * share, y[row], _HALF, is_classifier) ** 2
        weight *= count > 0
        oob_loss += (
            weight * residual_of(oob_sum / max(count, 1.0), y[row], _HALF, is_classifier) ** 2
        )
        oob_weight += weight
    return member_loss, member_weight, train_loss, oob_loss, oob_weight


@helper
def _count_classes(
    outputs: MemberOutputs, labels: Floats, times_drawn: Array, counts: _Counts
) -> tuple[float, float, float, float, float]:
    """`_count_scores` for more than two classes."""
    member_loss = member_weight = train_loss = oob_loss = oob_weight = 0.0
    for row in range(len(counts.y)):
        index, is_oob = outputs.value_index[row], times_drawn[row] == 0
        y, weight = counts.y[row], counts.weight[row]
        counts.n_oob[row] += is_oob
        member_loss += weight * (is_oob & (labels[index] != y))
        member_weight += weight * is_oob
        train_loss += weight * (_vote(outputs, row, 1.0, counts, _ALL) != y)
        weight *= counts.n_oob[row] > 0
        oob_loss += weight * (_vote(outputs, row, 1.0 * is_oob, counts, _OOB) != y)
        oob_weight += weight
    return member_loss, member_weight, train_loss, oob_loss, oob_weight


@helper
def _vote(outputs: MemberOutputs, row: int, vote: float, counts: _Counts, which: int) -> int:
    """Add a member's output for a row, and return the class with the highest sum."""
    sums, index = counts.sums[which], outputs.value_index[row]
    top_class = counts.top_classes[which, row]
    if index < outputs.n_one_hot:  # only this class's sum changes
        sums[index, row] += vote
        difference = sums[index, row] - sums[top_class, row]
        overtakes = (difference > 0) | ((difference == 0) & (index < top_class))
        top_class = index if overtakes else top_class
    else:
        highest = -1.0
        for label in range(len(sums)):
            sums[label, row] += vote * outputs.values[index, label]
            top_class = np.uint32(label) if sums[label, row] > highest else top_class
            highest = max(highest, sums[label, row])
    counts.top_classes[which, row] = top_class
    return int(top_class)
