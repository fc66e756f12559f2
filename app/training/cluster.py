"""Run jobs on a Dask cluster. `dask_tasks.py` is the side that runs on its workers."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker

from app.errors import UnavailableError
from app.training.dask_tasks import run_on_cluster
from app.training.executor import WorkerLostError
from app.training.job import Failure, Job, Outcome, ProgressReport

_CONNECT_SECONDS = 5
_SCHEDULER_DOWN = (
    "The Dask scheduler is not answering; trainings wait in the queue until it is back."
)


class ClusterExecutor:
    def __init__(self, scheduler: str) -> None:
        self._scheduler = scheduler
        self._client: Client | None = None
        self._topic = f"stumpery-{uuid4().hex}"
        self._future: Future | None = None
        self._key = ""
        self._draft: Path | None = None
        self._messages: SimpleQueue[tuple[str, ProgressReport | None]] = SimpleQueue()

    def prepare(self, timeout: float) -> bool:
        with self._scheduler_errors():
            if self._client is None:
                self._client = Client(
                    self._scheduler, timeout=_CONNECT_SECONDS, set_as_default=False
                )
            self._check_connection()
            if not self._client.nthreads():
                raise UnavailableError("The Dask cluster has no workers; start one.")
        return True

    def start(self, job: Job, draft: Path) -> None:
        assert self._client
        self._draft = draft
        self._key = f"train-{uuid4().hex}"
        with self._scheduler_errors():
            # A restarted scheduler forgets subscriptions, so each job renews ours.
            self._client.subscribe_topic(self._topic, self._on_event)
            # Every worker gets the table now, so that it outlives any one of them.
            [shared] = self._client.scatter([job], broadcast=True, hash=False)
            self._future = self._client.submit(
                run_on_cluster, shared, shared.key, self._topic, key=self._key
            )
            self._future.add_done_callback(lambda done: self._messages.put((done.key, None)))

    def receive(self, timeout: float) -> ProgressReport | Outcome | None:
        assert self._future and self._draft
        with self._scheduler_errors():
            with suppress(Empty):
                key, report = self._messages.get(timeout=timeout)
                if key == self._key and report:
                    return report
            self._check_connection()
            if not self._future.done():
                return None
            outcome, content = self._result(self._future)
        self._draft.write_bytes(content)
        return outcome

    def abort(self) -> None:
        # Once nobody holds its future, the scheduler cancels a task, and the job sees that.
        if self._future:
            self._future.release()
        self._future = None

    def close(self) -> None:
        self.abort()
        if self._client:
            with suppress(OSError):
                self._client.close(timeout=_CONNECT_SECONDS)
        self._client = None

    def _result(self, future: Future) -> tuple[Outcome, memoryview]:
        with suppress(KilledWorker, CancelledError):
            outcome, content = future.result()
            if not (isinstance(outcome, Failure) and outcome.status == UnavailableError.status):
                return outcome, content.data
        self._check_connection()
        raise WorkerLostError("its Dask workers died")

    def _on_event(self, event: tuple[float, dict[str, Any]]) -> None:
        _, message = event
        self._messages.put((message["key"], ProgressReport(**message["report"])))

    def _check_connection(self) -> None:
        if self._client is None or self._client.status != "running":
            raise ConnectionError

    @contextmanager
    def _scheduler_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, CancelledError) as error:
            self.close()
            raise UnavailableError(_SCHEDULER_DOWN) from error
