"""The two forms that rows arrive in, and how each becomes a model's matrix."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from app.errors import InputError
from app.serving.loaded_model import LoadedModel
from app.tables import ReadOptions, Table
from app.tables.totals import ends_with_totals
from ensembles.arrays import Floats
from ensembles.columns.encoding import TableEncoder

_BATCH_CELLS = 1_000_000


class JsonRows(NamedTuple):
    """Objects, or arrays in the order of `columns`, else of the model's features."""

    rows: list[Any]
    columns: list[str] | None
    options: ReadOptions | None = None

    def encode(self, loaded: LoadedModel, allow_missing: bool) -> tuple[Floats, list[str]]:
        return loaded.preprocessor.encode_rows(self.rows, self.columns, allow_missing, self.options)

    def batches(
        self, loaded: LoadedModel, allow_missing: bool, warnings: list[str]
    ) -> Iterator[tuple["JsonRows", Floats]]:
        X, warnings[:] = self.encode(loaded, allow_missing)
        yield self, X


class TableRows(NamedTuple):
    """A table in one or more parts, as a file's reader gives it."""

    parts: Iterator[Table]

    def batches(
        self, loaded: LoadedModel, allow_missing: bool, warnings: list[str]
    ) -> Iterator[tuple[Table, Floats]]:
        """Each batch with its matrix. After the last, `warnings` has those of the whole table."""
        first, n_rows = next(self.parts), 0
        encoder = TableEncoder(loaded.schema.features, first, allow_missing)
        width = loaded.model.n_features + loaded.model.n_classes
        for part in chain([first], self.parts):
            n_rows += part.n_rows
            for batch in part.slices(_BATCH_CELLS // width + 1):
                yield batch, loaded.preprocessor.transform(encoder.encode(batch))
        if not n_rows:
            raise InputError("The table has no rows; send at least one below the column names.")
        warnings += encoder.warnings
        if ends_with_totals(part):
            warnings.append("The last row looks like totals; `skip_footer` leaves it out.")


Rows: TypeAlias = JsonRows | TableRows
