"""From a table and what the caller asked for, to a job that is known to be possible."""

from typing import Any, get_args

from app.errors import BusyError, InputError, TooLargeError
from app.registry.records import Recipe, Summary, column_summary
from app.settings import Settings
from app.tables import Table, prepare
from app.training.job import Job
from ensembles.data import Data
from ensembles.drift.fitting import fit_training_features
from ensembles.evaluation import training
from ensembles.evaluation.model_size import size_over_limit
from ensembles.methods import params
from ensembles.methods.gradient_boosting import RegressionLoss
from ensembles.model.pipeline import Provenance


def plan_job(recipe: Recipe, table: Table, settings: Settings) -> Job:
    prepared = prepare(table, with_implied_task(recipe), settings)
    schema = prepared.schema
    _check_rounds(recipe, schema.task, schema.classes, settings.max_rounds)
    plan = training.prepare(
        recipe.algorithm, recipe.params, prepared.data, recipe.validation, schema.classes
    )
    _check_size(plan, prepared.data, settings)
    summary = Summary(
        algorithm=recipe.algorithm,
        params=plan.params,
        n_rows=prepared.n_rows,
        warnings=prepared.warnings,
        **column_summary(schema),
    )
    provenance = Provenance(table.digest, recipe.model_dump(mode="json"))
    metadata = {"summary": summary.model_dump()}
    data, preprocessor = prepared.data, prepared.preprocessor
    reference = fit_training_features(preprocessor, data.X, table, prepared.positions)
    return Job(data, preprocessor, provenance, metadata, settings.max_model_bytes, reference)


def with_implied_task(recipe: Recipe) -> Recipe:
    """Counts can look like classes, but an exposure or a regression loss says that they are not."""
    is_regression = recipe.exposure or recipe.params.get("loss") in get_args(RegressionLoss)
    if is_regression and recipe.task is None:
        return recipe.model_copy(update={"task": "regression"})
    return recipe


def _check_size(plan: training.Plan, data: Data, settings: Settings) -> None:
    """The trial tree grows in the server. Without memory for it, the worker finds the size out."""

    def has_room(n_bytes: int) -> bool:
        try:
            settings.reserve("trial tree", n_bytes)
        except (BusyError, TooLargeError):
            settings.reserve("trial tree", 0)
            return False
        return True

    limit = settings.max_model_bytes
    fitted = data.take(plan.held_out.train) if plan.held_out else data
    if plan.method and (size := size_over_limit(plan.method, fitted, limit, has_room)):
        raise TooLargeError(
            f"The trees would take about {size:,} bytes, over the limit of {limit:,}; use "
            "gradient_boosting, raise min_samples_leaf, lower n_estimators or max_depth, or raise "
            "STUMPERY_MAX_MODEL_BYTES."
        )


def _check_rounds(recipe: Recipe, task: str, classes: list[Any] | None, limit: int) -> None:
    if recipe.algorithm == "auto":
        return
    rounds = params.total_rounds(params.build(recipe.algorithm, task, recipe.params, classes))
    if rounds > limit:
        raise InputError(
            f"n_estimators comes to {rounds:,} rounds, over the limit of {limit:,}; "
            "lower it, or raise STUMPERY_MAX_ROUNDS."
        )
