"""Code matrices: a row for each class and a column for each binary problem."""

import math
from itertools import combinations

import numpy as np

from ensembles.arrays import Array
from ensembles.errors import ParameterError
from ensembles.model.output_codes import IGNORED, min_distance

# Random codes are drawn this often, and the one whose rows lie farthest apart is kept.
N_DRAWS = 30


def max_columns(n_classes: int) -> int:
    """The number of ways to divide the classes in two."""
    return (1 << (n_classes - 1)) - 1


def min_columns(n_classes: int) -> int:
    return math.ceil(math.log2(n_classes))


def exhaustive(n_classes: int) -> Array:
    """Every way to divide the classes in two, in the order of Dietterich and Bakiri."""
    others = _binary(np.arange(max_columns(n_classes)), n_classes - 1).T
    return np.vstack([np.ones_like(others[0]), others])


def one_vs_rest(n_classes: int) -> Array:
    # Two classes have one problem, not two.
    return np.eye(n_classes, dtype=np.int8)[:, -max_columns(min(n_classes, 32)) :].copy()


def one_vs_one(n_classes: int) -> Array:
    pairs = np.array(list(combinations(range(n_classes), 2)))
    code = np.full((n_classes, len(pairs)), IGNORED, np.int8)
    code[pairs.T, np.arange(len(pairs))] = [[0], [1]]
    return code


def random_code(n_classes: int, n_columns: int, seed: int | None) -> Array:
    random = np.random.default_rng(seed)
    return max((_draw(n_classes, n_columns, random) for _ in range(N_DRAWS)), key=min_distance)


def own_code(rows: list[list[int]], n_classes: int) -> Array:
    """The caller's matrix, if it can tell the classes apart."""
    if len(rows) != n_classes or len({len(row) for row in rows}) != 1:
        raise ParameterError(f"code needs {n_classes} rows of equal length, one for each class.")
    code = np.array(rows, np.int8)
    if len({tuple(row) for row in rows}) < n_classes:
        raise ParameterError("code gives two classes the same row; make every row different.")
    if len(constant := np.flatnonzero((code == code[0]).all(axis=0))):
        raise ParameterError(
            f"Column {constant[0]} of code (from 0) is the same for every class; remove it."
        )
    return code


def _draw(n_classes: int, n_columns: int, random: np.random.Generator) -> Array:
    # The first columns count the shuffled classes in binary, which makes the rows distinct.
    columns = _binary(random.permutation(n_classes), min_columns(n_classes)).T
    distinct: dict[bytes, Array] = {}
    while True:
        for column in columns ^ columns[:, :1]:  # a column and its complement become one
            if column.any():
                distinct[column.tobytes()] = column
        if len(distinct) >= n_columns:
            return np.column_stack(list(distinct.values())[:n_columns])
        columns = random.integers(2, size=(n_columns, n_classes), dtype=np.int8)


def _binary(numbers: Array, n_digits: int) -> Array:
    return (numbers[:, None] >> np.arange(n_digits)[::-1] & 1).astype(np.int8)
