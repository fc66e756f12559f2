"""The column to predict: its task, and labels that keep their type and spelling."""

import json
import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from app.tables.options import Limits
from ensembles.arrays import Floats, Ints
from ensembles.columns.categories import Levels, find_levels
from ensembles.columns.cells.numbers import Number, parse_number
from ensembles.columns.cells.text import clean, level_of
from ensembles.columns.distinct import Distinct
from ensembles.columns.errors import TableError, quote
from ensembles.columns.feature import Feature
from ensembles.columns.inference import FEW_VALUES, Column, read_numbers_or_dates
from ensembles.columns.table import Table
from ensembles.columns.types import ColumnType, Label, Task

# Whole numbers that were sent as text are labels up to this many; beyond, they are quantities.
_FEW_TEXT_VALUES = 100


@dataclass(frozen=True)
class Target:
    column: Column  # Its values are numbers or class indices.
    classes: list[Label] | None

    def take(self, rows: Ints) -> "Target":
        return Target(replace(self.column, values=self.column.values[rows]), self.classes)


def read_target(
    table: Table, name: str, task: Task | None, declared: ColumnType | None, limits: Limits
) -> Target:
    if declared in ("date", "text") or (task, declared) == ("regression", "category"):
        raise TableError(
            f"`column_types` makes the target {quote(name)} a {declared}, which does not fit the "
            "task; use number for regression or category for classification."
        )
    if task == "regression" or (task is None and declared == "number"):
        numbers = read_numbers_or_dates(table, name, "number")
    else:
        is_classes = task == "classification" or declared == "category"
        numbers = (
            read_numbers_or_dates(table, name, "category")
            if is_classes
            else _quantities(table, name)
        )
    if numbers:
        return Target(numbers, None)
    return _read_classes(table, name, declared == "category", limits)


def _quantities(table: Table, name: str) -> Column | None:
    """The column as numbers, unless it looks like classes."""
    cells = table.cells[name]
    if cells.dtype == pl.String and (n_distinct := cells.n_unique()) <= _FEW_TEXT_VALUES:
        numbers = list(
            map(parse_number, find_levels(Distinct(cells), declared=False, is_target=True).names)
        )
        is_repeated = n_distinct <= max(len(cells) // 2, 3)
        if name in table.reading.text_columns and _are_text_labels(numbers, is_repeated):
            return None
        if is_repeated and n_distinct <= FEW_VALUES and any(n and n.unit for n in numbers):
            return None  # Such as 3G, 4G and 5G.
    column = read_numbers_or_dates(table, name)
    if column is None or column.feature.type == "date":
        return None
    values = column.values[~np.isnan(column.values)]
    if (values != np.floor(values)).any():
        return column
    found, counts = np.unique(values, return_counts=True)
    if len(found) > FEW_VALUES or 2 * len(found) > len(values):
        return column
    if _look_like_counts(found, counts):
        raise TableError(
            f"The target {quote(name)} holds whole numbers from {found[0]:.0f} to {found[-1]:.0f} "
            "that get rarer as they grow, so they can be counts or classes; set `task` to "
            "regression or classification."
        )
    return None


def _look_like_counts(values: Floats, n_rows: Ints) -> bool:
    """Whether the values start at 0 or 1, and thin out after one peak, as counts of events do."""
    if len(values) < 3 or values[0] not in (0, 1) or values[1] - values[0] > 1:
        return False
    steps, peak = np.diff(n_rows), int(n_rows.argmax())
    if (steps < 0).all():
        return bool(2 * n_rows[-1] <= n_rows[0])
    # Small counts are noisy, so a step the wrong way may be up to two standard errors.
    against = np.where(np.arange(len(steps)) < peak, -steps, steps)
    has_one_peak = (against <= 2 * np.sqrt(n_rows[1:] + n_rows[:-1])).all()
    starts_well = peak == 0 or (values[0] == 0 and len(values) > peak + 3)
    return bool(has_one_peak and starts_well and 5 * n_rows[-1] <= n_rows[peak])


def _are_text_labels(numbers: list[Number | None], is_repeated: bool) -> bool:
    """Text is classes, unless it is plainly quantities that were sent in quotes."""
    if len(numbers) <= FEW_VALUES:
        return is_repeated or None in numbers
    return is_repeated and all(number and number.value.is_integer() for number in numbers)


def _read_classes(table: Table, name: str, declared: bool, limits: Limits) -> Target:
    cells = table.cells[name]
    distinct = Distinct(cells)
    levels = find_levels(distinct, declared=declared, is_target=True)
    if len(levels.names) > limits.max_classes:
        raise TableError(
            f"The target {quote(name)} has {cells.n_unique():,} different values, and the limit is "
            f"{limits.max_classes:,} classes; choose another `target`, set `task` to regression, "
            "or raise STUMPERY_MAX_CLASSES."
        )
    labels = _labels(distinct.values, levels, is_text=name in table.reading.text_columns)
    order = sorted(range(len(labels)), key=labels.__getitem__)
    class_of_level = {float(level): index for index, level in enumerate(order)}
    values = distinct.read(lambda cell: class_of_level.get(levels.read(cell), np.nan))
    column = Column(Feature(name=name, type="category"), values, levels.warnings)
    return Target(column, [labels[code] for code in order])


def _labels(cells: pl.Series, levels: Levels, is_text: bool) -> list[Label]:
    """Each level as it was spelled. Where the format has no types, `1` and `true` become JSON."""
    spelled = {level_of(cell): cell for cell in cells.reverse()}
    if cells.dtype == pl.String:  # The levels 250 and 250.0 each have their own spelling.
        spelled |= {clean(cell): cell for cell in cells.reverse()}
    labels = [spelled[name] for name in levels.names]
    if cells.dtype == pl.Datetime or any(label in (math.inf, -math.inf) for label in labels):
        return list(levels.names)
    if cells.dtype != pl.String:
        return labels
    texts = list(map(clean, labels))
    if is_text:
        return list(texts)
    values = list(map(_as_json, texts))
    is_distinct = len(set(values)) == len(values)  # In Python, true is 1 and false is 0.
    return values if is_distinct and str not in map(type, values) else list(texts)


def _as_json(text: str) -> Label:
    """The number or boolean that JSON spells exactly so, else the text."""
    number = parse_number(text)
    if text not in ("true", "false") and not (number and abs(number.value) < 2**63):
        return text
    try:
        value: Label = json.loads(text)
    except ValueError:
        return text
    return value if json.dumps(value) == text else text
