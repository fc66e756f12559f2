"""Default models beside the peers' defaults on unseen rows: log loss, RMSE and accuracy."""

import statistics
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks import datasets, sides
from benchmarks.datasets import Table
from benchmarks.harness import parser, print_table
from benchmarks.sides import Side

Make = Callable[[Table], Side]

TABLES = [
    *("adult", "ames", "bank_full", "bike_hourly", "breast_cancer", "california_housing"),
    *("diabetes", "glass", "ionosphere", "letter", "skin", "sonar", "telco_churn", "vowel"),
    "wine_quality_red",
]
_LEAST_TEST_ROWS = 2000  # small tables are split again and again to reach this


def _loss(model: Any, side: Side, test: Table) -> float:
    said = side.outputs(model, test)
    if not test.n_classes:
        return test.quality(said)
    return -float(np.log(said[np.arange(len(test.y)), test.y].clip(1e-15)).mean())


def _mean_scores(make: Make, table: Table) -> tuple[float, float]:
    """The mean loss and the mean quality over the splits."""
    results = []
    for seed in range(min(8, -(-4 * _LEAST_TEST_ROWS // len(table.y)))):
        train, test = table.split(seed=seed)
        side = make(train)
        model = side.fit(side.view(train), train)
        results.append((_loss(model, side, test), test.quality(model.predict(side.view(test)))))
    loss, quality = np.mean(results, axis=0)
    return loss, quality


def _error(table: Table, quality: float) -> float:
    return 100 - quality if table.n_classes else quality


def compare(title: str, tables: list[Table], ours: Make, peer: Make) -> None:
    losses, errors = [], []

    def rows() -> Iterator[list[str]]:
        for table in tables:
            loss, quality = _mean_scores(ours, table)
            peer_loss, peer_quality = _mean_scores(peer, table)
            losses.append(loss / peer_loss)
            errors.append(_error(table, quality) / _error(table, peer_quality))
            shown = [f"{loss:.5g}", f"{peer_loss:.5g}", f"{losses[-1]:.3f}"]
            yield [table.name, *shown, table.show(quality), table.show(peer_quality)]

    print_table(title, ["Table", "Our loss", "Peer's", "Ratio", "Our quality", "Peer's"], rows())
    # Medians, so that a table on which one side breaks down decides nothing.
    for name, ratios in (("Loss", losses), ("Error rate or RMSE", errors)):
        spread = f"from {min(ratios):.3f} to {max(ratios):.3f}"
        print(f"\n{name}: median ratio {statistics.median(ratios):.3f}, {spread}.")


def main() -> None:
    options = parser(__doc__).parse_args()
    tables = list(datasets.real(options.tables, ["sonar", "ames"] if options.quick else TABLES))
    tables = tables or [datasets.generated(4000, 16, k, mixed=True)[0] for k in (0, 2, 5)]
    compare(
        "Gradient boosting against LightGBM",
        tables,
        lambda table: sides.ours("GradientBoosting", table),
        sides.lightgbm_boosting,
    )
    compare(
        "AdaBoost against scikit-learn's, both with 50 rounds of its depth",
        tables,
        lambda table: sides.ours("AdaBoost", table, n_estimators=50, max_depth=_depth(table)),
        lambda table: sides.scikit_learn_adaboost(table, 50, _depth(table)),
    )
    compare(
        "Forest against scikit-learn's",
        tables,
        lambda table: sides.ours("RandomForest", table),
        sides.scikit_learn_forest,
    )


def _depth(table: Table) -> int:
    return 1 if table.n_classes else 3


if __name__ == "__main__":
    main()
