"""How kernels are compiled.

Kernels never allocate: Python makes their arrays. That lets numba's reference counting be
switched off, whose atomic updates would cost more than the work of a small tree node.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.types import unliteral

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for kernels. An unsigned index spares the check for a negative one, in every access.
unsigned = cast(Callable[[Any], int], np.uint64)
signed = cast(Callable[[Any], int], np.int64)

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_PACKAGE = Path(__file__).parents[1]
_LIBRARY_IMPORT = re.compile(r"^from ensembles\.([\w.]+) import", re.MULTILINE)


def kernel(function: Function) -> Function:
    """A compiled function that Python calls. It releases the GIL, and is cached on disk."""
    compiled = numba.njit(cache=True, fastmath=False, **_OPTIONS)(function)
    # numba stamps its cache with the kernel's own file alone, and would go on running old code
    # after an update to a helper in another module.
    index = compiled._cache._cache_file
    index._source_stamp = _stamp(Path(function.__code__.co_filename))
    index._load_index = partial(_index_or_empty, index._load_index)
    # Before a load it would also set up its compiler: 45 MB that a cached kernel never uses.
    compiled._cache.load_overload = compiled._cache._load_overload
    return cast(Function, compiled)


def _index_or_empty(load: Callable[[], dict[Any, str]]) -> dict[Any, str]:
    """numba unpickles a cache's signatures before its stamp, and their types may be gone since."""
    try:
        return load()
    except (AttributeError, ImportError):
        return {}


def helper(function: Function) -> Function:
    """A compiled function that only other compiled functions call, and that is inlined there."""
    return _inner(function, forceinline=True, fastmath=False)


def routine(function: Function) -> Function:
    """A helper that is large or has many callers. Not copying it keeps compilation short."""
    return _inner(function, forceinline=False, fastmath=False)


def reordered(function: Function) -> Function:
    """A helper on finite floats whose sums and maxima may be reordered, so that they vectorise."""
    return _inner(function, forceinline=True, fastmath={"reassoc", "nnan", "nsz", "contract"})


class _InnerLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into a kernel, which optimises and assembles it all at once.

    numba would do both again at every level of nesting, which doubles the time of a first start.
    """

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _InnerCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, _: Any, *others: Any) -> None:
        super().__init__(typing, target, _InnerLibrary(target.codegen(), "inner"), *others)


def _inner(function: Function, **options: object) -> Function:
    options |= {"no_cpython_wrapper": True, "pipeline_class": _InnerCompiler}
    compiled = numba.njit(**_OPTIONS, **options)(function)
    # numba would compile it again for each constant that it is called with, to no gain.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: resolve(tuple(map(unliteral, args)), kws)
    return cast(Function, compiled)


@cache
def _stamp(path: Path) -> bytes:
    """A digest of a module's source and of all that it imports from this library."""
    source = path.read_text(encoding="utf-8")
    imported = (
        _PACKAGE / f"{name.replace('.', '/')}.py" for name in _LIBRARY_IMPORT.findall(source)
    )
    stamps = b"".join(_stamp(module) for module in imported if module.exists())
    return hashlib.sha256(source.encode() + stamps).digest()
