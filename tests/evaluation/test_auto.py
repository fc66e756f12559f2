"""`auto` blends where that helps, keeps to its time, and is not flattered by its own choice."""

import pickle
import sys
import time

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1, make_moons

import ensembles
from ensembles.data import Data
from ensembles.evaluation.auto import blending, candidates, refitting, search, trials
from ensembles.evaluation.auto.blending import TrialPool, blend, blended, unbiased_predictions
from ensembles.evaluation.auto.candidates import Candidate
from ensembles.evaluation.auto.params import method_of, plain_boosting
from ensembles.evaluation.auto.scheduling import Scheduler
from ensembles.evaluation.extending import Extender
from ensembles.evaluation.metrics import Scored, loss
from ensembles.evaluation.training import train
from ensembles.evaluation.validation import OutOfTimeError, cross_validate, plan_folds
from ensembles.methods import mlp
from ensembles.methods.params import build, dump
from ensembles.objective import Objective
from ensembles.run import Run
from tests.evaluation.test_added_columns import shops
from tests.evaluation.test_exposure import policies

MOONS = Data.of(*make_moons(200, noise=0.2, random_state=0), 2)
FRIEDMAN = Data.of(*make_friedman1(200, 5, noise=1, random_state=0), 0)
NETWORK = Candidate(
    "mlp", {"n_estimators": 1, "width": 16, "learning_rate": 0.03, "weight_decay": 0}
)


def pool_of(y, predictions, refit_seconds=0.0):
    scored = [Scored(y, np.reshape(said, (len(y), -1)), np.ones(len(y))) for said in predictions]
    return TrialPool(scored, (np.zeros(len(scored)) + refit_seconds)[:, None], np.array([10]))


def try_only(monkeypatch, listed, patience=0):
    """After the first trial, which is always boosting."""
    monkeypatch.setattr(trials, "portfolio", lambda *_: listed)
    monkeypatch.setattr(trials, "PATIENCE", patience)
    monkeypatch.setattr(trials, "FOLDS", 2)
    monkeypatch.setattr(mlp, "MAX_STEPS", 100)
    monkeypatch.setattr(refitting, "MAX_NETWORKS", 2)


def assert_repeats(trained, data):
    again = train(trained.algorithm, trained.params, data, validation=0).model
    assert (again.predict(data.X) == trained.model.predict(data.X)).all()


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
def test_auto_tries_every_kind_of_method_and_reports_a_winner_that_repeats(data, monkeypatch):
    forest = Candidate("random_forest", {"n_estimators": 10})
    try_only(monkeypatch, [forest, Candidate("linear", {}), NETWORK])
    trained = train("auto", {"time_budget": 600}, data, run=Run(2))
    board, measure = trained.leaderboard, "log_loss" if data.n_classes else "rmse"
    assert {entry["algorithm"] for entry in board} >= {
        "gradient_boosting",
        "random_forest",
        "linear",
        "mlp",
    }
    losses = [entry["metrics"][measure] for entry in board]
    assert losses == sorted(losses)
    assert trained.metrics[measure] < np.median(losses)
    assert_repeats(trained, data)


@pytest.mark.parametrize("data", [MOONS, FRIEDMAN], ids=["classes", "values"])
def test_every_candidate_and_its_variations_have_valid_parameters(data):
    plain, listed = plain_boosting({}, data, None), candidates.portfolio(data, 1e7)
    variations = candidates.Variations(data, np.random.default_rng(0))
    for candidate in listed:
        for _ in range(20 if candidate.algorithm in ("mlp", "gradient_boosting") else 0):
            method = method_of(candidates.hastened(candidate, 3), plain, data)
            candidate = variations.near(candidate._replace(params=dump(method)))
        assert method_of(candidate, plain, data)


def test_time_goes_to_the_kind_of_method_that_has_the_weight():
    tried = [plain_boosting({}, FRIEDMAN, None), build("mlp", "regression", {})]
    variations = candidates.Variations(FRIEDMAN, np.random.default_rng(0))
    scheduler, algorithms = Scheduler([], variations, 30), []
    for _ in range(28):
        (algorithm, _), _ = scheduler.next_candidate(tried, np.array([0.1, 0.9]), may_vary=True)
        scheduler.charge(algorithm, 1)
        algorithms.append(algorithm)
    assert algorithms.count("mlp") == 22
    assert scheduler.next_candidate(tried, np.array([0.1, 0.9]), may_vary=False) is None


def test_slow_folds_and_slow_added_columns_mean_fewer_folds():
    given = plain_boosting({}, FRIEDMAN, None), Extender(FRIEDMAN), Run(2)
    plan = trials.plan_trials(*given, budget=1e9)
    searching = trials.Trials({"time_budget": 30}, Extender(FRIEDMAN), plan, 0, Run(2))
    assert [len(searching._affordable_folds(seconds)) for seconds in (0.1, 2, 9)] == [6, 4, 2]
    assert len(trials.plan_trials(*given, budget=1e-9)) == 1


def test_networks_are_added_as_time_and_size_allow_and_one_may_be_cut_short(monkeypatch):
    def train_networks(**limits):
        trained = train("auto", {"time_budget": 600, **limits}, plane, run=Run(2))
        assert_repeats(trained, plane)
        return trained

    plane = FRIEDMAN.relabel(FRIEDMAN.X.sum(axis=1), 0)
    try_only(monkeypatch, [NETWORK])
    monkeypatch.setattr(blending, "MIN_GAIN", 1)  # the best trial alone
    both = train_networks()
    assert (both.algorithm, both.params["n_estimators"]) == ("mlp", 2)
    assert train_networks(max_model_bytes=both.model.nbytes - 1).params["n_estimators"] == 1
    monkeypatch.setattr(search, "REFIT_SHARE", 0)
    hurried = train_networks()
    assert (hurried.params["n_steps"], hurried.params["n_estimators"]) == (1, 1)
    assert "cut short" in hurried.warnings[0]


def test_a_vote_predicts_what_the_blend_was_chosen_for():
    members = [{"algorithm": "tree"}, {"algorithm": "linear"}]
    params = {"estimators": members, "weights": [0.3, 1.5], "voting": "log_odds"}
    model = train("voting", params, MOONS, validation=0).model
    expected = blended([member.predict(MOONS.X) for member in model.members], np.array([0.3, 1.5]))
    np.testing.assert_allclose(model.predict(MOONS.X), expected)


def test_a_trial_that_cannot_end_in_time_is_dropped(monkeypatch):
    endless = Candidate("random_forest", {"n_estimators": 1_000_000})
    try_only(monkeypatch, [endless])
    monkeypatch.setattr(trials, "least_seconds", lambda *_: 0)
    trained = train("auto", {"time_budget": 2}, FRIEDMAN)
    assert [entry["algorithm"] for entry in trained.leaderboard] == ["gradient_boosting"]
    assert "time_budget" in trained.warnings[0]


def test_a_short_budget_is_not_spent_on_loading_a_solver(monkeypatch):
    monkeypatch.delitem(sys.modules, "sklearn.linear_model", raising=False)
    try_only(monkeypatch, [Candidate("linear", {})])
    assert len(train("auto", {"time_budget": 2}, FRIEDMAN).leaderboard) == 1


def test_an_overrun_of_the_budget_is_admitted():
    assert "over its time_budget" in train("auto", {"time_budget": 1e-9}, FRIEDMAN).warnings[-1]


def test_the_deadline_reaches_folds_that_run_elsewhere():
    def elsewhere(part, shared, items):
        return (part(shared, item, Run()) for item in items)

    method, plan = build("tree", "regression", {}), plan_folds(FRIEDMAN, 0)
    with pytest.raises(OutOfTimeError):
        cross_validate(
            method, Extender(FRIEDMAN), plan, Run(cluster_map=elsewhere), time.time() - 1
        )


@pytest.mark.parametrize(("validation", "source"), [(0.3, "holdout"), (0, "training")])
def test_auto_follows_the_validation_asked_for(validation, source, monkeypatch):
    try_only(monkeypatch, [])
    assert train("auto", {"time_budget": 0.3}, MOONS, validation).metrics["source"] == source


def test_a_member_that_cannot_be_refitted_in_time_leaves_the_blend(monkeypatch):
    X, noise = FRIEDMAN.X, np.random.default_rng(0).normal(0, 0.3, 200)
    data = FRIEDMAN.relabel(3 * X.sum(axis=1) + (X[:, 0] > 0.5) + noise, 0)
    try_only(monkeypatch, [Candidate("linear", {})])
    assert train("auto", {"time_budget": 600}, data).algorithm == "voting"
    monkeypatch.setattr(search, "REFIT_SHARE", 0)
    trained = train("auto", {"time_budget": 600}, data)
    assert np.count_nonzero([entry["weight"] for entry in trained.leaderboard]) == 1
    assert_repeats(trained, data)


def test_the_search_goes_on_while_the_blend_improves(monkeypatch):
    try_only(monkeypatch, [], patience=1)
    monkeypatch.setattr(trials, "MIN_GAIN", 0.05)
    board = train("auto", {"time_budget": 600}, FRIEDMAN.take(np.arange(40))).leaderboard
    assert 3 <= len(board) < trials.MAX_TRIALS


def test_the_model_keeps_to_its_size(monkeypatch):
    try_only(monkeypatch, [Candidate("random_forest", {}), Candidate("linear", {})])
    trained = train("auto", {"time_budget": 600, "max_model_bytes": 10_000}, FRIEDMAN)
    assert (trained.model.nbytes < 10_000, trained.warnings) == (True, [])
    slow = train("auto", {"time_budget": 600, "max_row_seconds": 1e-12}, FRIEDMAN)
    assert "max_row_seconds" in slow.warnings[0]


def test_a_large_table_with_time_is_judged_on_several_windows(monkeypatch):
    try_only(monkeypatch, [])
    X, y = make_friedman1(10_100, 5, noise=10, random_state=0)
    trained = train("auto", {"time_budget": 600}, Data.of(X, y, 0, time=np.arange(10_100.0)))
    assert trained.metrics["source"] == "cross_validation"


@pytest.mark.parametrize("objective", [Objective(power=1.5), Objective(quantile=0.8)])
def test_a_blend_minimises_the_loss_that_was_asked_for(objective):
    random = np.random.default_rng(0)
    y = random.exponential(size=20_000)
    best = 1 if objective.power else -np.log(0.2)
    pool = pool_of(y, np.outer([0.5 * best, 2 * best], np.ones(len(y))))
    weights = blend(
        pool._replace(trials=[one._replace(objective=objective) for one in pool.trials])
    )
    assert weights == pytest.approx([2 / 3, 1 / 3], abs=0.03)


def test_the_estimator_obeys_a_loss_an_exposure_and_a_constraint(monkeypatch, tmp_path):
    listed = candidates.portfolio(FRIEDMAN, 1e7)
    X, y, _ = policies(600, 0)
    try_only(monkeypatch, [NETWORK, *listed[5:7], Candidate("random_forest", {})])
    model = ensembles.AutoRegressor(
        time_budget=600, loss="poisson", exposure=2, monotonic_cst=[-1, 0, 0]
    )
    by_age = model.fit(X, y).predict(np.column_stack([np.linspace(0, 1, 50), np.ones((50, 2))]))
    assert (np.diff(by_age) <= 0).all()
    assert by_age[0] > 2 * by_age[-1]
    np.testing.assert_allclose(model.predict(X * [1, 1, 2]), 2 * model.predict(X))
    assert {entry["params"]["loss"] for entry in model.leaderboard_} == {"poisson"}
    assert model.metrics_["deviance"] > 0
    ensembles.save(model, tmp_path / "model")
    np.testing.assert_array_equal(ensembles.load(tmp_path / "model").predict(X), model.predict(X))


def test_the_estimator_is_calibrated_and_can_be_cloned_and_saved(monkeypatch, tmp_path):
    try_only(monkeypatch, [Candidate("random_forest", {"n_estimators": 20})])
    frame, y = shops(300)
    labels = np.where(y > 1.5, "high", "low")
    model = clone(ensembles.AutoClassifier(time_budget=600, class_weight={"low": 2})).fit(
        frame, labels
    )
    assert model.score(frame, labels) > 0.8
    ensembles.save(pickle.loads(pickle.dumps(model)), tmp_path / "model")
    loaded = ensembles.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    assert loaded.predict_set(frame) == model.predict_set(frame)
