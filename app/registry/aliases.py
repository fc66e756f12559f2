"""Aliases: movable names, such as churn@production, for one version of a model."""

from dataclasses import dataclass

import sqlalchemy as sa

from app.errors import NotFoundError
from app.registry.catalog import Catalog
from app.registry.models import find
from app.registry.records import Alias
from app.registry.sql import aliases, models


@dataclass(frozen=True)
class Aliases:
    catalog: Catalog

    def point(self, name: str, alias: str, model_id: str, threshold: float | None) -> None:
        """One transaction, so a caller sees the old version or the new one and never a gap."""
        with self.catalog.write(announce=True) as db:
            find(db, model_id)
            db.execute(sa.delete(aliases).filter_by(name=name, alias=alias))
            row = {"name": name, "alias": alias, "model_id": model_id, "threshold": threshold}
            db.execute(sa.insert(aliases), row)

    def delete(self, name: str, alias: str) -> None:
        with self.catalog.write(announce=True) as db:
            if not db.execute(sa.delete(aliases).filter_by(name=name, alias=alias)).rowcount:
                raise NotFoundError(f"There is no alias '{name}@{alias}'; see GET /aliases.")

    def all(self) -> list[Alias]:
        listing = sa.select(aliases, models.c.version).join(models)
        with self.catalog.read() as db:
            rows = db.execute(listing.order_by(aliases.c.name, aliases.c.alias))
            return [Alias.model_validate(dict(row)) for row in rows.mappings()]
