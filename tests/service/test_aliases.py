"""Promotion: remembered thresholds, refusals that protect callers, history and rollback."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import eventually
from tests.service.helpers import churn_rows, ok, predict, problem, train

ROWS = churn_rows(60)


def promote(api, name, version, **fields):
    return api.put(f"/aliases/{name}/live", json={"version": version, **fields})


def history(api, name):
    entries = ok(api.get(f"/aliases/{name}/live/history"))["history"]
    return [(entry["action"], entry["version"], entry["threshold"]) for entry in entries]


def test_a_version_promoted_again_gives_its_earlier_answers(api):
    for _ in range(2):
        train(api, name="again", algorithm="random_forest")
    ok(promote(api, "again", 1, threshold=0.02))
    before = predict(api, "again@live", ROWS)
    assert before["predictions"] != predict(api, "again@1", ROWS)["predictions"]
    assert ok(promote(api, "again", 2))["threshold"] is None
    ok(promote(api, "again", 2, threshold=0.9))
    assert ok(promote(api, "again", 1))["threshold"] == 0.02
    assert predict(api, "again@live", ROWS) == before
    assert ok(api.put("/aliases/again/other", json={"version": 1}))["threshold"] is None
    assert ok(promote(api, "again", 1, threshold=None))["threshold"] is None
    assert [ok(promote(api, "again", version))["threshold"] for version in (2, 1)] == [0.9, None]


def changed(**columns):
    return [row | {name: make(row) for name, make in columns.items()} for row in ROWS]


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"target": "charge"}, "regression"),
        ({"rows": changed(left=lambda row: row["churn"]), "target": "left"}, "left"),
        ({"rows": changed(churn=lambda row: row["churn"] == "yes")}, "classes"),
        ({"positive_class": "no"}, "positive class"),
        ({"rows": changed(age=lambda row: row["months"] % 7)}, "age"),
        ({"rows": changed(plan=lambda row: len(row["plan"]) / 2)}, "as a number"),
        ({"rows": [dict(reversed(row.items())) for row in ROWS]}, "another order"),
        ({"ignore": ["plan"], "algorithm": "adaboost"}, None),
        ({"rows": [{k.replace("pl", "PL"): v for k, v in row.items()} for row in ROWS]}, None),
    ],
    ids=lambda value: value.replace(" ", "-") if isinstance(value, str) else "",
)
def test_a_version_that_would_break_callers_needs_force(api, fields, cause):
    name = train(api, rows=ROWS)["name"]
    ok(promote(api, name, 1))
    train(api, name=name, **{"rows": ROWS} | fields)
    if cause:
        detail = problem(promote(api, name, 2), 409)
        assert cause in detail and "`force`" in detail
        assert history(api, name) == [("promote", 1, None)]
    ok(promote(api, name, 2, force=bool(cause)))
    assert ok(api.post(f"/aliases/{name}/live/rollback"))["version"] == 1


def test_a_rollback_restores_the_state_before_the_last_move(api):
    first, _ = (train(api, name="undo") for _ in range(2))
    rollback = "/aliases/undo/live/rollback"
    problem(api.post(rollback), 404)
    problem(api.get("/aliases/undo/live/history"), 404)
    ok(promote(api, "undo", 1, threshold=0.2))
    assert "nothing to roll back" in problem(api.post(rollback), 409)
    for fields in ({}, {}, {"note": "Checked."}):  # only the first is a move
        ok(promote(api, "undo", 2, threshold=0.9, **fields))

    with ThreadPoolExecutor(4) as pool:
        retry = {"headers": {"Idempotency-Key": "once"}, "json": {"note": "Too strict."}}
        answers = list(pool.map(lambda _: ok(api.post(rollback, **retry)), range(4)))
    assert [(one["version"], one["threshold"]) for one in answers] == [(1, 0.2)] * 4
    problem(api.put("/aliases/undo/live", json={"version": 2}, headers=retry["headers"]), 422)
    assert predict(api, "undo@live")["model_id"] == first["id"]
    assert history(api, "undo") == [
        ("rollback", 1, 0.2),
        *[("promote", 2, 0.9)] * 2,
        ("promote", 1, 0.2),
    ]
    page = ok(api.get("/aliases/undo/live/history?limit=1"))
    assert [(one["by"], one["note"]) for one in page["history"]] == [("local", "Too strict.")]

    assert api.delete("/models/undo@2").status_code == 204
    assert "has been deleted" in problem(api.post(rollback), 409)
    assert api.delete("/aliases/undo/live").status_code == 204
    assert history(api, "undo")[0] == ("delete", None, None)
    assert ok(api.post(rollback)) == answers[0]
    problem(promote(api, "undo", 1, note="\0"), 422)


def test_history_tells_keys_apart_and_old_versions_expire(start_server):
    api = start_server(api_keys="alpha,beta", read_keys="gamma", retention_days=1e-7).api
    train(api, name="keyed")
    for threshold, key in enumerate(["alpha", "beta", "alpha"]):
        body = {"version": 1, "threshold": threshold / 10}
        ok(api.put("/aliases/keyed/live", json=body, headers={"Authorization": f"Bearer {key}"}))
    reader = {"Authorization": "Bearer gamma"}
    answer = api.get("/aliases/keyed/live/history", headers=reader)
    third, second, first = (entry["by"] for entry in ok(answer)["history"])
    assert first == third != second
    assert "alpha" not in answer.text and "beta" not in answer.text
    problem(api.post("/aliases/keyed/live/rollback", headers=reader), 403)
    problem(api.patch("/models/keyed", json={"tags": {}}, headers=reader), 403)

    train(api, name="keyed")
    train(api, name="keyed")
    eventually(lambda: [one["version"] for one in ok(api.get("/models"))["models"]] == [3, 1])


@pytest.mark.parametrize(
    ("name", "before", "after", "cause"),
    [
        ("unit", "{} kg", "{} lb", "in 'lb', not in 'kg'"),
        ("order", "{}/03/2024", "03/{}/2024", "as month_first, not as day_first"),
        ("mark", "{},5", "{}.5", "another decimal mark"),
    ],
)
def test_a_version_that_reads_cells_in_another_notation_is_refused(api, name, before, after, cause):
    name = f"notation-{name}"
    for form in (before, before, after):
        rows = [row | {"x": form.format(1 + at % 28)} for at, row in enumerate(ROWS)]
        train(api, name=name, rows=rows)
    ok(promote(api, name, 1))
    ok(promote(api, name, 2))
    assert cause in problem(promote(api, name, 3), 409)
    ok(promote(api, name, 3, force=True))
