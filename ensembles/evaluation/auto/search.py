"""The algorithm `auto`: try methods on the same folds, blend the best, and refit those."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple, cast

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.data import Data
from ensembles.evaluation.auto.blending import blend, is_single, unbiased_predictions
from ensembles.evaluation.auto.candidates import Candidate
from ensembles.evaluation.auto.costs import Costs, interval_seconds
from ensembles.evaluation.auto.params import ADDED_COLUMNS, method_of, plain_boosting
from ensembles.evaluation.auto.refitting import Member, refit
from ensembles.evaluation.auto.trials import Trial, Trials, plan_trials
from ensembles.evaluation.extending import Extended, Extender
from ensembles.evaluation.metrics import loss, summarise
from ensembles.evaluation.validation import (
    Estimate,
    FoldModel,
)
from ensembles.imports import import_lock
from ensembles.methods.base import Method
from ensembles.methods.params import NAMES, Labels, build, dump
from ensembles.methods.shared.members import drop_training_outputs
from ensembles.methods.voting import Voting
from ensembles.model.base import Model
from ensembles.run import Run

SEARCH_SHARE = 0.92  # of the budget, for the trials and all later work, as it was foreseen
REFIT_SHARE = 0.96  # where refits and diagnostics must end; the rest is for metrics and intervals
LOST_SHARE = 0.75
MAX_INTERVAL_SHARE = 0.3
TOLERANCE = 0.1
_TRIAL_PROGRESS = 0.85


class Choice(NamedTuple):
    method: Method
    model: Model
    estimate: Estimate | None
    extended: Extended
    leaderboard: list[dict[str, Any]]
    warnings: list[str]


def choose(
    params: Mapping[str, Any], data: Data, run: Run, classes: Labels, spent: float
) -> Choice:
    """The best method or blend that can be found and trained on all of `data` within the budget.

    `spent` seconds of it have gone, as on loading kernels. If they had to be compiled, the budget
    may be lost already, and then it starts again.
    """
    budget = params["time_budget"]
    started = time.time() - (spent if spent < LOST_SHARE * budget else 0)
    started -= min(interval_seconds(data), MAX_INTERVAL_SHARE * budget)  # as if they were spent
    with import_lock:
        import_module("scipy.optimize")  # slow to load, which would upset a trial's timing
    plain, extender = plain_boosting(params, data, classes), Extender(data)
    plan = plan_trials(plain, extender, run, budget)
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
    chosen = {at: trials.done[at] for at in _heaviest_first(weights)}
    diagnosis_seconds = sum(trial.costs.diagnosis_seconds for trial in chosen.values())
    deadline = started + REFIT_SHARE * budget - diagnosis_seconds
    shares_threads = len(trials.plan) == 1 and not run.cluster_map
    members = refit(chosen, params, extended.data, deadline, run, shares_threads=shares_threads)
    warnings = _limit_warnings(trials, members)
    if len(members) < len(chosen):
        pool = pool.only(list(members))
        weights, predictions = blend(pool), unbiased_predictions(pool, _blocks(first, data))
        members = {at: members[at] for at in _heaviest_first(weights)}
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


def _heaviest_first(weights: Floats) -> list[int]:
    places: list[int] = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].tolist()
    return places


def _blocks(estimate: Estimate, data: Data) -> Ints:
    """What a check of the blend keeps whole. With `time` it is a window, as periods differ."""
    if data.time is None or len(estimate.fold_models) < 2:
        return estimate.units(data)
    sizes = [len(rows) for _, rows in estimate.fold_models]
    return np.repeat(np.arange(len(sizes)), sizes)


def _combine(
    members: Mapping[int, Member],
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


def _limit_warnings(trials: Trials, members: Mapping[int, Member]) -> list[str]:
    warnings = (
        [] if len(trials.done) > 1 else ["Only one method fitted into time_budget; raise it."]
    )
    if next(iter(members.values())).trained_share < 0.8:
        warnings.append(
            "The final training was cut short, so the metrics may be too good; raise time_budget."
        )
    total = Costs(*np.sum([trials.done[at].costs for at in members], axis=0))
    for name, cost in (("max_model_bytes", total.n_bytes), ("max_row_seconds", total.row_seconds)):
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
