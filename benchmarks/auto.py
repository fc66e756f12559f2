"""`auto` beside the best default of LightGBM, CatBoost and scikit-learn's forest on each table.

The best peer is chosen on the test rows, which favours the peers. Loss is log loss or RMSE.
"""

import statistics
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import datasets, harness, sides
from benchmarks.datasets import Table
from ensembles.arrays import Floats
from ensembles.data import Data
from ensembles.evaluation.metrics import Scored, loss
from ensembles.evaluation.training import train, warm_up
from ensembles.run import Run


def catboost(table: Table) -> sides.Side:
    from catboost import CatBoostClassifier, CatBoostRegressor

    marked = np.flatnonzero(table.categorical).tolist()
    make = CatBoostClassifier if table.n_classes else CatBoostRegressor

    def fit(rows: Any, own: Table) -> Any:
        model = make(thread_count=sides.N_THREADS, verbose=False, allow_writing_files=False)
        return model.fit(rows, own.y, cat_features=marked)

    def view(own: Table) -> Any:
        frame = pd.DataFrame(own.X).fillna(dict.fromkeys(marked, -1))
        return frame.astype(dict.fromkeys(marked, int))

    return sides.Side(fit, view)


def peer_losses(own: Table, test: Table) -> dict[str, float]:
    n_columns = sides.candidates(own) if own.n_classes else own.X.shape[1]
    peers = {
        "LightGBM": sides.lightgbm_boosting(own),
        "CatBoost": catboost(own),
        "scikit-learn": sides.scikit_learn_forest(own, n_columns),
    }
    return {
        name: loss_on(test, side.outputs(side.fit(side.view(own), own), test))
        for name, side in peers.items()
    }


def loss_on(test: Table, predictions: Floats) -> float:
    return loss(Scored(test.y, predictions, np.ones(len(test.y))))


def compare(
    splits: Iterable[tuple[Table, Table]], budget: float, ratios: list[float]
) -> Iterator[list[str]]:
    for own, test in splits:
        data = Data.of(own.X, own.y, own.n_classes, own.categorical)
        started = time.perf_counter()
        trained = train("auto", {"time_budget": budget}, data, run=Run(sides.N_THREADS))
        seconds = time.perf_counter() - started
        ours, peers = loss_on(test, trained.model.predict(test.X)), peer_losses(own, test)
        best = min(peers, key=peers.__getitem__)
        ratios.append(ours / peers[best])
        estimate = trained.metrics["log_loss" if own.n_classes else "rmse"]
        losses = (f"{value:.4g}" for value in (estimate, ours, peers[best]))
        yield [own.name, harness.duration(seconds), *losses, best, f"{ratios[-1]:.3f}"]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--budget", type=float, help="seconds a table; 30, or 3 with --quick")
    options = parser.parse_args()
    names = ["glass", "diabetes", "wine_quality_red"] if options.quick else None
    splits = [table.split() for table in datasets.real(options.tables, names)]
    splits = splits or [datasets.generated(2000, 12, n_classes) for n_classes in (2, 0)]
    budget = options.budget or (3 if options.quick else 30)
    warm_up()
    ratios: list[float] = []
    harness.print_table(
        f"auto within {budget:g} s: test loss, lower is better",
        ["Table", "Time", "Our estimate", sides.OURS, "Best peer", "Which", "Ratio"],
        compare(splits, budget, ratios),
    )
    print(f"\nGeometric mean ratio {statistics.geometric_mean(ratios):.3f}; under 1 is a win.")


if __name__ == "__main__":
    main()
