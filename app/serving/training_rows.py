"""A model's training rows, read back from its dataset, and the weights that they had."""

from typing import NamedTuple

import numpy as np

from app.errors import ConflictError, NotFoundError
from app.registry.datasets import Datasets
from app.serving.loaded_model import LoadedModel
from app.settings import Settings
from app.tables import TableError, prepare
from ensembles.arrays import Array, Floats, Rows
from ensembles.data import Data
from ensembles.evaluation.training import fitted_rows


class TrainingRows(NamedTuple):
    """`data` is what training was given, and `positions` are its rows' places in the table."""

    data: Data
    positions: Array
    n_table_rows: int

    def fitted(self, loaded: LoadedModel) -> "TrainingRows":
        """Only the rows that the model learned from: none that validation held out."""
        validation = loaded.require_origin().recipe.validation
        rows = fitted_rows(self.data, validation, loaded.metadata.summary.params)
        if len(rows) == self.data.n_rows:
            return self
        return TrainingRows(self.data.take(rows), self.positions[rows], self.n_table_rows)


def training_rows(loaded: LoadedModel, datasets: Datasets, settings: Settings) -> TrainingRows:
    """Raises `ConflictError` once the rows are gone."""
    origin = loaded.require_origin()
    try:
        table = datasets.load(origin.dataset)
    except NotFoundError as error:
        raise ConflictError(
            "The model's training rows are not on this server, as its dataset was deleted or the "
            "model was imported; upload the same table to POST /datasets to bring them back."
        ) from error
    try:
        prepared = prepare(table, origin.recipe, settings, trained=loaded.preprocessor)
    except TableError as error:
        raise ConflictError(
            "The model's dataset no longer gives its columns; train it again."
        ) from error
    return TrainingRows(prepared.data, prepared.positions, table.n_rows)


def row_weights(
    loaded: LoadedModel, rows: TrainingRows, rounds: int, wanted: Rows
) -> Floats | None:
    """The weights after so many rounds, at the `wanted` places of the table. `rows` are `fitted`.

    A row that the model did not learn from has 0. None for a method that weights no rows.
    """
    own = np.flatnonzero(np.isin(rows.positions, np.arange(rows.n_table_rows)[wanted]))
    weights = loaded.method().resolve(rows.data).row_weights(loaded.model, rows.data, rounds, own)
    if weights is None:
        return None
    placed = np.zeros(rows.n_table_rows)
    placed[rows.positions[own]] = weights
    return placed[wanted]
