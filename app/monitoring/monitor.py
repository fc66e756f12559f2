"""The observer of predictions, and the threads that do its work after the answer has gone.

Only a call that is answered counts, so what its batches bring is held until it is complete.
"""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from app.failures import to_service_error
from app.monitoring import shadow
from app.monitoring.batches import AnsweredBatch
from app.monitoring.count_store import CountStore
from app.monitoring.counter import Counter, ScoredRows
from app.monitoring.log import Log, Spool
from app.monitoring.log_entries import Answers
from app.monitoring.log_store import LogStore
from app.monitoring.references import References
from app.registry.records import AliasOptions
from app.registry.registry import Registry
from app.resources.budget import MemoryBudget
from app.serving.cache import ModelCache
from app.serving.predictor import Call, Prediction
from ensembles.drift.counts import Counts

log = logging.getLogger("stumpery")

_QUEUED_CELLS = 2**15  # a larger batch is counted at once, by the thread that scored it
_UNSPOOLED_BYTES = 2**20
_RETRY_SECONDS = 1
_CLOSING_SECONDS = 5


@dataclass(slots=True)
class _Held:
    """Of a call that is large, or whose alias has a shadow or a log."""

    small: ScoredRows | None = None
    counts: Counts | None = None
    for_log: list[AnsweredBatch] = field(default_factory=list)
    spool: Spool | None = None
    for_shadow: list[AnsweredBatch] = field(default_factory=list)
    n_bytes: int = 0
    n_skipped: int = 0


class Monitor:
    def __init__(self, registry: Registry, budget: MemoryBudget, counts_rows: bool) -> None:
        """Unless it `counts_rows`, it serves only the aliases that have a shadow or a log."""
        self._counts_rows = counts_rows
        self.counts, self.entries = CountStore(registry.catalog), LogStore(registry.catalog)
        self.references = References(self.counts, registry.datasets, budget)
        self._scratch = registry.files.scratch
        self._counter = Counter(self.references, self.counts)
        self._log = Log(self.entries, self._counter)
        self._shadows = shadow.Shadows(self._counter, self._log)

    def start(self, cache: ModelCache, stopping: threading.Event) -> None:
        """A thread for each, so that a catalog that hangs holds up neither counts nor shadows."""
        for work, seconds in (
            (self._counter.count_queue, 0.2),
            (self._counter.store, 0.5),
            (lambda: self._shadows.score(cache), 0.1),
            (self._log.write, 0.3),
            (self._tidy, 10),
        ):
            threading.Thread(target=_repeat, args=(work, seconds, stopping), daemon=True).start()

    def on_batch(self, prediction: Prediction) -> None:
        call, values, outputs = prediction.call, prediction.values, prediction.outputs
        if not (len(values) and (self._counts_rows or call.alias)):
            return
        rounds, loaded = call.options.rounds, call.loaded
        is_whole_model = rounds is None or rounds == loaded.model.n_rounds
        rows = ScoredRows(
            loaded, call.threshold, values, outputs if is_whole_model else None, time.time()
        )
        is_small = call.observed is None and values.size + outputs.size <= _QUEUED_CELLS
        if is_small and call.alias is None:
            call.observed = rows
            return
        if not isinstance(call.observed, _Held):
            call.observed = _Held(small=rows if is_small else call.observed)
        held = call.observed
        if not is_small:
            held.counts = self._counter.count(rows, held.counts)
        if call.alias:
            self._hold(held, AnsweredBatch.of(prediction, call.alias, rows.at), call.alias)

    def on_complete(self, call: Call) -> None:
        held, call.observed = call.observed, None
        if isinstance(held, ScoredRows):
            self._counter.queue.append(held)
        elif held is not None:
            self._release(held, call)

    def flush(self) -> None:
        """Store what this process holds, if the catalog will take it."""
        for work in (self._log.write, self._counter.count_queue, self._counter.store):
            _attempt(work)

    def flush_counts(self) -> None:
        for work in (self._counter.count_queue, self._counter.store):
            _attempt(work)

    def close(self) -> None:
        """A catalog that hangs must not keep the process from ending."""
        for work in (self.flush_counts, self.flush):
            last = threading.Thread(target=work, daemon=True)
            last.start()
            last.join(_CLOSING_SECONDS)
            if last.is_alive():
                return

    def _hold(self, held: _Held, batch: AnsweredBatch, alias: AliasOptions) -> None:
        held.n_bytes += batch.n_bytes
        if alias.shadow_id and held.n_bytes <= shadow.MAX_WAITING_BYTES:
            held.for_shadow.append(batch)
        elif alias.shadow_id:
            held.n_skipped += len(batch.outputs)
        if alias.log and held.n_bytes <= _UNSPOOLED_BYTES:
            held.for_log.append(batch)
        elif alias.log:
            held.spool = held.spool or Spool(self._scratch, batch)
            held.spool.add(batch)

    def _release(self, held: _Held, call: Call) -> None:
        now = time.time()
        if held.small:
            self._counter.queue.append(held.small)
        if held.counts:
            self._counter.add(call.loaded, held.counts, now, now)
        for batch in held.for_log:
            self._log.add(Answers(batch, batch.loaded, batch.outputs))
        if held.spool:
            self._log.add_spool(held.spool)
        for batch in held.for_shadow:
            self._shadows.add(batch)
        if held.n_skipped:
            self._shadows.skip(call.loaded, held.n_skipped, now)

    def _tidy(self) -> None:
        self.entries.expire(time.time())
        self.counts.remove_orphans()
        self.counts.compact(time.time())


def _repeat(work: Callable[[], None], seconds: float, stopping: threading.Event) -> None:
    is_failing = False
    while not stopping.wait(max(seconds, _RETRY_SECONDS * is_failing)):
        is_failing = not _attempt(work, is_known=is_failing)


def _attempt(work: Callable[[], None], is_known: bool = False) -> bool:
    """Whether it succeeded. A failure that `is_known` is not logged again."""
    try:
        work()
    except Exception as error:
        if not is_known:
            log.warning("monitoring is held up", extra={"reason": str(to_service_error(error))})
        return False
    return True
