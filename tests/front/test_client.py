import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stumpery import (
    Client,
    RefusedError,
    TrainingFailedError,
    UnreachableError,
    async_client,
    schemas,
)
from tests.front.helpers import CHURN, NEW_CUSTOMERS, ROW
from tests.servers import free_port
from tests.service.helpers import ENDLESS

QUICK = {"params": {"n_estimators": 5}, "validation": 0}


def test_every_kind_of_table_gets_the_same_answer(client, stumps):
    frame = pl.read_csv(CHURN)
    tables = [
        str(CHURN),
        frame,
        frame.to_dicts(),
        pd.read_csv(CHURN),
        pd.read_csv(CHURN).convert_dtypes(),
        pd.read_csv(CHURN).to_dict("records"),  # with NaN for missing values
        client.upload(CHURN),
    ]
    expected = client.predict(stumps["id"], CHURN)
    assert len(expected["predictions"]) == 600
    for table in tables:
        assert client.predict(stumps["id"], table) == expected
    assert client.predict(stumps["id"], frame.rows(), columns=frame.columns) == expected


def test_a_frame_keeps_its_types(client):
    days = [datetime.datetime(2024, 1, 1) + datetime.timedelta(9 * i) for i in range(29)]
    frame = pd.DataFrame(
        {
            "day": [*days, pd.NaT],
            "size": pd.Categorical(["s", "m", None] * 10),
            7: np.arange(30) % 4 / 3,
            "label": ["1", "01", "2"] * 10,
        }
    )
    model = client.train(frame, "label", **QUICK)
    assert sorted(model["classes"]) == ["01", "1", "2"]
    types = {one["name"]: one["type"] for one in model["features"]}
    assert types == {"day": "date", "size": "category", "7": "number"}
    records = frame.to_dict("records")  # with NaT
    assert client.predict(model["id"], records) == client.predict(model["id"], frame)


def test_a_frame_keeps_its_clock_and_may_hold_periods_and_intervals(client):
    times = pd.date_range("2024-01-01", periods=48, freq="h")
    frame = pd.DataFrame({"at": times, "month": times.to_period("M"), "y": times.hour + 0.5})
    frame["band"] = pd.cut(np.arange(48) // 24, 2)
    model = client.train(frame, "y", algorithm="tree", validation=0)
    zoned = frame.assign(at=times.tz_localize("+05:30"))
    assert client.predict(model["id"], zoned)["predictions"] == frame["y"].tolist()


def test_numpy_values_are_sent_and_an_infinity_is_not_taken_for_missing(client, stumps):
    plain = client.predict(stumps["id"], [ROW])
    assert client.predict(stumps["id"], [ROW | {"months": np.int32(4)}]) == plain
    with pytest.raises(RefusedError) as refusal:
        client.predict(stumps["id"], [ROW | {"months": np.inf}])
    assert refusal.value.status == 422
    assert (refusal.value.errors[0]["row"], refusal.value.errors[0]["column"]) == (1, "months")


def test_one_bare_row_is_not_taken_for_a_dataset(client, stumps):
    with pytest.raises(TypeError, match="put it in a list"):
        client.predict(stumps["id"], ROW | {"id": 3})


@pytest.mark.parametrize("name, read", [("out.csv", pl.read_csv), ("out.parquet", pl.read_parquet)])
def test_scoring_writes_a_file_and_returns_warnings(client, stumps, tmp_path, name, read):
    rows = [ROW | {"customer": "C1", "plan": "för life"}]
    warnings = client.score(stumps["id"], rows, tmp_path / name, keep=["customer"])
    assert "för life" in warnings[0]
    scored = read(tmp_path / name)
    assert scored["customer"].to_list() == ["C1"]
    assert scored["prediction"].to_list() == client.predict(stumps["id"], rows)["predictions"]


def test_a_refused_download_leaves_the_old_file(client, tmp_path):
    (output := tmp_path / "out.csv").write_text("old")
    with pytest.raises(RefusedError):
        client.score("front-absent", NEW_CUSTOMERS, output)
    assert list(tmp_path.iterdir()) == [output]
    assert output.read_text() == "old"


def test_lists_come_whole_however_they_are_paged(client, stumps, monkeypatch):
    monkeypatch.setattr(async_client, "PAGE", 5)
    assert [one["round"] for one in client.rounds("front-stumps")] == list(range(1, 13))
    assert len(client.round("front-stumps", 2, limit=7)["weights"]) == 7


def test_a_training_can_be_followed_and_cancelled(client, endless_table):
    queued = client.train(endless_table, "churn", wait=False, **ENDLESS)
    with pytest.raises(TrainingFailedError, match="cancelled"):
        client.wait(queued["id"], lambda model: client.cancel(model["id"]))
    client.delete(queued["id"])
    assert list(client.models(queued["name"])) == []


@pytest.mark.parametrize("ref", ["..", "../health", "a?b", "a#b"])
def test_a_ref_cannot_name_another_route(client, ref):
    with pytest.raises(RefusedError) as refusal:
        client.model(ref)
    assert refusal.value.status in (404, 422)


def test_the_key_comes_from_the_environment(locked, monkeypatch):
    monkeypatch.setenv("STUMPERY_URL", locked.url + "/")
    monkeypatch.delenv("STUMPERY_KEY", raising=False)
    with pytest.raises(RefusedError, match="key"):
        list(Client().models())
    monkeypatch.setenv("STUMPERY_KEY", locked.key)
    assert list(Client().models("absent")) == []


def test_no_answer_says_what_to_do():
    with pytest.raises(UnreachableError, match="stumpery serve"):
        Client(f"http://127.0.0.1:{free_port()}").model("any")


def test_a_pandas_frame_needs_no_polars(client, stumps, monkeypatch):
    expected = client.predict(stumps["id"], CHURN)
    monkeypatch.setattr("stumpery.bodies.find_spec", lambda _: None)
    for frame in (pd.read_csv(CHURN), pd.read_csv(CHURN).convert_dtypes()):
        assert client.predict(stumps["id"], frame) == expected


@pytest.mark.parametrize(
    "request_name, options, arguments",
    [
        ("TrainRequest", schemas.TrainOptions, {"target", "from"}),
        ("UploadRequest", schemas.UploadOptions, set()),
        ("PredictRequest", schemas.PredictOptions, {"model", "keep"}),
        ("EvaluateRequest", schemas.EvaluateOptions, set()),
        ("CompareRequest", schemas.CompareOptions, {"models"}),
        ("LabelsRequest", schemas.ReadOptions, set()),
        ("Promotion", schemas.PromoteOptions, {"version", "threshold"}),
    ],
)
def test_the_client_has_every_field_of_a_request(api, request_name, options, arguments):
    fields = api.get("/openapi.json").json()["components"]["schemas"][request_name]["properties"]
    assert fields.keys() - {"rows", "dataset"} == options.__annotations__.keys() | arguments
