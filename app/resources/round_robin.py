"""Bounds how many heavy tasks run at once, so that the event loop finds a core and the GIL free.

The operating system shares the cores evenly among all threads, and may suspend the one that holds
the GIL while all the others run.
"""

import math
import threading
import time
from collections import deque

_SLICE_SECONDS = 0.02
# After this long a task no longer counts as running. It may be blocked, even by a waiting one.
_LATE_SECONDS = 0.1
_SPARING_SECONDS = 10


class RoundRobin:
    """Cooperative time slices for threads, which run one for each core at a time."""

    def __init__(self, n_cores: int) -> None:
        self._n_cores = n_cores
        self._sparing_until = -math.inf
        self._slice_starts: dict[object, float] = {}
        self._waiting: deque[object] = deque()
        self._changed = threading.Condition()

    def spare_a_core(self) -> None:
        """Run one task fewer for a while. It costs throughput, so it is not the rule."""
        self._sparing_until = time.monotonic() + _SPARING_SECONDS

    def wait_for_slice(self, task: object) -> None:
        """Returns at once during the task's slice, and otherwise when its next one starts."""
        if time.monotonic() - self._slice_starts.get(task, -math.inf) < _SLICE_SECONDS:
            return
        with self._changed:
            self.end_slice(task)
            self._waiting.append(task)
            self._changed.wait_for(lambda: self._waiting[0] is task)
            while (seconds := self._seconds_until_room()) > 0:
                self._changed.wait(seconds)
            self._slice_starts[self._waiting.popleft()] = time.monotonic()
            self._changed.notify_all()

    def end_slice(self, task: object) -> None:
        with self._changed:
            if self._slice_starts.pop(task, None) is not None:
                self._changed.notify_all()

    def _seconds_until_room(self) -> float:
        """If no slice ends before."""
        now, starts = time.monotonic(), sorted(self._slice_starts.values())
        n_places = max(1, self._n_cores - (now < self._sparing_until))
        return starts[-n_places] + _LATE_SECONDS - now if len(starts) >= n_places else 0
