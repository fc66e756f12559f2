import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import ensembles as e
from ensembles.errors import ParameterError, TrainingError
from ensembles.methods.shared import code_matrices
from ensembles.model.output_codes import min_distance

QUADRANTS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5)


def assert_well_formed(code):
    assert len({tuple(row) for row in code}) == len(code)
    partings = {tuple(column ^ column[0]) for column in code.T}
    assert len(partings) == code.shape[1]
    assert (0,) * len(code) not in partings


@pytest.mark.parametrize("n_classes", range(2, 12))
def test_the_fixed_codes_have_their_known_distances(n_classes):
    assert_well_formed(code_matrices.exhaustive(n_classes))
    assert_well_formed(code_matrices.one_vs_rest(n_classes))
    assert min_distance(code_matrices.exhaustive(n_classes)) == 2 ** (n_classes - 2)
    assert min_distance(code_matrices.one_vs_rest(n_classes)) == min(n_classes - 1, 2)
    assert min_distance(code_matrices.one_vs_one(n_classes)) == 1


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(2, 70), st.integers(0, 60), st.integers(0, 99))
def test_random_codes_are_well_formed_at_any_length(n_classes, extra, seed):
    length = min(code_matrices.min_columns(n_classes) + extra, code_matrices.max_columns(n_classes))
    code = code_matrices.random_code(n_classes, length, seed)
    assert code.shape == (n_classes, length)
    assert_well_formed(code)


@pytest.mark.parametrize("decoding", ["probability", "hamming"])
@pytest.mark.parametrize(
    ("code", "n_columns"), [(None, 34), ("one_vs_rest", 10), ("one_vs_one", 45)]
)
def test_each_code_learns_digits_and_its_history_is_true(code, n_columns, decoding):
    X, y = load_digits(return_X_y=True)
    learner = e.AdaBoostClassifier(n_estimators=20, max_depth=3)
    fitted = e.OutputCodeClassifier(learner, code=code, decoding=decoding).fit(X[::2], y[::2])
    assert fitted.code_book_.shape == (10, n_columns)
    assert fitted.score(X[1::2], y[1::2]) > 0.85
    errors = [1 - score for score in fitted.staged_score(X[::2], y[::2])]
    assert fitted.history_["train_error"] == pytest.approx(errors)


def test_one_vs_rest_agrees_with_scikit_learn():
    X, y = load_iris(return_X_y=True)
    ours = e.OutputCodeClassifier(LogisticRegression(), code="one_vs_rest").fit(X, y)
    theirs = OneVsRestClassifier(LogisticRegression()).fit(X, y)
    assert np.array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("code", ["exhaustive", "one_vs_rest"])
def test_a_redundant_code_does_not_inflate_probabilities(code):
    X = np.repeat([0, 1, 2, 3], [100, 10, 10, 10])[:, None]
    y = np.repeat([0, 1, 2, 3, 4], [70, 30, 10, 10, 10])
    fitted = e.OutputCodeClassifier(e.DecisionTreeClassifier(), code=code).fit(X, y)
    assert fitted.predict_proba([[0]])[0, :2] == pytest.approx([0.7, 0.3], abs=0.02)


def test_a_column_that_cannot_be_learned_abstains_unless_all_do():
    fitted = e.OutputCodeClassifier(e.AdaBoostClassifier()).fit(QUADRANTS, QUADRANTS @ [2, 1])
    assert fitted.history_["error"].tolist().count(0.5) == 1
    assert fitted.score(QUADRANTS, QUADRANTS @ [2, 1]) == 1
    with pytest.raises(TrainingError, match="deeper"):
        fitted.fit(QUADRANTS, QUADRANTS.sum(axis=1) % 2)


def test_the_callers_own_code_is_used():
    code = np.array([[0, 0], [0, 1], [1, 1]])
    fitted = e.OutputCodeClassifier(code=code).fit(*load_iris(return_X_y=True))
    assert np.array_equal(fitted.code_book_, code)
    assert (fitted.min_distance_, fitted.corrects_) == (1, 0)


@pytest.mark.parametrize(
    ("n_classes", "params", "complaint"),
    [
        (12, {"code": "exhaustive"}, "at most 11"),
        (101, {"code": "one_vs_one"}, "code asks for 5050"),
        (3, {"n_columns": 4}, "n_columns asks for 4"),
        (9, {"n_columns": 3}, "n_columns asks for 3"),
        (3, {"code": "one_vs_rest", "n_columns": 3}, "n_columns applies"),
        (3, {"code": [[0, 1], [1, 0]]}, "3 rows"),
        (3, {"code": [[0, 1], [1, 0], [1]]}, "equal length"),
        (3, {"code": [[0, 1], [1, 0], [1, 0]]}, "same row"),
        (3, {"code": [[1, 0, 1], [1, 1, 0], [1, 1, 1]]}, "Column 0"),
        (2, {"code": [[0, 1], [1, 0]]}, "code asks for 2"),
        (2, {"code": [[-1], [1]]}, "code cannot be"),
    ],
)
def test_impossible_codes_are_refused(n_classes, params, complaint):
    with pytest.raises(ParameterError, match=complaint):
        e.OutputCodeClassifier(**params).fit(np.eye(n_classes), range(n_classes))
