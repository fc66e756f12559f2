"""Moving floats between the lanes of vectors: look-ups in small tables, and transposing.

The vectors here have 64 lanes of any type, in several registers. All of `simd` works on them too.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types

from ensembles.arrays import Array
from ensembles.jit.decorators import helper
from ensembles.jit.intrinsics import address_of, call, instruction
from ensembles.jit.long_vectors import LONG_BYTES
from ensembles.jit.simd import (
    Vector,
    _as_vector,
    _define_operator,
    _pointer,
    _shuffle,
    _vector_of,
    _VectorType,
    lane_count,
    where,
)

HAS_PERMUTE = LONG_BYTES == 256  # AVX-512. Without it, `look_up` is slower than a plain loop.
LANES = 64
MAX_PERMUTED = 32  # the float32 entries that one instruction chooses among
TRANSPOSED_COLUMNS = 8

_define_operator(operator.rshift, "lshr")


@instruction
def load_lanes(_: Any, array: Any, at: Any) -> Any:
    kind = _VectorType(array.dtype, LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(kind)
        return builder.load(_pointer(context, builder, signature, args, vector), align=1)

    return kind(array, types.int64), emit


@instruction
def store_narrowed(_: Any, array: Any, at: Any, integers: Any) -> Any:
    """Write each lane as an element of an array whose integers may be shorter."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        narrow = ir.VectorType(context.get_value_type(array.dtype), integers.count)
        address = _pointer(context, builder, signature, args, narrow)
        builder.store(builder.trunc(args[2], narrow), address, align=1)

    return types.void(array, types.int64, integers), emit


@instruction
def repeat_index(_: Any, table: Any, index: Any) -> Any:
    """An index in every lane, as wide as the table's entries, which is how a permute takes it."""
    kind = _VectorType(types.Integer.from_bitwidth(table.dtype.bitwidth), LANES)
    return kind(table, types.int64), lambda context, builder, _, args: _as_vector(
        context, builder, args[1], types.int64, kind
    )


@helper
def look_up(table: Array, first: int, last: int, indices: Vector) -> Vector:
    """`table[indices]` for indices in `range(first, last)`, whose length sets the cost.

    The table of floats is read in whole pairs of registers, from its start.
    """
    step = 2 * lane_count(table)
    start = first & -step
    found = _permute(table, start, indices)
    while start + step < last:
        start += step
        found = where(indices < start, found, _permute(table, start, indices))
    return found


@instruction
def _permute(_: Any, table: Any, at: Any, indices: Any) -> Any:
    """`table[at + indices % n]`, where n entries fill two registers."""
    kind, register = _VectorType(table.dtype, indices.count), _vector_of(table)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, count = address_of(context, builder, signature, args), register.count
        places = builder.zext(args[2], ir.VectorType(ir.IntType(table.dtype.bitwidth), kind.count))
        if not HAS_PERMUTE:
            places = builder.and_(places, places.type(2 * count - 1))
            return _gather(builder, address, places, context.get_value_type(kind))
        low, high = (
            builder.load(_line(builder, address, _int(count), half, count), align=1)
            for half in (0, 1)
        )
        name = f"llvm.x86.avx512.vpermi2var.{'pd' if table.dtype == types.float64 else 'ps'}.512"
        parts = (range(lane, lane + count) for lane in range(0, kind.count, count))
        picks = (_shuffle(builder, places, places, part) for part in parts)
        return _joined(builder, [call(builder, name, low.type, low, one, high) for one in picks])

    return kind(table, types.int64, indices), emit


def _gather(builder: Any, address: Any, places: Any, vector: Any) -> Any:
    found = vector(None)
    for lane in map(_int, range(vector.count)):
        entry = builder.load(builder.gep(address, [builder.extract_element(places, lane)]))
        found = builder.insert_element(found, entry, lane)
    return found


@instruction
def transpose(_: Any, source: Any, at: Any, step: Any, out: Any, out_step: Any) -> Any:
    """`out[column * out_step + row] = source[at + row * step + column]`.

    It takes `TRANSPOSED_COLUMNS` columns of `lane_count(source)` rows.
    """
    size, n_rows = TRANSPOSED_COLUMNS, _vector_of(source).count

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = address_of(context, builder, signature, args)
        rows = [
            builder.load(_line(builder, first, args[2], row, size), align=1)
            for row in range(n_rows)
        ]
        squares = [_joined(builder, rows[row::size]) for row in range(size)]
        first = context.make_array(out)(context, builder, args[3]).data
        for column, lanes in enumerate(_transposed(builder, squares)):
            builder.store(lanes, _line(builder, first, args[4], column, n_rows), align=1)

    return types.void(source, types.int64, types.int64, out, types.int64), emit


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Squares side by side. Each pass swaps one bit of the row's number with that of the lane's."""
    count = rows[0].type.count
    for bit in (4, 2, 1):
        rows = [
            _shuffle(
                builder,
                rows[row & ~bit],
                rows[row | bit],
                [(lane & ~bit | row & bit) + count * bool(lane & bit) for lane in range(count)],
            )
            for row in range(len(rows))
        ]
    return rows


def _line(builder: Any, first: Any, step: Any, line: int, count: int) -> Any:
    """A pointer to the `count` elements from `first[line * step]` on."""
    address = builder.gep(first, [builder.mul(step, step.type(line))])
    return builder.bitcast(address, ir.VectorType(first.type.pointee, count).as_pointer())


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        lanes = range(2 * parts[0].type.count)
        parts = [
            _shuffle(builder, *pair, lanes) for pair in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


def _int(value: int) -> Any:
    return ir.IntType(32)(value)
