"""Training the blend's members on all rows by a deadline. Spare time goes to further networks."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.evaluation.auto.trials import Trial
from ensembles.evaluation.validation import OutOfTimeError, with_deadline
from ensembles.methods.base import Method
from ensembles.methods.gradient_boosting import GradientBoosting
from ensembles.methods.mlp import MLP, average_networks
from ensembles.methods.shared.members import training_predictions
from ensembles.model.base import Model
from ensembles.model.networks import Networks
from ensembles.run import Run

MAX_NETWORKS = 12  # of the whole blend
MIN_TRAINED_SHARE = 0.6  # of its rounds or steps, for a member that is cut short to be kept


class Member(NamedTuple):
    method: Method
    model: Model
    predictions: Floats  # for the training rows; scores, while it is one network of several
    trained_share: float  # of the rounds or steps that validation chose


class _Task(NamedTuple):
    place: int  # among the trials
    method: Method
    network: int  # which of the method's seeds
    is_needed: bool  # the heaviest member is kept even if time runs out
    seconds: float  # as foreseen, and the part of them that cannot be cut short
    fixed_seconds: float


def refit(
    chosen: Mapping[int, Trial],
    params: Mapping[str, Any],
    data: Data,
    deadline: float,
    run: Run,
    *,
    shares_threads: bool,
) -> dict[int, Member]:
    """Those members that ended in time, in the order of `chosen`, whose first is the heaviest.

    If `shares_threads`, each model of trees gets all the threads, as it had when it was timed.
    """
    heaviest, shared = next(iter(chosen)), (data, deadline)
    tasks = [_task(at, trial, 0, is_needed=at == heaviest) for at, trial in chosen.items()]
    if not shares_threads:
        tasks.sort(key=lambda task: (not task.is_needed, -task.seconds))  # so threads end together
    tasks += _further_networks(chosen, params)
    alone = [one for one in tasks if shares_threads and not isinstance(one.method, MLP)]
    together = [one for one in tasks if one not in alone]
    silent = Run(run.n_threads, checkpoint=run.checkpoint)
    results = [*(_fit(shared, one, silent) for one in alone), *run.map(_fit, shared, together)]
    fitted: dict[int, list[Member]] = {at: [] for at in chosen}
    for task, member in zip(alone + together, results, strict=True):
        own = fitted[task.place]
        is_like_first = not own or (member and member.trained_share == own[0].trained_share)
        if member and len(own) == task.network and is_like_first:
            own.append(member)
    return {at: _joined(own, data, silent) for at, own in fitted.items() if own}


def _task(place: int, trial: Trial, network: int, *, is_needed: bool = False) -> _Task:
    costs = trial.costs
    return _Task(place, trial.method, network, is_needed, costs.refit_seconds, costs.fixed_seconds)


def _further_networks(chosen: Mapping[int, Trial], params: Mapping[str, Any]) -> Iterator[_Task]:
    """For each member in turn, as far as the limits on size and scoring time allow."""
    n_bytes = sum(trial.costs.n_bytes for trial in chosen.values())
    row_seconds = sum(trial.costs.row_seconds for trial in chosen.values())
    members = [(at, trial) for at, trial in chosen.items() if isinstance(trial.method, MLP)]
    for index in range(len(members), MAX_NETWORKS if members else 0):
        at, trial = members[index % len(members)]
        n_bytes += trial.costs.n_bytes
        row_seconds += trial.costs.row_seconds
        if n_bytes > params["max_model_bytes"] or row_seconds > params["max_row_seconds"]:
            return
        yield _task(at, trial, index // len(members))


def _fit(shared: tuple[Data, float], task: _Task, run: Run) -> Member | None:
    (data, deadline), method = shared, task.method
    seconds = deadline - time.time()
    if not task.is_needed and seconds < task.seconds * MIN_TRAINED_SHARE:
        return None
    model: Model
    if isinstance(method, MLP):
        seed, weighted = method.seeds(task.network + 1)[-1], method.with_class_weights(data)
        model, scores, n_steps = method.train_network(
            weighted, seed, run, seconds - task.fixed_seconds
        )
        share = n_steps / (method.n_steps or n_steps)
        member = Member(replace(method, n_steps=n_steps), model, scores, share)
    elif isinstance(method, GradientBoosting):
        model = method.train_rounds(data, None, run, seconds)
        share = model.n_rounds / method.n_estimators if time.time() > deadline else 1.0
        method = replace(method, n_estimators=model.n_rounds)
        member = Member(method, model, training_predictions(model, data, run), share)
    else:
        try:
            model = method.train(data, run if task.is_needed else with_deadline(deadline, run))
        except OutOfTimeError:
            return None
        member = Member(method, model, training_predictions(model, data, run), 1.0)
    return member if task.is_needed or member.trained_share >= MIN_TRAINED_SHARE else None


def _joined(parts: Sequence[Member], data: Data, run: Run) -> Member:
    first = parts[0]
    if not isinstance(first.method, MLP):
        return first
    networks = [(one.model, one.predictions) for one in parts if isinstance(one.model, Networks)]
    method = replace(first.method, n_estimators=len(networks))
    model = average_networks(networks, len(networks), method.with_class_weights(data), run)
    return Member(method, model, training_predictions(model, data, run), first.trained_share)
