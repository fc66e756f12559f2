"""What a call with few or no parameters gives, over HTTP."""

import numpy as np
import pytest

from tests.service.helpers import ok, predict


def payments(n_rows, seed):
    random = np.random.default_rng(seed)
    amount, hour = random.random((2, n_rows)).round(3).tolist()
    labels = np.where(random.random(n_rows) < 0.3 * np.power(amount, 5), "fraud", "ok").tolist()
    return [{"amount": a, "hour": h, "y": y} for a, h, y in zip(amount, hour, labels, strict=True)]


SEEN, FRESH = payments(3000, 0), payments(200, 1)


def train(api, rows=SEEN, **fields):
    return ok(api.post("/train", json={"rows": rows, "target": "y", **fields}), 201)


@pytest.fixture(scope="module")
def forest(api):
    return train(api, algorithm="random_forest")["id"]


def test_the_default_is_boosting_with_a_threshold_for_the_rare_class(api):
    model = train(api)
    assert model["algorithm"] == "gradient_boosting"
    evaluation = ok(api.get(f"/models/{model['id']}/diagnostics"))["evaluation"]
    assert evaluation["roc"][0]["label"] == "fraud"
    best = evaluation["best_threshold"]
    assert best["true_positives"] + best["false_negatives"] == sum(r["y"] == "fraud" for r in SEEN)
    assert 0.02 < best["threshold"] < 0.4
    assert best["recall"] > 0.3


def test_a_calibrated_forest_answers_alike_everywhere(api, forest):
    said = np.array(predict(api, forest, FRESH)["probabilities"])
    assert 0 < said.min() <= said.max() < 1
    assert predict(api, forest, FRESH[:1])["probabilities"] == said[:1].tolist()
    assert predict(api, forest, FRESH, rounds=100)["probabilities"] == said.tolist()
    assert np.min(predict(api, forest, FRESH, rounds=1)["probabilities"]) > 0

    explained = ok(api.post("/explain", json={"model": forest, "rows": FRESH[:20]}))
    assert (explained["scale"], explained["exact"]) == ("probability", True)
    total = explained["base_values"] + np.sum(explained["contributions"], axis=2)
    np.testing.assert_allclose(total, said[:20], atol=1e-6)
    np.testing.assert_allclose(explained["scores"], said[:20], atol=1e-12)

    evaluated = ok(api.post(f"/models/{forest}/evaluate", json={"rows": FRESH}))
    of_label = np.where([row["y"] == "fraud" for row in FRESH], said[:, 0], said[:, 1])
    assert evaluated["metrics"]["log_loss"] == pytest.approx(-np.log(of_label).mean())

    exported = api.get(f"/models/{forest}/export").content
    copy = ok(api.post("/models/import", files={"file": exported}, data={"name": "copied"}), 201)
    assert predict(api, copy["id"], FRESH)["probabilities"] == said.tolist()


def test_a_quantile_model_is_evaluated_by_its_own_loss(api):
    rows = [row | {"y": row["hour"] + 3 * row["amount"], "amount": 1 - row["hour"]} for row in SEEN]
    model = train(api, rows[:1500], params={"loss": "quantile", "alpha": 0.8})
    fresh = ok(api.post(f"/models/{model['id']}/evaluate", json={"rows": rows[1500:]}))["metrics"]
    for metrics in (model["metrics"], fresh):
        assert metrics["coverage"] == pytest.approx(0.8, abs=0.04)
        assert metrics["pinball"] == pytest.approx(3 * 0.8 * 0.2 / 2, rel=0.1)
