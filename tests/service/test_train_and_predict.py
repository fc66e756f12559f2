"""Train, predict and read rounds, over HTTP."""

import json
import math
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.servers import eventually
from tests.service.helpers import (
    as_csv,
    body,
    churn_rows,
    finished,
    ok,
    predict,
    problem,
    start_endless,
    train,
)

TEN_POINTS = [
    [1.6407, -0.2677, -1],
    [-0.0651, 1.0513, 1],
    [0.0262, 0.4417, -1],
    [0.4297, -0.2018, -1],
    [-0.558, 0.7827, 1],
    [0.7541, 0.6837, 1],
    [1.0354, 0.1784, 1],
    [0.965, -0.599, -1],
    [-1.0634, 0.1899, 1],
    [2.1997, 0.3881, -1],
]


@pytest.fixture(scope="module")
def model(api):
    return train(api, name="main", algorithm="adaboost", params={"n_estimators": 30})


def test_worked_example_a_one_adaboost_round(api):
    fields = {"rows": TEN_POINTS, "columns": ["x1", "x2", "y"], "target": "y"}
    model = train(api, algorithm="adaboost", params={"max_depth": 1, "n_estimators": 3}, **fields)
    first = ok(api.get(f"/models/{model['id']}/rounds/1"))
    assert first["error"] == pytest.approx(0.2)
    assert first["alpha"] == pytest.approx(math.log(2))
    assert first["error_bound"] == pytest.approx(0.8)
    assert first["split"] == {"feature": "x1", "threshold": pytest.approx(-0.01945)}
    assert first["rule"] == "x1 <= -0.01945 -> 1, else -1"
    assert first["weights"] == pytest.approx([0.1] * 10)
    assert first["next_weights"] == pytest.approx([0.0625] * 5 + [0.25] * 2 + [0.0625] * 3)


def test_worked_example_b_stumps_beat_their_own_limit(api):
    labels = [1, 1, 1, -1, -1, -1, -1, 1, 1, 1]
    rows = [{"x": (at + 1) / 10, "y": label} for at, label in enumerate(labels)]
    params = {"max_depth": 1, "n_estimators": 10}
    model = train(api, rows=rows, target="y", algorithm="adaboost", params=params)
    rounds = ok(api.get(f"/models/{model['id']}/rounds"))["rounds"]
    assert rounds[0]["train_error"] == pytest.approx(0.3)
    assert predict(api, model["id"], rows)["predictions"] == labels


def test_a_file_and_a_target_are_enough(api):
    rows = [{"id": f"C{at:04}", **row} for at, row in enumerate(churn_rows(300))]
    rows[3]["charge"], rows[4]["months"] = "", "?"
    response = api.post("/train", data={"target": "churn"}, files={"file": as_csv(rows)})
    model = ok(response, 201)
    assert ok(api.get(response.headers["location"])) == model
    assert (model["status"], model["algorithm"]) == ("ready", "gradient_boosting")
    assert (model["classes"], model["n_rows"]) == (["no", "yes"], 300)
    assert [feature["name"] for feature in model["features"]] == ["months", "charge", "plan"]
    assert any("id" in warning for warning in model["warnings"])
    assert model["metrics"]["source"] == "cross_validation"
    assert 0.8 < model["metrics"]["accuracy"] < 1


def test_a_form_and_json_give_the_same_model(api):
    rows, params = churn_rows(), {"n_estimators": 4}
    by_json = train(api, rows=rows, params=params, ignore=["charge"], validation=0.25)
    form = {"target": "churn", "params": json.dumps(params), "validation": "0.25"}
    form |= {"ignore": '["charge"]', "name": "", "task": "", "rows": ""}
    by_form = ok(api.post("/train", data=form, files={"file": ("t.csv", as_csv(rows))}), 201)
    assert by_form["metrics"] == by_json["metrics"]
    assert (
        predict(api, by_form["id"])["probabilities"] == predict(api, by_json["id"])["probabilities"]
    )


def test_params_and_dataset_repeat_a_run(api):
    first = train(api, algorithm="gradient_boosting", params={}, validation="auto")
    again = train(
        api, dataset=first["dataset"], algorithm="gradient_boosting", params=first["params"]
    )
    assert predict(api, again["id"])["probabilities"] == predict(api, first["id"])["probabilities"]


def test_regression_has_numbers_and_no_classes(api):
    model = train(api, target="charge", ignore=None, column_types=None)
    assert {"rmse", "mae", "r2"} <= model["metrics"].keys()
    answer = predict(api, model["id"])
    assert answer["classes"] is answer["probabilities"] is None
    assert all(10 < value < 90 for value in answer["predictions"])


def test_every_way_to_predict_gives_the_same_answer(api, model):
    rows = churn_rows(2000, seed=3)
    large = predict(api, "main", rows)
    assert large["model_id"] == model["id"]
    by_file = api.post("/predict", data={"model": "main"}, files={"file": ("t.csv", as_csv(rows))})
    assert ok(by_file)["probabilities"] == large["probabilities"]
    one = [rows[0][name] for name in ("months", "charge", "plan")]
    assert predict(api, "main@1", [one])["probabilities"] == large["probabilities"][:1]
    chunks = iter([b'{"model": "main", "rows": ', json.dumps([one]).encode(), b"}"])
    assert ok(api.post("/predict", content=chunks)) == predict(api, "main", [one])


def test_rounds_and_threshold_change_the_answer(api, model):
    rows = churn_rows(50, seed=2)
    assert len({tuple(p) for p in predict(api, "main", rows, rounds=1)["probabilities"]}) == 2
    cut = predict(api, "main", rows, threshold=0.05)
    assert cut["predictions"] == ["yes" if p[1] >= 0.05 else "no" for p in cut["probabilities"]]
    assert cut["predictions"] != predict(api, "main", rows)["predictions"]
    asked = {"model": "main", "rows": rows, "rounds": 31}
    assert "has 30" in problem(api.post("/predict", json=asked), 422)


def test_rounds_and_weights_are_paged(api, model):
    page = ok(api.get("/models/main/rounds?offset=28&limit=5"))
    assert (page["total"], [one["round"] for one in page["rounds"]]) == (30, [29, 30])
    whole = ok(api.get("/models/main/rounds/2"))
    assert whole["next_weights"] == ok(api.get("/models/main/rounds/3"))["weights"]
    assert ok(api.get("/models/main/rounds/2?offset=5&limit=3"))["weights"] == whole["weights"][5:8]
    assert "1 to 30" in problem(api.get("/models/main/rounds/31"), 404)


def test_weights_keep_the_tables_order_when_rows_are_left_out(api):
    rows = churn_rows(100)
    rows[7]["churn"] = None
    model = train(api, rows=rows, algorithm="adaboost", validation=0.2)
    weights = ok(api.get(f"/models/{model['id']}/rounds/1"))["weights"]
    assert (len(weights), weights[7]) == (100, 0)
    assert sum(weights) == pytest.approx(1)
    assert 19 <= weights.count(0) <= 22


def test_weights_give_way_to_a_reason_when_the_rows_are_damaged_or_gone(server, api):
    model = train(api, rows=churn_rows(seed=41), algorithm="adaboost")
    [path] = server.data_dir.glob(f"datasets/{model['dataset']}.*")
    whole = path.read_bytes()
    for damaged in (b"", whole[:-999], whole.replace(b"basic", b"basil")):
        path.write_bytes(damaged)
        assert "damaged" in ok(api.get(f"/models/{model['id']}/rounds/1"))["reason"]
    assert api.delete(f"/datasets/{model['dataset']}").status_code == 204
    first = ok(api.get(f"/models/{model['id']}/rounds/1"))
    assert first["tree"] and first["weights"] is first["next_weights"] is None
    assert "deleted" in first["reason"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"target": "chrun"}, "churn"),
        ({"algorithm": "forrest"}, "forrest"),
        ({"params": {"n_estimator": 3}}, "n_estimators"),
        ({"params": {"n_estimators": 100_001}}, "STUMPERY_MAX_ROUNDS"),
        ({"validation": 1.5}, "validation"),
        ({"name": "a@b"}, "name"),
        ({"dataset": "abc", "rows": [{"a": 1}]}, "exactly one"),
        ({"n_estimators": 3}, "n_estimators"),
    ],
)
def test_a_bad_training_is_refused_before_it_is_queued(api, fields, named):
    before = [ok(api.get(route))["total"] for route in ("/models", "/datasets")]
    asked = body(**{"rows": churn_rows(61, seed=61), **fields})  # a table that is not stored yet
    assert named in problem(api.post("/train?wait=false", json=asked), 422)
    assert [ok(api.get(route))["total"] for route in ("/models", "/datasets")] == before


def test_a_training_that_cannot_learn_is_a_422_and_is_never_served(api):
    rows = [{"a": a, "b": b, "y": a ^ b} for a in (0, 1) for b in (0, 1)] * 5
    xor = body(rows=rows, target="y", algorithm="adaboost", name="xor", validation=0)
    detail = problem(api.post("/train", json=xor), 422)
    assert ok(api.get("/models/xor"))["error"] == detail
    assert "failed" in problem(api.post("/predict", json={"model": "xor", "rows": rows}), 409)


@pytest.mark.parametrize("path", ["/train", "/predict", "/models/import"])
@pytest.mark.parametrize(
    ("content", "content_type"),
    [
        (b"", "application/json"),
        (b"[1]", "application/json"),
        (b'{"model": "\xff"}', "application/json"),
        (b"[" * 100_000, "application/json"),
        (b"a,b\n1,2", "text/csv"),
        (b"junk", "multipart/form-data"),
        (
            b'--b\r\nContent-Disposition: form-data; name="x"\r\n\r\n1',
            "multipart/form-data; boundary=b",
        ),
    ],
    ids=["empty", "array", "bytes", "deep", "csv", "no-boundary", "cut-form"],
)
def test_a_malformed_body_is_a_422(api, path, content, content_type):
    problem(api.post(path, content=content, headers={"content-type": content_type}), 422)


def test_unknown_things_are_problems_too(api):
    problem(api.get("/nowhere"), 404)
    problem(api.get("/predict"), 405)
    problem(api.get("/models/no%00body"), 404)
    problem(api.get("/models?limit=-1"), 422)
    problem(api.post("/predict", json={"model": "nobody", "rows": [{}]}), 404)


def test_training_survives_a_dropped_connection(server, api):
    asked = body(name="dropped", algorithm="gradient_boosting")
    headers = {"Idempotency-Key": "dropped"}
    ahead = start_endless(api)  # so the caller leaves before its training can end
    try:
        with closing(HTTPConnection("127.0.0.1", server.port)) as caller:
            as_json = {"Content-Type": "application/json"}
            caller.request("POST", "/train", json.dumps(asked), headers | as_json)
            eventually(lambda: api.get("/models/dropped").is_success)
        assert ok(api.get("/models/dropped"))["status"] == "queued"
    finally:
        ok(api.post(f"/models/{ahead}/cancel"))
    assert finished(api, "dropped")["status"] == "ready"
    assert ok(api.post("/train", json=asked, headers=headers), 201)["version"] == 1
    assert ok(api.get("/models?name=dropped"))["total"] == 1
    other = api.post("/train", json=asked | {"validation": 0}, headers=headers)
    assert "Idempotency-Key" in problem(other, 422)
