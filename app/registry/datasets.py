"""Tables that were uploaded or trained on, stored once per content."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from polars.exceptions import PanicException, PolarsError
from pydantic import BaseModel

from app.errors import ConflictError, NotFoundError
from app.registry.catalog import Catalog
from app.registry.files import Files, sync
from app.registry.records import DATASET_PATTERN, UNFINISHED
from app.registry.sql import datasets, models
from app.tables import Table


class DatasetRecord(BaseModel):
    id: str
    filename: str | None
    n_rows: int
    n_columns: int
    created_at: datetime


@dataclass(frozen=True)
class Datasets:
    catalog: Catalog
    files: Files

    def add(
        self, table: Table, filename: str | None, confirm: Callable[[], object] = lambda: None
    ) -> DatasetRecord:
        """Store a table, unless one with the same content is stored already.

        `confirm` is called once the slow part is done. If it raises, nothing is stored.
        """
        dataset_id = table.digest
        with self.catalog.read() as db:
            row = _row(db, dataset_id)
        if row is not None and self.files.path("datasets", dataset_id).exists():
            return _record(row)
        summary = {"filename": filename, "n_rows": table.n_rows, "n_columns": len(table.names)}
        with self.files.draft() as draft:
            table.save(draft)
            sync(draft)
            confirm()
            with self.files.adding("datasets", dataset_id, draft) as db:
                if _row(db, dataset_id) is None:
                    new = {"id": dataset_id, "created_at": time.time(), "summary": summary}
                    db.execute(sa.insert(datasets), new)
                return _record(find(db, dataset_id))

    def get(self, dataset_id: str) -> DatasetRecord:
        with self.catalog.read() as db:
            return _record(find(db, dataset_id))

    def load(self, dataset_id: str) -> Table:
        path = self.files.path("datasets", self.get(dataset_id).id)
        if not path.exists():
            raise NotFoundError(f"The file of dataset {dataset_id} is gone; upload it again.")
        with suppress(PolarsError, PanicException, ValueError, OSError):
            if (table := Table.load(path)).digest == dataset_id:
                return table
        raise ConflictError(
            f"The file of dataset {dataset_id} is damaged; delete the dataset and upload it again."
        )

    def page(self, offset: int, limit: int) -> tuple[int, list[DatasetRecord]]:
        """The number of datasets, and a page of them, newest first."""
        newest = sa.select(datasets).order_by(datasets.c.created_at.desc(), datasets.c.id)
        with self.catalog.read() as db:
            total = db.execute(sa.select(sa.func.count()).select_from(datasets)).scalar_one()
            return total, [_record(row) for row in db.execute(newest.offset(offset).limit(limit))]

    def delete(self, dataset_id: str) -> None:
        needing = sa.select(models.c.id).where(
            models.c.status.in_(UNFINISHED), models.c.dataset == dataset_id
        )
        with self.files.removing("datasets", self.get(dataset_id).id) as db:
            if model_id := db.scalar(needing):
                raise ConflictError(
                    f"Model {model_id} is being trained on this dataset; wait for it or cancel it."
                )
            db.execute(sa.delete(datasets).filter_by(id=dataset_id))


def find(db: sa.Connection, dataset_id: str) -> sa.Row[Any]:
    row = _row(db, dataset_id) if re.fullmatch(DATASET_PATTERN, dataset_id) else None
    if row is None:
        raise NotFoundError(
            f"There is no dataset '{dataset_id[:128]}'; upload the table with POST /datasets."
        )
    return row


def _row(db: sa.Connection, dataset_id: str) -> sa.Row[Any] | None:
    return db.execute(sa.select(datasets).filter_by(id=dataset_id)).first()


def _record(row: sa.Row[Any]) -> DatasetRecord:
    return DatasetRecord(id=row.id, created_at=row.created_at, **row.summary)
