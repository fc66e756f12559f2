"""One browser for all the tests of the page."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
# Routing every request through Python would do the same, but slow each of them down.
ARGUMENTS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="package")
def context():
    """Each test gets a tab, with its own session storage. A window would cost a second more."""
    if not (path := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=ARGUMENTS)
        shared = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
        shared.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        shared.new_page()  # which keeps the window open
        yield shared


@pytest.fixture
def page(context):
    """Fails its test on an outside request, an alert, a console error or an exception.

    The browser also logs each refused request. Those that a test expects go in `page.refusals`.
    """
    page = context.new_page()
    page.refusals, faults = [], []

    def check_address(request):
        if not request.url.startswith(("http://127.0.0.1:", "blob:", "data:")):
            faults.append(request.url)

    def answer(dialog):
        if dialog.type == "alert":
            faults.append(dialog.message)
        dialog.accept()

    page.on("request", check_address)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", answer)
    yield page
    page.close()
    assert [one for one in faults if not any(text in one for text in page.refusals)] == []
