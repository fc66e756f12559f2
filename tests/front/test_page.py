"""The page and Swagger UI in real Chromium. The `page` fixture watches for faults."""

import json
import re
import shlex

import polars as pl
from playwright.sync_api import expect

from tests.front.helpers import (
    CHURN,
    MARKUP_COLUMN,
    MARKUP_LABELS,
    MARKUP_TARGET,
    NEW_CUSTOMERS,
    ROW,
    markup_table,
)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def open_tab(page, name):
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator(".tabs [aria-current]")).to_have_text(name)


def start_training(page, path, name, method="AdaBoost", params='{"n_estimators": 8}'):
    page.get_by_label("Drop a table here").set_input_files(path)
    page.get_by_label("Model name").fill(name)
    page.get_by_label("Method").select_option(label=method)
    page.get_by_text("More options").click()
    page.get_by_label("Parameters, as JSON").fill(params)


def test_from_upload_to_prediction(page, server, client):
    page.goto(server.url)
    start_training(page, CHURN, "front-page")
    expect(page.get_by_text("600 rows · 7 columns")).to_be_visible()
    expect(page.get_by_label("Use customer as")).to_have_value("")
    page.get_by_label("Use region as").select_option(label="leave out")
    button(page, "Train").click()
    expect(page.get_by_alt_text("The most important features")).to_be_visible()
    model = client.model("front-page")
    assert "region" not in [feature["name"] for feature in model["features"]]
    expect(page.locator(".figures")).to_contain_text(f"{model['metrics']['roc_auc']:.3f}")

    open_tab(page, "Rounds")
    page.get_by_role("slider").press("ArrowRight")
    expect(page.locator(".rule")).to_have_text(client.round("front-page", 2)["rule"])
    expect(page.get_by_alt_text("The boundary of round 2")).to_be_visible()

    open_tab(page, "Evaluate")
    page.get_by_label("Cost of a false alarm").fill("0")
    page.get_by_label("Cost of a miss").fill("1")
    button(page, "Promote to production").click()
    expect(page.get_by_role("status")).to_contain_text("version 1, with the threshold 0.05")

    open_tab(page, "Predict")
    page.get_by_label("plan").first.select_option("monthly")
    page.get_by_label("months").first.fill("4")
    button(page, "Predict").click()
    expect(page.locator(".answer")).to_have_text("yes")
    expect(page.locator(".code")).to_contain_text('"months":"4"')
    button(page, "Copy").click()
    copied = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    answer = server.api.post(copied[1], json=json.loads(copied[-1])).json()
    expect(page.locator(".bars").first).to_contain_text(f"{answer['probabilities'][0][1]:.1%}")

    page.get_by_label("Column to copy across").select_option("customer")
    with page.expect_download() as download:
        page.get_by_label("Drop a file to score").set_input_files(NEW_CUSTOMERS)
    scored = pl.read_csv(download.value.path())
    expected = client.predict("front-page@production", NEW_CUSTOMERS)["predictions"]
    assert (scored["customer"][0], scored["prediction"].to_list()) == ("C0601", expected)


def test_versions_are_compared_promoted_and_rolled_back_by_keyboard(page, server, client):
    for rounds in (1, 20):
        options = {"algorithm": "adaboost", "params": {"n_estimators": rounds}}
        client.train(CHURN, "churned", name="front-versions", **options)
    page.goto(f"{server.url}/#/models")
    page.get_by_role("link", name="front-versions@2").press("Enter")
    page.get_by_role("link", name="Versions", exact=True).press("Enter")
    expect(page.get_by_role("link", name="Versions", exact=True)).to_be_focused()
    expect(page.get_by_role("row", name="v2").locator(".best")).to_have_count(3)
    for version in (2, 1):
        button(page, f"Promote version {version}").press("Enter")
        expect(page.get_by_role("status")).to_contain_text(f"is now version {version}")
        assert client.model("front-versions@production")["version"] == version
    with page.expect_download() as download:
        button(page, "Export version 1").press("Enter")
    assert client.import_model(download.value.path(), "front-exported")["status"] == "ready"
    button(page, "Delete version 2").press("Enter")
    expect(page.get_by_role("heading", name="Models")).to_be_visible()
    assert [one["version"] for one in client.models("front-versions")] == [1]


def test_a_training_is_watched_and_cancelled(page, server, client, endless_table):
    page.goto(server.url)
    start_training(
        page, endless_table, "front-live", "Gradient boosting", '{"n_estimators": 100000}'
    )
    page.get_by_label("Validation").select_option(label="None")
    button(page, "Train").click()
    expect(page.locator("path.train_error")).to_be_attached()
    button(page, "Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("cancelled")
    assert client.model("front-live@1")["status"] == "cancelled"


def test_markup_stays_text_on_a_narrow_screen(page, server, tmp_path):
    def check(*texts):
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main :is(b, i, u, [onload])").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    markup_table().write_csv(path := tmp_path / "<b>.csv")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.url)
    start_training(page, path, "front-markup", params='{"max_depth": 2}')
    check("<b>.csv", MARKUP_COLUMN, *MARKUP_LABELS)
    button(page, "Train").click()
    check(f"Predicts {MARKUP_TARGET}", "Accuracy")
    for tab, texts in [
        ("Rounds", [f"{MARKUP_COLUMN} <="]),
        ("Evaluate", MARKUP_LABELS),
        ("Versions", ["Promote as"]),
        ("Predict", ["Why", *MARKUP_LABELS]),
    ]:
        open_tab(page, tab)
        check(*texts)
    copied = shlex.split(page.locator(".code").inner_text())
    assert MARKUP_COLUMN in json.loads(copied[-1])["rows"][0]


def test_a_refusal_opens_the_options_that_settle_it(page, server, tmp_path):
    (path := tmp_path / "table.csv").write_text("a,a\nx,y\n1,2\n3,4\n")
    page.goto(server.url)
    page.get_by_label("Drop a table here").set_input_files(path)
    expect(page.get_by_role("alert")).to_contain_text("header_row")
    assert "422" in page.faults.pop()
    page.get_by_label("header_row").fill("2")
    button(page, "Read again").click()
    expect(page.get_by_label("Target")).to_have_value("y")


def test_the_page_asks_for_a_key(page, locked):
    page.goto(f"{locked.url}/#/models")
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That key was not accepted.")
    assert "401" in page.faults.pop()
    page.get_by_label("API key").fill(locked.key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Models")).to_be_visible()
    page.get_by_role("link", name="Train", exact=True).click()
    start_training(page, CHURN, "locked")
    button(page, "Train").click()
    expect(page.get_by_alt_text("The most important features")).to_be_visible()
    open_tab(page, "Predict")
    expect(page.locator(".code")).to_contain_text("Bearer $STUMPERY_KEY")
    assert locked.key not in page.content()


def test_swagger_ui_from_upload_to_prediction(page, locked):
    def operation(name):
        block = page.locator(f".opblock[id$='-{name}']")
        block.locator(".opblock-summary-control").click()
        return block

    def execute(block):
        block.get_by_role("button", name="Execute").click()
        return json.loads(
            block.locator(".live-responses-table .highlight-code")
            .inner_text()
            .removeprefix("Download")
        )

    page.goto(f"{locked.url}/docs")
    page.locator(".auth-wrapper").get_by_role("button", name="Authorize").click()
    page.locator(".modal-ux input").fill(locked.key)
    page.locator(".modal-ux .authorize").click()
    page.locator(".modal-ux").get_by_role("button", name=re.compile("Close")).last.click()

    train = operation("train")
    train.get_by_label("Request content type").select_option("multipart/form-data")
    train.locator("input[type=file]").set_input_files(CHURN)
    train.locator("[data-property-name=target] input[type=text]").fill("churned")
    train.locator("[data-property-name=name] input[type=text]").fill("swagger")
    assert execute(train)["status"] == "ready"

    predict = operation("predict")
    predict.locator("textarea").fill(json.dumps({"model": "swagger", "rows": [ROW]}))
    assert execute(predict)["predictions"] == ["yes"]
