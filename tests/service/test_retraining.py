"""Retraining with `from`, lists of datasets, tags and the row schema."""

import jsonschema_rs
import numpy as np
import pytest

from app.settings import Settings
from app.tables import ReadOptions, TableError, from_rows
from app.tables.joining import join_tables
from ensembles.columns.inference import read_column
from tests.service.helpers import as_csv, churn_rows, ok, predict, problem, train


def upload(api, rows):
    return ok(api.post("/datasets", json={"rows": rows}), 201)["id"]


def test_from_repeats_a_recipe_and_the_request_overrides_it(api):
    def report(rows):
        return {"file": as_csv(rows) + b"end,of,the,report,,\r\n"}

    rows = [row | {"leak": row["churn"], "w": 1 + row["months"] % 3} for row in churn_rows()]
    recipe = {"name": "recipe", "target": "churn", "algorithm": "adaboost", "validation": "0"}
    recipe |= {"params": '{"n_estimators": 7, "max_depth": 2}', "ignore": "Leak", "weight": "w"}
    recipe |= {"skip_footer": "1", "positive_class": "no", "tags": '{"run": "1"}'}
    first = ok(api.post("/train", data=recipe, files=report(rows)), 201)
    assert (first["ignore"], first["weight"], first["skip_footer"]) == (["Leak"], "w", 1)

    retry = {"data": {"from": "recipe"}, "files": report(rows), "headers": {"Idempotency-Key": "r"}}
    second = ok(api.post("/train", **retry), 201)
    assert ok(api.post("/train", **retry), 201)["id"] == second["id"]
    assert (second["version"], second["from"], second["tags"]) == (2, first["id"], {})
    assert (second["params"], second["positive_class"]) == (first["params"], "no")
    assert predict(api, "recipe@2")["probabilities"] == predict(api, "recipe@1")["probabilities"]

    fields = {"from": "recipe@1", "rows": churn_rows(), "weight": None}
    third = ok(api.post("/train", json=fields | {"params": {"n_estimators": 3}}), 201)
    assert (third["params"]["n_estimators"], third["params"]["max_depth"]) == (3, 2)
    assert (third["ignore"], third["weight"]) == ([], None)
    other = {"from": "recipe@1", "weight": "null", "algorithm": "tree", "target": "plan"}
    fourth = ok(api.post("/train", data=other, files=report(rows)), 201)
    assert (fourth["weight"], len(fourth["classes"]), fourth["validation"]) == (None, 3, 0)

    assert "`target`" in problem(api.post("/train", json={"rows": rows}), 422)
    problem(api.post("/train", json={"rows": rows, "from": "no-such-recipe"}), 404)


def test_null_clears_an_inherited_list_or_object(api):
    roles = {"ignore": ["plan"], "monotone": {"months": -1}, "column_types": {"months": "number"}}
    first = train(api, validation=0, **roles)
    as_json = {"json": dict.fromkeys(roles) | {"from": first["id"], "rows": churn_rows()}}
    as_form = {"data": dict.fromkeys(roles, "null") | {"from": first["id"]}}
    for request in (as_json, as_form | {"files": {"file": as_csv(churn_rows())}}):
        second = ok(api.post("/train", **request), 201)
        assert [second[role] for role in roles] == [[], {}, {}]


def test_from_does_not_give_a_file_the_names_of_array_rows(api):
    rows = churn_rows()
    first = train(api, rows=[list(row.values()) for row in rows], columns=list(rows[0]))
    file = as_csv([dict(reversed(row.items())) for row in rows])
    second = ok(api.post("/train", data={"from": first["id"]}, files={"file": file}), 201)
    assert second["classes"] == ["no", "yes"]


def test_a_list_of_datasets_trains_as_one_table_of_their_rows(api):
    rows = churn_rows(300, seed=5)
    later = [{name.upper(): row[name] for name in reversed(row)} for row in rows[200:]]
    ids = [upload(api, rows[:200]), upload(api, later)]
    joined, whole = train(api, dataset=ids), train(api, rows=rows)
    assert predict(api, joined["id"])["probabilities"] == predict(api, whole["id"])["probabilities"]
    assert ok(api.get(f"/datasets/{joined['dataset']}"))["n_rows"] == 300

    partial = upload(api, [{"months": row["months"], "churn": row["churn"]} for row in rows[:9]])
    assert "lacks" in " ".join(train(api, dataset=[ids[0], partial])["warnings"])
    unlabelled = upload(api, [{"months": 3}])
    for dataset, status in [([], 422), (ids * 2, 422), ([*ids, unlabelled], 422), (["0"], 404)]:
        problem(api.post("/train", json={"dataset": dataset, "target": "churn"}), status)


def joined_column(*parts):
    """Each part is a column's cells and its reading options."""
    tables = [
        from_rows([[cell] for cell in cells], ["x"], ReadOptions(**options), Settings())
        for cells, options in parts
    ]
    return read_column(join_tables(tables, [], Settings()), "x").values


@pytest.mark.parametrize(
    "parts, expected",
    [
        ([([1, 2], {}), ([2.5, None], {})], [1, 2, 2.5, np.nan]),
        ([(["1,5", "2,25"], {}), ([1.234, 2.5], {})], [1.5, 2.25, 1.234, 2.5]),
        ([(["1,234"], {"decimal": ","}), (["1,234"], {"decimal": "."})], [1.234, 1234]),
        ([(["1,5", "1.234"], {}), (["1.234", "2.5"], {})], [1.5, 1234, 1.234, 2.5]),
        ([([None], {}), ([3, 4], {})], [np.nan, 3, 4]),
        ([([0, 1], {}), ([True, None, False], {})], [0, 1, 1, np.nan, 0]),
        ([([False, True], {}), ([1, 0], {})], [0, 1, 1, 0]),
        ([(["FALSE", "TRUE"], {}), ([True, False], {})], [0, 1, 1, 0]),
        ([(["01001", "02002"], {}), ([2002, 3003], {})], [0, 1, 1, 2]),
        ([(["a", "b"], {}), (["B", "A"], {})], [0, 1, 1, 0]),
        ([(["01", "02"], {}), (["1", "01"], {})], [0, 2, 1, 0]),
        ([(["13/01/1970"], {}), (["1970-01-02"], {})], [12 * 86_400, 86_400]),
    ],
)
def test_a_joined_cell_keeps_the_meaning_that_it_had(parts, expected):
    np.testing.assert_array_equal(joined_column(*parts), expected)


@pytest.mark.parametrize(
    "parts",
    [
        [(["01/02/2024"], {"date_order": "day_first"}), (["01/02/2024", "01/13/2024"], {})],
        [(["5 kg", "6 kg", "8 kg"], {}), (["7 lb"], {})],
    ],
)
def test_tables_that_write_a_column_in_conflicting_ways_are_refused(parts):
    with pytest.raises(TableError):
        joined_column(*parts)


def test_tags_can_be_set_removed_and_searched(api):
    model = train(api, tags={"owner": "tagger", "stage": "trial"})
    path = f"/models/{model['id']}"
    changed = ok(api.patch(path, json={"tags": {"stage": None, "ticket": "<7>"}}))
    assert changed["tags"] == {"owner": "tagger", "ticket": "<7>"}
    assert ok(api.get("/models?tag=owner=tagger&tag=ticket"))["models"] == [changed]
    for tags in (
        {"a=b": ""},
        {"": "x"},
        {"a": "\0"},
        {"a": 1},
        dict.fromkeys(map(str, range(49)), ""),
    ):
        problem(api.patch(path, json={"tags": tags}), 422)
    assert ok(api.get(path)) == changed


def test_the_row_schema_and_the_service_agree(api):
    rows = [row | {"joined": f"2024-01-{1 + row['months'] % 28:02}"} for row in churn_rows()]
    model = train(api, rows=rows)["id"]
    schema = ok(api.get(f"/models/{model}/schema"))
    jsonschema_rs.meta.validate(schema)
    assert sorted(schema["properties"]["plan"]["examples"]) == ["basic", "plus", "pro"]
    row = rows[0]
    good = [row, row | {"plan": "new"}, dict.fromkeys(row)]
    bad = [row | {"months": "many"}, row | {"plan": ["a"]}, {"months": 3}]
    for one in good + bad:
        accepted = api.post("/predict", json={"model": model, "rows": [one]}).is_success
        assert jsonschema_rs.is_valid(schema, one) == accepted == (one in good)


def test_the_row_schema_takes_booleans_for_a_column_of_0_and_1(api):
    model = train(api, rows=[row | {"new": int(row["months"] < 9)} for row in churn_rows()])["id"]
    row = churn_rows(1)[0] | {"new": True}
    assert jsonschema_rs.is_valid(ok(api.get(f"/models/{model}/schema")), row)
    assert predict(api, model, [row]) == predict(api, model, [row | {"new": 1}])


def test_inherited_positions_follow_their_columns(api):
    def retrain(source, names, **fields):
        table = [{name: row[name] for name in [*names, "churn"]} for row in rows]
        return api.post("/train", json={"from": source["id"], "rows": table} | fields)

    rows = [row | {"day": f"2024-01-{1 + at % 28:02}"} for at, row in enumerate(churn_rows())]
    tree = {"algorithm": "tree", "params": {"monotonic_cst": [-1, 0, 0]}}
    vote = train(api, algorithm="voting", params={"estimators": [tree]}, validation=0)
    moved = ok(retrain(vote, ["plan", "months"]), 201)["params"]
    assert moved["estimators"][0]["params"]["monotonic_cst"] == [0, -1]

    params = {"monotonic_cst": [0, 1, 0], "derived_features": ["0 * 0"]}
    first = train(api, algorithm="tree", params=params, validation=0)
    second = ok(retrain(first, ["day", "charge", "months"]), 201)  # a year, a day and a weekday
    assert second["params"]["monotonic_cst"] == [0, 0, 0, 1, 0]
    assert second["params"]["derived_features"] == ["4 * 4"]
    assert ok(retrain(second, ["months", "charge", "plan"]), 201)["params"] == first["params"]

    assert "'charge'" in problem(retrain(first, ["months", "plan"]), 422)
    own = ok(retrain(first, ["plan", "months"], params={"monotonic_cst": [0, 0]}), 201)["params"]
    assert (own["monotonic_cst"], own["derived_features"]) == ([0, 0], ["1 * 1"])
