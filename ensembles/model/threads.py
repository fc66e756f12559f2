"""Threads for work of a millisecond or so, where handing over each item would show."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def share_out(work: Callable[[Item], None], items: Iterable[Item], n_threads: int) -> None:
    """Call `work` on each item. The caller is one of the threads, and each serves itself."""
    waiting = deque(items)

    def serve() -> None:
        try:
            while True:
                try:
                    item = waiting.popleft()
                except IndexError:
                    return
                work(item)
        finally:
            waiting.clear()  # after an error or an interrupt, the others stop too

    n_others = min(n_threads, len(waiting)) - 1
    if n_others < 1:
        return serve()
    with ThreadPoolExecutor(n_others) as pool:
        others = [pool.submit(serve) for _ in range(n_others)]
        serve()
    for other in others:
        other.result()
