"""An alias's shadow scores rows after they are answered, as far as one thread keeps up."""

import time
from collections import defaultdict
from contextlib import suppress

import numpy as np

from app.errors import ServiceError
from app.monitoring.batches import AnsweredBatch, BoundedQueue
from app.monitoring.counter import Counter, ScoredRows
from app.monitoring.log import Log
from app.monitoring.log_entries import Answers
from app.serving.cache import ModelCache
from app.serving.inputs import Encoded, JsonRows, TableRows, predict_in_batches
from app.serving.loaded_model import LoadedModel
from ensembles.arrays import Floats
from ensembles.drift.counts import Total
from ensembles.errors import EnsembleError
from ensembles.model.pipeline import choose_classes

MAX_WAITING_BYTES = 64 * 2**20
_CALLS_AT_ONCE = 64
_MAX_EXTRA_REST_SECONDS = 0.05


class Shadows:
    """What a shadow scores or refuses is counted under the shadow's own model."""

    def __init__(self, counter: Counter, log: Log) -> None:
        self._counter, self._log = counter, log
        self._waiting = BoundedQueue[AnsweredBatch](MAX_WAITING_BYTES, lambda one: one.n_bytes)

    def add(self, batch: AnsweredBatch) -> None:
        if not self._waiting.offer(batch):
            self.skip(batch.loaded, len(batch.outputs), batch.at)

    def skip(self, live: LoadedModel, n_rows: int, at: float) -> None:
        """Counted under the live model, since the shadow may be one that cannot be loaded."""
        self._counter.add_totals(live, {Total.SHADOW_SKIPPED: n_rows}, at)

    def score(self, cache: ModelCache) -> None:
        """Score what is waiting, and rest at least as long as that takes.

        Short steps hold the interpreter throughout, which live calls need, so they rest longer.
        """
        while batches := self._waiting.oldest(_CALLS_AT_ONCE):
            started = time.thread_time()
            alike: dict[object, list[AnsweredBatch]] = defaultdict(list)
            for batch in batches:
                alike[batch.loaded.id, batch.alias.shadow_id, batch.threshold].append(batch)
            try:
                for group in alike.values():
                    self._score_together(group, cache)
            finally:
                self._waiting.remove(len(batches))
            seconds = time.thread_time() - started
            time.sleep(max(seconds, min(3 * seconds, _MAX_EXTRA_REST_SECONDS)))

    def _score_together(self, batches: list[AnsweredBatch], cache: ModelCache) -> None:
        first, shadow = batches[0], None
        with suppress(ServiceError, OSError):
            shadow = cache.get_shadow(first.alias.shadow_id or "", first.loaded)
        if shadow is None:
            self.skip(first.loaded, sum(len(batch.outputs) for batch in batches), first.at)
            return
        readable, parts = [], []
        for batch in batches:
            try:
                parts += _encode(batch, shadow)
                readable.append(batch)
            except (ServiceError, EnsembleError):
                self._counter.add_totals(
                    shadow, {Total.SHADOW_FAILED: len(batch.outputs)}, batch.at
                )
        if readable:
            outputs = predict_in_batches(shadow, np.concatenate([part.X for part in parts]), None)
            self._record(readable, shadow, np.concatenate([part.values for part in parts]), outputs)

    def _record(
        self, batches: list[AnsweredBatch], shadow: LoadedModel, values: Floats, outputs: Floats
    ) -> None:
        first = batches[0]
        threshold = first.threshold if shadow.model.n_classes == 2 else None
        counts = self._counter.count(ScoredRows(shadow, threshold, values, outputs, first.at))
        live_outputs = np.concatenate([batch.outputs for batch in batches])
        counts.totals[Total.SHADOW_ROWS] = len(outputs)
        counts.totals[Total.SHADOW_DIFFERENCE] = _difference(first, live_outputs, shadow, outputs)
        times = [batch.at for batch in batches]
        self._counter.add(shadow, counts, min(times), max(times))
        start = 0
        for batch in batches:
            own = outputs[start : (start := start + len(batch.outputs))]
            if batch.alias.log:
                self._log.add(Answers(batch, shadow, own))


def _encode(batch: AnsweredBatch, shadow: LoadedModel) -> list[Encoded]:
    rows = batch.cells if isinstance(batch.cells, JsonRows) else TableRows(iter([batch.cells]))
    return [encoded for _, encoded in rows.batches(shadow, batch.allow_missing, [])]


def _difference(
    batch: AnsweredBatch, live_outputs: Floats, shadow: LoadedModel, outputs: Floats
) -> float:
    """The rows that got another class, or the sum of the absolute differences."""
    live, own = batch.loaded.schema, shadow.schema
    if not (live.classes or own.classes):
        return float(np.abs(outputs - live_outputs).sum())
    if not (live.classes and own.classes):
        return len(outputs)
    places = {label: at for at, label in enumerate(live.classes)}
    as_live = np.array([places.get(label, -1) for label in own.classes])
    chosen = as_live[choose_classes(outputs, own.positive_index, batch.threshold)]
    answered = choose_classes(live_outputs, live.positive_index, batch.threshold)
    return float(np.sum(chosen != answered))
