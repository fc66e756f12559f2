"""Each kind of `Model` as a graph from the matrix [N, column] to its predictions [N, output]."""

from functools import singledispatch

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.errors import ParameterError
from ensembles.interop.onnx_export.graph import DOUBLE, INT64, Value
from ensembles.interop.onnx_export.trees import tree_sums
from ensembles.model import additive, links, networks, output_codes, stack, vote_transforms
from ensembles.model.base import Model
from ensembles.model.calibration import ProbabilityMap
from ensembles.model.committee import Committee
from ensembles.model.ensemble import Ensemble
from ensembles.model.medians import half_weight
from ensembles.model.tree_ensemble import TreeEnsemble

_ROW_AXIS = np.array([1])


@singledispatch
def predictions(model: Model, X: Value) -> Value:
    raise ParameterError(f"A graph cannot hold a {type(model).__name__}; export another model.")


@predictions.register
def _trees(model: TreeEnsemble, X: Value) -> Value:
    if model.aggregation == "median":
        return _median(tree_sums(X, model, np.ones(model.n_rounds), model.n_rounds), model.votes)
    return _link(tree_sums(X, model, model.votes, len(model.base)), model, X)


@predictions.register
def _committee(model: Committee, X: Value) -> Value:
    terms = [_votes(predictions(member, X), model) for member in model.members]
    if model.aggregation == "median":
        return _median(X.graph.join(terms), model.votes)
    first, *others = (term * vote for term, vote in zip(terms, model.votes, strict=True))
    return _link(sum(others, first), model, X)


@predictions.register
def _additive(model: additive.Additive, X: Value) -> Value:
    layout, terms = model.layout, model.terms
    numbers = np.flatnonzero(layout.n_levels == 0)
    starts, parts = layout.starts, []
    if len(numbers):
        z = (X.columns(numbers) - layout.centers[numbers]) / layout.scales[numbers]
        is_missing = z.op("IsNaN").op("Cast", to=DOUBLE)
        z = z.or_if_missing(0.0).op("Clip", -additive.MAX_Z, additive.MAX_Z)
        powers = {additive.MISSING: is_missing, additive.SLOPE: z, additive.SQUARE: z * z}
        parts += [one.op("MatMul", terms[starts[numbers] + at]) for at, one in powers.items()]
    for column in np.flatnonzero(layout.n_levels).tolist():
        level = X.columns([column])
        codes = level.op("Less", float(layout.n_levels[column])).where(level + 1.0, 0.0)
        parts.append(codes.rows_of(terms[starts[column] : starts[column + 1]]))
    scores = sum(parts[1:], parts[0] + model.intercept)
    return _softmax(scores) if model.n_classes else scores


@predictions.register
def _networks(model: networks.Networks, X: Value) -> Value:
    def stored(array: Array) -> Value:
        return X.graph.op("Cast", array, to=DOUBLE)

    rows, shares = _embedding_rows(model.knots, X)
    scores = []
    for embeddings, weights in zip(model.embeddings, model.weights, strict=True):
        table = stored(embeddings.reshape(-1, embeddings.shape[2]))
        low, high = (table.op("Gather", one, axis=0) for one in (rows, rows + 1))
        values = (low + (high - low) * shares).op("Flatten", axis=1)
        for at, layer in enumerate(networks.split_layers(weights, model.sizes)):
            values = values.op("Max", 0.0) if at else values
            values = values.op("MatMul", stored(layer[:-1])) + stored(layer[-1])
        scores.append(values * model.target_scale + model.target_center)
    return _link(sum(scores[1:], scores[0]), model, X)


def _embedding_rows(knots: networks.Knots, X: Value) -> tuple[Value, Value]:
    """As `Knots.positions`: rows [N, column] of the joined tables, and shares [N, column, 1]."""
    last_axis, (n_columns, n_knots) = np.array([2]), knots.values.shape
    floors = np.where(knots.categorical, -1.0, knots.values[:, 0].clip(max=networks.MAX_VALUE))
    values = X.or_if_missing(0.0).op("Min", networks.MAX_VALUE).op("Max", floors)
    is_reached = values.op("Unsqueeze", last_axis).op("GreaterOrEqual", knots.values)
    counts = is_reached.op("Cast", to=INT64).op("ReduceSum", last_axis, keepdims=0)
    starts = np.arange(n_columns) * (n_knots + 1)
    by_row = np.pad(knots.values, ((0, 0), (1, 0)), constant_values=-networks.PADDING).ravel()
    low, high = (X.graph.op("Gather", by_row, counts + (starts + at)) for at in (0, 1))
    is_unknown = values.op("Equal", low).op("Not").op("And", knots.categorical)
    is_missing = X.op("IsNaN").op("Or", is_unknown)
    shares = is_missing.where(0.0, (values - low) / (high - low))
    return is_missing.where(0, counts) + starts, shares.op("Unsqueeze", last_axis)


@predictions.register
def _output_codes(model: output_codes.OutputCodeModel, X: Value) -> Value:
    costs = []
    for member in model.members:
        answer = predictions(member, X)
        if model.decoding == "hamming":
            costs.append(_difference(answer).op("Sign") * np.array([0.5, -0.5]) + 0.5)
        else:
            costs.append(answer.op("Max", output_codes.MIN_PROBABILITY).op("Log") * -1.0)
    has_bit = (model.code.T[:, None] == np.arange(2)[:, None]).reshape(-1, model.n_classes)
    coin_toss = 0.5 if model.decoding == "hamming" else np.log(2)
    distances = X.graph.join(costs).op("MatMul", has_bit.astype(np.float64))
    distances += coin_toss * (model.code == output_codes.IGNORED).sum(axis=1)
    return _softmax(distances * model.score_per_distance(model.n_rounds))


@predictions.register
def _stack(model: stack.Stack, X: Value) -> Value:
    blocks = [predictions(member, X) for member in model.members]
    if model.n_classes:
        blocks = [(answer + stack.SMOOTHING).op("Log") for answer in blocks]
    if model.n_classes == 2:
        blocks = list(map(_difference, blocks))
    passed = [X.columns(range(model.inputs.n_passed))] if model.inputs.n_passed else []
    return predictions(model.finals[-1], X.graph.join(blocks + passed))


def calibrated(probabilities: Value, mapping: ProbabilityMap) -> Value:
    scores = (probabilities + mapping.smoothing).op("Log") * mapping.slope + mapping.intercepts
    return _softmax(scores) * (1 - mapping.floor * len(mapping.intercepts)) + mapping.floor


def _votes(answer: Value, model: Committee) -> Value:
    """As `transform_votes`."""
    kind = model.vote_transform
    if kind in ("hard", "sign"):
        answer = answer.op("ArgMax", axis=1).op("Equal", np.arange(model.n_outputs))
        answer = answer.op("Cast", to=DOUBLE)
    elif kind == "log_odds":
        answer = answer.op("Max", vote_transforms.MIN_PROBABILITY).op("Log")
        answer -= answer.op("ReduceMean", _ROW_AXIS)
    if model.n_classes != 2:
        return answer
    return _difference(answer) if kind in ("sign", "log_odds") else answer.columns([1])


def _link(sums: Value, model: Ensemble, X: Value) -> Value:
    """As `apply_link`."""
    scores: Value = (sums + model.base) * float(model.factors[-1])
    if model.link == "softmax":
        return _softmax(scores)
    if model.link == "log":
        rates = scores.op("Min", links.MAX_EXPONENT).op("Exp")
        if model.exposure_column is None:
            return rates
        exposure = X.columns([model.exposure_column])
        # The service refuses a negative exposure. A graph cannot, so its answer is NaN.
        return rates * exposure.op("Less", 0.0).where(np.nan, exposure)
    if model.link == "logit":
        scores = ((scores * -1.0).op("Min", links.MAX_EXPONENT).op("Exp") + 1.0).op("Reciprocal")
    if model.n_classes != 2:
        return scores
    return scores.op("Clip", 0.0, 1.0) * np.array([-1.0, 1.0]) + np.array([1.0, 0.0])


def _median(values: Value, weights: Floats) -> Value:
    """As `weighted_medians`."""
    graph, count = values.graph, np.array([len(weights)])
    ordered, members = graph.op_with_outputs(2, "TopK", values, count, axis=1, largest=0)
    reached = graph.op("Gather", weights, members).op("CumSum", 1)
    is_reached = reached.op("GreaterOrEqual", half_weight(weights)).op("Cast", to=DOUBLE)
    return ordered.op("GatherElements", is_reached.op("ArgMax", axis=1), axis=1)


def _softmax(scores: Value) -> Value:
    return scores.op("Softmax", axis=1)


def _difference(pair: Value) -> Value:
    return pair.columns([1]) - pair.columns([0])
