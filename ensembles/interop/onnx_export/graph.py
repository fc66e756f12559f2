"""Writing an ONNX graph as expressions: a `Value` is a tensor, and its operators add nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ensembles.errors import ParameterError
from ensembles.interop.source import Budget

ML = "ai.onnx.ml"
DOUBLE, INT64, STRING = onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64, onnx.TensorProto.STRING

_OPSETS = {"": 21, ML: 5}
_IR_VERSION = 10
_MAX_BYTES = 2**31 - 2**24  # protobuf holds 2 GiB
_COPIES = 5  # as arrays, in the node, in the graph, in the model, and serialized
_NODE_BYTES = 300
_STEP = 2**16  # integers at a time, between which other threads run


@dataclass(frozen=True, eq=False)
class Value:
    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", other)

    def columns(self, places: Any) -> "Value":
        return self.op("Gather", np.array(places, np.int64), axis=1)

    def where(self, if_true: Any, if_false: Any) -> "Value":
        return self.op("Where", if_true, if_false)

    def or_if_missing(self, substitute: Any) -> "Value":
        return self.op("IsNaN").where(substitute, self)

    def rows_of(self, table: Any) -> "Value":
        """The table's rows at these places, which are a column [N, 1]."""
        places = self.op("Reshape", np.array([-1])).op("Cast", to=INT64)
        return self.graph.op("Gather", table, places, axis=0)


class Graph:
    def __init__(self, reserved_names: Iterable[str], budget: Budget) -> None:
        self._taken, self._numbers, self._budget = set(reserved_names), count(), budget
        self._model, self._n_bytes = onnx.ModelProto(ir_version=_IR_VERSION), 0
        self._model.opset_import.extend(helper.make_opsetid(*one) for one in _OPSETS.items())
        self._graph = self._model.graph
        self._graph.name = self._model.producer_name = "stumpery"

    def input(self, name: str, kind: int) -> Value:
        self._graph.input.append(helper.make_tensor_value_info(name, kind, ["N", 1]))
        return Value(self, name)

    def output(self, name: str, value: Value, kind: int, *shape: int) -> None:
        """An input that has the name keeps it, and the output gets an underscore."""
        while name in self._taken:
            name += "_"
        self._graph.node.append(helper.make_node("Identity", [value.name], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, kind, ["N", *shape]))

    def op(self, kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> Value:
        """An input that is no `Value` is a constant. An attribute that is an array is integers."""
        return self.op_with_outputs(1, kind, *inputs, domain=domain, **attributes)[0]

    def op_with_outputs(
        self, n_outputs: int, kind: str, *inputs: Any, domain: str = "", **attributes: Any
    ) -> list[Value]:
        self.expect(_NODE_BYTES)
        names = [self._new_name() for _ in range(n_outputs)]
        sources = [one.name if isinstance(one, Value) else self._constant(one) for one in inputs]
        node = self._graph.node.add(op_type=kind, domain=domain, input=sources, output=names)
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                integers = node.attribute.add(name=name, type=onnx.AttributeProto.INTS).ints
                for start in range(0, len(value), _STEP):
                    integers.extend(value[start : start + _STEP].astype(np.int64).tolist())
            else:
                node.attribute.append(helper.make_attribute(name, value))
        return [Value(self, name) for name in names]

    def join(self, columns: Sequence[Value]) -> Value:
        return self.op("Concat", *columns, axis=1)

    def expect(self, n_bytes: int) -> None:
        """Call before making something that adds so much to the file."""
        self._n_bytes += int(n_bytes)
        if self._n_bytes > _MAX_BYTES:
            raise ParameterError(
                "The model is too large for the 2 GB of an ONNX file; train one with fewer or "
                "smaller trees."
            )
        self._budget.add(_COPIES * n_bytes)

    def serialize(self, metadata: dict[str, str]) -> bytes:
        helper.set_model_props(self._model, metadata)
        content: bytes = self._model.SerializeToString()
        return content

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), self._new_name()
        self.expect(array.nbytes)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def _new_name(self) -> str:
        return next(name for number in self._numbers if (name := f"_{number}") not in self._taken)


def tensor(values: Any, dtype: type) -> onnx.TensorProto:
    return numpy_helper.from_array(np.array(values, dtype))
