"""The Train form trains what it shows, and a training is followed to its end."""

from playwright.sync_api import expect

from tests.front.helpers import CHURN
from tests.front.page.steps import (
    button,
    control,
    drop,
    fill_training,
    open_model,
    open_tab,
    replace_slow_request,
    train,
    unfold,
)
from tests.service.helpers import ok

ZONE = "Drop a table here"


def orders(separator=";"):
    """Its dates and its prices each read in two ways."""
    rows = [
        (
            f"0{at % 9 + 1}/0{at % 7 + 1}/2024",
            f"{at % 8 + 1},{at + 101}",
            at % 5,
            "ab"[at % 3 > 0],
            at % 4,
        )
        for at in range(60)
    ]
    lines = [("day", "price", "shop", "kind", "size"), *rows]
    return "\n".join(separator.join(map(str, line)) for line in lines)


def test_questions_are_asked_beside_their_columns_and_the_choices_stay(page, server, client):
    page.refusals.append("422")
    page.goto(server.url)
    drop(page, ZONE, "orders.csv", orders())
    control(page, "Target").select_option("kind")
    control(page, "Method").select_option(label="Bagging")
    control(page, "Model name").fill("front-orders")
    page.get_by_label("Use shop as").select_option("category")
    expect(button(page, "Train")).to_be_disabled()
    expect(page.get_by_text("First fix the column day")).to_be_visible()
    day, price = (page.get_by_role("row").filter(has_text=name) for name in ("day", "price"))
    expect(day).to_contain_text("Which comes first in the date 0")
    expect(price).to_contain_text("Which is the decimal mark in 1,101?")
    assert "date_order" not in page.locator("main").inner_text()

    button(day, "Day first").click()
    button(price, "Comma: 1.234,5").click()
    expect(price).to_contain_text("1.101 to 8.156")
    expect(control(page, "Task")).to_contain_text("Classification")
    expect(control(page, "Positive class")).to_have_value("a")
    control(page, "Positive class").select_option("b")
    names = ("day", "price", "shop", "size")
    shown = {name: page.get_by_label(f"Use {name} as").input_value() for name in names}
    train(page)

    model = client.model("front-orders")
    assert (model["target"], model["algorithm"], model["positive_class"]) == (
        "kind",
        "bagging",
        "b",
    )
    assert {one["name"]: one["type"] for one in model["features"]} == shown
    assert shown == {"day": "date", "price": "number", "shop": "category", "size": "number"}
    expect(page.locator(".pairs")).to_have_text("TargetkindDatedayNumberprice, sizeCategoryshop")
    expect(page.get_by_text("Classification, 2 classes · the positive class is b")).to_be_visible()


def test_an_option_applies_although_train_is_pressed_at_once(page, server, client):
    page.goto(server.url)
    drop(
        page,
        ZONE,
        "prices.csv",
        "x,price\n" + "".join(f"{at % 7},1.{at + 101}\n" for at in range(60)),
    )
    control(page, "Model name").fill("front-prices")
    control(page, "Method").select_option(label="AdaBoost")
    unfold(page, "Reading options")
    replace_slow_request(
        page,
        "**/datasets",
        lambda: control(page, "Decimal mark").select_option(","),
        lambda: train(page),
    )
    assert client.predict("front-prices", [{"x": 1}])["predictions"][0] > 1000


def test_the_last_file_wins_and_a_dropped_file_is_not_kept_for_good(page, server):
    page.goto(server.url)
    replace_slow_request(
        page,
        "**/datasets",
        lambda: drop(page, ZONE, "large.csv", orders()),
        lambda: drop(page, ZONE, "front-dropped.csv", "u,v\n" + "1,2\n3,5\n" * 9),
    )
    expect(control(page, "Target")).to_have_value("v")
    page.get_by_role("link", name="Datasets").click()
    row = page.get_by_role("row").filter(has_text="front-dropped.csv")
    expect(row).to_contain_text("No model; to be deleted")
    button(page, "Delete front-dropped.csv").click()
    expect(row).to_have_count(0)
    stored = ok(server.api.get("/datasets"))["datasets"]
    assert "front-dropped.csv" not in [one["filename"] for one in stored]


def test_a_refusal_opens_the_options_that_resolve_it(page, server):
    page.refusals.append("422")
    page.goto(server.url)
    drop(page, ZONE, "table.csv", "a,a\nx,y\n1,2\n3,4\n")
    expect(page.get_by_role("alert")).to_contain_text("“Header row”")
    control(page, "Header row").fill("2")
    expect(control(page, "Target")).to_have_value("y")


def test_parameters_and_members_come_from_the_schema(page, server, client):
    page.goto(server.url)
    page.get_by_label(ZONE).set_input_files(CHURN)
    control(page, "Model name").fill("front-members")
    control(page, "Method").select_option(label="Voting")
    unfold(page, "Parameters")
    control(page, "estimators").select_option(label="Tree")
    unfold(page, "Its parameters")
    control(page, "max_features").fill("1.0")
    control(page, "criterion").select_option("entropy")
    control(page, "estimators").select_option(label="Naive Bayes")
    control(page, "weights").fill("2, 1")
    control(page, "class_weight").first.select_option("by class")
    control(page, "Weight of yes").fill("3")
    train(page)
    # After a reload, the form is filled from the stored recipe.
    page.reload()
    button(page, "Train again").click()
    train(page)
    for version in (1, 2):
        params = client.model(f"front-members@{version}")["params"]
        tree, other = params["estimators"]
        assert (params["weights"], params["class_weight"]) == ([2, 1], {"yes": 3})
        assert (repr(tree["params"]["max_features"]), tree["params"]["criterion"]) == (
            "1.0",
            "entropy",
        )
        assert other["algorithm"] == "naive_bayes"


def test_polling_outlasts_a_failure_and_a_cancel_leads_back_to_the_form(
    page, server, client, endless_table
):
    page.refusals.append("ERR_FAILED")
    page.goto(server.url)
    fill_training(page, endless_table, "front-live", "Gradient boosting", n_estimators=20_000)
    unfold(page, "More options")
    control(page, "Validation").select_option(label="None")
    button(page, "Train").click()
    expect(page.locator("path.train_error")).to_be_attached()
    page.route("**/models/*", lambda route: route.abort())
    expect(page.get_by_text("Trying again")).to_be_visible()
    page.unroute("**/models/*")
    button(page, "Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("cancelled")
    assert client.model("front-live@1")["status"] == "cancelled"

    for go_back in (button(page, "Train again").click, page.go_back):
        go_back()
        expect(control(page, "Model name")).to_have_value("front-live")
        expect(page.get_by_text("Parameters: n_estimators")).to_be_visible()
        expect(page.get_by_text("More options: Validation")).to_be_visible()
        page.get_by_role("link", name="Models").click()
        expect(page.get_by_role("link", name="front-live@1")).to_be_visible()
    client.delete("front-live@1")
    expect(page.get_by_role("link", name="front-live@1")).to_have_count(0)


def test_default_names_keep_files_apart(page, server):
    page.goto(server.url)
    files = ["Umsätze.csv", "Umsatze.csv", "売上.csv", "顧客.csv", "a.2024.csv.gz", "a.2025.csv"]
    script = "async (files) => files.map((await import('./static/format.js')).modelName)"
    names = page.evaluate(script, files)
    assert len(set(names)) == len(files)
    assert names[0].startswith("Umsatze-")
    assert names[4] == "a.2024"
    for name in names:
        ok(server.api.get("/models", params={"name": name}))


def test_messages_give_only_advice_that_the_page_can_follow(page, server):
    page.goto(server.url)
    expect(page.get_by_label(ZONE)).to_be_attached()
    reworded = {
        "x is odd; mend it, or name it in `ignore`.": "x is odd; mend it, or leave it out.",
        "It is odd; set `skip_rows`, or set `since`.": "It is odd; set “First rows to skip”.",
        "There is no alias 'a; `b`'; see GET /aliases.": "There is no alias 'a; `b`'.",
    }
    script = "async (texts) => texts.map((await import('./static/messages.js')).inOwnWords)"
    assert page.evaluate(script, list(reworded)) == list(reworded.values())


def test_a_text_column_and_added_features(page, server, client):
    words = ["fine thanks", "broken again", "late parcel", "fine really"]
    rows = "".join(f"{at % 7},{at % 5},{words[at % 4]},{at % 2}\n" for at in range(80))
    page.goto(server.url)
    drop(page, ZONE, "front-notes.csv", f"a,b,note,refund\n{rows}")
    page.get_by_label("Use note as").select_option(label="Text")
    unfold(page, "Parameters")
    control(page, "n_estimators").fill("5")
    control(page, "splitter").select_option("extra")
    control(page, "target_statistics").select_option("false")
    control(page, "derived_features").fill("0 + 1, 0 * 1")
    train(page)
    params = client.model("front-notes")["params"]
    assert (params["splitter"], params["target_statistics"]) == ("extra", False)
    assert params["derived_features"] == ["0 + 1", "0 * 1"]
    expect(page.locator(".pairs")).to_contain_text("Textnote")
    with page.expect_response("**/plots/dependence?feature=note") as answer:
        control(page, "Feature").select_option("note")
    assert answer.value.ok
    open_tab(page, "Predict")
    control(page, "note").fill("it is broken again")
    expect(page.locator(".reasons li").first).to_have_text("note is it is broken again")
    open_tab(page, "Versions")
    expect(button(page, "ONNX version 1")).to_be_disabled()


def test_a_loss_for_counts_decides_the_task_and_offers_its_options(page, server, client):
    rows = "".join(f"{at % 7},{at % 4 + 1},{at % 3}\n" for at in range(90))
    page.goto(server.url)
    drop(page, ZONE, "front-claims.csv", f"age,years,claims\n{rows}")
    expect(control(page, "Task")).to_contain_text("Classification")
    unfold(page, "Parameters")
    expect(control(page, "n_estimators")).to_have_attribute("placeholder", "100")
    control(page, "n_estimators").fill("5")
    control(page, "loss").select_option("poisson")
    expect(control(page, "Task")).to_contain_text("Regression")
    unfold(page, "More options")
    control(page, "Exposure").select_option("years")
    unfold(page, "Monotone columns")
    control(page, "age").select_option(label="Never rises")
    train(page)
    expect(page.locator(".pairs")).to_have_text(
        "TargetclaimsNumberageExposureyearsMonotone columnsage (never rises)"
    )
    deviance = client.model("front-claims")["metrics"]["deviance"]
    expect(page.locator(".figures")).to_contain_text(f"Deviance{deviance:.4g}")
    open_tab(page, "Predict")
    expect(page.locator(".explanation")).to_contain_text("added to the logarithm of the prediction")


def test_train_again_keeps_a_group_that_is_also_a_feature(page, server, client):
    recipe = {"group": "region", "column_types": {"region": "category"}, "algorithm": "tree"}
    first = client.train(CHURN, "churned", name="front-grouped", **recipe)
    open_model(page, server, first, "overview")
    button(page, "Train again").click()
    train(page)
    assert client.wait("front-grouped@2")["features"] == first["features"]
