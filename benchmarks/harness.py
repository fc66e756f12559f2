"""Options, timing and printing for every benchmark."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_PAUSE_SECONDS = 0.05  # a peer's idle threads spin for a while, and would slow the next side


def parser(description: str | None) -> argparse.ArgumentParser:
    """The options that all benchmarks take. Add more before parsing."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--quick", action="store_true", help="only a few cases")
    options.add_argument("--tables", type=Path, help="a folder of real tables; see datasets.py")
    return options


class Timed(NamedTuple):
    seconds: float
    result: Any


def timed(
    work: Callable[[], Any], repeats: int = 5, budget: float = 3.0, clock: str = "perf_counter"
) -> Timed:
    """The median time of up to `repeats` warm calls.

    Calls stop once they have taken `budget` seconds. A first call of over a second counts, since
    warming up is then a small part of it; warm a side on a small input if it compiles.
    """
    time.sleep(_PAUSE_SECONDS)
    now = getattr(time, clock)
    seconds: list[float] = []
    while len(seconds) <= repeats and (sum(seconds) < budget or not seconds):
        start = now()
        result = work()
        seconds.append(now() - start)
    return Timed(statistics.median(seconds if seconds[0] > 1 else seconds[1:] or seconds), result)


def fastest(sides: Mapping[str, Timed]) -> str:
    return min(sides, key=lambda name: sides[name].seconds)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def times(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.1f}x"


def summary(ratios: Sequence[float]) -> str:
    return f"Geometric mean {times(statistics.geometric_mean(ratios))}, least {times(min(ratios))}."


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
