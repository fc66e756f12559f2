import pytest

from ensembles.evaluation.auto import refitting, trials
from ensembles.evaluation.auto.candidates import Candidate
from ensembles.methods import mlp


@pytest.fixture
def short_portfolio(monkeypatch):
    """`auto` tries boosting and one small network, so that a long budget is quick and repeats."""
    network = Candidate("mlp", {"n_estimators": 1, "width": 16})
    monkeypatch.setattr(trials, "portfolio", lambda *_: [network])
    monkeypatch.setattr(trials, "PATIENCE", 0)
    monkeypatch.setattr(mlp, "MAX_STEPS", 30)
    monkeypatch.setattr(refitting, "MAX_NETWORKS", 1)
