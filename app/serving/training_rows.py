"""A model's training rows, read back from its dataset, and the weights that they had."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from app.errors import ConflictError, NotFoundError
from app.registry.datasets import DatasetRecord, Datasets
from app.resources.scheduler import checkpoint, reserve
from app.serving.loaded_model import LoadedModel
from app.settings import Settings
from app.tables import Table, TableError, prepare
from app.tables.preparing import matrix_bytes
from ensembles.arrays import Array, Floats, Ints, Rows
from ensembles.data import Data
from ensembles.evaluation.extending import as_new_rows, extend
from ensembles.evaluation.training import fitted_rows
from ensembles.methods.base import Method
from ensembles.model.ensemble import Ensemble
from ensembles.run import Run
from ensembles.transforms.text_scores import MAX_BUCKETS, MAX_FITTED_BYTES

_KEPT_SECONDS = 20


class TrainingRows(NamedTuple):
    """`source` is what training was given, and `positions` are its rows' places in the table.

    `data` has the same rows as the model takes them, with any added columns.
    """

    data: Data
    source: Data
    positions: Array
    n_table_rows: int

    def fitted_indices(self, loaded: LoadedModel) -> Ints:
        """The rows that the model learned from: none that validation held out."""
        validation = loaded.require_origin().recipe.validation
        return fitted_rows(self.data, validation, loaded.metadata.summary.params)

    def fitted(self, loaded: LoadedModel) -> "TrainingRows":
        """Those rows, with the cross-fitted columns that the model learned from."""
        rows = self.fitted_indices(loaded)
        if len(rows) == self.data.n_rows and not loaded.preprocessor.added:
            return self
        reserve("fitted rows", 2 * self.data.X.nbytes + _text_bytes(self.source))
        source = self.source.take(rows)
        data = extend(source, loaded.method(), Run(checkpoint=checkpoint)).data
        if data.n_features != loaded.model.n_features:
            raise ConflictError("The model's parameters do not give its columns; train it again.")
        return TrainingRows(data, source, self.positions[rows], self.n_table_rows)


class TrainingRowsCache:
    """Keeps the last rows for a short time, as a page asks for them call after call."""

    def __init__(self, datasets: Datasets, settings: Settings, max_bytes: int) -> None:
        self._datasets, self._settings, self._max_bytes = datasets, settings, max_bytes
        self._last: tuple[str, TrainingRows] | None = None
        self._last_used = 0.0

    def get(self, loaded: LoadedModel) -> TrainingRows:
        """Raises `ConflictError` once the rows are gone."""
        record, last = training_dataset(loaded, self._datasets), self._last
        self._last_used = time.monotonic()
        if last and last[0] == loaded.id:
            return last[1]
        self._last = last = None
        with _missing_rows_as_conflict():
            table = self._datasets.load(record.id, "training table")
        rows = _prepare_again(loaded, table, self._settings)
        if rows.data.X.nbytes <= self._max_bytes:
            self._last, self._last_used = (loaded.id, rows), time.monotonic()
        return rows

    def drop_if_idle(self) -> None:
        if time.monotonic() - self._last_used > _KEPT_SECONDS:
            self._last = None


def training_dataset(loaded: LoadedModel, datasets: Datasets) -> DatasetRecord:
    with _missing_rows_as_conflict():
        return datasets.get(loaded.require_origin().dataset)


@contextmanager
def _missing_rows_as_conflict() -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        raise ConflictError(
            "The model's training rows are not on this server, as its dataset was deleted or the "
            "model was imported; upload the same table to POST /datasets to bring them back."
        ) from error


def _prepare_again(loaded: LoadedModel, table: Table, settings: Settings) -> TrainingRows:
    is_copied = bool(loaded.preprocessor.transforms or loaded.preprocessor.added)
    copy_bytes = 16 * table.n_rows * loaded.model.n_features * is_copied
    reserve("training matrix", matrix_bytes(table) + copy_bytes)
    origin = loaded.require_origin()
    try:
        prepared = prepare(table, origin.recipe, settings, trained=loaded.preprocessor)
    except TableError as error:
        raise ConflictError(
            "The model's dataset no longer gives its columns; train it again."
        ) from error
    data = as_new_rows(prepared.data, loaded.preprocessor.added)
    return TrainingRows(data, prepared.data, prepared.positions, table.n_rows)


def _text_bytes(data: Data) -> int:
    """What fitting the largest text column takes: its n-grams, and the weights of all fits."""
    sizes = [len(text.corpus.text) for text in data.texts.values()]
    return 12 * min(max(sizes), MAX_FITTED_BYTES) + 64 * MAX_BUCKETS if sizes else 0


def reweights_rows(loaded: LoadedModel) -> bool:
    """Whether `row_weights` has any to give, found without reading the rows."""
    has_weights = type(loaded.method()).row_weights is not Method.row_weights
    return has_weights and isinstance(loaded.model, Ensemble)


def row_weights(
    loaded: LoadedModel, rows: TrainingRows, rounds: int, wanted: Rows
) -> Floats | None:
    """The weights after so many rounds, at the `wanted` places of the table. `rows` are `fitted`.

    A row that the model did not learn from has 0. None for a method that weights no rows.
    """
    reserve(
        "weights", 8 * rows.n_table_rows * (rows.data.n_features // 4 + 8 * loaded.model.n_outputs)
    )
    own = np.flatnonzero(np.isin(rows.positions, np.arange(rows.n_table_rows)[wanted]))
    weights = loaded.method().resolve(rows.data).row_weights(loaded.model, rows.data, rounds, own)
    if weights is None:
        return None
    placed = np.zeros(rows.n_table_rows)
    placed[rows.positions[own]] = weights
    return placed[wanted]
