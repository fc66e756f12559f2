"""One table, our side and its peers: times, ratios and qualities."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from benchmarks import datasets
from benchmarks.datasets import Table
from benchmarks.harness import Timed, duration, fastest, print_table, summary, timed, times
from benchmarks.sides import OURS, Side

Split = tuple[Table, Table]
Shape = tuple[int, int, int, bool]  # rows, columns, classes, whether mixed
Entrants = Callable[[Table], dict[str, Side]]

_WARMING_ROWS = 400


def splits(shapes: Iterable[Shape], folder: Path | None, names: list[str]) -> Iterator[Split]:
    for n_rows, n_columns, n_classes, mixed in shapes:
        yield datasets.generated(n_rows, n_columns, n_classes, mixed=mixed)
    for table in datasets.real(folder if names else None, names):
        yield table.split()


def time_fit(side: Side, train: Table, test: Table) -> Timed:
    """The time of a fit, with the model's quality as the result."""
    rows = side.view(train)
    seconds, model = timed(lambda: side.fit(rows, train))
    return Timed(seconds, test.quality(side.predict(model, side.view(test))))


def warm(entrants: Entrants) -> None:
    """Let every side import, compile and start its threads."""
    for n_classes in (0, 2, 3):
        small, _ = datasets.generated(_WARMING_ROWS, 28, n_classes)
        for side in entrants(small).values():
            side.predict(side.fit(side.view(small), small), side.view(small))


def race(
    title: str,
    tables: Iterable[Split],
    entrants: Entrants,
    clock: Callable[[Side, Table, Table], Timed] = time_fit,
    elsewhere: Callable[[Table, Table], dict[str, Timed]] = lambda train, test: {},
) -> None:
    """Print our time against the fastest peer's. `elsewhere` times peers in other processes."""
    warm(entrants)
    ratios = []

    def rows() -> Iterator[list[str]]:
        for train, test in tables:
            results = {name: clock(side, train, test) for name, side in entrants(train).items()}
            results |= elsewhere(train, test)
            ours, peer = results.pop(OURS), fastest(results)
            ratios.append(results[peer].seconds / ours.seconds)
            yield [
                train.name,
                duration(ours.seconds),
                f"{peer} {duration(results[peer].seconds)}",
                times(ratios[-1]),
                test.show(ours.result),
                test.show(results[peer].result),
            ]

    header = ["Table", OURS, "Fastest peer", "Ratio", "Our quality", "Peer's quality"]
    print_table(title, header, rows())
    print(f"\n{summary(ratios)}")
