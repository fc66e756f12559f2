"""/datasets and file scoring, on the real server."""

import csv
import io
import json

import polars as pl
import pytest

from tests.tables.helpers import FORMATS, as_json, customers, to_csv

ROWS = customers(80)
QUICK = {"target": "churn", "params": {"n_estimators": 10}, "validation": 0}
CSV = {"Accept": "text/csv"}
PARQUET = {"Accept": "application/vnd.apache.parquet"}


def upload(api, path, content, headers=None, **fields):
    data = {name: v if isinstance(v, str) else json.dumps(v) for name, v in fields.items()}
    return api.post(path, files={"file": ("table", content)}, data=data, headers=headers)


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response


def train(api, rows, **fields):
    return ok(api.post("/train", json={"rows": as_json(rows)} | QUICK | fields), 201).json()["id"]


@pytest.fixture(scope="module")
def model(api):
    return train(api, ROWS)


@pytest.fixture(scope="module")
def answer(api, model):
    return ok(api.post("/predict", json={"model": model, "rows": as_json(ROWS)})).json()


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_trains_the_same_model_and_gets_the_same_answer(api, model, answer, name):
    content = FORMATS[name](ROWS)
    assert ok(upload(api, "/predict", content, model=model)).json() == answer
    twin = ok(upload(api, "/train", content, **QUICK), 201).json()["id"]
    assert ok(upload(api, "/predict", content, model=twin)).json() == answer | {"model_id": twin}


def test_a_dataset_is_described_stored_once_trained_on_and_deleted(api):
    rows = [{"ref": f"C-{index}"} | row for index, row in enumerate(customers(50))]
    rows[0]["age"] = "?"
    dataset = ok(upload(api, "/datasets", to_csv(rows, delimiter=";").encode()), 201).json()
    ref, age, _, city, joined, _ = dataset["columns"]
    assert (dataset["n_rows"], dataset["read_as"]["separator"]) == (50, ";")
    assert ref["left_out"] == "every row has a different value"
    assert (age["type"], age["missing"], age["max"]) == (
        "number",
        1,
        max(r["age"] for r in rows[1:]),
    )
    assert sum(level["count"] for level in city["levels"]) == 50
    assert joined["min"] == str(min(row["joined"] for row in rows))

    path = f"/datasets/{dataset['id']}"
    total = api.get("/datasets").json()["total"]
    assert upload(api, "/datasets", to_csv(rows, delimiter=";").encode()).json() == dataset
    assert (api.get("/datasets").json()["total"], api.get(path).json()) == (total, dataset)

    trained = ok(api.post("/train", json={"dataset": dataset["id"]} | QUICK), 201).json()
    assert trained["dataset"] == dataset["id"]
    scored = ok(api.post("/predict", json={"model": trained["id"], "dataset": dataset["id"]}))
    ok(api.delete(path), 204)
    ok(api.get(path), 404)
    assert (
        upload(api, "/predict", to_csv(rows).encode(), model=trained["id"]).json() == scored.json()
    )


def test_a_dataset_shows_the_column_that_training_would_refuse(api):
    rows = as_json([ROWS[0] | {"age": "old"}, *ROWS[1:]])
    dataset = ok(api.post("/datasets", json={"rows": rows}), 201).json()
    assert "'old'" in dataset["columns"][0]["error"]
    refusal = ok(api.post("/train", json={"dataset": dataset["id"]} | QUICK), 422).json()
    assert [(error["row"], error["column"]) for error in refusal["errors"]] == [(1, "age")]
    ok(api.post("/train", json={"dataset": dataset["id"], "ignore": ["age"]} | QUICK), 201)


def test_csv_and_parquet_answers_keep_columns_as_they_were_spelled(api, model, answer):
    rows = [{"id": f"{index:04}", "prediction": "1.50"} | row for index, row in enumerate(ROWS)]
    fields = {"model": model, "keep": ["ID", "prediction"]}
    as_csv = ok(upload(api, "/predict", to_csv(rows).encode(), CSV, **fields))
    as_parquet = ok(upload(api, "/predict", to_csv(rows).encode(), PARQUET, **fields))
    from_rows = ok(api.post("/predict", json={"rows": as_json(rows)} | fields, headers=CSV))
    expected = [
        (row["id"], "1.50", label, *probabilities)
        for row, label, probabilities in zip(
            rows, answer["predictions"], answer["probabilities"], strict=True
        )
    ]
    frame = pl.read_parquet(io.BytesIO(as_parquet.content))
    assert frame.columns == [
        "id",
        "input_prediction",
        "prediction",
        "probability_no",
        "probability_yes",
    ]
    assert frame.rows() == pl.read_csv(as_csv.content, schema=frame.schema).rows() == expected
    assert from_rows.text == as_csv.text
    assert as_csv.headers["stumpery-model-id"] == model


def test_formulas_stay_text_and_warnings_stay_in_their_header(api):
    labels = {"yes": "=1+1", "no": "-1"}
    model = train(api, [row | {"churn": labels[row["churn"]]} for row in ROWS])
    notes = ["=HYPERLINK(1)", " @x", "-2+3", "-2.5", "plain"]
    rows = [
        row | {"=note": note, "city": "東\r\nX: 1"} for row, note in zip(ROWS, notes, strict=False)
    ]
    body = {"model": model, "rows": as_json(rows), "keep": ["=note"]}
    response = ok(api.post("/predict", json=body, headers=CSV))
    header, *lines = csv.reader(io.StringIO(response.text))
    assert header[0] == "'=note"
    assert [line[0] for line in lines] == ["'=HYPERLINK(1)", "' @x", "'-2+3", "-2.5", "plain"]
    assert {line[1] for line in lines} <= {"'=1+1", "-1"}
    assert "東" in json.loads(response.headers["stumpery-warnings"])[0]


def test_a_file_of_many_batches_is_answered_in_order_or_not_at_all(api):
    model = train(api, ROWS, target="income")
    header, body = to_csv([row | {"pad": "x" * 1_000} for row in ROWS]).split("\n", 1)
    once = upload(api, "/predict", f"{header}\n{body}".encode(), model=model).json()
    content = f"{header}\n{body * 120}".encode()
    many = ok(upload(api, "/predict", content, model=model)).json()
    assert many == once | {"predictions": once["predictions"] * 120}
    as_parquet = ok(upload(api, "/predict", content, PARQUET, model=model)).content
    assert pl.read_parquet(io.BytesIO(as_parquet))["prediction"].to_list() == many["predictions"]
    refusal = ok(upload(api, "/predict", content + b"old,1,,,,\n", CSV, model=model), 422).json()
    assert refusal["errors"][0]["row"] == 120 * len(ROWS) + 1


@pytest.mark.parametrize(
    ("content", "headers", "fields", "cause"),
    [
        (to_csv(ROWS), CSV, {"keep": ["agee"]}, "nearest: 'age'"),
        (to_csv(ROWS), None, {"keep": ["age"]}, "Accept: text/csv"),
        (to_csv(ROWS).split("\n")[0], None, {}, "no rows"),
        (to_csv(ROWS), None, {"encoding": "rot13"}, "encoding"),
        ("age\n1\n", CSV, {}, "allow_missing"),
    ],
    ids=["unknown keep", "keep in json", "no rows", "no such encoding", "absent columns"],
)
def test_a_file_that_cannot_be_scored_says_why(api, model, content, headers, fields, cause):
    response = upload(api, "/predict", content.encode(), headers, model=model, **fields)
    assert cause in ok(response, 422).json()["detail"]
