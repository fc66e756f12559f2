"""The array types of the library, declared once."""

import math
from collections.abc import Callable
from ctypes import addressof, c_char
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one element of a structured array; kernels read its fields as attributes
Rows: TypeAlias = Array | slice  # some rows of a table

ALL = slice(None)

_LINE_BYTES = 64


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Array:
    return _aligned(np.empty, shape, dtype)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    return _aligned(np.zeros, shape, dtype)


def _aligned(allocate: Callable[..., Array], shape: tuple[int, ...], dtype: Any) -> Array:
    """An array that starts on a cache line, and has padding after it for a last vector.

    So no vector's load or store spans two lines, and no line is shared with another thread's array.
    """
    buffer = allocate(math.prod(shape) * np.dtype(dtype).itemsize + 2 * _LINE_BYTES, np.uint8)
    start = -addressof(c_char.from_buffer(buffer.data)) % _LINE_BYTES
    return np.ndarray(shape, dtype, buffer, start)
