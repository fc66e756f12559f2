"""Runs a request's work off the event loop: in a lane, under the memory budget, while wanted.

Work that looks small starts in a lane of its own. If it then takes much time or memory, it must
move to a heavy lane, so that no request can hold a small prediction's place for long.
"""

import asyncio
import math
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from anyio import CapacityLimiter, to_thread

from app.errors import AbandonedError
from app.resources.available import n_workers
from app.resources.budget import MEGABYTE, MemoryBudget, Reservation
from app.resources.lanes import Lane
from app.resources.request import RequestContext, current_request
from app.resources.round_robin import RoundRobin

Result = TypeVar("Result")

SMALL_SECONDS = 0.25  # of processor time
SMALL_BYTES = 48 * MEGABYTE

_turn = threading.Lock()
_current_task: ContextVar["_Task | _BackgroundTask | None"] = ContextVar(
    "current_task", default=None
)


def checkpoint() -> None:
    """Call between steps of long work. Other work may run first. It raises if the caller left."""
    if task := _current_task.get():
        task.checkpoint()


def reserve(part: str, n_bytes: int) -> None:
    """Call before allocating. It sets the size of the named part, and may wait or raise."""
    if task := _current_task.get():
        task.reserve(part, n_bytes)


def taking_turns() -> AbstractContextManager[object]:
    """For a short step that holds the GIL throughout, and has no checkpoint inside.

    Heavy tasks then wait for each other and not for the GIL, so that the event loop competes with
    one thread for it. They lose nothing, as such steps cannot run in parallel anyway.
    """
    task = _current_task.get()
    return _turn if isinstance(task, _Task) and not task.is_small else nullcontext()


@contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """For a lock that is held for long. Work that waits for it leaves its time slice to others."""
    if isinstance(task := _current_task.get(), _Task):
        task.end_slice()
    with lock:
        checkpoint()
        yield


@contextmanager
def background_task(budget: MemoryBudget) -> Iterator[None]:
    """Makes `reserve` count in a thread that serves no request."""
    with budget.reservation() as reservation:
        token = _current_task.set(_BackgroundTask(reservation))
        try:
            yield
        finally:
            _current_task.reset(token)


class Scheduler:
    def __init__(
        self, budget: MemoryBudget, n_cores: int, max_uploads: int, wait_seconds: float
    ) -> None:
        self._budget = budget
        self._threads = CapacityLimiter(math.inf)  # the lanes bound them
        self._upload_threads = CapacityLimiter(2)  # more would only compete for the GIL
        self._upload_turn = asyncio.Lock()
        self.time_slices = RoundRobin(n_cores // n_workers())
        self.small = Lane("small requests", 4, 256, wait_seconds)
        self.tables = Lane("large tables", max(4, n_cores), 32, wait_seconds)
        self.analysis = Lane("analyses", 4, 32, wait_seconds)
        self.uploads = Lane("uploads", max_uploads, 4 * max_uploads, wait_seconds)
        self.small_uploads = Lane("small requests", 128, 256, wait_seconds)

    async def in_thread(self, write: Callable[[bytes], object], data: bytes) -> None:
        """A short step of a request that already has a place in a lane."""
        await to_thread.run_sync(write, data, limiter=self._upload_threads)

    async def wait_to_read(self) -> None:
        """Lets one upload read on in each iteration of the event loop, which keeps those short.

        A prediction takes several iterations, and each accepts only one new connection.
        """
        async with self._upload_turn:
            await asyncio.sleep(0)

    async def run(self, work: Callable[[], Result], lane: Lane, is_small: bool) -> Result:
        """`lane` is for the work if it is heavy."""
        request = current_request.get()
        task = _Task(request, self.small if is_small else lane, lane, self.time_slices)
        watcher = None if request.outlives_caller else asyncio.create_task(request.watch_caller())
        try:
            await task.lane.enter()
            try:
                return await to_thread.run_sync(task.run, work, self._budget, limiter=self._threads)
            finally:
                task.leave_lane()
        except asyncio.CancelledError:  # the server is stopping
            request.is_abandoned = True
            raise
        finally:
            if watcher:
                watcher.cancel()


class _BackgroundTask(NamedTuple):
    reservation: Reservation

    def checkpoint(self) -> None:
        pass

    def reserve(self, part: str, n_bytes: int) -> None:
        self.reservation.reserve(part, n_bytes)


class _Task:
    """One call in a thread."""

    _reservation: Reservation

    def __init__(
        self, request: RequestContext, lane: Lane, heavy_lane: Lane, time_slices: RoundRobin
    ) -> None:
        self._request = request
        self.lane = lane
        self._heavy_lane = heavy_lane
        self._time_slices = time_slices
        self._has_place = True
        self._loop = asyncio.get_running_loop()

    def run(self, work: Callable[[], Result], budget: MemoryBudget) -> Result:
        _current_task.set(self)
        self._thread, self._started = threading.get_ident(), time.thread_time()
        with budget.reservation() as self._reservation:
            try:
                self.checkpoint()
                return work()
            except Exception as error:
                _free_frames(error)
                raise
            finally:
                self.end_slice()

    def checkpoint(self, n_bytes: int = 0) -> None:
        if self._request.is_abandoned:
            raise AbandonedError
        if threading.get_ident() != self._thread:
            return
        if not self.is_small:
            self._time_slices.wait_for_slice(self)
        elif time.thread_time() - self._started > SMALL_SECONDS or n_bytes > SMALL_BYTES:
            asyncio.run_coroutine_threadsafe(self._move_to_heavy_lane(), self._loop).result()

    def reserve(self, part: str, n_bytes: int) -> None:
        self.checkpoint(sum((self._reservation.parts | {part: n_bytes}).values()))
        self._reservation.reserve(part, n_bytes, self.is_small, self._sleep)

    def end_slice(self) -> None:
        self._time_slices.end_slice(self)

    def _sleep(self, seconds: float) -> None:
        self.end_slice()
        time.sleep(seconds)
        self.checkpoint()

    def leave_lane(self) -> None:
        if self._has_place:
            self._has_place = False
            self.lane.leave()

    @property
    def is_small(self) -> bool:
        return self.lane is not self._heavy_lane

    async def _move_to_heavy_lane(self) -> None:
        self.leave_lane()
        self.lane = self._heavy_lane
        await self.lane.enter()
        self._has_place = True


def _free_frames(error: BaseException | None) -> None:
    """A traceback would keep the failed work's tables alive after its reservation has ended."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
