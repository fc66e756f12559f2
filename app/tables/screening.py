"""What a model should not learn from: ids, constants, target leaks and duplicate rows."""

import re

import numpy as np
import polars as pl

from ensembles.arrays import Bools, Floats
from ensembles.columns.distinct import Distinct
from ensembles.columns.errors import listing
from ensembles.columns.inference import Column
from ensembles.columns.table import Table
from ensembles.transforms.preprocessor import Preprocessor

# In any case, so "customerid" counts, and words such as "paid" and "bid" must not.
_ID_NAME = re.compile(
    r"(?i)(^|[^a-z])(key|index|idx|no|nr|number|row)\.?$|^id[^a-z]|^unnamed|^(column_1|level_0)$"
    r"|(?<!pa)(?<!val)(?<!ac)(?<!lip)(?<!flu)(?<!liqu)(?<!sol)(?<!gr)(?<![^a-z]b)(?<!^b)id$"
)
_TIME_NAME = re.compile(r"(?i)time|date|year|month|week|day|hour|step|(^|[^a-z])age")
_ENOUGH_ROWS = 20
_MOSTLY_DIFFERENT = 0.9
_LARGEST_ROW_NUMBER = 10**8  # Unix times lie above.
_SAMPLE_ROWS = 1_000
_MOST_SUMMED_COLUMNS = 100
_COMPARED_ROWS = 50_000
_MANY_COPIES = 0.1  # of the rows
_DIFFERENT = "every row has a different value"


def label_reason(distinct: Distinct) -> str | None:
    """Why a column that is neither numbers, dates nor free text should be left out."""
    cells = distinct.cells
    if cells.dtype not in (pl.String, pl.Int64) or cells.count() < (
        3 if _ID_NAME.search(cells.name) else 10
    ):
        return None
    share = len(distinct.values) / cells.count()
    if share > _MOSTLY_DIFFERENT:
        return _DIFFERENT if share == 1 else f"nearly {_DIFFERENT}"
    return None


def is_unnamed_index(table: Table, name: str) -> bool:
    """Whether it holds row numbers under a blank heading. They repeat where frames were joined."""
    cells = table.cells[name]
    is_unnamed = name == "Unnamed: 0" or (name == "column_1" and "column_2" not in table.cells)
    return is_unnamed and cells.dtype == pl.Int64 and cells.n_unique() >= _ENOUGH_ROWS


def value_reason(column: Column) -> str | None:
    """Why a column that has been read should be left out."""
    values = column.values
    if np.isnan(values[0]) and np.isnan(values).all():
        return "it is empty"
    if values[0] == values[-1] and (values == values[0]).all():
        return "every row has the same value"
    return _id_reason(column.feature.name, values) if column.feature.type == "number" else None


def _id_reason(name: str, values: Floats) -> str | None:
    """Whole numbers can all differ and still measure something, so that alone is not enough."""
    if _ID_NAME.search(name):
        values = values[~np.isnan(values)]
        is_whole = len(values) >= 3 and (values == np.floor(values)).all()
        is_different = is_whole and len(np.unique(values)) > _MOSTLY_DIFFERENT * len(values)
        return "it is an id" if is_different else None
    first, last, n_rows = float(values[0]), float(values[-1]), len(values)
    is_counter = (
        n_rows >= _ENOUGH_ROWS * (1 if first in (0, 1) else 5)
        and n_rows - 1 <= last - first < 1.5 * n_rows
        and last < _LARGEST_ROW_NUMBER
        and not _TIME_NAME.search(name)
        and (values == np.floor(values)).all()
        and (np.diff(values) > 0).all()
    )
    return "it numbers the rows" if is_counter else None


def leak_warnings(X: Floats, y: Floats, n_classes: int, preprocessor: Preprocessor) -> list[str]:
    """Warn of columns from which the target can be read off, from a sample of rows."""
    if len(y) < 2 * _ENOUGH_ROWS:
        return []
    rows = np.random.default_rng(0).choice(len(y), min(len(y), _SAMPLE_ROWS), replace=False)
    sample, y = X.T[:, rows], y[rows]
    owners = [preprocessor.schema.features[one.sources[0]] for one in preprocessor.matrix_columns]
    is_category = preprocessor.categorical
    names = [owners[index].name for index in _leaking_columns(sample, y, n_classes, is_category)]
    advice = "if that is not known when you predict, use `ignore`."
    warnings = [
        f"{name} gives the target away almost exactly, which suggests a leak; {advice}"
        for name in dict.fromkeys(names)
    ]
    if not names and not n_classes and len(terms := _summands(sample, y)):
        summands = listing(owners[index].name for index in terms)
        warnings.append(f"{summands} add up to the target, which suggests a leak; {advice}")
    return warnings


def copy_warnings(X: Floats, y: Floats, is_category: Bools) -> list[str]:
    """Warn of copied rows, which let a model be tested on rows that it has learned.

    Rows of few values also repeat by chance. Copies differ from those in that rows which share
    the most varied number nearly always share everything else.
    """
    numbers = np.flatnonzero(~is_category)
    if len(numbers) < 2 or len(y) < 2 * _ENOUGH_ROWS:
        return []
    steps = np.diff(np.sort(X[:_SAMPLE_ROWS, numbers], axis=0), axis=0)
    values = X[:_COMPARED_ROWS, numbers[(steps > 0).sum(axis=0).argmax()]]
    order = np.argsort(values)
    ties = np.flatnonzero(np.diff(values[order]) == 0)
    if not _MANY_COPIES * len(values) <= len(ties) <= len(values) - _ENOUGH_ROWS:
        return []
    sample = ties[:: len(ties) // _SAMPLE_ROWS + 1]
    one, other = (np.column_stack([X[rows], y[rows]]) for rows in order[[sample, sample + 1]])
    if np.isclose(one, other, 0, 0, equal_nan=True).all(axis=1).mean() < _MOSTLY_DIFFERENT:
        return []
    return [
        f"About {len(ties) / len(values):.0%} of the rows are copies of others, which flatters "
        "the metrics; remove them, or name a column that they share as `group`."
    ]


def _leaking_columns(sample: Floats, y: Floats, n_classes: int, is_category: Bools) -> list[int]:
    """Columns [column, row] that, when sorted, put rows with the same target next to each other."""
    order = np.argsort(sample, axis=1)
    if n_classes:
        jumps = (np.diff(y.astype(np.int16)[order]) != 0).astype(np.float32)
        shares = np.bincount(y.astype(np.intp)) / len(y)
        by_chance, unavoidable = 1 - shares @ shares, int(np.count_nonzero(shares)) - 1
    else:
        ranks = np.searchsorted(np.sort(y), y).astype(np.float32)
        jumps, by_chance, unavoidable = np.diff(ranks[order]) ** 2, 2 * ranks.var(), 0
    pairs = np.full(len(sample), len(y) - 1)
    for column in np.flatnonzero(is_category):  # Levels have no order: compare within each.
        same_level = np.diff(sample[column, order[column]]) == 0
        jumps[column] *= same_level
        pairs[column] = same_level.sum()
    expected = by_chance * pairs
    excess = jumps.sum(axis=1) - np.where(is_category, 0, unavoidable)
    enough = (expected >= 10 + unavoidable) & (2 * pairs >= len(y))
    return np.flatnonzero(enough & (excess < (0.05 if n_classes else 0.01) * expected)).tolist()


def _summands(sample: Floats, y: Floats) -> list[int]:
    """The columns [column, row] of which the target is exactly a weighted sum, if it is one."""
    whole = np.flatnonzero(~np.isnan(sample).any(axis=1))
    if not 0 < len(whole) <= min(_MOST_SUMMED_COLUMNS, len(y) // 4):
        return []
    terms = sample[whole].T / (np.abs(sample[whole]).max(axis=1) + 1e-300)
    y = y / (np.abs(y).max() + 1e-300)
    terms, y = terms - terms.mean(axis=0), y - y.mean()
    weights = np.linalg.lstsq(terms.T @ terms, terms.T @ y, rcond=None)[0]
    if not np.std(y - terms @ weights) < 1e-6 * y.std():
        return []
    return list(whole[np.abs(weights) * terms.std(axis=0) > 1e-4 * y.std()])
