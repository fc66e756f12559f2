"""Crashes, a full disk and damaged files, on the real server.

FAULT_KILLS=100 pytest tests/service/test_faults.py makes the long run.
"""

import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
import psutil
import pytest

from tests.servers import eventually
from tests.service.helpers import (
    ENDLESS,
    QUICK,
    as_csv,
    body,
    churn_rows,
    endless_rows,
    finished,
    has_rounds,
    ok,
    predict,
    problem,
    queue,
    train,
)


@dataclass
class Ledger:
    """What the server has acknowledged. A call that was cut off may have gone either way."""

    answers: dict = field(default_factory=dict)
    accepted: set = field(default_factory=set)
    deleted: set = field(default_factory=set)
    live: set = field(default_factory=set)

    def keep_training(self, api, dice):
        while True:
            rows = churn_rows(dice.choice([50, 2000]), dice.randrange(1000))
            self.accepted.add(queue(api, rows=rows, **QUICK))
            model_id = train(api, rows=rows)["id"]
            self.accepted.add(model_id)
            self.answers[model_id] = predict(api, model_id)

    def keep_promoting_and_deleting(self, api, content):
        while True:
            model = ok(api.post("/models/import", files={"file": content}), 201)
            self.live.add(model["id"])
            ok(api.put("/aliases/m/live", json={"version": model["version"]}))
            former, self.live = self.live - {model["id"]}, {model["id"]}
            for model_id in former:
                assert api.delete(f"/models/{model_id}").status_code == 204
                self.deleted.add(model_id)


def until_cut_off(work, *args):
    with suppress(httpx.TransportError):
        work(*args)


@pytest.fixture(scope="module")
def victim(start_server):
    return start_server(lease_seconds=1, shutdown_seconds=1, max_job_attempts=1000)


def test_kills_at_random_moments_lose_nothing_and_leave_nothing(victim):
    api, dice = victim.api, random.Random(0)
    ledger = Ledger(live={train(api, name="m")["id"]})
    ok(api.put("/aliases/m/live", json={"version": 1}))
    content = api.get("/models/m/export").content
    for _ in range(int(os.environ.get("FAULT_KILLS", 3))):
        with ThreadPoolExecutor() as pool:
            loads = [
                pool.submit(until_cut_off, ledger.keep_training, api, random.Random(dice.random())),
                pool.submit(until_cut_off, ledger.keep_promoting_and_deleting, api, content),
            ]
            try:
                eventually(lambda: ledger.answers and ledger.deleted)  # there is something to lose
                time.sleep(dice.uniform(0.05, 1))
            finally:
                victim.kill()
        for load in loads:
            load.result()
        victim.start()
        assert predict(api, "m@live")["model_id"] in ledger.live

    assert all(finished(api, model_id)["status"] == "ready" for model_id in ledger.accepted)
    assert all(predict(api, model_id) == answer for model_id, answer in ledger.answers.items())
    listed = {model["id"] for model in ok(api.get("/models?limit=10000"))["models"]}
    assert not listed & ledger.deleted
    for model_id in listed:
        finished(api, model_id)
        predict(api, model_id)
    assert {path.stem for path in (victim.data_dir / "models").iterdir()} == listed
    eventually(lambda: [path.name for path in victim.data_dir.glob("scratch/*/*")] == ["lock"])


def test_a_damaged_file_affects_only_its_model_and_a_stop_keeps_the_running_job(victim):
    api = victim.api
    damaged, sound = train(api, name="hurt")["id"], train(api)["id"]
    with ThreadPoolExecutor() as pool:
        asked = body(rows=endless_rows(), name="running", **ENDLESS)
        caller = pool.submit(api.post, "/train", json=asked)
        eventually(lambda: has_rounds(api, "running"))
        [worker] = victim.training_workers()
        victim.process.terminate()
        assert "goes on by itself" in problem(caller.result(), 503)
    victim.process.wait(30)
    assert not worker.is_running()
    [path] = victim.data_dir.glob(f"models/{damaged}.*")
    path.write_bytes(path.read_bytes()[:-9] + b"overwrite")

    victim.start()
    assert "damaged" in problem(api.post("/predict", json={"model": damaged, "rows": [{}]}), 409)
    problem(api.put("/aliases/hurt/live", json={"version": 1}), 409)
    predict(api, sound)
    assert api.delete(f"/models/{damaged}").status_code == 204
    eventually(lambda: has_rounds(api, "running"))

    [worker] = victim.training_workers()
    victim.process.kill()  # the server alone: its worker must not train on as an orphan
    eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_a_full_disk_is_a_clear_error_that_harms_nothing(start_server, tmp_path):
    # The server gets a small disk of its own, in a private mount namespace.
    data_dir = tmp_path / "data"
    data_dir.mkdir()
    mount = f'mount -t tmpfs -o size=4m tmpfs "{data_dir}" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run(["env", *prefix, "true"], capture_output=True).returncode:
        pytest.skip("this system does not allow a private mount")
    server = start_server(data_dir, prefix=prefix)
    api = server.api
    train(api, name="watched")
    ok(api.put("/aliases/watched/live", json={"version": 1, "log": {"id": "months"}}))
    kept = train(api, name="kept")
    answer = predict(api, "kept")

    forest = {"algorithm": "random_forest", "params": {"n_estimators": 1000}}
    too_large = body(rows=churn_rows(5000), validation=0, **forest)
    assert "disk is full" in problem(api.post("/train", json=too_large), 507)
    upload = {"file": ("t.csv", as_csv(churn_rows(1000)) * 300)}
    assert "disk is full" in problem(
        api.post("/train", data={"target": "churn"}, files=upload), 507
    )
    ok(api.get("/ready"))  # neither has kept any space
    content = api.get("/models/kept/export").content
    copies = []
    while (response := api.post("/models/import", files={"file": content})).is_success:
        copies.append(response.json()["id"])
    assert "disk is full" in problem(response, 507)
    assert "disk is full" in problem(api.post("/train", json=body(rows=churn_rows(9000))), 507)
    assert "disk is full" in problem(api.get("/ready"), 503)

    assert predict(api, copies[-1])["probabilities"] == answer["probabilities"]
    csv_answer = api.post(
        "/predict",
        data={"model": "kept@1"},
        files={"file": as_csv(churn_rows(5, seed=1))},
        headers={"Accept": "text/csv"},
    )
    assert [line.split(",")[0] for line in csv_answer.text.split()[1:]] == answer["predictions"]
    row = {"model": "kept@1", "rows": churn_rows(1)}
    assert api.post("/predict", json=row, headers={"Accept": "application/parquet"}).is_success
    assert ok(api.get("/models/kept@1")) == kept
    predict(api, "watched@live", churn_rows(500))  # which its log cannot take yet
    predict(api, "watched@live", churn_rows(5000))  # nor can its temporary file
    for model_id in copies:
        assert api.delete(f"/models/{model_id}").status_code == 204
    ok(api.get("/ready"))
    train(api)
    logged = {"n_rows": 500, "n_without_id": 0, "n_lost": 5000}
    eventually(lambda: ok(api.get("/models/watched/monitor"))["log"] == logged)
    assert ok(api.get("/models/watched/monitor"))["n_rows"] == 5500
