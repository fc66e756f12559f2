"""Swagger UI in a real browser.

It takes a second to open an operation, so most examples are sent directly, in the order that it
shows. SWAGGER_ALL=1 pytest tests/front/page/test_swagger.py executes every one in the browser.
"""

import json
import os
import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.front.helpers import CHURN, ROW
from tests.service.test_openapi import example_body, run_example

# A picture, and those whose body Swagger UI makes up or could get wrong.
IN_THE_BROWSER = {"get_plot", "post_bias_variance", "roll_back_alias", "add_log_dataset"}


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
    # Swagger UI shows the button first, then the fields, and then the examples in those.
    expect(block.locator(".parameters-container")).to_be_attached()
    for field in block.locator("[data-param-in=path] :is(input, select), textarea").all():
        expect(field).not_to_have_value("")
    with block.page.expect_response(lambda answer: answer.request.resource_type == "fetch") as sent:
        block.locator("button.execute").dispatch_event("click")
    return sent.value


@pytest.fixture
def keyed_api(locked):
    headers = {"Authorization": f"Bearer {locked.key}"}
    with httpx.Client(base_url=locked.url, headers=headers, timeout=300, trust_env=False) as api:
        yield api


def test_every_example_runs_from_the_top(page, locked, keyed_api):
    open_swagger(page, locked)
    ran = []
    operations = {
        one["operationId"]: (path, method, one)
        for path, methods in locked.api.get("/openapi.json").json()["paths"].items()
        for method, one in methods.items()
    }
    for block in page.locator(".opblock").all():
        name = block.get_attribute("id").rpartition("-")[2]
        if name in ("import_model", "cancel_training"):  # the introduction says what they need
            continue
        ran.append(name)
        if name not in IN_THE_BROWSER and "SWAGGER_ALL" not in os.environ:
            *_, described = operations[name]
            assert example_body(described) or "requestBody" not in described, name
            answer = run_example(keyed_api, *operations[name])
            assert answer.is_success, (name, answer.text)
            continue
        answer = execute(unfold(block))
        assert answer.ok, (name, answer.text())
        if name == "get_plot":
            picture = block.locator(".live-responses-table img")
            expect(picture).not_to_have_js_property("naturalWidth", 0)
        unfold(block)  # closed again, as open operations slow Swagger UI down
    assert {"train", "delete_model", "delete_dataset", *IN_THE_BROWSER} <= set(ran)


def test_an_upload_takes_lists_of_names(page, locked, keyed_api):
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
    model = keyed_api.get("/models/swagger")
    assert model.json()["ignore"] == ["region", "support_calls"]

    predict = operation(page, "predict")
    predict.locator("textarea").fill(json.dumps({"model": "swagger", "rows": [ROW]}))
    execute(predict)
    expect(predict.locator(".live-responses-table")).to_contain_text('"yes"')
