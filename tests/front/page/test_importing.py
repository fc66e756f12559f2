"""Models that were fitted elsewhere lack many fields, and have every tab."""

import lightgbm
import numpy as np
import onnx
import polars as pl
from playwright.sync_api import expect

import ensembles
from tests.front.helpers import fraud
from tests.front.page.steps import (
    assert_fits_a_phone,
    button,
    control,
    drop,
    open_model,
    open_tab,
    unfold,
)


def visit_tabs(page, **texts):
    for tab, text in texts.items():
        open_tab(page, tab)
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator(".waiting")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)
        shown = " ".join(page.locator("main :is(h1, h2, p, dl, table)").all_inner_texts())
        assert not [one for one in ("POST /", "`", "undefined", "null", "NaN") if one in shown]


def test_a_lightgbm_file_is_named_and_given_reference_rows(page, server, client):
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=400).round(2), random.integers(2, size=400)])
    y = (X.sum(axis=1) + random.normal(size=400) > 0.5).astype(int)
    params = {"objective": "binary", "verbose": -1, "num_threads": 1, "num_leaves": 4}
    booster = lightgbm.train(params, lightgbm.Dataset(X[:200], y[:200]), 6)
    plans, kinds = np.array(["basic", "plus, yearly"]), np.array(["stays", "leaves"])
    rows = pl.DataFrame({"x": X[:, 0], "plan": plans[X[:, 1].astype(int)], "kind": kinds[y]})[200:]

    page.refusals.append("422")
    page.goto(f"{server.url}/#/models")
    unfold(page, "Import a model")
    drop(page, "Drop a model here", "front-booster.txt", booster.model_to_string())
    control(page, "Column names").fill("x")
    button(page, "Import").click()
    expect(page.get_by_role("alert")).to_contain_text("“Column names” has 1 name")
    control(page, "Column names").fill("x, plan")
    control(page, "Classes").fill("stays, leaves")
    control(page, "Positive class").select_option(label="stays")
    control(page, "Rounds to keep").fill("4")
    page.get_by_label("Category names").fill('plan: basic, "plus, yearly"')
    unfold(page, "Reference table")
    drop(page, "Drop rows that it was not trained on", "held-out.csv", rows.write_csv())
    assert_fits_a_phone(page)
    button(page, "Import").click()
    expect(page.get_by_role("heading", name="front-booster@1")).to_be_visible()
    answer = client.predict("front-booster", rows, coverage=0.9)
    expected = booster.predict(X[200:], num_iteration=4)
    np.testing.assert_allclose(np.array(answer["probabilities"])[:, 1], expected)

    expect(button(page, "Train again")).to_have_count(0)
    visit_tabs(
        page,
        Overview="the positive class is stays",
        Rounds="1 of 4",
        Evaluate="has no estimate",
        Monitor="No drift",
        Predict=f"90% set: {' or '.join(answer['sets'][0])}",
        Versions="Imported",
    )
    with page.expect_download() as download:
        button(page, "ONNX version 1").click()
    assert download.value.suggested_filename == "front-booster-1.onnx"
    graph = onnx.load(download.value.path(), "protobuf").graph
    assert [one.name for one in graph.input] == ["x", "plan"]


def test_a_model_from_the_library_has_every_tab(page, server, client, tmp_path):
    rows = fraud(300, 0)
    fitted = ensembles.AdaBoostClassifier(n_estimators=3).fit(rows.select("x"), rows["kind"])
    ensembles.save(fitted, path := tmp_path / "fitted.stumpery")
    page.refusals.append("409")  # the plots that need training rows
    open_model(page, server, client.import_model(path, "front-library"), "overview")
    expect(page.get_by_text("fitted outside the service").first).to_be_visible()
    client.predict("front-library", rows)
    visit_tabs(
        page,
        Rounds="1 of 3",
        Predict="Why",
        Monitor="Drift is not measured",
        Evaluate="has no estimate",
    )
    drop(page, "Evaluate on a file", "later.csv", fraud(200, 1).write_csv())
    expect(page.get_by_text("Measured on 200 rows")).to_be_visible()
