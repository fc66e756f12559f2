"""Thresholds, costs and rates are about the positive class, and are measured on unseen rows."""

import io
import json

import numpy as np
import polars as pl
import pytest

from stumpery import Client
from tests.service.helpers import as_csv, ok, predict, problem, train


def payments(n, seed):
    """One in twenty is fraud, which is the first class, and mostly has a large amount."""
    random = np.random.default_rng(seed)
    is_fraud = random.random(n) < 0.05
    columns = random.normal(3 * is_fraud), random.normal(size=n), np.where(is_fraud, "fraud", "ok")
    return pl.DataFrame(dict(zip(("amount", "hour", "label"), columns, strict=True))).to_dicts()


def noise(n, seed):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(random.normal(size=(n, 3)), ["a", "b", "c"])
    return frame.with_columns(churn=pl.Series(random.choice(["no", "yes"], n))).to_dicts()


FRESH = payments(2000, 1)
IS_FRAUD = np.array([row["label"] == "fraud" for row in FRESH])
FOREST = {"algorithm": "random_forest", "params": {"n_estimators": 30, "min_samples_leaf": 1}}


@pytest.fixture(scope="module")
def promoted(server):
    """The recipe of docs/client.md."""
    client = Client(server.url)
    model = client.train(payments(3000, 0), "label", name="payments")
    promoted = client.diagnostics(model["id"])["evaluation"]["best_threshold"]["threshold"]
    client.promote("payments", model["version"], threshold=promoted)
    return promoted


def evaluate(api, model, **fields):
    return ok(api.post(f"/models/{model}/evaluate", json=fields))


def test_the_promoted_threshold_catches_fraud_in_every_protocol(api, promoted):
    body = {"model": "payments@production", "rows": FRESH}
    answer = ok(api.post("/predict", json=body))
    assert (answer["threshold"], answer["positive_class"]) == (promoted, "fraud")
    assert answer["classes"] == ["fraud", "ok"]
    called = np.array(answer["predictions"]) == "fraud"
    assert called.tolist() == [fraud >= promoted for fraud, _ in answer["probabilities"]]
    assert called[IS_FRAUD].mean() > 0.6 and IS_FRAUD[called].mean() > 0.6

    others = [
        ok(api.post("/predict", data={"model": body["model"]}, files={"file": as_csv(FRESH)})),
        ok(api.post("/explain", json=body)),
    ]
    for other in others:
        for name in ("predictions", "threshold", "positive_class"):
            assert other[name] == answer[name]
    for kind, read in {"text/csv": pl.read_csv, "application/parquet": pl.read_parquet}.items():
        table = api.post("/predict", json=body, headers={"Accept": kind})
        assert read(table.content)["prediction"].to_list() == answer["predictions"]
        assert json.loads(table.headers["stumpery-threshold"]) == promoted
        assert json.loads(table.headers["stumpery-positive-class"]) == "fraud"
    data = [[row["amount"], row["hour"]] for row in FRESH]
    tensor = {"name": "x", "shape": [len(data), 2], "datatype": "FP64", "data": data}
    inferred = ok(
        api.post("/v2/models/payments/versions/production/infer", json={"inputs": [tensor]})
    )
    assert inferred["outputs"][0]["data"] == answer["predictions"]
    assert (
        inferred["parameters"].items() >= {"threshold": promoted, "positive_class": "fraud"}.items()
    )
    assert "threshold" not in predict(api, "payments@1", FRESH[:1])


def test_costs_rates_and_plots_are_about_the_positive_class(api, promoted):
    costs = {"false_positive": 1, "false_negative": 50}
    report = evaluate(api, "payments@production", rows=FRESH, costs=costs)
    best = report["best_threshold"]
    assert (report["positive_class"], report["roc"][0]["label"]) == ("fraud", "fraud")
    assert best["true_positives"] + best["false_negatives"] == IS_FRAUD.sum()
    assert best["threshold"] < promoted and best["recall"] > 0.85
    called = np.array(predict(api, "payments@production", FRESH)["predictions"]) == "fraud"
    assert report["confusion"][0] == [(called & IS_FRAUD).sum(), (~called & IS_FRAUD).sum()]
    assert ok(api.get("/models/payments/dependence?feature=amount"))["positive_class"] == "fraud"
    for kind in ("calibration", "dependence"):
        assert "probability of fraud" in api.get(f"/models/payments/plots/{kind}").text


def test_training_rows_are_counted_and_left_out_in_any_order_and_format(api):
    rows, new = noise(400, 0), noise(200, 1)
    model = train(api, rows=rows, validation="auto", **FOREST)
    expected = evaluate(api, model["id"], rows=new)
    assert (expected["n_seen"], expected["source"], expected["warnings"]) == (0, "given_rows", [])
    mixed = pl.DataFrame(rows[1:] + new).sample(fraction=1, shuffle=True, seed=0)
    parquet, workbook = io.BytesIO(), io.BytesIO()
    mixed.write_parquet(parquet)
    mixed.write_excel(workbook)
    rounded = mixed.write_csv(float_precision=10).encode()
    for file in (parquet.getvalue(), workbook.getvalue(), rounded):
        report = ok(api.post(f"/models/{model['id']}/evaluate", files={"file": file}))
        assert (report["n_seen"], report["n_rows"]) == (399, 200)
        assert report["metrics"] == pytest.approx(expected["metrics"])

    only_seen = evaluate(api, model["id"], rows=rows[:0:-1])
    assert (only_seen["n_seen"], only_seen["source"]) == (399, model["metrics"]["source"])
    assert only_seen["metrics"]["roc_auc"] == pytest.approx(0.5, abs=0.12)
    assert evaluate(api, model["id"], rows=rows, include_seen=True)["n_rows"] == 400

    assert api.delete(f"/datasets/{model['dataset']}").is_success
    assert evaluate(api, model["id"], rows=rows)["n_seen"] == 400
    unknown = evaluate(api, model["id"], rows=rows[1:])
    assert unknown["n_seen"] is None and "not on this server" in unknown["warnings"][0]


def test_held_out_rows_are_not_seen(api):
    rows = noise(400, 2)
    model = train(api, rows=rows, validation=0.25, **FOREST)
    report = evaluate(api, model["id"], rows=rows[::-1])
    assert (report["n_seen"], report["n_rows"]) == (300, 100)
    assert report["metrics"]["roc_auc"] == pytest.approx(model["metrics"]["roc_auc"])


def test_with_no_unbiased_figure_the_caller_must_ask_for_those_on_training_rows(api):
    rows = noise(100, 3)
    route = f"/models/{train(api, rows=rows, **FOREST)['id']}/evaluate"
    assert "`include_seen`" in problem(api.post(route, json={"rows": rows[1:]}), 422)
    assert (
        ok(api.post(route, json={"rows": rows, "include_seen": True}))["metrics"]["roc_auc"] > 0.95
    )


def test_the_validation_figures_follow_the_callers_costs_and_threshold(api, promoted):
    rows, costs = payments(3000, 0), {"false_positive": 1, "false_negative": 50}
    report = evaluate(api, "payments@production", rows=rows, costs=costs)
    stored = ok(api.get("/models/payments/diagnostics"))["evaluation"]["best_threshold"]
    assert (report["n_seen"], report["threshold"]) == (3000, promoted)
    assert report["confusion"][0] == [stored["true_positives"], stored["false_negatives"]]
    best = report["best_threshold"]
    assert best["cost"] == best["false_positives"] + 50 * best["false_negatives"]
    assert best["cost"] < stored["false_positives"] + 50 * stored["false_negatives"]
