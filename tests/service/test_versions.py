"""Versions, aliases, export and import."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ensembles.model import file
from tests.service.helpers import churn_rows, ok, predict, problem, train


def test_a_name_means_its_newest_ready_version_and_numbers_are_never_reused(api):
    first, second = train(api, name="counted"), train(api, name="counted")
    assert predict(api, "counted")["model_id"] == second["id"]
    assert "counted@2" in problem(api.delete("/models/counted"), 422)
    assert api.delete("/models/counted@2").status_code == 204
    assert predict(api, "counted")["model_id"] == first["id"]
    problem(api.post("/predict", json={"model": second["id"], "rows": [{}]}), 404)
    assert train(api, name="counted")["version"] == 3
    page = ok(api.get("/models?name=counted&status=ready&offset=1&limit=1"))
    assert (page["total"], [model["version"] for model in page["models"]]) == (2, [1])


def test_twenty_concurrent_trainings_get_twenty_versions(api):
    with ThreadPoolExecutor(20) as pool:
        models = list(pool.map(lambda _: train(api, name="crowd"), range(20)))
    assert sorted(model["version"] for model in models) == list(range(1, 21))


def test_promotion_and_rollback(api):
    models = [train(api, name="shop") for _ in range(2)]
    for version in (1, 2, 1):
        ok(api.put("/aliases/shop/production", json={"version": version}))
        assert predict(api, "shop@production")["model_id"] == models[version - 1]["id"]
    assert ok(api.get("/models/shop@1"))["aliases"] == ["production"]
    assert "shop@production" in problem(api.delete("/models/shop@1"), 409)
    problem(api.put("/aliases/shop/production", json={"version": 9}), 404)
    problem(api.put("/aliases/shop/2", json={"version": 1}), 422)
    assert api.delete("/aliases/shop/production").status_code == 204
    problem(api.get("/models/shop@production"), 404)
    assert api.delete("/models/shop@1").status_code == 204


def test_an_alias_threshold_is_the_default_of_calls_through_it_only(api):
    train(api, name="cut")
    ok(api.put("/aliases/cut/eager", json={"version": 1, "threshold": 0}))
    assert set(predict(api, "cut@eager")["predictions"]) == {"yes"}
    assert "no" in predict(api, "cut@1")["predictions"]
    assert "no" in predict(api, "cut@eager", threshold=0.5)["predictions"]
    train(api, name="cut", target="plan")
    refused = api.put("/aliases/cut/eager", json={"version": 2, "threshold": 0.3})
    assert "two classes" in problem(refused, 422)


@pytest.fixture(scope="module")
def exported(api):
    model = train(api, name="traveller", algorithm="adaboost", rows=churn_rows(seed=77))
    return model, api.get("/models/traveller/export").content


def test_an_imported_model_answers_as_the_original(api, exported):
    original, content = exported
    copy = ok(api.post("/models/import", files={"file": content}), 201)
    assert (copy["name"], copy["version"]) == ("traveller", 2)
    assert copy["metrics"] == original["metrics"]
    assert predict(api, copy["id"]) == predict(api, original["id"]) | {"model_id": copy["id"]}
    placed = {"name": "arrived", "version": 7}
    assert ok(api.post("/models/import", data=placed, files={"file": content}), 201)["version"] == 7
    problem(api.post("/models/import", data=placed, files={"file": content}), 409)


def test_a_damaged_file_is_refused(api, exported):
    _, content = exported
    flips = [content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in (3, 900, -5)]
    for damaged in (b"", b"not a model", content[:-1], content + b"\0", *flips):
        problem(api.post("/models/import", files={"file": ("m", damaged)}), 422)


def places(value, path=()):
    if path:
        yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def test_crafted_metadata_is_refused_or_harmless(api, exported):
    """Every value of the service's part of the file is replaced, under a valid checksum."""
    text, tensors = file.read_verified(exported[1])
    document = json.loads(text)
    document["metadata"]["diagnostics"] = {}
    document["metadata"]["summary"] |= {"params": {}, "metrics": {}}
    strange = [None, [], -1, "\0", 10**30, ["a", "a"], {}]
    statuses = set()
    for at, path in enumerate(one for one in places(document) if one[0] != "model"):
        crafted = parent = json.loads(json.dumps(document))
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = strange[at % len(strange)]
        content = bytes(file.PackedFile(json.dumps(crafted), tensors))
        response = api.post("/models/import", files={"file": content})
        assert response.status_code in (201, 422), (path, response.text)
        statuses.add(response.status_code)
        if response.status_code == 201:
            model_id = response.json()["id"]
            scored = api.post("/predict", json={"model": model_id, "rows": churn_rows(3)})
            assert scored.status_code in (200, 422), path
            assert api.get(f"/models/{model_id}/rounds/1").status_code in (200, 422), path
    assert statuses == {201, 422}
