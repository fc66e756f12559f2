"""Counts and references in the catalog.

Each process adds a row for each model whenever it has new counts, and a report adds the rows up.
As they age, rows are merged into minutes, hours and days, so their number has a bound.
"""

import io
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import sqlalchemy as sa

from app.registry.catalog import Catalog
from app.registry.models import find
from app.registry.sql import models, monitor_references
from app.registry.sql import monitor_counts as counts
from ensembles.arrays import Floats
from ensembles.drift.reference import Reference
from ensembles.parts import Parts

MINUTE, HOUR, DAY = 60, 3600, 86_400
KEPT_SECONDS = 400 * DAY
# Rows of the first length become rows of the second, once they are as old as the third.
_MERGES = (0, MINUTE, 2 * MINUTE), (MINUTE, HOUR, 3 * HOUR), (HOUR, DAY, 14 * DAY)
_MERGED_AT_ONCE = 5000
_OF_MODEL = monitor_references.c.model_id == models.c.id


class Span(NamedTuple):
    """The counts of the rows that were scored between two times."""

    first_at: float
    last_at: float
    vector: Floats


@dataclass(frozen=True)
class CountStore:
    catalog: Catalog

    def add(self, by_model: Mapping[str, tuple[Reference, Span]]) -> None:
        """All or nothing. Models that have been deleted are passed over."""
        stored = sa.select(models.c.id, monitor_references.c.n_rows).outerjoin(
            monitor_references, _OF_MODEL
        )
        with self.catalog.write() as db:
            for model_id, n_rows in db.execute(stored.where(models.c.id.in_(by_model))).all():
                reference, span = by_model[model_id]
                if n_rows is None or n_rows < reference.n_rows:
                    _put_reference(db, model_id, reference)
                _insert(db, model_id, 0, span)

    def keep_reference(self, model_id: str, reference: Reference) -> None:
        """Store one that was made from a dataset, and have every process look for it."""
        stored = sa.select(monitor_references.c.n_rows).filter_by(model_id=model_id)
        with self.catalog.read() as db:
            if db.scalar(stored):
                return
        with self.catalog.write(announce=True) as db:
            _put_reference(db, find(db, model_id).id, reference)

    def reference(self, model_id: str) -> Reference | None:
        own = sa.select(monitor_references.c.content).filter_by(model_id=model_id)
        with self.catalog.read() as db:
            content = db.scalar(own)
        if content is None:
            return None
        arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
        header = {name: arrays.pop(name).item() for name in list(arrays) if not arrays[name].ndim}
        return Reference.from_parts(Parts(header, arrays))

    def spans(self, model_id: str, since: float, until: float) -> Iterator[Span]:
        """Those that reach into the time from `since` to `until`, oldest first."""
        own = sa.select(counts).filter_by(model_id=model_id).order_by(counts.c.first_at)
        with self.catalog.read() as db:
            rows = db.execute(own.where(counts.c.last_at >= since, counts.c.first_at < until)).all()
        return (Span(row.first_at, row.last_at, _vector(row)) for row in rows)

    def active_models(self, since: float, limit: int) -> list[str]:
        """Of the models that have scored rows `since`, those that did so last."""
        recent = sa.select(counts.c.model_id).where(counts.c.last_at >= since).group_by("model_id")
        with self.catalog.read() as db:
            latest = recent.order_by(sa.func.max(counts.c.last_at).desc())
            return list(db.scalars(latest.limit(limit)))

    def compact(self, now: float) -> None:
        for length, merged_length, age in _MERGES:
            before = (now - age) // merged_length * merged_length
            old = (counts.c.seconds == length) & (counts.c.first_at < before)
            for model_id in self._models_with(old):
                while self._merge(model_id, old, merged_length) == _MERGED_AT_ONCE:
                    pass
        expired = (counts.c.seconds == DAY) & (counts.c.first_at < now - KEPT_SECONDS)
        if self._models_with(expired):
            with self.catalog.write() as db:
                db.execute(sa.delete(counts).where(expired))

    def remove_orphans(self) -> None:
        """Remove what is stored for models that have been deleted."""
        orphans = sa.select(monitor_references.c.model_id).where(~sa.exists().where(_OF_MODEL))
        with self.catalog.read() as db:
            ids = db.scalars(orphans).all()
        for model_id in ids:
            with self.catalog.write() as db:
                for table in (counts, monitor_references):
                    db.execute(sa.delete(table).filter_by(model_id=model_id))

    def _models_with(self, condition: sa.ColumnElement[bool]) -> list[str]:
        with self.catalog.read() as db:
            return list(db.scalars(sa.select(counts.c.model_id).where(condition).distinct()))

    def _merge(self, model_id: str, old: sa.ColumnElement[bool], length: int) -> int:
        own = sa.select(counts).filter_by(model_id=model_id).where(old).order_by(counts.c.first_at)
        with self.catalog.write() as db:
            rows = db.execute(own.limit(_MERGED_AT_ONCE)).all()
            db.execute(sa.delete(counts).where(counts.c.id.in_([row.id for row in rows])))
            for _, same_period in groupby(rows, lambda row: row.first_at // length):
                first, *rest = group = list(same_period)
                total = sum(map(_vector, rest), _vector(first))
                last_at = max(row.last_at for row in group)
                _insert(db, model_id, length, Span(first.first_at, last_at, total))
        return len(rows)


def _insert(db: sa.Connection, model_id: str, seconds: int, span: Span) -> None:
    row = {"id": uuid4().hex, "model_id": model_id, "seconds": seconds}
    times = {"first_at": span.first_at, "last_at": span.last_at}
    db.execute(sa.insert(counts), row | times | {"content": zlib.compress(span.vector.data, 1)})


def _vector(row: sa.Row[Any]) -> Floats:
    return np.frombuffer(zlib.decompress(row.content))


def _put_reference(db: sa.Connection, model_id: str, reference: Reference) -> None:
    content, parts = io.BytesIO(), reference.parts()
    np.savez_compressed(content, allow_pickle=False, **(parts.header | parts.arrays))
    db.execute(sa.delete(monitor_references).filter_by(model_id=model_id))
    row = {"model_id": model_id, "n_rows": reference.n_rows, "content": content.getvalue()}
    db.execute(sa.insert(monitor_references), row)
