"""Threads that share the column groups of one tree.

Boosting grows one tree at a time, and a node takes microseconds: too little to wake a sleeping
thread for. So assistants watch a board of counters. The grower posts a job and starts on it at
once; each group goes to whoever claims it first, so an assistant that has no core holds nobody up.
"""

import numpy as np

from ensembles.arrays import Array
from ensembles.compiled import helper, kernel
from ensembles.intrinsics import atomic_add, atomic_read, atomic_swap_if, yield_thread
from ensembles.trees.bins import Codes
from ensembles.trees.kept import search_group
from ensembles.trees.layout import ALL_CHANGED, Desk, Growth, Kept

# Places on the board. Those that different threads write lie a cache line apart.
_LINE = 8
_JOB, _SMALLER, _LARGER, DISMISSED = range(4)
_DONE = _LINE
_CLAIMS = 2 * _LINE  # for each group, the last job in which it was claimed

_LOOKS_PER_YIELD = 2000


def new_board(n_groups: int) -> Array:
    return np.zeros(_CLAIMS + n_groups * _LINE, np.int64)


@helper
def search_together(
    smaller: int, larger: int, codes: Codes, growth: Growth, kept: Kept, desk: Desk
) -> None:
    """Fill `kept.splits` for two sibling nodes, or for the root given twice."""
    board = kept.board
    board[_SMALLER], board[_LARGER] = smaller, larger
    atomic_add(board, _JOB, 1)
    _claim_groups(board[_JOB], 0, codes, growth, kept, desk)
    _wait_for(board, _DONE, board[_JOB] * len(codes.members))


@kernel
def assist(first_group: int, codes: Codes, growth: Growth, kept: Kept, desk: Desk) -> None:
    """Work on each job until dismissed. Starting at the same group keeps its cells in cache."""
    job = 0
    while not atomic_read(kept.board, DISMISSED):
        job = _wait_for(kept.board, _JOB, job + 1)
        _claim_groups(job, first_group, codes, growth, kept, desk)


@helper
def _claim_groups(
    job: int, first_group: int, codes: Codes, growth: Growth, kept: Kept, desk: Desk
) -> None:
    board, n_groups = kept.board, len(codes.members)
    for turn in range(n_groups):
        group = (first_group + turn) % n_groups
        if atomic_swap_if(board, _CLAIMS + group * _LINE, job - 1, job):
            smaller, larger = growth.buds[board[_SMALLER]], growth.buds[board[_LARGER]]
            n_siblings = 1 if board[_SMALLER] == board[_LARGER] else 2
            rows, stats = growth.rows[smaller.start : smaller.stop], growth.stats
            n_changed, rules = growth.state[0].n_changed, growth.rules[0]
            afresh = n_changed == ALL_CHANGED
            if not afresh:
                rows, stats = growth.spill[:n_changed], growth.changes
            search_group(
                group, smaller, larger, n_siblings, codes, rows, stats, afresh, rules, kept, desk
            )
            atomic_add(board, _DONE, 1)


@helper
def _wait_for(board: Array, place: int, count: int) -> int:
    looks = 0
    while True:
        seen: int = atomic_read(board, place)
        if seen >= count or (place == _JOB and atomic_read(board, DISMISSED)):
            return seen
        looks += 1
        if looks % _LOOKS_PER_YIELD == 0:
            yield_thread()
