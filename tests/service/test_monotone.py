"""`monotone` holds in the service's answers, toward the positive class, or is refused."""

import numpy as np
import pytest

from tests.service.helpers import ok, predict, problem, train_in_time

MONOTONE = {"debt": 1, "Income": -1}
FEW = {"n_estimators": 15}


def loans(seed, labels=None):
    """The target rises and falls in both columns. A date before them shifts the matrix."""
    random = np.random.default_rng(seed)
    debt, income, other = random.normal(size=(3, 300))
    risk = (
        debt - income + 2 * np.sin(3 * debt + 4 * income) + debt * other + random.normal(size=300)
    )
    return [
        {
            "opened": f"202{at % 4}-0{1 + at % 9}-1{at % 7}",
            "region": "nsew"[at % 4],
            "debt": None if at % 17 == 0 else debt[at],
            "income": income[at],
            "other": other[at],
            "y": labels[int(risk[at] > 1)] if labels else risk[at],
        }
        for at in range(300)
    ]


def steps(api, model, rows, column):
    """The changes in each row's answer as one column grows."""
    values = [-1e9, *np.linspace(-3, 3, 50), 1e9]
    answer = predict(api, model["id"], [row | {column: one} for row in rows for one in values])
    outputs = answer["predictions"]
    if model["classes"]:
        positive = model["classes"].index(model["positive_class"])
        outputs = np.array(answer["probabilities"])[:, positive]
    return np.diff(np.reshape(outputs, (len(rows), -1)))


@pytest.mark.parametrize(
    ("seed", "labels", "fields"),
    [
        (0, None, {}),
        (1, ("good", "bad"), {}),
        (2, ("good", "bad"), {"algorithm": "random_forest", "params": FEW}),
        (3, ("good", "bad"), {"algorithm": "bagging", "params": FEW, "positive_class": "good"}),
        (4, (0, 1), {"algorithm": "adaboost", "params": {"estimator": {"algorithm": "tree"}}}),
        (5, None, {"algorithm": "voting", "validation": 0}),
        (6, ("good", "bad"), {"algorithm": "auto", "params": {"time_budget": 2}}),
    ],
)
def test_answers_never_move_against_a_constraint(api, seed, labels, fields):
    rows = loans(seed, labels)
    asked = {"rows": rows, "target": "y", "monotone": MONOTONE} | fields
    model = train_in_time(api, asked)
    assert model["monotone"] == MONOTONE
    for column, direction in MONOTONE.items():
        changes = direction * steps(api, model, rows[:20], column.lower())
        assert changes.min() >= 0 and changes.max() > 0


def test_a_retraining_keeps_the_constraints_until_they_are_cleared(api):
    rows = loans(0)
    asked = {"rows": rows, "target": "y", "monotone": MONOTONE, "validation": 0}
    first = ok(api.post("/train", json=asked), 201)
    for fields, holds in (({}, True), ({"monotone": {}}, False)):
        model = ok(api.post("/train", json={"rows": rows, "from": first["id"]} | fields), 201)
        assert (steps(api, model, rows[:20], "debt").min() >= 0) == holds


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"monotone": {"region": 1}}, "category"),
        ({"monotone": {"opened": 1}}, "date"),
        ({"monotone": {"dept": 1}}, "not a column"),
        ({"monotone": {"y": 1}}, "not a feature"),
        ({"monotone": {"debt": 2}}, "1 or -1"),
        ({"monotone": {"debt": 1, "DEBT": -1}}, "twice"),
        ({"ignore": ["debt"]}, "not a feature"),
        ({"target": "region"}, "two classes"),
        ({"algorithm": "linear"}, "cannot hold"),
        ({"algorithm": "naive_bayes"}, "cannot hold"),
        ({"algorithm": "stacking"}, "cannot hold"),
        ({"algorithm": "output_codes"}, "cannot hold"),
        ({"algorithm": "bagging", "params": {"estimator": {"algorithm": "linear"}}}, "cannot hold"),
        ({"algorithm": "voting", "params": {"estimators": [{"algorithm": "linear"}]}}, "cannot"),
        ({"algorithm": "random_forest", "params": {"splitter": "combinations"}}, "splitter"),
        ({"algorithm": "random_forest", "params": {"criterion": "entropy"}}, "criterion"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(api, fields, cause):
    asked = {"rows": loans(0, (0, 1)), "target": "y", "monotone": MONOTONE} | fields
    detail = problem(api.post("/train", json=asked), 422)
    assert "monotone" in detail and cause in detail
