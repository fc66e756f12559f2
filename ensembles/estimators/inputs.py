"""An estimator's `X` as the matrix that a model takes.

Cells are read by `ensembles.columns`, as in the service. Arrays of numbers need no reading, so
they skip it, and large ones are not even copied.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from scipy.sparse import issparse

from ensembles.arrays import Array, Floats
from ensembles.columns.cells.scales import Magnitudes, magnitudes_by_column
from ensembles.columns.distinct import Distinct
from ensembles.columns.encoding import TableEncoder, with_texts
from ensembles.columns.errors import TableError
from ensembles.columns.feature import Feature
from ensembles.columns.frames import table_of
from ensembles.columns.free_text import are_dirty_labels, is_free_text
from ensembles.columns.inference import (
    LARGE_INTEGER,
    Column,
    read_category,
    read_numbers_or_dates,
    read_text,
)
from ensembles.columns.names import column_names
from ensembles.columns.rows import columns_of
from ensembles.columns.schema import Schema
from ensembles.columns.table import Table
from ensembles.errors import ParameterError
from ensembles.estimators.containers import (
    as_numbers,
    as_table,
    checked,
    has_infinity,
    has_long_integers,
    is_categorical,
    is_frame,
    is_records,
    split_columns,
)
from ensembles.estimators.integer_codes import LevelTables, NumericLevels, category_of_numbers
from ensembles.transforms.base import AddedColumns
from ensembles.transforms.preprocessor import Preprocessor

_COPIED_VALUES = 500_000


@dataclass(eq=False)
class Inputs:
    """What an estimator knows of its columns. `names` are those of a data frame or of dicts."""

    n_columns: int
    names: list[Any] | None = None
    # By position. A column that is not here holds plain numbers.
    known: dict[int, Feature] = field(default_factory=dict)
    magnitudes: list[Magnitudes | None] | None = None  # Of those plain numbers, in a frame.
    # Whether a frame's columns are found by name, in any order and among others, as in the service.
    by_name: bool = False
    # The schema's fields for the target, and the preprocessor once it has been needed.
    target: dict[str, Any] = field(default_factory=dict)
    fitted: Preprocessor | None = None
    warnings: list[str] = field(default_factory=list)
    # To give scikit-learn's own estimators the kind of table that the caller gave.
    backend: Any = None
    typed_levels: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, preprocessor: Preprocessor) -> Self:
        """The inputs of a stored model."""
        features = preprocessor.schema.features
        names = [feature.name for feature in features]
        return cls(len(names), names, dict(enumerate(features)), by_name=True, fitted=preprocessor)

    @classmethod
    def learn(
        cls, X: Any, categorical_features: Any, text_features: Any = None
    ) -> tuple[Self, Any]:
        """The inputs, and the values [row, feature] of `X`, which are sparse if `X` is."""
        if issparse(X) and categorical_features is None and text_features is None:
            return cls(X.shape[1]), checked(X)
        if is_records(X):
            found = columns_of(X, None)[0]
            inputs = cls(len(found), list(found), backend=nw.Implementation.POLARS)
            columns = [gather() for gather in found.values()]
            return inputs, inputs._learn_table(columns, categorical_features, text_features)
        X = as_table(X)
        inputs = cls(X.shape[1])
        is_plain = categorical_features is None and text_features is None
        if is_plain and type(X) is np.ndarray and X.dtype == np.float32:
            return inputs, inputs._encode_numbers(X, 1)  # trees need no float64 copy of it
        if is_frame(X):
            inputs.names, inputs.backend = list(X.columns), nw.from_native(X).implementation
        numbers = as_numbers(X) if text_features is None else None
        if numbers is not None and not is_frame(X) and X.dtype.kind in "iu":
            numbers = None if has_long_integers(numbers) else numbers
        # Large integers in a frame may be codes or dates.
        if numbers is None or (is_frame(X) and np.fmax.reduce(numbers, None) > LARGE_INTEGER):
            return inputs, inputs._learn_table(
                split_columns(X), categorical_features, text_features
            )
        if is_frame(X):
            inputs.magnitudes = magnitudes_by_column(numbers)
        for index in _listed(categorical_features, inputs.n_columns, inputs.names):
            inputs.known[index] = category_of_numbers(inputs._names[index], numbers[:, index])
            inputs.typed_levels.add(index)
        return inputs, inputs._encode_numbers(numbers, 1)

    @cached_property
    def features(self) -> list[Feature]:
        magnitudes = self.magnitudes or [None] * self.n_columns
        return [
            self.known.get(index)
            or Feature(name=name, type="number", magnitudes=magnitudes[index], takes_booleans=True)
            for index, name in enumerate(self._names)
        ]

    def exposure_name(self, column: Any, values: Any) -> str | None:
        """The feature that an estimator's `exposure` gives by name or by position."""
        if column is None:
            return None
        index = self.names.index(column) if self.names and column in self.names else column
        is_column = isinstance(index, int | np.integer) and 0 <= index < self.n_columns
        if not is_column or self.features[index].type != "number" or issparse(values):
            raise ParameterError(
                f"exposure cannot be {column!r}; give the name or position of a column of numbers "
                "in a dense X."
            )
        return self.features[index].name

    def directions(self, constraints: Any) -> list[Any]:
        """`monotonic_cst`, given for the columns of X or by name, for the matrix's columns."""
        if isinstance(constraints, dict) and constraints.keys() <= set(self.names or ()):
            constraints = [constraints.get(name, 0) for name in self.names or ()]
        if not isinstance(constraints, list) or len(constraints) != self.n_columns:
            raise ParameterError(
                f"monotonic_cst needs an entry for each of the {self.n_columns} columns of X, or a "
                "dict whose keys are their names."
            )
        if any(constraints[at] for at, one in self.known.items() if one.type == "date"):
            raise ParameterError("monotonic_cst must be 0 for a date; give it as a number instead.")
        if self.fitted is None:
            return constraints
        return [constraints[column.sources[0]] for column in self.fitted.matrix_columns]

    @property
    def exposure_column(self) -> int | None:
        return self.fitted.exposure_column if self.fitted else None

    def fit_transform(self, values: Any, **target: Any) -> Any:
        """The matrix for the values that `learn` gave."""
        self.target = target
        if target["exposure"] or any(one.type in ("date", "text") for one in self.known.values()):
            values = np.asanyarray(values, np.float64)
            self.fitted = Preprocessor.fit(Schema(features=self.features, **target), values)
        return self._transform(np.asarray(values) if self.fitted else values)

    def text_cells(self, values: Any) -> dict[int, Any]:
        """By column of the matrix, from the values that `learn` gave."""
        columns = self.fitted.text_columns if self.fitted else {}
        return {column: values.texts[feature] for feature, column in columns.items()}

    def add(self, added: tuple[AddedColumns, ...]) -> None:
        if added:
            self.fitted = replace(self.preprocessor, added=added)

    @property
    def preprocessor(self) -> Preprocessor:
        """Built on first use, since a fit on a wide array of numbers has no need of it."""
        self.fitted = self.fitted or Preprocessor(Schema(features=self.features, **self.target))
        return self.fitted

    @property
    def categorical(self) -> Array:
        """For each column of the matrix, whether it is a category."""
        if self.fitted:
            return self.fitted.categorical
        mask = np.zeros(self.n_columns, np.bool_)
        mask[list(self._categories)] = True
        return mask

    def match(self, X: Any) -> bool:
        """Whether `X` is plainly the kind of table that was learned, so that it needs no check."""
        if type(X) is np.ndarray:
            return (self.names is None or self.by_name) and X.shape[1:] == (self.n_columns,)
        if is_frame(X):
            return self.by_name or list(X.columns) == self.names
        return is_records(X)

    def plain_numbers(self, X: Any) -> Array | None:
        """`X` as an array, if it needs no reading or transform other than `with_codes`."""
        if not self._is_plain:
            return None
        if type(X) is np.ndarray:
            return X if self.match(X) and len(X) else None
        is_in_order = is_frame(X) and list(X.columns) == self.names
        return as_numbers(as_table(X)) if is_in_order else None

    def with_codes(self, numbers: Array) -> Array:
        """`plain_numbers` for trees, which themselves take what is no level's code as missing."""
        if self._are_own_codes or (tables := self._level_tables) is None:
            return numbers
        tables.encode(matrix := numbers.astype(np.float64, order="C"))
        return matrix

    @property
    def has_categories(self) -> bool:
        return bool(self._categories)

    @cached_property
    def _is_plain(self) -> bool:
        own = self.fitted
        is_transformed = own and (own.transforms or own.added or own.schema.exposure)
        has_codes = not self._categories or self._level_tables is not None
        return self._takes_numbers and has_codes and not is_transformed

    @cached_property
    def _are_own_codes(self) -> bool:
        return all(levels.are_own_codes for levels in self._categories.values())

    def encode(self, X: Any, n_threads: int = 1) -> Any:
        """The matrix, with NaN for missing values and unseen levels. Sparse numbers stay sparse."""
        return self._transform(self._read(X, n_threads))

    def _transform(self, values: Any) -> Any:
        return self.fitted.transform(values) if self.fitted else values

    def _read(self, X: Any, n_threads: int) -> Any:
        if type(X) is not np.ndarray:
            if is_records(X):
                return self.preprocessor.schema.encode_rows(X)[0]
            is_plain = not (
                self._categories
                or (self.fitted and (self.fitted.added or self.exposure_column is not None))
            )
            if issparse(X) and self._takes_numbers and is_plain:
                return checked(X)
        elif X.dtype == np.float64 and X.ndim == 2 and X.size and self._takes_numbers:
            return self._encode_numbers(X, n_threads)
        X = as_table(X)
        is_in_order = not (self.by_name and is_frame(X)) or list(X.columns) == self.names
        if is_in_order and self._takes_numbers and (numbers := as_numbers(X)) is not None:
            return self._encode_numbers(numbers, n_threads)
        table = table_of(self._names if is_in_order else X.columns, split_columns(X))
        return TableEncoder(self.features, table, allow_missing=False).encode(table)

    def decode(self, X: Floats) -> Any:
        """The matrix as the kind of table that was learned, with a date as its parts."""
        if self.names is None and not self._categories:
            return X
        names, columns = [], list(X.T)
        for place, (name, (index, *_), levels) in enumerate(self.preprocessor.matrix_columns):
            names.append(self.names[index] if self.names and name == self._names[index] else name)
            if levels is not None:
                values = [*(map(_typed, levels) if index in self.typed_levels else levels), None]
                codes = np.nan_to_num(columns[place], nan=-1).astype(np.int64)
                columns[place] = np.array(values, object)[codes]
        if self.names is None:
            return np.column_stack(columns)
        cells = [column.tolist() if column.dtype == object else column for column in columns]
        return nw.from_dict(dict(zip(names, cells, strict=True)), backend=self.backend).to_native()

    @cached_property
    def _names(self) -> list[str]:
        numbered = (f"x{index}" for index in range(self.n_columns))
        return column_names(map(str, self.names or numbered))

    @cached_property
    def _categories(self) -> dict[int, NumericLevels]:
        known = self.known.items()
        return {index: NumericLevels(one) for index, one in known if one.type == "category"}

    @cached_property
    def _level_tables(self) -> LevelTables | None:
        have_tables = [levels.table is not None for levels in self._categories.values()]
        return LevelTables(self._categories) if have_tables and all(have_tables) else None

    @cached_property
    def _takes_numbers(self) -> bool:
        """Whether every column can be read from a float64 as it is."""
        return all(levels.fit_in_floats for levels in self._categories.values()) and not any(
            feature.type in ("date", "text") or feature.unit for feature in self.known.values()
        )

    def _learn_table(
        self, columns: Sequence[Any], categorical_features: Any, text_features: Any
    ) -> Floats:
        table = table_of(self._names, columns)
        declared = _listed(categorical_features, self.n_columns, self.names)
        texts = _listed(text_features, self.n_columns, self.names, "text_features")
        values = np.empty((table.n_rows, self.n_columns), order="F")
        for index, (name, cells) in enumerate(table.cells.items()):
            is_category = index in declared or is_categorical(columns[index])
            column = (
                read_text(name, cells) if index in texts else _read_column(table, name, is_category)
            )
            self.known[index] = column.feature
            self.warnings += column.warnings
            values[:, index] = column.values
            if cells.dtype != pl.String:
                self.typed_levels.add(index)
        if all(one.type == "category" and not one.levels for one in self.known.values()):
            raise TableError("X holds only missing values; give a column that has some.")
        cells_of = zip(self.known.items(), table.cells.values(), strict=True)
        return with_texts(
            values, {at: cells for (at, one), cells in cells_of if one.type == "text"}
        )

    def _encode_numbers(self, X: Floats, n_threads: int) -> Floats:
        """A large matrix is copied only if some category's values are not their own codes."""
        matrix = X
        if X.size <= _COPIED_VALUES and X.flags.c_contiguous and (tables := self._level_tables):
            tables.encode(matrix := X.copy())
        else:
            for index, levels in self._categories.items():
                if (codes := levels.encode(X[:, index])) is not None:
                    matrix = X.copy(order="K") if matrix is X else matrix
                    matrix[:, index] = codes
        # scikit-learn's checks take longer than a small prediction, so they only word the error.
        return checked(matrix) if has_infinity(matrix, n_threads) else matrix


def _read_column(table: Table, name: str, is_category: bool) -> Column:
    try:
        column = read_numbers_or_dates(table, name, "category" if is_category else None)
    except TableError as error:
        raise TableError(
            f"{error.detail.rpartition('; ')[0]}; correct or convert the column, or name it in "
            "categorical_features.",
            error.errors,
        ) from None
    if column:
        return column
    distinct = Distinct(table.cells[name])
    if not is_category and (is_free_text(distinct) or are_dirty_labels(distinct)):
        return read_text(name, distinct.cells)
    return read_category(name, distinct, is_category)


def _typed(level: str) -> Any:
    with suppress(ValueError):
        return json.loads(level)
    return level


def _listed(
    features: Any, n_features: int, names: list[Any] | None, parameter: str = "categorical_features"
) -> set[int]:
    """The positions that a parameter gives by position, by name or as a mask."""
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
                f"{parameter} holds {feature!r}; give column names, positions under "
                f"{n_features}, or a mask of that length."
            )
    return {places[feature] for feature in listed}
