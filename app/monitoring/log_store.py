"""The log in the catalog. Each transaction is short, since writers take turns."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from app.monitoring.count_store import DAY
from app.registry.catalog import Catalog
from app.registry.sql import alias_history
from app.registry.sql import prediction_log as log
from app.resources.scheduler import checkpoint

WRITTEN_AT_ONCE = 2000
_MAX_PAUSE_SECONDS = 0.1


@dataclass(frozen=True)
class LogStore:
    catalog: Catalog

    def add(self, entries: Sequence[dict[str, Any]]) -> None:
        """Of entries with the same id and time, the first stays."""
        dialect = sqlite if self.catalog.engine.dialect.name == "sqlite" else postgresql
        for start in range(0, len(entries), WRITTEN_AT_ONCE):
            started = time.monotonic()
            with self.catalog.write() as db:
                insert = dialect.insert(log).on_conflict_do_nothing()
                db.execute(insert, entries[start : start + WRITTEN_AT_ONCE])
            # SQLite's writers poll for the lock, and would seldom find it free.
            time.sleep(min((time.monotonic() - started) / 3, _MAX_PAUSE_SECONDS))

    def label(self, name: str, alias: str, labels: dict[str, str]) -> set[str]:
        """Give each id's latest entry its label. Returns the ids that have an entry."""
        live = _of(name, alias) & ~log.c.is_shadow
        latest = sa.select(log.c.row_id, sa.func.max(log.c.at)).where(live).group_by(log.c.row_id)
        entry = live & (log.c.row_id == sa.bindparam("id")) & (log.c.at == sa.bindparam("time"))
        update = sa.update(log).where(entry).values(label=sa.bindparam("value"))
        ids, matched = list(labels), set[str]()
        for start in range(0, len(ids), WRITTEN_AT_ONCE):
            checkpoint()
            wanted = log.c.row_id.in_(ids[start : start + WRITTEN_AT_ONCE])
            with self.catalog.write() as db:
                if found := db.execute(latest.where(wanted)).all():
                    changes = [{"id": one, "time": at, "value": labels[one]} for one, at in found]
                    db.execute(update, changes)
            matched.update(one for one, _ in found)
        return matched

    def count(self, model_id: str, since: float, until: float, limit: int) -> int:
        """The model's entries in that time, up to `limit`."""
        own = sa.select(log.c.at).where(log.c.model_id == model_id, _between(since, until))
        with self.catalog.read() as db:
            counting = sa.select(sa.func.count()).select_from(own.limit(limit).subquery())
            return db.execute(counting).scalar_one()

    def labelled_answers(
        self, model_id: str, since: float, until: float, limit: int
    ) -> Sequence[sa.Row[str, int | None, str]]:
        """The model's newest outputs, predicted classes and labels, live or as a shadow."""
        live = log.alias()
        same_row = (live.c[key] == log.c[key] for key in ("name", "alias", "row_id", "at"))
        live_label = sa.select(live.c.label).where(*same_row, ~live.c.is_shadow).scalar_subquery()
        label = sa.case((log.c.is_shadow, live_label), else_=log.c.label)
        answers = sa.select(log.c.outputs, log.c.predicted, label).where(
            log.c.model_id == model_id, _between(since, until), label.is_not(None)
        )
        with self.catalog.read() as db:
            return db.execute(answers.order_by(log.c.at.desc()).limit(limit)).all()

    def labelled_rows(
        self, name: str, alias: str, since: float, until: float
    ) -> Iterator[sa.Row[float, str, str, str]]:
        """The cells and the label of each labelled entry, oldest first."""
        order = log.c.at, log.c.row_id
        labelled = sa.select(*order, log.c.cells, log.c.label).order_by(*order)
        labelled = labelled.where(_of(name, alias), log.c.label.is_not(None))
        last_at, last_id = since, ""
        while True:
            checkpoint()
            later = (sa.tuple_(*order) > (last_at, last_id)) & (log.c.at < until)
            with self.catalog.read() as db:
                page = db.execute(labelled.where(later).limit(WRITTEN_AT_ONCE)).all()
            if not page:
                return
            yield from page
            last_at, last_id = page[-1].at, page[-1].row_id

    def expire(self, now: float, name: str | None = None) -> None:
        """Delete entries that are older than the `days` that their alias has, or last had."""
        moves = sa.select(alias_history).where(alias_history.c.log.is_not(None))
        moves = moves.filter_by(name=name) if name else moves
        with self.catalog.read() as db:
            rows = db.execute(moves.order_by(alias_history.c.position)).all()
        for key, days in {(row.name, row.alias): row.log["days"] for row in rows}.items():
            expired = _of(*key) & (log.c.at < now - days * DAY)
            oldest = sa.select(log.c.at).where(expired).order_by(log.c.at).limit(WRITTEN_AT_ONCE)
            while times := self._scalars(oldest):
                with self.catalog.write() as db:
                    db.execute(sa.delete(log).where(_of(*key), log.c.at <= times[-1]))

    def _scalars(self, query: sa.Select[Any]) -> Sequence[float]:
        with self.catalog.read() as db:
            return db.scalars(query).all()


def _of(name: str, alias: str) -> sa.ColumnElement[bool]:
    return (log.c.name == name) & (log.c.alias == alias)


def _between(since: float, until: float) -> sa.ColumnElement[bool]:
    return (log.c.at >= since) & (log.c.at < until)
