"""The interface that the trainer uses to run a job, in a worker process or on a cluster."""

from pathlib import Path
from typing import Protocol

from app.training.job import Job, Outcome, ProgressReport


class WorkerLostError(Exception):
    """The worker died, perhaps because of the job. The message completes "because ..."."""


class Executor(Protocol):
    """Runs one job at a time. Raises `UnavailableError` for faults that are not the job's."""

    def prepare(self, timeout: float) -> bool:
        """Start up if needed, and return whether a job can begin. Polled while idle."""

    def start(self, job: Job, draft: Path) -> None:
        """The model's file is at `draft` by the time that `receive` returns `Success`."""

    def receive(self, timeout: float) -> ProgressReport | Outcome | None:
        """The job's next message, or None after `timeout` seconds."""

    def abort(self) -> None:
        """Stop the job, if one is running."""

    def close(self) -> None: ...
