"""Monitoring, the log, shadows and comparison, over HTTP."""

import io
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stumpery import Client
from tests.servers import eventually
from tests.service.helpers import as_csv, churn_rows, ok, predict, problem, train

TREES = {"params": {"n_estimators": 30}, "validation": 0.2}


def monitor(api, ref, **query):
    return ok(api.get(f"/models/{ref}/monitor", params=query))


def by_name(report):
    return {feature["name"]: feature for feature in report["features"]}


def drifted(report):
    return [feature["name"] for feature in report["features"] if feature["drifted"]]


def with_ids(rows, start=0):
    return [{"customer": at, **row} for at, row in enumerate(rows, start)]


def labels(api, name, rows):
    table = [{"customer": row["customer"], "churn": row["churn"]} for row in rows]
    return ok(api.post(f"/aliases/{name}/live/labels", json={"rows": table}))


def accuracy(answer, rows):
    return np.mean(
        [one == row["churn"] for one, row in zip(answer["predictions"], rows, strict=True)]
    )


def now():
    return datetime.now(UTC).isoformat()


def after_a_price_rise(n, seed):
    """Charges are higher, and now the dearest customers leave, whatever else is true of them."""
    rows = [row | {"charge": row["charge"] + 15} for row in churn_rows(n, seed)]
    return [row | {"churn": "yes"} if row["charge"] > 70 else row for row in rows]


def test_the_whole_loop(server):
    with Client(server.url) as client:
        first = client.train(churn_rows(1500), "churn", name="loop")
        client.promote("loop", 1, log={"id": "customer"})

        usual = churn_rows(600, seed=1)
        answer = client.predict("loop@production", with_ids(usual))
        report = client.monitor("loop@production")
        assert (report["n_rows"], report["drifted"], report["realised"]) == (600, False, None)
        assert report["estimated"]["accuracy"] == pytest.approx(accuracy(answer, usual), abs=0.04)

        since, changed = datetime.now(UTC), with_ids(after_a_price_rise(1500, seed=2), 1000)
        answer = client.predict("loop@production", changed)
        report = client.monitor("loop@production", since=since)
        assert (report["n_rows"], report["drifted"], drifted(report)) == (1500, True, ["charge"])

        assert client.label("loop", changed)["n_matched"] == 1500
        realised = client.monitor("loop@1")["realised"]
        assert (realised["n_rows"], realised["accuracy"]) == (1500, accuracy(answer, changed))
        assert realised["accuracy"] < report["estimated"]["accuracy"] - 0.1

        logged = client.log_dataset("loop")
        second = client.train([client.dataset(first["dataset"]), logged], from_="loop@production")
        assert (second["version"], second["n_rows"]) == (2, 3000)
        assert second["features"] == first["features"]
        assert client.compare("loop@1", "loop@2", logged)["winner"] is None  # it has seen them

        assert client.promote("loop", 1, shadow=2)["log"] == {"id": "customer", "days": 30}
        since, later = datetime.now(UTC), with_ids(after_a_price_rise(800, seed=3), 5000)
        assert client.predict("loop@production", later) == client.predict("loop@1", later)
        client.label("loop", later)
        shadow = eventually(lambda: client.monitor("loop@2")["realised"])
        assert shadow["accuracy"] == accuracy(client.predict("loop@2", later), later)

        compared = client.compare(
            "loop@production", "loop@2", client.log_dataset("loop", since=since)
        )
        assert (compared["n_rows"], compared["winner"]) == (800, second["id"])
        assert compared["models"][1]["metrics"]["log_loss"] == pytest.approx(shadow["log_loss"])

        assert client.promote("loop", 2)["shadow"] is None
        assert client.predict("loop@production", later[:1])["model_id"] == second["id"]
        assert client.rollback("loop")["shadow"] == 2
        assert client.predict("loop@production", later[:1])["model_id"] == first["id"]
        moves = [(move["version"], move["shadow"]) for move in client.history("loop")]
        assert moves == [(1, 2), (2, None), (1, 2), (1, None)]


def test_every_answered_row_is_counted_once_and_no_other(api):
    train(api, name="counted-rows", rows=churn_rows(1000), **TREES)
    row = {"months": 5, "charge": 50, "plan": "basic"}
    for odd in ({}, {"months": None}, {"plan": "gold"}, {"plan": None}, {"charge": 1e6}):
        predict(api, "counted-rows", [row | odd])
    many = [row] * 39_000 + [row | {"plan": "gold", "months": -1}] * 995
    predict(api, "counted-rows", many)
    ok(api.post("/predict", data={"model": "counted-rows"}, files={"file": as_csv(many)}))
    tensors = [
        {"name": name, "shape": [1], "datatype": "BYTES", "data": [str(cell)]}
        for name, cell in row.items()
    ]
    ok(api.post("/v2/models/counted-rows/infer", json={"inputs": tensors}))
    refused = [*many, row | {"months": "many"}]
    problem(api.post("/predict", json={"model": "counted-rows", "rows": refused}), 422)
    ok(api.post("/explain", json={"model": "counted-rows", "rows": [row]}))

    report = monitor(api, "counted-rows")
    rates = ("missing_rate", "unseen_rate", "out_of_range_rate")
    counts = {
        name: [round(feature[rate] * report["n_rows"], 6) for rate in rates]
        for name, feature in by_name(report).items()
    }
    assert report["n_rows"] == sum(period["n_rows"] for period in report["periods"]) == 79_996
    assert counts == {"months": [1, 0, 1990], "charge": [0, 0, 1], "plan": [1, 1991, 0]}

    gauges = {
        (sample.name, sample.labels.get("feature")): sample.value
        for family in text_string_to_metric_families(api.get("/metrics").text)
        for sample in family.samples
        if sample.labels.get("model") == "counted-rows"
    }
    assert gauges["stumpery_model_rows", None] == 79_996
    assert gauges["stumpery_model_drifted", None] == 1
    assert gauges["stumpery_feature_unseen_rate", "plan"] == by_name(report)["plan"]["unseen_rate"]


def test_a_window_and_its_periods(api):
    train(api, name="windowed", **TREES)
    empty = monitor(api, "windowed")
    assert (empty["n_rows"], empty["drifted"], empty["estimated"]) == (0, False, None)
    predict(api, "windowed", churn_rows(7))
    assert monitor(api, "windowed")["n_rows"] == 7
    between = now()
    predict(api, "windowed", churn_rows(4), rounds=1)
    assert monitor(api, "windowed", until=between)["n_rows"] == 7
    later = ok(api.get(f"/models/windowed/monitor?since={between}&feature=PLAN"))  # a bare +
    assert (later["n_rows"], later["interval"], later["estimated"]) == (4, "minute", None)
    assert later["periods"][0]["feature"]["name"] == "plan"
    assert monitor(api, "windowed", since="0001-01-01", until="9999-12-31")["n_rows"] == 11
    for query in ("since=soon", "since=2030-01-02&until=2030-01-01", "feature=age", "days=1"):
        problem(api.get(f"/models/windowed/monitor?{query}"), 422)


def dated_rows(n, seed, first_day=date(2023, 1, 1), words=(3, 12)):
    random = np.random.default_rng(seed)
    vocabulary = ["late", "parcel", "thanks", "broken", "refund", "great", "service", "again"]
    return [
        row
        | {"joined": str(first_day + timedelta(int(random.integers(365))))}
        | {"note": " ".join(random.choice(vocabulary, random.integers(*words)))}
        for row in churn_rows(n, seed)
    ]


def test_dates_and_text_drift_too_and_an_export_carries_the_reference(api):
    fields = {"rows": dated_rows(800, 0), "column_types": {"note": "text"}} | TREES
    model = train(api, name="dated", **fields)
    assert api.delete(f"/datasets/{model['dataset']}").status_code == 204
    cases = {
        None: {},
        "joined": {"first_day": date(2023, 4, 1)},
        "note": {"words": (1, 5)},
    }
    for name, change in cases.items():
        file = {"file": api.get("/models/dated@1/export").content}
        copy = ok(api.post("/models/import", files=file), 201)["id"]
        predict(api, copy, dated_rows(500, 1, **change))
        assert drifted(monitor(api, copy)) == ([name] if name else [])


def test_the_time_column_may_move_on(api):
    train(api, name="timed", rows=dated_rows(800, 0), ignore=["note"], time="joined", **TREES)
    predict(api, "timed", dated_rows(500, 1, date(2024, 6, 1)))
    report = monitor(api, "timed")
    assert (drifted(report), by_name(report)["joined"]["out_of_range_rate"]) == ([], 1)


def test_labels_join_the_latest_prediction_of_their_id(api):
    train(api, name="joined", **TREES)
    ok(api.put("/aliases/joined/live", json={"version": 1}))
    rows = with_ids(churn_rows(20, seed=4))
    assert "no log" in problem(api.post("/aliases/joined/live/labels", json={"rows": rows}), 409)
    predict(api, "joined@live", rows)  # before there is a log
    for log in (
        {"id": ""},
        {"id": "churn"},
        {"id": "a", "days": 0},
        {"days": 1},
        {"id": "a", "b": 1},
    ):
        problem(api.put("/aliases/joined/live", json={"version": 1, "log": log}), 422)
    settings = {"version": 1, "threshold": 0, "log": {"id": "Customer"}}
    ok(api.put("/aliases/joined/live", json=settings))
    predict(api, "joined@1", rows)  # not through the alias
    assert labels(api, "joined", rows)["n_matched"] == 0
    problem(api.post("/aliases/joined/live/dataset"), 409)

    predict(api, "joined@live", [rows[0] | {"months": 99}])
    for row in rows[:10]:
        predict(api, "joined@live", [row])
    predict(api, "joined@live", [list(row.values()) for row in rows[10:15]], columns=list(rows[0]))
    predict(api, "joined@live", churn_rows(3))
    wrong = [row | {"customer": f"{row['customer']}.0", "churn": "no"} for row in rows]
    assert labels(api, "joined", wrong)["n_matched"] == 15
    matched = ok(api.post("/aliases/joined/live/labels", files={"file": as_csv(rows)}))
    assert (matched["n_rows"], matched["n_matched"], matched["n_unmatched"]) == (20, 15, 5)
    for table in ([{"churn": "no"}], [{"customer": 1}], [{"customer": 1, "churn": "maybe"}]):
        problem(api.post("/aliases/joined/live/labels", json={"rows": table}), 422)

    report = monitor(api, "joined")
    assert report["log"] == {"n_rows": 16, "n_without_id": 3, "n_lost": 0}
    assert report["realised"]["n_rows"] == 15
    assert report["realised"]["accuracy"] == accuracy(
        predict(api, "joined@live", rows[:15]), rows[:15]
    )
    dataset = ok(api.post("/aliases/joined/live/dataset"), 201)
    assert (dataset["n_rows"], dataset["preview"][0]["months"]) == (15, rows[0]["months"])

    ok(
        api.put(
            "/aliases/joined/live", json={"version": 1, "log": {"id": "customer", "days": 1e-9}}
        )
    )
    assert labels(api, "joined", rows)["n_matched"] == 0
    assert monitor(api, "joined")["realised"] is None


def test_a_large_file_in_its_own_notation_is_logged_and_trains_again(api):
    def european(rows):
        frame = (
            pl.DataFrame(rows)
            .drop("note")
            .with_columns(pl.col("joined").str.to_date().dt.strftime("%d/%m/%Y"))
        )
        return frame.write_csv(separator=";", decimal_comma=True).encode()

    fields = {"name": "european", "target": "charge", "params": '{"n_estimators": 5}'}
    first = ok(api.post("/train", data=fields, files={"file": european(dated_rows(300, 0))}), 201)
    ok(api.put("/aliases/european/live", json={"version": 1, "log": {"id": "customer"}}))
    rows = with_ids(dated_rows(12_000, 1))
    file = {"file": european(rows)}
    answer = ok(api.post("/predict", data={"model": "european@live"}, files=file))
    assert ok(api.post("/aliases/european/live/labels", files=file))["n_matched"] == 12_000
    errors = np.array(answer["predictions"]) - [row["charge"] for row in rows]
    assert monitor(api, "european")["realised"]["mae"] == pytest.approx(np.abs(errors).mean())

    logged = ok(api.post("/aliases/european/live/dataset"), 201)["id"]
    again = ok(api.post("/predict", json={"model": "european@1", "dataset": logged}))
    assert sorted(again["predictions"]) == sorted(answer["predictions"])
    second = ok(
        api.post("/train", json={"from": "european", "dataset": [first["dataset"], logged]}), 201
    )
    assert (second["n_rows"], second["features"]) == (12_300, first["features"])


def test_a_shadow_never_changes_or_fails_the_answer(api):
    train(api, name="shaded", ignore=["plan"], **TREES)
    train(api, name="shaded", ignore=["plan", "months"])
    train(api, name="shaded")
    for shadow, status in ((1, 422), (9, 404), (3, 409)):
        problem(api.put("/aliases/shaded/live", json={"version": 1, "shadow": shadow}), status)
    ok(api.put("/aliases/shaded/live", json={"version": 1, "shadow": 2}))
    assert "shadow" in problem(api.delete("/models/shaded@2"), 409)

    rows = churn_rows(300, seed=5)
    arrays = [[row["months"], row["charge"]] for row in rows]
    live = predict(api, "shaded@live", arrays)
    assert live == predict(api, "shaded@1", rows)
    parquet = io.BytesIO()
    pl.DataFrame(rows).write_parquet(parquet)
    ok(api.post("/predict", data={"model": "shaded@live"}, files={"file": parquet.getvalue()}))
    eventually(lambda: monitor(api, "shaded@2")["n_rows"] == 600)
    same = np.equal(live["predictions"], predict(api, "shaded@2", rows)["predictions"])
    assert monitor(api, "shaded@2")["shadow"]["agreement"] == pytest.approx(same.mean())

    ok(api.put("/aliases/shaded/live", json={"version": 1, "shadow": 3, "force": True}))
    assert predict(api, "shaded@live", arrays) == live  # the shadow also needs the plan
    assert eventually(lambda: monitor(api, "shaded@3")["shadow"])["n_failed"] == 300
    assert api.delete("/models/shaded@2").status_code == 204
    assert ok(api.post("/aliases/shaded/live/rollback"))["shadow"] is None


def test_compare_gives_no_credit_for_training_rows(api):
    rows, new = churn_rows(600, seed=6), churn_rows(400, seed=7)
    honest = train(api, name="rivals", rows=churn_rows(600), **TREES)
    train(api, name="rivals", rows=rows, algorithm="bagging", params={"n_estimators": 2})

    def compare(table, models=("rivals@1", "rivals@2")):
        return api.post("/compare", json={"models": models, "rows": table})

    on_new, on_both = ok(compare(new)), ok(compare(rows + new))
    assert on_new["winner"] == honest["id"] and 0 < on_new["interval"][0] < on_new["difference"]
    losses = [model["metrics"]["log_loss"] for model in on_new["models"]]
    assert on_new["difference"] == pytest.approx(losses[1] - losses[0])
    evaluated = ok(api.post("/models/rivals@1/evaluate", json={"rows": new}))
    assert on_new["models"][0]["metrics"] == pytest.approx(evaluated["metrics"])
    assert [model["n_seen"] for model in on_both["models"]] == [0, 600]
    assert on_both["differences"] == on_new["differences"]
    assert ok(compare(new, ["rivals@2", "rivals@1"]))["winner"] == honest["id"]
    for undecided in (compare(rows), compare(new[:5]), compare(new, ["rivals@1", honest["id"]])):
        assert ok(undecided)["winner"] is None

    train(api, name="rivals", target="charge")
    assert "one target" in problem(compare(new, ["rivals@1", "rivals@3"]), 422)
    problem(compare(new, ["rivals@1"]), 422)
    problem(compare(new, ["rivals@1", "rivals@9"]), 404)
    problem(compare([row | {"churn": None} for row in new]), 422)


def test_counts_add_up_across_replicas_and_outlast_the_database(start_server, postgres):
    url = postgres.new_database()
    first = start_server(database_url=url)
    second = start_server(first.data_dir, database_url=url)
    train(first.api, name="shared", **TREES)
    ok(first.api.put("/aliases/shared/live", json={"version": 1, "log": {"id": "customer"}}))
    rows = with_ids([row | {"note": "never stored"} for row in churn_rows(60, seed=8)])
    predict(first.api, "shared@live", rows[:10])
    predict(second.api, "shared@live", rows[10:30])
    eventually(lambda: monitor(first.api, "shared")["n_rows"] == 30)
    # The first replica will be killed, which loses any entry that it has yet to write.
    eventually(lambda: labels(second.api, "shared", rows[:30])["n_matched"] == 30)

    postgres.stop()
    try:
        predict(second.api, "shared@live", rows[30:50])
        eventually(lambda: second.events("monitoring is held up"))
        predict(second.api, "shared@live", rows[50:59])
        assert second.api.get("/metrics").is_success
    finally:
        postgres.start()
    predict(second.api, "shared@live", rows[59:])
    second.stop()
    first.kill()
    restarted = start_server(first.data_dir, database_url=url).api
    assert monitor(restarted, "shared")["n_rows"] == 60
    assert labels(restarted, "shared", rows)["n_matched"] == 60
    assert ok(restarted.post("/aliases/shared/live/dataset"), 201)["n_columns"] == 4
    assert monitor(restarted, "shared")["realised"]["n_rows"] == 60


def test_no_row_is_stored_without_a_log(server, api):
    train(api, name="private", **TREES)
    predict(api, "private", [{"months": 1, "charge": 48151623.42, "plan": "a-secret-plan"}])
    assert monitor(api, "private")["n_rows"] == 1
    stored = b"".join(path.read_bytes() for path in server.data_dir.glob("catalog.db*"))
    assert b"a-secret-plan" not in stored and b"48151623" not in stored


def test_ids_that_look_like_decimals_keep_their_own_labels_in_a_file(api):
    train(api, name="decimal-ids", **TREES)
    ok(api.put("/aliases/decimal-ids/live", json={"version": 1, "log": {"id": "Customer"}}))
    rows = [row | {"customer": f"1.{at}"} for at, row in enumerate(churn_rows(20), 1)]
    predict(api, "decimal-ids@live", rows)
    answer = ok(api.post("/aliases/decimal-ids/live/labels", files={"file": as_csv(rows)}))
    assert (answer["n_matched"], answer["warnings"]) == (20, [])
    assert monitor(api, "decimal-ids")["realised"]["n_rows"] == 20

    stored = ok(api.post("/datasets", files={"file": as_csv(rows)}), 201)["id"]
    for body, cause in (({"dataset": stored}, "1.10"), ({"rows": [{"customer": "1.1"}]}, "target")):
        refused = api.post("/aliases/decimal-ids/live/labels", json=body)
        assert refused.status_code == 422 and cause in refused.json()["detail"]
