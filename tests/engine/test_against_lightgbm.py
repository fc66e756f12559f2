"""Our boosting against LightGBM's. With a bin for every value, both must grow the same trees."""

import lightgbm
import numpy as np
import pytest

from ensembles.data import Data
from ensembles.methods.params import build
from tests.engine.tables import train

OURS = {"n_estimators": 15, "max_leaf_nodes": 12, "min_samples_leaf": 1, "l2_regularization": 2.0}
THEIRS = {
    "num_iterations": 15,
    "num_leaves": 12,
    "min_data_in_leaf": 1,
    "lambda_l2": 2.0,
    "min_data_in_bin": 1,
    "num_threads": 1,
    "verbose": -1,
}


def both(X, y, n_classes, rows, directions=None):
    """Our predictions and LightGBM's for `rows`: the value, or the second class's probability."""
    data = Data.of(X, y, n_classes)
    ours = train(build("gradient_boosting", data.task, OURS | {"monotonic_cst": directions}), data)
    params = THEIRS | {"objective": "binary" if n_classes else "regression"}
    theirs = lightgbm.train(params | {"monotone_constraints": directions}, lightgbm.Dataset(X, y))
    return ours.predict(rows)[:, -1], theirs.predict(rows)


def make_table(missing_share):
    random = np.random.default_rng(0)
    X = random.integers(1, 40, size=(3000, 4)).astype(float)
    truth = X[:, 0] / 10 - 2 * (X[:, 1] > 20) * np.cos(X[:, 2] / 8) - 2
    X[random.random(X.shape) < missing_share] = np.nan
    return X, truth, truth + random.normal(size=len(X))


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("missing_share", [0, 0.1])
def test_training_rows_get_the_same_predictions(n_classes, missing_share):
    X, _, y = make_table(missing_share)
    ours, theirs = both(X, (y > 0) * 1 if n_classes else y, n_classes, X)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_monotone_boosting_is_as_accurate():
    X, truth, y = make_table(0.1)
    predictions = both(X[:2000], y[:2000], 0, X[2000:], directions=[1, 0, 0, 0])
    ours, theirs = (np.sqrt(np.mean((found - truth[2000:]) ** 2)) for found in predictions)
    assert ours < 1.02 * theirs
