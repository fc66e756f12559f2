"""Tensors of the Open Inference Protocol, as JSON or in its binary extension."""

import math
import struct
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from app.errors import InputError
from ensembles.arrays import Array

Datatype: TypeAlias = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "FP32", "FP64", "BYTES",
]  # fmt: skip
Size: TypeAlias = Annotated[int, Field(ge=0, lt=2**40)]

_LENGTH = struct.Struct("<I")


class TensorParameters(BaseModel):
    binary_data_size: Size | None = None


class Tensor(BaseModel):
    name: str
    shape: Annotated[list[Size], Field(min_length=1, max_length=2)]
    datatype: Datatype
    data: list[Any] | None = None
    parameters: TensorParameters | None = None


def read_rows(
    tensors: Sequence[Tensor], binary: memoryview, features: Sequence[str]
) -> tuple[list[Any], list[str] | None]:
    """Rows and their column names, from one matrix of any name or from a tensor per column."""
    values = list(_values(tensors, binary))
    first = tensors[0]
    if len(tensors) == 1 and (first.shape[1:] not in ([], [1]) or first.name not in features):
        width = first.shape[-1] if len(first.shape) == 2 or len(features) > 1 else 1
        if width != len(features):
            raise InputError(
                f"The matrix has {width} columns, but the model has {len(features)} features; "
                "send them in the order of its metadata, or one named tensor for each."
            )
        return [values[0][at : at + width] for at in range(0, len(values[0]), width)], None
    if any(tensor.shape not in (first.shape[:1], [first.shape[0], 1]) for tensor in tensors):
        raise InputError("The tensors differ in shape; give each column the shape [n] or [n, 1].")
    return [list(row) for row in zip(*values, strict=True)], [tensor.name for tensor in tensors]


def datatype_of(labels: Sequence[Any]) -> Datatype:
    types = {type(label) for label in labels}
    if types == {bool}:
        return "BOOL"
    if types == {int} and all(abs(label) < 2**63 for label in labels):
        return "INT64"
    return "FP64" if types <= {int, float} else "BYTES"


def to_binary(values: list[Any] | Array, datatype: Datatype) -> bytes:
    if datatype != "BYTES":
        return np.asarray(values, _dtype(datatype)).tobytes()
    texts = (str(value).encode() for value in values)
    return b"".join(_LENGTH.pack(len(text)) + text for text in texts)


def _values(tensors: Sequence[Tensor], binary: memoryview) -> Iterator[list[Any]]:
    """Each tensor's elements, flat. Binary tensors follow one another, in the inputs' order."""
    for tensor in tensors:
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if size is None:
            values = _flatten(tensor.data or [])
        else:
            values, binary = _from_binary(tensor, binary[:size]), binary[size:]
        if len(values) != math.prod(tensor.shape):
            raise InputError(
                f"The tensor '{tensor.name[:100]}' has {len(values)} elements, which do not fill "
                f"the shape {tensor.shape}; correct one of them."
            )
        yield values
    if len(binary):
        raise InputError("Bytes are left after the last tensor; correct each binary_data_size.")


def _flatten(data: list[Any]) -> list[Any]:
    nested = all(isinstance(row, list) for row in data)
    return [value for row in data for value in row] if nested else data


def _from_binary(tensor: Tensor, content: memoryview) -> list[Any]:
    try:
        if tensor.datatype == "BYTES":
            return list(_texts(content))
        return list(np.frombuffer(content, _dtype(tensor.datatype)).tolist())
    except (ValueError, struct.error) as error:
        raise InputError(
            f"The bytes of the tensor '{tensor.name[:100]}' are not {tensor.datatype} elements; "
            "check its binary_data_size, and send text as UTF-8."
        ) from error


def _texts(content: memoryview) -> Iterator[str]:
    end = 0
    while end < len(content):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(content, end)[0]
        if end > len(content):
            raise ValueError("an element is cut short")
        yield str(content[start:end], "utf-8")


def _dtype(datatype: Datatype) -> np.dtype[Any]:
    return np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")
