"""The tables of the benchmarks: generated ones, and public ones from a folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensembles.arrays import Array, Bools, Floats

# The public tables that a folder may hold: each one's target, and columns that no side may use.
REAL = {
    "adult": ("income", []),
    "ames": ("SalePrice", ["Unnamed: 0", "Order", "PID"]),
    "bank_full": ("y", []),
    "bike_hourly": ("cnt", ["instant", "dteday", "casual", "registered"]),
    "breast_cancer": ("Class", []),
    "california_housing": ("median_house_value", []),
    "diabetes": ("class", []),
    "glass": ("Type", []),
    "ionosphere": ("class", []),
    "letter": ("lettr", []),
    "shuttle": ("Class", []),
    "skin": ("skin", []),
    "sonar": ("Class", []),
    "telco_churn": ("Churn", ["customerID"]),
    "vowel": ("Class", []),
    "wine_quality_red": ("quality", []),
}
_MOST_CLASSES = 20  # distinct numbers in a target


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


def real(folder: Path | None, names: list[str] | None = None) -> Iterator[Table]:
    """Those of the named tables, or of all known ones, that the folder holds."""
    for name in names or REAL:
        if folder is not None and (path := folder / f"{name}.csv").exists():
            yield _read(path, *REAL[name])


def _read(path: Path, target: str, unused: list[str]) -> Table:
    separator = ";" if ";" in path.read_text().partition("\n")[0] else ","
    frame = pd.read_csv(path, sep=separator, na_values=["?", " "]).drop(columns=unused)
    y = frame.pop(target)
    categorical = np.array([not pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes])
    for name in frame.columns[categorical]:
        codes = frame[name].astype("category").cat.codes
        frame[name] = codes.where(codes >= 0)
    X = np.ascontiguousarray(frame.to_numpy(np.float64))
    if pd.api.types.is_numeric_dtype(y) and y.nunique() > _MOST_CLASSES:
        return Table(path.stem, X, y.to_numpy(np.float64), 0, categorical)
    classes, indices = np.unique(y.to_numpy(), return_inverse=True)
    return Table(path.stem, X, indices, len(classes), categorical)
