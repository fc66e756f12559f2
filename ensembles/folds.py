"""Parting rows into those that train and those that judge.

Classes keep their shares, a group never lies on both sides, and with `time` every judging row is
later than every training row. Rows come back as ascending positions.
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
    """As `split`, with None where the rows cannot be parted."""
    if data.time is not None:
        return next(iter(_forward_folds(data, data.time, [1 - fraction], seed)), None)
    unit_of_row, units, classes = _shuffled_units(data, seed)
    if len(units) < 2:
        return None
    # The first unit of each class stays, so that the model meets every class.
    spare = units[1:][classes[1:] == classes[:-1]]
    if not len(spare):
        spare = units[1:]
    n_held = min(max(round(fraction * len(units)), 1), len(spare))
    evenly = ((np.arange(n_held) + 0.5) * len(spare) / n_held).astype(np.int64)
    held = np.zeros(len(units), np.bool_)
    held[spare[evenly]] = True
    return _fold(~held[unit_of_row], held[unit_of_row])


def folds(data: "Data", n_folds: int, seed: int | None) -> list[Fold]:
    """At most `n_folds` folds, none with an empty side; none at all if the rows cannot be parted.

    Each row is tested once. With `time`, only rows of the later half are.
    """
    if data.time is not None:
        starts = [0.5 + 0.5 * index / n_folds for index in range(n_folds)]
        return _forward_folds(data, data.time, starts, seed)
    unit_of_row, units, _ = _shuffled_units(data, seed)
    if len(units) < 2:
        return []
    n_folds = min(n_folds, len(units))
    dealt = np.empty(len(units), np.int64)
    dealt[units] = np.arange(len(units)) % n_folds
    fold_of_row = dealt[unit_of_row]
    return [_fold(fold_of_row != index, fold_of_row == index) for index in range(n_folds)]


def sample_rows(n_rows: int, at_most: int) -> Ints:
    """The same random sample on each call, or all rows if they are few."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, at_most), replace=False))


def _fold(train: Bools, test: Bools) -> Fold:
    return Fold(np.flatnonzero(train), np.flatnonzero(test))


def _shuffled_units(data: "Data", seed: int | None) -> tuple[Ints, Ints, Ints]:
    """Each row's unit (its group, or itself), then the units and their classes in dealing order.

    The order is by class, then by size, then random, so that evenly spaced units make a fair share.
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
    """Test each stretch of time, from one share in `starts` to the next, on all that came before.

    Groups are ordered in time too and cut at the same shares. A row is left out of a fold where
    its own time and its group's place fall on different sides.
    """
    stretch = _stretches(np.where(np.isnan(time), -np.inf, time), starts)
    group_stretch = stretch
    if data.group is not None:
        _, group = np.unique(data.group, return_inverse=True)
        lateness = np.bincount(group, stretch) / np.bincount(group)
        order = np.lexsort((np.random.default_rng(seed).random(len(lateness)), lateness))
        group_stretch = _stretches(np.argsort(order)[group].astype(np.float64), starts)
    candidates = (
        _fold(
            (stretch < index) & (group_stretch < index),
            (stretch == index) & (group_stretch >= index),
        )
        for index in range(1, int(stretch.max()) + 1)
    )
    return [fold for fold in candidates if len(fold.train) and len(fold.test)]


def _stretches(keys: Floats, starts: list[float]) -> Ints:
    """Number each row's stretch from 0, cutting nearest to `starts` but never among equal keys."""
    values, counts = np.unique(keys, return_counts=True)
    if len(values) < 2:
        return np.zeros(len(keys), np.int64)
    share_before = np.cumsum(counts[:-1]) / len(keys)
    cuts = np.unique([values[1 + np.abs(share_before - start).argmin()] for start in starts])
    return np.searchsorted(cuts, keys, side="right")
