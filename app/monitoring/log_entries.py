"""Answered rows as entries of the log, and labelled rows as their labels."""

from dataclasses import replace
from hashlib import sha256
from math import isfinite
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import orjson
from pydantic_core import to_json

from app.errors import InputError
from app.monitoring.batches import AnsweredBatch
from app.serving.inputs import sent_columns
from app.serving.loaded_model import LoadedModel
from app.tables import Feature, Table
from ensembles.arrays import Floats
from ensembles.columns.cells.dates import DAY
from ensembles.columns.cells.durations import CLOCK, MINUTE_CLOCK
from ensembles.columns.cells.numbers import format_number
from ensembles.columns.cells.text import level_of
from ensembles.columns.encoding import TableEncoder
from ensembles.columns.names import find_column, match_names
from ensembles.model.pipeline import choose_classes

_MAX_ID_LENGTH = 100


class Answers(NamedTuple):
    """What one version, live or shadow, said about a batch."""

    batch: AnsweredBatch
    loaded: LoadedModel
    outputs: Floats

    def entries(self) -> list[dict[str, Any]]:
        """A row of the table `prediction_log` for each row with an id.

        They are in the order of their ids, so that a transaction touches few pages of the indexes.
        Of rows with the same id, the last comes first.
        """
        batch, alias, schema = self.batch, self.batch.alias, self.loaded.schema
        assert alias.log is not None
        is_shadow, n_rows = self.loaded.id != batch.loaded.id, len(self.outputs)
        logged = [] if is_shadow else [one.name for one in schema.features] + _roles(self.loaded)
        columns = sent_columns(batch.cells, [alias.log.id, *logged])
        if alias.log.id not in columns:
            return []
        ids = map(row_id, columns[alias.log.id])
        cells = [None] * n_rows if is_shadow else _cells(batch, columns, logged)
        predicted = [None] * n_rows
        if schema.classes:
            predicted = choose_classes(
                self.outputs, schema.positive_index, batch.threshold
            ).tolist()
        common = {"name": alias.name, "alias": alias.alias, "at": batch.at}
        common |= {"is_shadow": is_shadow, "model_id": self.loaded.id}
        rows = zip(ids, cells, predicted, self.outputs.tolist(), strict=True)
        entries = [
            {**common, "row_id": one, "cells": row, "predicted": index, "outputs": _text(outputs)}
            for one, row, index, outputs in rows
            if one is not None
        ][::-1]
        return sorted(entries, key=itemgetter("row_id"))


def row_id(cell: object) -> str | None:
    """12, 12.0 and "12" are one id. One that an index cannot hold stands as its digest."""
    text = level_of(cell)
    if text is None or (len(text) <= _MAX_ID_LENGTH and "\0" not in text):
        return text
    return sha256(text.encode()).hexdigest()


def labels_of(table: Table, loaded: LoadedModel, id_column: str) -> list[tuple[str, str]]:
    """The id and the label of each row that has both.

    A label is a JSON object of any weight, group and time, and last the target.
    """
    schema = loaded.schema
    id_cells = table.cells[find_column(id_column, table.names, "log.id")]
    ids = map(row_id, id_cells)
    if len(table.names) == 1:
        raise InputError("The labels have only their ids; add the target's column.")
    table = replace(table, frame=table.frame.drop(id_cells.name))  # or it may pass for the target
    y = schema.encode_target(table)
    is_known = ~np.isnan(y)
    if schema.classes:
        targets = [schema.classes[int(index)] for index in np.nan_to_num(y).tolist()]
    else:
        sent = list(table.cells[schema.target_column(table)])
        targets = _portable(schema.target_feature, sent, y.tolist())
    roles = match_names(_roles(loaded), table.names)
    columns = {name: list(table.cells[own]) for name, own in roles.items()}
    for feature in (one for one in schema.features if one.name in roles):
        values = TableEncoder([feature], table, allow_missing=False).encode(table)
        columns[feature.name] = _portable(feature, columns[feature.name], values[:, 0].tolist())
    rows = zip(ids, is_known.tolist(), _rows(columns | {schema.target: targets}), strict=True)
    return [(one, label) for one, has_label, label in rows if one is not None and has_label]


def _roles(loaded: LoadedModel) -> list[str]:
    """The columns, beside its features and target, that retraining the model would need."""
    recipe = loaded.origin.recipe if loaded.origin else None
    return list(filter(None, (recipe.weight, recipe.group, recipe.time))) if recipe else []


def _cells(batch: AnsweredBatch, columns: dict[str, list[Any]], logged: list[str]) -> list[Any]:
    chosen = {name: columns[name] for name in logged if name in columns}
    for feature, values in zip(batch.loaded.schema.features, batch.values.T.tolist(), strict=True):
        sent = chosen.get(feature.name, [None] * len(values))
        chosen[feature.name] = _portable(feature, sent, values)
    return _rows(chosen)


def _rows(columns: dict[str, list[Any]]) -> list[str]:
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return [to_json(row, inf_nan_mode="null").decode() for row in rows]


def _portable(feature: Feature, cells: list[Any], values: list[float]) -> list[Any]:
    """The cells as the model read them, whichever notation, scale or spelling their call had.

    They keep the training table's unit and decimal mark, so that they can be joined to it, and a
    model that is trained on them reads its callers' cells as this one does.
    """
    if feature.type == "text" or feature.code_rule:
        return cells
    if feature.type == "number" and not feature.unit and feature.thousands == ",":
        if feature.takes_booleans and not feature.magnitudes:  # Its table may have had booleans.
            return [c if isinstance(c, bool) else v for c, v in zip(cells, values, strict=True)]
        return values
    write = {"number": _number, "date": _date, "category": _level}[feature.type]
    return [write(feature, cell, value) for cell, value in zip(cells, values, strict=True)]


def _number(feature: Feature, cell: object, value: float) -> object:
    if not isfinite(value):
        return None
    if feature.unit in (CLOCK, MINUTE_CLOCK) and ":" in str(cell):
        return cell
    return format_number(value, feature.unit, feature.thousands)


def _level(feature: Feature, cell: object, code: float) -> object:
    if not isfinite(code) or cell == (level := feature.levels[int(code)]):
        return cell
    return cell if level_of(cell) == level else level


def _date(feature: Feature, cell: object, seconds: float) -> object:
    if np.isnan(seconds):
        return None
    moment = np.datetime64(round(seconds * 1e6), "us")
    text = str(moment).removesuffix(".000000")
    is_day = not (feature.utc_offset or feature.needs_zone or seconds % DAY)
    if is_day or feature.utc_offset is None:
        return text.removesuffix("T00:00:00")
    hours, minutes = divmod(abs(feature.utc_offset) // 60, 60)
    return f"{text}{'-' if feature.utc_offset < 0 else '+'}{hours:02}:{minutes:02}"


def _text(outputs: list[float]) -> str:
    return orjson.dumps(outputs).decode()
