"""From an array or a data frame to the matrix that models take, and back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat
from numbers import Real
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from ensembles.arrays import Bools, Floats
from ensembles.errors import EnsembleError, ParameterError
from ensembles.model.nodes import MAX_LEVELS

_NUMBERS = "fiub"  # kinds of numpy type
_SMALL = range(MAX_LEVELS)


@dataclass
class Columns:
    """The levels of each category column, and the names and library of a data frame."""

    codes: dict[int, dict[Any, int]] = field(default_factory=dict)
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
            cells = _cells(X)
            chosen |= _listed(categorical_features, len(cells), columns.names)
            columns.codes = {index: _levels(cells[index], index) for index in chosen}
        return columns

    def match(self, X: Any) -> bool:
        """Whether `X` is plainly the kind of table that was learned, its width aside."""
        if self.names is None:
            return type(X) is np.ndarray
        return list(getattr(X, "columns", ())) == self.names

    def categorical(self, n_features: int) -> Bools:
        mask = np.zeros(n_features, np.bool_)
        mask[list(self.codes)] = True
        return mask

    def encode(self, X: Any) -> Floats:
        """Numbers as float64 and categories as codes, with NaN for gaps and unseen levels."""
        if not self.codes and _is_frame(X):
            X = np.asarray(X)
        if self.codes or (self.names is not None and getattr(X, "dtype", None) == "O"):
            cells = _cells(X)
            X = np.empty((len(cells[0]), len(cells)), order="F")
            for index, column in enumerate(cells):
                X[:, index] = self._encode_column(index, column)
        # scikit-learn's checks take longer than a small prediction, so the usual case skips them.
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in _NUMBERS:
            matrix = X.astype(np.float64, copy=False)
            if not np.isinf(matrix).any():
                return matrix
        return np.asarray(check_array(X, dtype=np.float64, ensure_all_finite="allow-nan"))

    def decode(self, X: Floats) -> Any:
        """The matrix as the kind of table that was learned, for scikit-learn's own estimators."""
        if self.names is None and not self.codes:
            return X
        cells = list(X.T)
        for index, codes in self.codes.items():
            levels = np.array([*codes, None], object)
            cells[index] = levels[np.nan_to_num(cells[index], nan=-1).astype(np.int64)]
        if self.names is None:
            return np.column_stack(cells)
        named = {
            name: column.tolist() if index in self.codes else column
            for index, (name, column) in enumerate(zip(self.names, cells, strict=True))
        }
        return nw.from_dict(named, backend=self.backend).to_native()

    def _encode_column(self, index: int, cells: Any) -> Any:
        if index in self.codes:
            return _look_up(cells, self.codes[index])
        if cells.dtype == object:
            return [cell if is_value(cell) else np.nan for cell in cells]
        return cells


def _is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and nw.dependencies.is_into_dataframe(X)


def _cells(X: Any) -> Sequence[Any]:
    """Each column as an array of its own type."""
    if _is_frame(X):
        return [column.to_numpy() for column in nw.from_native(X, eager_only=True).iter_columns()]
    kind = None if isinstance(X, np.ndarray) else object
    return list(check_array(X, dtype=kind, ensure_all_finite=False).T)


def _category_columns(frame: Any) -> set[int]:
    chosen: set[int] = set()
    # pandas says at once that all are numbers, where a schema takes a step for each column.
    kinds = set(getattr(frame.to_native(), "dtypes", [None]))
    if all(isinstance(kind, np.dtype) and kind.kind in _NUMBERS for kind in kinds):
        return chosen
    for index, (name, kind) in enumerate(frame.schema.items()):
        if kind.is_temporal():
            raise EnsembleError(f"Column {name!r} holds dates or times; turn it into numbers.")
        if kind in (nw.String, nw.Categorical, nw.Enum) or (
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


def _look_up(cells: Any, codes: dict[Any, int]) -> Floats:
    """Each cell's code. Many cells of small whole numbers go through an array, which is quicker."""
    is_many_numbers = cells.dtype.kind in _NUMBERS and len(cells) > 2 * len(codes) + 100
    if not (is_many_numbers and all(level in _SMALL for level in map(_whole, codes))):
        return np.fromiter(map(codes.get, cells.tolist(), repeat(np.nan)), np.float64, len(cells))
    unknown = int(max(codes, default=0)) + 1
    table = np.full(unknown + 1, np.nan)
    table[list(map(int, codes))] = list(codes.values())
    values = cells.astype(np.float64)
    places = np.fmax(np.fmin(values, unknown), 0).astype(np.intp)
    return np.where(places == values, table.take(places), np.nan)


def _whole(level: Any) -> int:
    """The level as an integer, or -1 if it is none."""
    return int(level) if isinstance(level, int | float) and level % 1 == 0 else -1


def _levels(cells: Any, index: int) -> dict[Any, int]:
    distinct = np.unique(cells) if cells.dtype.kind in _NUMBERS else cells
    levels = [level for level in set(distinct.tolist()) if is_value(level)]
    if len(levels) > MAX_LEVELS:
        raise EnsembleError(
            f"Column {index} has {len(levels)} levels and a category may have {MAX_LEVELS}; "
            "leave it out or merge its rare levels."
        )
    levels.sort(key=lambda one: (0, one, "") if isinstance(one, Real) else (1, 0, str(one)))
    return {level: code for code, level in enumerate(levels)}


def is_value(cell: Any) -> bool:
    """Whether a cell is other than None, NaN and pandas' NA, whose comparisons have no truth."""
    same = cell == cell
    return cell is not None and (same is True or same is np.True_)
