"""`auto` blends where that helps, keeps to its time, and is not flattered by its own choice."""

import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import make_friedman1, make_moons

from ensembles.data import Data
from ensembles.evaluation.auto import search
from ensembles.evaluation.auto.blending import TrialPool, blend, blended, unbiased_predictions
from ensembles.evaluation.auto.candidates import Candidate
from ensembles.evaluation.extending import Extender
from ensembles.evaluation.metrics import Scored, loss
from ensembles.evaluation.training import train
from ensembles.evaluation.validation import OutOfTimeError, cross_validate, plan_folds
from ensembles.methods.params import build
from ensembles.run import Run

MOONS = Data.of(*make_moons(200, noise=0.2, random_state=0), 2)
FRIEDMAN = Data.of(*make_friedman1(200, 5, noise=1, random_state=0), 0)


def pool_of(y, predictions, refit_seconds=0.0):
    trials = [Scored(y, np.reshape(said, (len(y), -1)), np.ones(len(y))) for said in predictions]
    return TrialPool(trials, np.zeros(len(trials)) + refit_seconds, seconds_left=10)


def test_independent_errors_are_weighted_by_their_precision_if_there_is_time():
    errors = np.random.default_rng(0).normal(size=(3, 20_000)) * [[2], [1], [30]]
    y = np.zeros(20_000)
    assert blend(pool_of(y, errors)) == pytest.approx([0.2, 0.8, 0], abs=0.02)
    assert blend(pool_of(y, errors, [6, 6, 6])).tolist() == [0, 1, 0]
    assert blend(pool_of(y, errors, [6, 60, 6])).tolist() == [1, 0, 0]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_timid_probabilities_are_sharpened_and_true_ones_left_alone(n_classes):
    random = np.random.default_rng(0)
    truth = random.dirichlet(np.ones(n_classes), 10_000)
    y = random.multinomial(1, truth).argmax(axis=1)
    timid = np.sqrt(truth) / np.sqrt(truth).sum(axis=1, keepdims=True)
    assert blend(pool_of(y, [timid])) == pytest.approx([2], abs=0.1)
    assert blend(pool_of(y, [truth, timid[::-1]])).tolist() == [1, 0]


def test_the_best_of_many_guesses_is_not_reported_as_skill():
    random, chosen, reported = np.random.default_rng(0), [], []
    for _ in range(10):
        y, guesses = random.normal(size=40), random.normal(size=(40, 40, 1))
        pool = pool_of(y, guesses)
        chosen.append(loss(pool.trials[0]._replace(predictions=blended(guesses, blend(pool)))))
        said = unbiased_predictions(pool, np.arange(40))
        reported.append(loss(pool.trials[0]._replace(predictions=said)))
    # On new rows no mean of guesses can do better than the target's own spread of 1.
    assert np.mean(chosen) < 1 < np.mean(reported)


@pytest.mark.parametrize("data", [MOONS, FRIEDMAN], ids=["classes", "values"])
def test_auto_tries_every_kind_of_method_and_reports_a_winner_that_repeats(data):
    trained = train("auto", {"time_budget": 600}, data, run=Run(2))
    board, measure = trained.leaderboard, "log_loss" if data.n_classes else "rmse"
    assert {entry["algorithm"] for entry in board} >= {
        "gradient_boosting",
        "random_forest",
        "linear",
    }
    losses = [entry["metrics"][measure] for entry in board]
    assert losses == sorted(losses)
    assert trained.metrics[measure] < np.median(losses)
    again = train(trained.algorithm, trained.params, data, validation=0).model
    assert (again.predict(data.X) == trained.model.predict(data.X)).all()


def test_a_vote_predicts_what_the_blend_was_chosen_for():
    members = [{"algorithm": "tree"}, {"algorithm": "linear"}]
    params = {"estimators": members, "weights": [0.3, 1.5], "voting": "log_odds"}
    model = train("voting", params, MOONS, validation=0).model
    expected = blended([member.predict(MOONS.X) for member in model.members], np.array([0.3, 1.5]))
    np.testing.assert_allclose(model.predict(MOONS.X), expected)


def test_a_trial_that_cannot_end_in_time_is_dropped(monkeypatch):
    endless = Candidate("random_forest", {"n_estimators": 1_000_000})
    monkeypatch.setattr(search, "candidates", lambda _: [Candidate("tree", {}), endless])
    trained = train("auto", {"time_budget": 0.5}, FRIEDMAN)
    assert [entry["algorithm"] for entry in trained.leaderboard] == ["tree"]
    assert "time_budget" in trained.warnings[0]


def test_a_short_budget_is_not_spent_on_loading_a_solver(monkeypatch):
    monkeypatch.delitem(sys.modules, "sklearn.linear_model", raising=False)
    listed = [Candidate("tree", {}), Candidate("linear", {})]
    monkeypatch.setattr(search, "candidates", lambda _: listed)
    assert len(train("auto", {"time_budget": 2}, FRIEDMAN).leaderboard) == 1


def test_an_overrun_of_the_budget_is_admitted():
    assert "over its time_budget" in train("auto", {"time_budget": 1e-9}, FRIEDMAN).warnings[-1]


def test_the_deadline_reaches_folds_that_run_elsewhere():
    def elsewhere(part, shared, items):
        return (part(shared, item, Run()) for item in items)

    method, plan = build("tree", "regression", {}), plan_folds(FRIEDMAN, 0)
    with pytest.raises(OutOfTimeError):
        cross_validate(method, Extender(FRIEDMAN), plan, Run(spread=elsewhere), time.time() - 1)


@pytest.mark.parametrize(("validation", "source"), [(0.3, "holdout"), (0, "training")])
def test_auto_follows_the_validation_asked_for(validation, source):
    assert train("auto", {"time_budget": 0.3}, MOONS, validation).metrics["source"] == source


def test_the_leader_wins_even_if_an_unstoppable_trial_used_up_the_time(monkeypatch):
    spent = []

    def overrunning(method, data, plan, run, deadline):
        spent.append(0.5 if deadline < np.inf else 0.01)
        return cross_validate(method, data, plan, run)

    listed = [Candidate("tree", {"max_depth": 1}), Candidate("bagging", {})]
    monkeypatch.setattr(search, "candidates", lambda _: listed)
    monkeypatch.setattr(search, "time", SimpleNamespace(time=lambda: sum(spent)))
    monkeypatch.setattr(search, "cross_validate", overrunning)
    assert train("auto", {"time_budget": 0.5}, FRIEDMAN).algorithm == "bagging"
