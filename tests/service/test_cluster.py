"""Two replicas on real PostgreSQL, with a real Dask scheduler and two workers."""

import pytest

from ensembles.model import file
from tests.servers import eventually
from tests.service.helpers import (
    QUICK,
    churn_rows,
    finished,
    has_rounds,
    ok,
    predict,
    problem,
    queue,
    start_endless,
    train,
)

pytest.importorskip("distributed")

from tests.clusters import Cluster

FOREST = {
    "algorithm": "random_forest",
    "rows": churn_rows(40_000),
    "params": {"n_estimators": 100, "max_depth": 8},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("dask"), n_workers=2) as running:
        yield running


@pytest.fixture(scope="module")
def replicas(start_server, postgres, cluster, tmp_path_factory):
    """They share their files but, like two hosts, no memory."""
    settings = {"database_url": postgres.new_database(), "dask_scheduler": cluster.address}
    settings |= {"lease_seconds": 5, "concurrent_jobs": 2}
    first = start_server(**settings)
    other_view = tmp_path_factory.mktemp("replica") / "data"
    other_view.mkdir()
    for folder in ("models", "datasets"):
        (other_view / folder).symlink_to(first.data_dir / folder)
    return first, start_server(other_view, **settings)


@pytest.fixture(scope="module")
def local_forest(api):
    model = finished(api, queue(api, **FOREST))
    return model, arrays(api, model["id"])


def arrays(api, model_id):
    _, tensors = file.read_verified(api.get(f"/models/{model_id}/export").content)
    return {name: array.tobytes() for name, array in tensors.items()}


def start_forest(api):
    model_id = queue(api, **FOREST)
    eventually(lambda: has_rounds(api, model_id))
    assert ok(api.get(f"/models/{model_id}"))["status"] == "training"
    return model_id


def test_replicas_share_models_aliases_and_jobs(replicas):
    first, second = (replica.api for replica in replicas)
    ids = [queue(replicas[at % 2].api, name="shared", **QUICK) for at in range(8)]
    assert [finished(second, model_id)["version"] for model_id in ids] == list(range(1, 9))

    def ended():
        return [line["model"] for one in replicas for line in one.events("training ended")]

    eventually(lambda: sorted(ended()) == sorted(ids))
    assert predict(first, ids[1]) == predict(second, ids[1])
    for version in (1, 2):
        ok(first.put("/aliases/shared/live", json={"version": version}))
        wanted = ids[version - 1]
        eventually(lambda: predict(second, "shared@live")["model_id"] == wanted)  # noqa: B023


TREE = {"algorithm": "tree"}
STACK = {"estimators": [TREE, {"algorithm": "adaboost"}], "final_estimator": TREE}


@pytest.mark.parametrize(
    ("algorithm", "params", "validation"),
    [("gradient_boosting", {}, "auto"), ("output_codes", {}, 0), ("stacking", STACK, 0)],
)
def test_folds_columns_and_members_give_the_local_model(
    api, replicas, algorithm, params, validation
):
    fields = {"algorithm": algorithm, "params": params, "validation": validation, "target": "plan"}
    fields["rows"] = churn_rows(90)
    local, spread = train(api, **fields), train(replicas[0].api, **fields)
    assert spread["metrics"] == local["metrics"]
    assert arrays(replicas[0].api, spread["id"]) == arrays(api, local["id"])


def test_cancel_stops_the_work_on_the_cluster(replicas, cluster):
    shallow = {"n_estimators": 100_000, "max_depth": 3}  # deep ones would be refused for their size
    for fields in ({}, {"algorithm": "random_forest", "params": shallow}):
        model_id = start_endless(replicas[0].api, **fields)
        assert any(cluster.running_tasks())
        ok(replicas[1].api.post(f"/models/{model_id}/cancel"))
        eventually(lambda: not any(cluster.running_tasks()))


@pytest.mark.parametrize("runs_the_job", [False, True])
def test_a_forest_equals_the_local_one_though_a_worker_is_killed(
    replicas, cluster, local_forest, runs_the_job
):
    api = replicas[0].api
    with cluster.holding():
        model_id = start_forest(api)
        tasks = eventually(lambda: all(tasks := cluster.running_tasks()) and tasks)
        has_job = [any(key.startswith("train-") for key in keys) for keys in tasks]
        cluster.kill_worker(has_job.index(runs_the_job))
    assert finished(api, model_id)["metrics"] == local_forest[0]["metrics"]
    assert arrays(api, model_id) == local_forest[1]
    cluster.start_workers(1)


def test_with_the_database_away_loaded_models_answer_and_training_recovers(
    replicas, cluster, postgres
):
    api = replicas[0].api
    train(api, name="steady")
    answer = predict(api, "steady")
    with cluster.holding():
        running = start_forest(api)
        postgres.stop()
        try:
            eventually(lambda: api.get("/ready").status_code == 503)
            assert predict(api, "steady") == answer
            assert "database" in problem(api.get("/models"), 503)
        finally:
            postgres.start()
    assert finished(api, running)["status"] == "ready"
    eventually(lambda: api.get("/ready").is_success)


def test_with_the_scheduler_away_loaded_models_answer_and_training_recovers(replicas, cluster):
    api = replicas[0].api
    train(api, name="steady")
    answer = predict(api, "steady")
    with cluster.holding():
        running = start_forest(api)
        cluster.stop()
    eventually(lambda: api.get("/ready").status_code == 503)
    assert predict(api, "steady") == answer
    waiting = queue(api, **QUICK)
    cluster.start()
    assert [finished(api, job)["status"] for job in (running, waiting)] == ["ready", "ready"]


def test_a_killed_replicas_job_is_finished_by_the_other(replicas, cluster, local_forest):
    with cluster.holding():
        model_id = start_forest(replicas[0].api)
        holds = [model_id in str(replica.events("training started")) for replica in replicas]
        survivor = replicas[holds.index(False)]
        replicas[holds.index(True)].kill()
    assert finished(survivor.api, model_id)["status"] == "ready"
    assert arrays(survivor.api, model_id) == local_forest[1]
