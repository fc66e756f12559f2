"""Our test errors beside those of Breiman's "Random Forests" (2001), Table 2. Needs --tables.

The paper's figures are as reported second-hand. Each error is the mean over random 90/10 splits,
but for letter, whose last 5,000 rows are the test. As in the paper, a forest is grown with two
values of `max_features`, and the one with the lower out-of-bag error is tested.
"""

import statistics
from collections.abc import Callable, Iterator
from typing import Any

import ensembles
from benchmarks import harness
from benchmarks.datasets import Table, real

TABLES = ["glass", "breast_cancer", "diabetes", "sonar", "vowel", "ionosphere", "letter"]


def forest(table: Table, seed: int, splitter: str, choices: list[Any]) -> Any:
    grown = (
        ensembles.RandomForestClassifier(
            splitter=splitter, max_features=choice, voting="hard", random_state=seed
        ).fit(table.X, table.y)
        for choice in choices
    )
    return max(grown, key=lambda one: one.oob_score_)


def adaboost(table: Table, seed: int) -> Any:
    boost = ensembles.AdaBoostClassifier(
        n_estimators=50, max_depth=None, sampling="resample", random_state=seed
    )
    return boost.fit(table.X, table.y)


Fit = Callable[[Table, int], Any]

# Each method, and the paper's error in percent on each table for which we have it.
METHODS: dict[str, tuple[Fit, dict[str, float]]] = {
    "Forest-RI": (
        lambda table, seed: forest(table, seed, "inputs", [1, "log2+1"]),
        dict(zip(TABLES, [20.6, 2.9, 24.2, 15.9, 3.4, 7.1, 3.5], strict=True)),
    ),
    "AdaBoost": (adaboost, dict(zip(TABLES, [22.0, 3.2, 26.6, 15.6, 4.1, 6.4, 3.4], strict=True))),
    "Forest-RC": (
        lambda table, seed: forest(table, seed, "combinations", [2, 8]),
        {"breast_cancer": 3.1, "sonar": 13.6},
    ),
}


def error(fit: Fit, table: Table, n_splits: int) -> float:
    splits = [table.split(0.1, seed) for seed in range(n_splits)]
    if table.name == "letter":
        splits = [(table.take(slice(15_000)), table.take(slice(15_000, None)))]
    return 100 - statistics.mean(
        test.quality(fit(train, seed).predict(test.X)) for seed, (train, test) in enumerate(splits)
    )


def rows(tables: list[Table], n_splits: int) -> Iterator[list[str]]:
    differences = []
    for name, (fit, paper) in METHODS.items():
        ours = {one.name: error(fit, one, n_splits) for one in tables if one.name in paper}
        if not ours:
            continue
        differences += [ours[key] - paper[key] for key in ours]
        for side, errors in (("Stumpery", ours), ("paper", {key: paper[key] for key in ours})):
            cells = [f"{errors[one.name]:.1f}" if one.name in errors else "" for one in tables]
            yield [f"{name}, {side}", *cells, f"{statistics.mean(errors.values()):.2f}"]
    yield [
        "All, ours less the paper's",
        *[""] * len(tables),
        f"{statistics.mean(differences):+.2f}",
    ]


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    tables = list(real(options.tables, TABLES[:4] if options.quick else TABLES))
    if not tables:
        print("\nBreiman's table is skipped: give --tables a folder that holds his tables.")
        return
    n_splits = 10 if options.quick else 100
    header = ["Method", *(table.name for table in tables), "mean"]
    title = f"Test error in %, over {n_splits} splits, beside Breiman's"
    harness.print_table(title, header, rows(tables, n_splits))


if __name__ == "__main__":
    main()
