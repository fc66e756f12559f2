"""Print a digest of each of some models, which must be the same on every CPU and with plain numba.

The table is made without transcendental functions, whose last bit differs between CPUs.
"""

import hashlib

import numpy as np

from ensembles.data import Data
from ensembles.methods import ALGORITHMS
from tests.engine.tables import train

CASES = [
    ("random_forest", 0, {}),
    ("random_forest", 2, {}),
    ("random_forest", 5, {}),
    ("random_forest", 5, {"splitter": "extra"}),
    ("gradient_boosting", 0, {"subsample": 0.8}),
]

if __name__ == "__main__":
    random = np.random.default_rng(0)
    X = random.integers([9, 400, 3000, 50, 7, 2], size=(8000, 6)).astype(float)
    y = X[:, 0] % 4 + X[:, 1] % 3 + X[:, 2] // 500 + random.integers(4, size=len(X))
    X[random.random(X.shape) < 0.1] = np.nan
    for algorithm, n_classes, params in CASES:
        data = Data.of(X, y % n_classes if n_classes else y, n_classes, np.arange(6) < 2)
        method = ALGORITHMS[algorithm]["classification" if n_classes else "regression"]
        model = train(method(n_estimators=3, **params), data, n_threads=2)
        content = model.trees.nodes.tobytes() + model.predict(X).astype(np.float32).tobytes()
        print(algorithm, n_classes, params, hashlib.sha256(content).hexdigest()[:16])
