import json

import numpy as np
import pytest

from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.methods import ALGORITHMS, params

PAIRS = [(algorithm, task) for algorithm, tasks in ALGORITHMS.items() for task in tasks]


def member(algorithm, **given):
    return {"algorithm": algorithm, "params": given}


def nested(depth):
    return member("bagging", estimator=nested(depth - 1)) if depth else member("tree")


@pytest.mark.parametrize(("algorithm", "task"), PAIRS)
def test_resolved_parameters_are_json_that_builds_the_same_method(algorithm, task):
    data = Data.of(np.eye(12), np.arange(12) % 3, 3 if task == "classification" else 0)
    dumped = params.dump(params.build(algorithm, task, {}).resolve(data))
    again = params.build(algorithm, task, json.loads(json.dumps(dumped))).resolve(data)
    assert params.dump(again) == dumped
    params.schema(algorithm).model_validate(dumped)


@pytest.mark.parametrize(("algorithm", "task"), PAIRS)
def test_the_schema_describes_each_parameter_and_its_defaults_suit_each_task(algorithm, task):
    properties = params.schema(algorithm).model_json_schema()["properties"]
    assert [name for name, one in properties.items() if not one["description"]] == []
    defaults = {name: one["default"] for name, one in properties.items() if "default" in one}
    assert defaults.items() <= params.dump(params.build(algorithm, task, defaults)).items()


@pytest.mark.parametrize(
    ("algorithm", "given", "complaint"),
    [
        ("adaboots", {}, "did you mean 'adaboost'"),
        ("adaboost", {"n_estimator": 5}, "did you mean 'n_estimators'"),
        ("adaboost", {"loss": "square"}, "'loss' is not a parameter of adaboost for classif"),
        ("adaboost", {"n_estimators": "5"}, "n_estimators cannot be '5'"),
        ("adaboost", {"n_estimators": True}, "n_estimators cannot be True"),
        ("adaboost", {"n_estimators": 0}, "greater than or equal to 1"),
        ("adaboost", {"learning_rate": float("nan")}, "learning_rate"),
        ("adaboost", {"learning_rate": 10**400}, "learning_rate"),
        ("random_forest", {"max_features": "half"}, "max_features.*'sqrt'"),
        ("tree", {"class_weight": {"maybe": 2}}, "'maybe', which is not a class"),
        ("tree", {"class_weight": {"no": -1}}, "class_weight"),
        ("bagging", {"estimator": "tree"}, "estimator cannot be 'tree'"),
        ("bagging", nested(6)["params"], "nested"),
        ("voting", {"estimators": []}, "estimators cannot be"),
        ("voting", {"estimators": [member("tree"), member("linear", c=1)]}, r"estimators\[1\]"),
    ],
)
def test_a_bad_parameter_is_named(algorithm, given, complaint):
    with pytest.raises(ParameterError, match=complaint):
        params.build(algorithm, "classification", given, ["no", "yes"])


def test_a_task_that_the_algorithm_lacks_is_refused():
    with pytest.raises(ParameterError, match="output_codes does not do regression"):
        params.build("output_codes", "regression", {})


@pytest.mark.parametrize(
    ("classes", "key"),
    [
        (["01", "1"], "1"),
        ([-1, 1], "1"),
        ([0, 1], "1.0"),
        ([0.5, 1.0], "1"),
        ([False, True], "true"),
    ],
)
def test_class_weight_names_classes_by_label(classes, key):
    method = params.build("tree", "classification", {"class_weight": {key: 3}}, classes)
    assert method.class_weight == {1: 3}
    dumped = params.dump(method, classes)
    assert params.build("tree", "classification", dumped, classes).class_weight == {1: 3}


def test_without_labels_class_weight_names_indices():
    method = params.build("tree", "classification", {"class_weight": {"2": 3, 0: 1}})
    assert method.class_weight == {2: 3, 0: 1}
    with pytest.raises(ParameterError, match="'yes', which is not a class"):
        params.build("tree", "classification", {"class_weight": {"yes": 3}})


def test_members_inherit_the_seed_and_multiply_the_rounds():
    inner = member("bagging", n_estimators=3, estimator=member("adaboost", n_estimators=7))
    given = {"random_state": 5, "estimators": [inner, member("tree", random_state=1)]}
    method = params.build("voting", "regression", given)
    assert [one.random_state for _, one in method.estimators] == [5, 1]
    assert params.total_rounds(method) == 22
