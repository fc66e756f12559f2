"""LightGBM's text file, as `Booster.save_model` writes it.

It has a header of `key=value` lines, a block of such lines for each tree, the parameters, and from
Python a last line with the categories of the data frame. The rules are those of `NumericalDecision`
and `CategoricalDecision` in LightGBM's `tree.h`.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.columns.errors import quote
from ensembles.interop.lightgbm_categories import assign_levels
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
    bitset_members,
    check,
    check_size,
    json_bytes,
    unsupported,
)
from ensembles.model.links import Link, log_odds_link
from ensembles.model.trees import ZERO
from ensembles.objective import MEAN, Objective

Fields: TypeAlias = dict[bytes, bytes]

_LINKS: dict[str, Link] = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "mape"], "identity"),
    "quantile": "identity",
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "log"),
    **dict.fromkeys(["binary", "cross_entropy", "xentropy"], "logit"),
    "multiclass": "softmax",
}
_REFUSED = {
    "": "a custom objective",
    "custom": "a custom objective",
    "lambdarank": "a ranking objective (lambdarank)",
    "rank_xendcg": "a ranking objective (rank_xendcg)",
    "multiclassova": "the objective multiclassova, whose probabilities do not add up to 1",
}
# The bits of a split's `decision_type`. The two above them say what counts as missing.
_IS_CATEGORY, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING, _NAN_MISSING = range(3)
_MAX_LINES = 100  # of the header, and of a tree


def read_lightgbm(content: bytes, naming: Naming, budget: Budget) -> SourceModel:
    budget.add(3 * len(content))
    body, end, tail = content.replace(b"\r\n", b"\n").partition(b"\nend of trees")
    check(end and (b"\nparameters:" in tail) == (b"\nend of parameters" in tail), "it is cut short")
    blocks = _blocks(body)
    header = next(blocks)
    name, *options = header.get(b"objective", b"").decode().split(" ", 10)
    link = _link(name, options)
    width = int(header[b"num_tree_per_iteration"])
    check(
        width == int(header[b"num_class"]) and (width > 1) == (link == "softmax"),
        "its num_class is wrong",
    )
    columns = _columns(header, budget)

    trees, missing_types = [], np.zeros((3, len(columns)), np.bool_)
    for fields in blocks:
        trees.append(_tree(fields, missing_types, budget))
    if b"tree_sizes" in header:
        check(len(_numbers(header, b"tree_sizes", np.int64)) == len(trees), "trees are absent")
    check_size(len(columns), width, len(trees))
    check(len(trees) % width == 0, "its last round is incomplete")
    if (missing_types[_ZERO_MISSING] & missing_types[_NAN_MISSING]).any():
        raise unsupported(
            "Only some of the model's trees were trained with zero_as_missing", "train it anew"
        )
    assign_levels(
        columns, _frame_categories(tail, budget), _declared(tail), header[b"feature_infos"], naming
    )

    factors, base = np.ones(len(trees) // width), np.zeros(width)
    if b"average_output" in header:
        factors /= np.cumsum(factors)
    for option in options:
        if option.startswith("sigmoid:"):
            factors *= float(option.removeprefix("sigmoid:"))
    if width == 2:
        trees, base = as_one_score(trees, base)
    # cross_entropy takes targets from 0 to 1, which are classes only if the user names them.
    has_classes = name in ("binary", "multiclass") or (link == "logit" and naming.classes)
    n_classes = max(width, 2) if has_classes else 0
    return SourceModel(
        library="LightGBM",
        objective_name=name,
        objective=_objective(name, tail),
        columns=columns,
        trees=trees,
        base=base,
        factors=factors,
        link=log_odds_link(n_classes) if n_classes else link,
        n_classes=n_classes,
        code_rule="lightgbm",
        zero_as_missing=np.flatnonzero(missing_types[_ZERO_MISSING]).tolist(),
    )


def _blocks(body: bytes) -> Iterator[Fields]:
    """The header, and then each tree."""
    start = 0
    while start >= 0:
        end = body.find(b"\nTree=", start + 1)
        lines = body[start : end if end >= 0 else None].split(b"\n", _MAX_LINES)
        yield dict(line.partition(b"=")[::2] for line in lines)
        start = end


def _link(name: str, options: list[str]) -> Link:
    if name not in _LINKS or "sqrt" in options:
        found = _REFUSED.get(name) or f"the objective {quote(name)}"
        raise unsupported(
            f"The LightGBM model has {'reg_sqrt' if name in _LINKS else found}",
            "import one with a built-in objective for classes or regression",
        )
    return _LINKS[name]


def _objective(name: str, tail: bytes) -> Objective:
    if name == "quantile" and 0 < (alpha := float(_parameter(tail, b"alpha") or 0)) < 1:
        return Objective(quantile=alpha)
    if name == "tweedie":
        power = float(_parameter(tail, b"tweedie_variance_power") or 0)
        return Objective(power=power) if 1 <= power <= 2 else MEAN
    return Objective(power={"poisson": 1.0, "gamma": 2.0}.get(name))


def _parameter(tail: bytes, name: bytes) -> bytes:
    return tail.partition(b"\n[%s: " % name)[2].partition(b"]")[0]


def _declared(tail: bytes) -> Ints:
    """The columns that training was told are categories, though some may have had one value."""
    listed = _parameter(tail, b"categorical_feature")
    is_by_place = len(listed) < 2**20 and re.fullmatch(rb"[0-9]{1,5}(?:,[0-9]{1,5})*", listed)
    return np.fromstring(listed, np.int64, sep=",") if is_by_place else NO_CODES


def _frame_categories(tail: bytes, budget: Budget) -> list[list[Any]]:
    text = tail.partition(b"\npandas_categorical:")[2]
    budget.add(json_bytes(text))
    lists = (json.loads(text) if text else None) or []
    check(
        isinstance(lists, list) and all(type(one) is list for one in lists),
        "its categories are no lists",
    )
    return lists


def _columns(header: Fields, budget: Budget) -> list[SourceColumn]:
    n_columns = int(header[b"max_feature_idx"]) + 1
    check_size(n_columns, 1, 1)
    names = header[b"feature_names"].decode().split(" ", n_columns)
    infos = header[b"feature_infos"].split(b" ", n_columns)
    check(len(names) == len(infos) == n_columns, "its feature_names do not fit")
    budget.add(CODE_BYTES * header[b"feature_infos"].count(b":"))
    columns = []
    for name, info in zip(names, infos, strict=True):
        # A number has its range, [low:high], and a category its codes, 0:2:1.
        is_category = info != b"none" and not info.startswith(b"[")
        codes = np.fromstring(info, np.int64, sep=":") if is_category else NO_CODES
        columns.append(SourceColumn(name, is_category, codes=codes[codes >= 0]))
    return columns


def _numbers(fields: Fields, key: bytes, dtype: type, count: int | None = None) -> Array:
    text = fields[key].strip() if count != 0 else b""
    numbers: Array = np.fromstring(text, dtype, sep=" ") if text else np.empty(0, dtype)
    check(count in (None, len(numbers)), f"a tree's {key.decode()} has the wrong length")
    return numbers


def _tree(fields: Fields, missing_types: Array, budget: Budget) -> SourceTree:
    """The splits come first, then the leaves. It also marks `missing_types` [type, column]."""
    if fields.get(b"is_linear", b"0") != b"0":
        raise unsupported("The LightGBM model has linear leaves", "train without linear_tree")
    n_leaves = int(fields[b"num_leaves"])
    check(1 <= n_leaves <= len(fields[b"leaf_value"]), "a tree's num_leaves is wrong")
    budget.add(TREE_BYTES + 2 * NODE_BYTES * n_leaves + 4 * sum(map(len, fields.values())))
    n_splits = n_leaves - 1

    def of_splits(key: bytes, dtype: type, at_leaves: int = 0) -> Array:
        found = _numbers(fields, key, dtype, n_splits)
        return np.concatenate([found, np.full(n_leaves, at_leaves, dtype)])

    left, right = (of_splits(key, np.int64, -1) for key in (b"left_child", b"right_child"))
    for children in (left[:n_splits], right[:n_splits]):
        children[:] = np.where(children < 0, n_splits + ~children, children)
    column, threshold = of_splits(b"split_feature", np.int64), of_splits(b"threshold", np.float64)
    decision = of_splits(b"decision_type", np.int64)
    is_category, missing_type = decision & _IS_CATEGORY > 0, decision >> 2 & 3
    numeric = np.flatnonzero(~is_category[:n_splits])
    missing_types[missing_type[numeric], column[numeric]] = True
    # Where nothing was missing in training, NaN is read as 0. At a category it goes right.
    missing_goes_left = ~is_category & np.where(
        missing_type == _NOTHING_MISSING, threshold >= 0, decision & _DEFAULT_LEFT > 0
    )
    cover, values = of_splits(b"internal_count", np.float64), np.zeros((len(left), 1))
    cover[n_splits:] = _numbers(fields, b"leaf_count", np.float64, n_leaves) if n_splits else 1
    values[n_splits:, 0] = _numbers(fields, b"leaf_value", np.float64, n_leaves)
    return SourceTree(
        left,
        right,
        column,
        _around_zero(threshold),
        missing_goes_left,
        is_category,
        cover,
        of_splits(b"split_gain", np.float64),
        values,
        *_listed(fields, np.flatnonzero(is_category), threshold, budget),
    )


def _around_zero(thresholds: Floats) -> Floats:
    """LightGBM reads values within `ZERO` of 0 as 0, so they all go one way."""
    edges = np.where(thresholds < 0, np.nextafter(-ZERO, -1), ZERO)
    return np.where(np.abs(thresholds) <= ZERO, edges, thresholds)


def _listed(fields: Fields, nodes: Ints, threshold: Floats, budget: Budget) -> tuple[Ints, Ints]:
    """A category's `threshold` is the number of its bitset, which has the codes that go left."""
    if not len(nodes):
        return NO_CODES, NO_CODES
    order = np.argsort(threshold[nodes])
    starts = _numbers(fields, b"cat_boundaries", np.int64, len(nodes) + 1)
    words = _numbers(fields, b"cat_threshold", np.uint32)
    is_in_order = starts[0] == 0 and starts[-1] == len(words) and (np.diff(starts) >= 0).all()
    check(
        is_in_order and (threshold[nodes][order] == range(len(nodes))).all(), "a bitset is absent"
    )
    budget.add(40 * len(words) + CODE_BYTES * int(np.bitwise_count(words).sum()))
    bits = bitset_members(words)
    sets = np.searchsorted(starts, bits // 32, "right") - 1
    return nodes[order[sets]], bits - 32 * starts[sets]
