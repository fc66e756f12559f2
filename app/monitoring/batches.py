"""A batch of rows that an alias has answered, as its shadow and its log need it."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, NamedTuple, Self, TypeVar

from pydantic_core import to_json

from app.registry.records import AliasOptions
from app.serving.inputs import JsonRows
from app.serving.loaded_model import LoadedModel
from app.serving.predictor import Prediction
from app.tables import ReadOptions, Table
from ensembles.arrays import Floats

Item = TypeVar("Item")

_PLAIN = ReadOptions()
_OBJECT_GROWTH = 8  # from JSON to Python objects
_BYTES_A_BATCH = 1000


class AnsweredBatch(NamedTuple):
    """Unlike a `Prediction`, it does not keep the whole request in memory."""

    loaded: LoadedModel
    alias: AliasOptions
    cells: JsonRows | Table
    values: Floats
    outputs: Floats
    threshold: float | None
    allow_missing: bool
    at: float  # with a row's id, it joins the shadow's entry in the log to the live one
    n_bytes: int  # an estimate

    @classmethod
    def of(cls, prediction: Prediction, alias: AliasOptions, at: float) -> Self:
        call, cells = prediction.call, prediction.cells
        values, outputs = prediction.values, prediction.outputs
        n_bytes = _BYTES_A_BATCH + values.nbytes + outputs.nbytes
        if isinstance(cells, Table):
            n_bytes += int(cells.frame.estimated_size())
        else:
            cells = _self_contained(cells, call.loaded)
            n_bytes += _OBJECT_GROWTH * len(to_json(cells.parsed[0])) * len(values)
        allow_missing = call.options.allow_missing
        return cls(
            call.loaded, alias, cells, values, outputs, call.threshold, allow_missing, at, n_bytes
        )


def _self_contained(rows: JsonRows, loaded: LoadedModel) -> JsonRows:
    """With the order of its columns, which another version may not share, and its notation."""
    columns, options = rows.columns, rows.options
    if columns is None and type(rows.parsed[0]) is list:
        columns = [feature.name for feature in loaded.schema.features]
    if options.decimal or options.date_order:
        notation = ReadOptions(decimal=options.decimal, date_order=options.date_order)
        return JsonRows(rows.rows, columns, notation)
    return JsonRows(rows.rows, columns, _PLAIN)


class BoundedQueue(Generic[Item]):
    """Any thread may offer an item. One at a time looks at the oldest, and then removes them."""

    def __init__(self, max_bytes: int, size_of: Callable[[Item], int]) -> None:
        self._items: deque[Item] = deque()
        self._free_bytes, self._size_of = max_bytes, size_of
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._items)

    def offer(self, item: Item) -> bool:
        """Whether there was room."""
        n_bytes = self._size_of(item)
        with self._lock:
            if n_bytes > self._free_bytes:
                return False
            self._free_bytes -= n_bytes
            self._items.append(item)
            return True

    def oldest(self, count: int) -> list[Item]:
        return [self._items[at] for at in range(min(count, len(self._items)))]

    def remove(self, count: int) -> None:
        with self._lock:
            for _ in range(count):
                self._free_bytes += self._size_of(self._items.popleft())
