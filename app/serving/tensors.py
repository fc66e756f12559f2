"""Tensors of the Open Inference Protocol, as JSON or in its binary extension."""

import math
import struct
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Annotated, Any, BinaryIO, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from app.errors import InputError
from app.resources.scheduler import reserve
from app.serving.inputs import JsonList
from app.tables.json_stream import PIECE_BYTES, JsonArray, row_batches
from ensembles.arrays import Array

Datatype: TypeAlias = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "FP32", "FP64", "BYTES",
]  # fmt: skip
Size: TypeAlias = Annotated[int, Field(ge=0, lt=2**40)]

_LENGTH = struct.Struct("<I")
_BATCH_ELEMENTS = 20_000
_MAX_TEXT_BYTES = 2**20


class TensorParameters(BaseModel):
    binary_data_size: Size | None = None


class Tensor(BaseModel):
    name: str
    shape: Annotated[list[Size], Field(min_length=1, max_length=2)]
    datatype: Datatype
    data: JsonList | None = None
    parameters: TensorParameters | None = None


class TensorRows:
    """The rows of one matrix of any name, or of a tensor per column, decoded a batch at a time.

    Binary tensors fill `body` from `start` to `end`, in the order of the inputs.
    """

    def __init__(
        self, tensors: Sequence[Tensor], body: BinaryIO, start: int, end: int, features: list[str]
    ) -> None:
        self._tensors, self._body, self._starts = tensors, body, []
        for tensor in tensors:
            if math.prod(tensor.shape) > end:  # an element takes a byte at least
                raise _misshapen(tensor, "too few")
            self._starts.append(start)
            start += _binary_size(tensor) or 0
        if start != end:
            raise InputError(
                "The tensors' sizes do not add up to the bytes after the JSON; correct each "
                "binary_data_size."
            )
        first = tensors[0]
        self.columns, self._width = None, len(features)
        if len(tensors) == 1 and (first.shape[1:] not in ([], [1]) or first.name not in features):
            width = first.shape[-1] if len(first.shape) == 2 or len(features) > 1 else 1
            if width != len(features):
                raise InputError(
                    f"The matrix has {width} columns, but the model has {len(features)} features; "
                    "send them in the order of its metadata, or one named tensor for each."
                )
        elif any(tensor.shape not in (first.shape[:1], [first.shape[0], 1]) for tensor in tensors):
            raise InputError(
                "The tensors differ in shape; give each column the shape [n] or [n, 1]."
            )
        else:
            self.columns, self._width = [tensor.name for tensor in tensors], 1

    def __len__(self) -> int:
        return math.prod(self._tensors[0].shape) // self._width

    def batches(self) -> Iterator[list[Any]]:
        tensors, width = self._tensors, self._width
        reserve(
            "tensors", sum(isinstance(one.data, JsonArray) for one in tensors) * 20 * PIECE_BYTES
        )
        step = (_BATCH_ELEMENTS // (width * len(tensors)) + 1) * width
        sources = [self._elements(*one, step) for one in zip(tensors, self._starts, strict=True)]
        for values in zip(*sources, strict=True):
            if self.columns is None:
                yield [values[0][at : at + width] for at in range(0, len(values[0]), width)]
            else:
                yield list(map(list, zip(*values, strict=True)))

    def _elements(self, tensor: Tensor, start: int, step: int) -> Iterator[list[Any]]:
        """`step` elements at a time, checked against the tensor's shape."""
        size, n_due, n_read = _binary_size(tensor), math.prod(tensor.shape), 0
        if size is None:
            elements = chain.from_iterable(map(_flatten, row_batches(tensor.data or [])))
        elif tensor.datatype == "BYTES":
            elements = chain(_texts(tensor, self._body, start, start + size))
        else:
            elements = chain.from_iterable(_numbers(tensor, self._body, start, start + size, step))
        while (values := list(islice(elements, step))) or n_read < n_due:
            n_read += len(values)
            if n_read > n_due or (len(values) < step and n_read < n_due):
                raise _misshapen(tensor, n_read + sum(1 for _ in elements))
            yield values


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


def _binary_size(tensor: Tensor) -> int | None:
    return tensor.parameters.binary_data_size if tensor.parameters else None


def _flatten(data: list[Any]) -> list[Any]:
    nested = all(isinstance(row, list) for row in data)
    return [value for row in data for value in row] if nested else data


def _numbers(
    tensor: Tensor, body: BinaryIO, start: int, end: int, step: int
) -> Iterator[list[Any]]:
    dtype = _dtype(tensor.datatype)
    if (end - start) % dtype.itemsize:
        raise _undecodable(tensor)
    for offset in range(start, end, step * dtype.itemsize):
        body.seek(offset)
        yield np.frombuffer(body.read(min(step * dtype.itemsize, end - offset)), dtype).tolist()


def _texts(tensor: Tensor, body: BinaryIO, start: int, end: int) -> Iterator[str]:
    try:
        while start < end:
            body.seek(start)
            (length,) = _LENGTH.unpack(body.read(_LENGTH.size))
            start += _LENGTH.size + length
            if start > end or length > _MAX_TEXT_BYTES:
                raise _undecodable(tensor)
            yield body.read(length).decode()
    except (UnicodeDecodeError, struct.error) as error:
        raise _undecodable(tensor) from error


def _misshapen(tensor: Tensor, count: int | str) -> InputError:
    return InputError(
        f"The tensor '{tensor.name[:100]}' has {count} elements for the shape {tensor.shape}; "
        "correct one of them."
    )


def _undecodable(tensor: Tensor) -> InputError:
    return InputError(
        f"The bytes of the tensor '{tensor.name[:100]}' are not {tensor.datatype} elements; "
        "check its binary_data_size, and send text as UTF-8 of at most 1 MB an element."
    )


def _dtype(datatype: Datatype) -> np.dtype[Any]:
    return np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")
