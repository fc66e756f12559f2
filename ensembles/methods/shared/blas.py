"""Limiting BLAS to one thread while solvers run or networks train.

Their matrices are too narrow to gain from more, BLAS's waiting threads take the cores from the
members that train beside them, and the number of threads would change the last bits of a model.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from ensembles.imports import import_lock

_lock = threading.Lock()
_limit = ExitStack()
_limited: set[ThreadpoolController] = set()
_holders = 0


@cache
def _controller(has_scipy: bool) -> ThreadpoolController:
    """It knows only the libraries that are loaded, and SciPy has a BLAS of its own."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the first thread in sets it and the last lifts it.

    Import a solver first. SciPy is not loaded here, as it would add 25 MB to an idle worker.
    """
    global _holders
    with import_lock:
        controller = _controller("scipy.linalg" in sys.modules)
    with _lock:
        if controller not in _limited:
            _limit.enter_context(controller.limit(limits=1, user_api="blas"))
            _limited.add(controller)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
                _limited.clear()
