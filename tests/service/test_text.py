"""A model with text, target statistics and derived features, through every route."""

import numpy as np
import pytest

import ensembles
from tests.evaluation.test_added_columns import messages
from tests.service.helpers import as_csv, churn_rows, ok, predict, train

FEATURES = ["months", "charge", "plan", "shop", "note"]


def rows_with_text(n=400, seed=0):
    rows = churn_rows(n, seed)
    random = np.random.default_rng(seed)
    notes = messages([int(row["churn"] == "yes") for row in rows], seed)
    return [
        row | {"shop": f"s{random.integers(50)}", "note": note if at % 20 else None}
        for at, (row, note) in enumerate(zip(rows, notes, strict=True))
    ]


@pytest.fixture(scope="module")
def model(api):
    params = {"n_estimators": 20, "derived_features": ["0 / 1", "2 & 3"], "early_stopping": False}
    return train(api, rows=rows_with_text(), params=params, validation="auto")


def test_a_table_of_only_messages_trains(api):
    rows = [{"note": row["note"], "churn": row["churn"]} for row in rows_with_text()]
    model = ok(api.post("/train", json={"rows": rows, "target": "churn"}), 201)
    assert model["features"] == [{"name": "note", "type": "text"}]
    new = [{"note": "Simply DREADFUL!"}, {"note": "splendid"}]
    assert predict(api, model["id"], new)["predictions"] == ["yes", "no"]


def test_every_way_to_score_gives_the_same_answers(api, model, tmp_path):
    rows = rows_with_text(30, seed=1)
    expected = predict(api, model["id"], rows)["probabilities"]
    assert predict(api, model["id"], rows[3:4])["probabilities"] == expected[3:4]
    sent = {"data": {"model": model["id"]}, "files": {"file": ("rows.csv", as_csv(rows))}}
    assert ok(api.post("/predict", **sent))["probabilities"] == expected
    many = predict(api, model["id"], rows * 400)["probabilities"]
    assert many[-30:] == expected
    (tmp_path / "model").write_bytes(api.get(f"/models/{model['id']}/export").content)
    assert ensembles.load(tmp_path / "model").predict_proba(rows).tolist() == expected
    files = {"file": ("model", (tmp_path / "model").read_bytes())}
    imported = ok(api.post("/models/import", files=files), 201)
    assert predict(api, imported["id"], rows)["probabilities"] == expected


def test_explanations_and_importances_name_the_users_columns(api, model):
    assert model["params"]["target_statistics"]
    rows, path = rows_with_text(100, seed=1), f"/models/{model['id']}"
    explained = ok(api.post("/explain", json={"model": model["id"], "rows": rows}))
    assert (explained["features"], explained["exact"]) == (FEATURES, True)
    sums = np.sum(explained["contributions"], axis=2) + explained["base_values"]
    assert sums == pytest.approx(np.array(explained["scores"]))
    stored = ok(api.get(f"{path}/diagnostics"))
    evaluated = ok(api.post(f"{path}/evaluate", json={"rows": rows, "importance": True}))
    assert evaluated["n_seen"] == 0
    for found in (
        stored["importances"],
        stored["permutation_importances"],
        evaluated["permutation_importances"],
    ):
        assert (next(iter(found)), sorted(found)) == ("note", sorted(FEATURES))
    assert "note.score" in ok(api.get(f"{path}/rounds/1"))["rule"]


def test_the_training_rows_are_read_again_as_they_were(api, model):
    path = f"/models/{model['id']}"
    assert ok(api.post(f"{path}/evaluate", json={"rows": rows_with_text()}))["n_seen"] == 400
    by_score = ok(api.get(f"{path}/dependence", params={"feature": "note"}))["predictions"]
    assert by_score[-1][1] - by_score[0][1] > 0.5
    assert ok(api.get(f"{path}/dependence", params={"feature": "shop"}))["type"] == "category"
    assert sum(ok(api.get(f"{path}/rounds/5"))["weights"]) == pytest.approx(1)
    assert ok(api.post(f"{path}/bias-variance", json={"n_refits": 2}))["error"] < 0.2
    for plot in ("boundary", "dependence", "tree", "importance"):
        assert api.get(f"{path}/plots/{plot}").status_code == 200
