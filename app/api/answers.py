"""Answers of any size, written in short steps and bounded memory.

An answer is complete before any of it is sent, so that a bad last row is a 422 and not a
truncated body.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from app.resources.scheduler import checkpoint, taking_turns
from app.resources.spool import IN_MEMORY_BYTES, Spool
from ensembles.arrays import Array

JSON = "application/json"

Part: TypeAlias = bytes | Spool

_STEP_BYTES = 2**17  # of JSON from one call of orjson, which holds the GIL
_STEP_VALUES = 4096  # in the first call, before their size is known


class SmallJsonResponse(Response):
    """For a small document. It skips the work that Starlette does for other answers."""

    status_code, background = 200, None

    def __init__(self, document: Any) -> None:
        self.body = dumps(document)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        length = b"%d" % len(self.body)
        headers = [(b"content-type", b"application/json"), (b"content-length", length)]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": self.body})


class JsonItems(Spool):
    """The items of a JSON array, added a batch at a time."""

    def extend(self, items: list[Any] | Array) -> None:
        start, step = 0, max(1, _STEP_VALUES // _n_values(items[0])) if len(items) else 1
        while start < len(items):
            with taking_turns():
                text = dumps(items[start : start + step])
            self.write((b"," if self.size else b"") + text[1:-1])
            start += step
            checkpoint()
            step = max(1, min(4 * step, step * _STEP_BYTES // len(text)))


def join_batches(batches: Iterable[Mapping[str, Any]]) -> dict[str, JsonItems | None]:
    """Each field's items from all batches. A field that is None in a batch stays None."""
    joined: dict[str, JsonItems | None] = {}
    for batch in batches:
        for name, items in batch.items():
            if name not in joined:
                joined[name] = None if items is None else JsonItems()
            if (array := joined[name]) is not None:
                array.extend(items)
    return joined


def json_response(document: Mapping[str, Any] | BaseModel) -> Response:
    """For a document that may be large. Call it off the event loop."""
    return parts_response(list(json_parts(dict(document))), JSON)


def json_parts(value: Any) -> Iterator[Part]:
    """`JsonItems` may stand inside dicts and tuples. A list or an array is written in steps."""
    if isinstance(value, dict):
        yield b"{"
        for index, (key, item) in enumerate(value.items()):
            yield b"%s%s:" % (b"," if index else b"", dumps(key))
            yield from json_parts(item)
        yield b"}"
    elif isinstance(value, tuple):
        yield b"["
        for index, item in enumerate(value):
            yield b"," if index else b""
            yield from json_parts(item)
        yield b"]"
    elif isinstance(value, list | np.ndarray):
        items = JsonItems()
        items.extend(value)
        yield from (b"[", items, b"]")
    else:
        yield from (b"[", value, b"]") if isinstance(value, JsonItems) else [dumps(value)]


def parts_response(
    parts: list[Part], media_type: str, headers: Mapping[str, str] | None = None
) -> Response:
    size = size_of(parts)
    pieces = chain(*([part] if isinstance(part, bytes) else part.pieces() for part in parts))
    if size <= IN_MEMORY_BYTES:
        return Response(b"".join(pieces), 200, headers, media_type)
    return StreamingResponse(
        pieces, 200, {**(headers or {}), "Content-Length": str(size)}, media_type
    )


def size_of(parts: list[Part]) -> int:
    return sum(len(part) if isinstance(part, bytes) else part.size for part in parts)


def _n_values(item: Any) -> int:
    """Roughly. An object may hold long lists, so objects start with a few at a time."""
    is_plain = isinstance(item, np.ndarray | np.generic | int | float | str)
    return max(1, int(np.size(item))) if is_plain else _STEP_VALUES // 4


def dumps(value: Any) -> bytes:
    """Takes numpy arrays and pydantic models too, and writes NaN as null."""
    return orjson.dumps(value, _plain, orjson.OPT_SERIALIZE_NUMPY)


def _plain(value: BaseModel | Array) -> Any:
    """orjson itself writes only contiguous arrays."""
    return (
        value.model_dump(mode="json", by_alias=True)
        if isinstance(value, BaseModel)
        else value.tolist()
    )
