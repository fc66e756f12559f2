"""Run jobs in a warm worker process, where a crash or a full memory cannot reach serving."""

import fcntl
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

import psutil

from app.errors import InputError, UnavailableError
from app.training.executor import WorkerLostError
from app.training.job import Job, Outcome, ProgressReport
from app.training.worker import READY, read_messages, write_message

_EXITED = "exited"
# A worker that has grown, by compiling or training, and then idles is replaced by a fresh one.
_IDLE_SECONDS = 10
_MAX_IDLE_BYTES = 220 * 2**20  # a fresh one has about 180 MB
_LARGE_BYTES = 350 * 2**20  # stopping a smaller worker would free little


class LocalExecutor:
    def __init__(
        self, n_threads: int, max_memory_bytes: int, is_memory_exhausted: Callable[[], bool]
    ) -> None:
        self._is_memory_exhausted = is_memory_exhausted
        self._n_threads = n_threads
        self._max_memory_bytes = max_memory_bytes
        self._worker: _Worker | None = _Worker(n_threads)
        self._busy = False
        self._last_used = time.monotonic()

    def prepare(self, timeout: float) -> bool:
        if self._worker and self._worker.is_warm and self._needs_replacing(self._worker):
            self.close()
            self._last_used = math.inf  # the new worker is kept until it has run a job
        worker = self._worker = self._worker or _Worker(self._n_threads)
        if not worker.is_warm:
            message = worker.receive(timeout)
            if message == _EXITED:
                self.close()
                raise UnavailableError("The training worker cannot start; see the server's log.")
            worker.is_warm = message == READY
        return worker.is_warm

    def start(self, job: Job, draft: Path) -> None:
        assert self._worker
        self._busy = True
        self._worker.send(job, draft)

    def receive(self, timeout: float) -> ProgressReport | Outcome | None:
        assert self._worker
        message: ProgressReport | Outcome | str | None = self._worker.receive(timeout)
        self._last_used = time.monotonic()
        if isinstance(message, str):
            raise WorkerLostError(self._worker.cause_of_death())
        if isinstance(message, Outcome):
            self._busy = False
        elif self._worker.memory_bytes() > self._max_memory_bytes:
            raise InputError(
                f"Training went over the memory limit of {self._max_memory_bytes:,} bytes; use "
                "fewer rows or a smaller model, or raise STUMPERY_MAX_JOB_MEMORY_BYTES."
            )
        elif self._worker.memory_bytes() > _LARGE_BYTES and self._is_memory_exhausted():
            raise WorkerLostError("it was stopped, as the server had no memory left")
        return message

    def abort(self) -> None:
        if self._busy:
            self.close()

    def close(self) -> None:
        if self._worker:
            self._worker.kill()
        self._worker, self._busy = None, False

    def _needs_replacing(self, worker: "_Worker") -> bool:
        idle = time.monotonic() - self._last_used > _IDLE_SECONDS
        grown = idle and worker.memory_bytes() > _MAX_IDLE_BYTES
        return grown or not worker.is_alive()


class _Worker:
    def __init__(self, n_threads: int) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "app.training.worker", str(n_threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        _enlarge(self._process.stdin)
        self.is_warm = False
        self._messages: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, job: Job, draft: Path) -> None:
        assert self._process.stdin
        with suppress(OSError):  # on Linux: if the kernel must kill for memory, it picks the worker
            Path(f"/proc/{self._process.pid}/oom_score_adj").write_text("1000")
        with suppress(BrokenPipeError):  # `receive` reports a death
            write_message(self._process.stdin, (job, draft))

    def receive(self, timeout: float) -> Any:
        try:
            return self._messages.get(timeout=timeout)
        except Empty:
            return None

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def memory_bytes(self) -> int:
        try:
            return int(psutil.Process(self._process.pid).memory_info().rss)
        except psutil.NoSuchProcess:
            return 0

    def cause_of_death(self) -> str:
        code = self._process.wait()
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return f"its worker process died ({cause})"

    def kill(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._process.stdin.close()

    def _read(self) -> None:
        assert self._process.stdout
        try:
            read_messages(self._process.stdout, self._messages)
        finally:
            self._messages.put(_EXITED)


def _enlarge(pipe: IO[bytes] | None) -> None:
    """A table crosses a larger pipe in a third of the time. Linux refuses past a user's quota."""
    if pipe and hasattr(fcntl, "F_SETPIPE_SZ"):
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)
