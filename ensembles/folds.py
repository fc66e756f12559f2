"""Splitting rows into training and test sets.

Splits are stratified by class, a group never lies on both sides, and with `time` every test row is
later than every training row. Rows come back as ascending positions.

No scikit-learn splitter combines groups with time, or holds out rows when a class has only one.
Stored models also replay their row weights from these exact splits, so they must not change.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ensembles.arrays import Bools, Floats, Ints
from ensembles.errors import ParameterError

if TYPE_CHECKING:
    from ensembles.data import Data


class Fold(NamedTuple):
    train: Ints
    test: Ints


def split(data: "Data", fraction: float, seed: int | None) -> Fold:
    """Hold out about `fraction` of the rows, or raise `ParameterError` if none can be."""
    fold = try_split(data, fraction, seed)
    if fold is None:
        raise ParameterError(
            "No rows can be held out for validation or early stopping, which takes two rows of "
            "different groups and times; add rows, or train without holding any out."
        )
    return fold


def try_split(data: "Data", fraction: float, seed: int | None) -> Fold | None:
    """As `split`, with None where the rows cannot be split."""
    if data.time is not None:
        return next(iter(_forward_folds(data, data.time, [1 - fraction], seed)), None)
    unit_of_row, units, classes = _shuffled_units(data, seed)
    if len(units) < 2:
        return None
    # The first unit of each class always trains, so that the model sees every class.
    eligible = units[1:][classes[1:] == classes[:-1]]
    if not len(eligible):
        eligible = units[1:]
    n_test = min(max(round(fraction * len(units)), 1), len(eligible))
    evenly = ((np.arange(n_test) + 0.5) * len(eligible) / n_test).astype(np.int64)
    is_test = np.zeros(len(units), np.bool_)
    is_test[eligible[evenly]] = True
    return _fold(~is_test[unit_of_row], is_test[unit_of_row])


def folds(data: "Data", n_folds: int, seed: int | None) -> list[Fold]:
    """At most `n_folds` folds, none with an empty side; none at all if the rows cannot be split.

    Each row is tested once. With `time`, only rows of the later half are.
    """
    if data.time is not None:
        starts = [0.5 + 0.5 * index / n_folds for index in range(n_folds)]
        return _forward_folds(data, data.time, starts, seed)
    unit_of_row, units, _ = _shuffled_units(data, seed)
    if len(units) < 2:
        return []
    n_folds = min(n_folds, len(units))
    fold_of_unit = np.empty(len(units), np.int64)
    fold_of_unit[units] = np.arange(len(units)) % n_folds
    fold_of_row = fold_of_unit[unit_of_row]
    return [_fold(fold_of_row != index, fold_of_row == index) for index in range(n_folds)]


def sample_rows(n_rows: int, at_most: int) -> Ints:
    """The same random sample on each call, or all rows if they are few."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, at_most), replace=False))


def _fold(train: Bools, test: Bools) -> Fold:
    return Fold(np.flatnonzero(train), np.flatnonzero(test))


def _shuffled_units(data: "Data", seed: int | None) -> tuple[Ints, Ints, Ints]:
    """Each row's unit (its group, or itself), then the units and their classes, sorted.

    The order is by class, then by size, then random, so evenly spaced units are stratified.
    """
    classes = data.y.astype(np.int64) if data.n_classes else np.zeros(data.n_rows, np.int64)
    random = np.random.default_rng(seed)
    if data.group is None:
        unit_of_row = np.arange(data.n_rows)
        units = random.permutation(data.n_rows)
    else:
        _, first_rows, unit_of_row, sizes = np.unique(
            data.group, return_index=True, return_inverse=True, return_counts=True
        )
        classes = classes[first_rows]
        units = np.lexsort((random.random(len(sizes)), -sizes))
    units = units[np.argsort(classes[units], kind="stable")]
    return unit_of_row, units, classes[units]


def _forward_folds(data: "Data", time: Floats, starts: list[float], seed: int | None) -> list[Fold]:
    """Test each time window, from one share in `starts` to the next, on all earlier rows.

    Groups are ordered in time too and cut at the same shares. A row is left out of a fold where
    its own time and its group's place fall on different sides.
    """
    window = _windows(np.where(np.isnan(time), -np.inf, time), starts)
    group_window = window
    if data.group is not None:
        _, group = np.unique(data.group, return_inverse=True)
        mean_window = np.bincount(group, window) / np.bincount(group)
        order = np.lexsort((np.random.default_rng(seed).random(len(mean_window)), mean_window))
        group_window = _windows(np.argsort(order)[group].astype(np.float64), starts)
    candidates = (
        _fold(
            (window < index) & (group_window < index),
            (window == index) & (group_window >= index),
        )
        for index in range(1, int(window.max()) + 1)
    )
    return [fold for fold in candidates if len(fold.train) and len(fold.test)]


def _windows(keys: Floats, starts: list[float]) -> Ints:
    """Each row's window, from 0. Boundaries lie nearest to `starts`, never among equal keys."""
    values, counts = np.unique(keys, return_counts=True)
    if len(values) < 2:
        return np.zeros(len(keys), np.int64)
    share_before = np.cumsum(counts[:-1]) / len(keys)
    boundaries = np.unique([values[1 + np.abs(share_before - start).argmin()] for start in starts])
    return np.searchsorted(boundaries, keys, side="right")
