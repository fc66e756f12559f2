"""What columns mean, as a caller sees it over HTTP."""

import json
from datetime import date, timedelta

import pytest

from tests.service.helpers import body, churn_rows, ok, predict, problem, train


def test_a_time_column_keeps_its_weekend_effect(api):
    days = [date(2023, 7, 1) + timedelta(offset) for offset in range(180)]
    rows = [
        {"day": str(day), "noise": at * 7 % 11, "sales": 10.5 + 100 * (day.weekday() > 4)}
        for at, day in enumerate(days)
    ]
    fields = {"rows": rows, "target": "sales", "time": "day"}
    model = ok(api.post("/train", json=fields), 201)
    assert model["metrics"]["r2"] > 0.95
    later = [{"day": day, "noise": 0} for day in ("2024-02-03", "2024-02-05")]
    assert predict(api, model["id"], later)["predictions"] == pytest.approx([110.5, 10.5], abs=5)


def test_counts_need_a_task(api):
    claims = [0] * 150 + [1] * 35 + [2] * 12 + [3] * 3
    rows = [row | {"churn": count} for row, count in zip(churn_rows(), claims, strict=True)]
    assert "`task`" in problem(api.post("/train", json=body(rows=rows)), 422)
    assert train(api, rows=rows, task="regression")["task"] == "regression"


def test_an_export_holds_no_messages(api):
    rows = [
        row | {"note": f"please ring me back on 555-{at // 2:04}"}
        for at, row in enumerate(churn_rows())
    ]
    export = api.get(f"/models/{train(api, rows=rows)['id']}/export")
    assert (export.status_code, b"ring me" in export.content) == (200, False)


@pytest.mark.parametrize(
    "codes", [[10**19 + last for last in range(3)], ["250", "250.0", "10E1", "100", "1.1", "1.10"]]
)
def test_codes_stay_apart_in_rows_and_in_a_file_of_one_row(api, codes):
    rows = [{"code": code, "y": f"class {at}"} for at, code in enumerate(codes)] * 10
    fields = {"column_types": {"code": "category"}, "algorithm": "tree", "params": {}}
    model = train(api, rows=rows, target="y", **fields)["id"]
    for row in rows[: len(codes)]:
        assert predict(api, model, [row])["predictions"] == [row["y"]]
        file = ("rows.csv", f"code,other\n{row['code']},a\n")
        answer = ok(api.post("/predict", data={"model": model}, files={"file": file}))
        assert answer["predictions"] == [row["y"]], json.dumps(row)


def test_a_long_integer_can_be_the_positive_class(api):
    rows = [row | {"churn": 10**20 + (row["churn"] == "yes")} for row in churn_rows()]
    assert train(api, rows=rows, positive_class=10**20)["positive_class"] == str(10**20)
