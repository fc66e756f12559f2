"""The memory budget: work declares what it is about to allocate, and waits or is refused.

What is already in use (loaded models, training workers, other programs) is measured. What running
work has declared is reserved on top of that, since it may not have allocated it yet.
"""

import ctypes
import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from app.errors import BusyError, TooLargeError
from app.resources.available import AvailableMemory

MEGABYTE = 2**20

_UNCHECKED_BYTES = 2 * MEGABYTE
_STEP_BYTES = 8 * MEGABYTE  # the least that a reservation grows by, so that checks are rare
_TRIM_BYTES = 32 * MEGABYTE
# Measuring costs a tenth of a small request. With this much to spare, they skip it for a moment.
_PLENTY_BYTES, _PLENTY_SECONDS = 512 * MEGABYTE, 0.1
_RELEASE_SECONDS = 1  # allocators take this long to give freed memory back
_POLL_SECONDS = 0.05
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it, or needs it


def release_freed_memory() -> None:
    if _malloc_trim:
        _malloc_trim(0)


class Reservation:
    """The memory of one piece of work, as named parts."""

    def __init__(self, budget: "MemoryBudget") -> None:
        self.granted = 0
        self.rss_at_start = 0
        self.parts: dict[str, int] = {}
        self._budget = budget

    @property
    def needed(self) -> int:
        return sum(self.parts.values())

    def reserve(
        self,
        part: str,
        n_bytes: int,
        is_small: bool = False,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        """Set a part's size, and wait until all fit or raise. Small work may use some headroom."""
        self.parts[part] = n_bytes
        if self.needed > max(self.granted, _UNCHECKED_BYTES):
            self._budget.grow(self, is_small, sleep)


class MemoryBudget:
    def __init__(self, memory: AvailableMemory, wait_seconds: float) -> None:
        self._memory = memory
        self._wait_seconds = wait_seconds
        self._plenty_until = 0.0
        self._ledger = _Ledger(os.environ.get("PROMETHEUS_MULTIPROC_DIR"))  # workers share it
        # Kept free for small requests, and for what estimates miss.
        self._headroom = min(memory.total // 8, 1024 * MEGABYTE)

    @contextmanager
    def reservation(self) -> Iterator[Reservation]:
        """It ends with the block. Memory that outlives the block is measured from then on."""
        reservation = Reservation(self)
        try:
            yield reservation
        finally:
            if reservation.granted > _TRIM_BYTES:
                release_freed_memory()
            if reservation.granted:
                with self._ledger.locked():
                    self._ledger.add(-reservation.granted)

    def is_exhausted(self) -> bool:
        """Whether something that reserves nothing, such as a training, has eaten the headroom."""
        return self._memory.free() < self._headroom // 4

    def grow(
        self, reservation: Reservation, is_small: bool, sleep: Callable[[float], None]
    ) -> None:
        started, needed = time.monotonic(), reservation.needed
        if is_small and started < self._plenty_until and needed <= _PLENTY_BYTES // 8:
            return
        headroom = self._headroom // 2 if is_small else self._headroom
        while True:
            shortfall, reserved_by_others = self._try_to_grow(reservation, headroom)
            if shortfall <= 0:
                return
            waited = time.monotonic() - started
            # Others count twice: what they have allocated is both reserved and measured.
            lasting = shortfall - 2 * reserved_by_others - self._memory.held_by_training()
            # What the headroom could hold is never too large: parsed bodies and unsent answers
            # take memory that no reservation shows, and soon give it back.
            is_lasting = lasting > 0 and needed > self._headroom // 2
            if needed > self._memory.total - headroom or (
                is_lasting and waited > min(_RELEASE_SECONDS, self._wait_seconds)
            ):
                raise TooLargeError(
                    f"This needs about {needed // MEGABYTE:,} MB of memory, and the server can "
                    f"spare {max(0, needed - max(lasting, shortfall)) // MEGABYTE:,} MB; send a "
                    "smaller table, or give the server more memory."
                )
            if waited > self._wait_seconds:
                raise BusyError("Other work holds the memory that this needs; try again shortly.")
            sleep(_POLL_SECONDS)

    def _try_to_grow(self, reservation: Reservation, headroom: int) -> tuple[int, int]:
        """The bytes that are lacking (none if it grew), and those that other work has reserved."""
        with self._ledger.locked():
            rss, others = self._memory.own(), self._ledger.total() - reservation.granted
            if not reservation.granted:
                reservation.rss_at_start = rss
            allocated = min(max(0, rss - reservation.rss_at_start), reservation.granted)
            room = self._memory.free() - headroom - others + allocated
            is_plenty = room - reservation.needed > _PLENTY_BYTES
            self._plenty_until = time.monotonic() + _PLENTY_SECONDS * is_plenty
            if (needed := reservation.needed) <= room:
                granted = min(needed + _STEP_BYTES, room)
                self._ledger.add(granted - reservation.granted)
                reservation.granted = granted
            return needed - room, others


class _Ledger:
    """The bytes reserved by this process and, through a file each, by the other server workers."""

    def __init__(self, folder: str | None) -> None:
        self._own = 0
        self._lock = threading.Lock()
        self._path = Path(folder, f"{os.getpid()}.reserved") if folder else None
        if self._path:
            self._folder = os.open(self._path.parent, os.O_RDONLY)
            self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            self.add(0)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._lock:
            if self._path:
                fcntl.flock(self._folder, fcntl.LOCK_EX)
            try:
                yield
            finally:
                if self._path:
                    fcntl.flock(self._folder, fcntl.LOCK_UN)

    def add(self, n_bytes: int) -> None:
        self._own += n_bytes
        if self._path:
            os.pwrite(self._file, self._own.to_bytes(8), 0)

    def total(self) -> int:
        if not self._path:
            return self._own
        files = self._path.parent.glob("*.reserved")
        return sum(int.from_bytes(f.read_bytes()) for f in files if psutil.pid_exists(int(f.stem)))
