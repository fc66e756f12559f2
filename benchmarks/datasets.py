"""The tables of the benchmarks: generated ones, and public ones from a folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import raw_tables
from ensembles.arrays import Array, Bools, Floats

ONE_HOT = " one-hot"  # after a table's name
_MAX_LEVELS = 255  # scikit-learn's boosting takes no more; a column with more is given as codes
_MAX_ONE_HOT_LEVELS = 32


class Table(NamedTuple):
    """Categories are codes from 0, missing values are NaN, and classes are indices."""

    name: str
    X: Floats
    y: Array
    n_classes: int  # 0 for regression
    categorical: Bools

    def take(self, rows: Array | slice) -> "Table":
        return self._replace(X=self.X[rows], y=self.y[rows])

    def split(self, test_share: float = 0.25, seed: int = 0) -> tuple["Table", "Table"]:
        order = np.random.default_rng(seed).permutation(len(self.y))
        n_test = round(test_share * len(order))
        return self.take(order[n_test:]), self.take(order[:n_test])

    def quality(self, predictions: Array) -> float:
        """Accuracy in percent, or RMSE."""
        if self.n_classes:
            return 100 * float(np.mean(np.ravel(predictions) == self.y))
        return float(np.sqrt(np.mean((np.ravel(predictions) - self.y) ** 2)))

    def show(self, quality: float) -> str:
        return f"{quality:.2f}%" if self.n_classes else f"RMSE {quality:.5g}"


def generated(
    n_rows: int, n_columns: int, n_classes: int, *, mixed: bool = False, seed: int = 0
) -> tuple[Table, Table]:
    """`n_rows` to train on and 20,000 to test on, labelled by a random network with noise.

    In a mixed table, a quarter of the columns are categories and 5% of the values are missing.
    """
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows + 20_000, n_columns))
    categorical = mixed & (np.arange(n_columns) % 4 == 3)
    inputs = X[:, :16].copy()
    for column in np.flatnonzero(categorical):
        n_levels = int(random.choice([3, 12, 40]))
        X[:, column] = levels = random.integers(n_levels, size=len(X))
        if column < inputs.shape[1]:
            inputs[:, column] = random.normal(size=n_levels)[levels]
    links = random.normal(size=(inputs.shape[1], 12))
    links *= random.random(links.shape) < 3 / len(links)
    hidden = inputs @ links
    hidden = np.hstack([np.tanh(hidden[:, :8]), np.abs(hidden[:, 8:]) / 2])
    scores = (hidden - hidden.mean(axis=0)) @ random.normal(size=(12, max(n_classes, 1)))
    scores += random.normal(scale=0.25 * scores.std(), size=scores.shape)
    if mixed:
        X[random.random(X.shape) < 0.05] = np.nan
    task = f"{n_classes} classes" if n_classes else "regression"
    name = f"{n_rows:,} x {n_columns:,}, {task}{', mixed' * mixed}"
    y = scores.argmax(axis=1) if n_classes else scores[:, 0]
    table = Table(name, X, y, n_classes, categorical)
    return table.take(slice(n_rows)), table.take(slice(n_rows, None))


def real(folder: Path | None, names: list[str]) -> Iterator[Table]:
    """Those of the named tables of `raw_tables` that the folder holds, without their text."""
    for name in names:
        if folder is not None and (raw := raw_tables.read(folder, name.removesuffix(ONE_HOT))):
            frame = raw.frame.drop(columns=list(raw.source.text))
            encode = _one_hot if name.endswith(ONE_HOT) else _codes
            X, categorical = encode(frame)
            yield Table(name, np.ascontiguousarray(X), raw.y, raw.n_classes, categorical)


def _level_counts(frame: pd.DataFrame) -> pd.Series:
    return frame.select_dtypes(exclude=["number", "bool"]).nunique()


def _codes(frame: pd.DataFrame) -> tuple[Floats, Bools]:
    n_levels = _level_counts(frame)
    codes = {name: frame[name].astype("category").cat.codes for name in n_levels.index}
    X = frame.assign(**{name: own.where(own >= 0) for name, own in codes.items()})
    return X.to_numpy(np.float64), frame.columns.isin(n_levels.index[n_levels <= _MAX_LEVELS])


def _one_hot(frame: pd.DataFrame) -> tuple[Floats, Bools]:
    """A float32 matrix with no categories, as a scikit-learn pipeline would make it."""
    n_levels = _level_counts(frame)
    X, _ = _codes(pd.get_dummies(frame, columns=n_levels.index[n_levels <= _MAX_ONE_HOT_LEVELS]))
    return X.astype(np.float32), np.zeros(X.shape[1], bool)
