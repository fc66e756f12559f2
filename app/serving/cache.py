"""Loaded models, bounded by bytes, and what each reference means.

A request for a loaded model makes no query. It compares the catalog's stamp with the one under
which the reference was resolved, and so sees any worker's promotion at once.
"""

import threading
from collections import OrderedDict
from typing import NamedTuple

from anyio import to_thread

from app.errors import ConflictError, UnavailableError
from app.registry.models import require_ready
from app.registry.registry import Registry
from app.serving.served import Served, load
from ensembles.errors import ModelFileError


class Resolved(NamedTuple):
    """A model, and the threshold of the alias that led to it."""

    served: Served
    threshold: float | None

    def threshold_or(self, asked: float | None) -> float | None:
        """The caller's own threshold comes before the alias's."""
        return self.threshold if asked is None else asked


class _Meaning(NamedTuple):
    model_id: str
    threshold: float | None
    stamp: bytes


class ModelCache:
    def __init__(self, registry: Registry, max_bytes: int) -> None:
        self._registry = registry
        self._catalog = registry.catalog
        self._max_bytes = max_bytes
        self._models: OrderedDict[str, Served] = OrderedDict()
        self._meanings: dict[str, _Meaning] = {}
        self._lock = threading.Lock()
        # Callers of one model wait for one load, and seldom for another model's.
        self._loading = [threading.Lock() for _ in range(64)]

    async def get(self, ref: str) -> Resolved:
        meaning = self._meanings.get(ref)
        if meaning and meaning.stamp == self._catalog.stamp and (served := self._use(meaning)):
            return Resolved(served, meaning.threshold)
        return await to_thread.run_sync(self._resolve, ref)

    def drop_deleted(self) -> None:
        with self._lock:
            loaded = set(self._models)
        if deleted := loaded and loaded - self._registry.models.existing(loaded):
            with self._lock:
                self._drop(deleted)

    def _resolve(self, ref: str) -> Resolved:
        stamp = self._catalog.stamp  # read first, so that a change during the query is not missed
        try:
            record, threshold = self._registry.models.resolve(ref)
        except UnavailableError:
            # With the database away, a reference keeps its last meaning.
            if (last := self._meanings.get(ref)) and (served := self._use(last)):
                self._meanings[ref] = last._replace(stamp=stamp)
                return Resolved(served, last.threshold)
            raise
        require_ready(record)
        meaning = _Meaning(record.id, threshold, stamp)
        with self._loading[hash(record.id) % len(self._loading)]:
            served = self._use(meaning) or self._load(record.id, record.version)
        with self._lock:
            self._meanings[ref] = meaning
            for fixed in (record.id, f"{record.name}@{record.version}"):
                self._meanings[fixed] = meaning._replace(threshold=None)
        return Resolved(served, threshold)

    def _use(self, meaning: _Meaning) -> Served | None:
        with self._lock:
            served = self._models.get(meaning.model_id)
            if served:
                self._models.move_to_end(meaning.model_id)
            return served

    def _load(self, model_id: str, version: int) -> Served:
        try:
            content = self._registry.files.path("models", model_id).read_bytes()
            served = load(model_id, version, content)
        except (ModelFileError, FileNotFoundError) as error:
            raise ConflictError(
                f"The file of model {model_id} is damaged or missing; restore it from a backup, "
                "or delete the model and train it again."
            ) from error
        with self._lock:
            total = served.nbytes + sum(other.nbytes for other in self._models.values())
            while self._models and total > self._max_bytes:
                oldest = next(iter(self._models.values()))
                total -= oldest.nbytes
                self._drop({oldest.id})
            self._models[model_id] = served
        return served

    def _drop(self, ids: set[str]) -> None:
        for model_id in ids:
            self._models.pop(model_id, None)
        self._meanings = {
            ref: meaning
            for ref, meaning in self._meanings.copy().items()
            if meaning.model_id not in ids
        }
