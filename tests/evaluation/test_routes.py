"""Explaining and evaluating over HTTP, in the user's own columns."""

import csv
import io
from datetime import date, timedelta

import numpy as np
import pytest
from sklearn import metrics

from tests.service.helpers import ok, train_in_time

FEATURES = ["months", "plan", "joined", "noise"]


def customers(n_rows, seed):
    random = np.random.default_rng(seed)
    rows = []
    for _ in range(n_rows):
        months, plan = int(random.integers(60)), str(random.choice(["basic", "plus", "max"]))
        joined = date(2020, 1, 1) + timedelta(int(random.integers(1000)))
        risk = (25 - months) / 5 + 3 * (plan == "basic") + 2 * (joined.weekday() > 4)
        churn = "yes" if risk + random.logistic() > 1 else "no"
        noise = round(random.normal(), 2)
        rows.append(
            dict(zip(FEATURES, (months, plan, str(joined), noise), strict=True), churn=churn)
        )
    return rows


SEEN, FRESH = customers(500, seed=0), customers(300, seed=1)


def trained(api, rows=SEEN, target="churn", **fields):
    return train_in_time(api, {"rows": rows, "target": target, **fields})


@pytest.fixture(scope="module")
def forest(api):
    return trained(api, name="judged", algorithm="random_forest")["id"]


@pytest.fixture(scope="module")
def regressor(api):
    return trained(api, target="months", algorithm="adaboost", params={"n_estimators": 10})["id"]


def assert_adds_up(answer):
    total = np.array(answer["base_values"]) + np.sum(answer["contributions"], axis=2)
    np.testing.assert_allclose(total, answer["scores"], atol=1e-9)


def test_an_explanation_is_the_prediction_with_one_value_for_each_own_column(api, forest):
    body = {"model": forest, "rows": FRESH[:60]}
    answer = ok(api.post("/explain", json=body))
    assert answer.items() >= ok(api.post("/predict", json=body)).items()
    assert (answer["features"], answer["scale"], answer["exact"]) == (FEATURES, "probability", True)
    assert np.shape(answer["contributions"]) == (60, 2, 4)
    assert_adds_up(answer)
    np.testing.assert_allclose(answer["scores"], answer["probabilities"], atol=1e-12)
    alone = ok(api.post("/explain", json={"model": forest, "rows": FRESH[40:41]}))
    assert alone["contributions"] == answer["contributions"][40:41]


def test_a_sampled_explanation_says_so_and_survives_export(api, regressor):
    answer = ok(api.post("/explain", json={"model": regressor, "rows": FRESH[:3]}))
    assert not answer["exact"]
    assert "sampled" in answer["warnings"][-1]
    assert_adds_up(answer)
    file = api.get(f"/models/{regressor}/export").content
    copy = ok(api.post("/models/import", files={"file": ("model", file)}), 201)["id"]
    again = ok(api.post("/explain", json={"model": copy, "rows": FRESH[:3]}))
    assert again["contributions"] == answer["contributions"]


def test_evaluation_of_a_file_agrees_with_its_predictions(api, forest):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(FRESH[0]))
    writer.writeheader()
    writer.writerows([*FRESH, FRESH[0] | {"churn": ""}])
    files = {"file": ("fresh.csv", text.getvalue())}
    found = ok(api.post(f"/models/{forest}/evaluate", files=files, data={"importance": "true"}))
    said = ok(api.post("/predict", json={"model": forest, "rows": FRESH}))
    truth = [row["churn"] for row in FRESH]
    assert found["confusion"] == metrics.confusion_matrix(truth, said["predictions"]).tolist()
    assert found["metrics"]["log_loss"] == pytest.approx(
        metrics.log_loss(truth, said["probabilities"])
    )
    assert found["warnings"] == ["Left out 1 row with no target."]
    assert next(iter(found["permutation_importances"])) == "months"


def test_the_best_threshold_gives_its_counts_when_it_is_used(api, forest):
    route, costs = f"/models/{forest}/evaluate", {"false_negative": 10}
    best = ok(api.post(route, json={"rows": FRESH, "costs": costs}))["best_threshold"]
    assert best["threshold"] < 0.5
    used = ok(api.post(route, json={"rows": FRESH, "threshold": best["threshold"]}))
    (_, alarms), (misses, _) = used["confusion"]
    assert alarms + 10 * misses == best["cost"]
    assert used["metrics"]["accuracy"] == pytest.approx(best["accuracy"])


def test_evaluation_takes_weights(api, forest):
    route = f"/models/{forest}/evaluate"
    weighted = [row | {"w": 2 * (index < 100)} for index, row in enumerate(FRESH)]
    some = ok(api.post(route, json={"rows": FRESH[:100]}))["metrics"]
    assert ok(api.post(route, json={"rows": weighted, "weight": "w"}))["metrics"] == pytest.approx(
        some
    )


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"rows": [FRESH[0] | {"churn": "maybe"}]}, "maybe"),
        ({"rows": [FRESH[0] | {"churn": None}]}, "target"),
        ({"rows": FRESH[:5], "rounds": 101}, "rounds"),
        ({"rows": FRESH[:5], "costs": {"false_negative": -1}}, "false_negative"),
        ({"rows": FRESH[:5], "weight": "absent"}, "absent"),
    ],
)
def test_bad_evaluations_name_their_fault(api, forest, body, named):
    response = api.post(f"/models/{forest}/evaluate", json=body)
    assert response.status_code == 422
    assert named in response.json()["detail"]


def test_regression_has_metrics_and_no_costs(api, regressor):
    route = f"/models/{regressor}/evaluate"
    assert set(ok(api.post(route, json={"rows": FRESH}))["metrics"]) == {"rmse", "mae", "r2"}
    assert api.post(route, json={"rows": FRESH, "costs": {}}).status_code == 422


def test_diagnostics_speak_of_own_columns_and_of_the_rows_behind_the_metrics(api, forest):
    found = ok(api.get(f"/models/{forest}/diagnostics"))
    assert sorted(found["importances"]) == sorted(FEATURES)
    assert sum(found["importances"].values()) == pytest.approx(1)
    assert next(iter(found["permutation_importances"])) == "months"
    assert np.mean(found["margins"]["values"]) == pytest.approx(
        found["forest"]["strength"], abs=1e-6
    )
    reported = ok(api.get(f"/models/{forest}"))["metrics"]
    assert found["evaluation"]["metrics"] | {"source": "out_of_bag"} == pytest.approx(reported)


def test_dependence_is_in_the_values_of_each_kind_of_column(api, forest):
    months, plan, joined = (
        ok(api.get(f"/models/{forest}/dependence", params={"feature": name}))
        for name in FEATURES[:3]
    )
    assert (
        months["values"][::12]
        == np.quantile(
            [row["months"] for row in SEEN], [0.01, 0.5, 0.99], method="inverted_cdf"
        ).tolist()
    )
    assert months["predictions"][0][1] > months["predictions"][-1][1] + 0.5
    assert plan["values"][np.argmax(plan["predictions"], axis=0)[1]] == "basic"
    assert set(joined["values"]) <= {row["joined"] for row in SEEN}
    unknown = api.get(f"/models/{forest}/dependence", params={"feature": "month"})
    assert unknown.status_code == 422
    assert "months" in unknown.json()["detail"]


def test_bias_variance_needs_the_training_rows_and_diagnostics_do_not(api):
    model = trained(api, customers(120, seed=2), algorithm="bagging", params={"n_estimators": 5})
    route = f"/models/{model['id']}"
    parts = ok(api.post(f"{route}/bias-variance"))
    assert parts["variance"] > 0
    assert parts["error"] == pytest.approx(parts["bias_squared_plus_noise"] + parts["variance"])
    assert api.post(f"{route}/bias-variance", json={"n_refits": 1}).status_code == 422
    assert api.delete(f"/datasets/{model['dataset']}").is_success
    assert api.post(f"{route}/bias-variance").status_code == 409
    assert ok(api.get(f"{route}/diagnostics"))["committee"]["n_members"] == 5


def test_auto_answers_with_its_winner_and_leaderboard(api):
    model = trained(api, algorithm="auto", params={"time_budget": 4})
    assert model["algorithm"] != "auto"
    weights = sorted(entry["weight"] for entry in model["leaderboard"] if entry["weight"])
    assert weights[::-1] == model["params"].get("weights", [1])
    assert_adds_up(ok(api.post("/explain", json={"model": model["id"], "rows": FRESH[:2]})))
    # Speed decides the winner, and after one small step boosting still names the commoner class.
    route = f"/models/{model['id']}/rounds"
    last_round = ok(api.get(route))["total"]
    assert ok(api.get(f"{route}/{last_round}"))["validation_error"] < 0.4


def test_work_past_a_limit_is_refused_with_the_setting_that_raises_it(start_server):
    api = start_server(max_explained_values=800, max_analysis_seconds=1e-6, max_cells=20_000).api
    many = [{"x": at, "churn": f"class {at % 50}"} for at in range(100)]
    classes = trained(api, many, algorithm="tree", validation=0)["id"]
    long_answer = api.post("/predict", json={"model": classes, "rows": [[1]] * 500})
    assert long_answer.status_code == 413 and "cells in its answer" in long_answer.text
    model = trained(api)["id"]
    for response, status, setting in [
        (api.post("/explain", json={"model": model, "rows": FRESH[:101]}), 413, "EXPLAINED_VALUES"),
        (api.post("/explain", json={"model": model, "rows": FRESH[:100]}), 413, "ANALYSIS_SECONDS"),
        (api.post(f"/models/{model}/bias-variance"), 422, "ANALYSIS_SECONDS"),
    ]:
        assert response.status_code == status
        assert f"STUMPERY_MAX_{setting}" in response.json()["detail"]
