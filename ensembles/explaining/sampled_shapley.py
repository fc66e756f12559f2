"""Shapley values of any model, estimated from random orders of its features.

Each walk starts at a reference row and takes over the explained row's features one at a time; a
feature is credited with the change that it makes. The changes of a walk add up to the prediction
less the reference's, so the estimate adds up exactly. Each order is also walked backwards, which
cancels the error from pairwise interactions.
"""

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.model.base import Model

MAX_REFERENCE_ROWS = 32
VALUES_PER_EXPLAINED_ROW = 20_000_000
VALUES_PER_BATCH = 2_000_000
SOURCE_ROWS = 1024


def reference_rows(X: Floats) -> Floats:
    """A few made-up rows with the spread of each column of `X`, and none of its rows."""
    random = np.random.default_rng(0)
    n_rows = np.clip(VALUES_PER_EXPLAINED_ROW // X.shape[1] ** 2, 1, MAX_REFERENCE_ROWS)
    ordered = np.sort(X[random.choice(len(X), min(len(X), SOURCE_ROWS), replace=False)], axis=0)
    quantiles = ordered[((np.arange(n_rows) + 0.5) * len(ordered) / n_rows).astype(np.int64)]
    return random.permuted(quantiles, axis=0)


def sampled_shapley(
    model: Model, X: Floats, players: Ints, reference: Floats, rounds: int | None, n_threads: int
) -> tuple[Floats, Floats]:
    """The base values [output] and the contributions [row, output, player]."""
    n_players = int(players.max()) + 1
    random = np.random.default_rng(0)
    contributions = np.zeros((len(X), n_players, model.n_outputs))
    n_rows = max(1, VALUES_PER_BATCH // ((n_players + 1) * max(X.shape[1], model.n_outputs)))
    for start_row in reference:
        forwards = random.permutation(n_players)
        for turns in (forwards, n_players - 1 - forwards):
            taken = turns[players] < np.arange(n_players + 1)[:, None]  # [step, column]
            for first in range(0, len(X), n_rows):
                walks = np.where(taken, X[first : first + n_rows, None], start_row)
                outputs = model.predict(walks.reshape(-1, X.shape[1]), rounds, n_threads)
                changes = np.diff(outputs.reshape(len(walks), n_players + 1, -1), axis=1)
                contributions[first : first + n_rows] += changes[:, turns]
    base_values = model.predict(reference, rounds).mean(axis=0)
    return base_values, contributions.transpose(0, 2, 1) / (2 * len(reference))
