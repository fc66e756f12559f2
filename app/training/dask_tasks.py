"""A job as a Dask task, and its independent parts as further tasks. This runs on the workers."""

import io
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from distributed import Future, KilledWorker, get_worker, wait, worker_client

from app.errors import UnavailableError
from app.training.job import Job, Outcome, ProgressReport, Success, run_job
from ensembles.arrays import Array
from ensembles.run import Part, Run

_PENDING_TASKS_PER_THREAD = 8  # bounds the results held in memory
_CHECK_SECONDS = 0.25


def run_on_cluster(job: Job, job_key: str, topic: str) -> tuple[Outcome, Array]:
    """The outcome and the model's file. As an array, Dask moves that without a copy."""
    worker = get_worker()
    key, checkpoint = worker.get_current_task(), _cancellation_check()

    def send(report: ProgressReport) -> None:
        worker.log_event(topic, {"key": key, "report": vars(report)})

    cluster_map = partial(_map_on_cluster, job, job_key, checkpoint)
    run = Run(worker.state.nthreads, checkpoint=checkpoint, cluster_map=cluster_map)
    with TemporaryDirectory(dir=worker.local_directory) as folder:
        path = Path(folder) / "model"
        outcome = run_job(job, run, send, path)
        # Mapped, the file's pages go out as they are, and outlive its name.
        is_saved = isinstance(outcome, Success)
        return outcome, np.asarray(np.memmap(path, mode="r") if is_saved else np.empty(0, np.uint8))


class SharedInputs:
    """The arguments that one step's tasks share, without the table, which every worker has."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._unpacked: list[Any] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["SharedInputs"], tuple[bytes]]:
        return SharedInputs, (self._content,)

    @classmethod
    def pack(cls, shared: object, job: Job) -> "SharedInputs":
        class Pickler(pickle.Pickler):
            def persistent_id(self, value: object) -> str | None:
                return "table" if value is job.data.matrix else None

        content = io.BytesIO()
        Pickler(content, protocol=5).dump(shared)
        return cls(content.getvalue())

    def unpack(self, job: Job) -> Any:
        """Unpacks once on a worker, however many parts run there."""

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, _: str) -> object:
                return job.data.matrix

        with self._lock:
            if not self._unpacked:
                self._unpacked.append(Unpickler(io.BytesIO(self._content)).load())
        return self._unpacked[0]


def _map_on_cluster(
    job: Job,
    job_key: str,
    checkpoint: Callable[[], None],
    part: Part[Any, Any, Any],
    shared: object,
    items: Sequence[Any],
) -> Iterator[Any]:
    pending: deque[Future] = deque()
    try:
        with worker_client() as client:  # frees this task's thread for the parts
            [inputs] = client.scatter([SharedInputs.pack(shared, job)], broadcast=True, hash=False)
            table = Future(job_key, client)
            max_pending = _PENDING_TASKS_PER_THREAD * sum(client.nthreads().values())
            for item in items:
                task = partial(_run_part, part, item)
                pending.append(client.submit(task, inputs, table, pure=False))
                if len(pending) >= max_pending:
                    yield _result(pending.popleft(), checkpoint)
            while pending:
                yield _result(pending.popleft(), checkpoint)
    except (KilledWorker, CancelledError, OSError) as error:
        raise UnavailableError("The cluster lost a part of the job.") from error
    finally:
        pending.clear()  # a task whose future is gone is cancelled


def _run_part(part: Part[Any, Any, Any], item: object, inputs: SharedInputs, job: Job) -> Any:
    return part(inputs.unpack(job), item, Run(checkpoint=_cancellation_check()))


def _result(future: Future, checkpoint: Callable[[], None]) -> Any:
    while not future.done():
        checkpoint()
        with suppress(TimeoutError):
            wait(future, _CHECK_SECONDS)
    return future.client.gather(future)  # unlike `result`, it sends nothing that is on this worker


def _cancellation_check() -> Callable[[], None]:
    """Dask cannot interrupt a running task, so the task checks whether it was cancelled.

    The worker's task states are not a public API, so pyproject.toml caps Dask's version.
    """
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def checkpoint() -> None:
        if task.state == "cancelled" or worker.status.name.startswith("clos"):
            raise UnavailableError("The job was cancelled.")

    return checkpoint
