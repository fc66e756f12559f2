"""The Poisson, gamma and Tweedie losses, and predictions in proportion to an exposure."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.metrics import mean_tweedie_deviance

from ensembles import GradientBoostingRegressor, VotingRegressor
from ensembles.data import Data
from ensembles.errors import EnsembleError
from ensembles.evaluation.training import train
from ensembles.methods.shared.losses import Deviance
from tests.service.helpers import ok, predict, problem

LOSSES = [
    ({"loss": "poisson"}, 1),
    ({"loss": "tweedie", "power": 1.3}, 1.3),
    ({"loss": "gamma"}, 2),
]


def policies(n_rows, seed, power=1):
    """[age, noise, exposure], the targets, and their true means."""
    random = np.random.default_rng(seed)
    X = random.uniform([0, 0, 0.1], [1, 1, 3], (n_rows, 3))
    mean = X[:, 2] * np.where(X[:, 0] < 0.3, 1.2, 0.3)
    if power == 1:
        return X, random.poisson(mean), mean
    shape = 2 if power == 2 else random.poisson(mean)
    return X, random.gamma(shape, mean / 2 if power == 2 else 1), mean


@pytest.mark.parametrize("power", [1, 1.3, 2])
def test_the_loss_is_scikit_learns_deviance_with_its_derivatives(power):
    X, y, _ = policies(50, 0, power)
    data = Data.of(X, y, 0, weight=X[:, 1], exposure_column=2)
    loss, scores = Deviance(data, power), X[None, :, 0] - 1
    weight, rates = X[:, 1] * X[:, 2], y / X[:, 2]
    expected = mean_tweedie_deviance(rates, np.exp(scores[0]), sample_weight=weight, power=power)
    assert loss.evaluate(scores) == pytest.approx(
        expected * weight.sum() / (X[:, 1] * X[:, 2] ** (power - 1)).sum()
    )
    gradient, hessian, step = -loss.negative_gradient[0], loss.hessian[0].copy(), 1e-5 * np.eye(50)
    slopes = np.array([loss.evaluate(scores + one) - loss.evaluate(scores - one) for one in step])
    np.testing.assert_allclose(
        slopes / abs(slopes).sum(), gradient / abs(gradient).sum(), atol=1e-8
    )
    loss.evaluate(scores + 1e-6)
    np.testing.assert_allclose((-loss.negative_gradient[0] - gradient) / 1e-6, hessian, rtol=1e-4)
    loss.evaluate(loss.initial_scores()[:, None] + 0 * scores)
    assert loss.negative_gradient.sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("params", "power"), LOSSES)
def test_each_loss_comes_near_the_true_means_in_any_unit(params, power):
    (X, y, _), (fresh, fresh_y, means) = policies(3000, 0, power), policies(20_000, 1, power)
    trained = train("gradient_boosting", params, Data.of(X, y, 0, exposure_column=2))
    predicted = trained.predict(fresh)[:, 0]
    deviance = mean_tweedie_deviance(fresh_y, predicted, power=power)
    assert deviance < 1.06 * mean_tweedie_deviance(fresh_y, means, power=power)
    assert trained.metrics["deviance"] == pytest.approx(deviance, rel=0.08)
    np.testing.assert_allclose(trained.predict(fresh * [1, 1, 7])[:, 0], 7 * predicted)
    np.testing.assert_allclose(trained.model.fitted, trained.predict(X))
    np.testing.assert_allclose([*trained.model.staged(X)][-1], trained.predict(X))
    in_cents = Data.of(X, y * 2.0**20, 0, exposure_column=2)
    again = train("gradient_boosting", trained.params, in_cents, 0).predict(fresh)[:, 0]
    assert again.mean() == pytest.approx(predicted.mean() * 2**20, rel=1e-3)


def test_claims_in_short_periods_do_not_inflate_the_predicted_total():
    random = np.random.default_rng(0)
    X = random.uniform([0, 0.01], [1, 1], (6000, 2))
    y = random.gamma(2, 500, 6000) * (random.random(6000) < 0.3 * X[:, 0] * np.sqrt(X[:, 1]))
    trained = train("gradient_boosting", {"loss": "tweedie"}, Data.of(X, y, 0, exposure_column=1))
    assert trained.model.n_rounds > 5
    assert trained.predict(X).sum() == pytest.approx(y.sum())


POISSON = {"algorithm": "gradient_boosting", "params": {"loss": "poisson", "n_estimators": 5}}


def test_an_ensemble_of_poisson_models_takes_an_exposure():
    X, y, _ = policies(200, 0)
    trained = train("voting", {"estimators": [POISSON] * 2}, Data.of(X, y, 0, exposure_column=2))
    np.testing.assert_allclose(trained.predict(X * [1, 1, 2]), 2 * trained.predict(X))
    assert trained.metrics["deviance"] > 0


@pytest.mark.parametrize(
    ("algorithm", "params", "shift", "named"),
    [
        ("gradient_boosting", {}, 0, "exposure"),
        ("random_forest", {}, 0, "exposure"),
        ("auto", {}, 0, "exposure"),
        ("stacking", {"estimators": [POISSON]}, 0, "exposure"),
        ("voting", {"estimators": [POISSON, {"algorithm": "linear"}]}, 0, "exposure"),
        ("gradient_boosting", {"loss": "poisson"}, -1, "0 or more"),
        ("gradient_boosting", {"loss": "gamma"}, 0, "above 0"),
        ("gradient_boosting", {"loss": "poisson", "power": 1.2}, 0, "power"),
    ],
)
def test_what_a_loss_cannot_take_is_refused(algorithm, params, shift, named):
    X, y, _ = policies(100, 0)
    with pytest.raises(EnsembleError, match=named):
        train(algorithm, params, Data.of(X, y + shift, 0, exposure_column=2))


def as_rows(X, y):
    return [
        {"start": f"2024-0{1 + at % 9}-11", "age": age, "years": years, "claims": claims}
        for at, ((age, _, years), claims) in enumerate(zip(X.tolist(), y.tolist(), strict=True))
    ]


def test_exposure_goes_through_the_service(api):
    rows, fresh = as_rows(*policies(1500, 0)[:2]), as_rows(*policies(300, 1)[:2])
    asked = {"rows": rows, "target": "claims", "exposure": "years", "params": {"loss": "poisson"}}
    model = ok(api.post("/train", json=asked), 201)
    ref = model["id"]
    assert (model["task"], model["exposure"]) == ("regression", "years")

    row = {"start": "2024-03-11", "age": 0.1}
    totals = predict(api, ref, [row | {"years": years} for years in (1, 10, 0)])["predictions"]
    assert totals == pytest.approx([totals[0], 10 * totals[0], 0])
    assert totals[0] == pytest.approx(1.2, rel=0.3)
    for years in (None, -1):
        body = {"model": ref, "rows": [row | {"years": years}]}
        assert "years" in problem(api.post("/predict", json=body), 422)

    predicted = predict(api, ref, fresh)["predictions"]
    evaluated = ok(api.post(f"/models/{ref}/evaluate", json={"rows": fresh}))
    expected = mean_tweedie_deviance([one["claims"] for one in fresh], predicted, power=1)
    assert evaluated["metrics"]["deviance"] == pytest.approx(expected)

    explained = ok(api.post("/explain", json={"model": ref, "rows": fresh[:1]}))
    by_feature = dict(zip(explained["features"], explained["contributions"][0][0], strict=True))
    assert by_feature["years"] == pytest.approx(np.log(fresh[0]["years"]))
    assert explained["base_values"][0] + sum(by_feature.values()) == pytest.approx(
        np.log(predicted[0])
    )
    assert sum(ok(api.get(f"/models/{ref}/rounds/2?limit=1500"))["weights"]) == pytest.approx(1)
    for path in ("dependence?feature=years", "plots/boundary", "plots/tree"):
        assert api.get(f"/models/{ref}/{path}").status_code == 200

    rows[7]["years"] = 0
    assert "`exposure`" in problem(api.post("/train", json=asked), 422)


def test_an_estimator_takes_its_exposure_from_a_column():
    X, y, _ = policies(500, 0)
    frame = pl.DataFrame(as_rows(X, y)).drop("claims").with_columns(pl.col("start").str.to_date())
    by_name = GradientBoostingRegressor(loss="poisson", exposure="years").fit(frame, y)
    doubled = frame.with_columns(years=2 * pl.col("years"))
    np.testing.assert_allclose(by_name.predict(doubled), 2 * by_name.predict(frame))
    by_position = clone(by_name).set_params(exposure=2).fit(X, y)
    assert by_position.predict(X).sum() == pytest.approx(y.sum(), rel=0.02)
    np.testing.assert_array_equal(by_position.predict(csr_array(X)), by_position.predict(X))
    with pytest.raises(ValueError, match="exposure"):
        by_position.predict(X * [1, 1, np.nan])
    for refused in (by_name, VotingRegressor([("member", by_position)])):
        with pytest.raises(ValueError, match="exposure"):
            refused.fit(X, y)
