"""Machine instructions that numba does not offer. They work only inside kernels.

Arrays must be C-contiguous, and an index counts elements from the start, whatever the shape.
"""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_PAIR = ir.VectorType(_INT64, 2)

instruction: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def address_of(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of the element that the first two arguments name."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@instruction
def element(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, signature, args))

    return array.dtype(array, types.int64), emit


@instruction
def add_pair(_: Any, array: Any, at: Any, first: Any, second: Any) -> Any:
    """array[at : at + 2] += first, second on int64, as one vector addition."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(address_of(context, builder, signature, args), _PAIR.as_pointer())
        pair = ir.Constant(_PAIR, None)
        for lane, value in enumerate(args[2:]):
            pair = builder.insert_element(pair, value, _INT32(lane))
        builder.store(builder.add(builder.load(address, align=8), pair), address, align=8)

    return types.void(array, types.int64, types.int64, types.int64), emit


@instruction
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit, or 64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@instruction
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@instruction
def choose(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """`chosen if condition else other` on integers, which the compiler must not make a branch."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), emit


@instruction
def prevent_unrolling(_: Any) -> Any:
    """Stops the compiler from unrolling or vectorising the loop around it.

    A loop of a few turns would only pay for the branches that choose among its versions.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.void(), emit


@instruction
def prevent_inlining(_: Any) -> Any:
    """Stops the compiler from inlining the routine around it.

    In a kernel as large as a tree's, it would keep a hot loop's values on the stack.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.add("noinline")

    return types.void(), emit


@instruction
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start fetching an element that will soon be read. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(address_of(context, builder, signature, args), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(_INT32, (0, 3, 1)))

    return types.void(array, types.int64), emit


@instruction
def atomic_read(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(address_of(context, builder, signature, args), "acquire", 8)

    return types.int64(array, types.int64), emit


@instruction
def atomic_add(_: Any, array: Any, at: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.atomic_rmw("add", address_of(context, builder, signature, args), args[2], "acq_rel")

    return types.void(array, types.int64, types.int64), emit


@instruction
def compare_and_swap(_: Any, array: Any, at: Any, old: Any, new: Any) -> Any:
    """Set the element to `new` if it is `old`, and say whether it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of(context, builder, signature, args)
        outcome = builder.cmpxchg(address, args[2], args[3], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(array, types.int64, types.int64, types.int64), emit


@instruction
def yield_thread(_: Any) -> Any:
    """Let another thread have this core, if one wants it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", _INT32)

    return types.void(), emit
