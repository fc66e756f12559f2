"""Exact SHAP values of 100 rounds of 31 leaves, beside LightGBM's and XGBoost's for their own."""

from collections.abc import Iterable, Iterator

import numpy as np

from benchmarks import datasets, harness, sides
from benchmarks.datasets import Table
from ensembles.data import Data
from ensembles.evaluation.training import train
from ensembles.explaining.explain import explain
from ensembles.run import Run

EXPLAINED_ROWS = 2000
SHAPES = [(20_000, 28, 2), (5000, 16, 10), (20_000, 200, 0), (1000, 4, 2)]


def time_ours(own: Table, test: Table, n_rows: int) -> harness.Timed:
    """The time, and the model's test quality."""
    data = Data.of(own.X, own.y, own.n_classes, own.categorical)
    model = train("gradient_boosting", {}, data, 0, Run(sides.N_THREADS)).model
    seconds, found = harness.timed(
        lambda: explain(model, test.X[:n_rows], n_threads=sides.N_THREADS)
    )
    np.testing.assert_allclose(
        found.base_values + found.contributions.sum(axis=2), found.scores, atol=1e-9
    )
    said = model.predict(test.X)
    return harness.Timed(seconds, test.quality(said.argmax(axis=1) if own.n_classes else said))


def time_peer(name: str, own: Table, test: Table, n_rows: int) -> harness.Timed:
    import xgboost

    side = sides.boosting_peers(own)[name]
    model, rows = side.fit(side.view(own), own), side.view(test)
    if name == "LightGBM":
        timed = harness.timed(lambda: model.predict(rows[:n_rows], pred_contrib=True))
    else:
        booster = model.get_booster()
        matrix = xgboost.DMatrix(
            rows[:n_rows], feature_types=booster.feature_types, enable_categorical=True
        )
        timed = harness.timed(lambda: booster.predict(matrix, pred_contribs=True))
    return harness.Timed(timed.seconds, test.quality(side.predict(model, rows)))


def compare(
    splits: Iterable[tuple[Table, Table]], n_rows: int, ratios: list[float]
) -> Iterator[list[str]]:
    for own, test in splits:
        ours = time_ours(own, test, n_rows)
        peers = {name: time_peer(name, own, test, n_rows) for name in ("LightGBM", "XGBoost")}
        best = harness.fastest(peers)
        ratios.append(peers[best].seconds / ours.seconds)
        yield [
            own.name,
            harness.duration(ours.seconds),
            f"{best} {harness.duration(peers[best].seconds)}",
            harness.times(ratios[-1]),
            own.show(ours.result),
            own.show(peers[best].result),
        ]


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    splits = [datasets.generated(*shape) for shape in SHAPES[: 1 if options.quick else None]]
    splits.append(datasets.generated(5000, 16, 2, mixed=True))
    names = ["telco_churn"] if options.quick else ["adult", "ames", "california_housing", "vowel"]
    splits += [table.split() for table in datasets.real(options.tables, names)]
    n_rows = EXPLAINED_ROWS // (4 if options.quick else 1)
    ratios: list[float] = []
    harness.print_table(
        f"SHAP values of up to {n_rows:,} rows",
        ["Table", sides.OURS, "Faster peer", "Ratio", "Our quality", "Peer's quality"],
        compare(splits, n_rows, ratios),
    )
    print(f"\n{harness.summary(ratios)}")


if __name__ == "__main__":
    main()
