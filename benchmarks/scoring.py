"""Scoring 20,000 rows through the library against the fastest peer."""

import numpy as np

from benchmarks import sides
from benchmarks.datasets import Table
from benchmarks.harness import Timed, parser, timed
from benchmarks.races import Shape, race, splits
from benchmarks.sides import OURS, Side

N_ROWS = 20_000
SHAPES: list[Shape] = [(1000, 4, 2, False), (10_000, 16, 0, True), (20_000, 28, 2, False)]
REAL = ["adult", "letter", "california_housing"]
# Nothing was tuned on these.
ASIDE: list[Shape] = [(3000, 60, 5, True), (5000, 300, 2, False)]
REAL_ASIDE = ["bank_full", "bike_hourly", "shuttle"]


def time_scoring(side: Side, train: Table, test: Table) -> Timed:
    model = side.fit(side.view(train), train)
    test = test.take(np.arange(N_ROWS) % len(test.y))
    rows = side.view(test)
    seconds, predictions = timed(lambda: side.predict(model, rows), repeats=9)
    return Timed(seconds, test.quality(predictions))


def forests(table: Table) -> dict[str, Side]:
    n_columns = sides.candidates(table)
    return {
        OURS: sides.ours("RandomForest", table),
        "scikit-learn-intelex": sides.intelex_forest(table, n_columns),
        "ONNX Runtime": sides.onnx_forest(table, n_columns),
        "YDF": sides.ydf_forest(table, n_columns),
    }


def boosted(table: Table) -> dict[str, Side]:
    return {
        OURS: sides.ours("GradientBoosting", table),
        "XGBoost": sides.boosting_peers(table)["XGBoost"],
        "YDF": sides.ydf_boosting(table),
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--aside", action="store_true", help="the tables kept out of tuning")
    asked = options.parse_args()
    shapes, names = (ASIDE, REAL_ASIDE) if asked.aside else (SHAPES, REAL)
    if asked.quick:
        shapes, names = shapes[-1:], []
    for title, entrants in (("a forest of 100 trees", forests), ("100 boosted trees", boosted)):
        tables = splits(shapes, asked.tables, names)
        race(f"Score {N_ROWS:,} rows: {title}", tables, entrants, time_scoring)


if __name__ == "__main__":
    main()
