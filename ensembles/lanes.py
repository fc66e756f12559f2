"""Vectors of 64 bytes as values in kernels: `load` one, use operators on it, `store` it.

The compiler vectorises long loops by itself. These are for the short ones in a small tree node,
which it would run one element at a time. On a CPU with narrower vectors it splits them up.
A load or a store always covers a whole vector, so arrays need `SLACK` after their last element.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from ensembles.intrinsics import address_of, instruction

Lanes: TypeAlias = Any

SLACK = 8  # elements of 64 bits in a vector
_BITS = 64 * SLACK


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: _LanesType) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(given, _LanesType):
        return value
    empty = ir.Constant(context.get_value_type(kind), None)
    scalar = context.cast(builder, value, given, kind.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), kind.count)(None))


def _define(function: Callable[..., Any], name: str) -> None:
    """An operator with a vector on its left. `name` is LLVM's instruction, or a comparison."""
    compares = not name.isalpha() and name != "and_"

    def result_type(left: Any, right: Any) -> Any:
        if not isinstance(left, _LanesType):
            return None
        return _LanesType(types.boolean, left.count) if compares else left

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = signature.args[0]
        right = _spread(context, builder, args[1], signature.args[1], kind)
        is_float = isinstance(kind.dtype, types.Float)
        if compares:
            return (builder.fcmp_ordered if is_float else builder.icmp_signed)(name, args[0], right)
        return getattr(builder, "f" * is_float + name)(args[0], right)

    type_callable(function)(lambda _: result_type)
    lower_builtin(function, _LanesType, types.Any)(emit)


for _function, _name in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.and_: "and_",
    operator.ge: ">=",
    operator.gt: ">",
    operator.lt: "<",
}.items():
    _define(_function, _name)


@instruction
def load(_: Any, array: Any, at: Any) -> Any:
    kind = _LanesType(array.dtype, _BITS // array.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(kind).as_pointer()
        address = builder.bitcast(address_of(context, builder, signature, args), pointer)
        return builder.load(address, align=1)

    return kind(array, types.int64), emit


@instruction
def load_apart(_: Any, array: Any, at: Any, step: Any) -> Any:
    """Eight elements that lie `step` apart."""
    kind = _LanesType(array.dtype, SLACK)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.Constant(context.get_value_type(kind), None)
        address = address_of(context, builder, signature, args)
        for lane in range(SLACK):
            vector = builder.insert_element(vector, builder.load(address), ir.IntType(32)(lane))
            address = builder.gep(address, [args[2]])
        return vector

    return kind(array, types.int64, types.int64), emit


@instruction
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    """Write a vector, or a number in every lane."""
    kind = _LanesType(array.dtype, _BITS // array.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = _spread(context, builder, args[2], value, kind)
        address = address_of(context, builder, signature, args)
        builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)

    return types.void(array, types.int64, value), emit


@instruction
def everywhere(_: Any, number: Any) -> Any:
    kind = _LanesType(types.unliteral(number), SLACK)
    return kind(number), lambda context, builder, _, args: _spread(
        context, builder, args[0], number, kind
    )


@instruction
def as_floats(_: Any, integers: Any) -> Any:
    kind = _LanesType(types.float64, integers.count)
    return kind(integers), lambda context, builder, _, args: builder.sitofp(
        args[0], context.get_value_type(kind)
    )


@instruction
def where(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], _spread(context, builder, args[2], other, chosen))

    return chosen(condition, chosen, other), emit


@instruction
def first_lanes(_: Any, count: Any) -> Any:
    """True in so many lanes, from the first on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limit = _spread(context, builder, args[0], types.int64, _LanesType(types.int64, SLACK))
        return builder.icmp_signed("<", limit.type(list(range(SLACK))), limit)

    return _LanesType(types.boolean, SLACK)(types.int64), emit


@instruction
def as_bits(_: Any, condition: Any) -> Any:
    """An integer with a bit for each lane that is true."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(condition.count)), ir.IntType(64))

    return types.int64(condition), emit


@instruction
def sum_of(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(
            builder, args[0], builder.fadd if lanes.dtype == types.float64 else builder.add
        )

    return lanes.dtype(lanes), emit


@instruction
def highest_of(_: Any, floats: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(
            builder, args[0], lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
        )

    return floats.dtype(floats), emit


def _fold(builder: Any, vector: Any, join: Callable[[Any, Any], Any]) -> Any:
    """Join a vector's halves until one lane is left."""
    while (half := vector.type.count // 2) > 0:
        picks = ir.VectorType(ir.IntType(32), half)
        halves = (picks(list(range(start, start + half))) for start in (0, half))
        vector = join(*(builder.shuffle_vector(vector, vector, lanes) for lanes in halves))
    return builder.extract_element(vector, ir.IntType(32)(0))
