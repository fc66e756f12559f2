"""Models in the catalog: finding them by reference, listing, adding and deleting them."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from uuid import uuid4

import sqlalchemy as sa

from app.errors import ConflictError, InputError, NotFoundError
from app.registry.catalog import Catalog
from app.registry.files import Files
from app.registry.records import (
    ALIAS_PATTERN,
    ID_PATTERN,
    MAX_TAGS,
    NAME_PATTERN,
    UNFINISHED,
    AliasOptions,
    LogSettings,
    ModelRecord,
    Status,
    Summary,
)
from app.registry.sql import aliases, live_rounds, models, names, tags

_REF = re.compile(
    f"(?P<id>{ID_PATTERN})"
    f"|(?P<name>{NAME_PATTERN})(@((?P<version>[0-9]{{1,9}})|(?P<alias>{ALIAS_PATTERN})))?"
)


class ReusedKeyError(InputError):
    def __init__(self) -> None:
        super().__init__("This Idempotency-Key was used for a different request; send a new key.")


class _AlreadyAddedError(Exception):
    """Leaves the transaction of a retried import, so that its second file is dropped."""


@dataclass(frozen=True)
class Models:
    catalog: Catalog
    files: Files

    def get(self, ref: str) -> ModelRecord:
        return self.resolve(ref)[0]

    def resolve(self, ref: str) -> tuple[ModelRecord, float | None, AliasOptions | None]:
        """The model that `ref` means now, and the threshold and options of any alias in it."""
        with self.catalog.read() as db:
            row = find(db, ref)
            return _records(db, [row])[0], row._mapping.get("threshold"), _alias_options(row)

    def page_ids(
        self,
        offset: int,
        limit: int,
        name: str | None = None,
        status: Status | None = None,
        tagged: Sequence[str] = (),
    ) -> tuple[int, Sequence[str]]:
        """The number of matching models, and the ids of a page of them, newest first.

        Each of `tagged` is a tag's key, or `key=value`.
        """
        wanted = {"name": name, "status": status}
        filters = [models.c[column] == value for column, value in wanted.items() if value]
        filters += map(_has_tag, tagged)
        count = sa.select(sa.func.count()).select_from(models).where(*filters)
        newest = sa.select(models.c.id).where(*filters).order_by(models.c.position.desc())
        with self.catalog.read() as db:
            ids = db.scalars(newest.offset(offset).limit(limit)).all()
            return db.execute(count).scalar_one(), ids

    def records(self, ids: Sequence[str]) -> list[ModelRecord]:
        """Those of the models that still exist, newest first."""
        wanted = sa.select(models).where(models.c.id.in_(ids)).order_by(models.c.position.desc())
        with self.catalog.read() as db:
            return _records(db, db.execute(wanted).all())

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
        recipe: dict[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> ModelRecord:
        model_id = uuid4().hex
        state = {"dataset": dataset, "recipe": recipe, "status": "ready", "progress": 1}
        fingerprint = f"{name}@{version}:{sha256(content).hexdigest()}"
        state |= {"idempotency_key": idempotency_key, "fingerprint": fingerprint}
        try:
            with self.files.draft() as draft:
                draft.write_bytes(content)
                with self.files.adding("models", model_id, draft) as db:
                    if earlier := find_repeated(db, idempotency_key, fingerprint):
                        raise _AlreadyAddedError(earlier.id)
                    insert(db, model_id, name, version, summary, **state)
                    return _records(db, [find(db, model_id)])[0]
        except _AlreadyAddedError as added:
            return self.get(added.args[0])

    def tag(self, ref: str, changes: Mapping[str, str | None]) -> ModelRecord:
        """Set tags, and remove those whose value is None. Other tags stay."""
        with self.catalog.write() as db:
            row = find(db, ref)
            set_tags(db, row.id, changes)
            return _records(db, [row])[0]

    def delete(self, ref: str) -> None:
        """Deleting a model that is still training also stops its training."""
        record = self.get(ref)
        if ref != record.id and not ref.partition("@")[2].isdigit():
            raise InputError(
                f"'{ref}' may refer to another model later, so delete by id or as "
                f"'{record.name}@{record.version}'."
            )
        with self.files.removing("models", record.id) as db:
            if alias := db.scalar(sa.select(aliases.c.alias).filter_by(model_id=record.id)):
                raise ConflictError(
                    f"The alias '{record.name}@{alias}' points at this model; "
                    "move or delete the alias first."
                )
            if alias := db.scalar(sa.select(aliases.c.alias).filter_by(shadow_id=record.id)):
                raise ConflictError(
                    f"This model is the shadow of the alias '{record.name}@{alias}'; "
                    "set the alias's `shadow` to null first."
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


def find_by_key(db: sa.Connection, key: str | None) -> sa.Row[Any] | None:
    return db.execute(sa.select(models).filter_by(idempotency_key=key)).first() if key else None


def find_repeated(db: sa.Connection, key: str | None, fingerprint: str) -> sa.Row[Any] | None:
    """The model that the same request made before, under the same idempotency key."""
    earlier = find_by_key(db, key)
    if earlier and earlier.fingerprint != fingerprint:
        raise ReusedKeyError
    return earlier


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


def set_tags(db: sa.Connection, model_id: str, changes: Mapping[str, str | None]) -> None:
    own = tags.c.model_id == model_id
    db.execute(sa.delete(tags).where(own, tags.c.key.in_(list(changes))))
    if rows := [
        {"key": key, "value": value} for key, value in changes.items() if value is not None
    ]:
        db.execute(sa.insert(tags).values(model_id=model_id), rows)
    if db.execute(sa.select(sa.func.count()).where(own)).scalar_one() > MAX_TAGS:
        raise InputError(f"A model can have {MAX_TAGS} tags; remove some by setting them to null.")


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
        own = aliases.c["alias", "threshold", "shadow_id", "log"]
        return named.add_columns(*own).join(aliases).filter_by(alias=ref["alias"])
    # With no version ready, the newest one says why.
    return named.order_by((models.c.status == "ready").desc(), models.c.version.desc()).limit(1)


def _alias_options(row: sa.Row[Any]) -> AliasOptions | None:
    shadow_id, log = row._mapping.get("shadow_id"), row._mapping.get("log")
    if not (shadow_id or log):
        return None
    return AliasOptions(row.name, row.alias, shadow_id, LogSettings(**log) if log else None)


def _has_tag(text: str) -> sa.ColumnElement[bool]:
    key, equals, value = text.partition("=")
    with_key = sa.exists().where(tags.c.model_id == models.c.id, tags.c.key == key)
    return with_key.where(tags.c.value == value) if equals else with_key


def _records(db: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[ModelRecord]:
    ids = [row.id for row in rows]
    aliases_of: dict[str, list[str]] = defaultdict(list)
    for one in db.execute(sa.select(aliases).where(aliases.c.model_id.in_(ids)).order_by("alias")):
        aliases_of[one.model_id].append(one.alias)
    tags_of: dict[str, dict[str, str]] = defaultdict(dict)
    for one in db.execute(sa.select(tags).where(tags.c.model_id.in_(ids)).order_by("key")):
        tags_of[one.model_id][one.key] = one.value
    return [
        ModelRecord.model_validate(
            (row.recipe or {})
            | {**row._mapping, **row.summary}
            | {"aliases": aliases_of[row.id], "tags": tags_of[row.id], "error": None}
            | (row.failure or {})
        )
        for row in rows
    ]
