"""A browser, and a server that got its key as a container's does."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from stumpery import Client
from tests.front.helpers import CHURN, entry_point
from tests.servers import Server
from tests.service.helpers import as_csv, endless_rows

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture(scope="session")
def stumps(client):
    params = {"n_estimators": 12}
    return client.train(CHURN, "churned", name="front-stumps", algorithm="adaboost", params=params)


@pytest.fixture(scope="session")
def endless_table(tmp_path_factory):
    (path := tmp_path_factory.mktemp("tables") / "endless.csv").write_bytes(as_csv(endless_rows()))
    return path


@pytest.fixture(scope="package")
def locked(tmp_path_factory):
    """`key` is the one that the entry point made."""
    data_dir = tmp_path_factory.mktemp("container") / "data"
    data_dir.mkdir()
    running = Server(data_dir, prefix=entry_point(data_dir)).start()
    running.key = (data_dir / "api-key").read_text().strip()
    yield running
    running.stop()


@pytest.fixture(scope="module")
def browser():
    if not (path := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """Fails its test on an outside request, an alert or a console error left in `faults`."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)
    page = context.new_page()
    page.faults = faults = []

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
    assert faults == []
