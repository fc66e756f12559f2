"""The stages put together, with the decision and the metadata."""

import json
from collections.abc import Sequence

import numpy as np
from onnx import helper

from ensembles.arrays import Array
from ensembles.columns.types import Label
from ensembles.interop.onnx_export.columns import describe_inputs, matrix
from ensembles.interop.onnx_export.graph import DOUBLE, Graph, Value
from ensembles.interop.onnx_export.models import calibrated, predictions
from ensembles.interop.source import Budget
from ensembles.model.pipeline import Pipeline


def to_onnx(pipeline: Pipeline, budget: Budget | None = None) -> bytes:
    """The graph's file, or a `ParameterError` that names what a graph cannot hold."""
    schema, inputs = pipeline.schema, describe_inputs(pipeline.preprocessor)
    graph = Graph(inputs, budget or Budget())
    outputs = predictions(pipeline.model, matrix(graph, pipeline.preprocessor, inputs))
    if mapping := pipeline.calibration.probability_map:
        outputs = calibrated(outputs, mapping)
    if schema.classes is None:
        graph.output("prediction", outputs.columns(0), DOUBLE)
    else:
        labels = _labels(schema.classes)
        chosen = graph.op("Gather", labels, _choose_classes(outputs, pipeline))
        graph.output("label", chosen, helper.np_dtype_to_tensor_dtype(labels.dtype))
        graph.output("probabilities", outputs, DOUBLE, len(labels))
    metadata = {
        "inputs": inputs,
        "target": schema.target,
        "classes": schema.classes,
        "positive_class": schema.positive_class,
        "threshold": pipeline.threshold,
    }
    return graph.serialize({name: json.dumps(value) for name, value in metadata.items()})


def _choose_classes(probabilities: Value, pipeline: Pipeline) -> Value:
    positive = pipeline.schema.positive_index
    if pipeline.threshold is None or positive is None:
        return probabilities.op("ArgMax", axis=1, keepdims=0)
    is_positive = probabilities.columns(positive).op("GreaterOrEqual", float(pipeline.threshold))
    return is_positive.where(positive, 1 - positive)


def _labels(classes: Sequence[Label]) -> Array:
    """Booleans, integers or doubles where all are such, and otherwise text."""
    labels = np.array(classes)
    if labels.dtype.kind in "bif" and labels.tolist() == list(classes):
        return labels
    return np.array([one if isinstance(one, str) else json.dumps(one) for one in classes], object)
