"""Scoring 20,000 rows through the library against the fastest peer.

lleaves and TL2cgen need `--peers-python`; see `compiled_peers`.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import compiled_peers, sides
from benchmarks.datasets import Table
from benchmarks.harness import Timed, parser, timed
from benchmarks.races import Shape, race, splits
from benchmarks.sides import OURS, Side

N_ROWS = 20_000
SHAPES: list[Shape] = [(10_000, 16, 0, True), (20_000, 28, 2, False)]
REAL = ["adult", "bank_churn one-hot", "california_housing", "crash_injury one-hot", "letter"]
# No speed was tuned on these.
ASIDE: list[Shape] = [(5000, 300, 2, False)]
REAL_ASIDE = [
    *("cpu_act", "doctor_visits one-hot", "flight_delays one-hot", "lending_club"),
    *("online_shoppers one-hot", "wine_quality_red"),
]


def _repeated(test: Table) -> Table:
    return test.take(np.arange(N_ROWS) % len(test.y))


def time_scoring(side: Side, train: Table, test: Table) -> Timed:
    model, test = side.fit(side.view(train), train), _repeated(test)
    rows = side.view(test)
    seconds, predictions = timed(lambda: side.predict(model, rows), repeats=9)
    return Timed(seconds, test.quality(predictions))


def time_compiled(asked: Any, train: Table, test: Table) -> dict[str, Timed]:
    """LightGBM's model, compiled."""
    test = _repeated(test)
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.txt")
        sides.lightgbm_boosting(train).fit(train.X, train).booster_.save_model(path)
        results = compiled_peers.run(path, test.X.astype(np.float64), asked, sides.N_THREADS)

    def quality(outputs: Any) -> float:
        if test.n_classes > 2:
            return test.quality(np.unique(train.y)[outputs.argmax(axis=1)])
        return test.quality(outputs > 0.5 if test.n_classes else outputs)

    return {peer: Timed(one[0], quality(one[2])) for peer, one in results.items() if one}


def forests(table: Table) -> dict[str, Side]:
    n_columns = sides.candidates(table)
    return {
        OURS: sides.ours("RandomForest", table),
        "scikit-learn-intelex": sides.intelex_forest(table, n_columns),
        "ONNX Runtime": sides.in_onnx_runtime(sides.scikit_learn_forest(table, n_columns)),
        "YDF": sides.ydf_forest(table, n_columns),
    }


def boosted(table: Table) -> dict[str, Side]:
    return {
        OURS: sides.ours("GradientBoosting", table),
        "XGBoost": sides.boosting_peers(table)["XGBoost"],
        "ONNX Runtime": sides.in_onnx_runtime(sides.lightgbm_boosting(table)),
        "YDF": sides.ydf_boosting(table),
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--aside", action="store_true", help="the tables kept out of tuning")
    compiled_peers.add_options(options)
    asked = options.parse_args()
    shapes, names = (ASIDE, REAL_ASIDE) if asked.aside else (SHAPES, REAL)
    if asked.quick:
        shapes, names = shapes[-1:], []
    tables, title = list(splits(shapes, asked.tables, names)), f"Score {N_ROWS:,} rows"
    race(f"{title}: a forest of 100 trees", tables, forests, time_scoring)
    compilers = partial(time_compiled, asked)
    race(f"{title}: 100 boosted trees", tables, boosted, time_scoring, compilers)
    if not asked.peers_python:
        print("lleaves and TL2cgen were not run; give --peers-python.")


if __name__ == "__main__":
    main()
