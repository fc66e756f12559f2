"""Make a data folder with all that a release stores, and record the answers that it gives.

    python -m tests.service.freeze_data_folder tests/service/version-N.tar.gz

Run it once for each new format. The archive stands for the folders that users have, so it is never
made again after its release.
"""

import json
import sqlite3
import sys
import tarfile
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pandas as pd

from app.registry.backup import back_up
from tests.servers import Server, eventually
from tests.service.helpers import ok, predict

FEW_TREES = {"n_estimators": 8, "max_leaf_nodes": 6}
TARGETS = ["churn", "claims", "cost"]
NUMBERS = ["months", "charge", "years"]
WHOLE_TIME = "since=2000-01-01&interval=day"


def customers(n_rows, seed):
    random = np.random.default_rng(seed)
    months, charge = random.integers(1, 60, n_rows), random.normal(50, 15, n_rows).round(2)
    plan, shop = random.integers(3, size=n_rows), random.integers(40, size=n_rows)
    years, is_angry = random.uniform(0.1, 2, n_rows).round(2), random.random(n_rows) < 0.3
    words = random.choice(["bill", "phone", "call", "late", "price", "help", "box"], (n_rows, 5))
    risk = (30 - months) / 15 + (charge - 50) / 15 + shop % 2 - plan / 2 + is_angry
    cost = 30 * np.sin(months / 10 + years) + 80 * (months > 40) * (charge > 50) + 20 * plan
    frame = pd.DataFrame(
        {
            "customer": [f"C{seed}-{number}" for number in range(n_rows)],
            "months": months,
            "charge": np.where(random.random(n_rows) < 0.05, np.nan, charge),
            "years": years,
            "plan": np.array(["basic", "plus", "pro"])[plan],
            "shop": [f"shop-{number}" for number in shop],
            "joined": (np.datetime64("2020-01-01") + random.integers(900, size=n_rows)).astype(str),
            "note": [
                f"I am {'angry' if angry else 'glad'} about the {' and the '.join(said)}"
                for angry, said in zip(is_angry, words, strict=True)
            ],
            "churn": np.where(risk + random.logistic(size=n_rows) / 2 > 1, "yes", "no"),
            "claims": random.poisson(years * np.exp(risk / 3)),
            "cost": (cost + random.normal(0, 9, n_rows)).round(2),
        }
    )
    return json.loads(frame.to_json(orient="records"))


def add_models(api, rows):
    dataset = ok(api.post("/datasets", json={"rows": rows}), 201)["id"]

    def train(name, target, columns, **fields):
        ignore = [one for one in rows[0] if one not in (target, *columns)]
        body = {"name": name, "target": target, "dataset": dataset, "ignore": ignore}
        return ok(api.post("/train", json=body | fields), 201)

    train(
        "churn",
        "churn",
        [*NUMBERS, "plan", "shop", "joined", "note"],
        params=FEW_TREES | {"derived_features": ["1 / 2", "3 & 4"]},
        monotone={"months": -1},
        tags={"team": "retention"},
    )
    forest = {"algorithm": "random_forest", "params": FEW_TREES}
    ok(api.post("/train", json={"from": "churn", "dataset": dataset, **forest}), 201)
    train("stumps", "churn", NUMBERS, algorithm="adaboost", params={"n_estimators": 8})
    counts = FEW_TREES | {"loss": "poisson"}
    train("claims", "claims", [*NUMBERS, "plan"], params=counts, exposure="years")
    train("cost", "cost", [*NUMBERS, "plan"], params=FEW_TREES)
    network = {"n_estimators": 2, "width": 8, "n_steps": 200}
    train("network", "churn", [*NUMBERS, "plan", "shop"], algorithm="mlp", params=network)
    limits = {"time_budget": 12, "max_model_bytes": 200_000}
    blend = train("blend", "cost", [*NUMBERS, "plan"], algorithm="auto", params=limits)
    members = [one["algorithm"] for one in blend["params"].get("estimators", [])]
    print("The blend, which depends on what the time allowed:", blend["algorithm"], members)

    frame = pd.DataFrame(customers(300, seed=3)).astype({"plan": "category"})
    booster = lightgbm.LGBMClassifier(n_estimators=8, num_leaves=6, verbose=-1)
    booster.fit(frame[[*NUMBERS, "plan"]], frame["churn"])
    fields = {"name": "imported", "target": "churn", "classes": '["no", "yes"]', "dataset": dataset}
    file = {"file": ("model.txt", booster.booster_.model_to_string())}
    ok(api.post("/models/import", data=fields, files=file), 201)


def add_live_traffic(api, rows):
    """An alias with a history, a shadow and a log, of which two thirds have labels."""
    path, watched = "/aliases/churn/production", {"shadow": 2, "log": {"id": "customer"}}
    ok(api.put(path, json={"version": 1, "threshold": 0.3, "note": "The first."}))
    ok(api.put(path, json={"version": 2, "threshold": 0.6}))
    ok(api.post(f"{path}/rollback"))
    ok(api.put(path, json={"version": 1, **watched}))
    drifted = [row | {"months": row["months"] + 40} for row in rows]
    for model in ("churn@production", "cost", "imported"):
        predict(api, model, drifted)
    eventually(lambda: ok(api.get("/models/churn@2/monitor"))["n_rows"] == len(rows))
    labels = [{"customer": row["customer"], "churn": row["churn"]} for row in rows]
    ok(api.post(f"{path}/labels", json={"rows": labels[: 2 * len(rows) // 3]}))


def calls_to_record(api, rows):
    """Reads come first, since a prediction changes the monitor's counts."""
    refs = [f"{one['name']}@{one['version']}" for one in ok(api.get("/models"))["models"]]
    paths = ["/models", "/datasets", "/aliases", "/aliases/churn/production/history"]
    paths += ["/models/stumps/rounds/2?limit=10"]
    for ref in refs:
        paths += [f"/models/{ref}/{part}" for part in ("rounds?limit=2", "diagnostics")]
        paths += [f"/models/{ref}/monitor?{WHOLE_TIME}"]
    yield from ({"method": "GET", "url": path} for path in paths)
    for ref in ("churn@production", *refs):
        body = {"model": ref, "rows": rows, "coverage": 0.8}
        yield {"method": "POST", "url": "/predict", "json": body}
    for ref in ("churn@1", "claims", "imported"):
        yield {"method": "POST", "url": "/explain", "json": {"model": ref, "rows": rows, "top": 2}}


def lasting_part(answer):
    """Without the wording of warnings, and the times that follow from the day of the call."""
    for period in answer.get("periods", []):
        del period["start"]
    return {key: one for key, one in answer.items() if key not in ("warnings", "since", "until")}


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def freeze(folder, destination):
    server = Server(folder / "live").start()
    try:
        add_models(server.api, customers(500, seed=0))
        add_live_traffic(server.api, customers(90, seed=1))
    finally:
        server.stop()
    back_up(server.data_dir, folder / "data")
    with closing(sqlite3.connect(folder / "data" / "catalog.db")) as db:
        db.execute("VACUUM")

    rows = [{k: one for k, one in row.items() if k not in TARGETS} for row in customers(6, seed=2)]
    rows[0] |= {"charge": None, "shop": "a new shop", "note": None}
    server.start()
    try:
        calls = [
            {"request": request, "answer": lasting_part(ok(server.api.request(**request)))}
            for request in calls_to_record(server.api, rows)
        ]
    finally:
        server.stop()
    (folder / "answers.json").write_text(json.dumps({"frozen_at": time.time(), "calls": calls}))
    with tarfile.open(destination, "x:gz") as archive:
        for name in ("answers.json", "data"):
            archive.add(folder / name, name, filter=without_owner)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        freeze(Path(scratch), sys.argv[1])
