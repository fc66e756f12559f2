"""The algorithm `auto`: try methods on the same folds, blend the best, and refit those."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple, cast

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.data import Data
from ensembles.evaluation import tuning
from ensembles.evaluation.auto.blending import blend, is_single, unbiased_predictions
from ensembles.evaluation.auto.candidates import Candidate
from ensembles.evaluation.auto.params import ADDED_COLUMNS, method_of, plain_boosting
from ensembles.evaluation.auto.trials import Trial, Trials
from ensembles.evaluation.extending import Extended, Extender
from ensembles.evaluation.metrics import loss, summarise
from ensembles.evaluation.validation import (
    Estimate,
    FoldModel,
    OutOfTimeError,
    plan_stopping_folds,
    with_deadline,
)
from ensembles.imports import import_lock
from ensembles.methods.base import Method
from ensembles.methods.gradient_boosting import GradientBoosting
from ensembles.methods.params import NAMES, Labels, build, dump
from ensembles.methods.shared.members import drop_training_outputs, training_predictions
from ensembles.methods.voting import Voting
from ensembles.model.base import Model
from ensembles.run import Run

SEARCH_SHARE = 0.92  # of the budget, for the trials and all later work, as it was foreseen
REFIT_SHARE = 0.95  # where a refit is cut short; the rest is for the diagnostics
TOLERANCE = 0.1
_TRIAL_PROGRESS = 0.85


class Choice(NamedTuple):
    method: Method
    model: Model
    estimate: Estimate | None
    extended: Extended
    leaderboard: list[dict[str, Any]]
    warnings: list[str]


class _Member(NamedTuple):
    method: Method
    model: Model
    predictions: Floats  # for the training rows


def choose(params: Mapping[str, Any], data: Data, run: Run, classes: Labels) -> Choice:
    """The best method or blend that can be found and trained on all of `data` within the budget."""
    started, budget = time.time(), params["time_budget"]
    with import_lock:
        import_module("scipy.optimize")  # slow to load, which would upset a trial's timing
    plain, extender = plain_boosting(params, data, classes), Extender(data)
    extender.extend(plain, run)  # now, so that the refit's time is that of its members alone
    plan = plan_stopping_folds(data, plain.random_state, tuning.FOLDS)
    trials = Trials(
        params, extender, plan, started + SEARCH_SHARE * budget, run.stage(0, _TRIAL_PROGRESS)
    )
    if plan:
        trials.search(plain)
    if not trials.done:
        method = method_of(Candidate("random_forest", {}), plain, data) or plain
        extended = extender.extend(method, run)
        warning = (
            f"There are too few rows to compare methods, so auto trained {NAMES[type(method)]}."
        )
        return Choice(method, method.train(extended.data, run), None, extended, [], [warning])

    pool, extended = trials.pool(), extender.extend(trials.done[0].method, run)
    weights, first = trials.weights, trials.done[0].estimate
    predictions = unbiased_predictions(pool, _blocks(first, data))
    places = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].tolist()
    shared = extended.data, started + REFIT_SHARE * budget
    items = [(trials.done[at].method, at == places[0]) for at in places]
    if len(plan) > 1 or run.cluster_map:
        results = run.map(_refit, shared, items)
    else:  # each member gets all the threads, as it had when it was timed
        silent = Run(run.n_threads, checkpoint=run.checkpoint)
        results = (_refit(shared, item, silent) for item in items)
    refitted = zip(places, results, strict=True)
    members = {at: member for at, member in refitted if member}
    warnings = _limit_warnings(trials, members)
    if len(members) < len(places):
        pool = pool.only(list(members))
        weights, predictions = blend(pool), unbiased_predictions(pool, _blocks(first, data))
        members = {at: member for at, member in members.items() if weights[at]}
    final = run.stage(_TRIAL_PROGRESS, 1, rounds=True)
    method, model, estimate = _combine(members, trials.done, weights, extended, final)
    leaderboard = _leaderboard(trials.done, weights, data, classes)
    return Choice(
        method, model, replace(estimate, predictions=predictions), extended, leaderboard, warnings
    )


def overrun_warnings(params: Mapping[str, Any], seconds: float) -> list[str]:
    if seconds <= params["time_budget"] * (1 + TOLERANCE):
        return []
    return [
        f"auto took {seconds:.3g} s, over its time_budget of {params['time_budget']:g} s, as "
        "preparing the table and checking a model cannot be cut short; raise it."
    ]


def _blocks(estimate: Estimate, data: Data) -> Ints:
    """What a check of the blend keeps whole. With `time` it is a window, as periods differ."""
    if data.time is None or len(estimate.fold_models) < 2:
        return estimate.units(data)
    sizes = [len(rows) for _, rows in estimate.fold_models]
    return np.repeat(np.arange(len(sizes)), sizes)


def _refit(shared: tuple[Data, float], item: tuple[Method, bool], run: Run) -> _Member | None:
    """None if time runs out, but the heaviest member is kept, with the rounds that it has."""
    (data, deadline), (method, is_needed) = shared, item
    try:
        if is_needed and isinstance(method, GradientBoosting):
            model = method.train_rounds(data, None, run, deadline - time.time())
            method = replace(method, n_estimators=model.n_rounds)
        else:
            model = method.train(data, run if is_needed else with_deadline(deadline, run))
    except OutOfTimeError:
        return None
    return _Member(method, model, training_predictions(model, data, run))


def _combine(
    members: Mapping[int, _Member],
    trials: Sequence[Trial],
    weights: Floats,
    extended: Extended,
    run: Run,
) -> tuple[Method, Model, Estimate]:
    """One member as it is, or a vote of them all."""
    best, estimates = next(iter(members.values())), [trials[at].estimate for at in members]
    if is_single(weights):
        for entries in zip(*best.model.history.values(), strict=True):
            run.on_round(dict(zip(best.model.history, entries, strict=True)))
        return best.method, best.model, estimates[0]
    data = extended.source
    method = replace(
        cast(Voting, build("voting", data.task, {"voting": "log_odds"} if data.n_classes else {})),
        estimators=[
            (
                trials[at].algorithm,
                replace(one.method, target_statistics=False, derived_features=None),
            )
            for at, one in members.items()
        ],
        weights=weights[list(members)].tolist(),
        **{name: getattr(best.method, name) for name in (*ADDED_COLUMNS, "random_state")},
    )
    fitted = ((drop_training_outputs(one.model), one.predictions) for one in members.values())
    fold_models = [
        FoldModel(method.vote_of([fold_model.model for fold_model in fold], data), fold[0].rows)
        for fold in zip(*(estimate.fold_models for estimate in estimates), strict=True)
    ]
    estimate = replace(estimates[0], fold_models=fold_models, curves=None)
    return method, method.assemble(fitted, extended.data, run), estimate


def _limit_warnings(trials: Trials, members: Mapping[int, _Member]) -> list[str]:
    warnings = (
        [] if len(trials.done) > 1 else ["Only one method fitted into time_budget; raise it."]
    )
    at, heaviest = next(iter(members.items()))
    if heaviest.model.n_rounds < 0.8 * getattr(
        trials.done[at].method, "n_estimators", 0
    ) and isinstance(heaviest.method, GradientBoosting):
        warnings.append(
            "The final training was cut short, so the metrics may be too good; raise time_budget."
        )
    _, n_bytes, row_seconds = np.sum([trials.done[at].costs for at in members], axis=0)
    for name, cost in (("max_model_bytes", n_bytes), ("max_row_seconds", row_seconds)):
        if cost > trials.params[name]:
            warnings.append(f"No method was within {name}, so auto took the one nearest to it.")
    return warnings


def _leaderboard(
    trials: Sequence[Trial], weights: Floats, data: Data, classes: Labels
) -> list[dict[str, Any]]:
    ranked = sorted(zip(trials, weights.tolist(), strict=True), key=lambda one: loss(one[0].scored))
    return [
        {
            "rank": rank,
            "algorithm": trial.algorithm,
            "params": dump(trial.method, classes),
            "metrics": {
                "source": trial.estimate.source,
                **summarise(trial.estimate.scored(data, trial.method.objective())),
            },
            "weight": weight,
            "seconds": round(trial.seconds, 3),
        }
        for rank, (trial, weight) in enumerate(ranked, start=1)
    ]
