import numpy as np
import pytest
from hypothesis import strategies as st

from ensembles.data import Data
from ensembles.methods.adaboost import AdaBoostClassification
from ensembles.methods.gradient_boosting import (
    GradientBoostingClassification,
    GradientBoostingRegression,
)
from ensembles.methods.shared import losses
from ensembles.run import Run
from ensembles.threads import ThreadPool
from tests.engine import twins
from tests.engine.tables import NUMBERS, assert_close, for_all, seeds, table, train

ALPHA = 0.8


def log_loss(y, scores):
    return -np.log(twins.probabilities(scores.T)[np.arange(len(y)), y])


def pinball(y, scores):
    return np.maximum(ALPHA * (y - scores[0]), (1 - ALPHA) * (scores[0] - y))


# Each loss, its classes, its value per row, and what that is divided by before it is derived.
LOSSES = {
    "squared": (losses.SquaredError, 0, lambda y, scores: (y - scores[0]) ** 2, 2),
    "absolute": (losses.AbsoluteError, 0, lambda y, scores: np.abs(y - scores[0]), 2),
    "quantile": (losses.Quantile, 0, pinball, 1),
    "binary": (losses.LogLoss, 2, log_loss, 1),
    "multiclass": (losses.LogLoss, 4, log_loss, 1),
    "exponential": (losses.Exponential, 2, lambda y, scores: np.exp((0.5 - y) * scores[0]), 1),
}


@pytest.mark.parametrize("name", LOSSES)
@for_all(5, seed=seeds, n_rows=st.integers(1, 70))
def test_gradients_and_hessians_are_the_derivatives_of_the_loss(name, seed, n_rows):
    kind, n_classes, of, divisor = LOSSES[name]
    data = table(seed, n_rows, n_classes)
    loss = kind(data, ALPHA)
    scores = np.random.default_rng(seed).normal(size=(loss.width, n_rows)) * 2
    assert_close(loss.evaluate(scores), np.average(of(data.y, scores), weights=data.weight))
    damping = n_classes / (n_classes - 1) if n_classes > 2 else 1
    for output, nudge in enumerate(np.eye(loss.width)[:, :, None] * 1e-4):
        low, middle, high = (
            data.weight * of(data.y, scores + side * nudge) / divisor for side in (-1, 0, 1)
        )
        np.testing.assert_allclose(loss.negative_gradient[output], (low - high) / 2e-4, atol=1e-5)
        if not isinstance(loss, losses.RobustLoss):
            curvature = (low - 2 * middle + high) / 1e-8
            np.testing.assert_allclose(loss.hessian[output], damping * curvature, atol=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n_classes", "n_rows"), [(2, 1000), (40, 6000)])
def test_the_log_loss_holds_over_many_blocks_and_threads(n_classes, n_rows, weighted):
    data = table(0, n_rows, n_classes, ("ties",), weighted)
    loss, random = losses.LogLoss(data), np.random.default_rng(0)
    scores = random.normal(size=(loss.width, n_rows)) * random.choice([0, 1, 900], n_rows)
    chances = twins.probabilities(scores.T)
    own = np.maximum(chances[np.arange(n_rows), data.y], 1e-15)
    with ThreadPool(3) as pool:
        error, mean = loss.error_and_loss(scores, pool)
    assert_close(error, twins.error(chances, data.y, data.weight))
    assert_close(mean, -np.average(np.log(own), weights=data.weight))
    assert_close([loss.negative_gradient, loss.hessian], derivatives(data, scores.T))
    assert loss.evaluate(scores) == mean


@pytest.mark.parametrize("n_rows", [50, 20_000])
def test_rows_that_want_the_same_step_are_not_split_whatever_their_weights(n_rows):
    random = np.random.default_rng(0)
    X, weight = random.random((n_rows, 2)).round(2), 10 ** random.uniform(-4, 0, n_rows)
    data = Data.of(X, (X[:, 0] > 0.5) * 0.3, 0, weight=weight)
    method = GradientBoostingRegression(n_estimators=1, l2_regularization=0, min_samples_leaf=1)
    assert len(train(method, data).trees.nodes) == 3


@pytest.mark.parametrize("name", LOSSES)
@for_all(5, seed=seeds)
def test_boosting_starts_from_the_best_constant(name, seed):
    kind, n_classes, of, _ = LOSSES[name]
    data = table(seed, 41, n_classes)
    initial_scores = kind(data, ALPHA).initial_scores()
    nudges = (
        np.vstack(
            [
                np.zeros(len(initial_scores)),
                np.eye(len(initial_scores)),
                -np.eye(len(initial_scores)),
            ]
        )
        * 1e-3
    )
    totals = [data.weight @ of(data.y, np.tile((initial_scores + n)[:, None], 41)) for n in nudges]
    assert np.argmin(totals) == 0


@for_all(10, seed=seeds, weighted=st.booleans())
def test_hubers_loss_bends_at_the_quantile_of_the_residuals(seed, weighted):
    data = table(seed, 53, 0, weighted=weighted)
    loss, sizes = losses.Huber(data, ALPHA), np.abs(data.y)
    bend = twins.quantile(sizes, data.weight, ALPHA)
    expected = np.where(sizes <= bend, sizes**2 / 2, bend * (sizes - bend / 2))
    assert_close(loss.evaluate(np.zeros((1, 53))), np.average(expected, weights=data.weight))
    assert_close(loss.negative_gradient[0], data.weight * np.sign(data.y) * np.minimum(sizes, bend))


def derivatives(data, scores):
    """Pulls and hessians as [output, row], for the squared error or the log loss."""
    if not data.n_classes:
        return data.weight * (data.y - scores.T), data.weight[None]
    chances, n_classes = twins.probabilities(scores).T, data.n_classes
    pulls = data.weight * (np.eye(n_classes)[data.y].T - chances)
    hessians = data.weight * chances * (1 - chances)
    if n_classes == 2:
        return pulls[1:], hessians[1:]
    return pulls, hessians * n_classes / (n_classes - 1)


def newton_cost(negative_gradient, hessian, l2):
    return lambda rows: -(negative_gradient[rows].sum() ** 2) / (hessian[rows].sum() + l2)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@for_all(4, seed=seeds, l2=st.sampled_from([0.0, 1.0, 20.0]))
def test_each_tree_takes_the_best_newton_splits_and_steps(n_classes, seed, l2):
    data = table(seed, 90, n_classes, NUMBERS)
    kind = GradientBoostingClassification if n_classes else GradientBoostingRegression
    shape = {"max_depth": 4, "min_samples_leaf": 4, "l2_regularization": l2}
    model = train(kind(n_estimators=3, learning_rate=0.5, **shape), data)
    scores, penalty = np.tile(model.base, (90, 1)), l2 * data.weight.mean()
    for tree in range(len(model.votes)):
        if (output := tree % model.trees_per_round) == 0:
            pulls, hessians = derivatives(data, scores)
        negative_gradient, hessian = pulls[output], hessians[output]
        cost = newton_cost(negative_gradient, hessian, penalty)
        for _, depth, rows, right in twins.visits(model, data.X, tree):
            if depth < 4:
                best = twins.best_gain(data, cost, rows, lambda side: len(side) >= 4)
                assert_close(0 if right is None else twins.gain(cost, rows, right), max(best, 0))
            if right is None:
                step = negative_gradient[rows].sum() / (hessian[rows].sum() + penalty)
                scores[rows, output] += 0.5 * (step.clip(-4, 4) if n_classes else step)
    assert_close(model.scores(data.X), scores)


@pytest.mark.parametrize(
    ("params", "share"), [({"loss": "absolute_error"}, 0.5), ({"loss": "quantile"}, 0.9)]
)
@for_all(4, seed=seeds)
def test_a_robust_leaf_steps_to_the_quantile_of_its_residuals(params, share, seed):
    data = table(seed, 150, 0)
    model = train(GradientBoostingRegression(n_estimators=2, max_depth=3, **params), data)
    residuals, steps = data.y - model.predict(data.X, 1)[:, 0], twins.leaf_values(model, data.X, 1)
    for *_, rows, right in twins.visits(model, data.X, 1):
        if right is None:
            assert_close(steps[rows], twins.quantile(residuals[rows], data.weight[rows], share))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_rows_left_out_of_a_subsample_are_scored_like_any_other(n_classes):
    data = table(0, 300, n_classes, ("smooth", "missing", "levels", "wide_levels"))
    kind = GradientBoostingClassification if n_classes else GradientBoostingRegression
    model = train(kind(n_estimators=4, subsample=0.4), data)
    assert_close(model.fitted, twins.predict(model, data.X, 4))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "method",
    [
        GradientBoostingClassification(learning_rate=0.5, n_iter_no_change=4),
        AdaBoostClassification(n_iter_no_change=4),
    ],
)
def test_early_stopping_keeps_the_rounds_of_least_loss_on_unseen_rows(method, n_classes):
    data, rounds = table(0, 400, n_classes), []
    own, validation = data.take(np.arange(250)), data.take(np.arange(250, 400))
    model = method.resolve(own).train_with_validation(own, validation, Run(on_round=rounds.append))
    assert model.n_rounds == 1 + np.argmin([entries["validation_loss"] for entries in rounds])
    assert len(rounds) == model.n_rounds + 4
    for entries, stage in zip(rounds, model.staged(validation.X), strict=False):
        own_chances = stage[np.arange(150), validation.y]
        assert_close(
            entries["validation_loss"], -np.average(np.log(own_chances), 0, validation.weight)
        )
        assert_close(
            entries["validation_error"], twins.error(stage, validation.y, validation.weight)
        )
