"""The parts of one running server process, put together."""

import gc
import shutil
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar, TypeVarTuple

import joblib
from anyio import CapacityLimiter, to_thread

from app.errors import ServiceError
from app.registry.registry import Registry
from app.serving.cache import ModelCache
from app.serving.loaded_model import LoadedModel
from app.serving.predictor import Observer, Predictor
from app.serving.training_rows import TrainingRows, training_rows
from app.settings import Settings
from app.training.executor import Executor
from app.training.heartbeat import TICK_SECONDS
from app.training.local import LocalExecutor
from app.training.trainer import Trainer
from ensembles.model.tree_ensemble import warm_up

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_LEAST_FREE_BYTES = 2**20
_CLUSTER_JOBS = 8


class Services:
    def __init__(self, settings: Settings, observers: Sequence[Observer] = ()) -> None:
        executors = _executors(settings)  # first, as a worker is the slowest thing to start
        self.settings = settings
        self.registry = Registry(settings)
        self.cache = ModelCache(self.registry, settings.model_cache_bytes)
        self.predictor = Predictor(self.cache, observers)
        self.trainer = Trainer(self.registry, settings, executors)
        self.can_score = False
        self._catalog_fault: str | None = None
        self._stopping = threading.Event()
        self._table_threads = CapacityLimiter(max(4, joblib.cpu_count()))
        self._analysis_threads = CapacityLimiter(4)
        # A busy thread must hand the interpreter back to the event loop quickly.
        sys.setswitchinterval(0.0005)
        gc.set_threshold(20_000)  # a request's rows are thousands of lists, none of them garbage
        threading.Thread(target=self._warm_up, daemon=True).start()
        threading.Thread(target=self._watch_catalog, daemon=True).start()
        self.registry.retention.start(self._stopping)

    async def offload(self, work: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
        """Read or score a table off the event loop. Only a few run at once, to bound memory."""
        return await to_thread.run_sync(work, *args, limiter=self._table_threads)

    async def analyse(self, work: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
        """Like `offload`, in threads of its own, so that slow analysis holds up no prediction."""
        return await to_thread.run_sync(work, *args, limiter=self._analysis_threads)

    def training_rows(self, loaded: LoadedModel) -> TrainingRows:
        return training_rows(loaded, self.registry.datasets, self.settings)

    def fault(self) -> str | None:
        """Why the process cannot both serve and train just now, if it cannot."""
        if not self.can_score:
            return "The scoring kernels are being compiled."
        if shutil.disk_usage(self.registry.files.scratch).free < _LEAST_FREE_BYTES:
            return "The data folder's disk is full; free some space."
        return self._catalog_fault or self.trainer.fault

    def close(self) -> None:
        self._stopping.set()
        self.trainer.close()
        self.registry.close()

    def _warm_up(self) -> None:
        warm_up()
        gc.freeze()  # collections need never walk the imported modules, which would stall requests
        self.can_score = True

    def _watch_catalog(self) -> None:
        while not self._stopping.wait(TICK_SECONDS):
            try:
                if self.registry.catalog.poll():
                    self.cache.drop_deleted()
                self._catalog_fault = None
            except ServiceError as error:
                self._catalog_fault = str(error)


def _executors(settings: Settings) -> list[Executor]:
    if settings.dask_scheduler:
        from app.training.cluster import ClusterExecutor  # Dask is an extra

        count = settings.concurrent_jobs or _CLUSTER_JOBS
        return [ClusterExecutor(settings.dask_scheduler) for _ in range(count)]
    n_threads = settings.training_threads or joblib.cpu_count()
    count = settings.concurrent_jobs or 1
    return [LocalExecutor(n_threads, settings.max_job_memory_bytes) for _ in range(count)]
