"""A bagged ensemble's running scores: from all members, and from those that left each row out."""

import math
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.jit.decorators import helper, kernel, reordered, signed, unsigned
from ensembles.methods.shared.training_scores import MemberOutputs, residual_of
from ensembles.model.ensemble import OutOfBag
from ensembles.model.links import apply_link, score_width

_SAMPLE_ROWS = 2000
_HALF = 0.5
_TO_NEXT_FLOAT = 0.6 * 2.0**-52  # adding this share of a float rounds to the next one
_ALL, _OOB = range(2)


class _Counts(NamedTuple):
    """Each first axis has the sums of all members, and then those of the out-of-bag ones.

    With more than two classes, most votes are for a row's own class and touch only `scores`.
    """

    scores: Floats  # [2, row]: the sum of the outputs, or of those for the row's own class
    other_classes: Floats  # [2, row, class]: the sums for the others, with over two classes
    needed: Floats  # [2, row]: the least score with which the row's own class beats those
    n_oob: Floats  # [row]
    member_scores: Floats  # [row]: what the last member added to `scores`
    y: Floats
    weight: Floats
    sample: Array  # the rows whose votes are kept


class OutOfBagScores:
    def __init__(self, data: Data, n_members: int) -> None:
        self.width, n_rows = score_width(data.n_classes), data.n_rows
        self._data, self._total = data, float(data.weight.sum())
        self._counts = _Counts(
            np.zeros((2, n_rows)),
            np.zeros((2, n_rows, self.width * (self.width > 1))),
            np.zeros((2, n_rows)),
            np.zeros(n_rows),
            np.empty(n_rows),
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
        share = 1 / len(self._sample_votes)
        return apply_link(self._sums(_ALL).T, share, "identity", self._data.n_classes)

    def out_of_bag(self) -> OutOfBag:
        votes = np.array(self._sample_votes)
        return OutOfBag(self._predictions(), self._counts.sample, votes, self._first_half)

    def _predictions(self) -> Floats:
        counts = self._counts
        means = self._sums(_OOB) / np.maximum(counts.n_oob, 1)[:, None]
        predictions = apply_link(means.T, 1.0, "identity", self._data.n_classes)
        predictions[counts.n_oob == 0] = np.nan
        return predictions

    def _sums(self, which: int) -> Floats:
        """[row, width]"""
        scores: Floats = self._counts.scores[which, :, None]
        sums: Floats = self._counts.other_classes[which]
        if self.width == 1:
            return scores
        np.put_along_axis(sums, self._data.y[:, None], scores, axis=1)  # no vote reads these
        return sums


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
    if counts.other_classes.size:
        wrong_weight = _count_other_classes(outputs, labels, times_drawn, counts)
        found = _count_own_classes(wrong_weight, outputs, times_drawn, counts)
    else:
        found = _count_scores(outputs, times_drawn, counts, share, is_classifier)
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
    all_sums, oob_sums, n_oob = counts.scores[_ALL], counts.scores[_OOB], counts.n_oob
    values, y, own = outputs.values[:, 0], counts.y, counts.member_scores
    for row in range(len(y)):
        own[row] = values[outputs.value_index[row]]
    _add_member(times_drawn, counts)
    for row in range(len(y)):
        weight, is_oob, count = counts.weight[row], times_drawn[row] == 0, n_oob[row]
        member_loss += weight * is_oob * residual_of(own[row], y[row], _HALF, is_classifier) ** 2
        member_weight += weight * is_oob
        train_loss += weight * residual_of(all_sums[row] * share, y[row], _HALF, is_classifier) ** 2
        weight, oob_mean = weight * (count > 0), oob_sums[row] / max(count, 1.0)
        oob_loss += weight * residual_of(oob_mean, y[row], _HALF, is_classifier) ** 2
        oob_weight += weight
    return member_loss, member_weight, train_loss, oob_loss, oob_weight


@helper
def _add_member(times_drawn: Array, counts: _Counts) -> None:
    """Add `member_scores`. A loop that wrote all three arrays would not be vectorised."""
    own, all_sums, oob_sums = counts.member_scores, counts.scores[_ALL], counts.scores[_OOB]
    for row in range(len(own)):
        all_sums[row] += own[row]
    for row in range(len(own)):
        oob_sums[row] += own[row] * (times_drawn[row] == 0)
        counts.n_oob[row] += times_drawn[row] == 0


@helper
def _count_other_classes(
    outputs: MemberOutputs, labels: Floats, times_drawn: Array, counts: _Counts
) -> float:
    """Add each output that is not one whole vote for the row's class. Returns the member's loss."""
    value_index, loss = outputs.value_index, 0.0
    for row in range(len(value_index)):
        if _is_own_vote(outputs, row, counts.y):
            continue
        index, is_oob, own = value_index[row], times_drawn[row] == 0, int(counts.y[row])
        loss += counts.weight[row] * (is_oob & (labels[index] != own))
        for which in range(1 + is_oob):
            if index < outputs.n_one_hot:
                _add_vote(1.0, signed(index), own, which, row, counts)
                continue
            for label, vote in enumerate(outputs.values[index]):
                if label == own:
                    counts.scores[which, row] += vote
                else:
                    _add_vote(vote, label, own, which, row, counts)
    return loss


@helper
def _is_own_vote(outputs: MemberOutputs, row: int, y: Floats) -> bool:
    index = outputs.value_index[row]
    return bool((index < outputs.n_one_hot) & (np.int32(index) == y[row]))


@helper
def _add_vote(vote: float, label: int, own: int, which: int, row: int, counts: _Counts) -> None:
    counts.other_classes[unsigned(which), row, unsigned(label)] += vote
    total = counts.other_classes[unsigned(which), row, unsigned(label)]
    needed = total + total * _TO_NEXT_FLOAT * (label < own)  # a tie goes to the first class
    counts.needed[unsigned(which), row] = max(counts.needed[unsigned(which), row], needed)


@reordered
def _count_own_classes(
    member_loss: float, outputs: MemberOutputs, times_drawn: Array, counts: _Counts
) -> tuple[float, float, float, float, float]:
    """Add the remaining votes, and return the same sums as `_count_scores`."""
    member_weight = train_loss = oob_loss = oob_weight = 0.0
    all_sums, oob_sums, n_oob = counts.scores[_ALL], counts.scores[_OOB], counts.n_oob
    all_needed, oob_needed = counts.needed[_ALL], counts.needed[_OOB]
    for row in range(len(n_oob)):
        counts.member_scores[row] = _is_own_vote(outputs, row, counts.y)
    _add_member(times_drawn, counts)
    for row in range(len(n_oob)):
        weight = counts.weight[row]
        member_weight += weight * (times_drawn[row] == 0)
        train_loss += weight * (all_sums[row] < all_needed[row])
        oob_loss += weight * (oob_sums[row] < oob_needed[row])
        oob_weight += weight * (n_oob[row] > 0)
    return member_loss, member_weight, train_loss, oob_loss, oob_weight
