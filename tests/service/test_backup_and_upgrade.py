"""Keeping models: backup and restore, old data folders, and the commands in the docs."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import time
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from app.tables import Table
from tests.servers import ROOT
from tests.service.helpers import (
    QUICK,
    VERSION_1,
    finished,
    ok,
    predict,
    start_endless,
    train,
)


def run_docs(page, addresses, folder):
    """Run those of a page's shell blocks that name one of the addresses, against real ones."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    script = "".join(block for block in blocks if any(one in block for one in addresses))
    assert script
    for written, real in addresses.items():
        script = script.replace(written, real)
    command = ["bash", "-eo", "pipefail", "-c", script]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frozen")
    with tarfile.open(VERSION_1) as archive:
        archive.extractall(folder, filter="data")
    with closing(sqlite3.connect(folder / "data" / "catalog.db")) as db, db:
        db.execute("UPDATE models SET idempotency_key = 'nightly' WHERE name = 'queued'")
    return folder


@pytest.fixture(scope="module")
def old(start_server, frozen):
    return start_server(frozen / "data")


@pytest.fixture(scope="module")
def new(start_server):
    return start_server()


def test_a_version_1_folder_answers_as_it_did(old, frozen):
    then = json.loads((frozen / "answers.json").read_text())
    for ref, expected in then["answers"].items():
        answer = predict(old.api, ref, then["rows"])
        assert answer["model_id"] == expected["model_id"]
        assert answer["predictions"] == pytest.approx(expected["predictions"])
        if expected["probabilities"]:
            np.testing.assert_allclose(answer["probabilities"], expected["probabilities"])
    assert predict(old.api, "adaboost@production", then["rows"])["positive_class"] == "yes"
    evaluation = old.api.get("/models/adaboost@production/diagnostics").json()["evaluation"]
    assert evaluation["positive_class"] == "yes"
    dataset = {"dataset": ok(old.api.get("/models/forest"))["dataset"]}
    assert "trained on all 60 rows" in old.api.post("/models/forest/evaluate", json=dataset).text
    weights = ok(old.api.get("/models/adaboost/rounds/2"))["weights"]
    assert weights == pytest.approx(then["weights"])
    assert finished(old.api, "queued@1")["status"] == "ready"


def test_a_version_1_model_gets_its_reference_for_drift_from_its_dataset(old, frozen):
    dataset = ok(old.api.get("/models/forest"))["dataset"]
    rows = Table.load(frozen / "data" / "datasets" / f"{dataset}.table").frame.to_dicts()
    rows = [row | {"charge": row["charge"] and row["charge"] * 100} for row in rows]
    since = {"since": time.time()}
    predict(old.api, "forest", rows)
    report = ok(old.api.get("/models/forest/monitor", params=since))
    assert [one["name"] for one in report["features"] if one["drifted"]] == ["charge"]
    assert report["n_rows"] >= 60 and report["prediction"]["training_mean"]


def test_a_retry_across_the_upgrade_gets_its_job_as_it_was_accepted(old, frozen):
    dataset = ok(old.api.get("/models/forest"))["dataset"]
    fields = {"name": "queued", "dataset": dataset, "target": "churn", **QUICK}
    retry = partial(old.api.post, "/train", headers={"Idempotency-Key": "nightly"})
    model = ok(retry(json=fields), 201)
    assert (model["version"], model["algorithm"]) == (1, "random_forest")
    with closing(sqlite3.connect(frozen / "data" / "catalog.db")) as db:
        [[recipe]] = db.execute("SELECT recipe FROM models WHERE name = 'queued'")
    assert {"task": "classification", "positive_class": "yes"}.items() <= json.loads(recipe).items()
    for other in ({"algorithm": "adaboost"}, {"positive_class": "no"}, {"ignore": ["plan"]}):
        assert "Idempotency-Key" in ok(retry(json=fields | other), 422)["detail"]


@pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed")
def test_the_documented_move_keeps_names_versions_and_aliases(old, new, tmp_path):
    def contents(server):
        models = ok(server.api.get("/models?status=ready"))["models"]
        return {(one["name"], one["version"], *one["aliases"]) for one in models}

    finished(old.api, "queued@1")
    run_docs("deployment.md", {"$OLD": old.url, "$NEW": new.url}, tmp_path)
    assert contents(new) == contents(old)
    assert [alias["threshold"] for alias in ok(new.api.get("/aliases"))["aliases"]] == [0.3]


def test_the_calls_in_the_api_page_run(new, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    run_docs("api.md", {"localhost:8000": new.url}, tmp_path)
    assert ok(new.api.get("/models/churn@production"))["version"] == 1
    assert ok(new.api.get("/models/churn-copy"))["status"] == "ready"


def test_a_backup_of_a_running_server_can_be_served(new, start_server, tmp_path):
    train(new.api, name="saved", algorithm="adaboost")
    ok(new.api.put("/aliases/saved/live", json={"version": 1, "threshold": 0.2}))
    answer, first_round = predict(new.api, "saved@live"), ok(new.api.get("/models/saved/rounds/1"))
    ok(new.api.put("/aliases/saved/live", json={"version": 1, "threshold": 0.7}))
    assert ok(new.api.get("/models/saved/monitor"))["n_rows"] == 5
    ok(new.api.patch("/models/saved", json={"tags": {"kept": "yes"}}))
    running = start_endless(new.api)
    stumpery = [sys.executable, "-c", "from app.cli import main; main()"]
    backup = [*stumpery, "backup", tmp_path / "backup", "--data-dir", new.data_dir]
    subprocess.run(backup, cwd=ROOT, check=True)
    new.kill()
    shutil.rmtree(new.data_dir)

    restored = start_server(tmp_path / "backup").api
    assert ok(restored.get("/models/saved"))["tags"] == {"kept": "yes"}
    assert ok(restored.get("/models/saved/monitor"))["n_rows"] == 5
    ok(restored.post("/aliases/saved/live/rollback"))
    assert predict(restored, "saved@live") == answer
    assert ok(restored.get("/models/saved/rounds/1")) == first_round
    assert ok(restored.get(f"/models/{running}"))["status"] == "training"
