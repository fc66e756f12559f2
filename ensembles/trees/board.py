"""How the threads that grow one tree meet.

Boosting grows one tree at a time, and a node takes microseconds: too little to wake a sleeping
thread for. So assistants watch a board of counters. The grower posts a job, which has a part for
each thread, and starts on it at once. A part goes to whoever claims it first, so an assistant that
has no core holds nobody up.
"""

from ensembles.arrays import Array
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import atomic_add, atomic_read, compare_and_swap, yield_thread

# The board has a row of one cache line for the job, and one for each of its parts.
NUMBER, KIND, FIRST_NODE, SECOND_NODE, N_CHANGED, DISMISSED = range(6)
_CLAIMED, _DONE, RESULT = range(3)  # the first two hold the number of a job
LINE = 8

_LOOKS_PER_YIELD = 2000


@helper
def post(board: Array, kind: int, first_node: int, second_node: int) -> int:
    """Post a job, and return its number."""
    board[0, KIND], board[0, FIRST_NODE], board[0, SECOND_NODE] = kind, first_node, second_node
    atomic_add(board, NUMBER, 1)
    return int(board[0, NUMBER])


@helper
def next_job(board: Array, last: int) -> int:
    """Wait for a job after the `last`, and return its number, or 0 once dismissed."""
    looks = 0
    while not atomic_read(board, DISMISSED):
        number: int = atomic_read(board, NUMBER)
        if number > last:
            return number
        looks = _look_again(looks)
    return 0


@helper
def claim(board: Array, part: int, job: int) -> bool:
    at = (1 + part) * LINE + _CLAIMED
    return bool(atomic_read(board, at) < job and compare_and_swap(board, at, job - 1, job))


@helper
def finish(board: Array, part: int) -> None:
    atomic_add(board, (1 + part) * LINE + _DONE, 1)


@helper
def wait_for_parts(board: Array, job: int) -> None:
    looks = 0
    for line in range(1, len(board)):
        while atomic_read(board, line * LINE + _DONE) < job:
            looks = _look_again(looks)


@helper
def _look_again(looks: int) -> int:
    if unsigned(looks + 1) % unsigned(_LOOKS_PER_YIELD) == 0:
        yield_thread()
    return looks + 1
