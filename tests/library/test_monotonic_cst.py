"""The estimators' `monotonic_cst` speaks of the caller's columns, whatever the matrix has."""

import numpy as np
import pandas as pd
import pytest

import ensembles as e
from ensembles.errors import ParameterError

random = np.random.default_rng(0)
X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=400), "price": random.random(400)})
y = np.sin(9 * X["price"]) - X["price"] + random.normal(size=400)
BY_PRICE = X.assign(day=X["day"][7]).sort_values("price")


@pytest.mark.parametrize("constraints", [{"price": -1}, [0, -1], np.array([0, -1])])
def test_a_constraint_finds_its_column_behind_the_parts_of_a_date(constraints):
    boosting = e.GradientBoostingRegressor(n_estimators=10, monotonic_cst=constraints)
    forest = e.RandomForestRegressor(n_estimators=10, monotonic_cst=constraints)
    for model in (boosting, e.VotingRegressor([("boosting", boosting), ("forest", forest)])):
        steps = np.diff(model.fit(X, y).predict(BY_PRICE))
        assert steps.max() <= 0 and steps.min() < 0


@pytest.mark.parametrize("constraints", [{"cost": 1}, {"day": 1}, {"price": 2}, [1], 1])
def test_a_wrong_constraint_is_refused(constraints):
    with pytest.raises(ParameterError, match="monotonic_cst"):
        e.GradientBoostingRegressor(monotonic_cst=constraints).fit(X, y)
