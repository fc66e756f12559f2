"""The part of a pipeline that comes before the model: raw cells in, a float64 matrix out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ensembles.arrays import Floats
from ensembles.columns.schema import Schema
from ensembles.columns.table import Table


@dataclass(frozen=True, eq=False)
class Preprocessor:
    schema: Schema

    @property
    def matrix_names(self) -> list[str]:
        return self.schema.matrix_names

    @property
    def matrix_levels(self) -> Sequence[Sequence[Any] | None]:
        return self.schema.matrix_levels

    def transform(self, values: Floats) -> Floats:
        return values

    def encode_rows(self, rows: Sequence[Any], *how: Any) -> tuple[Floats, list[str]]:
        return self.schema.encode_rows(rows, *how)

    def encode_table(self, table: Table, allow_missing: bool = False) -> tuple[Floats, list[str]]:
        return self.schema.encode_table(table, allow_missing)
