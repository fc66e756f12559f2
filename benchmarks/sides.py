"""Each library set up for the same job, with the same number and size of trees.

A side turns a table into its own favourite input before the clock starts. Peers that take no
missing values get the column's median, and those that take no categories get the codes.
"""

import logging
import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import joblib
import numpy as np

import ensembles
from benchmarks.datasets import Table

N_THREADS = joblib.cpu_count()
OURS = "Stumpery"

warnings.filterwarnings("ignore", module="sklearn|lightgbm")
for _talker in ("sklearnex", "absl"):
    logging.getLogger(_talker).setLevel(logging.ERROR)


class Side(NamedTuple):
    fit: Callable[[Any, Table], Any]
    view: Callable[[Table], Any] = lambda table: table.X
    predict: Callable[[Any, Any], Any] = lambda model, rows: model.predict(rows)

    def outputs(self, model: Any, test: Table) -> Any:
        """Values, or a probability for every class, seen in training or not, as [row, output]."""
        rows = self.view(test)
        if not test.n_classes:
            return np.reshape(model.predict(rows), (-1, 1))
        probabilities = np.zeros((len(test.y), test.n_classes))
        probabilities[:, model.classes_] = model.predict_proba(rows)
        return probabilities


def _of(estimator: Any, **more: Any) -> Side:
    from sklearn.base import clone

    return Side(lambda rows, table: clone(estimator).fit(rows, table.y), **more)


def _class(module: Any, name: str, table: Table) -> Any:
    return getattr(module, name + ("Classifier" if table.n_classes else "Regressor"))


def _filled(table: Table) -> Any:
    return np.where(np.isnan(table.X), np.nanmedian(table.X, axis=0), table.X).astype(np.float32)


def ours(name: str, table: Table, **params: Any) -> Side:
    marked = table.categorical if table.categorical.any() else None
    return _of(_class(ensembles, name, table)(categorical_features=marked, **params))


def candidates(table: Table) -> int:
    """The columns per node of our default forest."""
    n_columns = table.X.shape[1]
    return max(1, math.isqrt(n_columns) if table.n_classes else n_columns // 3)


def scikit_learn_adaboost(table: Table, n_rounds: int, max_depth: int = 1) -> Side:
    from sklearn import ensemble, tree

    member = _class(tree, "DecisionTree", table)(max_depth=max_depth)
    boosting = _class(ensemble, "AdaBoost", table)
    return _of(boosting(member, n_estimators=n_rounds, random_state=0), view=_filled)


def scikit_learn_forest(table: Table, n_columns: int | None = None) -> Side:
    """With its own default number of columns per node, unless one is given."""
    from sklearn import ensemble

    forest = _class(ensemble, "RandomForest", table)(n_jobs=N_THREADS, random_state=0)
    return _of(forest.set_params(max_features=n_columns or forest.max_features))


def intelex_forest(table: Table, n_columns: int) -> Side:
    from sklearnex import ensemble

    forest = _class(ensemble, "RandomForest", table)
    return _of(forest(max_features=n_columns, n_jobs=N_THREADS, random_state=0), view=_filled)


def ydf_forest(table: Table, n_columns: int, *, oblique: bool = False) -> Side:
    splits: dict[str, Any] = {"num_candidate_attributes": n_columns}
    if oblique:
        splits = {
            "split_axis": "SPARSE_OBLIQUE",
            "sparse_oblique_max_num_projections": n_columns,
            "sparse_oblique_num_projections_exponent": 2.0,  # so that the maximum decides
            "sparse_oblique_projection_density_factor": 3.0,
            "sparse_oblique_normalization": "STANDARD_DEVIATION",
            "sparse_oblique_weights": "CONTINUOUS",
        }
    full_trees = {"max_depth": -1, "min_examples": 1, "compute_oob_performances": False}
    return _ydf(
        "RandomForest", table, discretize_numerical_columns=not oblique, **full_trees, **splits
    )


def ydf_boosting(table: Table) -> Side:
    leafwise = {"growing_strategy": "BEST_FIRST_GLOBAL", "max_num_nodes": 31, "max_depth": -1}
    whole = {"validation_ratio": 0.0, "early_stopping": "NONE", "min_examples": 20}
    return _ydf(
        "GradientBoostedTrees", table, discretize_numerical_columns=True, **leafwise, **whole
    )


def _ydf(name: str, table: Table, **params: Any) -> Side:
    import ydf

    ydf.verbose(0)
    task = ydf.Task.CLASSIFICATION if table.n_classes else ydf.Task.REGRESSION
    make = getattr(ydf, f"{name}Learner")
    learner = make(label="y", task=task, num_trees=100, num_threads=N_THREADS, **params)
    return Side(lambda rows, own: learner.train(rows | {"y": own.y}), _ydf_columns, _ydf_predict)


def _ydf_columns(table: Table) -> dict[str, Any]:
    return {
        f"x{i}": _as_text(cells) if is_category else cells
        for i, (cells, is_category) in enumerate(
            zip(table.X.T.astype(np.float32, order="C"), table.categorical, strict=True)
        )
    }


def _as_text(codes: Any) -> Any:
    return np.where(np.isnan(codes), b"", np.char.add(b"level", codes.astype("S")))


def _ydf_predict(model: Any, rows: dict[str, Any]) -> Any:
    said = model.predict(rows, num_threads=N_THREADS)
    if model.task().name == "REGRESSION":
        return said
    chosen = said.argmax(axis=1) if said.ndim > 1 else (said > 0.5).astype(int)
    return np.array(model.label_classes(), int)[chosen]


def in_onnx_runtime(side: Side) -> Side:
    """The side's model, scored by ONNX Runtime."""
    return Side(
        lambda rows, own: onnx_session(side.fit(rows, own), N_THREADS),
        lambda own: side.view(own).astype(np.float32),
        lambda session, rows: session.run(None, {"X": rows})[0],
    )


def onnx_graph(model: Any) -> bytes:
    """From the library's usual converter, which takes float32."""
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType
    from skl2onnx import to_onnx
    from sklearn.base import is_classifier

    library = type(model).__module__.partition(".")[0]
    types = [("X", FloatTensorType([None, model.n_features_in_]))]
    if library == "lightgbm":
        graph = onnxmltools.convert_lightgbm(model, initial_types=types, zipmap=False)
    elif library == "xgboost":
        graph = onnxmltools.convert_xgboost(model, initial_types=types)
    else:
        row = np.zeros((1, model.n_features_in_), np.float32)
        graph = to_onnx(model, row, options={"zipmap": False} if is_classifier(model) else None)
    return graph.SerializeToString()


def onnx_session(model: Any, n_threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = n_threads, 3
    return onnxruntime.InferenceSession(onnx_graph(model), options)


def lightgbm_boosting(table: Table, **params: Any) -> Side:
    import lightgbm

    make = _class(lightgbm, "LGBM", table)
    marked = np.flatnonzero(table.categorical).tolist()

    def fit(rows: Any, own: Table) -> Any:
        model = make(n_jobs=N_THREADS, verbose=-1, **params)
        return model.fit(rows, own.y, categorical_feature=marked)

    return Side(fit)


def xgboost_boosting(table: Table, **params: Any) -> Side:
    import xgboost

    kinds = ["c" if is_category else "q" for is_category in table.categorical]
    make = _class(xgboost, "XGB", table)
    model = make(n_jobs=N_THREADS, feature_types=kinds, enable_categorical=True, **params)
    return _of(model, view=lambda own: own.X.astype(np.float32))


def boosting_peers(table: Table) -> dict[str, Side]:
    """100 rounds of 31 leaves at rate 0.1."""
    from sklearn import ensemble

    marked = table.categorical if table.categorical.any() else None
    histogram = _class(ensemble, "HistGradientBoosting", table)
    leafwise = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
    return {
        "LightGBM": lightgbm_boosting(table),
        "XGBoost": xgboost_boosting(table, learning_rate=0.1, **leafwise),
        "scikit-learn": _of(histogram(early_stopping=False, categorical_features=marked)),
    }


def stump_peers(table: Table) -> dict[str, Side]:
    return {
        "LightGBM": lightgbm_boosting(table, n_estimators=200, num_leaves=2, learning_rate=1),
        "XGBoost": xgboost_boosting(table, n_estimators=200, max_depth=1, learning_rate=1),
    }
