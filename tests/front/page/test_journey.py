"""The page from end to end: on a desktop, on a phone and with keys."""

import json
import shlex

import polars as pl
from playwright.sync_api import expect

from tests.front.helpers import (
    CHURN,
    MARKUP_COLUMN,
    MARKUP_LABELS,
    MARKUP_TARGET,
    NEW_CUSTOMERS,
    READ_KEY,
    markup_table,
)
from tests.front.page.steps import (
    assert_fits_a_phone,
    button,
    control,
    fill_training,
    open_tab,
    train,
)


def test_from_upload_to_prediction(page, server, client):
    page.goto(server.url)
    fill_training(page, CHURN, "front-page")
    expect(page.get_by_text("600 rows · 7 columns")).to_be_visible()
    expect(page.get_by_label("Use customer as")).to_have_value("leave_out")
    page.get_by_label("Use region as").select_option(label="Leave out")
    train(page)
    expect(page.get_by_alt_text("The most important features")).to_be_visible()
    model = client.model("front-page")
    assert "region" not in [feature["name"] for feature in model["features"]]
    auc, (low, high) = model["metrics"]["roc_auc"], model["metric_intervals"]["roc_auc"]
    expect(page.locator(".figures")).to_contain_text(f"{auc:.3f}{low:.3f} to {high:.3f}")

    open_tab(page, "Rounds")
    expect(page.get_by_role("slider")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".rule")).to_have_text(client.round("front-page", 2)["rule"])
    expect(page.get_by_alt_text("The boundary of round 2")).to_be_visible()

    open_tab(page, "Evaluate")
    control(page, "Threshold").fill("0.05")
    button(page, "Promote to production").click()
    expect(page.locator(".done")).to_contain_text("version 1, with the threshold 0.05")

    open_tab(page, "Predict")
    control(page, "plan").select_option("monthly")
    control(page, "months").fill("4")
    expect(page.locator(".code")).to_contain_text('"months":"4"')
    expect(page.locator(".answer")).to_have_text("yes")
    expect(page.locator(".rule")).to_contain_text(
        "front-page@production answers yes from a probability of 5% up"
    )
    shown = page.locator(".covering").inner_text(), page.locator(".reasons li").all_inner_texts()
    button(page, "Copy").click()
    copied = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    answer = server.api.post(copied[1], json=json.loads(copied[-1])).json()
    expect(page.locator(".bars").first).to_contain_text(f"{answer['probabilities'][0][1]:.1%}")
    [reasons] = server.api.post("/explain", json=json.loads(copied[-1]) | {"top": 3}).json()[
        "reasons"
    ]
    assert shown == (
        f"90% set: {' or '.join(answer['sets'][0])}",
        [f"{one['feature']} is {one['value']}" for one in reasons if one["contribution"] > 0],
    )

    # The id column has a name that training never saw.
    rows = pl.read_csv(NEW_CUSTOMERS).rename({"customer": "ticket"}).write_csv()
    file = {"name": "new.csv", "mimeType": "text/csv", "buffer": rows.encode()}
    page.get_by_label("Drop a file to score").set_input_files(file)
    expect(page.get_by_role("checkbox", name="ticket")).to_be_checked()
    with page.expect_download() as download:
        button(page, "Score and download").click()
    scored = pl.read_csv(download.value.path())
    expected = client.predict("front-page@production", NEW_CUSTOMERS)["predictions"]
    assert (scored["ticket"][0], scored["prediction"].to_list()) == ("C0601", expected)
    assert "set" in scored.columns


def test_markup_stays_text_and_tables_fit_on_a_phone(page, server, tmp_path):
    def check(*texts):
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main :is(b, i, u, [onload])").count() == 0
        assert_fits_a_phone(page)

    markup_table().write_csv(path := tmp_path / "<b>.csv")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.url)
    fill_training(page, path, "front-markup", max_depth=2)
    check("<b>.csv", MARKUP_COLUMN, *MARKUP_LABELS)
    train(page)
    check(f"Predicts {MARKUP_TARGET}", "Accuracy")
    for tab, texts in [
        ("Rounds", [f"{MARKUP_COLUMN} <="]),
        ("Evaluate", MARKUP_LABELS),
        ("Versions", ["Promote"]),
        ("Predict", ["Why", *MARKUP_LABELS]),
    ]:
        open_tab(page, tab)
        check(*texts)
    copied = shlex.split(page.locator(".code").inner_text())
    assert MARKUP_COLUMN in json.loads(copied[-1])["rows"][0]
    for section, text in [("Models", MARKUP_TARGET), ("Datasets", "<b>.csv")]:
        page.get_by_role("link", name=section, exact=True).click()
        check(text)


def test_keys_are_checked_at_once_and_a_read_key_gets_no_button_that_writes(page, locked):
    def sign_in(key):
        control(page, "API key").fill(key)
        page.keyboard.press("Enter")

    page.refusals.append("401")
    page.goto(locked.url)
    sign_in("wrong")
    expect(page.get_by_role("alert")).to_have_text("That key was not accepted.")
    sign_in(locked.key)
    fill_training(page, CHURN, "locked")
    train(page)
    open_tab(page, "Predict")
    expect(page.locator(".code")).to_contain_text("Bearer $STUMPERY_KEY")
    assert locked.key not in page.content()
    page.reload()
    button(page, "Sign out").click()

    sign_in(READ_KEY)
    page.get_by_label("Drop a file to score").set_input_files(NEW_CUSTOMERS)
    with page.expect_download():
        button(page, "Score and download").click()
    for link, text, buttons in [
        ("Evaluate", "Best F1", []),
        ("Versions", "v1", ["Export", "ONNX"]),
        ("Monitor", "Rows scored", []),
        ("Datasets", "churn.csv", []),
        ("Stumpery", "locked@1", []),
    ]:
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main button")).to_have_text(buttons)
    expect(page.locator("main")).not_to_contain_text("Import")
