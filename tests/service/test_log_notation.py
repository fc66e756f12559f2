"""A model that is retrained on a log reads its callers' cells as the live one did."""

import pytest

from ensembles.columns.cells.numbers import format_number, parse_number
from tests.service.helpers import ok

# For a number from 10 to 28: its cell in the training table, and in a call.
CELLS = {
    "euros": ("{0}.000,50 €", "{0}.000 €"),
    "kilos": ("{0},5 kg", "{0},125 kg"),
    "grouped": ("{0}.000,50", "{0}.000"),
    "percent": ("{0}%", "0.{0}"),
    "duration": ("0:{0}:00", "{1}"),
    "level": ("Shop{0}", "SHOP{0}"),
    "day": ("{0}/03/2024", "{0}/03/2024"),
}


def table(form):
    return [
        {name: forms[form].format(n, n * 60_000) for name, forms in CELLS.items()}
        | {"id": at, "y": n + at / 1000}
        for at, n in enumerate(list(range(10, 29)) * 3)
    ]


def test_retraining_on_the_log_keeps_each_cells_meaning(api):
    recipe = {"name": "noted", "target": "y", "ignore": ["id"], "algorithm": "linear"}
    first = ok(api.post("/train", json=recipe | {"rows": table(0), "validation": 0}), 201)
    ok(api.put("/aliases/noted/live", json={"version": 1, "log": {"id": "id"}}))
    calls = table(1)

    def predict(model, **rows):
        return ok(api.post("/predict", json={"model": model} | rows))["predictions"]

    live = predict("noted@live", rows=calls)
    ok(api.post("/aliases/noted/live/labels", json={"rows": calls}))
    logged = ok(api.post("/aliases/noted/live/dataset"), 201)["id"]
    assert sorted(predict("noted@1", dataset=logged)) == sorted(live)
    for dataset in (logged, [first["dataset"], logged]):
        again = ok(api.post("/train", json={"from": "noted@1", "dataset": dataset}), 201)
        assert predict(again["id"], rows=calls[:3]) == pytest.approx(live[:3], abs=0.2)
        assert predict(again["id"], rows=table(0)) == pytest.approx(live, abs=0.3)
        ok(api.put("/aliases/noted/live", json={"version": again["version"]}))


def test_a_time_that_comes_with_the_labels_keeps_its_own_date_order(api):
    recipe = {"name": "timed-log", "target": "y", "ignore": ["id"], "time": "day"}
    ok(api.post("/train", json=recipe | {"rows": table(0), "algorithm": "tree"}), 201)
    ok(api.put("/aliases/timed-log/live", json={"version": 1, "log": {"id": "id"}}))
    ok(api.post("/predict", json={"model": "timed-log@live", "rows": table(0)[:1]}))
    labels = {"rows": [{"id": 0, "day": "03/10/2024", "y": 1}], "date_order": "month_first"}
    ok(api.post("/aliases/timed-log/live/labels", json=labels))
    assert ok(api.post("/aliases/timed-log/live/dataset"), 201)["preview"][0]["day"] == "2024-03-10"


# The forms of a day of March 2024.
DAYS = {
    "iso": lambda day: f"2024-03-{day:02}",
    "spreadsheet": lambda day: 45_351 + day,
    "compact": lambda day: 20_240_300 + day,
    "seconds": lambda day: (19_782 + day) * 86_400,
    "milliseconds": lambda day: (19_782 + day) * 86_400_000,
}


@pytest.mark.parametrize("trained", DAYS)
def test_dates_that_came_as_numbers_join_the_training_rows(api, trained):
    def rows(*forms):
        return [
            {"id": n, "day": DAYS[forms[n % len(forms)]](n), "y": n + 0.5} for n in range(1, 29)
        ]

    name = f"dated-{trained}"
    recipe = {"name": name, "target": "y", "ignore": ["id"], "column_types": {"day": "date"}}
    recipe |= {"algorithm": "tree", "validation": 0, "rows": rows(trained)}
    first = ok(api.post("/train", json=recipe), 201)
    ok(api.put(f"/aliases/{name}/live", json={"version": 1, "log": {"id": "id"}}))
    ok(api.post("/predict", json={"model": f"{name}@live", "rows": rows(*DAYS)}))
    labels = [{"id": row["id"], "y": row["y"]} for row in rows("iso")]
    ok(api.post(f"/aliases/{name}/live/labels", json={"rows": labels}))
    logged = ok(api.post(f"/aliases/{name}/live/dataset"), 201)
    assert all(row["day"] == DAYS["iso"](int(row["y"])) for row in logged["preview"])
    others = [ok(api.post("/datasets", json={"rows": rows(form)}), 201)["id"] for form in DAYS]
    for ids in ([logged["id"]], others):
        datasets = list(dict.fromkeys([first["dataset"], *ids]))
        again = ok(api.post("/train", json={"from": first["id"], "dataset": datasets}), 201)
        assert again["metrics"]["rmse"] == pytest.approx(0, abs=1e-6)
        said = ok(api.post("/predict", json={"model": again["id"], "rows": rows("iso")}))
        assert said["predictions"] == pytest.approx([row["y"] for row in labels])


@pytest.mark.parametrize("unit", ["", "%", "$", "$k", "kg", "h:mm:ss"])
def test_a_formatted_number_reads_one_way(unit):
    for value in (0.0, -0.125, 1.234, -1234.0, 1234567.125, 1e-9, 1e22):
        for marks in ("..", ".,", ",.", ",,", ("", ".")):
            assert parse_number(format_number(value, unit, marks[0]), marks[1])[:2] == (value, unit)
