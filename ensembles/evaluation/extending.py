"""Adding fitted columns to a table: text scores, target statistics and derived features.

They learn from targets, so each fold fits its own from its training rows. Those rows get
cross-fitted values, and all other rows get what a new row would.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from ensembles.arrays import Bools, Floats, Ints
from ensembles.data import Data, Matrix, TextColumn
from ensembles.errors import ModelFileError, ParameterError
from ensembles.methods.base import Method
from ensembles.model.base import Model
from ensembles.model.nodes import MAX_BINS
from ensembles.run import Run
from ensembles.transforms.base import AddedColumns
from ensembles.transforms.category_statistics import CategoryStatistics
from ensembles.transforms.cross_fitting import CrossFit, Targets
from ensembles.transforms.derived_numbers import PAIR, DerivedNumbers, Formula
from ensembles.transforms.text_scores import TextScores

MANY_LEVELS = 32
MAX_STATISTICS_CLASSES = 10  # beyond it, a column for each class would crowd out all others
MAX_TEXT_CLASSES = 256

Fitted: TypeAlias = tuple[AddedColumns, Floats]  # with its values for every row of the table


@dataclass(kw_only=True, eq=False)
class ExtendedModel(Model):
    """A model of an extended table, as one of the table itself. Only validation holds these."""

    kind = "extended"

    inner: Model
    added: tuple[AddedColumns, ...]
    texts: Mapping[int, TextColumn]
    max_rounds: int  # the inner model's later rounds are left out

    @property
    def n_rounds(self) -> int:
        return min(self.inner.n_rounds, self.max_rounds)

    def predict(self, X: Floats, rounds: int | None = None, n_threads: int = 1) -> Floats:
        return self.inner.predict(self.matrix(X), self._count(rounds), n_threads)

    def predict_member(self, X: Floats, index: int) -> Floats:
        return self.inner.predict_member(self.matrix(X), index)

    def staged(self, X: Floats) -> Iterator[Floats]:
        return islice(self.inner.staged(self.matrix(X)), self.n_rounds)

    def matrix(self, X: Floats) -> Floats:
        return _matrix(X, self.added, self.texts) if self.added else X

    def parts(self) -> NoReturn:
        raise ModelFileError("A fold's model cannot be stored.")

    @classmethod
    def from_parts(cls, *_: Any) -> NoReturn:
        raise ModelFileError("A fold's model cannot be stored.")


class Extended(NamedTuple):
    """`data` has the rows of `source`, with the columns that `added` make."""

    data: Data
    added: tuple[AddedColumns, ...]
    source: Data

    def for_source(self, model: Model) -> Model:
        """A model of `data`, as one that takes the rows of `source`."""
        return self.wrap(model) if self.added else model

    def wrap(self, model: Model) -> ExtendedModel:
        return ExtendedModel(
            n_features=self.source.n_features,
            n_classes=model.n_classes,
            history=model.history,
            inner=model,
            max_rounds=model.n_rounds,
            added=self.added,
            texts=self.source.texts,
        )


@dataclass(eq=False)
class Extender:
    """Extends one table. It keeps what it has fitted, for other methods on the same folds."""

    data: Data
    _fitted: dict[Any, Fitted] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Extender, (self.data,)

    def extend(self, method: Method, run: Run, rows: Ints | None = None) -> Extended:
        """The table with the columns that the method asks for, fitted to `rows` or to all."""
        data, formulas = self.data, list(map(Formula.parse, method.derived_features or ()))
        categories: list[tuple[int, ...]]
        categories = [(at,) for at in many_level_columns(data)] if method.target_statistics else []
        categories += [(left, right) for left, operator, right in formulas if operator == PAIR]
        numbers = tuple(one for one in formulas if one.operator != PAIR)
        if not (data.texts or categories or numbers):
            return Extended(data, (), data)
        learned = partial(self._learned, rows=rows, seed=method.random_state)
        fitted = [learned(column, partial(_fit_text, column, run)) for column in data.texts]
        fitted += [learned(columns, partial(_fit_statistics, columns)) for columns in categories]
        if numbers:
            fitted.append((DerivedNumbers(numbers), DerivedNumbers(numbers).apply(data.X, {})))
        X = _joined(data.X, [values for _, values in fitted], data.texts)
        # Trees learn thousands of levels as well from their statistics, and several times as fast.
        unsplit = many_level_columns(data, MAX_BINS) if method.target_statistics else []
        return Extended(
            _with_matrix(data, X, unsplit), tuple(transform for transform, _ in fitted), data
        )

    def _learned(
        self,
        name: Any,
        fit: Callable[[Data, CrossFit], Fitted],
        rows: Ints | None,
        seed: int | None,
    ) -> Fitted:
        key = name, seed, None if rows is None else hash(rows.tobytes())
        if key not in self._fitted:
            own = self.data if rows is None else self.data.take(rows)
            transform, values = fit(own, CrossFit.plan(own.n_rows, own.group, own.time, seed))
            if rows is not None:
                others = np.delete(np.arange(self.data.n_rows), rows)
                values, crossed = np.empty((self.data.n_rows, values.shape[1])), values
                values[rows] = crossed
                values[others] = _apply(transform, self.data.X[others], self.data.texts)
            self._fitted[key] = transform, values
        return self._fitted[key]


def extend(data: Data, method: Method, run: Run | None = None) -> Extended:
    """What a model of all of `data` learns from. The same arguments give the same columns."""
    return Extender(data).extend(method, run or Run())


def as_new_rows(data: Data, added: tuple[AddedColumns, ...]) -> Data:
    """The table with the columns that its rows would get when they are scored."""
    return _with_matrix(data, _matrix(data.X, added, data.texts)) if added or data.texts else data


def check_added_columns(method: Method, data: Data) -> None:
    """Raise a `ParameterError` unless the table can have the columns that the method asks for."""
    for member in _members(method):
        if member.target_statistics or member.derived_features:
            raise ParameterError(
                "Members share one table, so set target_statistics and derived_features on the "
                "ensemble."
            )
    if not method.derived_features:
        return
    is_number = free_numbers(method, data)
    for formula in map(Formula.parse, method.derived_features):
        usable = data.categorical if formula.operator == PAIR else is_number
        if not all(at < data.n_features and usable[at] for at in (formula.left, formula.right)):
            raise ParameterError(
                f"derived_features cannot have '{formula}'; count {data.n_features} columns from "
                "0, and join two categories by &, or two numbers that are neither monotone nor "
                "the exposure."
            )


def free_numbers(method: Method, data: Data) -> Bools:
    """The columns of numbers that a derived feature may read without breaking a constraint."""
    is_free = ~data.categorical
    is_free[[*data.texts, *data.monotone]] = False
    if data.exposure_column is not None:
        is_free[data.exposure_column] = False
    for one in (method, *_members(method)):
        if len(directions := getattr(one, "monotonic_cst", None) or ()) == data.n_features:
            is_free &= np.equal(directions, 0)
    return is_free


def _members(method: Method) -> Iterator[Method]:
    for member in method.submethods():
        yield member
        yield from _members(member)


def many_level_columns(data: Data, more_than: int = MANY_LEVELS) -> list[int]:
    """The categories that get target statistics."""
    if data.n_classes > MAX_STATISTICS_CLASSES:
        return []
    categories = np.flatnonzero(data.categorical).tolist()
    return [at for at in categories if np.fmax.reduce(data.X[:, at], initial=0) >= more_than]


def _with_matrix(data: Data, X: Floats, unsplit: Sequence[int] = ()) -> Data:
    n_added = X.shape[1] - data.n_features
    matrix = Matrix(
        X, np.pad(data.categorical, (0, n_added)), data.exposure_column, unsplit=unsplit
    )
    return replace(data, matrix=matrix, texts={}, n_added=n_added)


def _matrix(X: Floats, added: tuple[AddedColumns, ...], texts: Mapping[int, TextColumn]) -> Floats:
    return _joined(X, [_apply(transform, X, texts) for transform in added], texts)


def _apply(transform: AddedColumns, X: Floats, texts: Mapping[int, TextColumn]) -> Floats:
    if not isinstance(transform, TextScores):
        return transform.apply(X, {})
    column = transform.column  # permutation importance repeats each document many times
    documents, places = np.unique(X[:, column].astype(np.int64), return_inverse=True)
    return transform.scores(texts[column].corpus.take(documents))[places]


def _joined(X: Floats, added: list[Floats], texts: Mapping[int, TextColumn]) -> Floats:
    joined = np.hstack([X, *added])
    for column, text in texts.items():
        joined[:, column] = text.lengths[X[:, column].astype(np.int64)]
    return joined


def _fit_text(column: int, run: Run, data: Data, plan: CrossFit) -> Fitted:
    corpus = data.texts[column].corpus.take(data.X[:, column].astype(np.int64))
    return TextScores.fit(column, corpus, _targets(data, MAX_TEXT_CLASSES), plan, run)


def _fit_statistics(columns: tuple[int, ...], data: Data, plan: CrossFit) -> Fitted:
    return CategoryStatistics.fit(columns, data.X, _targets(data, MAX_STATISTICS_CLASSES), plan)


def _targets(data: Data, max_classes: int) -> Targets:
    if data.n_classes:
        commonest = np.argsort(-np.bincount(data.y, minlength=data.n_classes), kind="stable")
        classes = np.sort(commonest[:max_classes]) if data.n_classes > 2 else np.array([1])
        is_class = (data.y == classes[:, None]).astype(np.float64)
        return Targets(is_class, data.weight / data.weight.mean(), tuple(classes.tolist()))
    exposure = 1.0 if data.exposure is None else data.exposure
    weight = data.weight * exposure
    return Targets((data.y / exposure)[None], weight / weight.mean(), ())
