"""The queue of trainings. The catalog is the only job state.

A process takes a job by a lease, which it renews as it works. A job whose lease expires is taken
again, under the next attempt number. Every write names its attempt, so a process that has lost
its job, to a cancel or to another replica, can change nothing: a job finishes exactly once.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from app.errors import (
    BusyError,
    ConflictError,
    ServiceError,
    UnavailableError,
)
from app.registry import datasets
from app.registry.catalog import Catalog
from app.registry.files import Files
from app.registry.models import find, find_by_key, find_repeated, insert, set_tags
from app.registry.records import UNFINISHED, Summary
from app.registry.sql import live_rounds, models
from app.settings import Settings


class LeaseLostError(Exception):
    """The job was cancelled, deleted or taken over."""


@dataclass(frozen=True)
class JobRequest:
    """A training to queue. The `fingerprint` tells a retry from a reuse of its key."""

    model_id: str
    name: str | None
    dataset: str
    recipe: dict[str, Any]
    summary: Summary
    idempotency_key: str | None
    fingerprint: str
    tags: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Lease:
    model_id: str
    attempt: int
    name: str
    dataset: str
    recipe: dict[str, Any]


@dataclass(frozen=True)
class Jobs:
    catalog: Catalog
    files: Files
    settings: Settings

    def check_capacity(self, idempotency_key: str | None) -> None:
        """Refuse early, before a table is read and stored for nothing."""
        with self.catalog.read() as db:
            if find_by_key(db, idempotency_key) is None:
                self._check_capacity(db)

    def made_with(self, idempotency_key: str, fingerprint: str) -> str | None:
        """The id of the model that has both, if one has."""
        with self.catalog.read() as db:
            earlier = find_by_key(db, idempotency_key)
        return str(earlier.id) if earlier and earlier.fingerprint == fingerprint else None

    def submit(self, request: JobRequest) -> str:
        """The id of the queued model, or of the one that the same key made before."""
        with self.catalog.write() as db:
            if earlier := find_repeated(db, request.idempotency_key, request.fingerprint):
                return str(earlier.id)
            self._check_capacity(db)
            datasets.mark_used(db, request.dataset)
            insert(
                db,
                request.model_id,
                request.name,
                None,
                request.summary,
                status="queued",
                progress=0,
                dataset=request.dataset,
                recipe=request.recipe,
                idempotency_key=request.idempotency_key,
                fingerprint=request.fingerprint,
            )
            set_tags(db, request.model_id, request.tags)
        return request.model_id

    def claim(self) -> Lease | None:
        """Lease the oldest job that has no live lease."""
        with self.catalog.read() as db:
            if _oldest_unleased(db) is None:
                return None
        with self.catalog.write() as db:
            while (job := _oldest_unleased(db)) and job.status == "training":
                self._count_lost_attempt(db, job.id, "its server stopped")
            if job is None:
                return None
            lease = Lease(job.id, job.attempt + 1, job.name, job.dataset, job.recipe)
            _update(
                db, job.id, status="training", attempt=lease.attempt, lease_until=self._deadline()
            )
            return lease

    def renew(
        self, lease: Lease, progress: float, first: int, rounds: Sequence[Mapping[str, float]]
    ) -> None:
        """Extend the lease, and record its progress and its rounds from index `first` on."""
        with self.catalog.write() as db:
            _check_lease(db, lease)
            _update(db, lease.model_id, progress=progress, lease_until=self._deadline())
            if rounds:
                _drop_rounds(db, lease.model_id, first)
                numbered = enumerate(rounds, first + 1)
                rows = [{"round": number, "entries": entries} for number, entries in numbered]
                db.execute(sa.insert(live_rounds).values(model_id=lease.model_id), rows)

    def finish(self, lease: Lease, draft: Path, summary: dict[str, Any]) -> None:
        with self.files.adding("models", lease.model_id, draft) as db:
            _check_lease(db, lease)
            _end_attempt(db, lease.model_id, status="ready", progress=1, summary=summary)

    def fail(self, lease: Lease, error: ServiceError) -> None:
        with self.catalog.write() as db:
            _check_lease(db, lease)
            _fail(db, lease.model_id, error)

    def requeue(self, lease: Lease, lost_because: str | None = None) -> None:
        """Queue the job again. An attempt that was lost counts towards the job's limit."""
        with self.catalog.write() as db:
            _check_lease(db, lease)
            if lost_because:
                self._count_lost_attempt(db, lease.model_id, lost_because)
            else:
                _end_attempt(db, lease.model_id, status="queued", progress=0)

    def cancel(self, ref: str) -> str:
        with self.catalog.write() as db:
            job = find(db, ref)
            if job.status not in (*UNFINISHED, "cancelled"):
                raise ConflictError(
                    f"Model {job.name}@{job.version} is {job.status}; "
                    "only a queued or running training can be cancelled."
                )
            _end_attempt(db, job.id, status="cancelled")
            return str(job.id)

    def rounds(self, model_id: str, offset: int, limit: int) -> tuple[int, list[dict[str, Any]]]:
        """The number of rounds of a training under way, and a page of them."""
        own = live_rounds.c.model_id == model_id
        page = sa.select(live_rounds).where(own, live_rounds.c.round > offset).order_by("round")
        with self.catalog.read() as db:
            rows = db.execute(page.limit(limit)).all()
            total = db.scalar(sa.select(sa.func.max(live_rounds.c.round)).where(own)) or 0
        return total, [{"round": row.round, **row.entries} for row in rows]

    def _deadline(self) -> float:
        return time.time() + self.settings.lease_seconds

    def _check_capacity(self, db: sa.Connection) -> None:
        queued = sa.select(sa.func.count()).where(models.c.status == "queued")
        if db.execute(queued).scalar_one() >= self.settings.max_queued_jobs:
            raise BusyError(
                f"The queue is full, at {self.settings.max_queued_jobs} waiting; "
                "try again shortly, or raise STUMPERY_MAX_QUEUED_JOBS."
            )

    def _count_lost_attempt(self, db: sa.Connection, model_id: str, reason: str) -> None:
        lost = find(db, model_id).lost_attempts + 1
        _end_attempt(db, model_id, status="queued", progress=0, lost_attempts=lost)
        if lost >= self.settings.max_job_attempts:
            detail = (
                f"Training was cut off {lost} times, the last time because {reason}; "
                "try fewer rows or a smaller model, or give the server more memory."
            )
            _fail(db, model_id, UnavailableError(detail))


def _oldest_unleased(db: sa.Connection) -> sa.Row[Any] | None:
    has_no_lease = sa.func.coalesce(models.c.lease_until, 0) < time.time()
    free = sa.select(models).where(models.c.status.in_(UNFINISHED), has_no_lease)
    return db.execute(free.order_by(models.c.position).limit(1)).first()


def _check_lease(db: sa.Connection, lease: Lease) -> None:
    held = {"id": lease.model_id, "status": "training", "attempt": lease.attempt}
    if db.scalar(sa.select(models.c.id).filter_by(**held)) is None:
        raise LeaseLostError


def _update(db: sa.Connection, model_id: str, **values: object) -> None:
    db.execute(sa.update(models).filter_by(id=model_id).values(values))


def _end_attempt(db: sa.Connection, model_id: str, **values: object) -> None:
    """End the job's current attempt."""
    _update(db, model_id, lease_until=None, **values)
    _drop_rounds(db, model_id)


def _fail(db: sa.Connection, model_id: str, error: ServiceError) -> None:
    failure = {"error": str(error), "error_status": error.status}
    _end_attempt(db, model_id, status="failed", failure=failure)


def _drop_rounds(db: sa.Connection, model_id: str, after: int = 0) -> None:
    db.execute(
        sa.delete(live_rounds).filter_by(model_id=model_id).where(live_rounds.c.round > after)
    )
