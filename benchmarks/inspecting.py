"""Rounds, diagnostics and plots of a 1,000-round model of 100,000 rows. The goal is a second."""

import time
from collections.abc import Iterator
from typing import get_args

from app.web.plots.route import Kind
from benchmarks import datasets
from benchmarks.harness import duration, parser, print_table
from benchmarks.load import running, train, write_csv
from tests.servers import Server

_MODELS: list[tuple[str, int, dict[str, float]]] = [
    ("adaboost", 2, {}),
    ("gradient_boosting", 2, {}),
    ("adaboost", 0, {"learning_rate": 0.1}),
]
_FOR_CLASSES = ("plots/margins", "plots/confusion", "plots/roc")


def _get(server: Server, path: str) -> float:
    started = time.perf_counter()
    server.api.get(path).raise_for_status()
    return time.perf_counter() - started


def _two_calls(server: Server, path: str, restart: bool) -> list[str]:
    """After a restart, the first call also loads the model, and any library that it needs."""
    if restart:
        server.stop()
        server.start()
    return [duration(_get(server, path)) for _ in range(2)]


def measurements(quick: bool) -> Iterator[list[str]]:
    n_rows, n_rounds = (20_000, 200) if quick else (100_000, 1000)
    slowest = [f"rounds/{n_rounds}", "plots/boundary"]
    others = [f"plots/{kind}" for kind in get_args(Kind) if kind != "boundary"]
    with running() as server:
        for algorithm, n_classes, params in _MODELS:
            table, _ = datasets.generated(n_rows, 28, n_classes)
            asked = {"algorithm": algorithm, "params": {"n_estimators": n_rounds, **params}}
            train(server, write_csv(table, server), table, name="m", **asked)
            for route in [*slowest, "rounds", "diagnostics", *others]:
                if n_classes or route not in _FOR_CLASSES:
                    seconds = _two_calls(server, f"/models/m/{route}", route in slowest)
                    yield [
                        algorithm,
                        table.name,
                        f"`/{route}`{' *' * (route in slowest)}",
                        *seconds,
                    ]


if __name__ == "__main__":
    print_table(
        "Looking into a boosted model (* first in a new server process)",
        ["Algorithm", "Table", "Route", "First call", "Second call"],
        measurements(parser(__doc__).parse_args().quick),
    )
