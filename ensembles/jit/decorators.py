"""The decorators that compile a function with numba.

A kernel is called from Python; the other kinds only from compiled code. None may allocate, so
Python passes in every array. With STUMPERY_PLAIN_NUMBA=1 they use numba's public interface alone:
results are the same, but kernels run more slowly and are compiled again in every process.
"""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

PLAIN_NUMBA = os.environ.get("STUMPERY_PLAIN_NUMBA") == "1"

if PLAIN_NUMBA:
    import scipy.linalg  # noqa: F401 (or the compiler would, in any thread; see `imports`)

    compile_kernel = compile_helper = numba.njit
else:
    from ensembles.jit.tuning import compile_helper, compile_kernel

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for kernels. An unsigned index spares the check for a negative one, in every access.
unsigned = cast(Callable[[Any], int], np.uint64)
signed = cast(Callable[[Any], int], np.int64)

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_REORDERED = {"reassoc", "nnan", "nsz", "contract"}


def kernel(function: Function) -> Function:
    """A compiled function that Python calls. It releases the GIL, and is cached on disk."""
    return cast(Function, compile_kernel(function, fastmath=False, **_OPTIONS))


def helper(function: Function) -> Function:
    """A compiled function that only other compiled functions call, and that is inlined there."""
    return cast(Function, compile_helper(function, forceinline=True, fastmath=False, **_OPTIONS))


def routine(function: Function) -> Function:
    """A helper that is large or has many callers. Not inlining it keeps compilation short."""
    return cast(Function, compile_helper(function, forceinline=False, fastmath=False, **_OPTIONS))


def reordered(function: Function) -> Function:
    """A helper on finite floats whose sums and maxima may be reordered, so that they vectorise."""
    compiled = compile_helper(function, forceinline=True, fastmath=_REORDERED, **_OPTIONS)
    return cast(Function, compiled)


def reordered_kernel(function: Function) -> Function:
    """A kernel that is `reordered` as a whole."""
    return cast(Function, compile_kernel(function, fastmath=_REORDERED, **_OPTIONS))


def without_dispatch(function: Function) -> Function:
    """A kernel that has just run, for more calls whose arguments have exactly the same types.

    numba then skips finding those types, which for dozens of arrays takes about 10 µs.
    """
    versions = list(cast(Any, function).overloads.values())
    return versions[0].entry_point if len(versions) == 1 else function
