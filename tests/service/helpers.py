"""Tables and calls that the service's tests share."""

import csv
import io
from pathlib import Path

import numpy as np

from tests.servers import eventually

# Made by release 0.1.0. Never make it again: it stands for the folders that users have.
VERSION_1 = Path(__file__).with_name("version-1.tar.gz")
# Five million trees on `endless_rows`, which no machine ends in a test. A round takes milliseconds.
ENDLESS = {"algorithm": "gradient_boosting", "params": {"n_estimators": 100_000}, "validation": 0}
QUICK = {"params": {"n_estimators": 5}, "validation": 0}


def train_in_time(api, asked):
    """`POST /train`. On a machine too slow for auto's `time_budget`, it gets more."""
    model = ok(api.post("/train", json=asked), 201)
    for budget in (10, 60):
        if any("time_budget" in warning for warning in model["warnings"]):
            model = ok(api.post("/train", json=asked | {"params": {"time_budget": budget}}), 201)
    return model


def churn_rows(n=200, seed=0):
    random = np.random.default_rng(seed)
    months = random.integers(1, 60, n)
    charge = random.normal(50, 15, n).round(2)
    plan = random.choice(["basic", "plus", "pro"], n)
    leaves = months + 20 * (plan == "pro") - charge / 5 + random.normal(0, 6, n) < 20
    columns = (
        months.tolist(),
        charge.tolist(),
        plan.tolist(),
        np.where(leaves, "yes", "no").tolist(),
    )
    names = ("months", "charge", "plan", "churn")
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def endless_rows():
    """Fifty classes, each with trees of its own, and nothing to learn that could end the work."""
    return [row | {"churn": f"reason {at % 50}"} for at, row in enumerate(churn_rows(20_000))]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def body(**fields):
    table = {} if "dataset" in fields or "rows" in fields else {"rows": churn_rows()}
    return table | {"target": "churn"} | fields


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def problem(response, status):
    """The `detail` of a well-formed error."""
    answer = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert answer["status"] == status
    return answer["detail"]


def train(api, **fields):
    return ok(api.post("/train", json=body(**QUICK | fields)), 201)


def queue(api, **fields):
    return ok(api.post("/train?wait=false", json=body(**fields)), 202)["id"]


def has_rounds(api, ref):
    response = api.get(f"/models/{ref}/rounds?limit=0")
    return response.status_code != 404 and ok(response)["total"] > 0


def start_endless(api, **fields):
    """The id of a training that has begun to report rounds."""
    model_id = queue(api, rows=endless_rows(), **ENDLESS | fields)
    eventually(lambda: has_rounds(api, model_id))
    return model_id


def predict(api, model, rows=None, **fields):
    rows = rows or churn_rows(5, seed=1)
    return ok(api.post("/predict", json={"model": model, "rows": rows} | fields))


def finished(api, model_id, seconds=120):
    def look():
        model = ok(api.get(f"/models/{model_id}"))
        return model if model["status"] not in ("queued", "training") else None

    return eventually(look, seconds, every=0.05)
