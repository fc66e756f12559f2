"""The connection to the catalog, on SQLite or PostgreSQL, and notice of its changes."""

import mmap
import os
import re
import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import orjson
import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, InterfaceError, InternalError, OperationalError

from app.errors import DiskFullError, InputError, UnavailableError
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
    # PgBouncer may run each transaction on another connection, which lacks a prepared statement.
    "prepare_threshold": None,
}
# A replica that freezes inside a transaction must not hold up the others. It is set for each
# transaction, because PgBouncer refuses it as a connection option.
_POSTGRES_TIMEOUT = "SET LOCAL idle_in_transaction_session_timeout = '30s'"


class Catalog:
    def __init__(self, data_dir: Path, url: str | None = None) -> None:
        self.engine = _create_engine(
            parse_url(url)
            if url
            else sa.URL.create("sqlite", database=str(data_dir / "catalog.db"))
        )
        # A few bytes of memory that all processes of this host share.
        self._stamp_file = os.open(data_dir / "changes", os.O_RDWR | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, self._stamp_file)
        self._renew_stamp()
        self._stamp = mmap.mmap(self._stamp_file, _STAMP_BYTES)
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
            if db.dialect.name == "postgresql":
                db.exec_driver_sql(_POSTGRES_TIMEOUT)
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
        # Not through the map: that can wait for the disk while it holds the GIL.
        os.pwrite(self._stamp_file, os.urandom(_STAMP_BYTES), 0)


def parse_url(text: str) -> sa.URL:
    """The setting as SQLAlchemy's URL. No message quotes it, as it may hold a password."""
    try:
        # libpq and most hosting providers also write postgres://, which SQLAlchemy does not know.
        url = sa.make_url(re.sub(r"^postgres(?=[:+])", "postgresql", text))
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "sqlite"):
        raise InputError(
            "STUMPERY_DATABASE_URL is not a PostgreSQL URL; write it as "
            "postgresql://user:password@host:5432/database."
        )
    if url.get_backend_name() == "sqlite":
        return url
    if find_spec("psycopg") is None:
        raise InputError('The PostgreSQL driver is not installed; run pip install ".[postgres]".')
    return url.set(drivername="postgresql+psycopg")


def _create_engine(url: sa.URL) -> sa.Engine:
    is_sqlite = url.get_backend_name() == "sqlite"
    engine = sa.create_engine(
        url,
        connect_args={"timeout": 30} if is_sqlite else _POSTGRES_OPTIONS,
        pool_pre_ping=not is_sqlite,
        hide_parameters=True,
        json_serializer=lambda value: orjson.dumps(value).decode(),
        json_deserializer=orjson.loads,
    )
    if is_sqlite:
        Path(str(engine.url.database)).touch(mode=0o600)  # its journal takes the same mode
        sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # A rollback journal works on network disks, where WAL does not. One that is kept between
    # transactions saves a sync, and leaves room to delete a model when the disk is full.
    # `fullfsync` is for macOS, whose plain fsync leaves data in the drive's cache.
    durability = "journal_mode=PERSIST", "synchronous=FULL", "fullfsync=ON"
    # `secure_delete` overwrites the logged rows that have expired.
    for pragma in (*durability, "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}").close()


def _applied_migration(db: sa.Connection) -> str | None:
    if not sa.inspect(db).has_table("alembic_version"):
        return None
    return db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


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
