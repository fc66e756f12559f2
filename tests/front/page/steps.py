"""What a user does on the page."""

from playwright.sync_api import expect


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def control(page, label):
    """The input or list under a label."""
    return page.locator(f"label:has(> span:text-is('{label}')) > :is(input, select)")


def open_tab(page, name):
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator(".tabs [aria-current]")).to_have_text(name)


def open_model(page, server, model, tab):
    page.goto(f"{server.url}/#/models/{model['id']}/{tab}")


def unfold(page, title):
    page.locator("summary", has_text=title).first.click()


def drop(page, zone, name, text):
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label(zone).set_input_files(file)


def assert_fits_a_phone(page):
    """It leaves the window at a phone's size."""
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    lists = page.locator(".scroll:has(.list)")
    assert lists.evaluate_all("all => all.every(one => one.scrollWidth <= one.clientWidth)")


def fill_training(page, path, name, method="AdaBoost", **params):
    page.get_by_label("Drop a table here").set_input_files(path)
    control(page, "Model name").fill(name)
    control(page, "Method").select_option(label=method)
    unfold(page, "Parameters")
    for param, value in ({"n_estimators": 8} | params).items():
        control(page, param).fill(str(value))


def train(page):
    button(page, "Train").click()
    expect(page.locator(".tabs")).to_be_visible()


def replace_slow_request(page, pattern, first, second):
    """`first` starts a request that gets no answer. It must be cancelled by `second`."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)
    with page.expect_request(pattern) as slow:
        first()
    with page.expect_event("requestfailed", lambda request: request == slow.value):
        second()
    held[0].abort()
