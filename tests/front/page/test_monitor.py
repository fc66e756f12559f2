"""After promotion: a shadow, a log, drift, late labels, and comparing two versions."""

import polars as pl
from playwright.sync_api import expect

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
from tests.servers import eventually
from tests.service.helpers import ok

NAME = "front-watched"


def payments(n_rows, seed):
    rows = fraud(n_rows, seed).with_row_index("id", seed * 10_000)
    return rows.with_columns(shop=pl.format("<b>{}", pl.col("id") % 3))


def figure(page, name):
    return page.locator(f".figures div:has(> dt:text-is('{name}')) > dd").first


def test_from_a_shadow_and_a_log_to_the_better_version(page, server, client):
    def score(rows):
        client.predict(f"{NAME}@production", rows.drop("kind"))

    rows = payments(2000, 0)
    live = client.train(rows, "kind", name=NAME, algorithm="linear", ignore=["id"])
    client.train(rows, "kind", name=NAME, algorithm="linear", ignore=["id", "x"])
    client.promote(NAME, 1, threshold=0.3)
    open_model(page, server, live, "monitor")
    expect(page.locator(".verdict")).to_contain_text("No traffic")

    page.get_by_role("link", name="Shadow and log").click()
    unfold(page, "Shadow and log")
    control(page, "Shadow").select_option(label="Version 2")
    control(page, "Id column of the log").fill("id")
    button(page, "Save").click()
    expect(page.get_by_text("serves version 1 at the")).to_have_text(
        f"{NAME}@production serves version 1 at the threshold 0.3. Version 2 is its shadow. "
        "It logs rows by id, for 30 days."
    )
    expect(button(page, "Delete version 2")).to_be_disabled()

    score(usual := payments(1000, 1))
    shadow = eventually(lambda: client.monitor(f"{NAME}@2")["shadow"], every=0.1)
    open_tab(page, "Monitor")
    expect(page.locator(".verdict")).to_have_text("No drift. None was found in 1,000 rows.")
    expect(figure(page, "Same answer as live")).to_have_text(f"{shadow['agreement']:.1%}")

    # The features are as they were, so only the labels can tell.
    wrong = usual.select("id", kind=pl.lit("fraud"))
    drop(page, "Drop labels here", "wrong.csv", wrong.write_csv() + "7,fraud\n")
    expect(page.get_by_text("1,000 of the 1,001 rows of wrong.csv matched")).to_be_visible()
    expect(page.locator(".verdict").first).to_contain_text("Worse than in validation")
    drop(page, "Drop labels here", "right.csv", usual.select("id", "kind").write_csv())
    expect(page.get_by_text("right.csv matched")).to_be_visible()
    realised = client.monitor(f"{NAME}@1")["realised"]
    expect(figure(page, "Accuracy on labels")).to_have_text(f"{realised['accuracy']:.1%}")
    expect(page.locator(".verdict")).to_have_count(1)
    button(page, "Store the labelled rows").click()
    expect(page.get_by_text("Stored 1,000 rows")).to_be_visible()

    score(payments(1000, 2).with_columns(shop=pl.lit("new")))
    page.get_by_label("Show over time").select_option("shop")
    expect(page.locator(".verdict.error")).to_contain_text("Across 2,000 rows, it shows in shop")
    first = page.get_by_label("Drift by feature").locator("tbody tr").first
    expect(first).to_contain_text("shopdrifted")
    expect(first.locator("[data-label='Unseen levels']")).to_have_text("50.0%")
    expect(page.get_by_label("shop over time").locator("path")).to_have_count(3)
    expect(page.get_by_label("Rows over time").locator("path.drifted")).to_be_attached()
    assert_fits_a_phone(page)

    open_tab(page, "Versions")
    stored = ok(server.api.get("/datasets"))["datasets"]
    [log] = [one["id"] for one in stored if one["filename"] == f"{NAME}@production.jsonl"]
    control(page, "Or a stored table").select_option(log)
    expect(page.get_by_text(f"{NAME}@production is better on")).to_be_visible()
    drop(page, "Compare on a file", "few.csv", payments(5, 3).write_csv())
    expect(page.get_by_text("The two cannot be told apart on")).to_be_visible()
    assert_fits_a_phone(page)

    button(page, f"Roll back {NAME}@production").click()
    expect(button(page, "Delete version 2")).to_be_enabled()


def test_saving_a_log_leaves_the_alias_where_another_has_just_put_it(page, server, client):
    for _ in range(2):
        model = client.train(
            fraud(200, 0), "kind", name="front-moved", algorithm="tree", validation=0
        )
    client.promote("front-moved", 1)
    open_model(page, server, model, "versions")
    unfold(page, "Shadow and log")
    control(page, "Id column of the log").fill("id")
    control(page, "Days to keep a row").fill("2")
    client.promote("front-moved", 2, threshold=0.2)
    button(page, "Save").click()
    expect(
        page.get_by_text("version 2 at the threshold 0.2. It logs rows by id, for 2 days")
    ).to_be_visible()
