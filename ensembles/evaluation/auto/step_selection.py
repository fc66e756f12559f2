"""Choosing a network's steps by the folds' mean loss, as `round_selection` chooses rounds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ensembles.errors import EnsembleError
from ensembles.evaluation.extending import ExtendedModel, Extender
from ensembles.evaluation.validation import Estimate, FoldModel, Source, Validated
from ensembles.folds import Fold
from ensembles.methods.mlp import MLP, Snapshot
from ensembles.run import Run


class _TrainedFold(NamedTuple):
    snapshots: list[Snapshot]
    wrapper: ExtendedModel  # adds the fold's columns to a row

    def at(self, check: int) -> Snapshot:
        return self.snapshots[min(check, len(self.snapshots) - 1)]


def with_best_steps(
    method: MLP, extender: Extender, plan: list[Fold], run: Run, seconds: float
) -> tuple[Validated, float]:
    """The method for all rows with its estimate, and its epochs over those that a fold took.

    Each fold trains one network, which also stops once it has taken `seconds`.
    """
    data, items = extender.data, list(zip(plan, method.seeds(len(plan)), strict=True))
    trained = [one for one in run.map(_train_fold, (method, extender, seconds), items) if one]
    if len(trained) < len(plan):
        return Validated(method, None), 0.0
    fold_models = []
    for at, (own, fold) in enumerate(zip(trained, plan, strict=True)):
        snapshot = own.at(_best_check(trained[:at] + trained[at + 1 :] or trained))
        fold_models.append(FoldModel(replace(own.wrapper, inner=snapshot.model), fold.test))
    source: Source = "cross_validation" if len(plan) > 1 else "holdout"
    estimate = Estimate.from_fold_models(fold_models, source, data, run)
    n_rows = round(np.mean([len(fold.train) for fold in plan]))
    best = max(one.at(_best_check(trained)).n_steps for one in trained)
    n_steps = round(best * np.sqrt(data.n_rows / n_rows))
    n_taken = float(np.mean([one.snapshots[-1].n_steps for one in trained]))
    epochs = n_steps * method.batch_rows(data.n_rows) / data.n_rows
    fold_epochs = n_taken * method.batch_rows(n_rows) / n_rows
    return Validated(replace(method, n_steps=n_steps), estimate), epochs / fold_epochs


def _train_fold(
    shared: tuple[MLP, Extender, float], item: tuple[Fold, int], run: Run
) -> _TrainedFold | None:
    (method, extender, seconds), (fold, seed) = shared, item
    try:
        extended = extender.extend(method, run, fold.train)
        train, test = (method.with_class_weights(extended.data.take(rows)) for rows in fold)
        snapshots = method.snapshots(train, test, run, seed, seconds)
    except EnsembleError:
        return None
    return _TrainedFold(snapshots, extended.wrap(snapshots[0].model))


def _best_check(trained: Sequence[_TrainedFold]) -> int:
    checks = range(max(len(one.snapshots) for one in trained))
    return min(checks, key=lambda check: sum(one.at(check).loss for one in trained))
