"""From a table and what the caller asked for, to a job that is known to be possible."""

from typing import Any

from app.errors import InputError
from app.registry.records import Feature, Recipe, Summary
from app.settings import Settings
from app.tables import Table, prepare
from app.training.job import Job
from ensembles.evaluation import training
from ensembles.methods import params


def plan_job(recipe: Recipe, table: Table, settings: Settings) -> Job:
    prepared = prepare(table, recipe, settings)
    schema = prepared.schema
    _check_rounds(recipe, schema.task, schema.classes, settings.max_rounds)
    plan = training.prepare(
        recipe.algorithm, recipe.params, prepared.data, recipe.validation, schema.classes
    )
    summary = Summary(
        algorithm=recipe.algorithm,
        task=schema.task,
        params=plan.params,
        target=schema.target,
        classes=schema.classes,
        n_rows=prepared.n_rows,
        features=[Feature(name=one.name, type=one.type) for one in schema.features],
        warnings=prepared.warnings,
    )
    metadata = {
        "dataset": table.digest,
        "recipe": recipe.model_dump(mode="json"),
        "columns": schema.model_dump(mode="json"),
        "summary": summary.model_dump(),
    }
    return Job(prepared.data, metadata, settings.max_model_bytes)


def _check_rounds(recipe: Recipe, task: str, classes: list[Any] | None, limit: int) -> None:
    if recipe.algorithm == "auto":
        return
    rounds = params.total_rounds(params.build(recipe.algorithm, task, recipe.params, classes))
    if rounds > limit:
        raise InputError(
            f"n_estimators comes to {rounds:,} rounds, over the limit of {limit:,}; "
            "lower it, or raise STUMPERY_MAX_ROUNDS."
        )
