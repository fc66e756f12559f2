"""A digest of a function and of all that it reaches, for the kernel cache.

It follows the objects that the bytecode names, as numba does when it compiles, so it is no matter
how they were imported. Comments, docstrings, line numbers and file paths do not count.
"""

import hashlib
import sys
from collections.abc import Iterator
from enum import EnumMeta
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types

_VERSIONED_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}


def fingerprint(value: object) -> str:
    return hashlib.sha256("\0".join(_describe(value, {})).encode()).hexdigest()


def _describe(value: Any, seen: dict[object, int]) -> Iterator[str]:
    """Strings that are the same in every process, and differ where compiled code could."""
    if isinstance(value, tuple | list):
        yield f"{type(value).__name__} {getattr(value, '_fields', '')} of {len(value)}"
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, FunctionType) and not _is_library(value.__module__):
        if value in seen:
            yield f"function {seen[value]}"
        else:
            seen[value] = len(seen)
            yield from _describe(_function_parts(value), seen)
    elif (parts := _parts(value)) is not None:
        yield from _describe(parts, seen)
    else:
        yield repr(value)


def _parts(value: Any) -> object:
    """What stands for a value whose `repr` says too little, or holds an address or a path."""
    if isinstance(value, types.BaseNamedTuple):
        return value.instance_class, value.types
    if isinstance(value, types.BaseTuple):
        return value.types
    if isinstance(value, types.Type):
        return [value.name]
    if isinstance(value, CodeType):
        return _code_parts(value, docstring=None)
    if isinstance(value, ModuleType):
        # `from numba import types` gives either module, by what was imported before.
        return [value.__name__.replace("numba.core.types", "numba.types")]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, EnumMeta):
        return list(value)
    if hasattr(value, "py_func"):  # a compiled function
        return value.py_func, value.targetoptions
    if hasattr(value, "_defn"):  # an intrinsic
        return [value._defn]
    if hasattr(value, "__qualname__"):  # a class, or a library's function
        fields = getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
        return getattr(value, "__module__", None), value.__qualname__, fields
    return None


def _function_parts(function: FunctionType) -> object:
    code = function.__code__
    return (
        function.__module__,
        function.__qualname__,
        _code_parts(code, function.__doc__),
        function.__defaults__,
        [cell.cell_contents for cell in function.__closure__ or ()],
        list(_named_values(function.__globals__, _names(code), set())),
    )


def _code_parts(code: CodeType, docstring: str | None) -> object:
    constants = list(code.co_consts)
    if docstring is not None and constants[:1] == [docstring]:
        constants[0] = None
    return code.co_code, code.co_argcount, code.co_names, code.co_varnames, constants


def _names(code: CodeType) -> list[str]:
    """The globals and attributes that a function and those nested in it name."""
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for inner in nested for name in _names(inner))]


def _named_values(scope: dict[str, Any], names: list[str], visited: set[str]) -> Iterator[object]:
    """The values of these names in a module, and in the modules that they lead to."""
    visited.add(scope["__name__"])
    for name in filter(scope.__contains__, names):
        value = scope[name]
        yield name, value
        is_module = isinstance(value, ModuleType)
        if is_module and value.__name__ not in visited and not _is_library(value.__name__):
            yield from _named_values(vars(value), names, visited)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _VERSIONED_LIBRARIES
