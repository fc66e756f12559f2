"""XGBoost's model document, which `save_model` writes as JSON or as UBJSON.

XGBoost rounds a row to float32 and goes left when `x < threshold`. At a category the listed codes
go right, a missing value takes the default side, and any other code goes left (`Decision` in its
`categorical.h`).
"""

import json
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.columns.errors import quote
from ensembles.interop.naming import Naming
from ensembles.interop.source import (
    CODE_BYTES,
    NO_CODES,
    NODE_BYTES,
    TREE_BYTES,
    Budget,
    SourceColumn,
    SourceModel,
    SourceTree,
    as_one_score,
    check,
    check_size,
    float32_limits,
    json_bytes,
    unsupported,
)
from ensembles.model.links import Link, log_odds_link
from ensembles.objective import MEAN, Objective

Json: TypeAlias = dict[str, Any]

_PLAIN = "squarederror linear squaredlogerror pseudohubererror absoluteerror quantileerror"
_LINKS: dict[str, Link] = {
    **{f"reg:{name}": "identity" for name in _PLAIN.split()},
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "log"),
    **dict.fromkeys(["survival:cox", "survival:aft"], "log"),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], "logit"),
    "binary:logitraw": "identity",
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "softmax"),
}
_MIN_PROBABILITY = np.float32(1e-6)  # of the base score
_REMEDY = "import one of trees, with one target and a built-in objective for classes or regression"
# Before this version, names from pandas were measured in characters and stored as that many bytes.
_WHOLE_NAMES_SINCE = [3, 4]


def parse_json(content: bytes, budget: Budget) -> Any:
    def hook(fields: Json) -> Json:  # lets other threads run between the trees
        budget.add(TREE_BYTES)
        return fields

    budget.add(json_bytes(content))
    return json.loads(content, object_hook=hook)


def read_xgboost(document: Json, naming: Naming, budget: Budget) -> SourceModel:
    learner = document["learner"]
    sizes, name = learner["learner_model_param"], learner["objective"]["name"]
    width, n_columns = max(int(sizes["num_class"]), 1), int(sizes["num_feature"])
    booster, wrapper = learner["gradient_booster"], _wrapper_fields(learner, budget)
    _refuse_unsupported(name, booster["name"], width, int(sizes.get("num_target", 1)), wrapper)
    model = booster.get("gbtree", booster)["model"]
    check_size(n_columns, width, len(model["trees"]))
    weights = booster.get("weight_drop", model.get("weight_drop"))
    weights = np.ones(len(model["trees"])) if weights is None else _float32(weights)
    trees = [_tree(*pair, width, budget) for pair in zip(model["trees"], weights, strict=True)]
    order, n_rounds = _order(model, width // trees[0].values.shape[1])
    trees, base = [trees[at] for at in order.tolist()], _base(sizes["base_score"], name, width)
    if width == 2:
        trees, base = as_one_score(trees, base)

    # These two give a number, unless the user names two classes.
    may_classify = name in ("reg:logistic", "binary:logitraw")
    is_classifier = naming.classes or wrapper.get("_estimator_type") == "classifier"
    has_classes = width > 1 or name == "binary:logistic" or (may_classify and is_classifier)
    n_classes = max(width, 2) if has_classes else 0
    best = learner.get("attributes", {}).get("best_iteration")
    return SourceModel(
        library="XGBoost",
        objective_name=name,
        objective=_objective(learner["objective"]),
        columns=_columns(learner, model, n_columns, list(document["version"]), budget),
        trees=trees,
        base=base,
        factors=np.ones(n_rounds),
        link=log_odds_link(n_classes) if n_classes else _LINKS[name],
        n_classes=n_classes,
        classes=_stored_classes(wrapper, n_classes),
        best_round=None if best is None else int(best) + 1,
        listed_go_left=False,
        code_rule="xgboost",
    )


def _wrapper_fields(learner: Json, budget: Budget) -> Json:
    """What XGBoost's scikit-learn estimators add. Version 1 kept their labels and `missing`."""
    text = learner.get("attributes", {}).get("scikit_learn", "{}")
    return dict(parse_json(text.encode(), budget))


def _stored_classes(wrapper: Json, n_classes: int) -> list[Any] | None:
    classes = wrapper.get("classes_")
    return classes if isinstance(classes, list) and len(classes) == n_classes else None


def _refuse_unsupported(name: str, booster: str, width: int, n_targets: int, wrapper: Json) -> None:
    found = None
    if booster not in ("gbtree", "dart"):
        found = f"the booster {quote(booster)}"
    elif name not in _LINKS:
        found = f"the {'ranking ' * name.startswith('rank:')}objective {quote(name)}"
    elif n_targets > 1:
        found = f"{n_targets:,} targets or quantiles"
    elif (width > 1) != (_LINKS[name] == "softmax"):
        found = "a custom objective"
    elif (marker := wrapper.get("missing")) is not None and marker == marker:
        found = f"{quote(marker)} as its mark for missing values"
    if found:
        raise unsupported(f"The XGBoost model has {found}", _REMEDY)


def _objective(objective: Json) -> Objective:
    name = objective["name"]
    if name == "reg:quantileerror":
        alpha = float(objective["quantile_loss_param"]["quantile_alpha"].strip("[]()"))
        return Objective(quantile=alpha) if 0 < alpha < 1 else MEAN
    if name == "reg:tweedie":
        power = float(objective["tweedie_regression_param"]["tweedie_variance_power"])
        return Objective(power=power) if 1 <= power <= 2 else MEAN
    return Objective(power={"count:poisson": 1.0, "reg:gamma": 2.0}.get(name))


def _base(text: str, name: str, width: int) -> Floats:
    """`base_score` is one number or a list, on the scale of the prediction but for softmax."""
    score = np.broadcast_to(np.array(text.strip("[]").split(",", width), np.float32), width)
    if _LINKS[name] == "logit":
        score = -np.log(1 / score.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY) - 1)
    elif _LINKS[name] == "log":
        score = np.log(score)
    return score.astype(np.float64)


def _order(model: Json, n_groups: int) -> tuple[Ints, int]:
    """The trees in an order in which the classes take turns, and the number of rounds."""
    groups = _integers(model["tree_info"])
    n_parallel = int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    check(len(groups) == len(model["trees"]) and n_parallel > 0, "its tree_info is wrong")
    order = np.arange(len(groups)).reshape(-1, n_groups, n_parallel).transpose(0, 2, 1)
    check((groups[order] == np.arange(n_groups)).all(), "its rounds differ in their trees")
    return order.ravel(), len(order)


def _columns(
    learner: Json, model: Json, n_columns: int, version: list[int], budget: Budget
) -> list[SourceColumn]:
    names = learner.get("feature_names") or [f"f{at}" for at in range(n_columns)]
    types = learner.get("feature_types") or ["q"] * n_columns
    encodings = model.get("cats", {}).get("enc") or [None] * n_columns
    check(len(names) == len(types) == len(encodings) == n_columns, "its feature_names do not fit")
    check(all(isinstance(name, str) for name in names), "its feature_names are not text")
    columns = [SourceColumn(name, kind == "c") for name, kind in zip(names, types, strict=True)]
    for column, encoding in zip(columns, encodings, strict=True):
        if encoding and (len(encoding["values"]) or len(encoding.get("offsets", ()))):
            budget.add(CODE_BYTES * (len(encoding["values"]) + len(encoding.get("offsets", ()))))
            _read_levels(column, encoding, version)
    return columns


def _read_levels(column: SourceColumn, encoding: Json, version: list[int]) -> None:
    """Integers, or UTF-8 bytes with the offsets at which each name begins."""
    values = _integers(encoding["values"])
    if "offsets" not in encoding:
        column.levels = values.tolist()
        return
    text, offsets = values.astype(np.uint8).tobytes(), _integers(encoding["offsets"])
    check(offsets[0] == 0 and (np.diff(offsets) >= 0).all(), "its categories are out of order")
    column.codes = np.arange(len(offsets) - 1)
    if text.isascii() or version >= _WHOLE_NAMES_SINCE:
        column.levels = [text[start:end].decode() for start, end in pairwise(offsets.tolist())]
    else:
        column.why_levels_are_needed = (
            "This version of XGBoost cuts the names of categories short when they are not all ASCII"
        )


def _tree(tree: Json, weight: float, width: int, budget: Budget) -> SourceTree:
    n_nodes, n_values = len(tree["left_children"]), int(tree["tree_param"]["size_leaf_vector"]) or 1
    check(n_values in (1, width), "its leaves do not fit its classes")
    budget.add(TREE_BYTES + n_nodes * (NODE_BYTES + 40 * n_values))
    left, right = _integers(tree["left_children"]), _integers(tree["right_children"])
    conditions = _float32(tree["split_conditions"])
    values = conditions[:, None]
    if n_values > 1:
        if "leaf_weights" not in tree:
            raise unsupported(
                "The XGBoost model has vector leaves of a version before 3.2", _REMEDY
            )
        # A leaf's right child is its row of values.
        values = _float32(tree["leaf_weights"]).reshape(-1, n_values)[right * (left == -1)]
    return SourceTree(
        left,
        right,
        _integers(tree["split_indices"]),
        float32_limits(np.nextafter(conditions, np.float32(-np.inf))),
        _integers(tree["default_left"]) != 0,
        _integers(tree.get("split_type", np.zeros_like(left))) != 0,
        _float32(tree["sum_hessian"]).astype(np.float64),
        _float32(tree["loss_changes"]).astype(np.float64),
        values.astype(np.float64) * weight,
        *_listed(tree, budget),
    )


def _listed(tree: Json, budget: Budget) -> tuple[Ints, Ints]:
    if not len(tree.get("categories", ())):
        return NO_CODES, NO_CODES
    budget.add(CODE_BYTES * len(tree["categories"]))
    codes, sizes = _integers(tree["categories"]), _integers(tree["categories_sizes"])
    are_sizes = ((sizes >= 0) & (sizes <= len(codes))).all() and sizes.sum() == len(codes)
    starts = _integers(tree["categories_segments"])
    check(are_sizes and np.array_equal(starts, np.cumsum(sizes) - sizes), "categories are absent")
    return _integers(tree["categories_nodes"]).repeat(sizes), codes


def _integers(values: Any) -> Ints:
    return _flat(values, np.int64)


def _float32(values: Any) -> Array:
    return _flat(values, np.float32)


def _flat(values: Any, dtype: type) -> Array:
    if isinstance(values, np.ndarray):
        return values.astype(dtype)
    check(isinstance(values, list), "an array is no array")
    return np.fromiter(values, dtype, len(values))
