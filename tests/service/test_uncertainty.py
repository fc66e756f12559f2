"""`coverage`, `metric_intervals` and `top`, through every way in and out of the service."""

import io
import json

import numpy as np
import polars as pl
import pytest

import ensembles
from tests.service.helpers import as_csv, churn_rows, ok, predict, problem, train

PARQUET = "application/vnd.apache.parquet"


def prices(n_rows, seed):
    """The noise grows tenfold with `age`, which does not move the mean."""
    random = np.random.default_rng(seed)
    size, age, noise = random.uniform(size=n_rows), random.uniform(size=n_rows), random.normal
    price = 50 + 20 * size + 10**age * noise(size=n_rows)
    return pl.DataFrame({"size": size, "age": age, "price": price}).to_dicts()


def grades(n_rows, seed):
    random = np.random.default_rng(seed)
    mark, hours = random.normal(size=(2, n_rows))
    grade = np.digitize(mark + hours / 2 + random.normal(0, 0.6, n_rows), [-0.7, 0, 0.7])
    labels = np.array(['=a,"1"', "b", "c", "d"])[grade]
    return pl.DataFrame({"mark": mark, "hours": hours, "grade": labels}).to_dicts()


@pytest.fixture(scope="module")
def regression(api):
    return ok(api.post("/train", json={"rows": prices(3000, 0), "target": "price"}), 201)


@pytest.fixture(scope="module")
def classifier(api):
    asked = {"rows": grades(2000, 0), "target": "grade", "algorithm": "random_forest"}
    return ok(api.post("/train", json=asked | {"params": {"min_samples_leaf": 5}}), 201)


def as_table(api, model, rows, accept):
    response = api.post(
        "/predict",
        data={"model": model["id"], "coverage": "0.9"},
        files={"file": ("rows.csv", as_csv(rows))},
        headers={"Accept": accept},
    )
    assert response.status_code == 200, response.text
    return (pl.read_parquet if accept == PARQUET else pl.read_csv)(io.BytesIO(response.content))


def as_tensor(api, model, rows, name):
    matrix = [[row[feature["name"]] for feature in model["features"]] for row in rows]
    tensor = {"name": "x", "shape": [len(rows), 2], "datatype": "FP64", "data": matrix}
    asked = {"inputs": [tensor], "parameters": {"coverage": 0.9}}
    outputs = ok(api.post(f"/v2/models/{model['id']}/infer", json=asked))["outputs"]
    output = next(one for one in outputs if one["name"] == name)
    return np.reshape(output["data"], output["shape"])


def exported(api, model, folder):
    (path := folder / "model.stumpery").write_bytes(
        api.get(f"/models/{model['id']}/export").content
    )
    return ensembles.load(path)


def test_intervals_cover_easy_and_hard_rows(api, regression):
    rows = prices(20_000, 1)
    low, high = np.transpose(predict(api, regression["id"], rows, coverage=0.9)["intervals"])
    price, age = (np.array([row[name] for row in rows]) for name in ("price", "age"))
    is_covered, width = (low <= price) & (price <= high), high - low
    assert 0.88 <= is_covered.mean() <= 0.92
    assert min(is_covered[fifth].mean() for fifth in np.split(np.argsort(width), 5)) >= 0.85
    assert width[age > 0.8].mean() > 3 * width[age < 0.2].mean()

    asked = {"rows": rows, "coverage": 0.9}
    measured = ok(api.post(f"/models/{regression['id']}/evaluate", json=asked))["coverage"]
    assert measured == pytest.approx({"observed": is_covered.mean(), "mean_size": width.mean()})


def test_intervals_are_the_same_in_every_format(api, regression, tmp_path):
    rows = prices(20, 2)
    intervals = predict(api, regression["id"], rows, coverage=0.9)["intervals"]
    assert predict(api, regression["id"], rows[:1], coverage=0.9)["intervals"] == intervals[:1]
    for accept in ("text/csv", PARQUET):
        table = as_table(api, regression, rows, accept)
        assert table["interval_low", "interval_high"].to_numpy().tolist() == intervals
    assert as_tensor(api, regression, rows, "predict_interval").tolist() == intervals
    assert exported(api, regression, tmp_path).predict_interval(rows, 0.9).tolist() == intervals
    assert "intervals" not in predict(api, regression["id"], rows)


def test_sets_cover_and_are_the_same_in_every_format(api, classifier, tmp_path):
    rows = grades(3000, 1)
    answer = predict(api, classifier["id"], rows, coverage=0.9)
    sets = answer["sets"]
    assert (
        0.88 <= np.mean([row["grade"] in one for row, one in zip(rows, sets, strict=True)]) <= 0.92
    )
    assert [one[0] for one in sets] == answer["predictions"]
    assert {1, 3} <= set(map(len, sets))

    rows, sets = rows[:50], sets[:50]
    assert list(map(json.loads, as_table(api, classifier, rows, "text/csv")["set"])) == sets
    assert as_table(api, classifier, rows, PARQUET)["set"].to_list() == sets
    masks = as_tensor(api, classifier, rows, "predict_set").tolist()
    assert masks == [[label in one for label in answer["classes"]] for one in sets]
    assert exported(api, classifier, tmp_path).predict_set(rows, 0.9) == sets


def test_a_set_holds_the_class_that_a_threshold_chose(api):
    model = train(api, validation=0.3)
    answer = predict(api, model["id"], churn_rows(50, 1), coverage=0.5, threshold=0.01)
    assert all(map(list.__contains__, answer["sets"], answer["predictions"]))


def test_a_coverage_that_cannot_be_met_is_refused(api, regression):
    def refusal(model, **fields):
        asked = {"model": model["id"], "rows": prices(1, 0), "coverage": 0.9} | fields
        return problem(api.post("/predict", json=asked), 422)

    untested = train(api, rows=prices(50, 0), target="price")
    assert "`validation`" in refusal(untested) and untested["metric_intervals"] is None
    assert "too few rows" in refusal(train(api, rows=prices(50, 0), target="price", validation=0.2))
    assert "`rounds`" in refusal(regression, rounds=1)
    for coverage in (0, 1, 90, "0.9", True):
        assert "coverage" in refusal(regression, coverage=coverage)


def test_every_metric_has_an_interval(api, regression, classifier):
    for model, rows in ((regression, prices(300, 1)), (classifier, grades(300, 1))):
        evaluated = ok(api.post(f"/models/{model['id']}/evaluate", json={"rows": rows}))
        for answer in (model, ok(api.get(f"/models/{model['id']}")), evaluated):
            assert answer["metric_intervals"].keys() == answer["metrics"].keys() - {"source"}
            for name, (low, high) in answer["metric_intervals"].items():
                assert low < answer["metrics"][name] < high


def test_evaluation_counts_groups_and_follows_the_threshold(api):
    def width(rows, **fields):
        answer = ok(api.post(f"/models/{model['id']}/evaluate", json={"rows": rows} | fields))
        low, high = answer["metric_intervals"]["accuracy"]
        assert low < answer["metrics"]["accuracy"] < high
        return high - low

    seen = [row | {"home": at} for at, row in enumerate(churn_rows())]
    model = train(api, rows=seen, group="home", validation="auto")
    fresh = churn_rows(100, 1)
    grouped = [row | {"home": at} for at, row in enumerate(fresh)]
    assert width(16 * grouped) == pytest.approx(width(fresh))
    assert width(16 * fresh) < width(fresh) / 3
    assert width(fresh, threshold=0.01) > width(fresh) and width(seen, threshold=0.01) > width(seen)


def test_reasons_push_toward_the_positive_class_and_quote_the_cells(api):
    model = train(api, positive_class="no")
    rows = [
        {"Months": 55, "charge": "1,012.50", "plan": "pro"},
        {"Months": 2, "charge": None, "plan": "new"},
    ]
    asked = {"model": model["id"], "rows": rows}
    answer = ok(api.post("/explain", json=asked | {"top": 9}))
    for row, reasons, by_class in zip(
        rows, answer["reasons"], answer["contributions"], strict=True
    ):
        listed = zip(answer["features"], row.values(), by_class[0], strict=True)
        expected = sorted(listed, key=lambda reason: -reason[2])
        assert [tuple(reason.values()) for reason in reasons] == expected
    assert [reasons[0]["feature"] == "months" for reasons in answer["reasons"]] == [True, False]

    form = {"data": {"model": model["id"], "top": "3"}, "files": {"file": ("a.csv", as_csv(rows))}}
    assert ok(api.post("/explain", **form))["reasons"] == answer["reasons"]
    assert "reasons" not in ok(api.post("/explain", json=asked))
    assert "top" in problem(api.post("/explain", json=asked | {"top": 0}), 422)


def test_reasons_push_toward_the_predicted_class_or_value(api, regression, classifier):
    def reasons(model, rows):
        answer = ok(api.post("/explain", json={"model": model["id"], "rows": rows, "top": 1}))
        return [
            (one["feature"], one["value"], one["contribution"] > 0) for [one] in answer["reasons"]
        ]

    sizes, marks = np.tile([0.01, 0.99], 15).tolist(), np.tile([-2, 2], 15).tolist()
    assert reasons(regression, [[size, 0.1] for size in sizes]) == [
        ("size", size, size > 0.5) for size in sizes
    ]
    assert reasons(classifier, [[mark, 0] for mark in marks]) == [
        ("mark", mark, True) for mark in marks
    ]


@pytest.mark.parametrize("shares", [[0.96, 0.04], [0.85, 0.1, 0.05]])
def test_adaboost_on_noise_says_the_prior_and_explains_what_it_says(api, tmp_path, shares):
    random = np.random.default_rng(0)
    X, y = random.random((800, 3)), random.choice(len(shares), 800, p=shares)
    rows = [dict(zip("abc", row, strict=True)) for row in X.tolist()]
    labelled = [row | {"y": f"class {label}"} for row, label in zip(rows[:600], y, strict=False)]
    asked = {"algorithm": "adaboost", "params": {"max_depth": 3}, "target": "y", "rows": labelled}
    model = ok(api.post("/train", json=asked), 201)["id"]
    why = ok(api.post("/explain", json={"model": model, "rows": rows[600:]}))
    said, scores = np.array(why["probabilities"]), np.array(why["scores"])
    assert -(np.log(said) @ shares).mean() < -1.03 * np.log(shares) @ shares

    odds = np.exp(scores / 2 if why["scale"] == "log_odds" else scores)
    np.testing.assert_allclose(odds / odds.sum(axis=1, keepdims=True), said)
    np.testing.assert_allclose(np.sum(why["contributions"], axis=2) + why["base_values"], scores)
    (path := tmp_path / "model").write_bytes(api.get(f"/models/{model}/export").content)
    decisions = ensembles.load(path).decision_function(rows[600:])
    np.testing.assert_allclose(decisions, scores[:, 1] if len(shares) == 2 else scores)
