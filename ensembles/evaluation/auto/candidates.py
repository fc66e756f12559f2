"""The configurations that `auto` tries, the most promising of each kind first.

They differ widely on purpose: a blend gains most from members that err in different ways.
"""

from typing import Any, NamedTuple

import numpy as np

from ensembles.data import Data

MAX_LINEAR_VALUES = 5_000_000  # its solver cannot be stopped when time is up
MAX_NETWORK_COLUMNS = 1000
NETWORK_INPUTS = 400  # beyond them, embeddings get shorter
SMALL_ROWS = 2000
LARGE_ROWS = 20_000
_FOREST_SHARE = 0.4  # of the limit on the model's size
_BYTES_PER_LEAF = 40  # with its split, and beside its values


class Candidate(NamedTuple):
    algorithm: str
    params: dict[str, Any]


def portfolio(data: Data, max_bytes: float) -> list[Candidate]:
    has_numbers = (~data.categorical).sum() > 1 and data.exposure_column is None
    suits_linear = data.n_rows * data.n_features * max(data.n_classes, 1) <= MAX_LINEAR_VALUES

    def boosting(rate: float, leaves: int, columns: float, rows: int, **params: Any) -> Candidate:
        return _boosting(data, rate, leaves, columns, rows, **params)

    def forest(splitter: str, min_rows: int = 1, **params: Any) -> Candidate:
        n_trees = 300 if data.n_rows < SMALL_ROWS else 100
        n_leaves = _FOREST_SHARE * max_bytes / n_trees / (_BYTES_PER_LEAF + 8 * data.n_classes)
        # Most of a classifier's leaves are pure, and take fewer bytes than is assumed here.
        min_rows = max(min_rows, int(data.n_rows / n_leaves / (3 if data.n_classes else 1.2)))
        shape = {"splitter": splitter, "n_estimators": n_trees, "min_samples_leaf": min_rows}
        return Candidate("random_forest", shape | params)

    def network(width: int, smoothness: float, decay: float, **params: Any) -> Candidate | None:
        shape = {"width": width, "smoothness": smoothness, "weight_decay": decay}
        size = int(np.clip(NETWORK_INPUTS // data.n_features, 1, 4))
        shared = {"n_estimators": 1, "embedding_size": size, "learning_rate": 0.012}
        is_narrow = data.n_features <= MAX_NETWORK_COLUMNS
        return Candidate("mlp", shared | shape | params) if is_narrow else None

    listed = [
        network(128, 1.5, 0.15, n_layers=3, batch_size=512),
        network(64, 1, 0.6, learning_rate=0.01),
        network(96, 3, 0.15),
        network(128, 2, 0.25, dropout=0.25, learning_rate=0.008),
        network(128, 2, 0.5, learning_rate=0.008),
        boosting(0.05, 50, 0.4, 20 if data.n_classes else 3, subsample=0.75),
        boosting(0.05, 16, 0.5, 3, splitter="extra"),
        boosting(0.06, 5, 0.3, 5, subsample=0.7),
        has_numbers and boosting(0.06, 12, 0.7, 5, splitter="combinations", subsample=0.8),
        forest("extra", max_features=0.5, bootstrap=False),
        suits_linear and Candidate("linear", {}),
        has_numbers and forest("combinations"),
        boosting(0.05, 64, 0.6, 2, splitter="extra", l2_regularization=3),
        boosting(0.06, 4, 1.0, 3, splitter="extra", subsample=0.7),
        boosting(0.04, 128, 0.4, 5, subsample=0.7, l2_regularization=10),
        has_numbers and boosting(0.04, 48, 0.5, 3, splitter="combinations", subsample=0.6),
        boosting(0.03, 16, 0.15, 2, subsample=0.6),
        has_numbers and forest("combinations", n_combined=2, max_features=0.7),
        boosting(0.12, 2, 1.0, 3, subsample=0.6),
        suits_linear and Candidate("linear", {"C": 0.05} if data.n_classes else {"alpha": 100}),
        forest("inputs"),
        data.n_classes and Candidate("adaboost", {"max_depth": 12 if data.n_classes > 2 else 5}),
        forest("extra", 4, max_features=0.8),
    ]
    return [candidate for candidate in listed if isinstance(candidate, Candidate)]


def hastened(candidate: Candidate, factor: float) -> Candidate:
    """Boosting with a higher learning rate, and fewer rounds to match."""
    algorithm, params = candidate
    if algorithm != "gradient_boosting":
        return candidate
    rounds = {name: round(params[name] / factor) for name in ("n_estimators", "n_iter_no_change")}
    rate = round(params["learning_rate"] * factor, 4)
    return Candidate(algorithm, params | rounds | {"learning_rate": rate})


class Variations(NamedTuple):
    """Random settings near those that did well. Boosting gets a lower rate."""

    data: Data
    random: np.random.Generator

    def near(self, leader: Candidate) -> Candidate:
        return (self._network if leader.algorithm == "mlp" else self._boosting)(leader.params)

    def _network(self, params: dict[str, Any]) -> Candidate:
        width, smoothness, decay = np.exp(self.random.normal(size=3) * [0.35, 0.35, 0.8]).tolist()
        dropout = params["dropout"] and params["dropout"] + self.random.normal(0, 0.1)
        kept = ("n_estimators", "embedding_size", "learning_rate", "batch_size")
        varied = {
            "width": int(np.clip(16 * round(params["width"] * width / 16), 32, 256)),
            "n_layers": int(np.clip(params["n_layers"] + self.random.choice([-1, 0, 0, 1]), 1, 4)),
            "smoothness": round(min(params["smoothness"] * smoothness, 5), 2),
            "weight_decay": round(min(params["weight_decay"] * decay, 2), 3),
            "dropout": round(float(np.clip(dropout, 0, 0.6)), 2),
        }
        return Candidate("mlp", {name: params[name] for name in kept} | varied)

    def _boosting(self, params: dict[str, Any]) -> Candidate:
        leaves, columns, rows, l2, rate = np.exp(
            self.random.normal(size=5) * [0.5, 0.4, 0.8, 1, 0.2]
        )
        return _boosting(
            self.data,
            round(0.03 * rate, 3),
            int(np.clip(round(params["max_leaf_nodes"] * leaves), 2, 256)),
            round(float(np.clip((params["max_features"] or 1) * columns, 0.1, 1)), 2),
            int(np.clip(round(params["min_samples_leaf"] * rows), 1, self.data.n_rows // 20 + 1)),
            splitter=params["splitter"],
            subsample=float(self.random.choice([0.5, 0.7, 0.85, 1.0])),
            l2_regularization=round(float(params["l2_regularization"] * l2), 2),
        )


def _boosting(
    data: Data, rate: float, leaves: int, columns: float, rows: int, **params: Any
) -> Candidate:
    is_costly = data.n_classes > 2 or data.n_rows > LARGE_ROWS
    rate = float(rate) * (1.5 if is_costly else 1)
    shape = {
        "learning_rate": round(rate, 4),
        "max_leaf_nodes": leaves,
        "max_features": columns,
        "min_samples_leaf": rows,
        "l2_regularization": 1.0,
        # Separable classes never stop improving, and three or more take a tree each.
        "n_estimators": round((60 if data.n_classes > 2 else 150) / rate),
        "n_iter_no_change": round(3.5 / rate),
    }
    return Candidate("gradient_boosting", shape | params)
