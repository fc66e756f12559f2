"""The algorithm `auto`: try the methods on the same folds until time is up, and blend the best."""

import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Annotated, Any, NamedTuple, cast

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.evaluation.auto.blending import TrialPool, blend, is_single, unbiased_predictions
from ensembles.evaluation.auto.candidates import Candidate, candidates
from ensembles.evaluation.extending import Extender
from ensembles.evaluation.metrics import Scored, loss, summarise
from ensembles.evaluation.validation import (
    Estimate,
    FoldModel,
    OutOfTimeError,
    Validated,
    cross_validate,
    plan_folds,
    with_early_stopping,
)
from ensembles.folds import Fold
from ensembles.imports import import_lock
from ensembles.methods.base import Method
from ensembles.methods.gradient_boosting import GradientBoosting
from ensembles.methods.params import Labels, build, dump
from ensembles.methods.voting import Voting
from ensembles.run import Run

FOLDS = 5
SPARE_SHARE = 0.1  # of the budget, for the diagnostics and for refits that take longer than guessed
LIKELY_MEMBERS = 3
SOLVER_LOAD_SECONDS = 3  # importing scikit-learn, which no deadline can interrupt


class AutoParams(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    time_budget: Annotated[
        float, Field(gt=0, le=86_400, description="Seconds for the trials and the final training.")
    ] = 30
    random_state: Annotated[int, Field(ge=0, lt=2**63, description="The seed of every draw.")] = 0
    class_weight: Any = Field(None, description="As for the other algorithms.")


class Choice(NamedTuple):
    algorithm: str
    validated: Validated
    leaderboard: list[dict[str, Any]]
    warnings: list[str]


@dataclass(frozen=True)
class _Trial:
    algorithm: str
    method: Method
    estimate: Estimate
    scored: Scored  # under any class weights
    seconds: float
    refit_seconds: float


def check(params: Mapping[str, Any], data: Data, classes: Labels) -> dict[str, Any]:
    """All of `auto`'s parameters, or a `ParameterError` that names the one at fault."""
    try:
        checked = AutoParams.model_validate(params).model_dump(exclude_none=True)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ParameterError(
            f"auto cannot take this {problem['loc'][0]!s:.60}: {problem['msg'].lower()}; "
            f"its parameters are {', '.join(AutoParams.model_fields)}."
        ) from None
    _method(Candidate("random_forest", {}), checked, data, classes)
    return checked


def choose(params: Mapping[str, Any], data: Data, run: Run, classes: Labels) -> Choice:
    """The best method or blend that can still be trained on all of `data` within the budget."""
    end = time.time() + params["time_budget"] * (1 - SPARE_SHARE)
    with import_lock:
        import_module("scipy.optimize")  # slow to load, and the blend would do so once time is up
    plan = plan_folds(data, params["random_state"], FOLDS)
    trials = _trials(params, data, plan, end, run, classes) if plan else []
    if not trials:
        forest = _method(Candidate("random_forest", {}), params, data, classes)
        warning = "There are too few rows to compare methods, so auto trained a random forest."
        return Choice("random_forest", Validated(forest, None), [], [warning])

    refit_seconds = np.array([trial.refit_seconds for trial in trials])
    # Time was reserved for the best trial, so it stays eligible even if a later one overran.
    seconds_left = max(
        end + params["time_budget"] * SPARE_SHARE / 2 - time.time(),
        min(trials, key=lambda trial: loss(trial.scored)).refit_seconds,
    )
    pool = TrialPool([trial.scored for trial in trials], refit_seconds, seconds_left)
    weights = blend(pool)
    algorithm, method, estimate = _winner(trials, weights, data, classes)
    estimate = replace(estimate, predictions=unbiased_predictions(pool, estimate.units(data)))
    warnings = [] if len(trials) > 1 else ["Only one method fitted into time_budget; raise it."]
    leaderboard = _leaderboard(trials, weights, data, classes)
    return Choice(algorithm, Validated(method.resolve(data), estimate), leaderboard, warnings)


def overrun_warnings(params: Mapping[str, Any], seconds: float) -> list[str]:
    if seconds <= params["time_budget"] * (1 + SPARE_SHARE):
        return []
    return [
        f"auto took {seconds:.3g} s, over its time_budget of {params['time_budget']:g} s, as its "
        "first trial and the final training are never cut short; raise it."
    ]


def _method(candidate: Candidate, params: Mapping[str, Any], data: Data, classes: Labels) -> Method:
    shared = {name: value for name, value in params.items() if name != "time_budget"}
    method = build(candidate.algorithm, data.task, candidate.params | shared, classes)
    if isinstance(method, GradientBoosting):
        method = with_early_stopping(method, candidate.params, data)
    return method.resolve(data)


def _trials(
    params: Mapping[str, Any], data: Data, plan: list[Fold], end: float, run: Run, classes: Labels
) -> list[_Trial]:
    """The trials that end in time to train both them and the best so far on every row."""
    # A refit has more rows than a fold and so more rounds, and it parallelises less well.
    refit_share = 2 / len(plan) if len(plan) > 1 else 1.6
    done: list[_Trial] = []
    extender = Extender(data)
    listed = [
        one
        for one in candidates(data)
        if not data.monotone or build(one.algorithm, data.task, one.params).can_be_monotone()
    ]
    for index, candidate in enumerate(listed):
        started = time.time()
        best_trials = sorted(done, key=lambda trial: loss(trial.scored))[:LIKELY_MEMBERS]
        seconds_left = end - started - sum(trial.refit_seconds for trial in best_trials)
        if done and seconds_left <= 0:
            break
        needs_solver = candidate.algorithm == "linear" and "sklearn.linear_model" not in sys.modules
        if needs_solver and seconds_left < SOLVER_LOAD_SECONDS:
            continue
        deadline = started + seconds_left / max(1 + refit_share, 2) if done else np.inf
        method = _method(candidate, params, data, classes)
        stage = run.stage(index / len(listed), (index + 1) / len(listed))
        try:
            method, estimate = cross_validate(method, extender, plan, stage, deadline)
        except OutOfTimeError:
            continue
        if estimate is not None and len(estimate.fold_models) == len(plan):
            seconds, scored = (
                time.time() - started,
                estimate.scored(method.with_class_weights(data)),
            )
            done.append(
                _Trial(
                    candidate.algorithm, method, estimate, scored, seconds, seconds * refit_share
                )
            )
    return done


def _winner(
    trials: Sequence[_Trial], weights: Floats, data: Data, classes: Labels
) -> tuple[str, Method, Estimate]:
    """One trial as it is, or a vote of all that have any weight, the heaviest first."""
    places = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    members = [trials[place] for place in places]
    best = members[0]
    if is_single(weights):
        return best.algorithm, best.method, best.estimate
    voting = {
        "estimators": [
            {"algorithm": m.algorithm, "params": dump(m.method, classes)} for m in members
        ],
        "weights": weights[places].tolist(),
        "random_state": best.method.random_state,
    } | ({"voting": "log_odds"} if data.n_classes else {})
    method = cast(Voting, build("voting", data.task, voting, classes))
    fold_models = [
        FoldModel(method.vote_of([fold_model.model for fold_model in fold], data), fold[0].rows)
        for fold in zip(*(member.estimate.fold_models for member in members), strict=True)
    ]
    return "voting", method, replace(best.estimate, fold_models=fold_models)


def _leaderboard(
    trials: Sequence[_Trial], weights: Floats, data: Data, classes: Labels
) -> list[dict[str, Any]]:
    ranked = sorted(zip(trials, weights.tolist(), strict=True), key=lambda one: loss(one[0].scored))
    return [
        {
            "rank": rank,
            "algorithm": trial.algorithm,
            "params": dump(trial.method, classes),
            "metrics": {"source": trial.estimate.source, **summarise(trial.estimate.scored(data))},
            "weight": weight,
            "seconds": round(trial.seconds, 3),
        }
        for rank, (trial, weight) in enumerate(ranked, start=1)
    ]
