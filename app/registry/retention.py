"""Deletes expired temporary datasets and, with a retention period, old versions and datasets."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from app.errors import ConflictError
from app.failures import to_service_error
from app.registry.aliases import needed_models
from app.registry.catalog import Catalog
from app.registry.files import Files, Kind
from app.registry.records import UNFINISHED
from app.registry.sql import datasets, models

log = logging.getLogger("stumpery")

_DAY = 86_400
_MAX_SWEEP_SECONDS = 60


class Retention:
    def __init__(self, catalog: Catalog, files: Files, days: float | None) -> None:
        self._catalog = catalog
        self._files = files
        self._seconds = None if days is None else days * _DAY

    def start(self, stopping: threading.Event) -> None:
        threading.Thread(target=self._run, args=(stopping,), daemon=True).start()

    def _run(self, stopping: threading.Event) -> None:
        interval = max(1, min(self._seconds or _MAX_SWEEP_SECONDS, _MAX_SWEEP_SECONDS))
        while not stopping.wait(interval):
            try:
                self.sweep(time.time())
            except Exception as error:
                log.warning("retention is held up", extra={"reason": str(to_service_error(error))})

    def sweep(self, now: float) -> None:
        """Models go first, as that can leave their datasets unused."""
        cutoff = None if self._seconds is None else now - self._seconds
        if cutoff is not None:
            self._delete("models", models, partial(_old_models, cutoff))
        self._delete("datasets", datasets, partial(_unused_datasets, now, cutoff))

    def _delete(self, kind: Kind, table: sa.Table, expired: Callable[..., list[str]]) -> None:
        with self._catalog.read() as db:
            ids = expired(db)
        for one in ids:
            with suppress(ConflictError):
                with self._files.removing(kind, one) as db:
                    # Asked again inside the transaction, since it may have just been promoted.
                    if not expired(db, table.c.id == one):
                        raise ConflictError
                    db.execute(sa.delete(table).filter_by(id=one))
                log.info("expired", extra={"kind": kind, "id": one})


def _old_models(cutoff: float, db: sa.Connection, *filters: Any) -> list[str]:
    """A bare name means its newest ready version, so that one stays too."""
    newer = models.alias()
    is_superseded = sa.exists().where(
        newer.c.name == models.c.name, newer.c.version > models.c.version, newer.c.status == "ready"
    )
    old = sa.select(models.c.id, models.c.name).where(
        models.c.created_at < cutoff,
        models.c.status.not_in(UNFINISHED),
        (models.c.status != "ready") | is_superseded,
        *filters,
    )
    rows = db.execute(old).all()
    needed = {one for name in {row.name for row in rows} for one in needed_models(db, name)}
    return [row.id for row in rows if row.id not in needed]


def _unused_datasets(
    now: float, cutoff: float | None, db: sa.Connection, *filters: Any
) -> list[str]:
    has_expired = datasets.c.expires_at < now
    if cutoff is not None:
        used_at = sa.func.coalesce(datasets.c.used_at, datasets.c.created_at)
        has_expired |= datasets.c.expires_at.is_(None) & (used_at < cutoff)
    has_models = sa.exists().where(models.c.dataset == datasets.c.id)
    return list(db.scalars(sa.select(datasets.c.id).where(has_expired, ~has_models, *filters)))
