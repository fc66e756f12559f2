"""Proposing derived features: those that explain a model's residuals better than their columns do.

A candidate sorts the training rows into bins: the quantiles of a derived number, or the pairs of
two categories' levels. With no signal, each bin's (sum of residuals)^2 / (sum of their squares) is
near 1. The excess over that is the candidate's score. Validation makes the final choice.
"""

from itertools import combinations

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.data import Data
from ensembles.evaluation.extending import (
    MANY_LEVELS,
    MAX_STATISTICS_CLASSES,
    Extender,
    free_numbers,
)
from ensembles.evaluation.round_selection import BoostedFold
from ensembles.methods.base import Method
from ensembles.model.tree_ensemble import TreeEnsemble
from ensembles.run import Run
from ensembles.transforms.category_statistics import keys_of
from ensembles.transforms.derived_numbers import OPERATORS, PAIR, DerivedNumbers, Formula

MAX_NUMBERS, MAX_CATEGORIES = 7, 9  # the columns that are combined
MAX_DERIVED_NUMBERS, MAX_PAIRS = 6, 8
NUMBER_ROWS, PAIR_ROWS = 4000, 30_000
QUANTILES = 12
MIN_NUMBER_SCORE, MIN_PAIR_SCORE = 2.0, 3.0  # in standard deviations


def propose_features(
    method: Method, boosted: BoostedFold, rounds: int, extender: Extender, run: Run
) -> list[list[Formula]]:
    """Pairs of categories and derived numbers, as sets to try. They come from training rows only.

    `rounds` should be too few to overfit, since residuals would then be all noise.
    """
    data, model, train = extender.data, boosted.model, boosted.fold.train
    categories = _many_level_pairs(data)
    is_number = free_numbers(method, data)
    if not isinstance(model.inner, TreeEnsemble) or not (categories or is_number.sum() > 1):
        return []
    shuffled = np.random.default_rng(0).permutation(train)
    rows = shuffled[: PAIR_ROWS if categories else NUMBER_ROWS]
    X, as_fitted = data.X[rows], extender.extend(method, run, train).data.X[rows]
    predictions = model.inner.predict(as_fitted, min(rounds, model.n_rounds), run.n_threads)
    truth = (
        data.y[rows, None] == np.arange(data.n_classes) if data.n_classes else data.y[rows, None]
    )
    residuals = ((truth - predictions) * data.weight[rows, None]).T[data.n_classes == 2 :]
    residuals /= np.abs(residuals).max() or 1.0
    residuals -= residuals.mean(axis=1, keepdims=True)
    importances = np.where(is_number, model.inner.importances[: data.n_features], 0)
    ranked = np.argsort(-importances, kind="stable")[: np.count_nonzero(importances)]
    numbers = [at for at in ranked[: 4 * MAX_NUMBERS].tolist() if len(np.unique(X[:500, at])) > 4]
    proposals = (
        _best_pairs(categories, X, residuals),
        _best_numbers(numbers[:MAX_NUMBERS], X[:NUMBER_ROWS], residuals[:, :NUMBER_ROWS]),
    )
    return [formulas for formulas in proposals if formulas]


def _many_level_pairs(data: Data) -> list[tuple[int, int]]:
    """Trees find the interactions of categories with few levels by themselves."""
    if data.n_classes > MAX_STATISTICS_CLASSES:
        return []
    categories = np.flatnonzero(data.categorical).tolist()
    n_levels = {at: np.fmax.reduce(data.X[:, at], initial=0) + 1 for at in categories}
    largest = sorted(sorted(categories, key=lambda at: -n_levels[at])[:MAX_CATEGORIES])
    return [
        (a, b) for a, b in combinations(largest, 2) if n_levels[a] * n_levels[b] > 4 * MANY_LEVELS
    ]


def _best_pairs(pairs: list[tuple[int, int]], X: Floats, residuals: Floats) -> list[Formula]:
    def excess(*columns: int) -> tuple[float, float]:
        return _excess(np.unique(keys_of(X, columns), return_inverse=True)[1], residuals)

    alone = {at: max(excess(at)[0], 0) for at in {at for pair in pairs for at in pair}}
    scores = {}
    for left, right in pairs:
        gain, deviation = excess(left, right)
        scores[Formula(left, PAIR, right)] = (gain - alone[left] - alone[right]) / deviation
    return _best(scores, MIN_PAIR_SCORE)[:MAX_PAIRS]


def _best_numbers(columns: list[int], X: Floats, residuals: Floats) -> list[Formula]:
    def score(values: Floats) -> float:
        sample = np.sort(values[:256])
        edges = sample[np.arange(1, QUANTILES) * len(sample) // QUANTILES]
        gain, deviation = _excess(edges.searchsorted(values), residuals)
        return gain / deviation

    alone = {at: max(score(X[:, at]), 0) for at in columns}
    scores = {}
    for left, right in combinations(sorted(columns), 2):
        formulas = tuple(Formula(left, operator, right) for operator in OPERATORS)
        own = list(map(score, DerivedNumbers(formulas).apply(X, {}).T))
        scores[formulas[int(np.argmax(own))]] = max(own) - max(alone[left], alone[right])
    return _best(scores, MIN_NUMBER_SCORE)[:MAX_DERIVED_NUMBERS]


def _excess(bins: Ints, residuals: Floats) -> tuple[float, float]:
    """The chi-squared statistic less its degrees of freedom, and its deviation by chance."""
    sizes = np.bincount(bins)
    excess = -float(len(residuals) * np.count_nonzero(sizes))
    for own in residuals:
        excess += (np.bincount(bins, own) ** 2 / (np.bincount(bins, own**2) + 1e-300)).sum()
    return excess, float(np.sqrt(2 * len(residuals) * (1 - 1 / sizes[sizes > 0]).sum() + 1))


def _best(scores: dict[Formula, float], least: float) -> list[Formula]:
    return sorted((one for one in scores if scores[one] > least), key=lambda one: -scores[one])
