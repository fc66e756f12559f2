"""Swagger UI in a real browser."""

import json
import re

from tests.front.helpers import CHURN, ROW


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
