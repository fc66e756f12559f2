"""scikit-learn's fitted tree ensembles. All but the histogram ones round a row to float32."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import dummy, ensemble, tree
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from ensembles.arrays import Floats, Ints
from ensembles.columns.types import Label
from ensembles.errors import ParameterError
from ensembles.interop.source import (
    NO_CODES,
    SourceColumn,
    SourceModel,
    SourceTree,
    bitset_members,
    check_size,
    float32_limits,
)
from ensembles.model.links import log_odds_link, score_width
from ensembles.objective import Objective

_TREES = tree.DecisionTreeClassifier, tree.DecisionTreeRegressor


def read_sklearn(estimator: Any) -> SourceModel:
    name = type(estimator).__name__
    family = name.removesuffix("Classifier").removesuffix("Regressor")
    # A subclass may predict in its own way.
    own_class = getattr(ensemble, name, None) or getattr(tree, name, None)
    if family not in _READERS or type(estimator) is not own_class:
        raise _refused(f"A {name}")
    check_is_fitted(estimator)
    if getattr(estimator, "n_outputs_", 1) > 1:
        raise _refused(f"A {name} with several targets")
    classes = list(map(_label, estimator.classes_.tolist())) if is_classifier(estimator) else None
    if classes and len(classes) < 2:
        raise _refused(f"A {name} of one class")
    check_size(estimator.n_features_in_, len(classes or [0]), 1)
    names = getattr(estimator, "feature_names_in_", [None] * estimator.n_features_in_)
    blank = SourceModel(
        library="scikit-learn",
        objective_name=name,
        columns=[SourceColumn(name) for name in names],
        trees=[],
        base=np.zeros(score_width(len(classes or ()))),
        factors=np.empty(0),
        link="identity",
        aggregation="vote",
        n_classes=len(classes or ()),
        classes=classes,
    )
    return _READERS[family](estimator, blank)


def _label(label: Any) -> Label:
    return label if isinstance(label, Label) else str(label)


def _refused(what: str) -> ParameterError:
    return ParameterError(
        f"{what} cannot be converted exactly; give one of scikit-learn's trees, forests or "
        "gradient boosting, or its AdaBoost or bagging of single trees, for one target."
    )


def _members(estimator: Any) -> list[Any]:
    members: list[Any] = getattr(estimator, "estimators_", [estimator])
    if not all(isinstance(member, _TREES) for member in members):
        raise _refused(f"A {type(estimator).__name__} of {type(members[0]).__name__}")
    return members


def _tree(member: Any, values: Floats, columns: Ints | None = None) -> SourceTree:
    own = member.tree_
    left, right, column = own.children_left, own.children_right, own.feature.clip(0)
    rounded = own.threshold.astype(np.float32)
    below = np.where(rounded > own.threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    weight = own.weighted_n_node_samples
    impurity = own.impurity * weight
    return SourceTree(
        left,
        right,
        column if columns is None else columns[column],
        float32_limits(below),
        own.missing_go_to_left != 0,
        np.zeros(len(left), np.bool_),
        weight,
        impurity - impurity[left] - impurity[right],
        values,
    )


def _average(estimator: Any, blank: SourceModel) -> SourceModel:
    """A tree, a forest or bagging. A bagged tree may have seen only some columns and classes."""
    members = _members(estimator)
    subsets = getattr(estimator, "estimators_features_", [None] * len(members))
    trees = []
    for member, columns in zip(members, subsets, strict=True):
        values = member.tree_.value[:, 0]
        if blank.n_classes:
            shares = np.zeros((len(values), blank.n_classes))
            places = slice(None) if member is estimator else member.classes_.astype(np.int64)
            shares[:, places] = values
            values = shares[:, 1:] if blank.n_classes == 2 else shares
        trees.append(_tree(member, values, columns))
    return replace(blank, trees=trees, factors=1 / np.arange(1.0, len(trees) + 1))


def _adaboost(estimator: Any, blank: SourceModel) -> SourceModel:
    members, n_classes = _members(estimator), blank.n_classes
    votes = estimator.estimator_weights_[: len(members)].astype(np.float64)
    if not n_classes:
        trees = [_tree(member, member.tree_.value[:, 0]) for member in members]
        return replace(
            blank, trees=trees, votes=votes, factors=np.ones(len(votes)), aggregation="median"
        )
    # SAMME gives a tree's class 1, and the others -1 / (classes - 1).
    scores = np.where(np.eye(n_classes), 1.0, -1 / (n_classes - 1))
    scores = np.diff(scores) if n_classes == 2 else scores
    trees = [_tree(member, scores[member.tree_.value[:, 0].argmax(axis=1)]) for member in members]
    factors = 1 / (np.cumsum(votes) * (n_classes - 1))
    return replace(blank, trees=trees, votes=votes, factors=factors, link=log_odds_link(n_classes))


def _gradient_boosting(estimator: Any, blank: SourceModel) -> SourceModel:
    start = estimator.init_
    is_constant = isinstance(start, str | dummy.DummyClassifier | dummy.DummyRegressor)
    if not is_constant or getattr(start, "strategy", None) == "stratified":
        raise _refused(f"Gradient boosting that starts from a {type(start).__name__}")
    members = estimator.estimators_
    return replace(
        blank,
        trees=[_tree(member, member.tree_.value[:, 0]) for member in members.ravel()],
        votes=np.full(members.size, float(estimator.learning_rate)),
        base=estimator._raw_predict_init(np.zeros((1, len(blank.columns)), np.float32))[0],
        factors=np.full(len(members), 2.0 if estimator.loss == "exponential" else 1.0),
        link=log_odds_link(blank.n_classes) if blank.n_classes else "identity",
        aggregation="sum",
        objective=Objective(quantile=estimator.alpha if estimator.loss == "quantile" else None),
    )


def _histogram_boosting(estimator: Any, blank: SourceModel) -> SourceModel:
    if not isinstance(estimator.loss, str):
        raise _refused("Gradient boosting with a custom loss")
    columns = np.arange(len(blank.columns))
    if estimator.is_categorical_ is not None:
        # The estimator encodes its categories, and moves them before the other columns.
        columns = np.argsort(~estimator.is_categorical_, kind="stable")
        encoder = estimator._preprocessor.named_transformers_["encoder"]
        for at, found in zip(columns, encoder.categories_, strict=False):
            if found.dtype.kind in "mM":
                raise ParameterError(
                    "A model whose categories are dates or durations cannot be converted exactly; "
                    "train it with those categories as text."
                )
            blank.columns[at].levels = [level for level in found.tolist() if level == level] or None
    rounds, power = estimator._predictors, {"poisson": 1.0, "gamma": 2.0}.get(estimator.loss)
    return replace(
        blank,
        trees=[_histogram_tree(one, columns) for predictors in rounds for one in predictors],
        base=estimator._baseline_prediction.ravel().astype(np.float64),
        factors=np.ones(len(rounds)),
        link=log_odds_link(blank.n_classes) if blank.n_classes else "log" if power else "identity",
        aggregation="sum",
        objective=Objective(estimator.quantile if estimator.loss == "quantile" else None, power),
    )


def _histogram_tree(predictor: Any, columns: Ints) -> SourceTree:
    nodes = predictor.nodes
    is_leaf = nodes["is_leaf"] != 0
    is_category = (nodes["is_categorical"] != 0) & ~is_leaf
    listed = NO_CODES, NO_CODES
    if is_category.any():
        bitsets = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][is_category]]
        splits, codes = np.divmod(bitset_members(bitsets.ravel()), 32 * bitsets.shape[1])
        listed = np.flatnonzero(is_category)[splits], codes
    return SourceTree(
        np.where(is_leaf, -1, nodes["left"].astype(np.int64)),
        nodes["right"].astype(np.int64),
        columns[nodes["feature_idx"]],
        nodes["num_threshold"],
        nodes["missing_go_to_left"] != 0,
        is_category,
        nodes["count"].astype(np.float64),
        nodes["gain"],
        nodes["value"][:, None],
        *listed,
    )


_READERS = {
    **dict.fromkeys(["DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"], _average),
    "Bagging": _average,
    "AdaBoost": _adaboost,
    "GradientBoosting": _gradient_boosting,
    "HistGradientBoosting": _histogram_boosting,
}
