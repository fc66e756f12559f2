"""`numba.njit`, made faster to run, compile and load through numba's private interfaces."""

from types import SimpleNamespace
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.types import unliteral

from ensembles.jit.cache import KernelCache

# No reference counting: its atomic updates would cost more than the work of a small tree node.
_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True}


def compile_kernel(function: Any, **options: object) -> Any:
    compiled = numba.njit(function, **_OPTIONS, **options)
    compiled._cache = KernelCache(function)
    return compiled


def compile_helper(function: Any, **options: object) -> Any:
    options |= {"no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}
    compiled = numba.njit(function, **_OPTIONS, **options)
    # numba would compile it again for each constant that it is called with, to no gain.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: resolve(tuple(map(unliteral, args)), kws)
    return compiled


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into a kernel, which optimises and assembles it all at once.

    numba would do both again at every level of nesting, which doubles the time of a first start.
    """

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, _: Any, *others: Any) -> None:
        super().__init__(typing, target, _HelperLibrary(target.codegen(), "helper"), *others)
