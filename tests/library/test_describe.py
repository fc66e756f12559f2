import numpy as np
import orjson
import pytest

import ensembles as e
from ensembles.model.describe import Names, describe_round, describe_tree

TEN_POINTS = np.array(
    [
        [1.6407, -0.0651, 0.0262, 0.4297, -0.5580, 0.7541, 1.0354, 0.9650, -1.0634, 2.1997],
        [-0.2677, 1.0513, 0.4417, -0.2018, 0.7827, 0.6837, 0.1784, -0.5990, 0.1899, 0.3881],
    ]
).T
SHOPS = [f"shop {number}" for number in range(70)]
NAMES = Names(["age", "spend", "shop"], [None, None, SHOPS], ["low", "mid", "high"])


def table():
    random = np.random.default_rng(0)
    X = np.c_[random.normal(size=(400, 2)), np.arange(400) % 70]
    y = np.digitize(X[:, 0] + X[:, 2] % 2 + random.normal(size=400), [0, 1])
    X[random.random(X.shape) < 0.1] = np.nan
    return X, y


def follow(tree, root, cells):
    """The leaf that a reader of the JSON would reach."""
    row = dict(zip(NAMES.features, cells, strict=True))
    node = tree["nodes"][root]
    while "prediction" not in node:
        if "terms" in node:
            parts = [t["weight"] * (row[t["feature"]] - t["center"]) for t in node["terms"]]
            goes_left = np.nansum(parts) <= node["threshold"]
        elif np.isnan(value := row[node["feature"]]):
            goes_left = node["missing"] == "left"
        elif "levels" in node:
            goes_left = SHOPS[int(value)] in node["levels"]
        else:
            goes_left = node["threshold"] is None or value <= node["threshold"]
        node = tree["nodes"][node["left" if goes_left else "right"]]
    return node


def test_one_adaboost_round_reads_as_in_the_textbook():
    model = e.AdaBoostClassifier().fit(TEN_POINTS, [-1, 1, -1, -1, 1, 1, 1, -1, 1, -1]).model_
    described = describe_round(model, 0, Names(["x1", "x2"], [None, None], [-1, 1]))
    assert described["rule"] == "x1 <= -0.01945 -> 1, else -1"
    assert described["split"] == {"feature": "x1", "threshold": -0.01945}
    assert (described["round"], described["validation_error"]) == (1, None)
    numbers = [described[name] for name in ("error", "alpha", "train_error", "error_bound")]
    assert numbers == pytest.approx([0.2, 0.693147, 0.2, 0.8])


@pytest.mark.parametrize(
    ("values", "categories", "rule"),
    [
        ([1700000000, 1700000000, 1700000001], None, "age <= 1700000000.5 -> low, else mid"),
        ([0, 1, np.nan], None, "age is not missing -> low, else mid"),
        ([0, 2, 1], [0], "age in {b} -> mid, else low"),
    ],
)
def test_rules_are_exact(values, categories, rule):
    tree = e.DecisionTreeClassifier(categorical_features=categories).fit(np.c_[values], [0, 0, 1])
    assert describe_round(tree.model_, 0, NAMES._replace(levels=["abc"]))["rule"] == rule


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        e.RandomForestClassifier(n_estimators=2, min_samples_leaf=3),
        e.RandomForestClassifier(n_estimators=2, splitter="combinations", voting="hard"),
        e.AdaBoostClassifier(n_estimators=2, max_depth=4),
        e.AdaBoostClassifier(n_estimators=2, max_depth=4, variant="real"),
        e.VotingClassifier([("a", e.NaiveBayesClassifier()), ("b", e.DecisionTreeClassifier())]),
    ],
)
def test_a_described_tree_answers_as_its_member_does(estimator, n_classes):
    X, y = table()
    model = estimator.set_params(categorical_features=[2]).fit(X, y % n_classes).model_
    tree = orjson.loads(orjson.dumps(describe_round(model, 1, NAMES, tree=True)))["tree"]
    expected = [NAMES.classes[index] for index in model.predict_member(X, 1).argmax(axis=1)]
    assert [follow(tree, 0, row)["prediction"] for row in X] == expected
    assert (tree["n_nodes"], tree["truncated"]) == (len(tree["nodes"]), False)


def test_described_steps_add_up_to_the_scores():
    X, y = table()
    model = e.GradientBoostingClassifier(n_estimators=2, categorical_features=[2]).fit(X, y).model_
    tree = describe_tree(model, 1, NAMES)
    steps = [[follow(tree, root, row)["prediction"] for root in tree["roots"]] for row in X]
    np.testing.assert_allclose(steps, model.scores(X, 2) - model.scores(X, 1), atol=1e-12)
    assert describe_round(model, 1, NAMES)["rule"].startswith("low: ")


def test_a_tree_hundreds_of_levels_deep_is_still_json():
    X = np.eye(600)
    model = e.DecisionTreeClassifier().fit(X, np.arange(600) % 2).model_
    names = Names([f"x{column}" for column in range(600)], [None] * 600, [0, 1])
    described = orjson.loads(orjson.dumps(describe_round(model, 0, names, tree=True)))
    assert described["tree"]["n_nodes"] == 601
    assert len(described["rule"]) < 100
    top = describe_tree(model, 0, names, max_nodes=10)
    assert (len(top["nodes"]), top["truncated"]) == (9, True)


@pytest.mark.parametrize(
    ("estimator", "rule"),
    [
        (e.NaiveBayesClassifier(), "a quadratic score with "),
        (e.BaggingClassifier(e.LinearClassifier(), n_estimators=1), "a linear score with "),
        (e.StackingClassifier([("ada", e.AdaBoostClassifier(n_estimators=3))]), "ada: 3 rounds"),
        (e.OutputCodeClassifier(e.LinearClassifier()), "{low} (1) against {mid, high} (0): a lin"),
    ],
)
def test_members_that_are_not_trees_have_a_rule_and_no_split(estimator, rule):
    described = describe_round(estimator.fit(*table()).model_, 0, NAMES, tree=True)
    assert described["rule"].startswith(rule)
    assert (described["split"], described["tree"]) == (None, None)
    assert 0 <= described["train_error"] < 1
