"""A configuration's error, decomposed into the variance of its refits and the rest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.evaluation.extending import extend
from ensembles.evaluation.metrics import Scored, squared_error
from ensembles.folds import Fold, split
from ensembles.methods.base import Method
from ensembles.run import Run

TEST_SHARE = 0.25


class Decomposition(NamedTuple):
    """`error` is the sum of the next two: a squared error, or the Brier score for classes.

    Refits cannot separate the squared bias from the noise of the target.
    """

    error: float
    bias_squared_plus_noise: float
    variance: float
    n_refits: int
    n_test_rows: int


def bias_variance(
    method: Method, data: Data, n_refits: int = 20, seed: int = 0, run: Run | None = None
) -> Decomposition:
    """Refit `method` on bootstrap samples, and test the refits on rows that none has seen."""
    if n_refits < 2:
        raise ParameterError("A variance needs two refits; raise n_refits.")
    fold = split(data, TEST_SHARE, seed)
    seeds = np.random.default_rng(seed).integers(2**31, size=n_refits).tolist()
    mean = spread = np.zeros((len(fold.test), max(data.n_classes, 1)))
    refits = (run or Run()).map(_refit, (method.resolve(data), data, fold), seeds)
    for count, predictions in enumerate(refits, start=1):
        # Welford's update, which needs no list of all the refits' predictions.
        step = predictions - mean
        mean = mean + step / count
        spread = spread + step * (predictions - mean)
    centre = Scored(data.y[fold.test], mean, data.weight[fold.test])
    rest, variance = squared_error(centre), centre.mean(spread.sum(axis=1)) / n_refits
    return Decomposition(rest + variance, rest, variance, n_refits, len(fold.test))


def _refit(shared: tuple[Method, Data, Fold], seed: int, run: Run) -> Floats:
    method, data, fold = shared
    drawn = np.sort(np.random.default_rng(seed).choice(fold.train, len(fold.train)))
    method, sample = replace(method, random_state=seed), data.take(drawn)
    # The copies of a row are one group, or they would show it its own target.
    extended = extend(replace(sample, group=drawn) if data.group is None else sample, method, run)
    model = extended.for_source(method.train(replace(extended.data, group=sample.group), run))
    return model.predict(data.X[fold.test], None, run.n_threads)
