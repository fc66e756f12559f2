"""A `Preprocessor` as a graph from an input for each feature to the matrix."""

import math
from typing import Any

import numpy as np

from ensembles.columns.errors import quote
from ensembles.columns.feature import Feature
from ensembles.errors import ParameterError
from ensembles.interop.onnx_export.graph import DOUBLE, INT64, ML, STRING, Graph, Value, tensor
from ensembles.transforms.base import AddedColumns
from ensembles.transforms.category_statistics import SECOND_CODE_FACTOR, CategoryStatistics
from ensembles.transforms.date_parts import MEANINGS, DateParts
from ensembles.transforms.derived_numbers import DerivedNumbers
from ensembles.transforms.preprocessor import Preprocessor

_MAX_RESPELLED_LEVELS = 1000
_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_NO_LEVEL = str(2**40)


def describe_inputs(preprocessor: Preprocessor) -> dict[str, dict[str, Any]]:
    """The graph's inputs by name, in the order of the matrix, and what each one takes."""
    dates = {one.feature: one for one in preprocessor.transforms if isinstance(one, DateParts)}
    inputs: list[tuple[str, dict[str, Any]]] = []
    for at, feature in enumerate(preprocessor.schema.features):
        entry: dict[str, Any] = {"feature": feature.name, "type": feature.type}
        if at in dates:
            entry["utc_offset_seconds"] = feature.utc_offset
            for part in dates[at].names:
                inputs.append(
                    (f"{feature.name}.{part}", entry | {"part": part, "is": MEANINGS[part]})
                )
        elif feature.type in ("number", "category"):
            inputs.append((feature.name, entry | ({"unit": feature.unit} if feature.unit else {})))
        else:
            raise ParameterError(
                f"The column {quote(feature.name)} is {feature.type}, which an ONNX graph cannot "
                "read; train with it in `ignore`, or export in Stumpery's own format."
            )
    described = dict(inputs)
    for name, entry in inputs:
        if described[name] is not entry:
            raise ParameterError(
                f"The column {quote(name)} has the name of a date's part, and a graph's inputs "
                "must differ; rename it and train again."
            )
    return described


def matrix(graph: Graph, preprocessor: Preprocessor, inputs: dict[str, dict[str, Any]]) -> Value:
    features = {feature.name: feature for feature in preprocessor.schema.features}
    columns = [
        _levels(graph.input(name, STRING), features[name])
        if entry["type"] == "category"
        else graph.input(name, DOUBLE)
        for name, entry in inputs.items()
    ]
    X = graph.join(columns)
    return graph.join([X, *(_added(transform, X) for transform in preprocessor.added)])


def _added(transform: AddedColumns, X: Value) -> Value:
    if isinstance(transform, CategoryStatistics):
        return _statistics(transform, X)
    if not isinstance(transform, DerivedNumbers):
        raise ParameterError(f"A graph cannot hold {transform.kind}; export another model.")
    results = X.graph.join(
        [
            X.columns([left]).op(_OPERATORS[operator], X.columns([right]))
            for left, operator, right in transform.formulas
        ]
    )
    return results.op("IsInf").where(np.nan, results)


def _statistics(transform: CategoryStatistics, X: Value) -> Value:
    factors = np.array([[1.0], [SECOND_CODE_FACTOR]])[: len(transform.columns)]
    keys = X.columns(transform.columns).or_if_missing(-1.0).op("MatMul", factors)
    X.graph.expect(2 * transform.keys.nbytes)
    places = keys.op("Cast", to=INT64).op(
        "LabelEncoder",
        domain=ML,
        keys_int64s=transform.keys,
        values_int64s=np.arange(len(transform.keys)),
        default_int64=len(transform.keys),
    )
    return places.rows_of(transform.table)


def _levels(cells: Value, feature: Feature) -> Value:
    """A graph matches exact text, so it also gets the commonest other spellings of each level."""
    # scikit-learn keeps the categories False and True as 0 and 1.
    spellings = ["", "nan", "true", "True", "TRUE", "false", "False", "FALSE", *feature.levels]
    if len(feature.levels) <= _MAX_RESPELLED_LEVELS:
        for level in feature.levels:
            spellings += level.strip(), level.lower(), level.upper(), level.title()
            spellings += [f"{level}.0"] * level.lstrip("-").isdecimal()
    codes = {text: code for text in spellings if not math.isinf(code := feature.read(text))}
    unknown = feature.read(_NO_LEVEL) if feature.code_rule == "xgboost" else np.nan
    cells.graph.expect(sum(len(text.encode()) + 12 for text in codes))
    return cells.op(
        "LabelEncoder",
        domain=ML,
        keys_strings=list(codes),
        values_tensor=tensor(list(codes.values()), np.float64),
        default_tensor=tensor([unknown], np.float64),
    )
