"""AdaBoost's probabilities on noisy rows, which its deep trees fit perfectly."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from ensembles.data import Data
from ensembles.evaluation.training import train


def noisy(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    return X, np.digitize(X[:, 0] + random.normal(size=n_rows), [-1, 0, 1])


def test_too_sure_probabilities_are_softened_and_the_estimate_holds_on_fresh_rows():
    data, (X, y) = Data.of(*noisy(600, 0), 4), noisy(4000, 1)
    asked = {"n_estimators": 50, "max_depth": 7}
    softened = train("adaboost", asked, data)
    plain = train("adaboost", asked | {"confidence": 1.0}, data)
    said, plainly_said = softened.model.predict(X), plain.model.predict(X)
    assert log_loss(y, said) < 0.8 * log_loss(y, plainly_said)
    assert softened.metrics["log_loss"] == pytest.approx(log_loss(y, said), rel=0.1)
    assert np.array_equal(said.argmax(axis=1), plainly_said.argmax(axis=1))
    assert np.array_equal(train("adaboost", softened.params, data, 0).model.predict(X), said)
