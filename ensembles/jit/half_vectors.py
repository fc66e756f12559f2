"""Vectors of 32 bytes, for work that has only four lanes. All of `simd` works on them too."""

from typing import Any

from numba import types

from ensembles.jit.intrinsics import instruction
from ensembles.jit.simd import VECTOR_WIDTH, _pointer, _shuffle, _vector_of, _VectorType

HALF_WIDTH = VECTOR_WIDTH // 2  # elements of 64 bits


@instruction
def load_half(_: Any, array: Any, at: Any) -> Any:
    kind = _VectorType(array.dtype, _vector_of(array).count // 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(kind)
        return builder.load(_pointer(context, builder, signature, args, vector), align=1)

    return kind(array, types.int64), emit


@instruction
def even_lanes(_: Any, lanes: Any) -> Any:
    return _every_other(lanes, 0)


@instruction
def odd_lanes(_: Any, lanes: Any) -> Any:
    return _every_other(lanes, 1)


def _every_other(lanes: Any, first: int) -> Any:
    kind, picks = _VectorType(lanes.dtype, lanes.count // 2), range(first, lanes.count, 2)
    return kind(lanes), lambda _, builder, __, args: _shuffle(builder, args[0], args[0], picks)


@instruction
def as_signed_bytes(_: Any, lanes: Any) -> Any:
    kind = _VectorType(types.int8, lanes.count * lanes.dtype.bitwidth // 8)
    return kind(lanes), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(kind)
    )
