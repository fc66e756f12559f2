"""The dataset that a model was imported with. It stands for typical rows, not for training rows."""

from dataclasses import replace

import numpy as np

from app.errors import ConflictError, InputError, NotFoundError
from app.registry.registry import Registry
from app.resources.scheduler import checkpoint, reserve
from app.serving.loaded_model import LoadedModel
from app.serving.training_rows import TrainingRows
from app.tables import Schema, Table, TableError
from ensembles.arrays import Floats
from ensembles.columns.errors import quote
from ensembles.columns.schema import UNNAMED_TARGET
from ensembles.data import Data
from ensembles.drift.counts import even_sample
from ensembles.drift.fitting import SCORED_ROWS, fit_features, with_outputs
from ensembles.evaluation.conformal import conformalize
from ensembles.explaining.explain import is_exact
from ensembles.explaining.sampled_shapley import reference_rows
from ensembles.model.pipeline import Pipeline
from ensembles.run import Run


def with_reference(pipeline: Pipeline, table: Table) -> Pipeline:
    """With what the rows teach: its target's name, intervals, and the drift reference."""
    X, warnings = _matrix(pipeline, table)
    metadata = dict(pipeline.metadata)
    if not is_exact(pipeline.model):
        rows = np.ma.masked_invalid(reference_rows(X)).tolist()
        metadata["diagnostics"] = metadata.get("diagnostics", {}) | {"reference": rows}
    if (target := _target_column(pipeline.schema, table)) is None:
        warnings.append(
            "No column of the dataset is known to be the target, so the model has no intervals or "
            "sets; for those, import it with labelled rows and name their `target`."
        )
    else:
        pipeline = _with_target(pipeline, target)
        y = _targets(pipeline.schema, table)
        known = ~np.isnan(y)
        pipeline = conformalize(pipeline, X[known], y[known], None, Run(checkpoint=checkpoint))
        warnings.append(
            f"Intervals and sets come from the dataset's {quote(target)}, and hold only if the "
            "model was not trained on those rows."
        )
    summary = metadata.get("summary", {})
    metadata["summary"] = summary | {"warnings": [*summary.get("warnings", ()), *warnings]}
    outputs = pipeline.predict(X[even_sample(len(X), SCORED_ROWS)])
    features = fit_features(pipeline.schema, table, is_training_table=False)
    reference = with_outputs(features, pipeline.schema, outputs)
    return replace(pipeline, metadata=metadata, reference=reference)


def load_reference(
    loaded: LoadedModel, registry: Registry, *, labelled: bool = False
) -> TrainingRows:
    """The rows, for a plot. Unless they must be `labelled`, their targets are all 0."""
    try:
        table = registry.datasets.load(registry.models.get(loaded.id).dataset or "")
        X, _ = _matrix(loaded.pipeline, table)
        y = loaded.schema.encode_target(table) if labelled else np.zeros(len(X))
    except (NotFoundError, TableError) as error:
        raise ConflictError(
            f"This needs {'labelled ' * labelled}rows, and the model was fitted outside the "
            "service; import it with such a `dataset`."
        ) from error
    rows, categorical = np.flatnonzero(~np.isnan(y)), loaded.preprocessor.categorical
    data = Data.of(X[rows], y[rows], loaded.model.n_classes, categorical)
    return TrainingRows(data, data, rows, len(y))


def _matrix(pipeline: Pipeline, table: Table) -> tuple[Floats, list[str]]:
    reserve("reference rows", 24 * table.n_rows * (pipeline.model.n_features + 10))
    return pipeline.preprocessor.encode_table(table)


def _target_column(schema: Schema, table: Table) -> str | None:
    try:
        return schema.target_column(table)
    except TableError:
        return None


def _with_target(pipeline: Pipeline, name: str) -> Pipeline:
    if pipeline.schema.target != UNNAMED_TARGET:
        return pipeline
    target = pipeline.schema.target_feature.changed(name=name)
    schema = Schema(**dict(pipeline.schema) | {"target_feature": target})
    return replace(pipeline, preprocessor=replace(pipeline.preprocessor, schema=schema))


def _targets(schema: Schema, table: Table) -> Floats:
    try:
        return schema.encode_target(table)
    except TableError as error:
        if schema.classes is None:
            raise
        raise InputError(
            f"{error.detail.rpartition('; ')[0]}; give the model's labels in `classes`, in the "
            "order of its probabilities, or name another column as `target`."
        ) from error
