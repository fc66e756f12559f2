"""A training's threads or cluster, and its callbacks for progress and cancelling."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from ensembles.threads import ThreadPool

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

Part: TypeAlias = Callable[[Shared, Item, "Run"], Result]
ClusterMap: TypeAlias = Callable[[Part[Any, Any, Any], Any, Sequence[Any]], Iterator[Any]]


def _ignore(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Run:
    """The threads and the callbacks of one training. None of them changes the model.

    `on_round` gets each round's history entries, `on_progress` the share done, and `checkpoint`
    is called often, from any thread, so that it can stop the training by raising. `cluster_map`
    replaces local threads: given the arguments of `map`, it yields the results in order.
    """

    n_threads: int = 1
    on_round: Callable[[Mapping[str, float]], None] = _ignore
    on_progress: Callable[[float], None] = _ignore
    checkpoint: Callable[[], None] = _ignore
    cluster_map: ClusterMap | None = None

    def finish_round(self, entries: Mapping[str, float], progress: float) -> None:
        self.checkpoint()
        self.on_round(entries)
        self.on_progress(progress)

    def stage(self, start: float, end: float, *, rounds: bool = False) -> "Run":
        """The run of one step, whose progress fills `start` to `end` of this run's."""
        return replace(
            self,
            on_round=self.on_round if rounds else _ignore,
            on_progress=lambda share: self.on_progress(start + share * (end - start)),
        )

    def map(
        self, part: Part[Shared, Item, Result], shared: Shared, items: Sequence[Item]
    ) -> Iterator[Result]:
        """Yield `part(shared, item, run)` for independent items, in order.

        `part` is a module-level function and `shared` holds the table, so that a cluster can
        send it to each worker once.
        """
        if self.cluster_map is not None:
            return self.cluster_map(part, shared, items)
        return self._map_in_threads(part, shared, items)

    def _map_in_threads(
        self, part: Part[Shared, Item, Result], shared: Shared, items: Sequence[Item]
    ) -> Iterator[Result]:
        n_workers = max(1, min(self.n_threads, len(items)))
        inner = Run(self.n_threads // n_workers, checkpoint=self.checkpoint)
        with ThreadPool(n_workers) as pool:
            yield from pool.map(lambda item: part(shared, item, inner), items)
