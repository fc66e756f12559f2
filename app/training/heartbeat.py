"""Keeps a job's lease from a thread of its own, so that no slow step can let it lapse."""

import threading
from contextlib import suppress
from typing import Self

from app.errors import ServiceError
from app.registry.jobs import Jobs, Lease, LeaseLostError
from app.training.job import Report

# How often a lease is renewed, and other processes' work is looked for.
TICK_SECONDS = 0.25


class Heartbeat:
    def __init__(self, jobs: Jobs, lease: Lease) -> None:
        self._jobs = jobs
        self._lease = lease
        self._unsaved = Report()
        self._lock = threading.Lock()
        self._over = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def note(self, report: Report | None) -> None:
        """Keep a report for the next beat. Raises `LeaseLostError` once the job is not ours."""
        if self._over.is_set():
            raise LeaseLostError
        if report:
            with self._lock:
                self._unsaved.merge(report)

    def _beat(self) -> None:
        with suppress(LeaseLostError):
            while not self._over.wait(TICK_SECONDS):
                # Training goes on while the database is away, and its rounds are saved later.
                with self._lock, suppress(ServiceError):
                    report = self._unsaved
                    self._jobs.renew(self._lease, report.progress, report.first, report.rounds)
                    self._unsaved = report.following()
        self._over.set()
