"""SIMD vectors of 64 bytes as values in kernels: `load` one, use operators on it, `store` it.

    store(out, 0, load(values, 8) * 2.0)    # out[0:8] = values[8:16] * 2.0

LLVM vectorises long loops by itself. These are for the short ones in a small tree node, which it
would run one element at a time. On a CPU with narrower vectors it splits each into several.
A lane is one element of a vector. A load or a store always covers a whole vector, so an array
needs `VECTOR_WIDTH` elements of padding after its last one.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from ensembles.jit.intrinsics import address_of, call, instruction

Vector: TypeAlias = Any

VECTOR_WIDTH = 8  # elements of 64 bits in a vector
_BITS = 64 * VECTOR_WIDTH


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, kind: _VectorType) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(given, _VectorType):
        return value
    empty = ir.Constant(context.get_value_type(kind), None)
    scalar = context.cast(builder, value, given, kind.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), kind.count)(None))


def _define_operator(function: Callable[..., Any], name: str) -> None:
    """An operator with a vector on its left. `name` is LLVM's instruction, or a comparison."""
    compares = not name[0].isalpha()

    def result_type(left: Any, right: Any) -> Any:
        if not isinstance(left, _VectorType):
            return None
        return _VectorType(types.boolean, left.count) if compares else left

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = signature.args[0]
        right = _as_vector(context, builder, args[1], signature.args[1], kind)
        is_float = isinstance(kind.dtype, types.Float)
        if not compares:
            return getattr(builder, "f" * is_float + name)(args[0], right)
        if is_float:
            return builder.fcmp_ordered(name, args[0], right)
        compare = builder.icmp_signed if kind.dtype.signed else builder.icmp_unsigned
        return compare(name, args[0], right)

    type_callable(function)(lambda _: result_type)
    lower_builtin(function, _VectorType, types.Any)(emit)


for _function, _name in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.and_: "and_",
    operator.xor: "xor",
    operator.ne: "!=",
    operator.ge: ">=",
    operator.le: "<=",
    operator.gt: ">",
    operator.lt: "<",
}.items():
    _define_operator(_function, _name)


def _vector_of(array: Any) -> _VectorType:
    return _VectorType(array.dtype, _BITS // array.dtype.bitwidth)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    return builder.bitcast(address_of(context, builder, signature, args), vector.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    """A vector of these lanes, which count on from the first vector into the second."""
    picks = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(picks))


@instruction
def lane_count(_: Any, array: Any) -> Any:
    """How many of an array's elements a vector holds."""
    return types.int64(array), lambda *_: ir.IntType(64)(_vector_of(array).count)


@instruction
def load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(_vector_of(array))
        return builder.load(_pointer(context, builder, signature, args, vector), align=1)

    return _vector_of(array)(array, types.int64), emit


@instruction
def load_pairs(_: Any, array: Any, at: Any) -> Any:
    """Eight pairs, as a vector of their first elements and one of their second."""
    result = types.UniTuple(_vector_of(array), 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(array.dtype), 2 * VECTOR_WIDTH)
        pairs = builder.load(_pointer(context, builder, signature, args, vector), align=1)
        parts = [
            _shuffle(builder, pairs, pairs, range(part, 2 * VECTOR_WIDTH, 2)) for part in (0, 1)
        ]
        return context.make_tuple(builder, result, parts)

    return result(array, types.int64), emit


@instruction
def load_strided(_: Any, array: Any, at: Any, step: Any) -> Any:
    """Eight elements: array[at : at + 8 * step : step]."""
    kind = _VectorType(array.dtype, VECTOR_WIDTH)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.Constant(context.get_value_type(kind), None)
        address = address_of(context, builder, signature, args)
        for lane in range(VECTOR_WIDTH):
            vector = builder.insert_element(vector, builder.load(address), ir.IntType(32)(lane))
            address = builder.gep(address, [args[2]])
        return vector

    return kind(array, types.int64, types.int64), emit


@instruction
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    """Write a vector, or a number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = _as_vector(context, builder, args[2], value, _vector_of(array))
        builder.store(vector, _pointer(context, builder, signature, args, vector.type), align=1)

    return types.void(array, types.int64, value), emit


@instruction
def store_first(_: Any, array: Any, at: Any, lanes: Any, count: Any) -> Any:
    """Write only the first `count` lanes, and leave the elements after them alone."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _pointer(context, builder, signature, args, args[2].type)
        numbers = _VectorType(types.int32, lanes.count)
        limit = _as_vector(context, builder, args[3], types.int64, numbers)
        mask = builder.icmp_signed("<", limit.type(list(range(lanes.count))), limit)
        name = f"llvm.masked.store.v{lanes.count}i{lanes.dtype.bitwidth}.p0"
        call(builder, name, ir.VoidType(), args[2], address, ir.IntType(32)(1), mask)

    return types.void(array, types.int64, lanes, types.int64), emit


@instruction
def store_compressed(_: Any, array: Any, at: Any, lanes: Any, bits: Any) -> Any:
    """Write the 32-bit lanes whose bit is set, together. The rest of a vector holds anything."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, vector = address_of(context, builder, signature, args), args[2]
        features = context.codegen().magic_tuple()[2]
        # LLVM's own compress is slow without AVX-512, and LLVM 22 miscompiles it for ARM's SVE.
        if "+avx512f" in features:
            mask = builder.trunc(args[3], ir.IntType(lanes.count))
            mask = builder.bitcast(mask, ir.VectorType(ir.IntType(1), lanes.count))
            name, rest = f"llvm.experimental.vector.compress.v{lanes.count}i32", ir.Undefined
            kept = call(builder, name, vector.type, vector, mask, ir.Constant(vector.type, rest))
            builder.store(kept, builder.bitcast(address, kept.type.as_pointer()), align=1)
        elif "+avx2" in features:
            _compress_by_table(context, builder, address, vector, args[3])
        else:
            _compress_lane_by_lane(builder, address, vector, args[3])

    return types.void(array, types.int64, lanes, types.int64), emit


def _compress_by_table(context: Any, builder: Any, address: Any, vector: Any, bits: Any) -> None:
    """Permute eight lanes at a time. A table has, for each byte, the positions of its set bits."""
    positions = [bytes(bit for bit in range(8) if byte >> bit & 1) for byte in range(256)]
    words = ir.ArrayType(bits.type, 256)([int.from_bytes(one, "little") for one in positions])
    table = context.insert_unique_const(builder.module, "set_bit_positions", words)
    for first in range(0, vector.type.count, 8):
        byte = builder.and_(builder.lshr(bits, bits.type(first)), bits.type(255))
        part = _shuffle(builder, vector, vector, range(first, first + 8))
        word = builder.load(builder.gep(table, [bits.type(0), byte]))
        order = builder.zext(builder.bitcast(word, ir.VectorType(ir.IntType(8), 8)), part.type)
        kept = call(builder, "llvm.x86.avx2.permd", part.type, part, order)
        builder.store(kept, builder.bitcast(address, kept.type.as_pointer()), align=1)
        address = builder.gep(address, [builder.ctpop(byte)])


def _compress_lane_by_lane(builder: Any, address: Any, vector: Any, bits: Any) -> None:
    """Write each lane to the next free place, and move on only if its bit is set."""
    for lane in range(vector.type.count):
        builder.store(builder.extract_element(vector, ir.IntType(32)(lane)), address)
        is_set = builder.and_(builder.lshr(bits, bits.type(lane)), bits.type(1))
        address = builder.gep(address, [is_set])


@instruction
def broadcast(_: Any, number: Any) -> Any:
    """A number in each of eight lanes."""
    kind = _VectorType(types.unliteral(number), VECTOR_WIDTH)
    return kind(number), lambda context, builder, _, args: _as_vector(
        context, builder, args[0], number, kind
    )


@instruction
def as_floats(_: Any, integers: Any) -> Any:
    kind = _VectorType(types.float64, integers.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, (triple, _, features) = (
            context.get_value_type(kind),
            context.codegen().magic_tuple(),
        )
        if triple.startswith("x86") and "+avx512dq" not in features:
            return _convert_by_halves(builder, args[0], floats)
        return builder.sitofp(args[0], floats)

    return kind(integers), emit


def _convert_by_halves(builder: Any, integers: Any, floats: Any) -> Any:
    """Convert int64 to float64 in vector instructions, which x86 lacks before AVX-512.

    Each 32-bit half becomes the mantissa of a power of two, and the powers are then subtracted.
    """
    raised = builder.xor(integers, integers.type(-(2**63)))
    halves = builder.lshr(raised, raised.type(32)), builder.and_(raised, raised.type(2**32 - 1))
    high, low = (
        builder.bitcast(builder.or_(half, half.type((1023 + power) << 52)), floats)
        for half, power in zip(halves, (84, 52), strict=True)
    )
    return builder.fadd(builder.fsub(high, floats(2.0**84 + 2.0**63 + 2.0**52)), low)


@instruction
def bits_of_floats(_: Any, floats: Any) -> Any:
    kind = _VectorType(types.int64, floats.count)
    return kind(floats), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(kind)
    )


@instruction
def where(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """As in numpy, but only `other` may be a number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(
            args[0], args[1], _as_vector(context, builder, args[2], other, chosen)
        )

    return chosen(condition, chosen, other), emit


@instruction
def lane_numbers(_: Any) -> Any:
    """0, 1, ... 7."""
    kind = _VectorType(types.int64, VECTOR_WIDTH)
    return kind(), lambda context, *_: context.get_value_type(kind)(list(range(VECTOR_WIDTH)))


@instruction
def prefix_sums(_: Any, integers: Any) -> Any:
    """The cumulative sums of eight lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, zeros = args[0], args[0].type(None)
        for shift in (1, 2, 4):
            shifted = _shuffle(
                builder, zeros, sums, range(VECTOR_WIDTH - shift, 2 * VECTOR_WIDTH - shift)
            )
            sums = builder.add(sums, shifted)
        return sums

    return integers(integers), emit


@instruction
def broadcast_last(_: Any, lanes: Any) -> Any:
    return lanes(lanes), lambda context, builder, _, args: _shuffle(
        builder, args[0], args[0], [lanes.count - 1] * lanes.count
    )


@instruction
def as_bits(_: Any, condition: Any) -> Any:
    """An integer with a bit for each lane that is true."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(condition.count)), ir.IntType(64))

    return types.int64(condition), emit


@instruction
def sum_of(_: Any, integers: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(builder, args[0], builder.add)

    return integers.dtype(integers), emit


@instruction
def highest_of(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_float = isinstance(signature.return_type, types.Float)
        compare = builder.fcmp_ordered if is_float else builder.icmp_signed
        return _fold(builder, args[0], lambda a, b: builder.select(compare(">", a, b), a, b))

    return lanes.dtype(lanes), emit


def _fold(builder: Any, vector: Any, join: Callable[[Any, Any], Any]) -> Any:
    """Join a vector's halves until one lane is left."""
    while (half := vector.type.count // 2) > 0:
        vector = join(
            *(_shuffle(builder, vector, vector, range(at, at + half)) for at in (0, half))
        )
    return builder.extract_element(vector, ir.IntType(32)(0))
