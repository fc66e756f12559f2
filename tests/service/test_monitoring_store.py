"""Counts, the log and shadows in the catalog, on SQLite, on PostgreSQL, and through PgBouncer."""

from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa

from app.monitoring.count_store import DAY, HOUR, CountStore, Span
from app.monitoring.log_store import WRITTEN_AT_ONCE, LogStore
from app.registry import sql
from app.registry.aliases import Move
from app.registry.registry import Registry
from app.registry.retention import Retention
from app.tables import Feature, Schema
from ensembles.drift.reference import Reference
from tests.service.test_registry import add, settings  # noqa: F401

NOW = 1000 * DAY + 12 * HOUR
FEATURE = Feature(name="x", type="number")
REFERENCE = Reference.empty(Schema(target_feature=FEATURE, classes=None, features=[FEATURE]))


@pytest.fixture
def registry(settings):  # noqa: F811
    with closing(Registry(settings)) as opened:
        yield opened


def n_stored(registry, table):
    with registry.catalog.read() as db:
        return db.scalar(sa.select(sa.func.count()).select_from(table))


def test_old_counts_are_merged_with_none_lost_and_go_with_their_model(registry):
    store, model = CountStore(registry.catalog), add(registry)
    ages = [2, 1, 601, 602, 5 * HOUR + 1, 5 * HOUR + 900, 20 * DAY, 20 * DAY + HOUR, 401 * DAY]
    for age in ages:
        span = Span(NOW - age, NOW - age, np.array([1.0, age]))
        store.add({model.id: (REFERENCE, span), "deleted": (REFERENCE, span)})
    for _ in range(2):
        store.compact(NOW)
        store.remove_orphans()
    merged = [span.vector.tolist() for span in store.spans(model.id, 0, NOW)]
    assert merged == [[2, 40 * DAY + HOUR], [2, 10 * HOUR + 901], [2, 1203], [1, 2], [1, 1]]
    assert len(list(store.spans(model.id, NOW - HOUR, NOW - 1))) == 2
    assert store.reference(model.id).n_rows == 0 and store.active_models(NOW - 9, 9) == [model.id]
    registry.models.delete(model.id)
    store.remove_orphans()
    assert n_stored(registry, sql.monitor_counts) == n_stored(registry, sql.monitor_references) == 0


def test_the_log_is_labelled_read_in_pages_and_expires_also_once_it_is_off(registry):
    store, model, move = LogStore(registry.catalog), add(registry), Move("m", "live")
    registry.aliases.promote(move, model.id, {"log": {"id": "id", "days": 2}})
    registry.aliases.promote(move, model.id, {"log": None})
    common = move.where | {"is_shadow": False, "model_id": model.id, "outputs": "[1]"}
    ids = [str(number) for number in range(WRITTEN_AT_ONCE + 5)]
    for at in (NOW - 3 * DAY, NOW - DAY, NOW - DAY):  # the last is a retry
        store.add([common | {"row_id": one, "at": at, "cells": one} for one in ids])
    assert store.label("m", "live", dict.fromkeys([*ids, "other"], "{}")) == set(ids)
    assert sorted(row.cells for row in store.labelled_rows("m", "live", 0, NOW)) == sorted(ids)
    assert not store.labelled_answers(model.id, 0, NOW - 2 * DAY, 9)
    for now, n_left in ((NOW, len(ids)), (NOW + 2 * DAY, 0)):
        store.expire(now)
        assert n_stored(registry, sql.prediction_log) == n_left


def test_retention_keeps_a_shadow_and_the_one_that_a_rollback_restores(registry):
    live, *_ = [add(registry) for _ in range(5)]
    for shadow in (2, 3, 4):
        registry.aliases.promote(Move("m", "live"), live.id, {"shadow": shadow})
    Retention(registry.catalog, registry.files, 1).sweep(float("inf"))
    kept = registry.models.records(registry.models.page_ids(0, 9)[1])
    assert [model.version for model in kept] == [5, 4, 3, 1]
    assert registry.aliases.roll_back(Move("m", "live"), live.id).shadow == 3
