"""From a table and its columns' roles to training data."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from app.tables.monotone import monotone_columns
from app.tables.options import Limits, Roles
from app.tables.screening import (
    copy_warnings,
    is_unnamed_index,
    label_reason,
    leak_warnings,
    value_reason,
)
from app.tables.target import Target, read_target
from ensembles.arrays import Bools, Floats, Ints
from ensembles.columns.cells.text import level_of
from ensembles.columns.distinct import Distinct
from ensembles.columns.errors import (
    MAX_CELL_ERRORS,
    CellError,
    TableError,
    count_of,
    listing,
    quote,
)
from ensembles.columns.feature import Feature
from ensembles.columns.free_text import are_dirty_labels, is_free_text
from ensembles.columns.inference import (
    Column,
    guess_type,
    read_category,
    read_column,
    read_numbers_or_dates,
    read_text,
)
from ensembles.columns.names import find_column, find_columns
from ensembles.columns.positive_class import choose_positive_class
from ensembles.columns.schema import Schema
from ensembles.columns.table import Table
from ensembles.columns.types import ColumnType
from ensembles.data import Data
from ensembles.transforms.date_parts import MAX_PARTS, DateParts
from ensembles.transforms.preprocessor import Preprocessor


@dataclass(frozen=True)
class Prepared:
    data: Data
    preprocessor: Preprocessor
    warnings: list[str]
    positions: Ints  # Where each row of `data` stands in the table.

    @property
    def schema(self) -> Schema:
        return self.preprocessor.schema

    @property
    def n_rows(self) -> int:
        return len(self.positions)


def prepare(
    table: Table, roles: Roles, limits: Limits, trained: Preprocessor | None = None
) -> Prepared:
    """The training data and its preprocessor. With `trained`, the data as that model read it."""
    roles = _with_table_names(roles, table.names)
    if trained:
        roles = roles.model_copy(update={"task": trained.schema.task})
    warnings = list(table.reading.warnings)
    target = _target(table, roles, limits, trained)
    weight = read_weights(table, roles.weight) if roles.weight else None
    positions = _usable_rows(target, weight, warnings)
    if len(positions) < table.n_rows:
        # Rows that do not train must not shape classes and levels either.
        table = table.take(positions)
        target = (
            target.take(positions) if weight is None else _target(table, roles, limits, trained)
        )
    _check_classes(target)
    if roles.exposure:
        exposure = read_column(table, roles.exposure, "number").values
        _require(table, roles.exposure, exposure > 0, "`exposure` needs a number above 0")
    if trained and target.classes != trained.schema.classes:
        raise TableError("The model's dataset no longer gives its classes; train it again.")
    y, n_classes = target.column.values, len(target.classes or [])
    weight = None if weight is None else weight[positions]
    if trained:
        preprocessor = replace(trained, added=())
        X = preprocessor.transform(_read_as_trained(table, roles, limits, trained.schema))
    else:
        features, dates, X = _read_features(table, roles, limits, warnings)
        schema = Schema(
            target_feature=target.column.feature,
            classes=target.classes,
            features=features,
            exposure=roles.exposure,
            positive_class=choose_positive_class(target.classes, y, weight, roles.positive_class),
        )
        preprocessor = Preprocessor(schema, tuple(dates))
    data = Data.of(
        X,
        y.astype(np.int64) if n_classes else y,
        n_classes,
        categorical=preprocessor.categorical,
        weight=weight,
        group=read_groups(table.cells[roles.group]) if roles.group else None,
        time=_times(table, roles.time, roles.column_types.get(roles.time)) if roles.time else None,
        exposure_column=preprocessor.exposure_column,
        monotone=monotone_columns(roles.monotone, table.names, preprocessor),
    )
    warnings += leak_warnings(X, y, n_classes, preprocessor)
    warnings += [] if roles.group else copy_warnings(X, y, data.categorical)
    names = [feature.name for feature in preprocessor.schema.features]
    texts = {
        column: table.cells[find_column(names[feature], table.names, "dataset")]
        for feature, column in preprocessor.text_columns.items()
    }
    return Prepared(data.with_texts(texts), preprocessor, warnings, positions)


def _with_table_names(roles: Roles, names: list[str]) -> Roles:
    """The roles, with each column spelled as in the table."""
    single = {
        role: find_column(name, names, role)
        for role in ("target", "weight", "exposure", "group", "time")
        if (name := getattr(roles, role)) is not None
    }
    ignore = find_columns(roles.ignore, names, "ignore")
    typed = find_columns(list(roles.column_types), names, "column_types")
    types = dict(zip(typed, roles.column_types.values(), strict=True))
    others = {name: role for role, name in single.items() if role != "target"}
    if clash := (others | dict.fromkeys(ignore, "ignore")).get(single["target"]):
        raise TableError(
            f"{quote(single['target'])} is the `target`, so it cannot be in `{clash}` as well."
        )
    if exposure := single.get("exposure"):
        types[exposure] = "number"  # so that it is kept, whatever its values
        ignore = [name for name in ignore if name != exposure]
    return roles.model_copy(update={"ignore": ignore, "column_types": types, **single})


def _target(table: Table, roles: Roles, limits: Limits, trained: Preprocessor | None) -> Target:
    if trained and trained.schema.classes is None:
        feature = trained.schema.target_feature
        return Target(Column(feature, feature.read_column(table.cells[roles.target])), None)
    declared = roles.column_types.get(roles.target)
    return read_target(table, roles.target, roles.task, declared, limits)


def _usable_rows(target: Target, weight: Floats | None, warnings: list[str]) -> Ints:
    name, usable = target.column.feature.name, ~np.isnan(target.column.values)
    warnings += target.column.warnings
    if n_dropped := int((~usable).sum()):
        warnings.append(f"Dropped {count_of(n_dropped, 'row')} with no value for {name}.")
    if weight is not None:
        usable &= weight > 0
    if usable.sum() < 2:
        needs = f"a value for the target {quote(name)}"
        raise TableError(
            f"Training needs at least 2 rows with {needs}"
            f"{'' if weight is None else ' and a `weight` above 0'}, and the table has "
            f"{usable.sum()}; send more rows."
        )
    return np.flatnonzero(usable)


def _check_classes(target: Target) -> None:
    if target.classes is not None and len(target.classes) < 2:
        raise TableError(
            f"The target {quote(target.column.feature.name)} has only one class, "
            f"{listing(target.classes)}; send rows of at least two classes, or set `task` to "
            "regression if it is a quantity."
        )


def screen_column(table: Table, name: str) -> tuple[Column | None, str | None]:
    """Read a column of undeclared type, and say why it should be left out, if it should."""
    if name.startswith(("__index_level_", "__null_dask_index__")):
        return None, "it is the index of a pandas data frame"
    if is_unnamed_index(table, name):
        return None, "it is an id"
    column = read_numbers_or_dates(table, name)
    if column is None:
        distinct = Distinct(table.cells[name])
        if is_free_text(distinct):
            return read_text(name, distinct.cells), None
        if reason := label_reason(distinct):
            return None, reason  # The levels of an id would be costly to find, and useless.
        if are_dirty_labels(distinct):
            return read_text(name, distinct.cells), None
        column = read_category(name, distinct)
    return column, value_reason(column)


def _read_features(
    table: Table, roles: Roles, limits: Limits, warnings: list[str]
) -> tuple[list[Feature], list[DateParts], Floats]:
    names = _feature_names(table, roles)
    # Filled a column at a time, so that no second copy is held. Unused room is never touched.
    room = sum(
        1 if table.cells[name].dtype == pl.Float64 and name not in roles.column_types else MAX_PARTS
        for name in names
    )
    X, width = np.empty((table.n_rows, room), order="F"), 0
    features: list[Feature] = []
    dates: list[DateParts] = []
    left_out: dict[str, str] = {}

    def keep(column: Column) -> None:
        nonlocal width
        outputs = [column.values]
        if column.feature.type == "date":
            is_time = column.feature.name == roles.time
            dates.append(DateParts.fit(len(features), column.values, orders_rows=is_time))
            limits.reserve("date parts", 8 * table.n_rows * (width - len(features) + 2 * MAX_PARTS))
            outputs = dates[-1].expand(column.values)
        features.append(column.feature)
        warnings.extend(column.warnings)
        for values in outputs:
            X[:, width] = values
            width += 1

    for name in names:
        limits.checkpoint()
        if declared := roles.column_types.get(name):
            keep(read_column(table, name, declared))
            continue
        column, reason = screen_column(table, name)
        if reason:
            left_out[name] = reason
        elif column:
            keep(column)
    if not features:
        last = max(reversed(names), key=lambda name: table.cells[name].n_unique() > 1)
        if screen_column(table, last)[0] is None:
            raise TableError(
                f"No column is left to predict {quote(roles.target)} from, as {quote(last)} was "
                f"left out ({left_out[last]}); send columns of numbers, dates, categories or "
                "text, or name it in `column_types` to use it anyway."
            )
        warnings.append(f"{last} was kept as the only column, although {left_out.pop(last)}.")
        keep(read_column(table, last))
    warnings += [f"{name} was left out: {reason}." for name, reason in left_out.items()]
    return features, dates, X[:, :width]


def _read_as_trained(table: Table, roles: Roles, limits: Limits, schema: Schema) -> Floats:
    columns = np.empty((len(schema.features), table.n_rows))
    for at, feature in enumerate(schema.features):
        limits.checkpoint()
        cells = table.cells[find_column(feature.name, table.names, "dataset")]
        values = feature.read_column(cells)
        if feature.type == "category" and np.isinf(values).any():
            # Training joins some rare spellings that prediction does not.
            again = read_category(feature.name, Distinct(cells), feature.name in roles.column_types)
            values = again.values if again.feature.levels == feature.levels else values
        columns[at] = np.where(np.isinf(values), np.nan, values)
    return columns.T


def _feature_names(table: Table, roles: Roles) -> list[str]:
    unused = {roles.weight, roles.group}
    if roles.time and guess_type(table.cells[roles.time]) != "date":
        unused.add(roles.time)  # A date has weekdays and seasons; a step number only counts up.
    excluded = {roles.target, *roles.ignore, *(unused - roles.column_types.keys())}
    if names := [name for name in table.names if name not in excluded]:
        return names
    raise TableError(
        f"No column is left to predict {quote(roles.target)} from; send more columns, or check "
        "`ignore` and `separator`."
    )


def matrix_bytes(table: Table) -> int:
    """The memory for the table as float64, and for the arrays that reading one column takes."""
    return 8 * table.n_rows * (len(table.names) + 10)


def read_weights(table: Table, name: str) -> Floats:
    values = read_column(table, name, "number").values
    _require(table, name, values >= 0, "`weight` needs a number of 0 or more")
    return values


def _times(table: Table, name: str, declared: ColumnType | None) -> Floats:
    column = read_numbers_or_dates(table, name, declared)
    values = column.values if column else np.full(table.n_rows, np.nan)
    _require(table, name, ~np.isnan(values), "`time` needs a date or a number")
    return values


def read_groups(cells: pl.Series) -> Ints:
    """A code for each group, in order of appearance. A row without a group is its own."""
    codes: dict[str, int] = {}

    def code_of(cell: object) -> float:
        level = level_of(cell)
        return np.nan if level is None else codes.setdefault(level, len(codes))

    values = Distinct(cells).read(code_of)
    own = len(codes) + np.arange(len(values))
    return np.where(np.isnan(values), own, values).astype(np.int64)


def _require(table: Table, name: str, is_valid: Bools, need: str) -> None:
    rows = np.flatnonzero(~is_valid)[:MAX_CELL_ERRORS].tolist()
    if errors := [CellError(table.row_number(row), name, need) for row in rows]:
        raise TableError(
            f"{need} in every row, and column {quote(name)} has none in row {errors[0].row}; "
            "correct it or drop the row.",
            errors,
        )
