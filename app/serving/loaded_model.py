"""A model in memory, with its file's metadata."""

import time
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, ValidationError

from app.registry.records import DATASET_PATTERN, Name, Recipe, Summary
from app.tables import Schema
from ensembles.errors import ModelFileError
from ensembles.methods import params
from ensembles.methods.base import Method
from ensembles.model import file
from ensembles.model.base import Model
from ensembles.model.describe import Names

_QUICK_SECONDS = 0.003
_CELL_SECONDS = 2e-7  # roughly, to encode one


class Metadata(BaseModel):
    """The service's part of a model file."""

    name: Name
    dataset: Annotated[str, Field(pattern=f"^{DATASET_PATTERN}$")]
    recipe: Recipe
    columns: Schema
    summary: Summary
    diagnostics: dict[str, Any]


@dataclass(frozen=True)
class LoadedModel:
    """`row_seconds` is what one row took to score, which tells quick requests from slow ones."""

    id: str
    version: int
    model: Model
    metadata: Metadata
    nbytes: int
    row_seconds: float

    @property
    def schema(self) -> Schema:
        return self.metadata.columns

    @property
    def names(self) -> Names:
        schema = self.schema
        return Names(schema.matrix_names, schema.matrix_levels, schema.classes)

    def method(self) -> Method:
        """The method that made the model, from its reported parameters."""
        summary = self.metadata.summary
        return params.build(summary.algorithm, summary.task, summary.params, summary.classes)

    def by_feature(self, by_column: ArrayLike | None) -> dict[str, float] | None:
        """A figure for each matrix column as one for each of the user's, largest first."""
        if by_column is None:
            return None
        schema = self.schema
        totals = np.bincount(schema.matrix_sources, np.array(by_column, np.float64))
        return {schema.features[i].name: totals[i] for i in np.argsort(-totals, kind="stable")}

    def is_quick(self, n_rows: int) -> bool:
        """Whether so many rows can be scored on the event loop without holding others up."""
        return n_rows * (self.row_seconds + self.model.n_features * _CELL_SECONDS) < _QUICK_SECONDS


def load(model_id: str, version: int, content: bytes) -> LoadedModel:
    model, metadata = read_model(content)
    seconds = min(_time_one_row(model) for _ in range(3))
    return LoadedModel(model_id, version, model, metadata, max(model.nbytes, len(content)), seconds)


def read_model(content: bytes) -> tuple[Model, Metadata]:
    """A model from untrusted bytes, or a `ModelFileError`."""
    model, stored = file.loads(content)
    try:
        metadata = Metadata.model_validate(stored)
    except ValidationError as error:
        raise ModelFileError(
            "The model file does not describe its columns as this service does; "
            "use a file from GET /models/{ref}/export."
        ) from error
    schema, summary = metadata.columns, metadata.summary
    shape = (len(schema.matrix_names), len(schema.classes or ()))
    if shape != (model.n_features, model.n_classes) or summary.classes != schema.classes:
        raise ModelFileError("The model file's columns do not fit its model; export it again.")
    return model, metadata


def _time_one_row(model: Model) -> float:
    """The first call also does any set-up that would otherwise fall on the event loop."""
    started = time.thread_time()
    model.predict(np.zeros((1, model.n_features)))
    return time.thread_time() - started
