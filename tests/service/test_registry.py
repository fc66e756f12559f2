"""The catalog and its files, on SQLite, on PostgreSQL, and through PgBouncer."""

import sqlite3
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from uuid import uuid4

import pytest
import sqlalchemy as sa
from alembic import command, config
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app.errors import BusyError, ConflictError, InputError, NotFoundError, UnavailableError
from app.registry import sql
from app.registry.aliases import Move
from app.registry.catalog import NEWEST_MIGRATION, Catalog
from app.registry.datasets import TEMPORARY_SECONDS
from app.registry.jobs import JobRequest, LeaseLostError
from app.registry.records import Summary
from app.registry.registry import Registry
from app.registry.retention import Retention
from app.settings import Settings
from app.tables import ReadOptions, from_rows
from tests.servers import eventually
from tests.service.helpers import VERSION_1, churn_rows

SUMMARY = Summary(
    algorithm="adaboost",
    task="classification",
    params={},
    target="y\0",
    classes=["1", 1, 1.5, True],
    n_rows=3,
    features=[],
    warnings=[],
)


@pytest.fixture(params=["sqlite", "postgresql", "pgbouncer"])
def settings(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None
    if request.param == "pgbouncer":
        port = request.getfixturevalue("pgbouncer")
        url = f"postgres://tester@127.0.0.1:{port}/{url.rpartition('/')[2]}"
    limits = {"max_queued_jobs": 20, "max_job_attempts": 2, "lease_seconds": 3600}
    return Settings(data_dir=tmp_path, database_url=url, **limits)


@pytest.fixture
def open_registry(settings):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Registry(settings)))


@pytest.fixture
def registry(open_registry):
    return open_registry()


def submit(registry, key=None, fingerprint=""):
    table = from_rows(churn_rows(5), None, ReadOptions(), registry.jobs.settings)
    dataset = registry.datasets.add(table, "t.csv").id
    return registry.jobs.submit(
        JobRequest(uuid4().hex, "m", dataset, {}, SUMMARY, key, fingerprint)
    )


def add(registry):
    return registry.models.add_trained(b"model", SUMMARY, None, "m")


def finish(registry, lease, content):
    with registry.files.draft() as draft:
        draft.write_bytes(content)
        registry.jobs.finish(lease, draft, SUMMARY.model_dump())


def lapse(registry):
    with registry.catalog.write() as db:
        db.execute(sa.update(sql.models).values(lease_until=time.time() - 1))


def test_the_migrations_make_the_declared_tables(registry):
    with registry.catalog.read() as db:
        context = MigrationContext.configure(db)
        assert context.get_current_revision() == NEWEST_MIGRATION
        assert compare_metadata(context, sql.metadata) == []


def test_a_version_1_catalog_gains_a_history_that_starts_with_its_aliases(settings, open_registry):
    folder = settings.data_dir / "frozen"
    with tarfile.open(VERSION_1) as archive:
        archive.extractall(folder, filter="data")
    url = settings.database_url and settings.database_url.get_secret_value()
    with (
        closing(Catalog(settings.data_dir, url)) as catalog,
        closing(sqlite3.connect(folder / "data" / "catalog.db")) as frozen,
        catalog.engine.begin() as db,
    ):
        alembic = config.Config(attributes={"connection": db})
        alembic.set_main_option("script_location", "app.registry:migrations")
        command.upgrade(alembic, "1")
        for table in ("names", "models", "aliases", "datasets"):
            rows = frozen.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in rows.description]
            insert = f"INSERT INTO {table} ({', '.join(names)}) VALUES (:{', :'.join(names)})"
            db.execute(sa.text(insert), [dict(zip(names, row, strict=True)) for row in rows])
    registry = open_registry()
    [alias] = registry.aliases.all()
    _, [entry] = registry.aliases.history(alias.name, alias.alias, 0, 10)
    assert (entry.version, entry.threshold, entry.by) == (alias.version, 0.3, None)
    model = registry.models.get(alias.model_id)
    assert (model.positive_class, model.tags) == (model.classes[1], {})
    move = Move(alias.name, alias.alias)
    registry.aliases.promote(move, model.id, {"threshold": 0.8})
    assert registry.aliases.roll_back(move, model.id) == alias
    assert registry.datasets.get(model.dataset).expires_at is None


def test_retention_keeps_what_a_name_an_alias_a_rollback_or_a_job_needs(registry):
    def versions():
        return [one.version for one in registry.models.records(registry.models.page_ids(0, 10)[1])]

    old_table = from_rows(churn_rows(6), None, ReadOptions(), registry.jobs.settings)
    dataset = registry.datasets.add(old_table, None).id
    first = registry.models.add_trained(b"model", SUMMARY, dataset, "m")
    registry.models.tag(first.id, {"team": "risk"})
    ids = [first.id, *(add(registry).id for _ in range(4))]
    registry.jobs.cancel(submit(registry))
    submit(registry)
    for model_id in ids[:3]:
        registry.aliases.promote(Move("m", "live"), model_id, {})
    retention, day = Retention(registry.catalog, registry.files, days=30), 86_400
    registry.retention.sweep(time.time() + 9999 * day)  # off by default
    retention.sweep(time.time() + 29 * day)
    assert (len(versions()), registry.datasets.page(0, 0)[0]) == (7, 2)
    retention.sweep(time.time() + 31 * day)
    assert (versions(), registry.datasets.page(0, 0)[0]) == ([7, 5, 3, 2], 1)
    assert not registry.files.path("models", first.id).exists()
    assert not registry.files.path("datasets", dataset).exists()
    assert registry.aliases.roll_back(Move("m", "live"), ids[1]).version == 2


def test_a_temporary_dataset_expires_unless_it_is_trained_on_or_kept(registry):
    def upload(n_rows, temporary=True):
        table = from_rows(churn_rows(n_rows), None, ReadOptions(), registry.jobs.settings)
        return registry.datasets.add(table, None, temporary=temporary)

    abandoned, trained, kept = upload(4), upload(5), upload(6)
    assert abandoned.expires_at and not upload(6, temporary=False).expires_at
    assert not upload(6).expires_at
    registry.jobs.submit(
        JobRequest(uuid4().hex, "m", trained.id, {"target": "y"}, SUMMARY, None, "")
    )
    assert registry.datasets.get(trained.id).n_models == 1
    registry.models.delete("m@1")
    registry.retention.sweep(time.time())
    assert registry.datasets.page(0, 0)[0] == 3
    registry.retention.sweep(time.time() + TEMPORARY_SECONDS + 1)
    assert {one.id for one in registry.datasets.page(0, 9)[1]} == {trained.id, kept.id}


def test_tags_are_found_and_a_retried_import_adds_one_model(registry):
    add_once = partial(registry.models.add_trained, b"model", SUMMARY, None, "m", None, None, "key")
    first, _ = add_once(), add(registry)
    assert add_once() == first
    assert len(list(registry.files.path("models", "").parent.iterdir())) == 2
    tagged = registry.models.tag(first.id, {"team": "a=b", "empty": ""})
    for query in (["team"], ["team=a=b", "empty="]):
        assert registry.models.page_ids(0, 9, tagged=query) == (1, [tagged.id])
    assert registry.models.page_ids(0, 9, tagged=["team=a"]) == (0, [])


def test_a_model_comes_back_as_it_was_stored(registry, open_registry):
    model = add(registry)
    again = open_registry().models.get("m@1")
    assert again == model
    assert [type(label) for label in again.classes] == [str, int, float, bool]
    assert registry.models.page_ids(0, 10, "m", "ready") == (1, [model.id])
    assert registry.models.records([model.id, "gone"]) == [model]


def test_only_the_owner_can_read_what_is_stored(registry, tmp_path):
    for path in (tmp_path / "models", tmp_path / "datasets", *tmp_path.glob("catalog.db*")):
        assert path.stat().st_mode & 0o077 == 0


def test_references_and_aliases(registry):
    first, second, _ = add(registry), add(registry), submit(registry)
    assert registry.models.get("m").id == second.id
    registry.aliases.promote(Move("m", "live"), first.id, {"threshold": 0.25})
    record, threshold, _ = registry.models.resolve("m@live")
    assert (record.id, record.aliases, threshold) == (first.id, ["live"], 0.25)
    assert [alias.version for alias in registry.aliases.all()] == [1]
    with pytest.raises(ConflictError):
        registry.models.delete("m@1")
    assert registry.files.path("models", first.id).exists()
    registry.aliases.delete(Move("m", "live"))
    registry.models.delete("m@1")
    assert not registry.files.path("models", first.id).exists()
    with pytest.raises(NotFoundError):
        registry.models.get(first.id)


def test_another_host_learns_of_a_change_by_polling(registry):
    registry.catalog.poll()
    assert not registry.catalog.poll()
    add(registry)
    stamp = registry.catalog.stamp
    assert registry.catalog.poll()
    assert registry.catalog.stamp != stamp


def test_concurrent_processes_share_versions_and_claim_each_job_once(open_registry):
    registries = [open_registry() for _ in range(4)] * 5
    with ThreadPoolExecutor(20) as pool:
        ids = list(pool.map(submit, registries))
        with pytest.raises(BusyError):
            submit(registries[0])
        leases = list(pool.map(lambda registry: registry.jobs.claim(), registries * 2))
    assert sorted(lease.model_id for lease in leases if lease) == sorted(ids)
    assert sorted(registries[0].models.get(one).version for one in ids) == list(range(1, 21))
    assert registries[0].datasets.page(0, 10)[0] == 1


def test_an_idempotency_key_makes_one_job(registry):
    with ThreadPoolExecutor(5) as pool:
        assert len(set(pool.map(lambda _: submit(registry, "key"), range(5)))) == 1
    with pytest.raises(InputError):
        submit(registry, "key", "another request")


def test_only_the_newest_attempt_can_finish_a_job(registry):
    model_id = submit(registry)
    stale = registry.jobs.claim()
    registry.jobs.renew(stale, 0.5, 0, [{"error": 0.1}, {"error": float("nan")}])
    assert registry.jobs.rounds(model_id, 1, 5) == (2, [{"round": 2, "error": None}])
    lapse(registry)
    fresh = registry.jobs.claim()
    assert registry.jobs.rounds(model_id, 0, 5) == (0, [])
    finish(registry, fresh, b"fresh")
    with pytest.raises(LeaseLostError):
        finish(registry, stale, b"stale")
    assert registry.files.path("models", model_id).read_bytes() == b"fresh"


def test_a_job_whose_lease_keeps_lapsing_fails(registry):
    model_id = submit(registry)
    for _ in range(2):
        assert registry.jobs.claim()
        lapse(registry)
    assert registry.jobs.claim() is None
    assert "cut off 2 times" in registry.models.get(model_id).error


def test_a_cancelled_job_leaves_no_file_and_frees_its_dataset(registry):
    model_id = submit(registry)
    lease = registry.jobs.claim()
    with pytest.raises(ConflictError):
        registry.datasets.delete(lease.dataset)
    registry.jobs.cancel(model_id)
    with pytest.raises(LeaseLostError):
        finish(registry, lease, b"late")
    registry.datasets.delete(lease.dataset)
    assert not registry.files.path("models", model_id).exists()
    assert not registry.files.path("datasets", lease.dataset).exists()


def test_a_start_clears_only_what_a_dead_process_left_in_doubt(registry, open_registry, tmp_path):
    kept = add(registry).id
    dead = tmp_path / "scratch" / "dead"
    dead.mkdir()
    for model_id in (kept, "uncommitted"):
        (dead / f"models.{model_id}.0.doubt").touch()
    for model_id in ("uncommitted", "of-another-catalog"):
        registry.files.path("models", model_id).touch()
    open_registry()
    assert {path.stem for path in (tmp_path / "models").iterdir()} == {kept, "of-another-catalog"}
    assert not dead.exists()
    assert registry.files.scratch.exists()


def test_a_database_url_keeps_its_own_options_and_a_lost_session_is_an_outage(postgres, tmp_path):
    url = postgres.new_database() + "?options=-capplication_name%3Dstaging"
    with closing(Registry(Settings(data_dir=tmp_path, database_url=url))) as registry:

        def has_ended(session):
            with registry.catalog.read() as other:
                return session not in other.scalars(sa.text("SELECT pid FROM pg_stat_activity"))

        with pytest.raises(UnavailableError), registry.catalog.write() as db:
            assert db.exec_driver_sql("SHOW application_name").scalar() == "staging"
            assert db.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar() == "30s"
            session = db.exec_driver_sql("SELECT pg_backend_pid()").scalar()
            db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 10")
            eventually(lambda: has_ended(session))
            db.exec_driver_sql("SELECT 1")
        assert registry.datasets.page(0, 1) == (0, [])
