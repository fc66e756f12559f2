"""Swagger UI in a real browser."""

import json
import re

from playwright.sync_api import expect

from tests.front.helpers import CHURN, ROW


def open_swagger(page, server):
    page.goto(f"{server.url}/docs")
    page.locator(".auth-wrapper").get_by_role("button", name="Authorize").click()
    page.locator(".modal-ux input").fill(server.key)
    page.locator(".modal-ux .authorize").click()
    page.locator(".modal-ux").get_by_role("button", name=re.compile("Close")).last.click()


def unfold(block):
    block.locator(".opblock-summary-control").dispatch_event("click")
    return block


def operation(page, name):
    return unfold(page.locator(f".opblock[id$='-{name}']"))


def execute(block):
    # Swagger UI fills in the examples just after it shows the button.
    expect(block.locator("button.execute")).to_be_attached()
    for field in block.locator("[data-param-in=path] :is(input, select)").all():
        expect(field).not_to_have_value("")
    with block.page.expect_response(lambda answer: answer.request.resource_type == "fetch") as sent:
        block.locator("button.execute").dispatch_event("click")
    return sent.value


def test_every_example_runs_from_the_top(page, locked):
    open_swagger(page, locked)
    ran = []
    for block in page.locator(".opblock").all():
        name = block.get_attribute("id").rpartition("-")[2]
        if name in ("import_model", "cancel_training"):  # the introduction says what they need
            continue
        answer = execute(unfold(block))
        assert answer.ok, (name, answer.text())
        if name == "get_plot":
            picture = block.locator(".live-responses-table img")
            expect(picture).not_to_have_js_property("naturalWidth", 0)
        ran.append(name)
        unfold(block)  # closed again, as open operations slow Swagger UI down
    assert {"train", "get_plot", "roll_back_alias", "add_log_dataset", "delete_model"} <= set(ran)
    assert "delete_dataset" in ran


def test_an_upload_takes_lists_of_names(page, locked):
    open_swagger(page, locked)
    train = operation(page, "train")
    train.get_by_label("Request content type").select_option("multipart/form-data")
    train.locator("input[type=file]").set_input_files(CHURN)
    train.locator("[data-property-name=target] input[type=text]").fill("churned")
    train.locator("[data-property-name=name] input[type=text]").fill("swagger")
    ignore = train.locator("[data-property-name=ignore]")
    for name in ("region", "support_calls"):
        ignore.get_by_role("button", name="Add string item").click()
        ignore.locator("input[type=text]").last.fill(name)
    ignore.locator("input[type=text]").last.blur()  # Swagger UI holds typed text back until then
    answer = execute(train)
    assert answer.status == 201
    model = locked.api.get("/models/swagger", headers={"Authorization": f"Bearer {locked.key}"})
    assert model.json()["ignore"] == ["region", "support_calls"]

    predict = operation(page, "predict")
    predict.locator("textarea").fill(json.dumps({"model": "swagger", "rows": [ROW]}))
    execute(predict)
    expect(predict.locator(".live-responses-table")).to_contain_text('"yes"')
