"""A trained model's tabs show, and promote, what the user chose."""

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.front.helpers import CHURN, fraud
from tests.front.page.steps import (
    button,
    control,
    drop,
    open_model,
    open_tab,
    replace_slow_request,
    unfold,
)
from tests.service.helpers import ok


def aliases(server, name):
    found = ok(server.api.get("/aliases"))["aliases"]
    return {
        one["alias"]: (one["version"], one["threshold"]) for one in found if one["name"] == name
    }


def test_costs_find_the_cheapest_threshold_and_a_file_is_evaluated_at_the_live_one(
    page, server, client
):
    model = client.train(fraud(3000, 0), "kind", name="front-fraud", algorithm="linear")
    open_model(page, server, model, "evaluate")
    expect(page.get_by_text("Predicted honest, but it was fraud")).to_be_visible()
    control(page, "Cost of a false alarm").fill("1")
    control(page, "Cost of a miss").fill("100")
    button(page, "Promote to production").click()
    expect(button(page, "This threshold is live")).to_be_visible()
    _, live = aliases(server, "front-fraud")["production"]
    stored = client.diagnostics(model["id"])["evaluation"]
    point = min(
        stored["frontier"], key=lambda one: one["false_positives"] + 100 * one["false_negatives"]
    )
    assert live == point["threshold"] < 0.05
    expect(page.locator(".figures")).to_contain_text(f"{point['accuracy']:.1%}")
    expect(page.locator(".cell strong").first).to_have_text(f"{point['true_positives']:,.0f}")

    # Accuracy's interval was for the threshold 0.5.
    expect(page.locator(".figures .hint")).to_have_count(2)

    later = fraud(900, 1)
    replace_slow_request(
        page,
        "**/evaluate",
        lambda: drop(page, "Evaluate on a file", "large.csv", fraud(50, 2).write_csv()),
        lambda: drop(page, "Evaluate on a file", "later.csv", later.write_csv()),
    )
    costs = {"false_positive": 1, "false_negative": 100}
    report = client.evaluate("front-fraud@production", later, costs=costs)
    accuracy, (low, high) = report["metrics"]["accuracy"], report["metric_intervals"]["accuracy"]
    expect(page.locator(".figures")).to_contain_text(f"{accuracy:.1%}{low:.1%} to {high:.1%}")
    expect(page.locator(".cell strong")).to_have_text(
        [f"{n:.0f}" for n in np.ravel(report["confusion"])]
    )
    expect(page.get_by_text(f"fraud: AUC {report['metrics']['roc_auc']:.3f}")).to_be_visible()
    cheapest = page.get_by_role("row").filter(has_text="Cheapest")
    expect(cheapest.locator("[data-label=Cost]")).to_have_text(
        f"{report['best_threshold']['cost']:,.0f}"
    )

    button(page, "This threshold is live").click(force=True)
    button(page, "Use Cheapest").click()
    assert aliases(server, "front-fraud")["production"] == (1, live)
    page.get_by_role("button", name="Replace the threshold").click()
    expect(button(page, "This threshold is live")).to_be_visible()
    assert aliases(server, "front-fraud")["production"] == (
        1,
        report["best_threshold"]["threshold"],
    )
    client.promote("front-fraud", 1, "staging", threshold=0.7)
    control(page, "Alias").fill("staging")
    expect(control(page, "Threshold")).to_have_value("0.7")


def test_the_answer_is_for_the_last_row(page, server, client, stumps):
    open_model(page, server, stumps, "predict")
    expect(page.locator(".answer")).to_be_visible()

    def first():
        control(page, "months").fill("1")
        expect(page.locator(".answer")).to_have_count(0)

    replace_slow_request(page, "**/explain", first, lambda: control(page, "months").fill("60"))
    row = pl.read_csv(CHURN).row(0, named=True) | {"months": 60}
    [shares] = client.predict(stumps["id"], [row])["probabilities"]
    expect(page.locator(".bars").first).to_contain_text(f"{shares[1]:.1%}")


@pytest.fixture
def versions(client, request):
    """Three versions of a name of the test's own. The last needs a column more."""
    name = f"front-{request.node.name[5:25]}"
    for rounds, ignore in [(1, ["region"]), (20, ["region"]), (2, [])]:
        options = {"algorithm": "adaboost", "params": {"n_estimators": rounds}, "ignore": ignore}
        last = client.train(CHURN, "churned", name=name, **options)
    return last


def test_aliases_keep_their_own_thresholds(page, server, client, versions):
    name, done = versions["name"], page.locator(".done")
    client.promote(name, 1, threshold=0.3)
    client.promote(name, 1, "staging", threshold=0.7)
    open_model(page, server, versions, "versions")
    control(page, "Alias").fill("staging")
    # The second click of a double click may land on another row's button.
    button(page, "Promote version 2").dblclick(delay=100)
    expect(done).to_contain_text("staging is now version 2, with no threshold; before, it had 0.7")
    button(page, "Promote version 1").dispatch_event("click", {"detail": 2})
    expect(page.get_by_text("staging serves version 2.")).to_be_visible()
    assert aliases(server, name) == {"production": (1, 0.3), "staging": (2, None)}

    button(page, f"Roll back {name}@staging").dblclick(delay=50)
    expect(page.get_by_text("staging serves version 1 at the threshold 0.7")).to_be_visible()
    page.locator(".member", has_text="staging").get_by_text("History").click()
    expect(page.get_by_label("History of").locator("[data-label=Version]")).to_have_text(
        list("121")
    )

    page.refusals.append("409")
    button(page, "Promote version 3").click()
    expect(page.get_by_role("alert")).to_contain_text("it also needs 'region'")
    button(page, "Promote anyway").click()
    expect(page.get_by_text("staging serves version 3.")).to_be_visible()
    button(page, f"Remove {name}@staging").click()
    expect(page.get_by_text("staging was removed")).to_be_visible()
    assert aliases(server, name) == {"production": (1, 0.3)}


def test_keyboard_alone_promotes_exports_imports_and_deletes(page, server, client, versions):
    name = versions["name"]
    page.goto(f"{server.url}/#/models")
    page.get_by_role("link", name=f"{name}@3").press("Enter")
    page.get_by_role("link", name="Versions", exact=True).press("Enter")
    expect(page.get_by_role("link", name="Versions", exact=True)).to_be_focused()
    expect(page.get_by_role("row", name="v2").locator(".best")).to_have_count(3)
    for version in (2, 1):
        button(page, f"Promote version {version}").press("Enter")
        expect(page.get_by_role("row", name=f"v{version}")).to_contain_text("production")
        # Refreshed rows must not take the focus, or the next key goes to another element.
        expect(button(page, f"Promote version {version}")).to_be_focused()
    with page.expect_download() as download:
        button(page, "Export version 1").press("Enter")
    button(page, "Delete version 3").press("Enter")
    expect(page.get_by_role("heading", name="Models")).to_be_visible()
    assert [one["version"] for one in client.models(name)] == [2, 1]

    unfold(page, "Import a model")
    control(page, "Model name").fill("front-imported")
    page.get_by_label("Drop a model here").set_input_files(download.value.path())
    button(page, "Import").press("Enter")
    expect(page.get_by_role("heading", name="front-imported@1")).to_be_visible()


def test_each_scale_of_the_rounds_has_a_readable_chart(page, server, client, stumps):
    open_model(page, server, stumps, "rounds")
    expect(page.locator("path.error_bound")).to_be_attached()
    assert page.locator("path.error_bound").get_attribute("d").count("L") == 11

    x = np.random.default_rng(0).uniform(size=200)
    prices = pl.DataFrame({"x": x, "price": 4e7 * x})
    options = {"algorithm": "adaboost", "params": {"n_estimators": 5, "max_depth": 1}}
    open_model(
        page, server, client.train(prices, "price", name="front-millions", **options), "rounds"
    )
    expect(page.get_by_label("RMSE by round")).to_contain_text("4M")
    expect(page.get_by_label("RMSE by round").locator("path.error")).to_have_count(0)
    expect(page.get_by_label("Weighted error by round")).to_contain_text("%")


def test_rounds_of_a_stack_and_of_each_class_are_drawn(page, server, client):
    members = [{"algorithm": "tree"}, {"algorithm": "naive_bayes"}]
    options = {"algorithm": "stacking", "params": {"estimators": members}, "validation": 0}
    open_model(
        page, server, client.train(CHURN, "churned", name="front-stack", **options), "rounds"
    )
    control(page, "Show").select_option("tree")
    expect(page.get_by_alt_text("The tree of round 1")).to_be_visible()
    page.get_by_role("slider").press("End")
    expect(page.get_by_alt_text("The boundary of round 2")).to_be_visible()

    options = {"params": {"n_estimators": 2}, "validation": 0}
    open_model(
        page, server, client.train(CHURN, "region", name="front-classes", **options), "rounds"
    )
    expect(page.get_by_role("heading", name="front-classes@1")).to_be_visible()
    control(page, "Show").select_option("tree")
    with page.expect_response("**/plots/tree?round=1&label=west") as answer:
        control(page, "Class").select_option("west")
    assert "for the class west" in server.api.get(answer.value.url).text
    open_tab(page, "Evaluate")
    expect(control(page, "Class against the rest").locator("option")).to_have_count(4)


def test_a_coverage_that_is_refused_leaves_the_answer(page, server, client):
    x = np.random.default_rng(0).uniform(size=40)
    prices = pl.DataFrame({"x": x.round(2), "price": (10 + 80 * x).round()})
    model = client.train(prices, "price", name="front-few", algorithm="tree")
    page.refusals.append("422")
    open_model(page, server, model, "predict")
    control(page, "x").fill("0.1")
    [(low, high)] = client.predict("front-few", [{"x": 0.1}], coverage=0.9)["intervals"]
    expect(page.locator(".covering")).to_have_text(f"90% interval: {low:.4g} to {high:.4g}")
    expect(page.get_by_text("The strongest reasons for a lower value")).to_be_visible()
    control(page, "Coverage").select_option(label="99%")
    expect(page.get_by_text("too few rows for a “Coverage” of 0.99")).to_be_visible()
    expect(page.locator(".answer")).to_be_visible()
    expect(page.locator(".code")).not_to_contain_text("coverage")
