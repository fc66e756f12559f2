"""The training data: a feature matrix with its targets, weights, groups and times."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ensembles.arrays import Array, Bools, Floats, Ints
from ensembles.errors import TrainingError
from ensembles.model.nodes import MAX_COLUMNS, MAX_LEVELS
from ensembles.transforms.ngrams import Corpus
from ensembles.trees.binning.binned_matrix import Bins, make_bins
from ensembles.trees.binning.bundles import Bundles, make_bundles

_MAX_TARGET = 1e100  # so that squared errors and their sums stay finite
_MIN_VALUES_FOR_THREADS = 8000


class Matrix:
    """Feature values and their bins. A subset of rows takes both from its parent on first use.

    A float32 source is binned as it is, and copied to float64 only if its `values` are asked for.
    The exposure column and the `unsplit` ones are binned as constants, so that no tree uses them.
    """

    def __init__(
        self,
        source: "Array | Matrix",
        categorical: Bools,
        exposure_column: int | None = None,
        rows: Array | None = None,
        unsplit: Sequence[int] = (),
    ):
        self._unsplit = unsplit
        self.categorical, self.exposure_column = categorical, exposure_column
        self._source, self._rows = source, rows
        self._bins: Bins | None = None
        self._bundles: Bundles | None = None
        self._lock = threading.Lock()

    @cached_property
    def values(self) -> Floats:
        source = self._source
        if isinstance(source, Matrix):
            return source.values[self._rows]
        return source.astype(np.float64, copy=False)

    def bins(self, n_threads: int = 1, *, by_column: bool = False, by_row: bool = False) -> Bins:
        """The binned values, with the column-major and row-major copies that are asked for."""
        with self._lock:
            if self._bins is None:
                self._bins = self._make_bins(n_threads)
            if (by_column or by_row) and not len(self._bins.codes.by_column):
                self._bins = self._bins.with_columns()
            if by_row and not len(self._bins.by_row):
                self._bins = self._bins.with_rows()
            return self._bins

    def bundles(self) -> Bundles:
        codes = self.bins().codes
        with self._lock:
            self._bundles = self._bundles or make_bundles(codes)
            return self._bundles

    def _make_bins(self, n_threads: int) -> Bins:
        if isinstance(self._source, Matrix) and self._rows is not None:
            return self._source.bins(n_threads).take(self._rows)
        values = self.values if isinstance(self._source, Matrix) else self._source
        if constant := [at for at in (self.exposure_column, *self._unsplit) if at is not None]:
            values = values.copy("K")
            values[:, constant] = 0
        return make_bins(values, self.categorical, n_threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrix, (
            self._source,
            self.categorical,
            self.exposure_column,
            self._rows,
            self._unsplit,
        )


class TextColumn(NamedTuple):
    corpus: Corpus
    lengths: Floats  # [document]


@dataclass(frozen=True, eq=False)
class Data:
    """A matrix with its targets. Make one with `Data.of`."""

    matrix: Matrix
    y: Array  # int64 class indices, or float64 values
    n_classes: int  # 0 for regression
    weight: Floats  # positive, with a mean near 1
    group: Ints | None
    time: Floats | None
    # By column: 1 or -1 where the prediction, or that of class 1, must only rise or only fall.
    monotone: Mapping[int, int] = field(default_factory=dict)
    # By column. Such a column holds its documents' numbers until the table is extended.
    texts: Mapping[int, TextColumn] = field(default_factory=dict)
    n_added: int = 0  # the last columns, which `evaluation.extending` added

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        n_classes: int,
        categorical: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        group: Ints | None = None,
        time: Floats | None = None,
        exposure_column: int | None = None,
        monotone: Mapping[int, int] | None = None,
    ) -> Self:
        """Check the arrays, and drop the rows of weight 0 so that they have no effect.

        `X` has NaN for missing values, and the codes 0, 1, ... in its `categorical` columns.
        Predictions are proportional to its `exposure_column`, if it has one.
        """
        is_float32 = isinstance(X, np.ndarray) and X.dtype == np.float32
        values = np.asarray(X, np.float32 if is_float32 else np.float64)
        n_rows, n_columns = values.shape
        is_categorical = (
            np.zeros(n_columns, bool) if categorical is None else np.asarray(categorical, bool)
        )
        _check_matrix(values, is_categorical)
        weights = np.ones(n_rows) if weight is None else _scaled(np.asarray(weight, np.float64))
        targets = np.require(y, np.int64 if n_classes else np.float64, ["C", "W", "E"])
        if targets.shape != (n_rows,) or weights.shape != (n_rows,):
            raise TrainingError(f"Give one target and one weight for each of the {n_rows} rows.")
        _check_targets(targets[weights > 0], n_classes)
        data = cls(
            Matrix(values, is_categorical, exposure_column),
            targets,
            n_classes,
            weights,
            group,
            time,
            monotone or {},
        )
        if data.exposure is not None and not (data.exposure[weights > 0] > 0).all():
            raise TrainingError("The exposure must be a number above 0 in every training row.")
        if weights.all():
            return data
        kept = np.flatnonzero(weights)
        return replace(
            data.take(kept), matrix=Matrix(values[kept], is_categorical, exposure_column)
        )

    @property
    def X(self) -> Floats:
        return self.matrix.values

    @property
    def categorical(self) -> Bools:
        return self.matrix.categorical

    @property
    def exposure_column(self) -> int | None:
        return self.matrix.exposure_column

    @property
    def exposure(self) -> Floats | None:
        return None if self.exposure_column is None else self.X[:, self.exposure_column]

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_features(self) -> int:
        return len(self.categorical)

    @property
    def is_tiny(self) -> bool:
        """Whether trees on it grow so quickly that threads would only wait for the GIL."""
        return self.n_rows * self.n_features < _MIN_VALUES_FOR_THREADS

    @property
    def task(self) -> Literal["classification", "regression"]:
        return "classification" if self.n_classes else "regression"

    @cached_property
    def target(self) -> Floats:
        """`y` as floats, the one form that kernels take."""
        return np.require(self.y, np.float64, ["C", "W"])

    def take(self, rows: Array) -> Self:
        """The rows at these positions."""
        return replace(
            self,
            matrix=Matrix(self.matrix, self.categorical, self.exposure_column, rows),
            y=self.y[rows],
            weight=self.weight[rows],
            group=None if self.group is None else self.group[rows],
            time=None if self.time is None else self.time[rows],
        )

    def with_texts(self, cells: Mapping[int, Iterable[object]]) -> Self:
        """The same rows, with the cells of the columns that now hold the lengths of text."""
        if not cells:
            return self
        X = self.X.copy("K")
        texts = {at: TextColumn(Corpus.of(own), X[:, at].copy()) for at, own in cells.items()}
        X[:, list(texts)] = np.arange(self.n_rows)[:, None]
        return replace(self, matrix=Matrix(X, self.categorical, self.exposure_column), texts=texts)

    def relabel(self, y: Array, n_classes: int) -> Self:
        return replace(
            self, y=np.array(y, np.int64 if n_classes else np.float64), n_classes=n_classes
        )

    def with_weights(self, weight: Floats) -> Self:
        """The same rows under other weights. A row of weight 0 stays, with a tiny weight."""
        return replace(self, weight=np.maximum(_scaled(weight), np.finfo(float).tiny))


def _scaled(weight: Floats) -> Floats:
    """Only the ratios of weights matter. A power of two brings them near 1 with no rounding."""
    if not (np.isfinite(weight).all() and (weight >= 0).all() and weight.any()):
        raise TrainingError("Row weights must be finite, not negative, and not all zero.")
    below_one = np.ldexp(weight, -np.frexp(weight.max())[1])
    mean = below_one.sum() / np.count_nonzero(weight)
    scaled: Floats = np.ldexp(below_one, 1 - np.frexp(mean)[1])
    return scaled


def _check_targets(y: Array, n_classes: int) -> None:
    lowest, highest = y.min(), y.max()
    if n_classes:
        if n_classes < 2 or lowest < 0 or highest >= n_classes:
            raise TrainingError("Give at least two classes, and their indices as the targets.")
    elif not -_MAX_TARGET <= lowest <= highest <= _MAX_TARGET:
        raise TrainingError(
            f"Targets must be numbers of absolute value up to {_MAX_TARGET:g}; rescale them."
        )
    elif 0 < highest - lowest < 1 / _MAX_TARGET:
        raise TrainingError(f"The targets differ by less than {1 / _MAX_TARGET:g}; rescale them.")


def _check_matrix(X: Array, categorical: Bools) -> None:
    if not X.size or X.shape[1] > MAX_COLUMNS:
        raise TrainingError(f"Give at least one row, and from 1 to {MAX_COLUMNS:,} columns.")
    if np.isinf([np.fmax.reduce(X, axis=None), np.fmin.reduce(X, axis=None)]).any():
        raise TrainingError(
            "The table holds an infinity; replace it with a number or a missing value."
        )
    for column in np.flatnonzero(categorical):
        levels = X[:, column].copy()
        if ((levels < 0) | (levels >= MAX_LEVELS) | (levels > np.floor(levels))).any():
            raise TrainingError(
                f"Category column {column} must hold whole codes from 0 to {MAX_LEVELS - 1:,}."
            )
