"""Counting a bagged ensemble's votes: on every row, and on the rows that each member left out."""

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.methods.tally import Answers, standing
from ensembles.model.ensemble import OutOfBag
from ensembles.model.outputs import Link, linked

_SAMPLE_ROWS = 2000


class Ballots:
    def __init__(self, data: Data) -> None:
        self.link: Link = "probability" if data.n_classes else "identity"
        self.width = data.n_classes if data.n_classes > 2 else 1
        self._data = data
        self._all, self._unseen = np.zeros((2, self.width, data.n_rows))
        self._n_unseen = np.zeros(data.n_rows)
        self._sample = slice(None, None, -(-data.n_rows // _SAMPLE_ROWS))
        self._sample_votes: list[Array] = []

    def count(self, answers: Answers, is_out: Floats) -> dict[str, float]:
        """Add a member, and give the errors of the ensemble so far."""
        data = self._data
        answers.add_to(self._all, 1.0)
        answers.add_to(self._unseen, 1.0, is_out)
        self._n_unseen += is_out
        said = answers.classes(cut=0.5) if data.n_classes else np.zeros(len(answers.values), bool)
        votes = said.astype(np.int32).take(answers.picks[self._sample])
        self._sample_votes.append(np.where(is_out[self._sample], votes, -1))
        judged = data.weight * (self._n_unseen > 0)
        return {
            "train_error": self._error(self._all, len(self._sample_votes), data.weight),
            "validation_error": self._error(self._unseen, np.maximum(self._n_unseen, 1), judged),
        }

    def _error(self, sums: Floats, counts: Floats | int, weight: Floats) -> float:
        scores = sums / counts if self.width == 1 else sums  # the leader is the same either way
        return standing(scores, self._data, weight, cut=0.5)[0]

    def fitted(self) -> Floats:
        return linked(self._all, 1 / len(self._sample_votes), self.link, self._data.n_classes)

    def out_of_bag(self) -> OutOfBag:
        means = self._unseen / np.maximum(self._n_unseen, 1)
        predictions = linked(means, 1.0, self.link, self._data.n_classes)
        predictions[self._n_unseen == 0] = np.nan
        sample = np.arange(self._data.n_rows)[self._sample]
        return OutOfBag(predictions, sample, np.array(self._sample_votes))
