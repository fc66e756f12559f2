"""Limiting BLAS to one thread while solvers run or networks train.

Their matrices are too narrow to gain from more, BLAS's waiting threads take the cores from the
members that train beside them, and the number of threads would change the last bits of a model.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from ensembles.imports import import_lock

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@cache
def _controller() -> ThreadpoolController:
    """It knows only the libraries that are loaded, and SciPy has a BLAS of its own."""
    with import_lock:
        import_module("scipy.linalg")
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the first thread in sets it and the last lifts it."""
    global _holders
    controller = _controller()
    with _lock:
        if not _holders:
            _limit.enter_context(controller.limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
