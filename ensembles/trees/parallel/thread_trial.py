"""Whether threads pay, found by timing a few trees with them and a few without.

Threads that share a tree exchange cache lines at every node. That takes from 30 ns between
neighbouring cores to over 300 ns between the dies of a large server, where a small tree then grows
sooner on one thread. The tree is the same either way.
"""

from statistics import median

_TIMED_TREES = 3  # each way
_WARMING_TREES = 3
_PERIOD = 250  # trees between trials, since the system may move a thread to another core
_LONG_SECONDS = 0.004  # so long a tree outweighs any exchange
_MARGIN = 0.95


class ThreadTrial:
    def __init__(self, n_threads: int) -> None:
        self._most = self._chosen = n_threads
        self._starts: list[float] = []

    def n_threads(self, now: float) -> int:
        """The threads for a tree that starts now. The work between trees counts as theirs."""
        starts = self._starts
        if len(starts) == _PERIOD:
            starts.clear()
            self._chosen = self._most
        starts.append(now)
        n_timed = len(starts) - 1 - _WARMING_TREES
        if n_timed == _TIMED_TREES and self._seconds(0) < _LONG_SECONDS:
            self._chosen = 1
        elif n_timed == 2 * _TIMED_TREES:
            is_quicker = self._seconds(_TIMED_TREES) < _MARGIN * self._seconds(0)
            self._chosen = self._chosen if is_quicker else self._most
        return self._chosen

    def _seconds(self, first: int) -> float:
        starts = self._starts[_WARMING_TREES + first :]
        return median(starts[at + 1] - starts[at] for at in range(_TIMED_TREES))
