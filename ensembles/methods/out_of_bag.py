"""Counting a bagged ensemble's votes: on every row, and on the rows that each member left out."""

from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Bools, Floats
from ensembles.compiled import helper, kernel
from ensembles.data import Data
from ensembles.methods.tally import (
    Answers,
    add_answers,
    class_standing,
    member_error,
    new_room,
    single_standing,
)
from ensembles.model.ensemble import OutOfBag
from ensembles.model.outputs import Link, linked, score_width

_SAMPLE_ROWS = 2000
_HALF = 0.5


class _Counts(NamedTuple):
    n_members: int
    all: Floats  # [width, row]: the sum of all members' answers
    unseen: Floats  # the same for the members that did not see the row
    n_unseen: Floats
    row_room: Floats
    block_room: Floats


class _Rows(NamedTuple):
    y: Floats
    weight: Floats
    has_classes: bool
    sample: Array


class VoteCount:
    def __init__(self, data: Data) -> None:
        self.link: Link = "probability" if data.n_classes else "identity"
        self.width = score_width(data.n_classes)
        self._data = data
        self._all, self._unseen = np.zeros((2, self.width, data.n_rows))
        self._n_unseen = np.zeros(data.n_rows)
        self._room = np.empty((3, data.n_rows)), new_room()
        self._sample = np.arange(0, data.n_rows, -(-data.n_rows // _SAMPLE_ROWS))
        self._sample_votes: list[Array] = []

    def count(self, answers: Answers, is_out: Bools) -> dict[str, float]:
        """Add a member, and give its round's history."""
        data, votes = self._data, np.empty(len(self._sample), np.int32)
        self._sample_votes.append(votes)
        own, on_all, on_unseen = _count(
            answers,
            answers.verdicts(data, _HALF),
            is_out,
            _Counts(len(self._sample_votes), self._all, self._unseen, self._n_unseen, *self._room),
            _Rows(data.target, data.weight, data.n_classes > 0, self._sample),
            votes,
        )
        return {"error": own, "alpha": 1.0, "train_error": on_all, "validation_error": on_unseen}

    def fitted(self) -> Floats:
        return linked(self._all, 1 / len(self._sample_votes), self.link, self._data.n_classes)

    def out_of_bag(self) -> OutOfBag:
        means = self._unseen / np.maximum(self._n_unseen, 1)
        predictions = linked(means, 1.0, self.link, self._data.n_classes)
        predictions[self._n_unseen == 0] = np.nan
        return OutOfBag(predictions, self._sample, np.array(self._sample_votes))


@kernel
def _count(
    answers: Answers, verdicts: Floats, is_out: Bools, counts: _Counts, rows: _Rows, votes: Array
) -> tuple[float, float, float]:
    """The errors of the member on unseen rows, and of the ensemble on all and on unseen rows."""
    counted, weight = counts.row_room[0], counts.row_room[1]
    for row in range(len(is_out)):
        counted[row] = is_out[row]
        counts.n_unseen[row] += counted[row]
        weight[row] = rows.weight[row] * counted[row]
    for i, row in enumerate(rows.sample):
        votes[i] = int(verdicts[answers.picks[row]] * rows.has_classes + 1) * is_out[row] - 1
    own = member_error(verdicts, answers.picks, rows.y, weight, rows.has_classes)
    values, picks, n_one_hot = answers
    add_answers(counts.all, values, picks, n_one_hot, 1.0, counted[:0])
    add_answers(counts.unseen, values, picks, n_one_hot, 1.0, counted)
    for row in range(len(is_out)):
        counted[row] = counts.n_members
    on_all = _error(counts.all, counted, rows.weight, counts, rows)
    for row in range(len(is_out)):
        weight[row] = rows.weight[row] * (counts.n_unseen[row] > 0)
    return own, on_all, _error(counts.unseen, counts.n_unseen, weight, counts, rows)


@helper
def _error(sums: Floats, n_votes: Floats, weight: Floats, counts: _Counts, rows: _Rows) -> float:
    if len(sums) > 1:  # the same class leads in the sum as in the mean
        return class_standing(sums, rows.y, weight, counts.block_room)[0]
    means = counts.row_room[2]
    for row in range(len(means)):
        means[row] = sums[0, row] / max(n_votes[row], 1.0)
    return single_standing(means, rows.y, weight, _HALF, rows.has_classes)[0]
