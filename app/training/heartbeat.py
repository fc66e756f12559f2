"""Renews a job's lease from its own thread, so that a slow step cannot let the lease expire."""

import threading
from contextlib import suppress
from typing import Self

from app.errors import ServiceError
from app.registry.jobs import Jobs, Lease, LeaseLostError
from app.training.job import ProgressReport

# How often a lease is renewed, and other processes' work is looked for.
TICK_SECONDS = 0.25


class Heartbeat:
    def __init__(self, jobs: Jobs, lease: Lease) -> None:
        self._jobs = jobs
        self._lease = lease
        self._unsaved = ProgressReport()
        self._lock = threading.Lock()
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._renew_lease, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def record(self, report: ProgressReport | None) -> None:
        """Save a report with the next renewal. Raises `LeaseLostError` if the lease is lost."""
        if self._ended.is_set():
            raise LeaseLostError
        if report:
            with self._lock:
                self._unsaved.merge(report)

    def _renew_lease(self) -> None:
        with suppress(LeaseLostError):
            while not self._ended.wait(TICK_SECONDS):
                # Training goes on while the database is down, and its rounds are saved later.
                with self._lock, suppress(ServiceError):
                    report = self._unsaved
                    self._jobs.renew(self._lease, report.progress, report.first, report.rounds)
                    self._unsaved = report.next_report()
        self._ended.set()
