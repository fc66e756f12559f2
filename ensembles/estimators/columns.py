"""From an array or a data frame to the matrix that models take, and back."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from ensembles.arrays import Array, Bools, Floats
from ensembles.errors import EnsembleError, ParameterError
from ensembles.estimators.levels import NUMBERS, Factored, Levels, is_value
from ensembles.threads import ThreadPool

_TEXT = (nw.String, nw.Categorical, nw.Enum)
_LEAST_FACTORED_ROWS = 2000
_CHECKED_CELLS = 1_000_000  # at a time, on one thread


@dataclass
class Columns:
    """The levels of each category column, and the names and library of a data frame."""

    levels: dict[int, Levels] = field(default_factory=dict)
    names: list[Any] | None = None
    backend: Any = None

    @classmethod
    def learn(cls, X: Any, categorical_features: Any) -> Self:
        """Text and categorical columns of a data frame are categories, as are those listed."""
        columns, chosen = cls(), set()
        if _is_frame(X):
            frame = nw.from_native(X, eager_only=True)
            columns.names, columns.backend = frame.columns, frame.implementation
            chosen = _category_columns(frame)
        if chosen or categorical_features is not None:
            cells = _cells(X, chosen)
            chosen |= _listed(categorical_features, len(cells), columns.names)
            columns.levels = {index: Levels(cells[index], index) for index in chosen}
        return columns

    def match(self, X: Any) -> bool:
        """Whether `X` is plainly the kind of table that was learned, its width aside."""
        if self.names is None:
            return type(X) is np.ndarray
        return list(getattr(X, "columns", ())) == self.names

    def categorical(self, n_features: int) -> Bools:
        mask = np.zeros(n_features, np.bool_)
        mask[list(self.levels)] = True
        return mask

    def encode(self, X: Any, n_threads: int = 1) -> Floats:
        """Numbers as float64 and categories as codes, with NaN for gaps and unseen levels."""
        if not self.levels and _is_frame(X):
            X = np.asarray(X)
        if self.levels and _is_numbers(X):
            X = self._recoded(X)
        elif self.levels or (self.names is not None and getattr(X, "dtype", None) == "O"):
            cells = _cells(X, self.levels)
            X = np.empty((len(cells[0]), len(cells)), order="F")
            for index, column in enumerate(cells):
                X[:, index] = self._encode_column(index, column)
        # scikit-learn's checks take longer than a small prediction, so the usual case skips them.
        if _is_numbers(X):
            matrix: Floats = X.astype(np.float64, copy=False)
            if not _has_infinity(matrix, n_threads):
                return matrix
        return np.asarray(check_array(X, dtype=np.float64, ensure_all_finite="allow-nan"))

    def decode(self, X: Floats) -> Any:
        """The matrix as the kind of table that was learned, for scikit-learn's own estimators."""
        if self.names is None and not self.levels:
            return X
        cells = list(X.T)
        for index, levels in self.levels.items():
            values = np.array([*levels.values, None], object)
            cells[index] = values[np.nan_to_num(cells[index], nan=-1).astype(np.int64)]
        if self.names is None:
            return np.column_stack(cells)
        named = {
            name: column.tolist() if index in self.levels else column
            for index, (name, column) in enumerate(zip(self.names, cells, strict=True))
        }
        return nw.from_dict(named, backend=self.backend).to_native()

    def _recoded(self, X: Array) -> Array:
        """The matrix is copied only if some category's cells are not their own codes."""
        matrix = X
        for index, levels in self.levels.items():
            cells = X[:, index]
            if (codes := levels.encode(cells)) is not cells:
                matrix = X.astype(np.float64) if matrix is X else matrix
                matrix[:, index] = codes
        return matrix

    def _encode_column(self, index: int, cells: Any) -> Any:
        if index in self.levels:
            return self.levels[index].encode(cells)
        if cells.dtype == object:
            return [cell if is_value(cell) else np.nan for cell in cells]
        return cells


def _is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and nw.dependencies.is_into_dataframe(X)


def _is_numbers(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in NUMBERS


def _has_infinity(matrix: Floats, n_threads: int) -> bool:
    if matrix.size <= _CHECKED_CELLS:
        return bool(np.isinf(matrix).any())
    lines = matrix.T if matrix.flags.f_contiguous else matrix
    parts = np.array_split(lines, min(len(lines), -(-matrix.size // _CHECKED_CELLS)))
    found: list[bool] = []
    with ThreadPool(n_threads) as pool:
        pool.for_each(lambda part: found.append(bool(np.isinf(part).any())), parts)
    return any(found)


def _cells(X: Any, categories: Container[int]) -> Sequence[Any]:
    """Each column as an array of its own type, or `Factored` if it is one of the categories."""
    if _is_frame(X):
        columns = enumerate(nw.from_native(X, eager_only=True).iter_columns())
        return [_category(one) if index in categories else one.to_numpy() for index, one in columns]
    if not _is_numbers(X):
        kind = None if isinstance(X, np.ndarray) else object
        X = check_array(X, dtype=kind, ensure_all_finite=False)
    return list(X.T)


def _category(column: Any) -> Array | Factored:
    if len(column) < _LEAST_FACTORED_ROWS or column.dtype not in _TEXT:
        return np.asarray(column.to_numpy())
    if column.implementation.is_pandas():
        places, distinct = column.to_native().factorize()
        return Factored(np.asarray(distinct), places)
    distinct = column.drop_nulls().unique().to_list()
    places = column.replace_strict(
        distinct, list(range(len(distinct))), default=-1, return_dtype=nw.Int32
    )
    return Factored(np.array(distinct, object), places.to_numpy())


def _category_columns(frame: Any) -> set[int]:
    chosen: set[int] = set()
    # pandas says at once that all are numbers, where a schema takes a step for each column.
    kinds = set(getattr(frame.to_native(), "dtypes", [None]))
    if all(isinstance(kind, np.dtype) and kind.kind in NUMBERS for kind in kinds):
        return chosen
    for index, (name, kind) in enumerate(frame.schema.items()):
        if kind.is_temporal():
            raise EnsembleError(f"Column {name!r} holds dates or times; turn it into numbers.")
        if kind in _TEXT or (
            kind == nw.Object and any(isinstance(cell, str) for cell in frame.get_column(name))
        ):
            chosen.add(index)
    return chosen


def _listed(features: Any, n_features: int, names: list[Any] | None) -> set[int]:
    """The positions that `categorical_features` gives by position, by name or as a mask."""
    if features is None or (isinstance(features, str) and features == "from_dtype"):
        return set()
    listed = np.atleast_1d(np.array(features, object)).tolist()
    if len(listed) == n_features and all(isinstance(one, bool | np.bool_) for one in listed):
        return {index for index, flag in enumerate(listed) if flag}
    places = {name: index for index, name in enumerate(names or ())}
    places |= {index: index for index in range(n_features)}
    for feature in listed:
        if isinstance(feature, bool | np.bool_) or feature not in places:
            raise ParameterError(
                f"categorical_features holds {feature!r}; give column names, positions under "
                f"{n_features}, or a mask of that length."
            )
    return {places[feature] for feature in listed}
