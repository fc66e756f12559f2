"""Jobs and limits, on a server whose limits are tight."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.servers import eventually
from tests.service.helpers import (
    ENDLESS,
    QUICK,
    body,
    churn_rows,
    endless_rows,
    finished,
    has_rounds,
    ok,
    predict,
    problem,
    queue,
    start_endless,
    train,
)


@pytest.fixture(scope="module")
def tight(start_server):
    return start_server(
        max_queued_jobs=1,
        max_job_attempts=2,
        max_body_bytes=3_000_000,
        max_model_bytes=200_000,
        model_cache_bytes=1,
    )


def test_a_job_shows_its_rounds_fills_the_queue_and_can_be_cancelled(tight):
    api = tight.api
    running = start_endless(api)
    model = ok(api.get(f"/models/{running}"))
    assert (model["status"], model["metrics"]) == ("training", None)
    assert 0 < model["progress"] < 1
    [first] = ok(api.get(f"/models/{running}/rounds?limit=1"))["rounds"]
    assert first["round"] == 1
    assert 0 <= first["train_error"] < 1
    problem(api.post("/predict", json={"model": running, "rows": [{}]}), 409)

    waiting = queue(api, **QUICK)
    full = api.post("/train", json=body())
    problem(full, 429)
    assert int(full.headers["retry-after"]) > 0

    [worker] = tight.training_workers()
    assert ok(api.post(f"/models/{running}/cancel"))["status"] == "cancelled"
    eventually(lambda: not worker.is_running())
    assert finished(api, waiting)["status"] == "ready"
    assert ok(api.get(f"/models/{running}"))["status"] == "cancelled"
    problem(api.post(f"/models/{waiting}/cancel"), 409)


def test_a_job_outlives_a_worker_but_fails_if_it_keeps_killing_them(tight):
    api, n_earlier = tight.api, len(tight.events("training started"))

    def is_under_way(attempt):
        has_started = len(tight.events("training started")) == n_earlier + attempt
        return has_started and has_rounds(api, "doomed")

    with ThreadPoolExecutor() as pool:
        asked = body(rows=endless_rows(), name="doomed", **ENDLESS)
        caller = pool.submit(api.post, "/train", json=asked)
        for attempt in (1, 2):
            eventually(partial(is_under_way, attempt))
            tight.training_workers()[0].kill()
        assert "worker process died" in problem(caller.result(), 503)
    assert ok(api.get("/models/doomed"))["status"] == "failed"


def test_a_job_over_the_time_limit_fails(start_server):
    api = start_server(max_job_seconds=0.5).api
    model = finished(api, queue(api, rows=endless_rows(), **ENDLESS))
    assert model["status"] == "failed"
    assert "STUMPERY_MAX_JOB_SECONDS" in model["error"]


def test_size_limits_name_their_setting(tight):
    api = tight.api
    assert "MAX_BODY_BYTES" in problem(api.post("/train", content=b" " * 3_000_001), 413)
    assert "MAX_BODY_BYTES" in problem(api.post("/train", content=iter([b" " * 3_000_001])), 413)
    large = body(rows=churn_rows(5000), validation=0)
    many_rounds = large | {"algorithm": "gradient_boosting", "params": {"n_estimators": 400}}
    assert "MAX_MODEL_BYTES" in problem(api.post("/train", json=many_rounds), 413)
    forest = large | {"algorithm": "random_forest"}
    assert "MAX_MODEL_BYTES" in problem(api.post("/train?wait=false", json=forest), 413)


def test_a_model_that_left_the_cache_is_read_again(tight):
    api = tight.api
    first, second = train(api)["id"], train(api)["id"]
    answer = predict(api, first)
    predict(api, second)
    assert predict(api, first) == answer
    # Only the last one used fits, so the other needs its file.
    for path in (tight.data_dir / "models").iterdir():
        path.unlink()
    assert predict(api, first) == answer
    problem(api.post("/predict", json={"model": second, "rows": [{}]}), 409)


def test_a_job_over_the_memory_limit_fails(start_server):
    api = start_server(max_job_memory_bytes=1_000_000).api
    refused = api.post("/train", json=body(rows=endless_rows(), **ENDLESS))
    assert "STUMPERY_MAX_JOB_MEMORY_BYTES" in problem(refused, 422)
