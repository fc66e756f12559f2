"""Scoring a table a batch at a time into a JSON, CSV or Parquet file, in bounded memory."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import orjson
import polars as pl

from app.errors import InputError
from app.serving.loaded_model import LoadedModel
from app.serving.predict import Answer, predict
from app.tables import Table
from app.tables.totals import ends_with_totals
from app.tables.writing import write_csv, write_parquet
from ensembles.columns.encoding import TableEncoder
from ensembles.columns.names import find_columns

JSON, CSV, PARQUET = "application/json", "text/csv", "application/vnd.apache.parquet"

_SLICE_CELLS = 1_000_000


@dataclass
class FileScoring:
    """One request's work. `n_rows` and `warnings` are known once the answer is written."""

    loaded: LoadedModel
    batches: Iterator[Table]
    keep: list[str]
    allow_missing: bool
    rounds: int | None
    threshold: float | None
    n_rows: int = 0
    warnings: list[str] = field(default_factory=list)

    def write(self, media_type: str, file: BinaryIO, scratch: Path) -> None:
        with TemporaryDirectory(dir=scratch) as folder:
            if media_type == CSV:
                write_csv(self._frames(), file)
            elif media_type == PARQUET:
                write_parquet(self._frames(), file, Path(folder))
            else:
                self._write_json(file, Path(folder))

    def _answers(self) -> Iterator[tuple[Table, Answer]]:
        schema, first = self.loaded.schema, next(self.batches)
        self.keep = list(dict.fromkeys(find_columns(self.keep, first.names, "keep")))
        encoder = TableEncoder(schema.features, first, self.allow_missing)
        width = len(schema.matrix_names) + len(schema.classes or ())
        for batch in chain([first], self.batches):
            for part in batch.slices(_SLICE_CELLS // width + 1):
                self.n_rows += part.n_rows
                yield part, predict(self.loaded, encoder.encode(part), self.rounds, self.threshold)
        if not self.n_rows:
            raise InputError("The table has no rows; send at least one below the column names.")
        self.warnings = encoder.warnings
        if ends_with_totals(batch):
            self.warnings.append("The last row looks like totals; `skip_footer` leaves it out.")

    def _frames(self) -> Iterator[pl.DataFrame]:
        classes = self.loaded.schema.classes or []
        is_uniform = len(set(map(type, classes))) <= 1
        for table, answer in self._answers():
            labels = answer.predictions if is_uniform else list(map(str, answer.predictions))
            columns = {"prediction": pl.Series(labels)}
            if answer.probabilities is not None:
                names = (f"probability_{label}" for label in classes)
                columns |= zip(names, map(pl.Series, answer.probabilities.T), strict=True)
            kept = {}
            for name in self.keep:
                cells = table.cells.get(name, pl.Series([None] * table.n_rows))
                while name in columns or name in kept:
                    name = f"input_{name}"
                kept[name] = cells.cast(pl.String) if cells.dtype == pl.Binary else cells
            yield pl.DataFrame(kept | columns)

    def _write_json(self, file: BinaryIO, folder: Path) -> None:
        """The probabilities wait in a file of their own until the predictions are written."""
        classes = self.loaded.schema.classes
        file.write(b'{"model_id":%s,"predictions":[' % orjson.dumps(self.loaded.id))
        with (folder / "probabilities").open("w+b") as probabilities:
            for index, (_, answer) in enumerate(self._answers()):
                comma = b"," if index else b""
                file.write(comma + _items(answer.predictions))
                if classes:
                    probabilities.write(comma + _items(answer.probabilities))
            file.write(b'],"classes":%s,"probabilities":' % orjson.dumps(classes))
            file.write(b"[" if classes else b"null")
            probabilities.seek(0)
            shutil.copyfileobj(probabilities, file)
            file.write(b"]" if classes else b"")
        file.write(b',"warnings":%s}' % orjson.dumps(self.warnings))


def _items(values: object) -> bytes:
    """A JSON array without its brackets."""
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
