"""The work on a large node, as jobs whose parts several threads can do at once.

Searching is shared out by columns. Partitioning is shared out by rows, and so is filling where the
rows far outnumber the cells: each thread then reads only its own, into a histogram of its own.
"""

from ensembles.arrays import Array, Record
from ensembles.jit.decorators import helper, kernel, routine, unsigned
from ensembles.trees.bins import LANES, Codes
from ensembles.trees.board import (
    FIRST_NODE,
    KIND,
    N_CHANGED,
    RESULT,
    SECOND_NODE,
    claim,
    finish,
    next_job,
    post,
    wait_for_parts,
)
from ensembles.trees.kept import add_histogram, fill_columns, search_columns
from ensembles.trees.layout import ALL_CHANGED, Desk, Growth, Kept, Table
from ensembles.trees.partition import ROW_STEP, Room, mark_sides, move_rows, partition

_MARK, _MOVE, _FILL, _ADD_AND_SEARCH, _FILL_AND_SEARCH = range(5)
_ROWS_TO_SHARE = 6000  # in partitioning


@helper
def partition_together(index: int, table: Table, growth: Growth, kept: Kept, desk: Desk) -> None:
    bud = growth.buds[unsigned(index)]
    rows = growth.rows[bud.start : bud.stop]
    if len(kept.partials) == 0 or len(rows) < _ROWS_TO_SHARE:
        partition(growth.tree, index, bud.cut, table.codes, table.raw, rows, growth.room)
        return
    for kind in range(_MARK, _MOVE + 1):
        _share(kind, index, index, table, growth, kept, desk)


@helper
def search_together(
    smaller: int, larger: int, table: Table, growth: Growth, kept: Kept, desk: Desk
) -> None:
    """Fill `kept.splits` for two sibling nodes, or for the root given twice."""
    n_rows = len(_rows_to_add(growth.buds[smaller], growth, kept.board)[0])
    by_rows = len(kept.partials) > 0 and n_rows >= growth.rules[0].share_rows_from
    if by_rows:
        _share(_FILL, smaller, larger, table, growth, kept, desk)
    kind = _ADD_AND_SEARCH if by_rows else _FILL_AND_SEARCH
    _share(kind, smaller, larger, table, growth, kept, desk)


@helper
def _share(
    kind: int, first: int, second: int, table: Table, growth: Growth, kept: Kept, desk: Desk
) -> None:
    job = post(kept.board, kind, first, second)
    _claim_parts(job, 0, table, growth, kept, desk)
    wait_for_parts(kept.board, job)


@kernel
def assist(own_part: int, table: Table, growth: Growth, kept: Kept, desk: Desk) -> None:
    """Work on each job until dismissed. Starting with the same part keeps its memory in cache."""
    job = next_job(kept.board, 0)
    while job:
        _claim_parts(job, own_part, table, growth, kept, desk)
        job = next_job(kept.board, job)


@routine
def _claim_parts(
    job: int, own_part: int, table: Table, growth: Growth, kept: Kept, desk: Desk
) -> None:
    board, n_parts = kept.board, len(kept.board) - 1
    for turn in range(own_part, own_part + n_parts):
        part = turn - n_parts if turn >= n_parts else turn
        if claim(board, part, job):
            if board[0, KIND] <= _MOVE:
                _partition_part(part, table, growth, board)
            elif board[0, KIND] == _FILL:
                _fill_part(part, table.codes, growth, kept)
            else:
                _search_part(part, table.codes, growth, kept, desk)
            finish(board, part)


@helper
def _span(part: int, n_parts: int, n_rows: int) -> tuple[int, int]:
    size = -(-n_rows // (n_parts * ROW_STEP)) * ROW_STEP
    return min(part * size, n_rows), min((part + 1) * size, n_rows)


@helper
def _partition_part(part: int, table: Table, growth: Growth, board: Array) -> None:
    index = board[0, FIRST_NODE]
    bud = growth.buds[index]
    rows = growth.rows[bud.start : bud.stop]
    start, stop = _span(part, len(board) - 1, len(rows))
    room = Room(growth.room.sides[start:], growth.room.spill[start:])
    if board[0, KIND] == _MARK:
        n_right = mark_sides(
            growth.tree, index, bud.cut, table.codes, table.raw, rows[start:stop], room
        )
        board[1 + part, RESULT] = n_right
        return
    right_before = right_from_here = 0
    for other in range(len(board) - 1):
        right_before += board[1 + other, RESULT] * (other < part)
        right_from_here += board[1 + other, RESULT] * (other >= part)
    move_rows(room, stop - start, rows, start - right_before, len(rows) - right_from_here)


@helper
def _rows_to_add(bud: Record, growth: Growth, board: Array) -> tuple[Array, Array, bool]:
    """The rows that a node's histograms lack, their stats, and whether those are the table's."""
    if board[0, N_CHANGED] == ALL_CHANGED:
        return growth.rows[bud.start : bud.stop], growth.stats, True
    return growth.room.spill[: board[0, N_CHANGED]], growth.changes, False


@helper
def _fill_part(part: int, codes: Codes, growth: Growth, kept: Kept) -> None:
    """Add a share of the rows to all columns."""
    board, bud = kept.board, growth.buds[kept.board[0, FIRST_NODE]]
    rows, stats, by_row = _rows_to_add(bud, growth, board)
    start, stop = _span(part, len(board) - 1, len(rows))
    rows, stats = rows[start:stop], stats[0 if by_row else 2 * start :]
    filled, afresh = (
        kept.partials[part - 1] if part else kept.histograms[bud.slot],
        by_row or part > 0,
    )
    for members in codes.members:
        columns = members[: _count_columns(members)]
        fill_columns(filled, afresh, columns, codes, rows, stats, by_row, growth.rules[0])


@helper
def _search_part(part: int, codes: Codes, growth: Growth, kept: Kept, desk: Desk) -> None:
    """Complete the histograms of a share of the columns, and search them."""
    board, rules = kept.board, growth.rules[0]
    siblings = growth.buds[board[0, FIRST_NODE]], growth.buds[board[0, SECOND_NODE]]
    rows, stats, by_row = _rows_to_add(siblings[0], growth, board)
    filled, first, last = (
        kept.histograms[siblings[0].slot],
        kept.shares[part],
        kept.shares[part + 1],
    )
    for group in range(first // LANES, -(-last // LANES)):
        members = codes.members[group][max(first - group * LANES, 0) : last - group * LANES]
        columns = members[: _count_columns(members)]
        if board[0, KIND] == _ADD_AND_SEARCH:
            for partial in kept.partials:
                add_histogram(filled, partial, columns, codes, rules)
        elif len(columns):
            fill_columns(filled, by_row, columns, codes, rows, stats, by_row, rules)
        search_columns(columns, siblings, codes, rules, kept, desk, growth.drafts)


@helper
def _count_columns(members: Array) -> int:
    count = 0
    for column in members:
        count += column >= 0
    return count
