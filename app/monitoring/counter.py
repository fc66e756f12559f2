"""The counts that this process has yet to store.

Counting has a fixed cost that would slow a one-row call, so small calls only join a queue, and a
thread counts them together a moment later.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from app.monitoring.count_store import CountStore, Span
from app.monitoring.references import References
from app.serving.loaded_model import LoadedModel
from ensembles.arrays import Floats
from ensembles.drift.counts import Counts, Total, cutoff_of
from ensembles.drift.reference import Reference

_CALLS_AT_ONCE = 512


class ScoredRows(NamedTuple):
    loaded: LoadedModel
    threshold: float | None
    values: Floats
    outputs: Floats | None  # None if they are not the whole model's
    at: float


class Counter:
    def __init__(self, references: References, store: CountStore) -> None:
        self.queue: deque[ScoredRows] = deque()
        self._references, self._store = references, store
        self._unstored: dict[str, tuple[Reference, Span]] = {}
        self._lock = threading.Lock()
        self._counting = threading.Lock()
        self._storing = threading.Lock()

    def count(self, rows: ScoredRows, counts: Counts | None = None) -> Counts:
        """Add the rows to `counts`, or to new ones."""
        reference = self._references.of(rows.loaded)
        counts = counts or Counts.empty(reference)
        counts.add_values(reference, rows.values)
        if rows.outputs is not None:
            cutoff = cutoff_of(rows.loaded.schema, rows.threshold)
            counts.add_outputs(reference, rows.outputs, cutoff)
        return counts

    def add(self, loaded: LoadedModel, counts: Counts, first_at: float, last_at: float) -> None:
        self._keep(loaded.id, self._references.of(loaded), Span(first_at, last_at, counts.vector))

    def add_totals(self, loaded: LoadedModel, totals: Mapping[Total, float], at: float) -> None:
        counts = Counts.empty(self._references.of(loaded))
        counts.totals[list(totals)] = list(totals.values())
        self.add(loaded, counts, at, at)

    def count_queue(self) -> None:
        with self._counting:
            alike: dict[object, list[ScoredRows]] = defaultdict(list)
            for _ in range(len(self.queue)):
                rows = self.queue.popleft()
                alike[rows.loaded.id, rows.threshold, rows.outputs is None].append(rows)
            for group in alike.values():
                # In steps, so that the event loop soon gets the interpreter back.
                for start in range(0, len(group), _CALLS_AT_ONCE):
                    self._count_together(group[start : start + _CALLS_AT_ONCE])

    def store(self) -> None:
        """Counts that cannot be stored now are kept for the next time."""
        with self._storing:
            with self._lock:
                taken, self._unstored = self._unstored, {}
            try:
                if taken:
                    self._store.add(taken)
            except Exception:
                for model_id, (reference, span) in taken.items():
                    self._keep(model_id, reference, span)
                raise

    def _count_together(self, group: list[ScoredRows]) -> None:
        _, _, values, outputs, times = zip(*group, strict=True)
        # Counting reads by column, and each call's rows are turned while they are in the cache.
        by_column = np.empty((sum(map(len, values)), values[0].shape[1]), order="F")
        together = group[0]._replace(
            values=np.concatenate(values, out=by_column),
            outputs=None if outputs[0] is None else np.concatenate(outputs),
        )
        self.add(together.loaded, self.count(together), min(times), max(times))

    def _keep(self, model_id: str, reference: Reference, span: Span) -> None:
        with self._lock:
            if model_id in self._unstored:
                _, earlier = self._unstored[model_id]
                first_at = min(span.first_at, earlier.first_at)
                last_at = max(span.last_at, earlier.last_at)
                span = Span(first_at, last_at, span.vector + earlier.vector)
            self._unstored[model_id] = reference, span
