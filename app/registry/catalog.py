"""The connection to the catalog, on SQLite or PostgreSQL, and notice of its changes."""

import mmap
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson
import sqlalchemy as sa
from sqlalchemy.exc import InterfaceError, InternalError, OperationalError

from app.errors import DiskFullError, UnavailableError
from app.registry import sql

NEWEST_MIGRATION = "2"
_STAMP_BYTES = 8
_POSTGRES_OPTIONS = {
    "connect_timeout": 3,
    "tcp_user_timeout": 10_000,
    # Only TCP keep-alives detect a host that dies during a query.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}
# A replica that freezes inside a transaction must not hold up the others.
_POSTGRES_SESSION = "-c idle_in_transaction_session_timeout=30s"


class Catalog:
    def __init__(self, data_dir: Path, url: str | None = None) -> None:
        self.engine = _create_engine(
            url or sa.URL.create("sqlite", database=str(data_dir / "catalog.db"))
        )
        self._stamp = _map_stamp(data_dir / "changes")
        self._revision = -1

    @property
    def stamp(self) -> bytes:
        """Changes whenever a reference may resolve to another model. Reading it makes no query."""
        return self._stamp[:]

    def poll(self) -> bool:
        """Whether anything changed since the last poll. Other hosts' changes renew `stamp`."""
        with self.read() as db:
            revision: int = db.execute(sa.select(sql.state.c.revision)).scalar_one()
        changed, self._revision = revision != self._revision, revision
        if changed:
            self._renew_stamp()
        return changed

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with _database_errors(), self.engine.connect() as db:
            yield db

    @contextmanager
    def write(self, *, announce: bool = False) -> Iterator[sa.Connection]:
        """A transaction that runs alone, so that what it has read stays true until it commits.

        `announce` marks a change that serving must see: it renews `stamp` on every host.
        """
        with _database_errors(), self.engine.begin() as db:
            db.execute(sa.update(sql.state).values(revision=sql.state.c.revision + int(announce)))
            yield db
        if announce:
            self._renew_stamp()

    def migrate(self) -> None:
        """Bring the tables up to date, all or nothing. The caller keeps other processes out."""
        with self.engine.begin() as db:
            if _applied_migration(db) == NEWEST_MIGRATION:
                return
            # Alembic is slow to import, and most starts do not need it.
            from alembic import command, config

            if db.dialect.name == "sqlite":
                db.exec_driver_sql("BEGIN IMMEDIATE")  # its driver begins none for CREATE TABLE
            alembic = config.Config(attributes={"connection": db})
            alembic.set_main_option("script_location", "app.registry:migrations")
            command.upgrade(alembic, "head")

    def close(self) -> None:
        self.engine.dispose()

    def _renew_stamp(self) -> None:
        self._stamp[:] = os.urandom(_STAMP_BYTES)


def _create_engine(url: str | sa.URL) -> sa.Engine:
    is_sqlite = sa.make_url(url).get_backend_name() == "sqlite"
    engine = sa.create_engine(
        url,
        connect_args={"timeout": 30} if is_sqlite else _postgres_options(sa.make_url(url)),
        pool_pre_ping=not is_sqlite,
        hide_parameters=True,
        json_serializer=lambda value: orjson.dumps(value).decode(),
        json_deserializer=orjson.loads,
    )
    if is_sqlite:
        Path(str(engine.url.database)).touch(mode=0o600)  # its journal takes the same mode
        sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


def _postgres_options(url: sa.URL) -> dict[str, object]:
    """They replace the URL's own `options`, such as a `search_path`, so they include them."""
    session = " ".join([_POSTGRES_SESSION, *url.normalized_query.get("options", ())])
    return {**_POSTGRES_OPTIONS, "options": session}


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # A rollback journal works on network disks, where WAL does not. One that is kept between
    # transactions saves a sync, and leaves room to delete a model when the disk is full.
    for pragma in ("journal_mode=PERSIST", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}").close()


def _applied_migration(db: sa.Connection) -> str | None:
    if not sa.inspect(db).has_table("alembic_version"):
        return None
    return db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _map_stamp(path: Path) -> mmap.mmap:
    """A few bytes of memory that all processes of this host share."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        os.write(descriptor, os.urandom(_STAMP_BYTES))
        return mmap.mmap(descriptor, _STAMP_BYTES)
    finally:
        os.close(descriptor)


@contextmanager
def _database_errors() -> Iterator[None]:
    try:
        yield
    # PostgreSQL reports an idle transaction's end, and a failover, as internal errors.
    except (OperationalError, InterfaceError, InternalError, sa.exc.TimeoutError) as error:
        cause = getattr(error, "orig", None)
        sqlite_full = getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        if sqlite_full or getattr(cause, "sqlstate", None) == "53100":
            raise DiskFullError from error
        raise UnavailableError(
            "The catalog's database is not answering; try again shortly."
        ) from error
