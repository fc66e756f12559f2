"""Vectors that fill four of the CPU's registers. All of `simd` works on them too.

They are for a chain of steps in which each waits for the last, as the registers' chains overlap.
"""

from typing import Any

from numba import types
from numba.core import config
from numba.core.codegen import get_host_cpu_features

from ensembles.jit.intrinsics import instruction
from ensembles.jit.simd import _pointer, _VectorType

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LONG_BYTES = 256 if "+avx512bw" in _FEATURES else 128  # eight registers, where they have 16 bytes


@instruction
def load_long(_: Any, array: Any, at: Any) -> Any:
    kind = _VectorType(array.dtype, 8 * LONG_BYTES // array.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(kind)
        return builder.load(_pointer(context, builder, signature, args, vector), align=1)

    return kind(array, types.int64), emit
