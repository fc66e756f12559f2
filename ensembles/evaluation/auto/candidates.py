"""The configurations that `auto` tries, the most promising first, since time may run out.

They differ widely on purpose: a blend gains most from members that err in different ways.
"""

from typing import Any, NamedTuple

from ensembles.data import Data

MAX_LINEAR_CELLS = 5_000_000  # its solver cannot be stopped when time is up
SMALL_ROWS = 2000


class Candidate(NamedTuple):
    algorithm: str
    params: dict[str, Any]


def candidates(data: Data) -> list[Candidate]:
    """The first is quick, and is trained whatever the budget."""
    has_numbers = (~data.categorical).sum() > 1
    suits_linear = data.n_rows * data.n_features * max(data.n_classes, 1) <= MAX_LINEAR_CELLS

    def boosting(rate: float, leaves: int, columns: float, **params: Any) -> Candidate:
        # Separable classes never stop improving, and three or more take a tree each.
        rounds = round((25 if data.n_classes > 2 else 100) / rate)
        stopping = {"n_estimators": rounds, "n_iter_no_change": round(2.5 / rate)}
        shape = {"learning_rate": rate, "max_leaf_nodes": leaves, "max_features": columns}
        return Candidate("gradient_boosting", shape | stopping | params)

    def forest(splitter: str, **params: Any) -> Candidate:
        n_trees = 300 if data.n_classes and data.n_rows < SMALL_ROWS else 100
        return Candidate("random_forest", {"splitter": splitter, "n_estimators": n_trees, **params})

    listed = [
        Candidate(
            "gradient_boosting",
            {"n_estimators": 25, "learning_rate": 0.25, "early_stopping": False},
        ),
        boosting(0.1, 24, 0.4),
        forest("extra", max_features=0.5, bootstrap=False),
        boosting(0.08, 6, 0.3, subsample=0.8, min_samples_leaf=5),
        has_numbers and forest("combinations"),
        boosting(0.04, 40, 0.6, subsample=0.7, l2_regularization=10),
        suits_linear and Candidate("linear", {}),
        boosting(
            0.06, 64, 0.25, max_depth=6, subsample=0.8, min_samples_leaf=3, l2_regularization=3
        ),
        boosting(0.03, 16, 0.15, subsample=0.6, min_samples_leaf=2),
        has_numbers and forest("combinations", n_combined=2, max_features=0.7),
        boosting(0.1, 2, 1.0, subsample=0.6, min_samples_leaf=3),
        forest("inputs"),
        data.n_classes and Candidate("adaboost", {"max_depth": 12 if data.n_classes > 2 else 5}),
        boosting(0.04, 128, 0.4, subsample=0.8, min_samples_leaf=5),
        suits_linear and Candidate("linear", {"C": 0.05} if data.n_classes else {"alpha": 100}),
        forest("extra", max_features=0.8, min_samples_leaf=4),
    ]
    return [candidate for candidate in listed if isinstance(candidate, Candidate)]
