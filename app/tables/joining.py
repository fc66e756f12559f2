"""Several tables as one, with their rows in order and their columns matched by name."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from app.tables.formats.stacking import memory_of, stack
from app.tables.options import Limits
from app.tables.preparing import matrix_bytes
from ensembles.columns.cells.levels import LevelReader
from ensembles.columns.errors import TableError, listing, quote
from ensembles.columns.inference import Column, guess_type, read_numbers_or_dates
from ensembles.columns.names import frame_name, match_names
from ensembles.columns.series import as_text
from ensembles.columns.table import Reading, Table
from ensembles.columns.types import ColumnType

_MAX_RESPELLED_LEVELS = 20_000  # Each is read in Python.


def join_tables(tables: Sequence[Table], ignore: Sequence[str], limits: Limits) -> Table:
    """Each cell keeps the meaning that it has in its own table, except in `ignore`."""
    tables, names = _with_common_names(tables)
    ignored = set(match_names(ignore, names).values())
    tables = _with_common_levels(_with_common_dates(tables, names, limits), limits)
    n_rows = sum(table.n_rows for table in tables)
    limits.enforce_shape(n_rows, len(names))
    n_absent = n_rows * len(names) - sum(table.n_rows * len(table.names) for table in tables)
    limits.reserve("joined", sum(memory_of(table.frame) for table in tables) + 16 * n_absent)
    reading = _joined_reading(tables, names)
    joined = Table(stack([table.frame for table in tables], from_text=False), reading)
    text = [name for name in names if joined.cells[name].dtype == pl.String]
    limits.reserve("matrix", matrix_bytes(joined))
    checked = []
    for name in (name for name in text if name not in ignored):
        limits.checkpoint()
        checked.append(_same_meaning(tables, joined, name))
    return Table(joined.frame.with_columns(checked), reading)


def _with_common_names(tables: Sequence[Table]) -> tuple[list[Table], list[str]]:
    """Names that differ only in case are one column, as they are when a model predicts."""
    names: list[str] = []
    renamed = []
    for table in tables:
        known = {own: name for name, own in match_names(names, table.names).items()}
        names += [own for own in table.names if own not in known]
        columns = [
            cells.alias(frame_name(known.get(own, own))) for own, cells in table.cells.items()
        ]
        renamed.append(Table(pl.DataFrame(columns), table.reading))
    return renamed, names


def _with_common_dates(tables: Sequence[Table], names: list[str], limits: Limits) -> list[Table]:
    """A column that is dates in one table is dates in all, also as day numbers or Unix times."""
    dates = set()
    for name in names:
        limits.checkpoint()
        columns = [table.cells[name] for table in tables if name in table.cells]
        kinds = {(guess_type(cells), cells.dtype.is_numeric()) for cells in columns}
        if len(kinds) > 1 and any(kind == "date" for kind, _ in kinds):
            dates.add(name)
    frames = (
        table.frame.with_columns(_as_dates(table, name) for name in dates & set(table.names))
        for table in tables
    )
    return [Table(frame, table.reading) for frame, table in zip(frames, tables, strict=True)]


def _as_dates(table: Table, name: str) -> pl.Series:
    """Numbers as the dates that they stand for. Other cells stay as they are."""
    cells = table.cells[name]
    is_numbers = cells.dtype.is_numeric() or guess_type(cells) == "number"
    if not (is_numbers and (column := _numbers_or_dates(table, name, "date"))):
        return cells
    ticks = pl.Series(cells.name, np.round(column.values * 1e6), nan_to_null=True).cast(pl.Int64)
    return ticks.cast(pl.Datetime("us", "UTC" if column.feature.utc_offset == 0 else None))


def _with_common_levels(tables: Sequence[Table], limits: Limits) -> list[Table]:
    """Levels as the first table that has the column spells them, such as 1 for a later `true`."""
    first: dict[str, pl.Series] = {}
    respelled = []
    for table in tables:
        limits.checkpoint()
        columns = [
            _spelled_like(first[name], cells) if name in first else first.setdefault(name, cells)
            for name, cells in table.cells.items()
        ]
        respelled.append(Table(pl.DataFrame(columns), table.reading))
    return respelled


def _spelled_like(first: pl.Series, cells: pl.Series) -> pl.Series:
    """Cells match levels as they do in a prediction, unless that would merge two of them."""
    kinds = guess_type(first), guess_type(cells)
    if "category" not in kinds or pl.Binary in (first.dtype, cells.dtype):
        return cells
    levels, own = first.drop_nulls().unique(), cells.drop_nulls().unique()
    if not 0 < len(own) <= _MAX_RESPELLED_LEVELS or len(levels) > _MAX_RESPELLED_LEVELS:
        return cells
    codes = LevelReader(levels.to_list(), exact_codes=True).read_column(own)
    is_known = np.isfinite(codes)
    spelled = [
        levels[int(code)] if known else as_text(cell)
        for cell, code, known in zip(own, codes, is_known, strict=True)
    ]
    can_mix = kinds[0] == "category" and first.dtype == pl.String and is_known.any()
    if len(set(spelled)) < len(own) or not (is_known.all() or can_mix):
        return cells
    return cells.replace_strict(own, pl.Series(spelled, dtype=first.dtype))


def _joined_reading(tables: Sequence[Table], names: list[str]) -> Reading:
    readings = [table.reading for table in tables]
    reading = Reading(format="joined")
    for option in ("separator", "decimal", "date_order"):
        if len(values := {getattr(one, option) for one in readings} - {None}) == 1:
            setattr(reading, option, values.pop())
    text_columns = set.intersection(*(set(one.text_columns) for one in readings))
    reading.text_columns = sorted(text_columns)
    reading.warnings = list(dict.fromkeys(warning for one in readings for warning in one.warnings))
    for number, table in enumerate(tables, 1):
        if absent := [name for name in names if name not in table.cells]:
            reading.warnings.append(
                f"Dataset {number} of the list lacks {listing(absent, 10)}, so its rows have "
                "missing values there."
            )
    return reading


def _same_meaning(tables: Sequence[Table], joined: Table, name: str) -> pl.Series:
    """A text column's cells, or their numbers where the tables write numbers in different ways."""
    own = [_numbers_or_dates(table, name) for table in tables]
    if not any(own):
        return joined.cells[name]
    together = _numbers_or_dates(joined, name)
    values = np.concatenate(
        [
            column.values if column else np.full(table.n_rows, np.nan)
            for column, table in zip(own, tables, strict=True)
        ]
    )
    known = ~np.isnan(values)
    if together and np.array_equal(together.values[known], values[known]):
        return joined.cells[name]
    present = [column for column, table in zip(own, tables, strict=True) if name in table.cells]
    if all(one and one.feature.type == "number" and not one.feature.unit for one in present):
        return pl.Series(frame_name(name), values, nan_to_null=True)
    if together is None and not all(present):
        return joined.cells[name]  # a category, or training will name the unreadable cell
    raise TableError(
        f"The datasets write column {quote(name)} in different ways, such as another unit or "
        "`date_order`; upload them written alike, or name it in `ignore`."
    )


def _numbers_or_dates(table: Table, name: str, declared: ColumnType | None = None) -> Column | None:
    """The column's numbers or dates, if it holds such and they can be read."""
    with suppress(TableError):
        return read_numbers_or_dates(table, name, declared) if name in table.cells else None
    return None
