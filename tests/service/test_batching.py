"""Requests that are scored together get the answers that they would get alone."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from app.serving.batching import MicroBatcher
from app.serving.inputs import JsonRows
from app.tables import ReadOptions, TableError
from ensembles.errors import EnsembleError
from ensembles.model.pipeline import Pipeline
from tests.service.helpers import churn_rows, ok, train

ROWS = [{k: v for k, v in row.items() if k != "churn"} for row in churn_rows(9, seed=1)]
PLAIN = [
    JsonRows(ROWS[:1], None),
    JsonRows(ROWS[1:8], None),
    JsonRows([list(ROWS[8].values())], list(ROWS[8])),
]
UNUSUAL = [
    JsonRows([ROWS[0] | {"plan": "unseen"}], None),
    JsonRows([ROWS[0] | {"months": "many"}], None),
    JsonRows([ROWS[0] | {"months": "1,234"}], None, ReadOptions(decimal=",")),
    JsonRows([{key.upper(): cell for key, cell in ROWS[0].items()}], None),
    JsonRows([{"months": 3}], None),
    JsonRows([[1]], None),
    JsonRows([], None),
]


@pytest.fixture(scope="module")
def pipelines(api):
    ids = [train(api)["id"], train(api, algorithm="gradient_boosting")["id"]]
    return [Pipeline.from_bytes(api.get(f"/models/{one}/export").content) for one in ids]


def together(requests):
    async def ask():
        batcher = MicroBatcher()
        batcher.predict(requests[0][0], PLAIN[1], False, None).cancel()
        batcher.predict(requests[0][0], PLAIN[1], False, 3).cancel()
        calls = [batcher.predict(one, rows, False, rounds) for one, rows, rounds in requests]
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(ask())


@pytest.mark.parametrize("unusual", [[], *([one] for one in UNUSUAL)])
def test_models_rounds_rows_warnings_and_errors_are_kept_apart(pipelines, unusual):
    requests = [
        (pipeline, rows, rounds)
        for rows in (PLAIN[0], *unusual, *PLAIN[1:])
        for pipeline in pipelines
        for rounds in (None, 1)
    ]
    for (pipeline, rows, rounds), result in zip(requests, together(requests), strict=True):
        try:
            (values, X), warnings = rows.encode(pipeline.preprocessor, False)
        except TableError as error:
            assert str(result) == str(error)
        else:
            np.testing.assert_equal(result, (values, X, pipeline.predict(X, rounds), warnings))


def test_a_failure_reaches_every_caller(pipelines):
    schema = pipelines[0].schema
    narrow = type(schema)(**dict(schema) | {"features": schema.features[:1]})
    broken = replace(pipelines[0], preprocessor=type(pipelines[0].preprocessor)(narrow))
    results = together([(broken, PLAIN[0], None)] * 2)
    assert [type(result) for result in results] == [EnsembleError] * 2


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
