"""One browser for all the tests of the page."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="package")
def browser():
    if not (path := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """Fails its test on an outside request, an alert, a console error or an exception.

    The browser also logs each refused request. Those that a test expects go in `page.refusals`.
    """
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)
    page = context.new_page()
    page.refusals, faults = [], []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    def answer(dialog):
        if dialog.type == "alert":
            faults.append(dialog.message)
        dialog.accept()

    context.route(lambda url: not url.startswith(("http://127.0.0.1:", "blob:")), refuse)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", answer)
    yield page
    context.close()
    assert [one for one in faults if not any(text in one for text in page.refusals)] == []
