"""The array types of the library, declared once."""

import math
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
    """An array that starts on a cache line, so that no vector's load or store spans two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(n_bytes + _LINE_BYTES, np.uint8)
    return np.ndarray(
        shape, dtype, buffer, -addressof(c_char.from_buffer(buffer.data)) % _LINE_BYTES
    )
