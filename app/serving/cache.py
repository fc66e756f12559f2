"""An LRU cache of loaded models, bounded by bytes, and of the model that each reference names.

A request for a loaded model makes no query. It compares the catalog's stamp with the one under
which the reference was resolved, and so sees any worker's promotion at once.
"""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from anyio import CapacityLimiter, to_thread

from app.errors import ConflictError, UnavailableError
from app.registry.models import require_ready
from app.registry.records import AliasOptions
from app.registry.registry import Registry
from app.resources.budget import MemoryBudget
from app.serving.loaded_model import LoadedModel, load
from ensembles.errors import ModelFileError

LOADING_FACTOR = 4  # a model's file, its arrays and their scoring layout, to the file's size


class ResolvedModel(NamedTuple):
    """A model, and the threshold of the alias that led to it."""

    loaded: LoadedModel
    threshold: float | None


class _Resolution(NamedTuple):
    model_id: str
    threshold: float | None
    alias_options: AliasOptions | None
    stamp: bytes


class ModelCache:
    def __init__(
        self,
        registry: Registry,
        max_bytes: int,
        budget: MemoryBudget,
        on_resolved: Callable[[LoadedModel, str | None], object] = lambda *_: None,
    ) -> None:
        """`on_resolved` gets a model and its dataset's id, in a thread, before any use."""
        self._on_resolved = on_resolved
        self._budget = budget
        self._registry = registry
        self._catalog = registry.catalog
        self._max_bytes = max_bytes
        self._models: OrderedDict[str, LoadedModel] = OrderedDict()
        self._resolutions: dict[str, _Resolution] = {}
        self._lock = threading.Lock()
        # Callers of one model wait for one load, and seldom for another model's.
        self._loading = [threading.Lock() for _ in range(64)]
        self._resolving: dict[str, asyncio.Event] = {}
        self._threads = CapacityLimiter(40)  # its own, which slow listings cannot use up

    async def get(self, ref: str) -> ResolvedModel:
        return self.get_loaded(ref) or await self._resolve_in_thread(ref)

    def alias_options(self, ref: str) -> AliasOptions | None:
        resolution = self._resolutions.get(ref)
        return resolution.alias_options if resolution else None

    def get_shadow(self, model_id: str, live: LoadedModel) -> LoadedModel | None:
        """None if the cache cannot hold it beside the `live` model. Call it off the event loop."""
        if cached := self.get_loaded(model_id):
            return cached.loaded
        size = self._registry.files.path("models", model_id).stat().st_size
        if model_id not in self._models and LOADING_FACTOR * size + live.nbytes > self._max_bytes:
            return None
        return self._resolve(model_id).loaded

    def drop_deleted(self) -> None:
        with self._lock:
            ids = set(self._models)
        if deleted := ids and ids - self._registry.models.existing(ids):
            with self._lock:
                self._drop(deleted)

    def get_loaded(self, ref: str) -> ResolvedModel | None:
        """What `get` gives, if that takes no query."""
        resolution = self._resolutions.get(ref)
        if (
            resolution
            and resolution.stamp == self._catalog.stamp
            and (loaded := self._use(resolution))
        ):
            return ResolvedModel(loaded, resolution.threshold)
        return None

    async def _resolve_in_thread(self, ref: str) -> ResolvedModel:
        """Callers wait for the first without a thread, so a slow load holds up no other model."""
        resolve = partial(to_thread.run_sync, self._resolve, ref, limiter=self._threads)
        if earlier := self._resolving.get(ref):
            await earlier.wait()
            return self.get_loaded(ref) or await resolve()
        self._resolving[ref] = asyncio.Event()
        try:
            return await resolve()
        finally:
            self._resolving.pop(ref).set()

    def _resolve(self, ref: str) -> ResolvedModel:
        stamp = self._catalog.stamp  # read first, so that a change during the query is not missed
        try:
            record, threshold, alias_options = self._registry.models.resolve(ref)
        except UnavailableError:
            # While the database is unreachable, a reference names the model that it last did.
            if (last := self._resolutions.get(ref)) and (loaded := self._use(last)):
                self._resolutions[ref] = last._replace(stamp=stamp)
                return ResolvedModel(loaded, last.threshold)
            raise
        require_ready(record)
        resolution = _Resolution(record.id, threshold, alias_options, stamp)
        with self._loading[hash(record.id) % len(self._loading)]:
            loaded = self._use(resolution) or self._load(record.id, record.version)
            self._on_resolved(loaded, record.dataset)
        with self._lock:
            self._resolutions[ref] = resolution
            for fixed in (record.id, f"{record.name}@{record.version}"):
                self._resolutions[fixed] = resolution._replace(threshold=None, alias_options=None)
        return ResolvedModel(loaded, threshold)

    def _use(self, resolution: _Resolution) -> LoadedModel | None:
        with self._lock:
            loaded = self._models.get(resolution.model_id)
            if loaded:
                self._models.move_to_end(resolution.model_id)
            return loaded

    def _load(self, model_id: str, version: int) -> LoadedModel:
        path = self._registry.files.path("models", model_id)
        try:
            with self._budget.reservation() as memory:
                size = path.stat().st_size
                self._make_room(size)
                memory.reserve("model", LOADING_FACTOR * size, is_small=True)
                loaded = load(model_id, version, path.read_bytes())
        except (ModelFileError, FileNotFoundError) as error:
            self._registry.models.get(model_id)  # a 404 if it has just been deleted
            raise ConflictError(
                f"The file of model {model_id} is damaged or missing; restore it from a backup, "
                "or delete the model and train it again."
            ) from error
        self._make_room(loaded.nbytes)
        with self._lock:
            self._models[model_id] = loaded
        return loaded

    def _make_room(self, n_bytes: int) -> None:
        with self._lock:
            total = n_bytes + sum(other.nbytes for other in self._models.values())
            while self._models and total > self._max_bytes:
                oldest = next(iter(self._models.values()))
                total -= oldest.nbytes
                self._drop({oldest.id})

    def _drop(self, ids: set[str]) -> None:
        for model_id in ids:
            self._models.pop(model_id, None)
        self._resolutions = {
            ref: resolution
            for ref, resolution in self._resolutions.copy().items()
            if resolution.model_id not in ids
        }
