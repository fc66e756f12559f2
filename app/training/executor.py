"""Where jobs run. The trainer knows no more about a worker process or a cluster than this."""

from pathlib import Path
from typing import Protocol

from app.training.job import Job, Outcome, Report


class WorkerLostError(Exception):
    """The job's worker died, and the job may be to blame. The message completes "because ..."."""


class Executor(Protocol):
    """Runs one job at a time. Raises `UnavailableError` for faults that are not the job's."""

    def prepare(self, timeout: float) -> bool:
        """Get ready for a job, and say whether that is done. Called again and again while idle."""

    def start(self, job: Job, draft: Path) -> None:
        """The model's file is at `draft` by the time that `listen` tells of success."""

    def listen(self, timeout: float) -> Report | Outcome | None:
        """The next word from the job, if it comes in time."""

    def abort(self) -> None:
        """Stop the job, if one is running."""

    def close(self) -> None: ...
