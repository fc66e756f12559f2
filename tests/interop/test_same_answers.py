"""The real libraries, trained over their options, against what is imported from them."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn import ensemble, linear_model, tree

import ensembles
from ensembles.errors import EnsembleError
from ensembles.estimators.inputs import Inputs
from ensembles.interop.naming import Naming
from ensembles.interop.reading import read_foreign
from tests.interop.tables import (
    contributions,
    make_table,
    matrix,
    probing_rows,
    stored,
    target_for,
    with_names,
)

LIGHTGBM_OBJECTIVES = [
    *[(name, "any") for name in ("regression", "regression_l1", "huber", "fair", "quantile")],
    *[(name, "positive") for name in ("poisson", "gamma", "tweedie", "mape")],
    *[("cross_entropy", "share"), ("binary", 2), ("binary", 2), ("multiclass", 2)],
    *[("multiclass", 3), ("multiclass", 5)],
]
LIGHTGBM_OPTIONS = [
    {"boosting": "dart", "drop_rate": 0.5},
    {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7},
    {"zero_as_missing": True},
    {"use_missing": False},
    {"sigmoid": 0.6},
    {"boost_from_average": False},
    {"max_cat_to_onehot": 20},
    {"extra_trees": True},
    {"min_gain_to_split": 30},
    {"max_bin": 1000, "min_data_in_bin": 1, "num_leaves": 130, "min_data_in_leaf": 1},
]
XGBOOST_OBJECTIVES = [
    *[(f"reg:{name}", "any") for name in ("squarederror", "absoluteerror", "pseudohubererror")],
    *[(f"reg:{name}", "positive") for name in ("squaredlogerror", "gamma", "tweedie")],
    *[("count:poisson", "positive"), ("survival:cox", "positive"), ("reg:quantileerror", "any")],
    *[("reg:logistic", "share"), ("binary:logistic", 2), ("binary:logitraw", 2)],
    *[("multi:softprob", 2), ("multi:softprob", 3), ("multi:softprob", 4)],
]
XGBOOST_OPTIONS = [
    {"booster": "dart", "rate_drop": 0.4},
    {"num_parallel_tree": 3, "subsample": 0.7},
    {"base_score": 0.3},
    {"max_cat_to_onehot": 20},
    {"tree_method": "approx"},
    {"grow_policy": "lossguide", "max_leaves": 12, "max_depth": 0},
    {"gamma": 20},
]


def some_of(rng, options):
    return {key: value for one in options if rng.random() < 0.3 for key, value in one.items()}


def assert_same(pipeline, rows, expected, tolerance):
    found = pipeline.predict(matrix(pipeline, rows))
    expected = expected.reshape(len(rows), -1)
    assert_allclose(found[:, -expected.shape[1] :], expected, rtol=tolerance, atol=tolerance)
    alone = pipeline.preprocessor.encode_rows(rows[:3].astype(object).to_dict("records"))[0]
    assert np.array_equal(pipeline.predict(alone), found[:3])
    X = matrix(pipeline, rows)
    assert np.array_equal([pipeline.predict(row[None])[0] for row in X[:100]], found[:100])
    if rows.dtypes.eq(float).all():  # arrays of numbers have a way of their own
        for order in "CF":
            array = np.array(rows, order=order)
            assert np.array_equal(Inputs.of(pipeline.preprocessor).encode(array), X, equal_nan=True)


def as_our_scores(theirs, n_rows, kind, objective):
    theirs = theirs.reshape(n_rows, -1, 6)
    return np.diff(theirs, axis=1) if kind == 2 and "multi" in objective else theirs


@pytest.mark.parametrize("seed", range(30))
def test_lightgbm(seed):
    rng = np.random.default_rng(seed)
    (X, score), (objective, kind) = make_table(rng), LIGHTGBM_OBJECTIVES[seed % 15]
    params = {"objective": objective, "verbose": -1, "num_threads": 1, "min_data_per_group": 5}
    params |= {"min_data_in_leaf": 5, "cat_smooth": 1} | some_of(rng, LIGHTGBM_OPTIONS)
    if objective == "multiclass":
        params["num_class"] = kind
    frame = with_names if seed % 2 else pd.DataFrame
    # Left out of the categorical features, a named category is split as an ordered one.
    categories = ["shop"] if seed % 6 == 1 else ["colour", "shop"]
    data = lightgbm.Dataset(frame(X), target_for(score, kind), categorical_feature=categories)
    booster = lightgbm.train(params, data, 6)
    naming = Naming(levels={"colour": booster.pandas_categorical[0]} if seed % 6 == 1 else {})
    pipeline = stored(read_foreign(booster.model_to_string().encode(), naming))

    splits = booster.trees_to_dataframe().query("decision_type == '<='")
    thresholds = {
        name.replace("_", " "): list(one)
        for name, one in splits.groupby("split_feature")["threshold"]
    }
    rows = frame(probing_rows(rng, X, thresholds))
    assert_same(pipeline, rows, booster.predict(rows, num_threads=1), 1e-12)

    # LightGBM leaves `sigmoid` and a forest's mean out of its contributions.
    scale = params.get("sigmoid", 1) if objective == "binary" else 1
    scale /= booster.current_iteration() if params.get("boosting") == "rf" else 1
    theirs = booster.predict(rows[:60], pred_contrib=True, num_threads=1) * scale
    assert_allclose(
        contributions(pipeline, rows[:60]), as_our_scores(theirs, 60, kind, objective), atol=1e-6
    )


def xgboost_thresholds(booster, names):
    found = booster.save_raw("json")
    model = json.loads(found)["learner"]["gradient_booster"]
    thresholds = {}
    for one in model.get("gbtree", model)["model"]["trees"]:
        for column, value in zip(one["split_indices"], one["split_conditions"], strict=True):
            thresholds.setdefault(names[column % len(names)], []).append(float(np.float32(value)))
    return thresholds


@pytest.mark.parametrize("seed", range(30))
def test_xgboost(seed):
    rng = np.random.default_rng(seed)
    (X, score), (objective, kind) = make_table(rng), XGBOOST_OBJECTIVES[seed % 15]
    params = {"objective": objective, "nthread": 1, "max_depth": 4} | some_of(rng, XGBOOST_OPTIONS)
    params |= {"num_class": kind} if "multi" in objective else {}
    params |= {"quantile_alpha": 0.8} if "quantile" in objective else {}
    if "quantile" in objective or "absolute" in objective:
        params.pop("num_parallel_tree", None)  # XGBoost refuses it
    has_vector_leaves = "multi" in objective and seed >= 27
    if has_vector_leaves:
        params = {"objective": objective, "num_class": kind, "multi_strategy": "multi_output_tree"}
    types = list("qqqcc")
    if has_vector_leaves or seed % 5 == 0:  # exact splitting prunes, which leaves unused nodes
        types = list("qqqqq")
        params |= {} if has_vector_leaves else {"tree_method": "exact", "gamma": 2, "max_depth": 5}
        params.pop("grow_policy", None)

    def frame(rows):
        if seed % 2 and "c" in types:
            shops = rows["shop"].where(rows["shop"].isin(X["shop"])).astype("Int64")
            return with_names(rows).assign(
                shop=pd.Categorical(shops, sorted(set(X["shop"].astype(int))))
            )
        return rows

    def dmatrix(rows, y=None):
        if rows["colour"].dtype == "category":
            return xgboost.DMatrix(rows, y, enable_categorical=True, nthread=1)
        names = {"feature_names": list(rows), "feature_types": types}
        return xgboost.DMatrix(rows.to_numpy(), y, enable_categorical=True, nthread=1, **names)

    booster = xgboost.train(params | {"nthread": 1}, dmatrix(frame(X), target_for(score, kind)), 5)
    pipeline = stored(
        read_foreign(bytes(booster.save_raw(["json", "ubj"][seed // 2 % 2])), Naming())
    )
    rows = frame(probing_rows(rng, X, xgboost_thresholds(booster, list(X))))
    assert_same(pipeline, rows, booster.predict(dmatrix(rows)), 2e-6)  # its sums are float32
    if not has_vector_leaves:
        theirs = booster.predict(dmatrix(rows[:60]), pred_contribs=True)
        expected = as_our_scores(theirs, 60, kind, objective)
        assert_allclose(contributions(pipeline, rows[:60]), expected, rtol=1e-5, atol=1e-5)


def test_xgboost_stops_at_its_best_iteration(tmp_path):
    X, score = make_table(np.random.default_rng(0))
    model = xgboost.XGBRegressor(learning_rate=1, early_stopping_rounds=4, n_jobs=1)
    model.fit(X[:300], score[:300], eval_set=[(X[300:], score[300:])], verbose=False)
    model.save_model(tmp_path / "model.ubj")
    loaded = ensembles.load(tmp_path / "model.ubj")
    assert loaded.n_estimators_ == model.best_iteration + 1
    assert_allclose(loaded.predict(X), model.predict(X), atol=1e-5)
    booster = model.get_booster()
    whole = read_foreign(bytes(booster.save_raw()), Naming(), booster.num_boosted_rounds())
    assert_same(whole, X, booster.inplace_predict(X), 1e-5)


@pytest.mark.parametrize("base_score", [None, 1e-8])
def test_xgboost_without_a_positive_row(base_score):
    X = pd.DataFrame({"a": np.arange(50.0)})
    params = {"objective": "binary:logistic", "nthread": 1, "base_score": base_score}
    booster = xgboost.train(params, xgboost.DMatrix(X, np.zeros(50)), 2)
    model = read_foreign(bytes(booster.save_raw()), Naming()).model
    expected = booster.inplace_predict(X, predict_type="margin")
    assert_allclose(model.scores(X.to_numpy())[:, 0], expected, rtol=1e-6)


def test_xgboost_names_that_are_not_ascii_must_be_given():
    towns = ["Bern", "Genève", "Zürich"]
    X = pd.DataFrame({"town": pd.Categorical(towns * 20)})
    model = xgboost.XGBRegressor(n_estimators=2, enable_categorical=True, n_jobs=1)
    content = bytes(model.fit(X, [1, 5, 9] * 20).get_booster().save_raw())
    with pytest.raises(EnsembleError, match="'town' in `levels`"):
        read_foreign(content, Naming())
    assert_same(read_foreign(content, Naming(levels={"town": towns})), X, model.predict(X), 1e-6)


def test_lightgbm_finds_the_columns_of_ordered_and_constant_categories():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "flag": rng.integers(0, 2, 900),
            "pair": pd.Categorical(rng.choice([True, False], 900)),
            "size": pd.Categorical(rng.choice(list("SML"), 900), list("SML"), ordered=True),
            "many": pd.Categorical(rng.integers(0, 20, 900) * 10, range(0, 9000, 10)),
            "same": pd.Categorical(["one"] * 900),
        }
    )
    y = X["flag"] + X["size"].cat.codes + X["pair"].cat.codes + X["many"].cat.codes % 3
    model = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1, min_data_per_group=5)
    content = model.fit(X, y).booster_.model_to_string().encode()
    pipeline = stored(read_foreign(content, Naming()))
    assert pipeline.schema.features[2].levels == list("SML")
    assert_same(pipeline, X, model.predict(X), 1e-12)

    X["size"] = pd.Categorical(rng.choice(list("SL"), 900), list("SL"), ordered=True)
    X = X[["flag", "size"]]
    content = model.fit(X, y).booster_.model_to_string().encode()
    with pytest.raises(EnsembleError, match="does not say which"):
        read_foreign(content, Naming())
    named = read_foreign(content, Naming(levels={"size": list("SL")}))
    assert_same(named, X, model.predict(X), 1e-12)


SKLEARN = [
    (tree.DecisionTreeClassifier(), 3),
    (ensemble.RandomForestClassifier(8), 2),
    (ensemble.RandomForestClassifier(8, class_weight="balanced", min_samples_leaf=2), 4),
    (ensemble.RandomForestRegressor(8), "any"),
    (ensemble.ExtraTreesClassifier(8), 3),
    (ensemble.ExtraTreesRegressor(8), "any"),
    (ensemble.BaggingClassifier(max_samples=12, max_features=3, bootstrap_features=True), 5),
    (ensemble.BaggingRegressor(max_features=0.6), "any"),
    (ensemble.AdaBoostClassifier(n_estimators=9), 2),
    (ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=3), n_estimators=9), 4),
    (ensemble.AdaBoostRegressor(n_estimators=9), "any"),
    (ensemble.GradientBoostingClassifier(n_estimators=6, subsample=0.7), 3),
    (ensemble.GradientBoostingClassifier(n_estimators=6, loss="exponential"), 2),
    (ensemble.GradientBoostingClassifier(n_estimators=6, init="zero"), 2),
    (ensemble.GradientBoostingRegressor(n_estimators=6, loss="quantile"), "any"),
    (ensemble.HistGradientBoostingClassifier(max_iter=5), 2),
    (ensemble.HistGradientBoostingClassifier(max_iter=5, categorical_features=[3, 4]), 3),
    (ensemble.HistGradientBoostingRegressor(max_iter=5, loss="poisson"), "positive"),
]


@pytest.mark.parametrize(("estimator", "kind"), SKLEARN, ids=lambda one: str(one)[:28])
def test_sklearn(estimator, kind, tmp_path):
    rng, name = np.random.default_rng(1), type(estimator).__name__
    X, score = make_table(rng)

    def frame(rows):
        if name.startswith("Hist"):
            return with_names(rows)
        return rows.fillna(1) if "Boost" in name else rows

    y = target_for(score, kind)
    y = np.array(list("edcba"))[y] if isinstance(kind, int) else y
    estimator.set_params(random_state=0).fit(frame(X), y)
    ensembles.save(ensembles.from_sklearn(estimator), tmp_path / "model")
    ours = ensembles.load(tmp_path / "model")
    starts, thresholds = ours.model_.trees.threshold_starts, ours.model_.trees.thresholds
    rows = frame(
        probing_rows(rng, X, dict(zip(X, np.split(thresholds, starts[1:-1]), strict=True)))
    )
    if not name.startswith("Hist"):
        assert ours.predict(rows.to_numpy()[:1]) == ours.predict(rows)[0]
    if isinstance(kind, int):
        expected = estimator.predict_proba(rows)
        assert_allclose(ours.predict_proba(rows), expected, atol=1e-12)
        is_clear = np.diff(np.sort(expected)[:, -2:])[:, 0] > 1e-12
        assert (ours.predict(rows) == estimator.predict(rows))[is_clear].all()
    else:
        assert_allclose(ours.predict(rows), estimator.predict(rows), atol=1e-12)


@pytest.mark.parametrize(
    ("estimator", "named"),
    [
        (linear_model.Ridge(), "A Ridge"),
        (ensemble.BaggingRegressor(linear_model.Ridge(), 2), "of Ridge"),
        (ensemble.GradientBoostingRegressor(n_estimators=1, init=linear_model.Ridge()), "a Ridge"),
    ],
)
def test_sklearn_models_that_are_not_only_trees_are_refused(estimator, named):
    with pytest.raises(EnsembleError, match=named):
        ensembles.from_sklearn(estimator.fit([[0], [1], [2]], [0, 1, 2]))


@pytest.mark.parametrize("dtype", ["datetime64[us]", "datetime64[ns]", "timedelta64[s]"])
def test_sklearn_categories_that_are_dates_or_durations_are_refused(dtype):
    X = pd.DataFrame({"day": pd.Categorical(np.array([0, 1] * 20, dtype))})
    estimator = ensemble.HistGradientBoostingRegressor(max_iter=1).fit(X, [0, 1] * 20)
    with pytest.raises(EnsembleError, match="dates or durations"):
        ensembles.from_sklearn(estimator)
