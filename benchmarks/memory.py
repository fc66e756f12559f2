"""The memory that a fit adds at its peak, and the size of a stored forest. Linux only."""

import multiprocessing
import pickle
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import datasets, fitting, sides
from benchmarks.harness import parser, print_table
from benchmarks.races import Entrants, Shape
from benchmarks.sides import OURS
from ensembles.model import file

_LONG: list[Shape] = [(500_000, 28, 2, False), (1_000_000, 8, 2, False)]
_JOBS = [
    (fitting.stumps, "XGBoost"),
    (fitting.boosting, "LightGBM"),
    (fitting.forest, "scikit-learn-intelex"),
]


def _megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def _added_by_fit(entrants: Entrants, name: str, shape: Shape) -> float:
    train, _ = datasets.generated(*shape[:3])
    side, small = entrants(train)[name], train.take(slice(500))
    side.fit(side.view(small), small)
    rows, before = side.view(train), _megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    side.fit(rows, train)
    return _megabytes("VmHWM") - before


def _peaks(shapes: list[Shape]) -> Iterator[list[str]]:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
        for shape in shapes:
            for entrants, peer in _JOBS:
                ours, theirs = (
                    fresh.submit(_added_by_fit, entrants, name, shape).result()
                    for name in (OURS, peer)
                )
                table = f"{shape[0]:,} x {shape[1]}"
                yield [entrants.__name__, table, f"{ours:.0f} MB", f"{peer} {theirs:.0f} MB"]


def _file_sizes(shape: Shape) -> list[str]:
    train, _ = datasets.generated(*shape[:3])
    ours = len(file.dumps(sides.ours("RandomForest", train).fit(train.X, train).model_))
    peer = sides.scikit_learn_forest(train, sides.candidates(train))
    theirs = len(pickle.dumps(peer.fit(train.X, train)))
    return [train.name, f"{ours / 1e6:.1f} MB", f"{theirs / 1e6:.1f} MB", f"{ours / theirs:.2f}"]


def main() -> None:
    quick = parser(__doc__).parse_args().quick
    shapes = [(20_000, 28, 2, False)] if quick else [fitting.HEADLINE, *_LONG]
    print_table("Peak memory added by a fit", ["Job", "Table", OURS, "Peer"], _peaks(shapes))
    header = ["Table", "Our file", "scikit-learn's pickle", "Share"]
    print_table("A stored forest", header, [_file_sizes(shapes[0])])


if __name__ == "__main__":
    main()
