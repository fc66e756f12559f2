"""The parts of one running server process, put together."""

import gc
import shutil
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar, TypeVarTuple

import joblib
from anyio import to_thread

from app import environment
from app.errors import ServiceError
from app.monitoring.monitor import Monitor
from app.registry.registry import Registry
from app.resources.available import AvailableMemory, n_workers
from app.resources.budget import MemoryBudget, release_freed_memory
from app.resources.scheduler import Scheduler
from app.serving.cache import ModelCache
from app.serving.loaded_model import LoadedModel
from app.serving.predictor import Observer, Predictor
from app.serving.training_rows import TrainingRows, TrainingRowsCache
from app.settings import Settings
from app.training.executor import Executor
from app.training.heartbeat import TICK_SECONDS
from app.training.local import LocalExecutor
from app.training.trainer import Trainer
from ensembles.columns import json_scan, thrift
from ensembles.drift import counts
from ensembles.evaluation import training
from ensembles.model import tree_ensemble

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_LEAST_FREE_BYTES = 2**20
_CLUSTER_JOBS = 8


class Services:
    def __init__(self, settings: Settings, observers: Sequence[Observer] = ()) -> None:
        environment.prepare(settings)
        memory = AvailableMemory(settings.memory_bytes)
        budget = MemoryBudget(memory, settings.max_wait_seconds)
        executors = _executors(settings, budget)  # first, as a worker is the slowest thing to start
        self.settings = settings
        self.registry = Registry(settings)
        self.scratch = self.registry.files.scratch
        self.monitor = Monitor(self.registry, budget, settings.monitoring)
        prepare = self.monitor.references.prepare
        self.cache = ModelCache(self.registry, settings.model_cache_bytes, budget, prepare)
        self.scheduler = Scheduler(
            budget, joblib.cpu_count(), settings.max_uploads, settings.max_wait_seconds
        )
        self.predictor = Predictor(
            self.cache, [self.monitor, *observers], self.scheduler.time_slices.spare_a_core
        )
        self.trainer = Trainer(self.registry, settings, executors, budget)
        self.can_score = False
        self._catalog_fault: str | None = None
        self._stopping = threading.Event()
        self._training_rows = TrainingRowsCache(
            self.registry.datasets, settings, memory.total // 10 // n_workers()
        )
        # A busy thread must hand the GIL back to the event loop quickly.
        sys.setswitchinterval(0.0001)
        # A request's rows are thousands of lists, none of them garbage, and a full collection holds
        # the GIL for up to 50 ms.
        gc.set_threshold(20_000, 10, 1000)
        threading.Thread(target=self._warm_up, daemon=True).start()
        threading.Thread(target=self._watch_catalog, daemon=True).start()
        self.registry.retention.start(self._stopping)
        self.monitor.start(self.cache, self._stopping)

    async def offload(
        self, work: Callable[[*Arguments], Result], *args: *Arguments, small: bool = False
    ) -> Result:
        """Read or score a table off the event loop, once the request's body has been received.

        `small` work starts in the lane of small requests. When the caller leaves, the work stops
        at its next checkpoint.
        """
        return await self.scheduler.run(lambda: work(*args), self.scheduler.tables, small)

    async def analyse(
        self, work: Callable[[*Arguments], Result], *args: *Arguments, small: bool = False
    ) -> Result:
        """Like `offload`, in a lane of its own, so that slow analysis holds up no prediction."""
        return await self.scheduler.run(lambda: work(*args), self.scheduler.analysis, small)

    async def list_records(self, work: Callable[[], Result], is_long: bool) -> Result:
        """A short page of the catalog waits for no lane, so it is there however busy they are."""
        return await (self.analyse if is_long else to_thread.run_sync)(work)

    def training_rows(self, loaded: LoadedModel) -> TrainingRows:
        return self._training_rows.get(loaded)

    def fault(self) -> str | None:
        """Why the process cannot both serve and train just now, if it cannot."""
        if not self.can_score:
            return "The scoring kernels are being compiled."
        if shutil.disk_usage(self.scratch).free < _LEAST_FREE_BYTES:
            return "The data folder's disk is full; free some space."
        return self._catalog_fault or self.trainer.fault

    def close(self) -> None:
        self._stopping.set()
        self.monitor.close()
        self.trainer.close()
        self.registry.close()

    def _warm_up(self) -> None:
        # A local worker compiles every kernel into the cache, from which this process loads more.
        (training if self.settings.dask_scheduler else tree_ensemble).warm_up()
        counts.warm_up()
        json_scan.warm_up()
        thrift.warm_up()
        gc.freeze()  # collections need never walk the imported modules, which would stall requests
        release_freed_memory()
        self.can_score = True

    def _watch_catalog(self) -> None:
        while not self._stopping.wait(TICK_SECONDS):
            self._training_rows.drop_if_idle()
            try:
                if self.registry.catalog.poll():
                    self.cache.drop_deleted()
                self._catalog_fault = None
            except ServiceError as error:
                self._catalog_fault = str(error)


def _executors(settings: Settings, budget: MemoryBudget) -> list[Executor]:
    if settings.dask_scheduler:
        from app.training.cluster import ClusterExecutor  # Dask is an extra

        count = settings.concurrent_jobs or _CLUSTER_JOBS
        return [ClusterExecutor(settings.dask_scheduler) for _ in range(count)]
    n_threads = settings.training_threads or joblib.cpu_count()
    count = settings.concurrent_jobs or 1
    return [
        LocalExecutor(n_threads, settings.max_job_memory_bytes, budget.is_exhausted)
        for _ in range(count)
    ]
