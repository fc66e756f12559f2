"""The two forms that rows arrive in, and how each becomes a model's matrix."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Annotated, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from pydantic import WrapValidator

from app.errors import InputError
from app.resources.scheduler import reserve, taking_turns
from app.serving.loaded_model import LoadedModel
from app.tables import ReadOptions, Schema, Table
from app.tables.json_stream import JsonArray
from app.tables.totals import ends_with_totals
from ensembles.arrays import Floats
from ensembles.columns.cells.text import clean
from ensembles.columns.coded_rows import CodedRows
from ensembles.columns.encoding import TableEncoder
from ensembles.columns.names import match_names
from ensembles.columns.rows import LazyColumns, columns_of
from ensembles.transforms.preprocessor import Preprocessor

# A batch's bounds. They bound memory, the time between checkpoints, and each hold of the GIL.
_BATCH_CELLS = 1_000_000
_BATCH_ROWS = 2**16
_BATCH_SECONDS = 1
_BATCH_JSON_CELLS = 50_000
_BYTES_A_CELL = 32  # of a batch: its values, its matrix, its outputs and a copy
_FEW_BYTES, _FEW_FEATURES = 2048, 100  # any request within both is quick to encode

_PARSED = list, CodedRows
_UNLISTED = JsonArray, CodedRows
# A request's field that may be too large to have been parsed, or may have been scanned.
JsonList: TypeAlias = Annotated[
    list[Any],
    WrapValidator(lambda value, check: value if type(value) in _UNLISTED else check(value)),
]


class LazyRows(Protocol):
    def __len__(self) -> int: ...

    def batches(self) -> Iterator[list[Any]]: ...


class Encoded(NamedTuple):
    values: Floats  # [row, feature], before any transform
    X: Floats  # the model's matrix


class JsonRows(NamedTuple):
    """Objects, or arrays in the order of `columns`, else of the model's features."""

    rows: Sequence[Any] | LazyRows
    columns: list[str] | None
    options: ReadOptions = ReadOptions()

    @property
    def parsed(self) -> Sequence[Any]:
        """The rows of a batch or of a small request, which are never lazy."""
        assert isinstance(self.rows, _PARSED)
        return self.rows

    def are_quick_to_encode(self, schema: Schema, body_bytes: int) -> bool:
        """Matching names, a notation and splitting text take far longer than plain cells do."""
        if body_bytes <= _FEW_BYTES and len(schema.features) <= _FEW_FEATURES:
            return True
        if self.options.decimal or self.options.date_order:
            return False
        has_long_text = schema.text_features and body_bytes > 4 * _FEW_BYTES
        return not has_long_text and schema.has_exact_names(self.parsed, self.columns)

    def encode(self, preprocessor: Preprocessor, allow_missing: bool) -> tuple[Encoded, list[str]]:
        encode = preprocessor.schema.encode_rows
        values, warnings = encode(self.parsed, self.columns, allow_missing, self.options)
        return _transformed(preprocessor, values), warnings

    def batches(
        self, loaded: LoadedModel, allow_missing: bool, warnings: list[str]
    ) -> Iterator[tuple["JsonRows", Encoded]]:
        """Each batch with its matrix. After the last, `warnings` has those of all the rows."""
        rows = self.rows if len(self.rows) else []
        if isinstance(rows, _PARSED) and len(rows) <= _json_step(rows, loaded):
            _reserve_batch(loaded, len(rows))
            whole = self._replace(rows=rows)
            encoded, warnings[:] = whole.encode(loaded.preprocessor, allow_missing)
            yield whole, encoded
            return
        encoder = loaded.schema.row_batch_encoder(self.columns, allow_missing, self.options)
        for part in _parts(rows):
            step = _json_step(part, loaded)
            _reserve_batch(loaded, min(step, len(part)))
            for start in range(0, len(part), step):
                batch = part[start : start + step]
                with taking_turns():
                    values = encoder.encode(batch)
                yield self._replace(rows=batch), _transformed(loaded.preprocessor, values)
        warnings += encoder.finish()


class TableRows(NamedTuple):
    """A table in one or more parts, as a file's reader gives it."""

    parts: Iterator[Table]

    def batches(
        self, loaded: LoadedModel, allow_missing: bool, warnings: list[str]
    ) -> Iterator[tuple[Table, Encoded]]:
        """Each batch with its matrix. After the last, `warnings` has those of the whole table."""
        first, n_rows = next(self.parts), 0
        encoder = TableEncoder(loaded.schema.features, first, allow_missing)
        for part in chain([first], self.parts):
            n_rows += part.n_rows
            for batch in part.slices(_batch_rows(loaded)):
                _reserve_batch(loaded, batch.n_rows)
                yield batch, _transformed(loaded.preprocessor, encoder.encode(batch))
        if not n_rows:
            raise InputError("The table has no rows; send at least one below the column names.")
        warnings += encoder.warnings
        if ends_with_totals(part):
            warnings.append("The last row looks like totals; `skip_footer` leaves it out.")


Rows: TypeAlias = JsonRows | TableRows


def sent_columns(cells: JsonRows | Table, names: list[str]) -> dict[str, list[Any]]:
    """The raw cells of those of the named columns that a batch has."""
    sent: LazyColumns
    if isinstance(cells, Table):
        sent = {name: column.to_list for name, column in cells.cells.items()}
    else:
        rows = list(cells.parsed)
        if len(rows) == 1 and type(rows[0]) is dict and rows[0].keys() >= set(names):
            return {name: [rows[0][name]] for name in names}  # the usual call, made quick
        sent = columns_of(rows, list(map(clean, cells.columns or names)), watched=())[0]
    return {name: sent[own]() for name, own in match_names(names, sent).items()}


def predict_in_batches(loaded: LoadedModel, X: Floats, rounds: int | None) -> Floats:
    """The outputs for a whole matrix, with a checkpoint before each batch."""
    outputs, step = np.empty((len(X), loaded.model.n_outputs)), _batch_rows(loaded)
    for start in range(0, len(X), step):
        _reserve_batch(loaded, min(step, len(X)))
        outputs[start : start + step] = loaded.pipeline.predict(X[start : start + step], rounds)
    return outputs


def _transformed(preprocessor: Preprocessor, values: Floats) -> Encoded:
    return Encoded(values, preprocessor.transform(values))


def _parts(rows: Sequence[Any] | LazyRows) -> Iterator[Sequence[Any]]:
    if isinstance(rows, Sequence):
        return iter([rows])
    return rows.coded_batches() if isinstance(rows, JsonArray) else rows.batches()


def _json_step(rows: Sequence[Any], loaded: LoadedModel) -> int:
    """The rows of a batch. Coded ones take no step in Python for each cell."""
    if type(rows) is CodedRows:
        return _batch_rows(loaded)
    return min(_batch_rows(loaded), _BATCH_JSON_CELLS // len(loaded.schema.features) + 1)


def _batch_rows(loaded: LoadedModel) -> int:
    in_time = int(_BATCH_SECONDS / loaded.scoring_seconds(1))
    return max(1, min(_BATCH_ROWS, _BATCH_CELLS // _width(loaded), in_time))


def _reserve_batch(loaded: LoadedModel, n_rows: int) -> None:
    reserve("scoring", n_rows * _width(loaded) * _BYTES_A_CELL)


def _width(loaded: LoadedModel) -> int:
    return loaded.model.n_features + loaded.model.n_outputs
