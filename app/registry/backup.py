"""A consistent copy of a data folder, taken while the service runs."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from app.errors import InputError
from app.registry.files import sync


def back_up(data_dir: Path, destination: Path) -> None:
    """Make `destination`, a data folder of its own. To restore it, serve it."""
    catalog = data_dir / "catalog.db"
    if not catalog.exists():
        raise InputError(
            f"{data_dir} holds no SQLite catalog; name the data folder, or with PostgreSQL run "
            "pg_dump and then copy the folder."
        )
    if destination.exists():
        raise InputError(f"{destination} exists already; name a new folder.")
    destination.mkdir(mode=0o700, parents=True)
    # Files never change, so writers need to wait only for those that arrive during this copy.
    _mirror(data_dir, destination)
    draft = destination / "catalog.draft"
    with (
        closing(sqlite3.connect(catalog, timeout=60)) as lock,
        closing(sqlite3.connect(catalog, timeout=60)) as source,
        closing(sqlite3.connect(draft)) as copy,
    ):
        lock.execute("BEGIN IMMEDIATE")
        _mirror(data_dir, destination)
        source.backup(copy)  # page by page, since a log can make the catalog large
    for path in (*destination.glob("*/*"), *destination.iterdir()):
        sync(path)
    # The catalog comes last, so a backup that was cut short has none.
    draft.replace(destination / catalog.name)
    sync(destination)


def _mirror(data_dir: Path, destination: Path) -> None:
    for kind in ("models", "datasets"):
        (destination / kind).mkdir(exist_ok=True)
        wanted, copied = (
            {path.name for path in (root / kind).iterdir()} for root in (data_dir, destination)
        )
        for name in copied - wanted:
            (destination / kind / name).unlink()
        for name in wanted - copied:
            with suppress(FileNotFoundError):  # deleted meanwhile
                shutil.copyfile(data_dir / kind / name, destination / kind / name)
