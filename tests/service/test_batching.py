"""Requests that are scored together get the answers that they would get alone."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.serving.batching import MicroBatcher
from ensembles.data import Data
from ensembles.errors import EnsembleError
from ensembles.evaluation import training
from tests.service.helpers import churn_rows, ok, train

X = np.random.default_rng(0).random((60, 3))


@pytest.fixture(scope="module")
def models():
    tables = Data.of(X, X[:, 0] > 0.5, 2), Data.of(X, X[:, 1], 0)
    return [training.train("random_forest", {"n_estimators": 5}, one, 0).model for one in tables]


def test_models_rounds_and_rows_are_kept_apart_and_a_cancel_harms_no_other(models):
    asked = [
        (model, X[rows], rounds)
        for rows in (slice(0, 1), slice(1, 1), slice(1, 8), slice(8, 9))
        for model in models
        for rounds in (None, 2)
    ]

    async def together():
        batches = MicroBatcher()
        batches.predict(models[0], X, None).cancel()
        batches.predict(models[0], X, 3).cancel()
        return await asyncio.gather(*(batches.predict(*one) for one in asked))

    for (model, rows, rounds), answer in zip(asked, asyncio.run(together()), strict=True):
        np.testing.assert_array_equal(answer, model.predict(rows, rounds))


def test_a_failure_reaches_every_caller(models):
    async def together():
        batches = MicroBatcher()
        calls = [batches.predict(models[0], X[:1, :2], None) for _ in range(2)]
        return await asyncio.gather(*calls, return_exceptions=True)

    assert [type(answer) for answer in asyncio.run(together())] == [EnsembleError] * 2


def test_callers_at_once_each_get_their_own_answer_or_error(api):
    model_id = train(api)["id"]
    rows = churn_rows(120, seed=1)
    rows[::7] = [row | {"plan": "unseen"} for row in rows[::7]]
    rows[::11] = [row | {"months": "many"} for row in rows[::11]]

    def ask(row):
        return api.post("/predict", json={"model": model_id, "rows": [row]})

    alone = list(map(ask, rows))
    with ThreadPoolExecutor(16) as pool:
        assert [one.content for one in pool.map(ask, rows)] == [one.content for one in alone]
    assert alone[0].status_code == 422
    assert ok(alone[7])["warnings"] and not ok(alone[1])["warnings"]
