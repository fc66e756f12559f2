"""A matrix of any layout as one flat array, from which a kernel copies parts of columns."""

from numpy.lib.stride_tricks import as_strided

from ensembles.arrays import Array
from ensembles.jit.decorators import helper, unsigned
from ensembles.jit.intrinsics import prefetch
from ensembles.jit.shuffles import TRANSPOSED_COLUMNS, transpose
from ensembles.jit.simd import lane_count

_PREFETCH_DISTANCE = 16


def flatten(X: Array) -> tuple[Array, tuple[int, int]]:
    """The values, read-only, and the steps from one row to the next and one column to the next."""
    (n_rows, n_columns), size = X.shape, X.itemsize
    if not X.flags.c_contiguous and X.strides[0] == size and X.strides[1] > 0 and X.flags.aligned:
        # A block of a data frame's rows, which `ravel` would copy.
        steps = 1, X.strides[1] // size
        values = as_strided(X, (steps[1] * (n_columns - 1) + n_rows,), (size,))
    else:
        values, steps = X.ravel(), (n_columns, 1)
    values.setflags(write=False)
    return values, steps


@helper
def copy_columns(source: Array, row_step: int, n_rows: int, out: Array) -> int:
    """Copy the column that `source` starts in to `out` [column, row], and perhaps the next few.

    Gives their number. Any past the matrix's last column hold anything.
    """
    if row_step == 1:
        for row in range(n_rows):
            out[0, row] = source[row]
        return 1
    at_once, n_readable = lane_count(source), (len(source) - TRANSPOSED_COLUMNS) // row_step + 1
    n_transposed = min(n_rows, n_readable) & -at_once
    if n_transposed <= 0:
        for row in range(n_rows):
            out[0, row] = source[unsigned(row * row_step)]
        return 1
    for row in range(0, n_transposed, at_once):
        for line in range(row, row + at_once):
            prefetch(source, line * row_step + _PREFETCH_DISTANCE)
        transpose(source, row * row_step, row_step, out[0, row:], out.shape[1])
    for row in range(n_transposed, n_rows):
        for column, value in enumerate(source[row * row_step :][:TRANSPOSED_COLUMNS]):
            out[column, row] = value
    return TRANSPOSED_COLUMNS
