"""Every kind of model, exported and run in ONNX Runtime, against our own answers."""

from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor

import ensembles as e
from ensembles.interop.naming import Naming
from ensembles.interop.onnx_export.export import to_onnx
from ensembles.interop.reading import read_foreign
from ensembles.model.calibration import ProbabilityMap
from ensembles.model.pipeline import Calibration, Pipeline, choose_classes
from tests.interop.tables import make_table, matrix, probing_rows, run_onnx, target_for

FEW = {"n_estimators": 6}
NETWORKS = {"n_estimators": 2, "n_steps": 20, "width": 8}
MEMBERS = [
    ("forest", e.RandomForestClassifier(**FEW)),
    ("linear", e.LinearClassifier()),
    ("bayes", e.NaiveBayesClassifier()),
]
REGRESSORS = [("boosted", e.GradientBoostingRegressor(**FEW)), ("linear", e.LinearRegressor())]
CLASSIFIERS = [
    e.GradientBoostingClassifier(**FEW),
    e.RandomForestClassifier(**FEW),
    e.RandomForestClassifier(**FEW, min_samples_leaf=5, splitter="combinations"),
    e.AdaBoostClassifier(**FEW),
    e.AdaBoostClassifier(**FEW, estimator=e.NaiveBayesClassifier()),
    e.AdaBoostClassifier(**FEW, estimator=e.LinearClassifier(), variant="real"),
    e.BaggingClassifier(**FEW, estimator=e.LinearClassifier()),
    e.VotingClassifier(estimators=MEMBERS, voting="hard"),
    e.VotingClassifier(estimators=MEMBERS, voting="soft"),
    e.StackingClassifier(estimators=MEMBERS, passthrough=True, cv=2),
    e.MLPClassifier(**NETWORKS),
]
CASES = [
    *[(estimator, n_classes) for estimator in CLASSIFIERS for n_classes in (2, 3)],
    (e.OutputCodeClassifier(estimator=e.LinearClassifier(), decoding="hamming"), 4),
    (e.OutputCodeClassifier(estimator=e.LinearClassifier(), code="one_vs_one"), 4),
    (e.GradientBoostingRegressor(**FEW), "any"),
    (e.GradientBoostingRegressor(**FEW, min_samples_leaf=1000), "any"),
    (e.GradientBoostingRegressor(**FEW, loss="poisson", exposure="years"), "positive"),
    (e.RandomForestRegressor(**FEW), "any"),
    (e.AdaBoostRegressor(**FEW), "any"),
    (e.AdaBoostRegressor(**FEW, estimator=e.LinearRegressor()), "any"),
    (e.MLPRegressor(**NETWORKS), "any"),
    (e.StackingRegressor(estimators=REGRESSORS, cv=2), "any"),
]


def assert_same_answers(pipeline, rows):
    expected = pipeline.predict(matrix(pipeline, rows))
    found = run_onnx(to_onnx(pipeline), rows)
    if not (classes := pipeline.schema.classes):
        assert_allclose(found["prediction"], expected[:, 0], rtol=1e-9, atol=1e-9)
        return
    assert_allclose(found["probabilities"], expected, atol=1e-9)
    chosen = choose_classes(
        found["probabilities"], pipeline.schema.positive_index, pipeline.threshold
    )
    assert found["label"].tolist() == [classes[at] for at in chosen]


def own_thresholds(model, X):
    if not hasattr(model, "trees"):
        return {}
    by_column = np.split(model.trees.thresholds, model.trees.threshold_starts[1:-1])
    return dict(zip(X, by_column, strict=False))


@pytest.mark.parametrize(("estimator", "kind"), CASES, ids=lambda one: str(one)[:25])
def test_our_models(estimator, kind):
    rng = np.random.default_rng(0)
    X, score = make_table(rng)
    towns = rng.integers(0, 150, 1000)

    def frame(rows):
        colours = rows["colour"].map(lambda code: f"é{code}", na_action="ignore")
        town = [f"town {one}" for one in towns[: len(rows)]]
        return rows.assign(colour=colours, town=town, years=np.linspace(0.1, 2, len(rows)))

    y = target_for(score, kind)
    estimator.fit(frame(X), np.array(list("abc"))[y] if kind == 3 else y)
    pipeline = Pipeline(estimator._preprocessor, estimator.model_)
    rows = frame(probing_rows(rng, X, own_thresholds(estimator.model_, X)))
    assert_same_answers(pipeline, rows)
    if isinstance(kind, int):
        mapping = ProbabilityMap(1.7, 0.01, 1e-4, np.linspace(0, 1, kind))
        threshold = 0.3 if kind == 2 else None
        assert_same_answers(
            replace(pipeline, calibration=Calibration(mapping), threshold=threshold), rows
        )


def test_imported_models():
    rng = np.random.default_rng(0)
    X, score = make_table(rng)
    y, common = target_for(score, 3), {"n_estimators": 4, "n_jobs": 1}
    light = lightgbm.LGBMClassifier(
        **common, zero_as_missing=True, verbose=-1, min_data_per_group=5
    )
    light.fit(X, y, categorical_feature=["colour", "shop"])
    extreme = xgboost.XGBClassifier(
        **common, num_parallel_tree=2, feature_types=list("qqqcc"), enable_categorical=True
    ).fit(X.to_numpy(), y)
    for content in (light.booster_.model_to_string().encode(), extreme.get_booster().save_raw()):
        pipeline = read_foreign(bytes(content), Naming(columns=list(X)))
        rows = probing_rows(rng, X, own_thresholds(pipeline.model, X))
        rows[["colour", "shop"]] = (
            rows[["colour", "shop"]].round() + 0.0
        )  # a graph matches their text
        assert_same_answers(pipeline, rows)


def test_truth_values_that_scikit_learn_keeps_as_numbers():
    X = pd.DataFrame({"member": pd.Categorical([True, False, None] * 40)})
    theirs = HistGradientBoostingRegressor(max_iter=3).fit(X, [1.0, 5.0, 20.0] * 40)
    ours = e.from_sklearn(theirs)
    found = run_onnx(to_onnx(Pipeline(ours._preprocessor, ours.model_)), X)
    assert_allclose(found["prediction"], theirs.predict(X))
