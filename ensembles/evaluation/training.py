"""Training an algorithm by name, with an estimate of the model's quality on new rows."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.columns import json_scan, thrift
from ensembles.data import Data
from ensembles.drift import counts
from ensembles.errors import ParameterError
from ensembles.evaluation import tuning
from ensembles.evaluation.auto import params as auto_params
from ensembles.evaluation.auto import search
from ensembles.evaluation.calibration import (
    fit_confidence,
    fit_probability_map,
    floor_only_map,
    is_clearly_better,
)
from ensembles.evaluation.conformal import fit_conformal
from ensembles.evaluation.diagnostics import diagnose
from ensembles.evaluation.extending import (
    Extended,
    Extender,
    as_new_rows,
    check_added_columns,
    extend,
    many_level_columns,
)
from ensembles.evaluation.metric_intervals import MetricIntervals, estimate_intervals
from ensembles.evaluation.metrics import summarise
from ensembles.evaluation.out_of_bag_loss import whole_model_factor
from ensembles.evaluation.quantile_shift import shift_quantile
from ensembles.evaluation.refit_gain import most_refit_gain
from ensembles.evaluation.validation import (
    Estimate,
    FoldModel,
    Validated,
    cross_validate,
    curves_by_round,
    on_training_rows,
    out_of_bag,
    plan_folds,
    plan_stopping_folds,
    rows_are_independent,
    with_early_stopping,
)
from ensembles.explaining.explain import explain
from ensembles.folds import Fold, split
from ensembles.methods.adaboost import AdaBoostClassification, with_confidence
from ensembles.methods.bagging import BaseBagging
from ensembles.methods.base import Method
from ensembles.methods.gradient_boosting import GradientBoosting
from ensembles.methods.params import NAMES, Labels, build, dump
from ensembles.methods.shared.boosting import Boosting
from ensembles.model import tree_ensemble
from ensembles.model.additive import Additive
from ensembles.model.base import Model
from ensembles.model.calibration import ProbabilityMap
from ensembles.model.conformal import Conformal
from ensembles.model.pipeline import Calibration
from ensembles.run import Run
from ensembles.transforms.base import AddedColumns

Validation: TypeAlias = Literal["auto"] | float

FINAL_FIT_SHARE = 0.3  # of the progress, where folds are trained too

_TOO_FEW_ROWS = (
    "No rows could be set aside to test the model, so the metrics come from its training rows and "
    "are too optimistic; add rows for a reliable estimate."
)


class Plan(NamedTuple):
    """A checked request. `method` is None for the algorithm `auto`, which has yet to choose."""

    method: Method | None
    params: dict[str, Any]
    held_out: Fold | None
    is_tuned: bool = False  # whether validation will replace the method's settings


@dataclass(frozen=True)
class Trained:
    """`algorithm` and `params` make the same model again. It takes the columns of `added` too."""

    model: Model
    added: tuple[AddedColumns, ...]
    method: Method
    algorithm: str
    params: dict[str, Any]
    metrics: dict[str, Any]
    metric_intervals: MetricIntervals | None
    warnings: list[str]
    diagnostics: dict[str, Any]
    leaderboard: list[dict[str, Any]] | None
    probability_map: ProbabilityMap | None
    conformal: Conformal | None
    rows: Ints  # those that `metrics` measure
    predictions: Floats  # for those rows

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.probability_map, self.conformal)

    def predict(self, X: Floats) -> Floats:
        """What `metrics` measure: calibrated predictions. For text, use a `Pipeline`."""
        raw = self.model.predict(np.hstack([X, *(one.apply(X, {}) for one in self.added)]))
        return raw if self.probability_map is None else self.probability_map.apply(raw)


class _Fit(NamedTuple):
    method: Method
    model: Model
    estimate: Estimate | None
    extended: Extended  # what the model learned from
    probability_map: ProbabilityMap | None = None


def prepare(
    algorithm: str,
    params: Mapping[str, Any],
    data: Data,
    validation: Validation = "auto",
    classes: Labels = None,
) -> Plan:
    """Check a request without training, or raise a `ParameterError` that names the fault."""
    if validation != "auto" and not (isinstance(validation, int | float) and 0 <= validation < 1):
        raise ParameterError("validation must be 'auto', a share under 1 to hold out, or 0.")
    if params.get("random_state", 0) is None:
        params = {**params, "random_state": secrets.randbits(31)}  # drawn here, so it is reported
    if algorithm == "auto":
        checked = auto_params.check(params, data, classes)
        return Plan(None, checked, _held_out(data, validation, checked))
    method = build(algorithm, data.task, params, classes)
    held_out = _held_out(data, validation, params)
    check_added_columns(method, data)
    if validation == "auto" and "target_statistics" not in params:
        method = replace(method, target_statistics=bool(many_level_columns(data)))
    if validation == "auto" and isinstance(method, GradientBoosting):
        method = with_early_stopping(method, params, data)
    method = method.resolve(data.take(held_out.train) if held_out else data)
    is_tuned = validation == "auto" and tuning.applies(method, params)
    return Plan(method, dump(method, classes), held_out, is_tuned)


def train(
    algorithm: str,
    params: Mapping[str, Any],
    data: Data,
    validation: Validation = "auto",
    run: Run | None = None,
    classes: Labels = None,
    positive_class: int = 1,
) -> Trained:
    """Train, and estimate how the model will do on new rows.

    `validation` "auto" gives a model of every row, a share holds those rows out of it, and 0
    measures on the training rows. Of two classes, the diagnostics refer to the one at the index
    `positive_class`.
    """
    run, started = run or Run(), time.monotonic()
    plan = prepare(algorithm, params, data, validation, classes)
    train_data = data.take(plan.held_out.train) if plan.held_out else data
    leaderboard, warnings = None, []
    if plan.method is None:
        warm_up()  # or the first trials would be timed with the loading of their kernels
        choice = search.choose(plan.params, train_data, run, classes, time.monotonic() - started)
        fit, leaderboard, warnings = _Fit(*choice[:4]), choice.leaderboard, choice.warnings
        if validation != "auto":
            fit = fit._replace(estimate=None)
    elif plan.is_tuned and isinstance(plan.method, GradientBoosting):
        tuned = tuning.tune(plan.method, params, Extender(data), run.stage(0, 1 - FINAL_FIT_SHARE))
        fit = _fit_after(tuned, data, run)
    elif validation == "auto":
        fit = _fit_and_estimate(plan.method, data, run)
        fit = _with_believable_log_odds(fit, data, params)
        warnings = _stopping_warnings(params, fit.method)
    else:
        fit = _fit(plan.method, train_data, run)

    method, model, estimate, extended, probability_map = fit
    if plan.held_out:
        estimate = Estimate.from_fold_models(
            [FoldModel(extended.for_source(model), plan.held_out.test)], "holdout", data, run
        )
    if estimate is None:
        estimate = on_training_rows(extended.for_source(model), data, run)
        warnings += [_TOO_FEW_ROWS] if validation == "auto" else []
    _record_validation_curves(fit._replace(estimate=estimate), data, run)
    calibrated = estimate
    if validation == "auto" and data.n_classes and method.needs_calibration():
        probability_map = _probability_map(method, estimate, data)
    if probability_map:
        calibrated = replace(estimate, predictions=probability_map.apply(estimate.predictions))
    if validation == "auto" and (quantile := method.objective().quantile):
        calibrated = shift_quantile(model, estimate, data, quantile)
    metrics = summarise(calibrated.scored(data, method.objective()))
    if estimate.source == "out_of_bag" and probability_map and metrics["log_loss"]:
        metrics["log_loss"] *= whole_model_factor(model, data, probability_map)
    diagnostics = diagnose(
        method, model, extended.data, calibrated, data, classes, positive_class, run.n_threads
    )
    diagnostics["evaluation"]["metrics"] = metrics
    gain = most_refit_gain(calibrated, data) if validation == "auto" else 0.0
    trained = Trained(
        model=model,
        added=extended.added,
        method=method,
        algorithm=NAMES[type(method)],
        params=dump(method, classes),
        metrics={"source": estimate.source, **metrics},
        metric_intervals=estimate_intervals(calibrated, data, method.objective(), metrics, gain),
        warnings=warnings + estimate.warnings,
        diagnostics=diagnostics,
        leaderboard=leaderboard,
        probability_map=probability_map,
        rows=calibrated.rows,
        predictions=calibrated.predictions,
        conformal=fit_conformal(calibrated, as_new_rows(data, ()), run, gain),
    )
    if plan.method is None:
        trained.warnings.extend(search.overrun_warnings(plan.params, time.monotonic() - started))
    return trained


def fitted_rows(data: Data, validation: Validation, params: Mapping[str, Any]) -> Ints:
    """The rows that a model with these reported `params` learned from."""
    held_out = _held_out(data, validation, params)
    return held_out.train if held_out else np.arange(data.n_rows)


@cache
def warm_up() -> None:
    """Compile or load every kernel, by using tiny models. A test checks that none is missed."""
    tree_ensemble.warm_up()
    counts.warm_up()
    json_scan.warm_up()
    thrift.warm_up()
    X = np.random.default_rng(0).random((40, 2))
    for y, n_classes in ((X[:, 0] > 0.5, 2), (X[:, 0] * 3, 3), (X[:, 0], 0)):
        for algorithm in ("random_forest", "adaboost", "gradient_boosting"):
            train(algorithm, {"n_estimators": 2}, Data.of(X, y, n_classes), validation=0.25)
    params: dict[str, Any] = {"n_estimators": 1, "loss": "gamma", "subsample": 0.9}
    train("gradient_boosting", params, Data.of(X, X[:, 0], 0), validation=0)
    params = {"n_estimators": 1, "n_steps": 1, "width": 2}
    train("mlp", params, Data.of(X, X[:, 0], 0), validation=0).model.predict(X)
    Additive.constant(2, 0, np.zeros(1)).predict(X)
    large = np.tile(X, (100, 2))  # enough for threads to share a tree
    params = {"n_estimators": 1, "early_stopping": True, "monotonic_cst": [1, 0, 0, 0]}
    model = train("gradient_boosting", params, Data.of(large, large[:, 0], 0), 0, Run(2)).model
    explain(model, large[:1])
    mixed = Data.of(X.round().repeat(2, axis=1), X[:, 0], 0, [True, True, False, False])
    params = {"derived_features": ["0 & 1", "2 + 2"], "max_depth": 1}
    train("tree", params, mixed.with_texts({3: ["a"] * len(X)}), validation=0)


def _held_out(data: Data, validation: Validation, params: Mapping[str, Any]) -> Fold | None:
    if validation == "auto" or not validation:
        return None
    return split(data, validation, params.get("random_state", 0))


def _fit_and_estimate(method: Method, data: Data, run: Run) -> _Fit:
    """A model of every row, with an estimate from its out-of-bag votes or from folds."""
    if isinstance(method, Boosting) and method.early_stopping:
        plan = plan_stopping_folds(data, method.random_state)
        validated = cross_validate(method, Extender(data), plan, run.stage(0, 1 - FINAL_FIT_SHARE))
        return _fit_after(validated, data, run)
    extended = extend(data, method, run)
    if isinstance(method, BaseBagging) and method.bootstrap and rows_are_independent(extended.data):
        model = method.train(data, run)
        return _Fit(method, model, out_of_bag(model), extended)
    # The model comes first, so that its rounds can be watched from the start.
    model = method.train(extended.data, run.stage(0, FINAL_FIT_SHARE, rounds=True))
    plan = plan_folds(data, method.random_state)
    validated = cross_validate(method, Extender(data), plan, run.stage(FINAL_FIT_SHARE, 1))
    return _Fit(method, model, validated.estimate, extended)


def _fit(method: Method, data: Data, run: Run) -> _Fit:
    extended = extend(data, method, run)
    return _Fit(method, method.train(extended.data, run), None, extended)


def _fit_after(validated: Validated, data: Data, run: Run) -> _Fit:
    fit = _fit(validated.method, data, run.stage(1 - FINAL_FIT_SHARE, 1, rounds=True))
    return fit._replace(estimate=validated.estimate)


def _with_believable_log_odds(fit: _Fit, data: Data, params: Mapping[str, Any]) -> _Fit:
    """Log-odds that overfit get a probability map, unless AdaBoost's `confidence` does as well."""
    if not data.n_classes or fit.estimate is None or fit.method.needs_calibration():
        return fit
    softened = fit if "confidence" in params else _with_confidence(fit, data)
    weighted = fit.method.with_class_weights(data)
    raw, rival = fit.estimate.scored(weighted), (softened.estimate or fit.estimate).scored(weighted)
    probability_map = _probability_map(fit.method, fit.estimate, data)
    if is_clearly_better(probability_map, raw, rival):
        return fit._replace(probability_map=probability_map)
    return softened


def _with_confidence(fit: _Fit, data: Data) -> _Fit:
    if not isinstance(fit.method, AdaBoostClassification) or fit.estimate is None:
        return fit
    factor, estimate = fit_confidence(fit.estimate, fit.method.with_class_weights(data))
    method, model = replace(fit.method, confidence=factor), with_confidence(fit.model, factor)
    return _Fit(method, model, estimate, fit.extended)


def _probability_map(method: Method, estimate: Estimate, data: Data) -> ProbabilityMap:
    """It is fitted under the class weights, whose effect it would otherwise undo."""
    scored = estimate.scored(method.with_class_weights(data))
    if estimate.source == "training":
        return floor_only_map(scored)
    return fit_probability_map(scored, may_change_labels=not _members_weight_classes(method))


def _members_weight_classes(method: Method) -> bool:
    return any(
        getattr(member, "class_weight", None) or _members_weight_classes(member)
        for member in method.submethods()
    )


def _stopping_warnings(params: Mapping[str, Any], used: Method) -> list[str]:
    asked = params.get("n_estimators")
    if not (asked and isinstance(used, Boosting) and used.n_estimators < asked):
        return []
    return [
        f"Early stopping kept {used.n_estimators} of {asked} rounds; "
        "set early_stopping to false to train them all."
    ]


def _record_validation_curves(fit: _Fit, data: Data, run: Run) -> None:
    method, model, estimate, extended, _ = fit
    if estimate and (estimate.curves or estimate.fold_models):
        curves = estimate.curves or curves_by_round(
            estimate.fold_models, data, method.objective(), model.n_rounds, run
        )
        reached = np.arange(1, model.n_rounds + 1) / estimate.steps_per_round
        for name, curve in curves.items():
            model.history[name] = np.interp(reached, np.arange(1, len(curve) + 1), curve)
    elif out_of_bag(model) and not rows_are_independent(extended.data):
        model.history["validation_error"] = np.full(model.n_rounds, np.nan)
