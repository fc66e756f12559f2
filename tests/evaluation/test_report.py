"""Weighted metrics and curves, against scikit-learn's and against trying every threshold."""

import numpy as np
import pytest
from sklearn import metrics

from ensembles.evaluation.metrics import Scored, squared_error, summarise
from ensembles.evaluation.report import Costs, evaluate
from ensembles.objective import Objective


def calibrated(n_classes, n_rows=400):
    """Labels drawn by the probabilities, which are in twentieths so that many tie."""
    random = np.random.default_rng(0)
    said = random.multinomial(20, random.dirichlet(np.ones(n_classes), n_rows)) / 20
    y = random.multinomial(1, said).argmax(axis=1)
    return Scored(y, said, random.exponential(size=n_rows))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_class_metrics_equal_scikit_learns(n_classes):
    y, said, weight, _ = scored = calibrated(n_classes)
    report, labels, by = evaluate(scored), said.argmax(axis=1), {"sample_weight": weight}
    assert report["metrics"]["accuracy"] == pytest.approx(metrics.accuracy_score(y, labels, **by))
    assert report["metrics"]["log_loss"] == pytest.approx(metrics.log_loss(y, said, **by))
    brier = metrics.brier_score_loss(y, said, scale_by_half=False, **by)
    assert squared_error(scored) == pytest.approx(brier)
    np.testing.assert_allclose(report["confusion"], metrics.confusion_matrix(y, labels, **by))
    rates = [[one[name] for one in report["per_class"]] for name in ("precision", "recall", "f1")]
    np.testing.assert_allclose(rates, metrics.precision_recall_fscore_support(y, labels, **by)[:3])
    assert len(report["roc"]) == (1 if n_classes == 2 else n_classes)
    for roc, curve in zip(report["roc"], report["precision_recall"], strict=True):
        pair = y == roc["label"], said[:, roc["label"]]
        assert roc["auc"] == pytest.approx(metrics.roc_auc_score(*pair, **by))
        drawn = metrics.auc(roc["false_positive_rate"], roc["true_positive_rate"])
        assert drawn == pytest.approx(roc["auc"], abs=0.005)
        assert curve["average_precision"] == pytest.approx(
            metrics.average_precision_score(*pair, **by)
        )


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_regression_metrics_equal_scikit_learns_on_any_scale(scale):
    y, noise, weight = np.random.default_rng(0).exponential(size=(3, 100))
    found = summarise(Scored(y * scale, (y + noise)[:, None] * scale, weight))
    arguments, by = (y, y + noise), {"sample_weight": weight}
    assert found["rmse"] / scale == pytest.approx(metrics.root_mean_squared_error(*arguments, **by))
    assert found["mae"] / scale == pytest.approx(metrics.mean_absolute_error(*arguments, **by))
    assert found["r2"] == pytest.approx(metrics.r2_score(*arguments, **by))


def test_the_best_threshold_is_the_best_of_all():
    y, said, weight, _ = scored = calibrated(2)
    calls = [said[:, 1] >= threshold for threshold in np.unique(said[:, 1])]
    best_f1 = max(metrics.f1_score(y, called, sample_weight=weight) for called in calls)
    assert evaluate(scored)["best_threshold"]["f1"] == pytest.approx(best_f1)
    least = min(weight @ np.where(y, 7 * ~called, 2 * called) for called in calls)
    assert evaluate(scored, costs=Costs(2, 7))["best_threshold"]["cost"] == pytest.approx(least)
    frontier = evaluate(scored)["frontier"]
    assert len(frontier) < len(scored.y) / 4
    for alarm, miss in [(2, 7), (1, 100), (100, 1), (0, 1), (1, 0), (1, 1)]:
        costs = [alarm * one["false_positives"] + miss * one["false_negatives"] for one in frontier]
        best = evaluate(scored, costs=Costs(alarm, miss))["best_threshold"]
        assert min(costs) == pytest.approx(best["cost"])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibration_tells_true_probabilities_from_overconfident_ones(n_classes):
    def worst_gap(scored):
        return max(
            abs(one["predicted"] - one["observed"]) for one in evaluate(scored)["calibration"]
        )

    scored = calibrated(n_classes, n_rows=30_000)
    cubed = scored.predictions**3
    assert worst_gap(scored) < 0.05
    assert worst_gap(scored._replace(predictions=cubed / cubed.sum(axis=1, keepdims=True))) > 0.15


def test_rows_of_one_class_have_no_curves():
    report = evaluate(Scored(np.zeros(2, int), np.array([[0.9, 0.1], [0.4, 0.6]]), np.ones(2)))
    assert (report["metrics"]["roc_auc"], report["roc"]) == (None, [])
    assert report["metrics"]["accuracy"] == 0.5


def test_either_class_can_be_the_positive_one():
    scored = calibrated(2)
    swapped = Scored(1 - scored.y, scored.predictions[:, ::-1], scored.weight)
    first = evaluate(scored, ["fraud", "ok"], Costs(2, 7), 0.3, positive_class=0)
    second = evaluate(swapped, ["ok", "fraud"], Costs(2, 7), 0.3, positive_class=1)
    assert first["positive_class"] == first["roc"][0]["label"] == "fraud"
    for part in ("roc", "precision_recall", "calibration", "thresholds", "best_threshold"):
        assert first[part] == second[part]
    assert first["metrics"] == pytest.approx(second["metrics"])
    assert first["per_class"] == second["per_class"][::-1]


def test_a_quantile_is_measured_by_its_own_loss_and_coverage():
    y, weight = np.random.default_rng(0).exponential(size=(2, 20_000))
    said = np.full(len(y), np.log(10))
    report = evaluate(Scored(y, said[:, None], weight, Objective(quantile=0.9)))
    pinball = metrics.mean_pinball_loss(y, said, alpha=0.9, sample_weight=weight)
    assert report["metrics"]["pinball"] == pytest.approx(pinball)
    assert report["metrics"]["coverage"] == pytest.approx(0.9, abs=0.01)
    assert report["calibration"][0]["observed"] == pytest.approx(said[0], rel=0.05)
