"""Each loaded model's reference for drift: from its file, else from its dataset."""

import threading
import time
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from app.errors import ServiceError
from app.failures import to_service_error
from app.monitoring.count_store import CountStore
from app.registry.datasets import Datasets
from app.resources.budget import MemoryBudget
from app.serving.inputs import predict_in_batches
from app.serving.loaded_model import LoadedModel
from app.tables import Table, TableError
from ensembles.drift.counts import even_sample
from ensembles.drift.fitting import SCORED_ROWS, fit_features, with_outputs
from ensembles.drift.reference import Reference
from ensembles.model.pipeline import Pipeline

_BYTES_A_CELL = 32
_WAIT_SECONDS = 1.5
_RETRY_SECONDS = 60


class References:
    def __init__(self, store: CountStore, datasets: Datasets, budget: MemoryBudget) -> None:
        self._store, self._datasets, self._budget = store, datasets, budget
        self._made: WeakKeyDictionary[Pipeline, Reference] = WeakKeyDictionary()
        self._tried_at: WeakKeyDictionary[Pipeline, float] = WeakKeyDictionary()

    def of(self, loaded: LoadedModel) -> Reference:
        """It is empty if the model has none."""
        pipeline = loaded.pipeline
        known = pipeline.reference or self._made.get(pipeline)
        return known or self._made.setdefault(pipeline, Reference.empty(loaded.schema))

    def prepare(self, loaded: LoadedModel, dataset: str | None) -> None:
        """`complete` in the background, before a model scores. Only its first call waits, briefly.

        Until there is a reference, rows are counted but not put in bins.
        """
        tried_at, now = self._tried_at.get(loaded.pipeline), time.monotonic()
        is_due = tried_at is None or now - tried_at > _RETRY_SECONDS
        if dataset and is_due and not self.of(loaded).n_rows:
            self._tried_at[loaded.pipeline] = now
            making = threading.Thread(target=self.complete, args=(loaded, dataset), daemon=True)
            making.start()
            making.join(_WAIT_SECONDS if tried_at is None else 0)

    def complete(self, loaded: LoadedModel, dataset: str | None) -> ServiceError | None:
        """Find or make a reference that the model's file lacks. Returns why that failed."""
        if dataset is None or self.of(loaded).n_rows:
            return None
        try:
            stored = self._store.reference(loaded.id)
            made = stored if stored and stored.n_rows else self._from_dataset(loaded, dataset)
            self._made[loaded.pipeline] = made
        except Exception as error:
            return to_service_error(error)
        return None

    def _from_dataset(self, loaded: LoadedModel, dataset: str) -> Reference:
        record = self._datasets.get(dataset)
        with self._budget.reservation() as memory:
            memory.reserve("reference", _BYTES_A_CELL * record.n_rows * record.n_columns)
            return _from_training_table(loaded, self._datasets.load(dataset))


def _from_training_table(loaded: LoadedModel, table: Table) -> Reference:
    schema = loaded.schema
    with suppress(TableError):  # training reads some rare spellings that prediction does not
        table = table.take(np.flatnonzero(~np.isnan(schema.encode_target(table))))
    reference = fit_features(schema, table)
    with suppress(TableError):
        sample = table.take(even_sample(table.n_rows, SCORED_ROWS))
        outputs = predict_in_batches(loaded, loaded.preprocessor.encode_table(sample)[0], None)
        evaluation = loaded.metadata.diagnostics.get("evaluation")
        return with_outputs(reference, schema, outputs, evaluation)
    return reference
