"""A model file out of the service and into the library, and the other way round."""

import json
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from typer.testing import CliRunner

import ensembles
from app.cli import main
from ensembles.errors import EnsembleError, ModelFileError
from ensembles.model import file
from tests.service.helpers import VERSION_1, as_csv, churn_rows, ok, predict, problem, train


def with_dates(rows):
    return [row | {"joined": f"2024-{1 + row['months'] % 12:02}-15"} for row in rows]


ROWS = with_dates(churn_rows())
NEW = [
    *with_dates(churn_rows(40, seed=1)),
    {"months": " 12 ", "charge": "1,050.5", "plan": " PRO", "joined": "3 May 2024", "churn": ""},
    {"months": None, "charge": "n/a", "plan": "gold", "joined": None, "churn": ""},
]
X, Y = pd.DataFrame(ROWS).drop(columns="churn"), pd.DataFrame(ROWS)["churn"]


def exported(api, ref, folder):
    (folder / "model").write_bytes(api.get(f"/models/{ref}/export").content)
    return ensembles.load(folder / "model")


def imported(api, estimator, folder):
    ensembles.save(estimator, folder / "model")
    return ok(api.post("/models/import", files={"file": (folder / "model").read_bytes()}), 201)


def assert_answers_alike(estimator, rows, answer):
    assert estimator.predict(rows).tolist() == answer["predictions"]
    if answer["classes"]:
        assert estimator.classes_.tolist() == answer["classes"]
        assert estimator.predict_proba(rows).tolist() == answer["probabilities"]


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("RandomForestClassifier", {"algorithm": "random_forest", "validation": "auto"}),
        ("GradientBoostingRegressor", {"target": "charge", "ignore": ["churn"]}),
        ("VotingClassifier", {"algorithm": "voting", "target": "plan", "params": {}}),
    ],
)
def test_an_export_scores_raw_rows_as_the_service_does(api, tmp_path, kind, fields):
    model = train(api, rows=ROWS, **fields)
    estimator, answer = exported(api, model["id"], tmp_path), predict(api, model["id"], NEW)
    assert type(estimator).__name__ == kind
    text = pl.DataFrame([{name: cell and str(cell) for name, cell in row.items()} for row in NEW])
    reordered = pd.DataFrame(NEW).iloc[:, ::-1].assign(extra=1)
    for rows in (NEW, text, reordered):
        assert_answers_alike(estimator, rows, answer)
    assert_answers_alike(pickle.loads(pickle.dumps(estimator)), NEW, answer)
    assert list(estimator.staged_predict(NEW))[-1].tolist() == answer["predictions"]
    with pytest.raises(ValueError, match="months"):
        estimator.predict(reordered.drop(columns="months"))


def test_an_export_through_an_alias_carries_its_threshold(api, tmp_path):
    train(api, name="carried", rows=ROWS, positive_class="no")
    ok(api.put("/aliases/carried/live", json={"version": 1, "threshold": 0.05}))
    plain, decided = predict(api, "carried@1", NEW), predict(api, "carried@live", NEW)
    assert plain["predictions"] != decided["predictions"]
    assert exported(api, "carried@1", tmp_path).threshold_ is None
    estimator = exported(api, "carried@live", tmp_path)
    assert estimator.threshold_ == 0.05
    assert_answers_alike(estimator, NEW, decided)
    copy = imported(api, estimator, tmp_path)["id"]
    assert predict(api, copy, NEW) == decided | {"model_id": copy}
    assert predict(api, copy, NEW, threshold=0.5)["predictions"] == plain["predictions"]


def test_the_command_line_scores_with_a_model_file_and_no_server(
    server, api, tmp_path, monkeypatch
):
    def run(*args, url="no server"):
        return CliRunner().invoke(main, ["predict", *args], env={"STUMPERY_URL": url})

    monkeypatch.chdir(tmp_path)
    train(api, name="offline", rows=ROWS)
    ok(api.put("/aliases/offline/live", json={"version": 1, "threshold": 0.1}))
    Path("m.stumpery").write_bytes(api.get("/models/offline@live/export").content)
    Path("rows.csv").write_bytes(as_csv(NEW))
    for options in (["--keep", "plan"], ["--rounds", "2", "--threshold", "0.6"]):
        here = run("m.stumpery", "rows.csv", *options)
        served = run("offline@live", "rows.csv", *options, url=server.url)
        assert (here.exit_code, here.stdout, here.stderr) == (0, served.stdout, served.stderr)
    answer = json.loads(run("m.stumpery", "rows.csv", "--json").stdout)
    assert answer == predict(api, "offline@live", NEW) | {"model_id": "m.stumpery"}
    assert run("m.stumpery", "rows.csv", "-o", "out.parquet").exit_code == 0
    assert pl.read_parquet("out.parquet")["prediction"].to_list() == answer["predictions"]

    Path("bad.csv").write_bytes(as_csv([*NEW, NEW[0] | {"months": "many"}]))
    Path("cut.stumpery").write_bytes(Path("m.stumpery").read_bytes()[:-9])
    for args, cause in [
        (["m.stumpery", "bad.csv", "-o", "bad-out.csv"], "'many'"),
        (["m.stumpery", "rows.csv", "--set", "colour=red"], "colour"),
        (["rows.csv", "rows.csv"], "no model that can be imported"),
        (["cut.stumpery", "rows.csv"], "not a whole Stumpery model"),
        (["./absent", "rows.csv"], "No such file"),
    ]:
        refused = run(*args)
        assert (refused.exit_code, cause in refused.stderr) == (1, True), refused.stderr
    assert not Path("bad-out.csv").exists()
    for ref in ("m.stumpery", "offline@live"):
        refused = run(ref, "rows.csv", "-o", "out.xlsx", url=server.url)
        assert (refused.exit_code, ".parquet" in refused.stderr) == (2, True)
    assert not Path("out.xlsx").exists()


def test_an_export_of_the_first_release_scores_as_it_did(tmp_path):
    with tarfile.open(VERSION_1) as archive:
        archive.extractall(tmp_path, filter="data")
    then = json.loads((tmp_path / "answers.json").read_text())
    for answer in then["answers"].values():
        estimator = ensembles.load(tmp_path / f"data/models/{answer['model_id']}.stumpery")
        assert not type(estimator).__name__.startswith("Imported")
        if answer["probabilities"]:
            np.testing.assert_allclose(
                estimator.predict_proba(then["rows"]), answer["probabilities"]
            )
        else:
            np.testing.assert_allclose(estimator.predict(then["rows"]), answer["predictions"])


def test_a_loaded_estimator_has_its_parameters_and_can_be_fitted_again(tmp_path):
    tree = ensembles.DecisionTreeClassifier(max_depth=2, class_weight={"yes": 3})
    members = [("small", tree), ("bag", ensembles.BaggingClassifier(tree, n_estimators=2))]
    vote = ensembles.VotingClassifier(members).fit(X, Y)
    ensembles.save(vote, tmp_path / "model")
    loaded = ensembles.load(tmp_path / "model")
    assert loaded.get_params()["bag__estimator__class_weight"] == {"yes": 3}
    np.testing.assert_array_equal(clone(loaded).fit(X, Y).predict_proba(X), vote.predict_proba(X))
    ensembles.save(loaded.fit(X[["months"]], Y), tmp_path / "model")
    assert ensembles.load(tmp_path / "model").feature_names_in_.tolist() == ["months"]


def test_an_exposure_is_saved_with_its_model(tmp_path):
    boost = ensembles.GradientBoostingRegressor(loss="poisson", exposure="months", n_estimators=3)
    ensembles.save(boost.fit(X, X["months"] // 9), tmp_path / "model")
    loaded = ensembles.load(tmp_path / "model")
    for estimator in (loaded, clone(loaded).fit(X, X["months"] // 9)):
        np.testing.assert_array_equal(estimator.predict(ROWS), boost.predict(X))


def test_a_model_with_parameters_that_a_file_cannot_hold_still_predicts(tmp_path):
    members = [("a", ensembles.LinearRegressor()), ("b", ensembles.DecisionTreeRegressor())]
    numbers = X[["months", "charge"]].to_numpy()
    stack = ensembles.StackingRegressor(members, cv=KFold(2)).fit(numbers, numbers.sum(axis=1))
    ensembles.save(stack, tmp_path / "model")
    loaded = ensembles.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(numbers), stack.predict(numbers))
    with pytest.raises(EnsembleError, match="only predicts"):
        loaded.fit(numbers, numbers[:, 0])


def test_what_cannot_be_saved_or_loaded_says_why(tmp_path):
    numbers, path = X[["months"]], tmp_path / "model"
    inner = ensembles.BaggingClassifier(LogisticRegression(), n_estimators=2)
    for estimator, cause in [
        (ensembles.LinearClassifier(), "not fitted"),
        (LogisticRegression().fit(numbers, Y), "not LogisticRegression"),
        (ensembles.VotingClassifier([("a", inner)]).fit(numbers, Y), "scikit-learn"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ensembles.save(estimator, path)
    file.save(ensembles.LinearClassifier().fit(numbers, Y).model_, path)
    with pytest.raises(ModelFileError, match=r"ensembles\.save"):
        ensembles.load(path)


@pytest.mark.parametrize("kind", ["GradientBoostingClassifier", "LinearClassifier"])
def test_a_model_from_the_library_works_on_every_route(api, tmp_path, kind):
    estimator = getattr(ensembles, kind)().fit(X, Y)
    model = imported(api, estimator, tmp_path)
    assert (model["target"], model["n_rows"], model["metrics"]) == ("churn", 200, None)
    assert [feature["type"] for feature in model["features"]][2:] == ["category", "date"]
    ref, sent = f"/models/{model['id']}", {"model": model["id"], "rows": NEW}
    assert_answers_alike(estimator, NEW, predict(api, model["id"], NEW))
    assert_answers_alike(exported(api, model["id"], tmp_path), NEW, predict(api, model["id"], NEW))
    ok(api.put(f"/aliases/{model['name']}/live", json={"version": 1, "threshold": 0.2}))

    explained = ok(api.post("/explain", json=sent))
    totals = explained["base_values"] + np.sum(explained["contributions"], axis=2)
    np.testing.assert_allclose(totals, explained["scores"], atol=1e-9)
    evaluated = ok(api.post(f"{ref}/evaluate", json={"rows": ROWS, "importance": True}))
    assert evaluated["metrics"]["accuracy"] == pytest.approx(estimator.score(X, Y))
    diagnostics = ok(api.get(f"{ref}/diagnostics"))
    assert diagnostics["evaluation"] is None
    assert bool(diagnostics["importances"]) == hasattr(estimator, "feature_importances_")
    assert "months" in ok(api.get(f"{ref}/rounds"))["rounds"][0]["rule"]
    assert "outside the service" in ok(api.get(f"{ref}/rounds/1"))["reason"]
    for path in (f"{ref}/schema", f"/v2{ref}", f"{ref}/plots/rounds", "/models"):
        assert api.get(path).status_code == 200, path
    for path in ("tree", "importance"):
        assert api.get(f"{ref}/plots/{path}").status_code == (422 if "Linear" in kind else 200)

    plots = ("boundary", "dependence", "margins", "confusion", "roc", "calibration")
    refused = [
        *(api.get(f"{ref}/plots/{plot}") for plot in plots),
        api.get(f"{ref}/dependence?feature=months"),
        api.post(f"{ref}/bias-variance"),
        api.post("/train", json={"from": model["id"], "rows": ROWS}),
    ]
    for response in refused:
        assert "outside the service" in problem(response, 409)


def test_a_model_of_an_array_takes_rows_of_numbers(api, tmp_path):
    numbers = X[["months", "charge"]].to_numpy()
    estimator = ensembles.AdaBoostClassifier(n_estimators=3).fit(numbers, (Y == "yes").to_numpy())
    model = imported(api, estimator, tmp_path)
    assert [feature["name"] for feature in model["features"]] == ["x0", "x1"]
    assert_answers_alike(estimator, numbers, predict(api, model["id"], numbers.tolist()))
