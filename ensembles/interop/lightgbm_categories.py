"""Which columns LightGBM's `pandas_categorical` lists belong to.

The file has a list for each column that had pandas' category dtype, in order, but does not name
the columns. They are usually the categorical features. But an ordered category is trained as a
number, a constant one as nothing, and a column of integers may be declared a category.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ensembles.arrays import Array, Bools, Floats, Ints
from ensembles.columns.names import match_names
from ensembles.errors import ModelFileError
from ensembles.interop.naming import Naming
from ensembles.interop.source import SourceColumn, check

_MAX_PAIRS = 10_000_000  # of a list and a column
# How unlikely a column is to own a list that has room for its values.
_NAMED_IN_LEVELS, _LAST_LEVEL_UNUSED, _NO_CATEGORY = -100, 1, 4


def assign_levels(
    columns: list[SourceColumn],
    lists: list[list[Any]],
    declared: Ints,
    feature_infos: bytes,
    naming: Naming,
) -> None:
    """Give each list to its column, or raise if the file and `naming` leave a choice."""
    check(len(lists) <= len(columns), "it has more lists of categories than columns")
    if not lists:
        return
    is_category = np.isin(np.arange(len(columns)), declared)
    is_category |= [column.is_category for column in columns]
    highest = np.array(list(map(_highest_code, columns, feature_infos.split(b" "))))
    names = naming.column_names([column.name or "" for column in columns])
    given = {
        found: len(naming.levels[name])
        for name, found in match_names(list(naming.levels), names).items()
    }
    n_given = np.array([given.get(name, -1) for name in names])
    sizes = np.array(list(map(len, lists)))

    owners: Sequence[int] | None = np.flatnonzero(is_category).tolist()
    fits = is_category.sum() == len(lists) and (highest[is_category] < sizes.clip(1)).all()
    if not fits or (given and len(lists) * len(columns) <= _MAX_PAIRS):
        owners = _likeliest_owners(sizes, is_category, highest, n_given)
    if owners is None and len(given) < len(lists):
        raise ModelFileError(
            f"The file has the categories of {len(lists):,} columns but does not say which those "
            "are; give each such column's `cat.categories` in `levels`."
        )
    for owner, levels in zip(owners or (), lists, strict=False):
        columns[owner].levels = levels or None


def _highest_code(column: SourceColumn, info: bytes) -> float:
    """Infinite if the column's values in training were no codes."""
    if not info.startswith(b"["):
        return float(column.codes.max(initial=0))
    low, high = map(float, info[1:-1].split(b":", 1))
    return high if low >= 0 and low.is_integer() and high.is_integer() else np.inf


def _likeliest_owners(
    sizes: Ints, is_category: Bools, highest: Floats, n_given: Ints
) -> Sequence[int] | None:
    """The cheapest assignment that keeps the order, if there is just one."""
    if len(sizes) * len(highest) > _MAX_PAIRS:
        return None
    size = sizes[:, None]
    costs = (highest != size - 1) * np.float32(_LAST_LEVEL_UNUSED)
    costs[:, ~is_category] += _NO_CATEGORY
    costs[(n_given >= 0) | (highest >= size.clip(1))] = np.inf
    costs[n_given == size] = _NAMED_IN_LEVELS
    earliest = _cheapest(costs)
    latest = [len(highest) - 1 - owner for owner in reversed(_cheapest(costs[::-1, ::-1]))]
    return earliest if earliest and earliest == latest else None


def _cheapest(costs: Array) -> list[int]:
    """Ascending columns for the rows of `costs`, the earliest of equal ones. Empty if none fit."""
    totals = costs.copy()
    for row in range(1, len(costs)):
        totals[row, 0] = np.inf
        totals[row, 1:] += np.minimum.accumulate(totals[row - 1, :-1])
    if totals[-1].min() == np.inf:
        return []
    owners = [totals.shape[1]]
    for row in totals[::-1]:
        owners.append(int(row[: owners[-1]].argmin()))
    return owners[:0:-1]
