"""The lock-free work queue of the threads that grow one tree.

Boosting grows one tree at a time, and a node takes microseconds: too little to wake a sleeping
thread for. So workers spin on shared counters. The main thread posts a job, which has a part for
each thread, and starts on the first at once. Any other part goes to the first thread that claims
it, so a worker that has no core delays nobody.
"""

from ensembles.arrays import Array
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import atomic_add, atomic_read, compare_and_swap, yield_thread

# The queue has a row of one cache line for the job, and one for each of its parts.
NUMBER, KIND, FIRST_NODE, SECOND_NODE, STOPPED = range(5)
_CLAIMED, _DONE, RESULT, SECOND_RESULT = range(4)  # the first two hold the number of a job
CACHE_LINE = 8  # int64s
MAX_THREADS = 16  # each one adds to the wait at every node

_SPINS_PER_YIELD = 2000


@helper
def post(queue: Array, kind: int, first_node: int, second_node: int) -> int:
    """Post a job, and return its number."""
    queue[0, KIND], queue[0, FIRST_NODE], queue[0, SECOND_NODE] = kind, first_node, second_node
    atomic_add(queue, NUMBER, 1)
    return int(queue[0, NUMBER])


@helper
def next_job(queue: Array, last: int) -> int:
    """Wait for a job after `last`, and return its number, or 0 once stopped."""
    n_spins = 0
    while not atomic_read(queue, STOPPED):
        number: int = atomic_read(queue, NUMBER)
        if number > last:
            return number
        n_spins = _spin(n_spins)
    return 0


@helper
def claim(queue: Array, part: int, job: int) -> bool:
    at = (1 + part) * CACHE_LINE + _CLAIMED
    return bool(atomic_read(queue, at) < job and compare_and_swap(queue, at, job - 1, job))


@helper
def finish(queue: Array, part: int) -> None:
    atomic_add(queue, (1 + part) * CACHE_LINE + _DONE, 1)


@helper
def wait_for_parts(queue: Array, job: int) -> None:
    n_spins = 0
    for line in range(1, len(queue)):
        while atomic_read(queue, line * CACHE_LINE + _DONE) < job:
            n_spins = _spin(n_spins)


@helper
def _spin(n_spins: int) -> int:
    if unsigned(n_spins + 1) % unsigned(_SPINS_PER_YIELD) == 0:
        yield_thread()
    return n_spins + 1
