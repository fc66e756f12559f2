"""Fitting output codes and stacks, against scikit-learn's over its own equivalent members.

Codes have as many columns on both sides, each learned by AdaBoost with our default rounds and
depth. Stacks hold a forest, histogram gradient boosting and a linear model, on five folds.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OutputCodeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import ensembles
from benchmarks import harness
from benchmarks.datasets import Table, generated, real
from benchmarks.sides import N_THREADS, candidates

HEADER = ["Table", "Stumpery", "scikit-learn", "Ratio", "Our quality", "Its quality"]
CODE_TABLES = ["glass", "vowel", "wine_quality_red", "letter"]
STACK_TABLES = ["diabetes", "vowel", "telco_churn", "adult", "california_housing"]

Peer = Callable[[Table, Any], Any]


def peer_codes(table: Table, ours: Any) -> Any:
    learner = ours.method_.estimator
    tree = DecisionTreeClassifier(max_depth=learner.max_depth)
    boost = ensemble.AdaBoostClassifier(tree, n_estimators=learner.n_estimators, random_state=0)
    size = (ours.n_estimators_ + 0.5) / table.n_classes
    codes = OutputCodeClassifier(boost, code_size=size, random_state=0, n_jobs=N_THREADS)
    return make_pipeline(SimpleImputer(strategy="median"), codes)


def peer_stack(table: Table, ours: Any) -> Any:
    kind = "Classifier" if table.n_classes else "Regressor"
    linear = LogisticRegression(max_iter=500) if table.n_classes else Ridge()
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), np.flatnonzero(table.categorical)),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    )
    forest = getattr(ensemble, f"RandomForest{kind}")
    boosting = getattr(ensemble, f"HistGradientBoosting{kind}")
    members = [
        ("forest", forest(max_features=candidates(table), random_state=0)),
        ("boosting", boosting(early_stopping=False, categorical_features=table.categorical)),
        ("linear", make_pipeline(columns, linear)),
    ]
    return getattr(ensemble, f"Stacking{kind}")(members, linear, n_jobs=N_THREADS)


def race(name: str, peer: Peer, train: Table, test: Table) -> tuple[float, list[str]]:
    """The peer's time over ours, and the row of the table."""
    cls = getattr(ensembles, name + ("Classifier" if train.n_classes else "Regressor"))
    marked = train.categorical if train.categorical.any() else None
    ours = harness.timed(lambda: cls(categorical_features=marked).fit(train.X, train.y))
    estimator = peer(train, ours.result)
    theirs = harness.timed(lambda: clone(estimator).fit(train.X, train.y))
    ratio = theirs.seconds / ours.seconds
    seconds = [harness.duration(side.seconds) for side in (ours, theirs)]
    qualities = [test.show(test.quality(side.result.predict(test.X))) for side in (ours, theirs)]
    return ratio, [train.name, *seconds, harness.times(ratio), *qualities]


def compare(title: str, name: str, peer: Peer, tables: Iterable[tuple[Table, Table]]) -> None:
    ratios = []

    def rows() -> Iterator[list[str]]:
        for train, test in tables:
            ratio, row = race(name, peer, train, test)
            ratios.append(ratio)
            yield row

    harness.print_table(title, HEADER, rows())
    print(f"\n{harness.summary(ratios)}")


def warm_up() -> None:
    """Load our kernels, and start the peer's worker processes."""
    for n_classes in (0, 3):
        train, _ = generated(200, 4, n_classes, mixed=True)
        cls = ensembles.StackingClassifier if n_classes else ensembles.StackingRegressor
        peer_stack(train, cls().fit(train.X, train.y)).fit(train.X, train.y)


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    code_tables = [generated(1_000, 10, 4)]
    stack_tables = [generated(1_000, 10, 2), generated(1_000, 10, 0, mixed=True)]
    if not options.quick:
        code_tables += [generated(10_000, 28, 5), generated(5_000, 16, 26, mixed=True)]
        code_tables += [table.split() for table in real(options.tables, CODE_TABLES)]
        stack_tables += [generated(20_000, 28, 2), generated(10_000, 16, 0, mixed=True)]
        stack_tables += [generated(5_000, 16, 26)]
        stack_tables += [table.split() for table in real(options.tables, STACK_TABLES)]
    warm_up()
    compare("Fit output codes", "OutputCode", peer_codes, code_tables)
    compare("Fit a stack", "Stacking", peer_stack, stack_tables)


if __name__ == "__main__":
    main()
