"""Takes a request's body off the connection, in bounded memory and with a place in a lane."""

from collections.abc import Callable
from contextlib import nullcontext
from io import BytesIO
from typing import BinaryIO, NamedTuple

from starlette.types import Message, Receive, Scope

from app.errors import AbandonedError
from app.resources.request import current_request
from app.resources.scheduler import Scheduler
from app.resources.spool import Spool

TINY_BODY_BYTES = 2**16  # may be parsed on the event loop
SMALL_BODY_BYTES = 2**20  # is held as one string of bytes, and parsed in one call


class Body(NamedTuple):
    stream: BinaryIO
    size: int


def declared_size(scope: Scope) -> int | None:
    """None for a body that comes in chunks."""
    headers = dict(scope["headers"])
    return None if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))


async def receive_whole(scope: Scope, receive: Receive, scheduler: Scheduler) -> Body:
    spool = Spool()
    if small := await receive_body(scope, receive, scheduler, spool.write):
        return Body(BytesIO(small), len(small))
    spool.file.seek(0)
    return Body(spool.file, spool.size)


async def receive_body(
    scope: Scope, receive: Receive, scheduler: Scheduler, write: Callable[[bytes], object]
) -> bytes:
    """A small body is returned. A large one goes to `write`, a megabyte at a time in a thread."""

    async def receive_in_turn() -> Message:
        await scheduler.wait_to_read()
        return await receive()

    current_request.get().takes_large_body = True
    size, data, has_more = declared_size(scope), b"", True
    if size is None or size <= SMALL_BODY_BYTES:
        is_tiny = size is not None and size <= TINY_BODY_BYTES
        async with nullcontext() if is_tiny else scheduler.small_uploads:
            data, has_more = await receive_some(receive if is_tiny else receive_in_turn)
        if not has_more:
            return data
    async with scheduler.uploads:
        await scheduler.in_thread(write, data)
        while has_more:
            data, has_more = await receive_some(receive_in_turn)
            await scheduler.in_thread(write, data)
    return b""


async def receive_some(receive: Receive) -> tuple[bytes, bool]:
    """The rest of the body or a little over a megabyte of it, and whether there is more."""
    pieces, size = [], 0
    while (message := await receive())["type"] == "http.request":
        pieces.append(message.get("body", b""))
        size, has_more = size + len(pieces[-1]), message.get("more_body", False)
        if not has_more or size > SMALL_BODY_BYTES:
            return b"".join(pieces), has_more
    raise AbandonedError
