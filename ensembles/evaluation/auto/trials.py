"""Trying methods on the same folds, for as long as time remains and the blend improves."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Floats
from ensembles.evaluation import tuning
from ensembles.evaluation.auto.blending import TrialPool, blend, blended_loss
from ensembles.evaluation.auto.candidates import Candidate, Variations, hastened, portfolio
from ensembles.evaluation.auto.costs import Costs, foretell, least_seconds, refit_factor
from ensembles.evaluation.auto.params import method_of
from ensembles.evaluation.auto.scheduling import Scheduler
from ensembles.evaluation.auto.step_selection import with_best_steps
from ensembles.evaluation.extending import Extender
from ensembles.evaluation.metrics import Scored
from ensembles.evaluation.round_selection import (
    BoostedFold,
    as_trained,
    boost_folds,
    with_best_rounds,
)
from ensembles.evaluation.validation import (
    MIN_ROWS,
    Estimate,
    OutOfTimeError,
    Validated,
    cross_validate,
    plan_stopping_folds,
)
from ensembles.folds import Fold, folds
from ensembles.methods.base import Method
from ensembles.methods.gradient_boosting import GradientBoosting
from ensembles.methods.mlp import MLP
from ensembles.methods.params import NAMES
from ensembles.run import Run
from ensembles.threads import ThreadPool

FOLDS, PILOT_FOLDS = 6, 2
MAX_FOLDED_ROWS, MAX_FOLDED_VALUES = 50_000, 8_000_000  # a larger table has one holdout set
ENOUGH_TEST_ROWS = 2000
# Shares of the budget.
FOLDS_SHARE, SCARCE_FOLDS_SHARE = 0.02, 0.15  # for the first trial, with enough test rows or not
EXTENDING_SHARE = 0.12  # if the first added columns take more, one fold must do
FIRST_TRIAL_SHARE = 0.25
TRIAL_SHARE = 0.13  # for each later trial, or as much as the first one took
FEATURE_SEARCH_SHARE = 0.05  # it is skipped if the pilot folds took more
MIN_TRIAL_SHARE = 0.02  # with less than this left, no trial is worth starting

PATIENCE = 12  # variations in a row that leave the blend as it was
MIN_GAIN = 0.0005  # of the blend's loss
MAX_TRIALS = 60
SLOWER_THAN_FIRST, MAX_HASTE = 4, 3  # a typical booster's time, and the most on its learning rate


class Trial(NamedTuple):
    method: Method
    estimate: Estimate
    scored: Scored  # under the loss and the weights that training uses
    seconds: float
    costs: Costs

    @property
    def algorithm(self) -> str:
        return NAMES[type(self.method)]


def plan_trials(method: Method, extender: Extender, run: Run, budget: float) -> list[Fold]:
    """The most folds that trials may use.

    Added columns cannot be cut short, so those that any search needs are fitted now, side by side:
    the last fold's and the whole table's. Their time tells whether more folds are affordable.
    """
    data, seed, started = extender.data, method.random_state, time.time()
    is_folded = data.time is None and MIN_ROWS <= data.n_rows <= MAX_FOLDED_ROWS
    plan = folds(data, FOLDS, seed) if is_folded else plan_stopping_folds(data, seed, tuning.FOLDS)
    needed = [None, *(fold.train for fold in plan[-1:])]
    with ThreadPool(run.n_threads) as pool:
        pool.for_each(partial(extender.extend, method, run), needed)
    is_slow = time.time() - started > EXTENDING_SHARE * budget
    is_costly = is_folded and tuning.n_values(data) > MAX_FOLDED_VALUES
    return plan[-1:] if is_slow or is_costly else plan


@dataclass
class Trials:
    """`end` is when the final training must be over, by `time.time`."""

    params: Mapping[str, Any]
    extender: Extender
    plan: list[Fold]
    end: float
    run: Run
    done: list[Trial] = field(default_factory=list)
    weights: Floats = field(default_factory=lambda: np.empty(0))
    too_slow: set[str] = field(default_factory=set)  # algorithms that ran out of time

    def pool(self) -> TrialPool:
        # Time was reserved for the blend so far, even if a later trial overran.
        seconds = max(self.end - time.time(), self._reserved_seconds() + 1e-9)
        limits = seconds, self.params["max_model_bytes"], self.params["max_row_seconds"]
        costs = []
        for refit, _, diagnosis, n_bytes, row_seconds in (trial.costs for trial in self.done):
            can_share = refit + diagnosis <= seconds
            shared = refit / (self._n_parallel_refits if can_share else 1)
            costs.append((shared + diagnosis, n_bytes, row_seconds))
        return TrialPool([trial.scored for trial in self.done], np.array(costs), np.array(limits))

    def search(self, plain: GradientBoosting) -> None:
        data = self.extender.data
        like = self._first_trial(replace(plain, **tuning.first_settings(plain, data)))
        if not self.done:
            return
        listed = portfolio(data, self.params["max_model_bytes"])
        for algorithm, params in listed:
            if algorithm == "gradient_boosting":
                params.update(tuning.leaf_settings(like, data, params["min_samples_leaf"]))
        variations = Variations(data, np.random.default_rng(plain.random_state))
        scheduler, n_idle, best = Scheduler(listed, variations, self._budget), 0, np.inf
        while best > 0 and len(self.done) < MAX_TRIALS and self._has_time():
            tried, started = [trial.method for trial in self.done], time.time()
            chosen = scheduler.next_candidate(tried, self.weights, may_vary=n_idle < PATIENCE)
            if chosen is None:
                return
            candidate, is_variation = chosen
            self._try_candidate(candidate, like)
            scheduler.charge(candidate.algorithm, time.time() - started)
            now = blended_loss(self.pool(), self.weights)
            n_idle, best = (
                (0, now) if now < (1 - MIN_GAIN) * best else (n_idle + is_variation, best)
            )

    def _first_trial(self, method: GradientBoosting) -> GradientBoosting:
        """Train one method whatever the budget, and give it with the derived features that help.

        Its time on the pilot folds decides how many of the folds all trials use.
        """
        pilot_folds, started = self.plan[-PILOT_FOLDS:], time.time()
        allowed = min(FIRST_TRIAL_SHARE * self._budget, (self.end - started) / 3)
        seconds = allowed / self._n_waves(pilot_folds)
        pilots = tuning.PilotSearch(self.extender, pilot_folds, self.run, seconds)
        pilots.attempt(method)
        pilot_seconds = time.time() - started
        is_quick = pilot_seconds < FEATURE_SEARCH_SHARE * self._budget
        if is_quick and "derived_features" not in self.params:
            pilots.add_features()
        if pilots.best is None:
            return method
        self.plan = self._affordable_folds(pilot_seconds / self._n_waves(pilot_folds))
        method, boosted = pilots.best.method, pilots.best.boosted
        started = time.time() - pilot_seconds
        others = boost_folds(method, self.extender, self.plan[:-PILOT_FOLDS], self.run, seconds)
        self._record_boosted(method, others + boosted, started)
        return method

    def _affordable_folds(self, fold_seconds: float) -> list[Fold]:
        """More folds judge better, but leave time for fewer trials."""
        kept, has_windows = self.plan[-PILOT_FOLDS:], self.extender.data.time is not None
        while len(kept) < len(self.plan):
            more = self.plan[-len(kept) - PILOT_FOLDS :]
            is_scarce = has_windows or sum(len(fold.test) for fold in kept) < ENOUGH_TEST_ROWS
            share = SCARCE_FOLDS_SHARE if is_scarce else FOLDS_SHARE
            if fold_seconds * self._n_waves(more) > share * self._budget:
                break
            kept = more
        return kept

    def _try_candidate(self, candidate: Candidate, like: GradientBoosting) -> None:
        data, started, n_waves = self.extender.data, time.time(), self._n_waves(self.plan)
        usual = max(TRIAL_SHARE * self._budget, self.done[0].seconds) / n_waves
        # A trial must leave time for its own refit.
        refit = refit_factor(self.plan, data) / self._n_parallel_refits
        each = min(usual, self._spare_seconds() / (n_waves + refit))
        if candidate.algorithm in self.too_slow or each < least_seconds(candidate, data):
            return
        haste = SLOWER_THAN_FIRST * self.done[0].seconds / n_waves / each
        method = method_of(hastened(candidate, min(max(haste, 1), MAX_HASTE)), like, data)
        if isinstance(method, GradientBoosting):
            boosted = boost_folds(method, self.extender, self.plan, self.run, each)
            self._record_boosted(method, boosted, started)
        elif isinstance(method, MLP):
            validated, length = with_best_steps(method, self.extender, self.plan, self.run, each)
            self._record(validated, started, length)
        elif method:
            silent = replace(self.run, on_progress=lambda _: None)  # progress goes by the clock
            try:
                deadline = started + each * n_waves
                validated = cross_validate(method, self.extender, self.plan, silent, deadline)
            except OutOfTimeError:
                self.too_slow.add(candidate.algorithm)
            else:
                self._record(validated, started)

    def _record_boosted(
        self, method: GradientBoosting, boosted: list[BoostedFold], started: float
    ) -> None:
        if boosted:
            data = self.extender.data
            self._record(with_best_rounds(method, boosted, len(self.plan), data, self.run), started)

    def _record(self, validated: Validated, started: float, length: float = 1.0) -> None:
        """`length` is the epochs of a network's refit over those of its folds."""
        (method, estimate), data = validated, self.extender.data
        if estimate is None or len(estimate.fold_models) < len(self.plan):
            return
        seconds, scored = time.time() - started, as_trained(estimate, method, data)
        fold_seconds = length * seconds / self._n_waves(self.plan)
        costs = foretell(method, estimate, self.plan, data, fold_seconds, self.run.n_threads)
        self.done.append(Trial(method, estimate, scored, seconds, costs))
        self.weights = np.append(self.weights, 0)
        self.weights = blend(self.pool())
        self.run.on_progress(min(1 - (self.end - time.time()) / self._budget, 1))

    @property
    def _budget(self) -> float:
        return float(self.params["time_budget"])

    def _n_waves(self, plan: list[Fold]) -> int:
        """How many folds a thread trains one after another."""
        return -(-len(plan) // self.run.n_threads)

    @property
    def _n_parallel_refits(self) -> int:
        """They run side by side as the folds did."""
        return min(len(self.plan), self.run.n_threads)

    def _reserved_seconds(self) -> float:
        """For all that the blend so far needs after the search."""
        costs = [self.done[at].costs for at in np.flatnonzero(self.weights)]
        refits = [one.refit_seconds for one in costs]
        longest = max([sum(refits) / self._n_parallel_refits, *refits])
        return longest + sum(one.diagnosis_seconds for one in costs)

    def _spare_seconds(self) -> float:
        return self.end - time.time() - self._reserved_seconds()

    def _has_time(self) -> bool:
        """Also enough for a hastened trial to come near the quickest one so far."""
        quickest = min(trial.seconds for trial in self.done)
        return self._spare_seconds() > max(MIN_TRIAL_SHARE * self._budget, quickest / MAX_HASTE)
