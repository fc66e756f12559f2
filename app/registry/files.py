"""Immutable files, kept consistent with their rows in the catalog through a crash at any point.

A file is written in this process's scratch folder and synced, then renamed into place inside the
transaction that records it. While a file is being added or removed, a marker file in the scratch
folder names it. After a failure, or at the next start after a crash, each marked file is removed
unless the catalog lists it. An unmarked file is never removed, so starting with a wrong or an old
catalog loses no file.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeAlias
from uuid import uuid4

import sqlalchemy as sa

from app.errors import ServiceError
from app.registry import sql
from app.registry.catalog import Catalog

Kind: TypeAlias = Literal["models", "datasets"]

_SUFFIXES = {"models": ".stumpery", "datasets": ".table"}
_IN_CATALOG = {
    "models": sa.select(sql.models.c.id).where(sql.models.c.status == "ready"),
    "datasets": sa.select(sql.datasets.c.id),
}


class Files:
    def __init__(self, data_dir: Path, catalog: Catalog) -> None:
        """Cleans up after dead processes. The caller holds the start-up lock."""
        self._root = data_dir
        self._catalog = catalog
        for folder in (*_SUFFIXES, "scratch"):
            (data_dir / folder).mkdir(mode=0o700, exist_ok=True)
        for folder_path in (data_dir / "scratch").glob("*/"):
            self._clear_if_abandoned(folder_path)
        self.scratch = data_dir / "scratch" / uuid4().hex
        self.scratch.mkdir()
        self._process_lock = (self.scratch / "lock").open("w")
        fcntl.flock(self._process_lock, fcntl.LOCK_EX)

    def path(self, kind: str, file_id: str) -> Path:
        return self._root / kind / f"{file_id}{_SUFFIXES[kind]}"

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A place to write a file, in a folder of its own that is removed after the block."""
        with TemporaryDirectory(dir=self.scratch) as folder:
            yield Path(folder) / "draft"

    @contextmanager
    def adding(self, kind: Kind, file_id: str, draft: Path) -> Iterator[sa.Connection]:
        """Store a draft, if the block that records it in the catalog succeeds."""
        final = self.path(kind, file_id)
        marker = self._create_marker(kind, file_id)
        try:
            sync(draft)
            with self._catalog.write(announce=kind == "models") as db:
                yield db
                draft.replace(final)
                sync(final.parent)
        except BaseException:
            draft.unlink(missing_ok=True)  # first, as the catalog may need its space
            self._resolve_marker(marker)
            raise
        marker.unlink()

    @contextmanager
    def removing(self, kind: Kind, file_id: str) -> Iterator[sa.Connection]:
        """Remove a file, if the block that removes it from the catalog succeeds."""
        marker = self._create_marker(kind, file_id)
        try:
            with self._catalog.write(announce=kind == "models") as db:
                yield db
        finally:
            self._resolve_marker(marker)

    def close(self) -> None:
        self._process_lock.close()
        self._clear_if_abandoned(self.scratch)

    def _create_marker(self, kind: Kind, file_id: str) -> Path:
        marker = self.scratch / f"{kind}.{file_id}.{uuid4().hex}.doubt"
        marker.touch()
        return marker

    def _resolve_marker(self, marker: Path) -> None:
        kind, file_id, *_ = marker.name.split(".")
        in_catalog = _IN_CATALOG[kind].where(_IN_CATALOG[kind].selected_columns.id == file_id)
        # With the catalog down, the marker stays for a later start.
        with suppress(ServiceError), self._catalog.write() as db:
            if db.execute(in_catalog).first() is None:
                self.path(kind, file_id).unlink(missing_ok=True)
            marker.unlink(missing_ok=True)

    def _clear_if_abandoned(self, scratch: Path) -> None:
        with suppress(BlockingIOError, FileNotFoundError), (scratch / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for marker in scratch.glob("*.doubt"):
                self._resolve_marker(marker)
            if not any(scratch.glob("*.doubt")):
                shutil.rmtree(scratch, ignore_errors=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        # On macOS, fsync leaves the data in the drive's cache. Network disks lack this call.
        if hasattr(fcntl, "F_FULLFSYNC"):
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)
