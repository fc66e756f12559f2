"""The blocking client. Each method runs `AsyncClient`'s on a connection that blocks."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from functools import wraps
from typing import Concatenate, ParamSpec, Self, TypeVar, cast

from stumpery.async_client import AsyncClient
from stumpery.connection import BlockingConnection

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _NeverSuspending(AsyncClient):
    _connection_type = BlockingConnection


def _run(call: Awaitable[Result]) -> Result:
    """A coroutine that never suspends ends in its first step, so it needs no event loop."""
    try:
        next(call.__await__())
    except StopIteration as end:
        return cast(Result, end.value)
    raise RuntimeError("A blocking call was suspended.")


def _blocking(
    method: Callable[Concatenate[AsyncClient, Arguments], Awaitable[Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @wraps(method)
    def call(self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return _run(method(self._calls, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[AsyncClient, Arguments], AsyncIterator[Result]],
) -> Callable[Concatenate["Client", Arguments], Iterator[Result]]:
    @wraps(method)
    def call(
        self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Iterator[Result]:
        items = method(self._calls, *args, **kwargs)
        with suppress(StopAsyncIteration):
            while True:
                yield _run(anext(items))

    return call


class Client:
    """`url` and `key` default to the variables STUMPERY_URL and STUMPERY_KEY.

    A table is a path, a list of rows, a pandas or polars data frame, or what `upload` returned.
    A `ref` is a model's id, `name`, `name@3` or `name@alias`. A call that finds the service busy
    or unreachable is tried again, up to `retries` times.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        timeout: float | None = None,
        retries: int = 3,
    ) -> None:
        self._calls = _NeverSuspending(url, key, timeout, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        return self._calls.url

    close = _blocking(AsyncClient.close)
    upload = _blocking(AsyncClient.upload)
    dataset = _blocking(AsyncClient.dataset)
    train = _blocking(AsyncClient.train)
    preview = _blocking(AsyncClient.preview)
    wait = _blocking(AsyncClient.wait)
    cancel = _blocking(AsyncClient.cancel)
    predict = _blocking(AsyncClient.predict)
    score = _blocking(AsyncClient.score)
    explain = _blocking(AsyncClient.explain)
    evaluate = _blocking(AsyncClient.evaluate)
    model = _blocking(AsyncClient.model)
    models = _iterating(AsyncClient.models)
    delete = _blocking(AsyncClient.delete)
    tag = _blocking(AsyncClient.tag)
    schema = _blocking(AsyncClient.schema)
    promote = _blocking(AsyncClient.promote)
    rollback = _blocking(AsyncClient.rollback)
    history = _iterating(AsyncClient.history)
    monitor = _blocking(AsyncClient.monitor)
    label = _blocking(AsyncClient.label)
    log_dataset = _blocking(AsyncClient.log_dataset)
    compare = _blocking(AsyncClient.compare)
    rounds = _iterating(AsyncClient.rounds)
    round = _blocking(AsyncClient.round)
    diagnostics = _blocking(AsyncClient.diagnostics)
    plot = _blocking(AsyncClient.plot)
    export_model = _blocking(AsyncClient.export_model)
    import_model = _blocking(AsyncClient.import_model)
