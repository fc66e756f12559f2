"""Fitting through the library against the fastest peer, binning included."""

from benchmarks import sides
from benchmarks.datasets import Table
from benchmarks.harness import parser
from benchmarks.races import Entrants, Shape, race, splits
from benchmarks.sides import OURS, Side

HEADLINE: Shape = (100_000, 28, 2, False)
SHAPES: list[Shape] = [
    (1000, 4, 2, False),
    (10_000, 16, 2, True),
    (5000, 1000, 2, False),
    HEADLINE,
    (1_000_000, 8, 2, False),
]
REAL = [
    *("adult", "adult one-hot", "ames", "bank_churn one-hot", "bank_full", "bike_hourly"),
    *("california_housing", "caravan", "crash_injury one-hot", "letter", "motor_cost one-hot"),
    *("shuttle", "skin", "telco_churn one-hot"),
]
# No speed was tuned on these.
ASIDE: list[Shape] = [(50_000, 6, 2, True), (200_000, 45, 2, False)]
REAL_ASIDE = [
    *("cpu_act", "doctor_visits one-hot", "flight_delays", "flight_delays one-hot"),
    *("lending_club", "motor_claims one-hot", "online_shoppers", "online_shoppers one-hot"),
    "wine_quality_red",
]

_MOST_SLOW_CELLS = 1_000_000  # on larger tables these jobs take the peers many minutes


def stumps(table: Table) -> dict[str, Side]:
    return {OURS: sides.ours("AdaBoost", table), **sides.stump_peers(table)}


def adaboost(table: Table) -> dict[str, Side]:
    peer = sides.scikit_learn_adaboost(table, 200)
    return {OURS: sides.ours("AdaBoost", table), "scikit-learn": peer}


def forest(table: Table) -> dict[str, Side]:
    return {OURS: sides.ours("RandomForest", table), **_forests(table, sides.candidates(table))}


def bagging(table: Table) -> dict[str, Side]:
    return {OURS: sides.ours("Bagging", table), **_forests(table, table.X.shape[1])}


def _forests(table: Table, n_columns: int) -> dict[str, Side]:
    peers = {"scikit-learn-intelex": sides.intelex_forest(table, n_columns)}
    if table.X.size <= _MOST_SLOW_CELLS:
        peers["YDF"] = sides.ydf_forest(table, n_columns)
    return peers


def boosting(table: Table) -> dict[str, Side]:
    return {OURS: sides.ours("GradientBoosting", table), **sides.boosting_peers(table)}


def combinations(table: Table) -> dict[str, Side]:
    peer = sides.ydf_forest(table, sides.candidates(table), oblique=True)
    return {OURS: sides.ours("RandomForest", table, splitter="combinations"), "YDF": peer}


JOBS = {
    "stumps": "AdaBoost, 200 stumps, against boosted stumps",
    "adaboost": "AdaBoost, 200 stumps, against scikit-learn's",
    "forest": "Random forest, 100 full trees",
    "bagging": "Bagging, 100 full trees",
    "boosting": "Gradient boosting, 100 rounds of 31 leaves",
    "combinations": "Forest-RC, 100 full trees",
}


def _suits(entrants: Entrants, table: Table) -> bool:
    """Stumps are for two classes."""
    if entrants in (stumps, adaboost) and table.n_classes != 2:
        return False
    return entrants not in (adaboost, bagging, combinations) or table.X.size <= _MOST_SLOW_CELLS


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--aside", action="store_true", help="the tables kept out of tuning")
    options.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    asked = options.parse_args()
    shapes, names = (ASIDE, REAL_ASIDE) if asked.aside else (SHAPES, REAL)
    if asked.quick:
        shapes, names = [SHAPES[1], HEADLINE], []
    for entrants in (stumps, adaboost, forest, bagging, boosting, combinations):
        if entrants.__name__ in asked.jobs:
            tables = splits(shapes, asked.tables, names)
            suited = (split for split in tables if _suits(entrants, split[0]))
            race(f"Fit: {JOBS[entrants.__name__]}", suited, entrants)


if __name__ == "__main__":
    main()
