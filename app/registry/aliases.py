"""Aliases: movable names, such as churn@production, for one version of a model.

The table `aliases` holds each alias's present state, which serving reads. Every move also adds the
new state to `alias_history`, in the same transaction. A rollback copies an earlier state back.
"""

import hmac
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, Literal, TypeAlias

import sqlalchemy as sa
from pydantic import BaseModel, Field

from app.errors import ConflictError, InputError, NotFoundError
from app.registry.catalog import Catalog
from app.registry.compatibility import breaking_changes
from app.registry.models import ReusedKeyError, find
from app.registry.records import LogSettings, Summary
from app.registry.sql import alias_history, aliases, models, state

Action: TypeAlias = Literal["promote", "rollback", "delete"]

_NO_SHADOW = {"shadow": None, "shadow_id": None}


class AliasState(BaseModel):
    """All that a move sets and a rollback restores. Each field is a column of both tables."""

    model_id: str
    threshold: float | None
    shadow: int | None = Field(description="A version that scores the same rows and never answers.")
    shadow_id: str | None
    log: LogSettings | None


class Alias(AliasState):
    name: str
    alias: str
    version: int


class HistoryEntry(BaseModel):
    """The state that a move left. After a deletion it is all null."""

    action: Action
    version: int | None
    model_id: str | None
    threshold: float | None
    shadow: int | None
    shadow_id: str | None
    log: LogSettings | None
    at: datetime
    by: str | None = Field(description="A label for the API key, or `local` where there are none.")
    note: str | None


@dataclass(frozen=True)
class Move:
    """Which alias is moved, with which API key, and why."""

    name: str
    alias: str
    api_key: str | None = None
    note: str | None = None
    idempotency_key: str | None = None

    @property
    def where(self) -> dict[str, str]:
        return {"name": self.name, "alias": self.alias}

    def __repr__(self) -> str:
        return f"{self.name}@{self.alias}"


@dataclass(frozen=True)
class Aliases:
    catalog: Catalog

    def promote(
        self,
        move: Move,
        model_id: str,
        settings: Mapping[str, Any],
        force: bool = False,
        misreadings: Sequence[str] = (),
    ) -> Alias:
        """A threshold that `settings` lacks is the one that the model last had under this alias.

        A `shadow` or a `log` that it lacks stays as it is. `misreadings` are the breaking changes
        that only the models' files show.
        """
        with self.catalog.write(announce=True) as db:
            if repeated := _repeated(db, move, "promote", model_id=model_id, **settings):
                return repeated
            model, current = find(db, model_id), _current(db, move)
            if current and not force:
                _check_compatible(move, find(db, current.model_id), model, misreadings)
            earlier = db.execute(_entries(**move.where).filter_by(model_id=model_id)).first()
            defaults = {"model_id": model_id, "threshold": earlier.threshold if earlier else None}
            defaults["log"] = current.log if current else None
            shadow = _shadow(db, move, model, current, settings, force)
            new = AliasState.model_validate({**defaults, **settings, **shadow})
            if new != current or move.note:
                _apply(db, move, "promote", new, model.version)
            return Alias(**move.where, version=model.version, **dict(new))

    def rollback_target(self, move: Move) -> str:
        """The id of the model that `roll_back` would give the alias."""
        with self.catalog.read() as db:
            return (_repeated(db, move, "rollback") or _restorable(db, move)).model_id

    def roll_back(self, move: Move, model_id: str) -> Alias:
        """Restore the state before the last move, if `rollback_target` is still `model_id`."""
        with self.catalog.write(announce=True) as db:
            if repeated := _repeated(db, move, "rollback"):
                return repeated
            restored = _restorable(db, move)
            if restored.model_id != model_id:
                raise ConflictError(
                    f"Another call has just moved '{move}'; read its history before you try again."
                )
            _apply(db, move, "rollback", _state(restored), restored.version)
            return restored

    def delete(self, move: Move) -> None:
        with self.catalog.write(announce=True) as db:
            if _current(db, move) is None:
                raise _not_found(move)
            _apply(db, move, "delete", None, None)

    def get(self, name: str, alias: str) -> AliasState:
        with self.catalog.read() as db:
            if current := _current(db, move := Move(name, alias)):
                return current
        raise _not_found(move)

    def all(self) -> list[Alias]:
        listing = sa.select(aliases, models.c.version).join(models)
        with self.catalog.read() as db:
            rows = db.execute(listing.order_by(aliases.c.name, aliases.c.alias))
            return [Alias.model_validate(row, from_attributes=True) for row in rows]

    def history(
        self, name: str, alias: str, offset: int, limit: int
    ) -> tuple[int, list[HistoryEntry]]:
        """The number of moves, and a page of them, newest first. It outlives the alias."""
        entries = _entries(name, alias)
        with self.catalog.read() as db:
            total = db.scalar(sa.select(sa.func.count()).select_from(entries.subquery()))
            if not total:
                raise _not_found(Move(name, alias))
            rows = db.execute(entries.offset(offset).limit(limit))
            return total, [HistoryEntry.model_validate(row, from_attributes=True) for row in rows]


def needed_models(db: sa.Connection, name: str) -> set[str]:
    """The ids of the versions of `name` that an alias, its shadow or its rollback needs."""
    needed = set()
    for alias in db.scalars(sa.select(alias_history.c.alias).filter_by(name=name).distinct()).all():
        move = Move(name, alias)
        for one in filter(None, (_current(db, move), _previous(db, move))):
            needed |= {one.model_id, one.shadow_id or one.model_id}
    return needed


def key_label(db: sa.Connection, api_key: str | None) -> str:
    """The salt never leaves the catalog, so a label cannot be used to test guesses at its key."""
    if api_key is None:
        return "local"
    salt = db.execute(sa.select(state.c.key_salt)).scalar_one()
    return "key-" + hmac.digest(salt.encode(), api_key.encode(), "sha256")[:4].hex()


def _entries(name: str, alias: str) -> sa.Select[Any]:
    own = sa.select(alias_history).filter_by(name=name, alias=alias)
    return own.order_by(alias_history.c.position.desc())


def _state(source: object) -> AliasState:
    return AliasState(**{field: getattr(source, field) for field in AliasState.model_fields})


def _current(db: sa.Connection, move: Move) -> AliasState | None:
    row = db.execute(sa.select(aliases).filter_by(**move.where)).first()
    return _state(row) if row else None


def _previous(db: sa.Connection, move: Move) -> Alias | None:
    """The state before the last move that changed anything, unless that move made the alias."""
    current = _current(db, move)
    for entry in db.execute(_entries(**move.where)).all():
        if (_state(entry) if entry.model_id else None) != current:
            return Alias.model_validate(entry, from_attributes=True) if entry.model_id else None
    return None


def _restorable(db: sa.Connection, move: Move) -> Alias:
    previous = _previous(db, move)
    if previous is None and _current(db, move) is None:
        raise _not_found(move)
    if previous is None:
        raise ConflictError(
            f"The alias '{move}' has not moved since it was made, so there is nothing to roll "
            "back to; promote another version, or delete the alias."
        )
    if not _exists(db, previous.model_id):
        raise ConflictError(
            f"The alias '{move}' was at version {previous.version}, which has been deleted; "
            "promote another version."
        )
    if previous.shadow_id and not _exists(db, previous.shadow_id):
        return previous.model_copy(update=_NO_SHADOW)  # no reason to hold up a rollback
    return previous


def _exists(db: sa.Connection, model_id: str) -> bool:
    return db.scalar(sa.select(models.c.id).filter_by(id=model_id)) is not None


def _shadow(
    db: sa.Connection,
    move: Move,
    live: sa.Row[Any],
    current: AliasState | None,
    settings: Mapping[str, Any],
    force: bool,
) -> Mapping[str, Any]:
    """A shadow that was not asked for stays, unless it is promoted or no longer fits."""
    version = settings.get("shadow", current.shadow if current else None)
    if version is None:
        return _NO_SHADOW
    shadow = find(db, f"{move.name}@{version}")
    changes = _changes(live, shadow)
    if "shadow" not in settings:
        if shadow.id == live.id or (changes and current and current.model_id != live.id):
            return _NO_SHADOW
    elif shadow.id == live.id:
        raise InputError("`shadow` is the version that answers; give another version, or null.")
    elif changes and not force:
        raise ConflictError(
            f"Version {version} cannot stand in for version {live.version}: {changes}; choose "
            "another `shadow`, or set `force`."
        )
    return {"shadow": version, "shadow_id": shadow.id}


def _repeated(db: sa.Connection, move: Move, action: Action, **requested: object) -> Alias | None:
    """What an earlier call with the same idempotency key did."""
    if move.idempotency_key is None:
        return None
    same_key = _entries(**move.where).filter_by(idempotency_key=move.idempotency_key)
    if (entry := db.execute(same_key).first()) is None:
        return None
    if entry.action != action or any(getattr(entry, name) != requested[name] for name in requested):
        raise ReusedKeyError
    return Alias.model_validate(entry, from_attributes=True)


def _apply(
    db: sa.Connection, move: Move, action: Action, new: AliasState | None, version: int | None
) -> None:
    row = move.where | (new.model_dump() if new else {})
    db.execute(sa.delete(aliases).filter_by(**move.where))
    if new:
        db.execute(sa.insert(aliases), row)
    entry = {
        "action": action,
        "version": version,
        "at": time.time(),
        "by": key_label(db, move.api_key),
        "note": move.note,
        "idempotency_key": move.idempotency_key,
    }
    db.execute(sa.insert(alias_history), row | entry)


def _changes(current: sa.Row[Any], new: sa.Row[Any]) -> str:
    summaries = (Summary.model_validate(row.summary) for row in (current, new))
    return ", and ".join(islice(breaking_changes(*summaries), 5))


def _check_compatible(
    move: Move, current: sa.Row[Any], new: sa.Row[Any], misreadings: Sequence[str]
) -> None:
    if changes := _changes(current, new) or ", and ".join(misreadings[:5]):
        raise ConflictError(
            f"Version {new.version} would break the callers of '{move}', now at version "
            f"{current.version}: {changes}; promote it under a new alias, or set "
            "`force`."
        )


def _not_found(move: Move) -> NotFoundError:
    return NotFoundError(f"There is no alias '{move}'; see GET /aliases.")
