"""Importing and exporting over HTTP, and an imported model on every route."""

import json
import pickle
import re

import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.ensemble import AdaBoostRegressor, RandomForestClassifier
from typer.testing import CliRunner

from app.api.transfer import ImportRequest
from app.cli import main
from stumpery import Client
from stumpery.schemas import ImportOptions
from tests.interop.tables import run_onnx
from tests.servers import eventually
from tests.service.helpers import churn_rows, ok, problem, train

TABLE = pd.DataFrame(churn_rows(900)).rename(columns={"charge": "monthly charge"})
TABLE["plan"] = TABLE["plan"].replace("pro", "?").astype("category")
X, Y, NEW = TABLE.drop(columns="churn")[:500], TABLE["churn"][:500], TABLE[500:]
ROWS = NEW.to_dict("records")


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture(scope="module")
def booster():
    return lightgbm.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1, min_data_per_group=5).fit(
        X, Y
    )


@pytest.fixture(scope="module")
def imported(client, booster):
    return client.import_model(booster, "from-lightgbm", dataset=client.upload(NEW))


def send(api, content, **fields):
    texts = {key: one if isinstance(one, str) else json.dumps(one) for key, one in fields.items()}
    return api.post("/models/import", data=texts, files={"file": ("model", bytes(content))})


def text_of(model):
    return model.booster_.model_to_string().encode()


def test_it_gives_the_librarys_answers_in_every_format(api, client, booster, imported, tmp_path):
    assert (imported["target"], imported["classes"]) == ("churn", ["no", "yes"])
    assert imported["params"] == {"library": "LightGBM", "objective": "binary"}
    expected = booster.predict_proba(NEW[list(X)])
    NEW.to_csv(tmp_path / "new.csv", index=False)
    for table in (ROWS, NEW, tmp_path / "new.csv"):
        answer = client.predict(imported["id"], table)
        assert_allclose(answer["probabilities"], expected, atol=1e-12)
        assert answer["predictions"] == booster.predict(NEW[list(X)]).tolist()
    inputs = [
        {"name": name, "shape": [400], "datatype": kind, "data": NEW[name].tolist()}
        for name, kind in zip(X, ["INT64", "FP64", "BYTES"], strict=True)
    ]
    outputs = ok(api.post("/v2/models/from-lightgbm/infer", json={"inputs": inputs}))["outputs"]
    assert_allclose(outputs[1]["data"], expected.ravel(), atol=1e-12)


def test_it_is_a_version_like_any_other(api, client, imported):
    at = f"/models/{imported['id']}"
    assert "months <=" in ok(api.get(f"{at}/rounds"))["rounds"][0]["rule"]
    assert ok(api.get(f"{at}/rounds/8"))["tree"]["nodes"]
    assert client.explain(imported["id"], ROWS[:2], top=2)["exact"]
    assert ok(api.get(f"{at}/diagnostics"))["importances"]["months"] > 0.5
    assert ok(api.get(f"{at}/schema"))["properties"].keys() >= {"months", "plan"}
    assert len(client.predict(imported["id"], ROWS, coverage=0.9)["sets"]) == 400

    evaluation = ok(api.post(f"{at}/evaluate", json={"dataset": imported["dataset"]}))
    assert (evaluation["source"], evaluation["n_seen"]) == ("given_rows", None)
    assert evaluation["metrics"]["accuracy"] > 0.8
    assert set(ok(api.get(f"{at}/dependence?feature=plan"))["values"]) == set(NEW["plan"])
    native = train(api, rows=TABLE[:500].to_dict("records"))
    compared = {"models": [native["id"], imported["id"]], "dataset": imported["dataset"]}
    assert ok(api.post("/compare", json=compared))["n_rows"] == 400
    client.predict(imported["id"], NEW.assign(months=NEW["months"] + 40))
    drift = eventually(lambda: (one := ok(api.get(f"{at}/monitor")))["drifted"] and one, 30)
    assert [one["name"] for one in drift["features"] if one["drifted"]] == ["months"]
    for plot in ("tree", "importance", "boundary", "dependence"):
        assert api.get(f"{at}/plots/{plot}").status_code == 200


def test_names_come_from_the_request_where_the_file_has_none(api):
    codes = X.assign(plan=X["plan"].cat.codes).to_numpy()
    model = xgboost.XGBClassifier(n_estimators=3, n_jobs=1, num_parallel_tree=2).fit(
        codes, Y == "yes"
    )
    content, levels = model.get_booster().save_raw(), {"plan": list(X["plan"].cat.categories)}
    named = ok(send(api, content, columns=list(X), classes=["stays", "goes"], levels=levels), 201)
    assert (named["target"], named["positive_class"]) == ("(unnamed)", "goes")
    answer = ok(api.post("/predict", json={"model": named["id"], "rows": X.to_dict("records")}))
    assert_allclose(answer["probabilities"], model.predict_proba(codes), atol=1e-6)
    assert api.get(f"/models/{named['id']}/plots/tree").status_code == 200

    labelled = [row | {"churn": "goes"} for row in ROWS]
    assert ok(api.post(f"/models/{named['id']}/evaluate", json={"rows": labelled}))["metrics"]
    two_spare = [row | {"id": 1} for row in labelled]
    assert "`target`" in problem(
        api.post(f"/models/{named['id']}/evaluate", json={"rows": two_spare}), 422
    )


def test_the_client_has_every_field_of_an_import():
    assert ImportRequest.model_fields.keys() == {"name", *ImportOptions.__annotations__}


def test_wrong_names_are_refused(api, booster, imported):
    for fields, named in [
        ({"columns": ["a"]}, "takes 3"),
        ({"columns": list(X)[::-1]}, "keep the model's order"),
        ({"classes": ["a", "b", "c"]}, "has 2 classes"),
        ({"classes": ["a", "a"]}, "has 2 classes"),
        ({"levels": {"plan": ["one"]}}, "`levels`"),
        ({"levels": {"nothing": ["one"]}}, "not a column"),
        ({"target": "months"}, "another `target`"),
        ({"rounds": 9}, "1 to 8"),
        ({"dataset": imported["dataset"]}, "`classes`"),
    ]:
        assert named in problem(send(api, text_of(booster), **fields), 422)
    problem(send(api, text_of(booster), dataset="0" * 32), 404)
    assert "pickle" in problem(send(api, pickle.dumps(booster)), 422)


def test_a_category_without_names_takes_only_codes(api):
    codes = X.assign(plan=X["plan"].cat.codes)
    model = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1, objective="quantile")
    model.fit(codes, X["months"], categorical_feature=["plan"])
    record = ok(send(api, text_of(model)), 201)
    assert "send their codes" in record["warnings"][0]
    at = f"/models/{record['id']}"
    assert "`levels`" in problem(
        api.post("/predict", json={"model": record["id"], "rows": ROWS}), 422
    )
    rows = codes.assign(target=X["months"]).to_dict("records")
    assert "pinball" in ok(api.post(f"{at}/evaluate", json={"rows": rows}))["metrics"]


def test_the_client_converts_scikit_learn_models(client):
    numbers, columns = X.to_numpy()[:, :2].astype(float), list(X)[:2]
    forest = RandomForestClassifier(5, random_state=0).fit(numbers, Y)
    record = client.import_model(forest, "from-sklearn", columns=columns, target="churn")
    assert_allclose(client.predict(record["id"], X)["probabilities"], forest.predict_proba(numbers))

    medians = AdaBoostRegressor(n_estimators=3).fit(X[columns], X["months"] * 2)
    reference = client.upload(NEW[columns].assign(twice=NEW["months"] * 2))
    record = client.import_model(medians, dataset=reference)
    assert record["target"] == "twice"
    assert not client.explain(record["id"], ROWS[:1])["exact"]
    assert len(client.predict(record["id"], ROWS[:1], coverage=0.8)["intervals"][0]) == 2


def test_an_onnx_export_through_an_alias_gives_the_services_answers(api, client, tmp_path):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(TABLE["months"] * 11, "D")
    table = TABLE.assign(label=TABLE["months"] % 5, joined=days.astype(str)).drop(columns="months")
    rows = table.to_dict("records")
    model = train(api, rows=rows, name="to-onnx", algorithm="random_forest", validation="auto")
    client.promote("to-onnx", model["version"], "live", threshold=0.2)
    client.export_model("to-onnx@live", tmp_path / "model.onnx")
    content = (tmp_path / "model.onnx").read_bytes()
    metadata = {
        one.key: json.loads(one.value) for one in onnx.load_from_string(content).metadata_props
    }
    assert metadata["threshold"] == 0.2
    assert metadata["inputs"]["joined.year"]["is"] == "1970 + seconds since 1970-01-01 / 31556952"
    parts = {
        "joined.year": 1970 + (days - pd.Timestamp(0)).dt.total_seconds() / 31556952,
        "joined.month": days.dt.month,
        "joined.day": days.dt.day,
        "joined.weekday": days.dt.day_of_week + 1,
    }
    found, answer = run_onnx(content, table.assign(**parts)), client.predict("to-onnx@live", rows)
    assert_allclose(found["probabilities"], answer["probabilities"], atol=1e-9)
    assert found["label_"].tolist() == answer["predictions"]
    problem(api.get("/models/to-onnx/export?format=pmml"), 422)


def test_learned_columns_are_inside_the_graph_and_text_is_refused(api, client):
    towns = np.arange(900) % 60
    table = TABLE.assign(town=[f"town {at}" for at in towns], calls=np.arange(900) // 7 % 4)
    table["churn"] = table["churn"].mask(towns % 5 == 0, "yes")
    formulas = ["0 / 4", "0 - 1", "1 * 4", "0 + 4", "2 & 3"]
    params = {"n_estimators": 20, "target_statistics": True, "derived_features": formulas}
    model = train(api, rows=table[:500].to_dict("records"), params=params)
    rules = json.dumps([ok(api.get(f"/models/{model['id']}/rounds/{n}")) for n in range(1, 21)])
    used = set(re.findall(r'"feature": "(.*?)"', rules))
    assert used >= {"(months / calls)", "town.share(yes)", "(plan & town).share(yes)"}, used
    table.loc[::7, "town"], table.loc[::9, "town"], table.loc[::11, "months"] = "new", None, None
    found = run_onnx(api.get(f"/models/{model['id']}/export?format=onnx").content, table)
    answer = client.predict(model["id"], table)
    assert_allclose(found["probabilities"], answer["probabilities"], atol=1e-9)

    rows = [row | {"note": f"says {row['churn']} on day {at}"} for at, row in enumerate(ROWS)]
    model = train(api, rows=rows, column_types={"note": "text"})
    assert "'note' is text" in problem(api.get(f"/models/{model['id']}/export?format=onnx"), 422)


@pytest.mark.parametrize("filename", ["model.txt", "model.json", "model.ubj"])
def test_the_command_line_scores_with_another_librarys_file_and_no_server(tmp_path, filename):
    path, rows = tmp_path / filename, tmp_path / "rows.csv"
    if filename == "model.txt":
        model = lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1).fit(X, Y == "yes")
        model.booster_.save_model(path)
    else:
        model = xgboost.XGBClassifier(n_estimators=3, n_jobs=1, enable_categorical=True)
        model.fit(X, Y == "yes").save_model(path)
    NEW.to_csv(rows, index=False)
    answer = CliRunner().invoke(main, ["predict", str(path), str(rows), "--json"])
    expected = model.predict_proba(NEW[list(X)])
    assert_allclose(json.loads(answer.stdout)["probabilities"], expected, atol=1e-6)
