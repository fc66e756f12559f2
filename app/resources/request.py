"""What one request holds, and whether its caller is still there."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO


class RequestContext:
    """One is made for every request, so making one does next to nothing."""

    is_abandoned = False
    outlives_caller = False
    takes_large_body = False
    _cleanups: tuple[Callable[[], object], ...] = ()

    def __init__(self, receive: Callable[[], Awaitable[Mapping[str, Any]]], scratch: Path) -> None:
        self._receive = receive
        self.scratch = scratch

    async def watch_caller(self) -> None:
        """Returns when the caller leaves. It discards any of the body that is still unread."""
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.is_abandoned = True

    def on_close(self, cleanup: Callable[[], object]) -> None:
        self._cleanups = (cleanup, *self._cleanups)

    def temporary_file(self) -> BinaryIO:
        file = TemporaryFile(dir=self.scratch)  # noqa: SIM115
        self.on_close(file.close)
        return file

    def close(self) -> None:
        if self._cleanups:  # in a thread, as freeing a large file takes time
            asyncio.get_running_loop().run_in_executor(None, self._clean_up)

    def _clean_up(self) -> None:
        cleanups, self._cleanups = self._cleanups, ()
        for cleanup in cleanups:
            with suppress(OSError):  # a last flush to a full disk
                cleanup()


current_request: ContextVar[RequestContext] = ContextVar("current_request")
