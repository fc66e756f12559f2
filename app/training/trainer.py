"""Takes jobs from the queue, hands them to executors, and records what becomes of them."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from hashlib import sha256
from uuid import uuid4

import orjson
from anyio import to_thread

from app.errors import BusyError, InputError, RecordedError, UnavailableError
from app.failures import to_service_error
from app.registry.jobs import JobRequest, Lease, LeaseLostError
from app.registry.records import UNFINISHED, ModelRecord, Recipe, Summary
from app.registry.registry import Registry
from app.resources.budget import MemoryBudget
from app.resources.scheduler import background_task, reserve
from app.settings import Settings
from app.tables import Table
from app.tables.preparing import matrix_bytes
from app.training.executor import Executor, WorkerLostError
from app.training.heartbeat import TICK_SECONDS, Heartbeat
from app.training.job import Failure, Job, Outcome
from app.training.planning import plan_job

log = logging.getLogger("stumpery")


class Trainer:
    """Each executor has a thread that claims jobs for it."""

    def __init__(
        self,
        registry: Registry,
        settings: Settings,
        executors: Sequence[Executor],
        budget: MemoryBudget,
    ):
        self._budget = budget
        self.fault: str | None = "The training worker is starting."
        self._registry = registry
        self._settings = settings
        self._idle_seconds = TICK_SECONDS * len(executors)  # more threads make no more queries
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._planned: dict[str, Job] = {}
        self._watchers: set[Callable[[str], None]] = set()
        self._threads = [
            threading.Thread(target=self._work, args=(executor,), daemon=True)
            for executor in executors
        ]
        for thread in self._threads:
            thread.start()

    def submit(
        self,
        recipe: Recipe,
        table: Table,
        *,
        filename: str | None,
        name: str | None,
        tags: Mapping[str, str],
        source_id: str | None,
        idempotency_key: str | None,
    ) -> str:
        """Check a training, store its table and queue it. `source_id` is the model of `from`."""
        with ThreadPoolExecutor(1) as pool:  # the two take about as long
            planning = pool.submit(copy_context().run, plan_job, recipe, table, self._settings)
            # Temporary until the job is queued, in case that fails.
            dataset = self._registry.datasets.add(
                table, filename, recipe, temporary=True, confirm=planning.result
            ).id
        job = planning.result()
        identity = orjson.dumps([name, dataset, job.provenance.recipe], option=orjson.OPT_SORT_KEYS)
        request = JobRequest(
            model_id=uuid4().hex,
            name=name,
            dataset=dataset,
            recipe=job.provenance.recipe | {"from": source_id},
            summary=Summary.model_validate(job.metadata["summary"]),
            idempotency_key=idempotency_key,
            fingerprint=sha256(identity).hexdigest(),
            tags=tags,
        )
        # A job that is taken at once need not read its table back from the disk.
        self._planned = {request.model_id: job}
        model_id = self._registry.jobs.submit(request)
        self._wake.set()
        return model_id

    async def wait(self, model_id: str) -> ModelRecord:
        """The model, once its training has ended, in whichever process that happens."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def watch(ended_id: str) -> None:
            if ended_id == model_id:
                loop.call_soon_threadsafe(ended.set)

        self._watchers.add(watch)
        try:
            while True:
                ended.clear()
                record = await to_thread.run_sync(self._registry.models.get, model_id)
                if record.status not in UNFINISHED:
                    return record
                with suppress(TimeoutError):
                    async with asyncio.timeout(TICK_SECONDS):
                        await ended.wait()
        finally:
            self._watchers.remove(watch)

    def close(self) -> None:
        """Running jobs go back to the queue."""
        self._stopping.set()
        self._wake.set()
        for thread in self._threads:
            thread.join(self._settings.lease_seconds)

    def _work(self, executor: Executor) -> None:
        while not self._stopping.is_set():
            try:
                if executor.prepare(TICK_SECONDS):
                    self._run_next_job(executor)
            except Exception as error:
                fault = str(to_service_error(error))
                if fault != self.fault:
                    log.warning("training is held up", extra={"reason": fault})
                self.fault, self._planned = fault, {}
                self._stopping.wait(1)
        executor.close()

    def _run_next_job(self, executor: Executor) -> None:
        self._wake.clear()
        lease = self._registry.jobs.claim()
        self.fault = None
        if lease is None:
            if not self._wake.wait(self._idle_seconds):
                self._planned = {}
            return
        log.info("training started", extra={"model": lease.model_id, "attempt": lease.attempt})
        try:
            result = self._run_job(lease, executor)
        except LeaseLostError:
            result = "cancelled or taken over"
        finally:
            for watch in self._watchers.copy():
                watch(lease.model_id)
        log.info("training ended", extra={"model": lease.model_id, "result": result})

    def _run_job(self, lease: Lease, executor: Executor) -> str:
        jobs = self._registry.jobs
        try:
            with Heartbeat(jobs, lease) as heartbeat, self._registry.files.draft() as draft:
                try:
                    executor.start(self._load_job(lease), draft)
                    outcome = self._wait_for_outcome(executor, heartbeat)
                finally:
                    executor.abort()  # first, or the worker could write the removed draft again
                if isinstance(outcome, Failure):
                    raise RecordedError(outcome.detail, outcome.status)
                jobs.finish(lease, draft, outcome.summary)
            return "ready"
        except LeaseLostError:
            raise
        except WorkerLostError as error:
            jobs.requeue(lease, lost_because=str(error))
            return str(error)
        except (UnavailableError, BusyError):
            jobs.requeue(lease)
            return "queued again"
        except Exception as error:
            jobs.fail(lease, to_service_error(error))
            return "failed"

    def _load_job(self, lease: Lease) -> Job:
        job = self._planned.pop(lease.model_id, None)
        if job is None:
            with background_task(self._budget):
                table = self._registry.datasets.load(lease.dataset)
                reserve("matrix", matrix_bytes(table))
                job = plan_job(Recipe.model_validate(lease.recipe), table, self._settings)
        return replace(job, metadata=job.metadata | {"name": lease.name})

    def _wait_for_outcome(self, executor: Executor, heartbeat: Heartbeat) -> Outcome:
        limit = self._settings.max_job_seconds
        deadline = time.monotonic() + limit
        while not isinstance(message := executor.receive(TICK_SECONDS), Outcome):
            heartbeat.record(message)
            if self._stopping.is_set():
                raise UnavailableError("The server is stopping.")
            if time.monotonic() > deadline:
                raise InputError(
                    f"Training went over the time limit of {limit:g} seconds; use fewer rows or "
                    "rounds, or raise STUMPERY_MAX_JOB_SECONDS."
                )
        return message
