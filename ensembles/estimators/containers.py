"""The kinds of `X` that an estimator takes: arrays, data frames, lists and sparse matrices."""

from datetime import date, time, timedelta
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from scipy.sparse import issparse
from sklearn.utils import check_array

from ensembles.arrays import Array, Floats
from ensembles.columns.cells.numbers import EXACT_BELOW
from ensembles.threads import ThreadPool

_NUMBER_KINDS = "fiub"
_READ_TYPES = (str, date, time, timedelta)
_CHECKED_VALUES = 1_000_000  # at a time, on one thread


def is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and nw.dependencies.is_into_dataframe(X)


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and type(X[0]) is dict


def take_rows(X: Any, rows: Array) -> Any:
    if is_frame(X):
        return nw.from_native(X, eager_only=True)[rows.tolist()].to_native()
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return (X.tocsr() if issparse(X) else np.asarray(X))[rows]


def checked(X: Any) -> Any:
    return check_array(X, "csr", dtype=np.float64, ensure_all_finite="allow-nan")


def as_table(X: Any) -> Any:
    """A pandas or polars frame, or a two-dimensional array of numbers or of cells to read."""
    if issparse(X):
        return checked(X).toarray()
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in _NUMBER_KINDS + "mM":
        return X
    if is_frame(X) and min(X.shape):
        return X if hasattr(X, "iloc") else pl.DataFrame(X)
    if isinstance(X, list | tuple) or getattr(X, "dtype", np.dtype(float)).kind in "OU":
        cells = np.asarray(X, object)
        kinds = set(map(type, cells.flat)) if cells.ndim == 2 else ()
        if any(issubclass(kind, _READ_TYPES) or kind.__name__ == "NAType" for kind in kinds):
            return cells
        if any(issubclass(kind, int | np.integer) for kind in kinds):
            return cells if has_long_integers(numbers := checked(X)) else numbers
    return checked(X)


def has_long_integers(numbers: Floats) -> bool:
    """Whether float64 may have merged different integers, which can be codes."""
    return bool(np.fmax.reduce(numbers, None) >= EXACT_BELOW)


def as_numbers(X: Any) -> Floats | None:
    """The table as float64, if all its columns are of number types."""
    if isinstance(X, np.ndarray):
        return X.astype(np.float64, copy=False) if X.dtype.kind in _NUMBER_KINDS else None
    if isinstance(X, pl.DataFrame):
        is_plain = all(
            kind.is_integer() or kind.is_float() or kind == pl.Boolean for kind in X.dtypes
        )
        return X.cast(pl.Float64).to_numpy() if is_plain else None
    is_plain = all(isinstance(one, np.dtype) and one.kind in _NUMBER_KINDS for one in set(X.dtypes))
    return X.to_numpy(np.float64) if is_plain else None


def split_columns(X: Any) -> list[Any]:
    if isinstance(X, np.ndarray):
        return list(X.T)
    return X.get_columns() if isinstance(X, pl.DataFrame) else [cells for _, cells in X.items()]


def is_categorical(column: Any) -> bool:
    if isinstance(column, pl.Series):
        return column.dtype in (pl.Categorical, pl.Enum)
    return str(getattr(column, "dtype", "")) == "category"


def has_infinity(matrix: Floats, n_threads: int) -> bool:
    if matrix.size <= _CHECKED_VALUES:
        return bool(np.count_nonzero(np.isinf(matrix)))  # for one row, thrice as quick as any()
    lines = matrix.T if matrix.flags.f_contiguous else matrix
    parts = np.array_split(lines, min(len(lines), -(-matrix.size // _CHECKED_VALUES)))
    found: list[bool] = []
    with ThreadPool(n_threads) as pool:  # `map` would start new threads
        pool.for_each(lambda part: found.append(bool(np.isinf(part).any())), parts)
    return any(found)
