"""The way of answered rows into the log: through memory or, for a large call, a temporary file."""

import threading
from collections import Counter as Tally
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import orjson

from app.errors import ServiceError
from app.failures import log_unexpected
from app.monitoring.batches import AnsweredBatch, BoundedQueue
from app.monitoring.counter import Counter
from app.monitoring.log_entries import Answers
from app.monitoring.log_store import WRITTEN_AT_ONCE, LogStore
from app.serving.loaded_model import LoadedModel
from ensembles.drift.counts import Total

MAX_WAITING_BYTES = 64 * 2**20
MAX_SPOOLED_BYTES = 2**30
_MIN_SPOOL_BYTES = MAX_SPOOLED_BYTES // 100  # since each holds a file open
_CALLS_AT_ONCE = 500


class Spool:
    """The entries of one large call. The file has no name, so it goes when this object does."""

    def __init__(self, folder: Path, first: AnsweredBatch) -> None:
        self.loaded, self.at = first.loaded, first.at
        self.n_rows = self.n_entries = self.n_bytes = 0
        self.is_lost = True
        with suppress(OSError):
            self.file = TemporaryFile(dir=folder)  # noqa: SIM115
            self.is_lost = False

    def __del__(self) -> None:
        self.close()

    def add(self, batch: AnsweredBatch) -> None:
        self.n_rows += len(batch.outputs)
        if self.is_lost:
            return
        self.is_lost = True  # unless all goes well
        entries = Answers(batch, batch.loaded, batch.outputs).entries()
        self.n_entries += len(entries)
        with suppress(OSError):
            for start in range(0, len(entries), WRITTEN_AT_ONCE):
                line = orjson.dumps(entries[start : start + WRITTEN_AT_ONCE]) + b"\n"
                self.n_bytes += self.file.write(line)
            self.file.flush()
            self.is_lost = self.n_bytes > MAX_SPOOLED_BYTES

    def chunks(self) -> Iterator[list[dict[str, Any]]]:
        self.file.seek(0)
        return map(orjson.loads, self.file)

    def close(self) -> None:
        with suppress(OSError, AttributeError):
            self.file.close()


class Log:
    """Rows wait while the catalog cannot take them. Those that find no room are counted as lost."""

    def __init__(self, store: LogStore, counter: Counter) -> None:
        self._store, self._counter = store, counter
        self._answers = BoundedQueue[Answers](MAX_WAITING_BYTES, lambda one: one.batch.n_bytes)
        self._spools = BoundedQueue[Spool](
            MAX_SPOOLED_BYTES, lambda one: max(one.n_bytes, _MIN_SPOOL_BYTES)
        )
        self._writing = threading.Lock()

    def add(self, answers: Answers) -> None:
        if not self._answers.offer(answers):
            lost = {Total.LOG_LOST: len(answers.outputs)}
            self._counter.add_totals(answers.loaded, lost, answers.batch.at)

    def add_spool(self, spool: Spool) -> None:
        if spool.is_lost or not self._spools.offer(spool):
            self._counter.add_totals(spool.loaded, {Total.LOG_LOST: spool.n_rows}, spool.at)

    def write(self) -> None:
        """Writing an entry twice does no harm, so a failed write is simply tried again."""
        with self._writing:
            self._write_answers()
            for spool in self._spools.oldest(len(self._spools)):
                for entries in spool.chunks():
                    self._store.add(entries)
                    self._write_answers()
                self._spools.remove(1)
                totals = _totals(spool.n_rows, spool.n_entries)
                self._counter.add_totals(spool.loaded, totals, spool.at)

    def _write_answers(self) -> None:
        for _ in range(0, len(self._answers), _CALLS_AT_ONCE):
            group = self._answers.oldest(_CALLS_AT_ONCE)
            by_model: dict[str, tuple[LoadedModel, float, Tally[Total]]] = {}
            for answers, totals in zip(group, self._write_group(group), strict=True):
                first = answers.loaded, answers.batch.at, Tally[Total]()
                by_model.setdefault(answers.loaded.id, first)[2].update(totals)
            self._answers.remove(len(group))
            for loaded, at, totals in by_model.values():
                self._counter.add_totals(loaded, totals, at)

    def _write_group(self, group: list[Answers]) -> list[dict[Total, int]]:
        totals, waiting = [], []
        try:
            for answers in group:
                entries = answers.entries()
                totals.append(_totals(len(answers.outputs), len(entries)))
                waiting += entries
                if len(waiting) >= WRITTEN_AT_ONCE or answers is group[-1]:
                    self._store.add(waiting)
                    waiting = []
        except ServiceError:
            raise
        except Exception as error:  # it would fail again, and hold up all that follows
            log_unexpected(error)
            return [{Total.LOG_LOST: len(answers.outputs)} for answers in group]
        return totals


def _totals(n_rows: int, n_entries: int) -> dict[Total, int]:
    return {Total.LOGGED: n_entries, Total.LOG_WITHOUT_ID: n_rows - n_entries}
