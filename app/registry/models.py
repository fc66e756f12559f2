"""Models in the catalog: finding them by reference, listing, adding and deleting them."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import sqlalchemy as sa

from app.errors import ConflictError, InputError, NotFoundError
from app.registry.catalog import Catalog
from app.registry.files import Files
from app.registry.records import (
    ALIAS_PATTERN,
    ID_PATTERN,
    NAME_PATTERN,
    UNFINISHED,
    ModelRecord,
    Status,
    Summary,
)
from app.registry.sql import aliases, live_rounds, models, names

_REF = re.compile(
    f"(?P<id>{ID_PATTERN})"
    f"|(?P<name>{NAME_PATTERN})(@((?P<version>[0-9]{{1,9}})|(?P<alias>{ALIAS_PATTERN})))?"
)


@dataclass(frozen=True)
class Models:
    catalog: Catalog
    files: Files

    def get(self, ref: str) -> ModelRecord:
        return self.resolve(ref)[0]

    def resolve(self, ref: str) -> tuple[ModelRecord, float | None]:
        """The model that `ref` means now, and the threshold of the alias that it goes through."""
        with self.catalog.read() as db:
            row = find(db, ref)
            return _records(db, [row])[0], row._mapping.get("threshold")

    def page(
        self, offset: int, limit: int, name: str | None = None, status: Status | None = None
    ) -> tuple[int, list[ModelRecord]]:
        """The number of matching models, and a page of them, newest first."""
        wanted = {"name": name, "status": status}
        filters = [models.c[column] == value for column, value in wanted.items() if value]
        count = sa.select(sa.func.count()).select_from(models).where(*filters)
        newest = sa.select(models).where(*filters).order_by(models.c.position.desc())
        with self.catalog.read() as db:
            rows = db.execute(newest.offset(offset).limit(limit)).all()
            return db.execute(count).scalar_one(), _records(db, rows)

    def count_by_status(self) -> dict[str, int]:
        counts = sa.select(models.c.status, sa.func.count()).group_by(models.c.status)
        with self.catalog.read() as db:
            return dict(db.execute(counts).all())

    def existing(self, ids: Collection[str]) -> set[str]:
        with self.catalog.read() as db:
            return set(db.scalars(sa.select(models.c.id).where(models.c.id.in_(ids))))

    def add_trained(
        self,
        content: bytes,
        summary: Summary,
        dataset: str | None,
        name: str | None,
        version: int | None = None,
    ) -> ModelRecord:
        model_id = uuid4().hex
        state = {"dataset": dataset, "status": "ready", "progress": 1}
        with self.files.draft() as draft:
            draft.write_bytes(content)
            with self.files.adding("models", model_id, draft) as db:
                insert(db, model_id, name, version, summary, **state)
                return _records(db, [find(db, model_id)])[0]

    def delete(self, ref: str) -> None:
        """Deleting a model that is still training also stops its training."""
        record = self.get(ref)
        if ref != record.id and not ref.partition("@")[2].isdigit():
            raise InputError(
                f"'{ref}' can come to mean another model, so delete by id or as "
                f"'{record.name}@{record.version}'."
            )
        with self.files.removing("models", record.id) as db:
            if alias := db.scalar(sa.select(aliases.c.alias).filter_by(model_id=record.id)):
                raise ConflictError(
                    f"The alias '{record.name}@{alias}' points at this model; "
                    "move or delete the alias first."
                )
            db.execute(sa.delete(live_rounds).filter_by(model_id=record.id))
            db.execute(sa.delete(models).filter_by(id=record.id))


def find(db: sa.Connection, ref: str) -> sa.Row[Any]:
    parts = _REF.fullmatch(ref)
    row = db.execute(_select(parts)).first() if parts else None
    if row is None:
        raise NotFoundError(
            f"There is no model '{ref[:210]}'; give an id, name, name@version or name@alias "
            "from GET /models."
        )
    return row


def insert(
    db: sa.Connection,
    model_id: str,
    name: str | None,
    version: int | None,
    summary: Summary,
    **columns: object,
) -> None:
    """Add a model under `name`, by default as its next version."""
    name = name or f"model-{model_id[:8]}"
    last = db.scalar(sa.select(names.c.last_version).filter_by(name=name)) or 0
    version = version or last + 1
    if version <= last:
        raise ConflictError(f"'{name}' has reached version {last}; give a higher version, or none.")
    counter = sa.update(names).filter_by(name=name) if last else sa.insert(names).values(name=name)
    db.execute(counter.values(last_version=version))
    row = {"id": model_id, "name": name, "version": version, "summary": summary.model_dump()}
    row |= {"created_at": time.time(), "attempt": 0, "lost_attempts": 0}
    db.execute(sa.insert(models), row | columns)


def require_ready(record: ModelRecord) -> None:
    if record.status == "ready":
        return
    waiting = record.status in UNFINISHED
    remedy = "wait until it is ready" if waiting else "train it again"
    raise ConflictError(f"Model {record.name}@{record.version} is {record.status}; {remedy}.")


def _select(ref: re.Match[str]) -> sa.Select[Any]:
    if ref["id"]:
        return sa.select(models).filter_by(id=ref["id"])
    named = sa.select(models).filter_by(name=ref["name"])
    if ref["version"]:
        return named.filter_by(version=int(ref["version"]))
    if ref["alias"]:
        return named.add_columns(aliases.c.threshold).join(aliases).filter_by(alias=ref["alias"])
    # With no version ready, the newest one says why.
    return named.order_by((models.c.status == "ready").desc(), models.c.version.desc()).limit(1)


def _records(db: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[ModelRecord]:
    pointing = sa.select(aliases.c.model_id, aliases.c.alias).order_by(aliases.c.alias)
    aliases_of = defaultdict(list)
    for model_id, alias in db.execute(pointing.where(aliases.c.model_id.in_([r.id for r in rows]))):
        aliases_of[model_id].append(alias)
    return [
        ModelRecord.model_validate(
            {**row._mapping, **row.summary, "aliases": aliases_of[row.id], "error": None}
            | (row.failure or {})
        )
        for row in rows
    ]
