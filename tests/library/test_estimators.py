"""scikit-learn's conventions."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes, load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import ensembles as e
from ensembles.errors import EnsembleError, ParameterError
from ensembles.estimators.inputs import Inputs

TREE = e.DecisionTreeClassifier(min_samples_leaf=15)
CLASSIFIERS = [("tree", TREE), ("bayes", e.NaiveBayesClassifier())]
REGRESSORS = [("tree", e.DecisionTreeRegressor()), ("linear", e.LinearRegressor())]
NETWORK = {"n_estimators": 1, "n_steps": 30, "width": 8, "learning_rate": 0.05}
ESTIMATORS = [
    e.AdaBoostClassifier(n_estimators=5),
    e.AdaBoostRegressor(n_estimators=5),
    e.BaggingClassifier(n_estimators=5),
    e.BaggingRegressor(n_estimators=5),
    e.RandomForestClassifier(n_estimators=5),
    e.RandomForestRegressor(n_estimators=5),
    e.GradientBoostingClassifier(n_estimators=10),
    e.GradientBoostingRegressor(n_estimators=10),
    e.OutputCodeClassifier(),
    e.VotingClassifier(CLASSIFIERS),
    e.VotingRegressor(REGRESSORS),
    e.StackingClassifier(CLASSIFIERS, cv=2),
    e.StackingRegressor(REGRESSORS, cv=2),
    e.DecisionTreeClassifier(),
    e.DecisionTreeRegressor(),
    e.LinearClassifier(),
    e.LinearRegressor(),
    e.NaiveBayesClassifier(),
    e.MLPClassifier(**NETWORK),
    e.MLPRegressor(**NETWORK),
]
# The clock decides what these fit, and the checks' hundreds of fits would take minutes.
SEARCHING = [e.AutoClassifier(), e.AutoRegressor()]
# A row of weight 2 is not that row twice where the number of rows itself matters.
REPEATS = "check_sample_weight_equivalence_on_dense_data"
DRAWN = {REPEATS: "a bootstrap draws rows, so repeating one changes every sample"}
PENALISED = {REPEATS: "only the weights' ratios count, so the L2 penalty goes by the rows"}
FOLDED = {REPEATS: "folds deal out rows, so copies of one would land on both sides"}
BATCHED = {REPEATS: "minibatches deal out rows, so repeating one changes them all"}
TEMPERED = {REPEATS: "the probabilities are tempered by the number of rows"}
PURE = {"check_class_weight_classifiers": "a pure leaf is of its class whatever the weights"}
EXPECTED_FAILURES = {
    "AdaBoostClassifier": TEMPERED,
    "BaggingClassifier": DRAWN,
    "BaggingRegressor": DRAWN,
    "RandomForestClassifier": DRAWN,
    "RandomForestRegressor": DRAWN,
    "GradientBoostingClassifier": PENALISED,
    "GradientBoostingRegressor": PENALISED,
    "OutputCodeClassifier": TEMPERED | PURE,  # its AdaBoost members
    "VotingRegressor": PENALISED,  # its linear member
    "StackingClassifier": FOLDED,
    "StackingRegressor": FOLDED,
    "LinearClassifier": PENALISED,
    "LinearRegressor": PENALISED,
    "MLPClassifier": BATCHED,
    "MLPRegressor": BATCHED,
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda one: type(one).__name__)
def test_scikit_learns_checks_pass(estimator):
    name = type(estimator).__name__
    results = check_estimator(estimator, on_fail=None)
    failed = {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"}
    expected = set(EXPECTED_FAILURES.get(name, {}))
    expected |= {check.replace("dense", "sparse") for check in expected}
    assert set(failed) == expected, failed
    check_dataframe_column_names_consistency(name, estimator)


def test_every_exported_estimator_is_checked():
    assert sorted(e.__all__) == sorted(type(one).__name__ for one in ESTIMATORS + SEARCHING)


def test_serving_a_model_imports_no_scikit_learn():
    imports = "import sys, ensembles.methods.params, ensembles.model.file, ensembles.model.describe"
    check = "sys.exit(bool({'sklearn', 'pandas', 'scipy.sparse'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", f"{imports}; {check}"]).returncode == 0


PLANS = ["basic", "pro", "team", None] * 5
SEATS = [1, None, 3, 4, 5] * 4
CHURN = ["yes", "no", "yes", "no"] * 5


@pytest.mark.parametrize(
    "make",
    [
        lambda plans: pd.DataFrame({"plan": plans, "seats": SEATS}),
        lambda plans: pd.DataFrame({"plan": plans, "seats": SEATS}, dtype=object),
        lambda plans: pd.DataFrame({"plan": plans, "seats": SEATS}).convert_dtypes(),
        lambda plans: pd.DataFrame({"plan": pd.Categorical(plans), "seats": SEATS}),
        lambda plans: pl.DataFrame({"plan": plans, "seats": SEATS}),
        lambda plans: pl.DataFrame({"plan": plans, "seats": SEATS}).cast({"plan": pl.Categorical}),
    ],
)
def test_data_frames_bring_their_categories_and_missing_values(make):
    stump = e.DecisionTreeClassifier(max_depth=1).fit(make(PLANS), CHURN)
    assert stump.feature_names_in_.tolist() == ["plan", "seats"]
    assert stump.predict(make(PLANS)).tolist() == CHURN
    # Levels match by value, whatever their codes in this frame, and a new one is missing.
    assert stump.predict(make(["team", "new"] * 10)).tolist() == ["yes", "no"] * 10


@pytest.mark.parametrize("listed", [[1], ["shop"], [False, True], np.array([False, True])])
def test_listed_columns_are_categories(listed):
    X = pd.DataFrame({"noise": 0.0, "shop": [-5, 10**9, 0.5] * 4})
    stump = e.DecisionTreeClassifier(max_depth=1, categorical_features=listed)
    assert stump.fit(X, X.shop == 0.5).score(X, X.shop == 0.5) == 1


def test_rows_may_mix_text_and_numbers():
    rows = [list(row) for row in zip(PLANS, SEATS, strict=True)]
    stump = e.DecisionTreeClassifier(max_depth=1, categorical_features=[0])
    assert stump.fit(rows, CHURN, [0] + [1] * 19).predict(rows).tolist() == CHURN


@pytest.mark.parametrize(
    ("params", "complaint"),
    [
        ({"categorical_features": ["plan"]}, "categorical_features holds 'plan'"),
        ({"categorical_features": [4]}, "categorical_features holds 4"),
        ({"categorical_features": [True]}, "mask"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"n_estimators": 2.5}, "n_estimators"),
        ({"class_weight": {7: 1}}, "class_weight names 7"),
    ],
)
def test_bad_parameters_are_named_at_fit(params, complaint):
    with pytest.raises(ParameterError, match=complaint):
        e.RandomForestClassifier(**params).fit(*load_iris(return_X_y=True))


def test_missing_labels_are_refused():
    with pytest.raises(EnsembleError, match="missing labels"):
        e.DecisionTreeClassifier().fit(np.eye(3), pd.Series(["a", None, "b"]))


def test_every_spelling_of_a_missing_value_is_one_among_numbers():
    X = pd.DataFrame({"seats": [1, pd.NA, None, 2.0, np.nan]}, dtype=object)
    assert e.DecisionTreeClassifier(max_depth=1).fit(X, list("abbab")).score(X, list("abbab")) == 1


DAYS = pd.date_range("2024-01-01", periods=140)


@pytest.mark.parametrize(
    "make",
    [
        lambda days: pd.DataFrame({"day": days, "x": 1.0}),
        lambda days: pd.DataFrame({"day": days.tz_localize("Asia/Kolkata"), "x": 1.0}),
        lambda days: pd.DataFrame({"day": days.tz_localize("-05:00"), "x": 1.0}),
        lambda days: pd.DataFrame({"day": days.strftime("%d %b %Y"), "x": 1.0}),
        lambda days: pl.DataFrame({"day": list(days.date), "x": 1.0}),
        lambda days: [{"day": day, "x": 1} for day in days.date],
    ],
)
def test_a_date_gives_its_parts_and_counts_as_one_column(make):
    tree = e.DecisionTreeClassifier(max_depth=1).fit(make(DAYS), DAYS.day_of_week > 4, time=DAYS)
    later = DAYS + pd.Timedelta(days=500)
    assert tree.score(make(later), later.day_of_week > 4) == 1
    assert tree.predict([{"X": 1, "day": "2030-01-05", "other": []}]).tolist() == [True]
    assert (tree.n_features_in_, tree.feature_importances_.tolist()) == (2, [1, 0])


@pytest.mark.parametrize("listed", [None, ["size"]])
@pytest.mark.parametrize("fitted_as, sent_as", [(str, int), (int, str), (str, float)])
def test_a_level_is_the_same_as_text_and_as_a_number(listed, fitted_as, sent_as):
    def frame(kind):
        return pd.DataFrame({"size": [kind(size) for size in (10, 20, 30)] * 4})

    y = ["a", "b", "a"] * 4
    tree = e.DecisionTreeClassifier(categorical_features=listed).fit(frame(fitted_as), y)
    assert tree.predict(frame(sent_as)).tolist() == y


def test_a_pickle_from_the_last_release_predicts_with_categories():
    X, y = np.arange(12.0)[:, None] % 3, ["a", "b", "a"] * 4
    tree = e.DecisionTreeClassifier(categorical_features=[0]).fit(X, y)
    del tree._inputs._categories[0].are_own_codes  # which that release did not store
    assert pickle.loads(pickle.dumps(tree)).predict(X).tolist() == y


def test_free_text_does_not_become_levels():
    notes = [f"customer {index} called about the bill" for index in range(20)]
    tree = e.DecisionTreeClassifier().fit(pd.DataFrame({"note": notes, "plan": PLANS}), CHURN)
    assert b"called about" not in pickle.dumps(tree)


def test_a_sparse_matrix_gives_the_model_of_the_dense_one_without_being_made_dense():
    X = sparse.random_array((16_000, 1000), density=0.002, rng=0, format="csr")
    y = X[:, :300].sum(axis=1) > 0
    boost = e.GradientBoostingClassifier(n_estimators=3, min_samples_leaf=2)
    dense = boost.fit(X.toarray(), y).predict_proba(X.toarray())
    tracemalloc.start()
    assert np.array_equal(boost.fit(X, y).predict_proba(X), dense)
    assert np.array_equal(list(boost.staged_predict_proba(X))[-1], dense)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * X.toarray().nbytes


def test_estimators_follow_a_vectorizer():
    texts, y = ["good fine film", "bad dull film", "fine play", "dull play"] * 5, [1, 0] * 10
    pipeline = make_pipeline(TfidfVectorizer(), e.RandomForestClassifier(n_estimators=20))
    assert pipeline.fit(texts, y).predict(["fine", "dull"]).tolist() == [1, 0]


def test_out_of_bag_scores_are_those_of_the_out_of_bag_predictions():
    X, y = load_iris(return_X_y=True)
    forest = e.RandomForestClassifier().fit(X, y)
    assert forest.oob_score_ == pytest.approx((forest.oob_decision_function_.argmax(1) == y).mean())
    assert not hasattr(forest.set_params(bootstrap=False).fit(X, y), "oob_score_")
    X, y = load_diabetes(return_X_y=True)
    forest = e.RandomForestRegressor(n_estimators=4).fit(X, y)
    has_votes = ~np.isnan(forest.oob_prediction_)
    assert forest.oob_score_ == pytest.approx(
        r2_score(y[has_votes], forest.oob_prediction_[has_votes])
    )
    members = [member.predict(X) for member in forest.estimators_]
    np.testing.assert_allclose(np.mean(members, axis=0), forest.predict(X))


@pytest.mark.parametrize("cls", [e.AdaBoostClassifier, e.GradientBoostingClassifier])
def test_the_decision_function_is_the_log_odds_at_each_stage(cls):
    X, y = load_iris(return_X_y=True)
    boost = cls(n_estimators=6).fit(X, y == 1)
    stages = zip(boost.staged_decision_function(X), boost.staged_predict_proba(X), strict=True)
    for rounds, (scores, probabilities) in enumerate(stages, 1):
        np.testing.assert_allclose(scores, boost.decision_function(X, rounds))
        np.testing.assert_allclose(1 / (1 + np.exp(-scores)), probabilities[:, 1])
    assert rounds == 6


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda one: type(one).__name__)
@pytest.mark.parametrize("rounds", [0, 999])
def test_rounds_that_the_model_lacks_are_refused(estimator, rounds):
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ParameterError, match="rounds must be"):
        estimator.fit(X, y).predict(X, rounds)


@pytest.mark.parametrize("levels", [[0, 3, 40], [-1, 2, 7], [0.5, 1, 2], [0, 1, 10**6]])
def test_numbered_levels_are_read_alike_in_a_batch_and_alone(levels):
    X, y = np.tile(levels, 100)[:, None].astype(float), np.tile([0, 1, 2], 100)
    tree = e.DecisionTreeClassifier(categorical_features=[0]).fit(X, y)
    odd = np.array([*levels, 1.5, -3, 41, 1e18, np.nan])[:, None]
    alone = [tree.predict_proba(row[None])[0] for row in odd]
    assert np.array_equal(tree.predict_proba(np.tile(odd, (50, 1))), np.tile(alone, (50, 1)))
    assert tree.predict(X).tolist() == y.tolist()


@pytest.mark.parametrize("params", [{}, {"splitter": "combinations"}])
def test_trees_read_float32_and_unknown_codes_in_place_as_the_general_path_does(params):
    random = np.random.default_rng(0)
    X = np.c_[random.normal(size=(2500, 3)), random.integers(5, size=2500)].astype(np.float32)
    model = e.RandomForestRegressor(n_estimators=3, categorical_features=[3], n_jobs=2, **params)
    model.fit(X, X[:, 0] + X[:, 3] % 2)
    X[:5, 3], X[5] = [-1, 1.5, 5, 1e30, np.nan], np.nan
    expected = model.predict(X.tolist())
    for rows in (X, np.asfortranarray(X), X.astype(np.float64), X[:1]):
        assert np.array_equal(model.predict(rows), expected[: len(rows)])
    X[9, 0] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.predict(X)


def test_a_large_matrix_is_copied_only_to_change_its_codes_and_none_is_written_to():
    small = np.array([[0.5, 0], [1.5, 1], [2.5, np.nan], [3.5, 2]])
    large = np.tile(small, (70_000, 1))
    columns, _ = Inputs.learn(small, [1])
    assert columns.encode(large) is large
    for X in (small, large):
        X[3, 1] = 3
        assert np.array_equal(columns.encode(X)[:4, 1], [0, 1, np.nan, np.nan], equal_nan=True)
        assert X[3, 1] == 3


@pytest.mark.parametrize(
    "make",
    [
        lambda cells: pd.DataFrame({"plan": cells}),
        lambda cells: pd.DataFrame({"plan": cells}, dtype=object),
        lambda cells: pd.DataFrame({"plan": cells}, dtype="string"),
        lambda cells: pd.DataFrame({"plan": pd.Categorical(cells, ["z", "c", "b", "a"])}),
        lambda cells: pl.DataFrame({"plan": cells}, {"plan": pl.String}),
        lambda cells: pl.DataFrame({"plan": cells}, {"plan": pl.Categorical}),
        lambda cells: pl.DataFrame({"plan": cells}, {"plan": pl.Enum(["z", "c", "b", "a"])}),
    ],
)
@pytest.mark.parametrize("times", [1, 2000])
def test_long_and_short_columns_of_text_get_the_same_codes(make, times):
    columns, _ = Inputs.learn(make(["c", None, "a"] * times), None)
    assert columns.features[0].levels == ["a", "c"]
    codes = columns.encode(make([None, "b", "c", "a"] * times))[:, 0]
    assert np.array_equal(codes, [np.nan, np.nan, 1, 0] * times, equal_nan=True)
    assert np.isnan(columns.encode(make([None] * times))).all()


@pytest.mark.parametrize(
    "labels",
    [
        np.uint64([1, 0, 2]),
        np.int8([7, 0, 127]),
        np.array([5, -1, 2**40]),
        np.array([2.0, 0.0, 9.0]),
        np.array([True, False]),
        np.array(["b", "a", "c"], object),
    ],
)
def test_labels_of_any_type_come_back_as_they_were(labels):
    X = np.arange(len(labels))[:, None]
    tree = e.DecisionTreeClassifier().fit(X, labels)
    assert tree.classes_.tolist() == sorted(labels.tolist())
    assert (tree.predict(X).tolist(), tree.classes_.dtype) == (labels.tolist(), labels.dtype)


def test_levels_that_are_not_their_own_codes_are_looked_up_in_every_block_of_rows():
    random = np.random.default_rng(0)
    X = np.c_[random.normal(size=2500), random.choice([2, 5, 7], 2500)].astype(np.float32)
    model = e.DecisionTreeRegressor(categorical_features=[1], n_jobs=2).fit(X, X[:, 1])
    assert np.allclose(model.predict(X), X[:, 1])
    X[-5:, 1] = [0, 1.5, -1, 1e30, np.nan]
    expected, given = model.predict(X.tolist()), X.copy()
    for rows in (X, np.asfortranarray(X), X.astype(np.float64), X[:1]):
        assert np.array_equal(model.predict(rows), expected[: len(rows)])
    assert np.array_equal(X, given, equal_nan=True)
    X[-1, 0] = np.inf
    for rows in (X, X[-1:]):
        with pytest.raises(ValueError, match="infinity"):
            model.predict(rows)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_of_numbers_is_scored_as_its_matrix_is_and_refused_with_an_infinity(frame):
    X = np.random.default_rng(0).normal(size=(2500, 3))
    model = e.GradientBoostingRegressor(n_estimators=3, n_jobs=2)
    expected = model.fit(X, X[:, 0]).predict(X)
    model.fit(frame(dict(zip("abc", X.T, strict=True))), X[:, 0])
    assert np.array_equal(model.predict(frame(dict(zip("abc", X.T, strict=True)))), expected)
    X[-1, 2] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.predict(frame(dict(zip("abc", X.T, strict=True))))


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_infinity_is_found_anywhere_in_a_large_matrix(order):
    tree = e.DecisionTreeRegressor(n_jobs=2).fit(np.eye(7), np.arange(7))
    X = np.zeros((400_000, 7), order=order)
    assert len(tree.predict(X)) == len(X)
    for cell in [(0, 0), (200_000, 3), (-1, -1)]:
        X[cell] = -np.inf
        with pytest.raises(ValueError, match="infinity"):
            tree.predict(X)
        X[cell] = 0
