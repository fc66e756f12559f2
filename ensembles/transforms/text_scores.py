"""A text column as the scores of a linear model on the TF-IDF of its hashed n-grams.

The model is ridge regression, or for each class a support vector machine with the squared hinge
loss. Both are solved by dual coordinate descent (Hsieh et al. 2008), which visits one document at a
time. A bucket's weights in all the fits of a `CrossFit` fill one SIMD vector, so that they cost
about as much as one fit. Only the buckets' numbers are stored, never a word.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from ensembles.arrays import Array, Floats, Ints, aligned_zeros
from ensembles.columns.schema import Schema
from ensembles.jit.decorators import helper, kernel, unsigned
from ensembles.jit.simd import load, store
from ensembles.parts import Parts, require, take
from ensembles.run import Run
from ensembles.transforms.base import AddedColumns, MatrixColumn, row_major, stored_indices
from ensembles.transforms.cross_fitting import FULL_FIT, N_FITS, CrossFit, Targets
from ensembles.transforms.ngrams import (
    MAX_DOCUMENT_BYTES,
    MAX_NGRAMS_PER_BYTE,
    Corpus,
    Ngrams,
    hash_distinct,
)

MIN_BUCKETS, MAX_BUCKETS = 2**10, 2**18
MAX_WEIGHTS = 2**22
MAX_FITTED_BYTES = 2**24  # of a larger corpus, a sample is learned from
MIN_DOCUMENTS = 2  # of a bucket: rarer n-grams teach nothing, and would single a document out
WORD_WEIGHT = 2.5  # against runs of letters, which outnumber words
L2_PENALTY = 1.0
EPOCHS = 5
_SCORED_DOCUMENTS = 2048


@dataclass(frozen=True, eq=False)
class TextScores(AddedColumns):
    """A score is 0 for an average text, and grows with the target or the class's probability."""

    kind = "text_scores"

    column: int
    classes: tuple[int, ...]
    table: Array  # float32 [bucket, 1 + output]: the squared IDF, then the weights times the IDF

    @classmethod
    def fit(
        cls, column: int, corpus: Corpus, targets: Targets, plan: CrossFit, run: Run
    ) -> tuple[Self, Floats]:
        """The transform, and the rows' cross-fitted scores."""
        random, n_outputs = np.random.default_rng(0), len(targets.values)
        shuffled = random.permutation(len(corpus.starts))
        n_fitted = np.searchsorted(corpus.sizes[shuffled].cumsum(), MAX_FITTED_BYTES)
        rows, other_rows = np.split(shuffled, [n_fitted])
        wanted = min(4 * corpus.sizes.sum(), MAX_BUCKETS, MAX_WEIGHTS // n_outputs)
        n_buckets = 1 << int(max(wanted, MIN_BUCKETS)).bit_length() - 1
        ngrams = corpus.take(rows).ngrams(n_buckets)
        table = np.zeros((n_buckets, 1 + n_outputs), np.float32)
        table[:, 0] = squared_idf = _squared_idf(ngrams, n_buckets)
        order = np.concatenate([random.permutation(len(rows)) for _ in range(EPOCHS)])
        learns = plan.learns[plan.block[rows]].astype(np.float32).ravel()
        penalties = L2_PENALTY / np.maximum(targets.weight[rows], 1e-9)
        scores = np.empty((len(shuffled), n_outputs))
        centered, is_hinge = targets.values - targets.means[:, None], bool(targets.classes)
        for output, values in enumerate(centered):
            run.checkpoint()
            scale = np.abs(values).max() or 1.0  # so that float32 holds any target
            weights = aligned_zeros((n_buckets * N_FITS,), np.float32)
            duals = np.zeros_like(learns)
            problem: tuple[Floats, Floats, Array] = values[rows] / scale, penalties, learns
            _solve(
                *ngrams,
                squared_idf,
                *problem,
                is_hinge,
                order,
                duals,
                weights,
                aligned_zeros((N_FITS,), np.float32),
            )
            table[:, 1 + output] = weights[FULL_FIT::N_FITS]
            for some, own in chain([(rows, ngrams)], _in_batches(corpus, other_rows, n_buckets)):
                fitted = np.empty((len(some), N_FITS), np.float32)
                _score_fits(*own, squared_idf, weights, fitted.ravel())
                scores[some, output] = fitted[np.arange(len(some)), plan.fit_of[some]]
        return cls(column, targets.classes, table), scores

    def outputs(self, columns: Sequence[MatrixColumn], schema: Schema) -> list[MatrixColumn]:
        sources, labels = columns[self.column].sources, schema.classes or []
        name = f"{schema.features[sources[0]].name}.score"
        names = [f"{name}({labels[one]})" for one in self.classes] or [name]
        return [MatrixColumn(one, sources) for one in names]

    def apply(self, X: Floats, texts: Mapping[int, Corpus]) -> Floats:
        return self.scores(texts[self.column])

    def scores(self, corpus: Corpus) -> Floats:
        sums = np.zeros((len(corpus.starts), self.table.shape[1]))
        room = MAX_NGRAMS_PER_BYTE * min(len(corpus.text), MAX_DOCUMENT_BYTES)
        scratch = np.zeros(len(self.table) // 64, np.int64), np.empty(room, np.int32)
        _score(*corpus, self.table, *scratch, sums)
        return sums[:, 1:]

    def parts(self) -> Parts:
        header = {"columns": [self.column], "classes": list(self.classes)}
        return Parts(header, {"table": self.table})

    @classmethod
    def from_parts(cls, parts: Parts, columns: Sequence[MatrixColumn], schema: Schema) -> Self:
        read = stored_indices(parts, "columns", len(columns))
        is_text = len(read) == 1 and columns[read[0]].sources[0] in schema.text_features
        require(is_text, "text scores name no text column")
        classes = stored_indices(parts, "classes", len(schema.classes or ()))
        table = take(parts, "table", np.float32, None, 1 + max(len(classes), 1))
        is_sound = len(table) >= MIN_BUCKETS and len(table).bit_count() == 1
        require(is_sound and table[:, 0].min() >= 0, "the weights of a text column are wrong")
        return cls(read[0], classes, row_major(table))


def _in_batches(corpus: Corpus, rows: Ints, n_buckets: int) -> Iterator[tuple[Ints, Ngrams]]:
    for start in range(0, len(rows), _SCORED_DOCUMENTS):
        some = rows[start : start + _SCORED_DOCUMENTS]
        yield some, corpus.take(some).ngrams(n_buckets)


def _squared_idf(ngrams: Ngrams, n_buckets: int) -> Array:
    counts = np.zeros(n_buckets, np.int64)
    np.add.at(counts, ngrams.buckets, 1)
    idf = np.log(len(ngrams.starts) / (1 + counts)) + 1
    idf[: n_buckets // 2] *= WORD_WEIGHT
    return np.where(counts < MIN_DOCUMENTS, 0, idf**2).astype(np.float32)


@kernel
def _solve(
    buckets: Array,
    starts: Ints,
    squared_idf: Array,
    targets: Floats,
    penalties: Floats,
    learns: Array,
    is_hinge: bool,
    order: Ints,
    duals: Array,
    weights: Array,
    scores: Array,
) -> None:
    """`learns` and `duals` are [document * fit], `weights` [bucket * fit], and `scores` [fit]."""
    for document in order:
        own, at = buckets[starts[document] : starts[document + 1]], document * N_FITS
        scale = _score_document(own, squared_idf, weights, scores, 0)
        target, penalty = targets[document], penalties[document]
        for fit in range(N_FITS):
            before = duals[at + fit]
            dual = before + (target - scores[fit] - penalty * before) / (1 + penalty)
            dual = 0.0 if is_hinge and dual * target < 0 else dual * learns[at + fit]
            scores[fit], duals[at + fit] = (dual - before) * scale, dual
        steps = load(scores, 0)
        for bucket in own:
            place = bucket * N_FITS
            store(weights, place, load(weights, place) + steps * squared_idf[unsigned(bucket)])


@kernel
def _score_fits(
    buckets: Array, starts: Ints, squared_idf: Array, weights: Array, scores: Array
) -> None:
    for document in range(len(starts) - 1):
        own = buckets[starts[document] : starts[document + 1]]
        _score_document(own, squared_idf, weights, scores, document * N_FITS)


@helper
def _score_document(
    own: Array, squared_idf: Array, weights: Array, scores: Array, at: int
) -> float:
    """Write the score of each fit, and give the factor that brings the TF-IDF to length 1."""
    store(scores, at, 0)
    sums, squared_length = load(scores, at), 0.0
    for bucket in own:
        sums = sums + load(weights, bucket * N_FITS)
        squared_length += squared_idf[unsigned(bucket)]
    scale = 1 / math.sqrt(squared_length) if squared_length else 0.0
    store(scores, at, sums * scale)
    return scale


@kernel
def _score(
    text: Array, starts: Ints, stops: Ints, table: Array, seen: Ints, buckets: Array, sums: Floats
) -> None:
    for document, own in enumerate(sums):
        letters = text[starts[document] : stops[document]]
        for bucket in buckets[: hash_distinct(letters, len(table) // 2, seen, buckets, 0)]:
            for column in range(len(own)):
                own[column] += table[unsigned(bucket), column]
        scale = 1 / math.sqrt(own[0]) if own[0] else 0.0
        for column in range(len(own)):
            own[column] *= scale
