"""The configurations that `auto` tries, the most promising first, since time may run out.

They differ widely on purpose: a blend gains most from members that err in different ways.
"""

from typing import Any, NamedTuple

from ensembles.data import Data

MOST_LINEAR_CELLS = 5_000_000  # its solver cannot be stopped when time is up


class Candidate(NamedTuple):
    algorithm: str
    params: dict[str, Any]


def candidates(data: Data) -> list[Candidate]:
    """The first is quick, and is trained whatever the budget."""
    has_numbers = (~data.categorical).sum() > 1
    suits_linear = data.n_rows * data.n_features * max(data.n_classes, 1) <= MOST_LINEAR_CELLS
    entropy = {"criterion": "entropy"} if data.n_classes else {}
    listed = [
        Candidate("gradient_boosting", {"n_estimators": 25, "learning_rate": 0.25}),
        _boosting(0.1, max_leaf_nodes=24, max_features=0.4),
        _forest(splitter="extra", max_features=0.5),
        suits_linear and Candidate("linear", {}),
        _boosting(0.08, max_leaf_nodes=6, max_features=0.3, subsample=0.8, min_samples_leaf=5),
        has_numbers and _forest(splitter="combinations"),
        _boosting(0.04, max_leaf_nodes=96, max_features=0.3, subsample=0.8, min_samples_leaf=5),
        _forest(**entropy),
        _boosting(0.03, max_leaf_nodes=16, max_features=0.15, subsample=0.6, min_samples_leaf=2),
        _boosting(0.1, max_leaf_nodes=2, subsample=0.6, min_samples_leaf=3),
        Candidate("adaboost", {"max_depth": 12 if data.n_classes > 2 else 5}),
        _forest(splitter="extra", max_features=0.8, min_samples_leaf=4),
        _boosting(0.03, max_leaf_nodes=40, max_features=0.6, subsample=0.7, l2_regularization=10),
        suits_linear and Candidate("linear", {"C": 0.05} if data.n_classes else {"alpha": 100}),
        _forest(max_features=0.5, min_samples_leaf=5),
    ]
    return [candidate for candidate in listed if candidate]


def _boosting(learning_rate: float, **params: Any) -> Candidate:
    patience = round(2.5 / learning_rate)
    stopping = {"n_iter_no_change": patience, "validation_fraction": 0.12}
    return Candidate("gradient_boosting", {"learning_rate": learning_rate, **params, **stopping})


def _forest(**params: Any) -> Candidate:
    return Candidate("random_forest", {"n_estimators": 200, **params})
