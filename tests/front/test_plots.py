from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib.image import imread

from app.web.plots.route import Kind
from tests.front.helpers import CHURN, MARKUP_COLUMN, MARKUP_LABELS, MARKUP_TARGET, markup_table

KINDS = get_args(Kind)
SVG = "{http://www.w3.org/2000/svg}"


def plot(api, model, kind, **query):
    return api.get(f"/models/{model['id']}/plots/{kind}", params=query)


def texts(response):
    assert response.status_code == 200, response.text
    assert response.headers["content-type"] == "image/svg+xml"
    return [one.text for one in ElementTree.fromstring(response.content).iter(f"{SVG}text")]


def pixels(response):
    assert response.headers["content-type"] == "image/png", response.text
    return imread(BytesIO(response.content))


def test_each_plot_shows_what_the_api_reports(api, client, stumps):
    found = client.diagnostics(stumps["id"])
    best, first = next(iter(found["permutation_importances"])), client.round(stumps["id"], 1)
    expected = {
        "rounds": ["Error bound", "Vote (alpha)", "Validation error"],
        "boundary": [client.round(stumps["id"], 12)["rule"], best],
        "tree": [first["tree"]["nodes"][0]["condition"]],
        "importance": list(found["permutation_importances"]),
        "margins": [f"Wrong: {found['margins']['share_negative']:.1%}"],
        "confusion": [f"{count:.0f}" for row in found["evaluation"]["confusion"] for count in row],
        "roc": [f"yes: AUC {stumps['metrics']['roc_auc']:.3f}"],
        "calibration": ["Predicted probability of yes"],
        "dependence": [f"Dependence on {best}"],
    }
    for kind in KINDS:
        assert set(expected[kind]) <= set(texts(plot(api, stumps, kind))), kind


def test_plots_drawn_at_once_equal_one_drawn_alone(api, stumps):
    alone = api.get(f"/models/{stumps['id']}/plots/roc", headers={"Accept": "image/png"})
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda _: plot(api, stumps, "roc", format="png"), range(3)))
    assert all(np.array_equal(pixels(one), pixels(alone)) for one in together)


def test_the_boundary_follows_the_split_and_sizes_points_by_weight(api, client):
    labels = ["up"] * 3 + ["down"] * 5 + ["up"] * 2
    rows = [{"x": (index + 1) / 10, "y": label} for index, label in enumerate(labels)]
    model = client.train(rows, "y", algorithm="adaboost", params={"n_estimators": 2}, validation=0)
    image = pixels(plot(api, model, "boundary", round=1, format="png"))
    height, width, _ = image.shape
    warmth = np.median((image[..., 0] - image[..., 2])[height // 4 : height // 2], axis=0)
    assert warmth[int(0.13 * width)] > 0 > warmth[int(0.4 * width)]  # orange "up", blue "down"

    def point_widths(n):
        root = ElementTree.fromstring(plot(api, model, "boundary", round=n).content)
        points = root.find(f".//{SVG}g[@id='PathCollection_1']").iter(f"{SVG}path")
        across = (
            [float(word) for word in one.get("d").split() if not word.isalpha()] for one in points
        )
        return np.array([np.ptp(one[::2]) for one in across])

    areas, weights = point_widths(2) ** 2, np.array(client.round(model["id"], 2)["weights"])
    assert np.sort(areas / areas.sum()) == pytest.approx(np.sort(weights), rel=1e-3)


@pytest.mark.parametrize("kind", ["boundary", "tree", "confusion", "roc", "dependence"])
def test_markup_and_dollars_stay_text(api, client, kind):
    options = {"algorithm": "adaboost", "params": {"max_depth": 2}, "validation": 0}
    model = client.train(markup_table(), MARKUP_TARGET, **options)
    shown = " ".join(texts(plot(api, model, kind)))
    assert all(label in shown for label in MARKUP_LABELS)
    assert MARKUP_COLUMN in shown or kind in ("confusion", "roc")


def test_regression_with_dates_missing_values_and_control_characters(api, client):
    random = np.random.default_rng(0)
    days = random.integers(0, 900, 120)
    frame = pl.DataFrame(
        {
            "day": np.datetime64("2022-01-01") + days.astype("timedelta64[D]"),
            "bell\x07": np.where(days % 3, random.normal(size=120), np.nan),
            "y": days * 1e9 + 0.5,
        }
    )
    model = client.train(frame, "y", algorithm="gradient_boosting", validation=0)
    for kind in KINDS:
        response = plot(api, model, kind)
        if kind in ("margins", "confusion", "roc"):
            assert "needs classes" in response.json()["detail"]
        else:
            assert texts(response)
    assert "day.weekday" in texts(plot(api, model, "boundary", y="day.weekday"))


def test_values_that_no_axis_can_hold_are_refused(api, client):
    rows = [{"x": x * 8e307, "y": x > 0} for x in range(-2, 3)]
    model = client.train(rows, "y", algorithm="adaboost", validation=0)
    for kind in ("boundary", "dependence"):
        assert "too large to draw" in plot(api, model, kind).json()["detail"]


def test_a_member_that_is_no_tree_has_a_boundary(api, client):
    members = [{"algorithm": "naive_bayes"}, {"algorithm": "tree"}]
    options = {"algorithm": "voting", "params": {"estimators": members}, "validation": 0}
    model = client.train(CHURN, "churned", **options)
    assert "not a single tree" in plot(api, model, "tree").json()["detail"]
    assert "Round 1 alone" in texts(plot(api, model, "boundary", round=1))
    assert "The tree of round 2" in texts(plot(api, model, "tree", round=2, depth=1))


@pytest.mark.parametrize(
    "kind, query, status, cause",
    [
        ("pie", {}, 422, "kind"),
        ("roc", {"format": "gif"}, 422, "format"),
        ("roc", {"label": "maybe"}, 422, "label"),
        ("tree", {"round": 13}, 404, "1 to 12"),
        ("tree", {"rond": 2}, 422, "rond"),
        ("boundary", {"x": "month"}, 422, "months"),
        ("boundary", {"x": "plan", "y": "Plan"}, 422, "same column"),
    ],
)
def test_a_bad_choice_is_named(api, stumps, kind, query, status, cause):
    response = plot(api, stumps, kind, **query)
    assert response.status_code == status
    assert cause in response.json()["detail"]
