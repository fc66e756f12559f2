"""A frozen data folder of model file 2 and catalog 2 opens whole. See freeze_data_folder.py."""

import json
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.service.helpers import ok

DAY = 86_400


@pytest.fixture(scope="module")
def frozen(start_server, tmp_path_factory):
    """A server on the folder, and the calls that were recorded on it."""
    folder = tmp_path_factory.mktemp("frozen")
    with tarfile.open(Path(__file__).with_name("version-2.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    recorded = json.loads((folder / "answers.json").read_text())
    # Counts and logged rows expire, so they are moved to the last day.
    shift = [(time.time() - recorded["frozen_at"]) // DAY * DAY]
    with closing(sqlite3.connect(folder / "data" / "catalog.db")) as db, db:
        db.execute("UPDATE prediction_log SET at = at + ?", shift)
        db.execute(
            "UPDATE monitor_counts SET first_at = first_at + ?, last_at = last_at + ?", 2 * shift
        )
    return start_server(folder / "data").api, recorded["calls"]


def assert_holds(answer, recorded, where):
    """A later release may add fields, and another CPU may round float32 sums differently."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert key in answer, f"{where}.{key}"
            assert_holds(answer[key], value, f"{where}.{key}")
    elif isinstance(recorded, list):
        assert len(answer) == len(recorded), where
        for index, pair in enumerate(zip(answer, recorded, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    elif isinstance(recorded, float):
        assert answer == pytest.approx(recorded, rel=1e-5, abs=1e-5), where
    else:
        assert answer == recorded, where


def test_it_answers_as_it_did_and_its_life_goes_on(frozen):
    api, calls = frozen
    assert len(calls) > 30
    for call in calls:
        request = call["request"]
        where = f"{request['url']} {request.get('json', {}).get('model', '')}"
        assert_holds(ok(api.request(**request)), call["answer"], where)

    logged = ok(api.post("/aliases/churn/production/dataset"), 201)
    assert logged["n_rows"] == 60
    first = ok(api.get("/models/churn@1"))
    body = {"from": "churn@1", "dataset": [first["dataset"], logged["id"]]}
    third = ok(api.post("/train", json=body), 201)
    assert (third["version"], third["n_rows"]) == (3, first["n_rows"] + 60)
    assert (third["features"], third["monotone"]) == (first["features"], {"months": -1})
    assert ok(api.put("/aliases/churn/production", json={"version": 2}))["threshold"] == 0.6
    restored = ok(api.post("/aliases/churn/production/rollback"))
    assert (restored["version"], restored["threshold"], restored["shadow"]) == (1, 0.3, 2)
