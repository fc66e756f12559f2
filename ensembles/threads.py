"""The one way to run independent work on threads. Only `trees.parallel` has threads of its own."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_KEPT_THREADS = 256


@cache
def _kept_threads() -> ThreadPoolExecutor:
    """For short work, beside which a new thread is slow to start. They start only when needed."""
    return ThreadPoolExecutor(_MAX_KEPT_THREADS, "stumpery")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_kept_threads.cache_clear)


class ThreadPool:
    """A context in which up to `n_threads` work at once. With one, the caller does all the work."""

    def __init__(self, n_threads: int) -> None:
        self._n_threads = n_threads
        self._executor = ThreadPoolExecutor(n_threads) if n_threads > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield results in order. Only a few run ahead of the reader, which bounds their memory."""
        if not self._executor:
            yield from map(work, items)
            return
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(self._executor.submit(work, item))
            if len(ahead) > 2 * self._n_threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

    def for_each(self, work: Callable[[Item], object], items: Iterable[Item]) -> None:
        """For short work with no result. Each thread, the caller too, takes the next item."""
        if self._n_threads == 1:
            for item in items:
                work(item)
            return
        waiting = deque(items)

        def drain() -> None:
            try:
                while True:
                    try:
                        item = waiting.popleft()
                    except IndexError:
                        return
                    work(item)
            finally:
                waiting.clear()  # after an error or an interrupt, the others stop too

        n_others = min(self._n_threads, len(waiting)) - 1
        others = [_kept_threads().submit(drain) for _ in range(n_others)]
        try:
            drain()
        finally:
            wait(others := [other for other in others if not other.cancel()])
        for other in others:
            other.result()
