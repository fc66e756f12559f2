"""Trying methods on the same folds, for as long as time remains and the blend improves."""

import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Floats
from ensembles.evaluation import tuning
from ensembles.evaluation.auto.blending import TrialPool, blend, blended_loss
from ensembles.evaluation.auto.candidates import Candidate, Variations, portfolio
from ensembles.evaluation.auto.params import method_of
from ensembles.evaluation.diagnostics import n_permuted_rows
from ensembles.evaluation.extending import ExtendedModel, Extender
from ensembles.evaluation.metrics import Scored, loss
from ensembles.evaluation.round_selection import (
    BoostedFold,
    as_trained,
    boost_folds,
    with_best_rounds,
)
from ensembles.evaluation.validation import Estimate, OutOfTimeError, Validated, cross_validate
from ensembles.folds import Fold
from ensembles.methods.base import Method
from ensembles.methods.gradient_boosting import GradientBoosting
from ensembles.methods.params import NAMES, dump
from ensembles.model.base import Model
from ensembles.run import Run

FIRST_TRIAL_SHARE = 0.4  # of the time
TRIAL_SHARE = 0.25  # of the time, for each later trial
FEATURE_SEARCH_SHARE = 0.1  # it is skipped if the first trial took more of the time than this
MIN_TRIAL_SHARE = 0.02  # of the budget; with less than this left, no trial is worth starting
SOLVER_LOAD_SECONDS = 2
SOLVER_SECONDS_A_VALUE = 1e-6
PATIENCE = 12  # variations in a row that leave the blend as it was
MIN_GAIN = 0.0005  # of the blend's loss
MAX_TRIALS = 60
VARIED_TRIALS = 4
_TIMED_ROWS = 500


class Trial(NamedTuple):
    method: Method
    estimate: Estimate
    scored: Scored  # under the loss and the weights that training uses
    seconds: float
    costs: tuple[float, float, float]  # seconds to finish, bytes, and seconds to score a row

    @property
    def algorithm(self) -> str:
        return NAMES[type(self.method)]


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
        limits = (
            self.end - time.time(),
            self.params["max_model_bytes"],
            self.params["max_row_seconds"],
        )
        costs = np.array([trial.costs for trial in self.done])
        if self.weights.any():  # time was reserved for these, even if a later trial overran
            limits = max(limits[0], self._reserved_seconds()), *limits[1:]
        return TrialPool([trial.scored for trial in self.done], costs, np.array(limits))

    def search(self, plain: GradientBoosting) -> None:
        data = self.extender.data
        like = self._first_trials(replace(plain, **tuning.first_settings(plain, data)))
        for candidate in portfolio(data, self.params["max_model_bytes"]):
            if candidate.algorithm == "gradient_boosting":
                min_rows = candidate.params["min_samples_leaf"]
                candidate.params.update(tuning.leaf_settings(like, data, min_rows))
            self._try_candidate(candidate, like)
        variations = Variations(data, np.random.default_rng(plain.random_state))
        n_idle, best = 0, np.inf
        while self.done and n_idle < PATIENCE and len(self.done) < MAX_TRIALS and self._has_time():
            boosters = [one for one in self.done if isinstance(one.method, GradientBoosting)]
            leaders = sorted(boosters, key=lambda one: loss(one.scored))[:VARIED_TRIALS]
            if not leaders:
                return
            leader = leaders[variations.random.integers(len(leaders))]
            self._try_candidate(variations.near(dump(leader.method)), like)
            now = blended_loss(self.pool(), self.weights)
            n_idle, best = (0, now) if now < (1 - MIN_GAIN) * best else (n_idle + 1, best)

    def _first_trials(self, method: GradientBoosting) -> GradientBoosting:
        """Train one method whatever the budget, and give it with the derived features that help."""
        budget, data = self.end - time.time(), self.extender.data
        folds = tuning.pilot_folds(self.plan, data)
        seconds = self._seconds_a_fold(FIRST_TRIAL_SHARE * budget / 1.25)
        pilots = tuning.PilotSearch(self.extender, folds, self.run, seconds)
        started = time.time()
        pilots.attempt(method)
        pilot_seconds = time.time() - started
        if pilot_seconds < FEATURE_SEARCH_SHARE * budget and "derived_features" not in self.params:
            pilots.add_features()
        if pilots.best is None:
            return method
        method, boosted = pilots.best.method, pilots.best.boosted
        started = time.time() - pilot_seconds
        others = boost_folds(method, self.extender, self.plan[: -len(folds)], self.run, seconds)
        self._record_boosted(method, others + boosted, started)
        return method

    def _try_candidate(self, candidate: Candidate, like: GradientBoosting) -> None:
        data, started, spare = self.extender.data, time.time(), self._spare_seconds()
        if not self._has_time() or candidate.algorithm in self.too_slow:
            return
        # A trial must leave time for its own refit.
        seconds = min(spare / (1 + self._refit_share), TRIAL_SHARE * self.params["time_budget"])
        if candidate.algorithm == "linear" and seconds < self._solver_seconds():
            return
        method = method_of(candidate, like, data)
        if isinstance(method, GradientBoosting):
            each = self._seconds_a_fold(seconds)
            self._record_boosted(
                method, boost_folds(method, self.extender, self.plan, self.run, each), started
            )
        elif method:
            silent = replace(self.run, on_progress=lambda _: None)  # progress goes by the clock
            try:
                validated = cross_validate(
                    method, self.extender, self.plan, silent, started + seconds
                )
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

    def _record(self, validated: Validated, started: float) -> None:
        (method, estimate), data = validated, self.extender.data
        if estimate is None or len(estimate.fold_models) < len(self.plan):
            return
        seconds, scored = time.time() - started, as_trained(estimate, method, data)
        costs = self._costs(method, estimate, seconds)
        self.done.append(Trial(method, estimate, scored, seconds, costs))
        self.weights = np.append(self.weights, 0)
        self.weights = blend(self.pool())
        self.run.on_progress(min(1 - (self.end - time.time()) / self.params["time_budget"], 1))

    def _costs(
        self, method: Method, estimate: Estimate, seconds: float
    ) -> tuple[float, float, float]:
        """Those of a model of every row, which has more rows and its own number of rounds."""
        data, model = self.extender.data, estimate.fold_models[-1].model
        X, n_scored = data.X[:_TIMED_ROWS], model.n_rounds
        if isinstance(model, ExtendedModel):
            X, model = model.matrix(X), model.inner
        n_trained = np.mean(
            [getattr(one, "inner", one).n_rounds for one, _ in estimate.fold_models]
        )
        n_rounds: float = vars(method).get("n_estimators") or float(n_trained)
        row_seconds = _row_seconds(model, X, n_scored) * n_rounds / n_scored
        n_diagnosed = min(n_permuted_rows(data), len(estimate.rows)) * data.n_features
        diagnosis_seconds = row_seconds * (n_diagnosed / self.run.n_threads + len(estimate.rows))
        growth = data.n_rows / len(self.plan[-1].train)  # of trees without a limit on leaves
        return (
            seconds * self._refit_share * n_rounds / n_trained + diagnosis_seconds,
            model.nbytes
            * n_rounds
            / model.n_rounds
            * (1 if isinstance(method, GradientBoosting) else growth),
            row_seconds,
        )

    def _solver_seconds(self) -> float:
        """No deadline can interrupt a linear model, nor the import of scikit-learn."""
        loading = SOLVER_LOAD_SECONDS * ("sklearn.linear_model" not in sys.modules)
        n_values = tuning.n_values(self.extender.data) * len(self.plan)
        return loading + n_values * SOLVER_SECONDS_A_VALUE

    @property
    def _refit_share(self) -> float:
        """A refit's time over that of all folds, for as many rounds."""
        return 1.15 * self.extender.data.n_rows / sum(len(fold.train) for fold in self.plan)

    def _seconds_a_fold(self, seconds: float) -> float:
        return seconds / -(-len(self.plan) // self.run.n_threads)

    def _reserved_seconds(self) -> float:
        members = zip(self.done, self.weights, strict=True)
        return sum(trial.costs[0] for trial, weight in members if weight)

    def _spare_seconds(self) -> float:
        return self.end - time.time() - self._reserved_seconds()

    def _has_time(self) -> bool:
        """Also enough for a trial to come near the quickest one so far."""
        quickest = min((trial.seconds for trial in self.done), default=0)
        return self._spare_seconds() > max(MIN_TRIAL_SHARE * self.params["time_budget"], quickest)


def _row_seconds(model: Model, X: Floats, rounds: int) -> float:
    X = np.resize(X, (_TIMED_ROWS, X.shape[1]))
    started = time.thread_time()
    model.predict(X, rounds)
    return (time.thread_time() - started) / len(X)
