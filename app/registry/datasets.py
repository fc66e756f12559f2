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
from pydantic import BaseModel, Field

from app.errors import ConflictError, NotFoundError
from app.registry.catalog import Catalog
from app.registry.files import Files, sync
from app.registry.records import DATASET_PATTERN, UNFINISHED
from app.registry.sql import datasets, models
from app.resources.scheduler import reserve
from app.tables import ReadOptions, Table
from app.tables.formats.stacking import memory_of

TEMPORARY_SECONDS = 3600

_N_MODELS = sa.select(sa.func.count()).where(models.c.dataset == datasets.c.id).scalar_subquery()
_RECORDS = sa.select(datasets, _N_MODELS.label("n_models"))


class DatasetRecord(BaseModel):
    id: str
    filename: str | None
    n_rows: int
    n_columns: int
    n_models: int = Field(description="How many models were trained on it.")
    created_at: datetime
    expires_at: datetime | None = Field(description="When it is deleted, if it is temporary.")
    read_options: dict[str, Any] = Field({}, description="Those that came with its file.")


@dataclass(frozen=True)
class Datasets:
    catalog: Catalog
    files: Files

    def add(
        self,
        table: Table,
        filename: str | None,
        options: ReadOptions | None = None,
        temporary: bool = False,
        confirm: Callable[[], object] = lambda: None,
    ) -> DatasetRecord:
        """Store a table, unless one with the same content is stored already.

        A `temporary` one expires unless a model is trained on it, or it is also added for good.
        `confirm` is called once the slow part is done. If it raises, nothing is stored.
        """
        dataset_id = table.digest
        with self.catalog.write() as db:
            if self.files.path("datasets", dataset_id).exists() and _row(db, dataset_id):
                return _record(mark_used(db, dataset_id, temporary))
        summary = {
            "filename": filename,
            "n_rows": table.n_rows,
            "n_columns": len(table.names),
            "memory_bytes": memory_of(table.frame),  # its file may be compressed
            "read_options": (options or ReadOptions()).model_dump(
                include=set(ReadOptions.model_fields), exclude_none=True
            ),
        }
        with self.files.draft() as draft:
            table.save(draft)
            sync(draft)
            confirm()
            with self.files.adding("datasets", dataset_id, draft) as db:
                if _row(db, dataset_id) is None:
                    now = time.time()
                    new = {"id": dataset_id, "created_at": now, "expires_at": now}
                    db.execute(sa.insert(datasets), new | {"summary": summary})
                return _record(mark_used(db, dataset_id, temporary))

    def get(self, dataset_id: str) -> DatasetRecord:
        with self.catalog.read() as db:
            return _record(find(db, dataset_id))

    def load(self, dataset_id: str, memory_part: str = "table") -> Table:
        """`memory_part` names the table in the memory budget."""
        with self.catalog.read() as db:
            summary = find(db, dataset_id).summary
        path = self.files.path("datasets", dataset_id)
        try:
            least = path.stat().st_size + 12 * summary["n_rows"] * summary["n_columns"]
            reserve(memory_part, max(least, summary.get("memory_bytes", 0)))
        except FileNotFoundError:
            raise NotFoundError(
                f"The file of dataset {dataset_id} is gone; upload it again."
            ) from None
        with suppress(PolarsError, PanicException, ValueError, OSError):
            if (table := Table.load(path)).digest == dataset_id:
                return table
        raise ConflictError(
            f"The file of dataset {dataset_id} is damaged; delete the dataset and upload it again."
        )

    def page(self, offset: int, limit: int) -> tuple[int, list[DatasetRecord]]:
        """The number of datasets, and a page of them, newest first."""
        newest = _RECORDS.order_by(datasets.c.created_at.desc(), datasets.c.id)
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


def mark_used(db: sa.Connection, dataset_id: str, temporary: bool = False) -> sa.Row[Any]:
    """Restart the dataset's time to expiry. One that is kept for good never becomes temporary."""
    now = time.time()
    stays_temporary = temporary and find(db, dataset_id).expires_at is not None
    expires_at = now + TEMPORARY_SECONDS if stays_temporary else None
    own = sa.update(datasets).filter_by(id=dataset_id)
    db.execute(own.values(used_at=now, expires_at=expires_at))
    return find(db, dataset_id)


def _row(db: sa.Connection, dataset_id: str) -> sa.Row[Any] | None:
    return db.execute(_RECORDS.where(datasets.c.id == dataset_id)).first()


def _record(row: sa.Row[Any]) -> DatasetRecord:
    expiry = {"expires_at": None} if row.n_models else {}
    return DatasetRecord.model_validate({**row._mapping, **row.summary, **expiry})
