"""Admission control: a fixed number of places for each kind of work, and a short queue."""

import asyncio

from app.errors import BusyError


class Lane:
    """For use on the event loop only. `work` describes its requests in the 429's message."""

    def __init__(self, work: str, n_places: int, max_waiting: int, wait_seconds: float) -> None:
        self._work = work
        self._places = asyncio.Semaphore(n_places)
        self._max_waiting = max_waiting
        self._wait_seconds = wait_seconds
        self._n_waiting = 0

    async def enter(self) -> None:
        if not self._places.locked():
            await self._places.acquire()
            return
        self._n_waiting += 1
        try:
            has_room = self._n_waiting <= self._max_waiting
            async with asyncio.timeout(self._wait_seconds if has_room else 0):
                await self._places.acquire()
        except TimeoutError:
            raise BusyError(f"The server is busy with {self._work}; try again shortly.") from None
        finally:
            self._n_waiting -= 1

    def leave(self) -> None:
        self._places.release()

    async def __aenter__(self) -> None:
        await self.enter()

    async def __aexit__(self, *_: object) -> None:
        self.leave()
