"""What a model keeps of its training table, to read new rows the same way."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, model_validator

from ensembles.arrays import Floats
from ensembles.columns.cells.levels import LevelReader
from ensembles.columns.distinct import Distinct
from ensembles.columns.encoding import RowBatchEncoder, RowEncoder, TableEncoder
from ensembles.columns.errors import MAX_CELL_ERRORS, CellError, TableError, listing, quote
from ensembles.columns.feature import Feature
from ensembles.columns.names import find_column, match_names
from ensembles.columns.table import Table
from ensembles.columns.types import Label, Notation, Task

UNNAMED_TARGET = "(unnamed)"  # Other libraries do not store its name.


class Schema(BaseModel, frozen=True):
    target_feature: Feature
    classes: list[Label] | None  # None for regression.
    features: list[Feature]
    positive_class: Label | None = None  # Of two classes, by default the second.
    exposure: str | None = None  # The number feature that predictions are proportional to.

    @model_validator(mode="before")
    @classmethod
    def _with_positive_class(cls, fields: Any) -> Any:
        classes = fields.get("classes") if isinstance(fields, dict) else None
        if isinstance(classes, list) and len(classes) == 2 and fields.get("positive_class") is None:
            return fields | {"positive_class": classes[1]}
        return fields

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        names = {feature.name for feature in self.features}
        if not names or len(names) < len(self.features):
            raise ValueError("there must be features, with distinct names")
        if self.classes is not None and len(set(self.classes)) < max(len(self.classes), 2):
            raise ValueError("there must be two or more classes, all different")
        pair = self.classes if self.classes and len(self.classes) == 2 else [None]
        if self.positive_class not in pair:
            raise ValueError("the positive class must be one of two classes")
        numbers = [feature.name for feature in self.features if feature.type == "number"]
        if self.exposure not in (None, *numbers):
            raise ValueError("the exposure must be a number feature")
        return self

    @property
    def target(self) -> str:
        return self.target_feature.name

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    @cached_property
    def positive_index(self) -> int | None:
        """The positive class's place in `classes`. None unless there are two classes."""
        if self.classes is None or self.positive_class is None:
            return None
        return self.classes.index(self.positive_class)

    @cached_property
    def exposure_index(self) -> int | None:
        names = [feature.name for feature in self.features]
        return None if self.exposure is None else names.index(self.exposure)

    @cached_property
    def text_features(self) -> list[int]:
        return [at for at, feature in enumerate(self.features) if feature.type == "text"]

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self.features)

    def encode_rows(
        self,
        rows: Sequence[Any],
        columns: Sequence[str] | None = None,
        allow_missing: bool = False,
        options: Notation | None = None,
    ) -> tuple[Floats, list[str]]:
        """The values and warnings for JSON rows: objects, or arrays in the order of `columns`."""
        encoder = self._row_encoder
        if options and (options.decimal or options.date_order):
            encoder = RowEncoder(self._features_for(options))
        return encoder.encode(rows, columns, allow_missing)

    def encode_together(
        self, requests: Sequence[tuple[Sequence[Any], Sequence[str] | None]]
    ) -> Floats | None:
        """The values for several pairs of rows and columns. None unless all are as in training."""
        return self._row_encoder.encode_together(requests)

    def has_exact_names(self, rows: Sequence[Any], columns: Sequence[str] | None) -> bool:
        """Whether the rows name or order every feature as training did, which is quick to read."""
        return self._row_encoder.has_exact_names(rows, columns)

    def row_batch_encoder(
        self, columns: Sequence[str] | None, allow_missing: bool, options: Notation
    ) -> RowBatchEncoder:
        """`encode_rows` for more rows than should be in memory at once."""
        return RowBatchEncoder(self._features_for(options), columns, allow_missing)

    def _features_for(self, options: Notation) -> list[Feature]:
        return [one.with_notation(options.decimal, options.date_order) for one in self.features]

    def encode_table(self, table: Table, allow_missing: bool = False) -> tuple[Floats, list[str]]:
        """The values and warnings for a whole table. `TableEncoder` takes one in batches."""
        encoder = TableEncoder(self.features, table, allow_missing)
        return encoder.encode(table), encoder.warnings

    def target_column(self, table: Table) -> str:
        """An unnamed target is the column called target, else the only one that is no feature."""
        if self.target != UNNAMED_TARGET:
            return find_column(self.target, table.names, "target")
        used = set(match_names([one.name for one in self.features], table.names).values())
        spare = [name for name in table.names if name not in used]
        spare = list(match_names(["target"], spare).values()) or spare
        if len(spare) != 1:
            raise TableError(
                "The model's file does not name its target, and the rows have "
                f"{listing(spare) or 'nothing'} beside its columns; call that column 'target', or "
                "import the model with `target`."
            )
        return spare[0]

    def encode_target(self, table: Table) -> Floats:
        """The true values or class indices of labelled rows, with NaN where a row has none."""
        name = self.target_column(table)
        if self.classes is None:
            target = self.target_feature.changed(name=name)
            return TableEncoder([target], table, False).encode(table)[:, 0]
        cells = table.cells[name]
        y = Distinct(cells).read(LevelReader(self.classes).read)
        errors = [
            CellError(table.row_number(row), name, f"{quote(cells[row])} is not a known class")
            for row in np.flatnonzero(np.isinf(y))[:MAX_CELL_ERRORS].tolist()
        ]
        if errors:
            raise TableError(
                f"In row {errors[0].row} of {quote(name)}, {errors[0].message}; use one of "
                f"{listing(self.classes, 10)}, or drop the row.",
                errors,
            )
        return y
