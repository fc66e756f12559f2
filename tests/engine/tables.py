"""Small awkward tables, and the settings that keep the properties quick and repeatable."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ensembles.data import Data
from ensembles.run import Run

NUMBERS = ("smooth", "ties", "missing", "constant", "empty")
KINDS = (*NUMBERS, "levels", "missing_levels")
seeds = st.integers(0, 2**32)


def for_all(examples=20, **strategies):
    quick = settings(max_examples=examples, derandomize=True, deadline=None, database=None)
    return lambda test: quick(given(**strategies)(test))


def column(kind, n_rows, random):
    """Numbers have under 255 values, so that each has its own bin and no split is out of reach."""
    values = {
        "smooth": random.choice(random.normal(size=200), n_rows),
        "ties": random.integers(4, size=n_rows),
        "missing": random.integers(-6, 6, size=n_rows) / 4,
        "constant": np.full(n_rows, 7),
        "empty": np.full(n_rows, np.nan),
        "levels": random.integers(5, size=n_rows),
        "missing_levels": random.choice([0, 63, 64, 254], n_rows),
        "wide_levels": random.choice([0, 254, 255, 256, 700], n_rows),
    }[kind].astype(float)
    if kind in ("missing", "missing_levels", "wide_levels"):
        values[random.random(n_rows) < 0.2] = np.nan
    return values


def table(seed, n_rows, n_classes, kinds=KINDS, weighted=True):
    """Targets that follow the columns in part. `n_classes` is 0 for regression."""
    random = np.random.default_rng(seed)
    kinds = random.permutation(kinds)
    X = np.column_stack([column(kind, n_rows, random) for kind in kinds])
    y = np.sin(np.nan_to_num(X, nan=2.5) * random.normal(size=len(kinds))).sum(axis=1)
    y += random.normal(size=n_rows) / 2
    if n_classes:
        y = y.argsort().argsort() * n_classes // n_rows
    weight = random.uniform(0.2, 3, n_rows) if weighted else None
    return Data.of(X, y, n_classes, ["levels" in kind for kind in kinds], weight)


def train(method, data, n_threads=1):
    return method.resolve(data).train(data, Run(n_threads))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)
